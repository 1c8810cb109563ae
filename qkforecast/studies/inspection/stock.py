"""The same circuit as stock Qiskit builds it, costed by the same rules as ours."""

from dataclasses import replace
from functools import lru_cache, partial

from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import StatePreparation
from qiskit.transpiler import Target

from qkforecast.circuits.template import CircuitBatch, Template
from qkforecast.devices.approximation import approximate
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import Cost, scheduled_cost, two_qubit_gates
from qkforecast.devices.layout import QUICK_QUBITS
from qkforecast.devices.steps import Step, with_delays
from qkforecast.devices.targets import target_of
from qkforecast.own_process import in_own_process
from qkforecast.progress import Stage

_LABEL = "Transpiling with stock Qiskit"
_OPTIONS = {"optimization_level": 3, "seed_transpiler": 0}
_VIRTUAL_GATES = ("rz", "p", "u1", "z", "s", "sdg", "t", "tdg")


def plain_gates(batch: CircuitBatch) -> Template:
    """The template that a device runs for the first row, with as many steps of any evolution."""
    return approximate(batch[:1])[-1].circuits.template


def stock_logical(batch: CircuitBatch, *, pairs: bool) -> QuantumCircuit:
    """The first row's circuit, then for a pair a barrier and the inverse of the last row's."""
    template = plain_gates(batch)
    # Qiskit cannot invert an `initialize`, and our own circuits leave delays out.
    is_plain = not template.needs_zeros and "delay" not in template.circuit.count_ops()
    gates = template.circuit if is_plain else template.standard_circuit()
    first, last = (gates.assign_parameters(batch.values[row]) for row in (0, -1))
    circuit = QuantumCircuit(batch.num_qubits)
    if batch.amplitudes is not None:
        circuit.append(_preparation(tuple(batch.amplitudes[0]), inverse=False), circuit.qubits)
    circuit.compose(first, inplace=True)
    if pairs:
        circuit.barrier()
        circuit.compose(last.inverse(), inplace=True)
        if batch.amplitudes is not None:
            circuit.append(_preparation(tuple(batch.amplitudes[-1]), inverse=True), circuit.qubits)
    circuit.measure_all()
    return circuit


@lru_cache(maxsize=32)
def _preparation(amplitudes: tuple[float, ...], *, inverse: bool) -> StatePreparation:
    """Synthesised once: that is most of a large transpilation, and the same on any device."""
    gate = StatePreparation(list(amplitudes), inverse=inverse)
    gate.definition = gate.definition
    return gate


def stock_circuit(device: Device, batch: CircuitBatch, *, pairs: bool) -> QuantumCircuit:
    """`stock_logical` at optimisation level 3, on the qubits that Qiskit chooses."""
    with Stage(_LABEL):
        logical = stock_logical(batch, pairs=pairs)
        transpiled = partial(transpile, logical, target=_target(device), **_OPTIONS)
        return in_own_process(transpiled) if batch.num_qubits > QUICK_QUBITS else transpiled()


def _target(device: Device) -> Target:
    """A simulator's own target runs any gate on any qubits, so it gets the chip that we use."""
    target = target_of(device)
    if target.build_coupling_map() is not None and device.couplers.keys() >= {
        tuple(sorted(qubits)) for qubits in target.qargs if qubits and len(qubits) > 1
    }:
        return target
    return target_of(replace(device, source_target=None))


def stock_cost(device: Device, batch: CircuitBatch, *, pairs: bool) -> Cost:
    """The cost of `stock_circuit`, which is given a schedule as favourable as ours."""
    circuit = stock_circuit(device, batch, pairs=pairs)
    physical = {qubit: index for index, qubit in enumerate(circuit.qubits)}
    instructions = [(item.name, [physical[q] for q in item.qubits]) for item in circuit.data]
    measured = [qubits[0] for name, qubits in instructions if name == "measure"]
    used = tuple(dict.fromkeys([*measured, *(q for _, qubits in instructions for q in qubits)]))
    parts: list[list[Step]] = [[]]
    for name, qubits in instructions:
        places = tuple(map(used.index, qubits))
        if name == "barrier":
            if len(qubits) == len(measured):
                parts.append([])
        elif len(qubits) == 2:
            parts[-1].append(Step(name, places, ticks=device.coupler(qubits[0], qubits[1]).ticks))
        elif name in _VIRTUAL_GATES:
            parts[-1].append(Step(name, places, column=0))
        elif name != "measure":
            parts[-1].append(Step(name, places, ticks=int(device.sx_ticks[qubits[0]])))
    if device.min_delay_ticks is not None:
        parts = [
            with_delays(steps, len(used), device.min_delay_ticks, late=index == 0)
            for index, steps in enumerate(parts)
        ]
    return replace(scheduled_cost(device, parts, used, measured), depth=circuit.depth())


def stock_stages(total: int, batch: CircuitBatch, *, pairs: bool) -> dict[str, int]:
    """`total` two-qubit gates by purpose. Routing is what a chip without distances would save."""
    with Stage(_LABEL):
        logical = stock_logical(batch, pairs=pairs)
        anywhere = transpile(logical, basis_gates=["cz", "rz", "sx", "x"], **_OPTIONS)
    needed = rotations = min(total, anywhere.count_ops().get("cz", 0))
    if batch.amplitudes is not None:
        rotations = min(needed, (1 + pairs) * two_qubit_gates(plain_gates(batch)))
    return {"loading": needed - rotations, "rotations": rotations, "routing": total - needed}
