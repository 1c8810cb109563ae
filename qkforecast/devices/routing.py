"""Any template, rewritten so that its two-qubit gates join neighbours on a line."""

from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache, cached
from qiskit import transpile
from qiskit.transpiler import CouplingMap

from qkforecast.arrays import Floats
from qkforecast.circuits.template import BASIS, Template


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
    # Level 1, because higher ones resynthesise blocks approximately and may permute the outputs.
    circuit = transpile(
        template.circuit,
        basis_gates=list(BASIS),
        coupling_map=CouplingMap.from_line(len(places)),
        initial_layout=places,
        optimization_level=1,
        seed_transpiler=0,
        qubits_initially_zero=False,
    )
    columns = [k for k, p in enumerate(template.circuit.parameters) if circuit.has_parameter(p)]
    return Routed(Template(circuit), tuple(circuit.layout.final_index_layout()), columns)
