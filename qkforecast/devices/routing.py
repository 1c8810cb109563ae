"""Any template, rewritten so that its two-qubit gates join neighbours on a line."""

from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache, cached
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Qubit
from qiskit.circuit.library import CXGate
from qiskit.transpiler import CouplingMap
from qiskit.transpiler.passes import InverseCancellation

from qkforecast.arrays import Floats
from qkforecast.circuits.template import BASIS, Template

# Routing is a random search. The best of several is kept, and long circuits get fewer.
_TRIALS = 8
_GATES_FOR_TRIALS = 10_000


@dataclass(frozen=True, eq=False)
class Routed:
    """Logical qubit k starts at place k and ends at `final_places[k]`."""

    template: Template
    final_places: tuple[int, ...]
    # Which of the original parameters remain: the transpiler may cancel a gate and its parameter.
    columns: list[int]

    def gate_angles(self, values: Floats) -> Floats:
        return self.template.gate_angles(values[:, self.columns])


@cached(LRUCache(64), key=lambda template: template.digest)
def route(template: Template) -> Routed:
    places = list(range(template.num_qubits))
    if np.all(np.abs(template.gates[:, 1] - template.gates[:, 2]) <= 1):
        return Routed(template, tuple(places), list(range(template.circuit.num_parameters)))
    seeds = range(int(np.clip(_GATES_FOR_TRIALS // len(template.gates), 1, _TRIALS)))
    circuit, final_places = min(
        (_on_a_line(template.circuit, seed) for seed in seeds),
        key=lambda trial: trial[0].num_nonlocal_gates(),
    )
    columns = [k for k, p in enumerate(template.circuit.parameters) if circuit.has_parameter(p)]
    return Routed(Template(circuit), final_places, columns)


def _on_a_line(circuit: QuantumCircuit, seed: int) -> tuple[QuantumCircuit, tuple[int, ...]]:
    # Level 1, because higher ones resynthesise blocks approximately and may permute the outputs.
    routed = transpile(
        circuit,
        basis_gates=[*BASIS, "swap"],
        coupling_map=CouplingMap.from_line(circuit.num_qubits),
        initial_layout=list(range(circuit.num_qubits)),
        optimization_level=1,
        seed_transpiler=seed,
        qubits_initially_zero=False,
    )
    return _without_swaps(routed), tuple(routed.layout.final_index_layout())


def _without_swaps(circuit: QuantumCircuit) -> QuantumCircuit:
    """Each swap as three CX, facing so that the first cancels a CX just before it."""
    result = circuit.copy_empty_like()
    latest: dict[Qubit, int] = {}
    for step in circuit.data:
        if step.name == "swap":
            a, b = step.qubits
            if a in latest and latest[a] == latest.get(b) and result.data[latest[a]].name == "cx":
                a, b = result.data[latest[a]].qubits
            result.cx([a, b, a], [b, a, b])
        else:
            result.append(step)
        latest |= dict.fromkeys(step.qubits, len(result.data) - 1)
    return InverseCancellation([CXGate()])(result)
