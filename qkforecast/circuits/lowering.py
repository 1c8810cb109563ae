"""Any Qiskit circuit as standard gates and exact blocks, with the meaning that `Statevector` gives.

The transpiler alone would not do. It knows gates by their names, takes one step of a product
formula for an evolution, and rounds some matrices.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    CircuitInstruction,
    ControlFlowOp,
    ControlModifier,
    Delay,
    InverseModifier,
    Operation,
    Parameter,
    Reset,
)
from qiskit.circuit.library import (
    GlobalPhaseGate,
    HamiltonianGate,
    Initialize,
    PauliEvolutionGate,
    PermutationGate,
    StatePreparation,
    UnitaryGate,
    XGate,
)
from qiskit.quantum_info import Clifford, PauliList, SparseObservable, SparsePauliOp, Statevector
from qiskit.synthesis import synth_permutation_basic

from qkforecast.arrays import Complexes
from qkforecast.circuits.angles import Angle, angle_text, free_parameters
from qkforecast.circuits.blocks import UNDEFINED, Block, Evolution, Matrix, Modifier
from qkforecast.errors import InputError
from qkforecast.hashing import digest

BASIS = ("rx", "ry", "rz", "cx", "cz")
# The most that loaded amplitudes, one dense matrix or a built-in family may span.
MAX_QUBITS = 12
# Gates that are this near to a matrix, in every amplitude, are taken for it.
_ROUNDING = 1e-10
# Sorting more terms than this into commuting sets takes longer than any use of them.
_MAX_TERMS = 4096
_SMALL_QUBITS, _DENSE_QUBITS = 3, 5
_MAX_REPEATED_GATES = 100_000


class Item(NamedTuple):
    """A standard gate, a barrier, a reset or a block, on these qubits."""

    operation: Operation | Block
    qubits: tuple[int, ...]

    @property
    def angles(self) -> list[Angle]:
        operation = self.operation
        return operation.angles if isinstance(operation, Block) else operation.params

    @property
    def parameters(self) -> set[Parameter]:
        return {name for angle in self.angles for name in free_parameters(angle)}


def flatten(circuit: QuantumCircuit) -> list[Item]:
    """The circuit's items, its phase among them."""
    position = {qubit: index for index, qubit in enumerate(circuit.qubits)}
    items = [Item(GlobalPhaseGate(circuit.global_phase), ())] if circuit.global_phase != 0 else []
    for step in circuit.data:
        qubits = tuple(position[qubit] for qubit in step.qubits)
        if step.is_standard_gate():
            items.append(Item(step.operation, qubits))
        else:
            items += _placed(_expand(step.operation), qubits)
    return items


def assemble(
    items: Iterable[Item], size: int, parameters: Iterable[Parameter] = ()
) -> QuantumCircuit:
    """The items as a circuit. Those of `parameters` that no item uses stay, in its phase."""
    circuit = QuantumCircuit(size)
    bits = list(circuit.qubits)
    for operation, qubits in items:
        if isinstance(operation, GlobalPhaseGate):
            circuit.global_phase += operation.params[0]
        elif isinstance(operation, Block):
            circuit.append(operation.operation, qubits)
        else:  # Qiskit's documented way past its checks, which these items have passed.
            circuit._append(CircuitInstruction(operation, [bits[qubit] for qubit in qubits]))
    circuit.global_phase += sum(name for name in parameters if not circuit.has_parameter(name))
    return circuit


def as_gates(items: Iterable[Item], steps: int) -> list[Item]:
    """The items with gates in place of each block, and `steps` steps for each evolution."""
    gates = []
    for item in items:
        if isinstance(item.operation, Block):
            gates += _placed(flatten(item.operation.gates(steps)), item.qubits)
        else:
            gates.append(item)
    return gates


def in_basis(circuit: QuantumCircuit) -> QuantumCircuit:
    """A circuit of standard gates, in those of `BASIS`."""
    if set(circuit.count_ops()) <= {*BASIS, "barrier"}:
        return circuit
    # After loaded amplitudes, an idle qubit is not a clean ancilla.
    return transpile(
        circuit, basis_gates=list(BASIS), optimization_level=0, qubits_initially_zero=False
    )


def without_resets(items: Iterable[Item]) -> list[Item]:
    """A reset does nothing to a qubit that is still |0⟩, and is refused on any other."""
    used: set[int] = set()
    kept = []
    for item in items:
        if not isinstance(item.operation, Reset):
            kept.append(item)
            if not isinstance(item.operation, Barrier):
                used.update(item.qubits)
        elif used.intersection(item.qubits):
            raise InputError(
                f"The circuit resets or initializes qubit {item.qubits[0]} after a gate on it; it "
                "must be unitary. Move that instruction to the start, or remove it."
            )
    return kept


def qubits_with_data(items: Sequence[Item]) -> list[int]:
    """The qubits that take a parameter, or that gates join to one that does."""
    gates = [item for item in items if not isinstance(item.operation, Barrier)]
    reached = {qubit for item in gates if item.parameters for qubit in item.qubits}
    links = {item.qubits for item in gates}
    while joined := {q for link in links if reached.intersection(link) for q in link} - reached:
        reached |= joined
    return sorted(reached)


def restricted(items: Iterable[Item], qubits: Sequence[int]) -> list[Item]:
    """The items on these qubits, which no gate joins to any other, numbered from 0."""
    position = {qubit: index for index, qubit in enumerate(qubits)}
    kept = []
    for operation, where in items:
        if places := tuple(position[qubit] for qubit in where if qubit in position):
            is_barrier = isinstance(operation, Barrier)
            kept.append(Item(Barrier(len(places)) if is_barrier else operation, places))
    return kept


def items_digest(items: Iterable[Item]) -> str:
    """A hash of what the items do, in which parameters count by their names."""

    def content(operation: Operation | Block) -> object:
        if isinstance(operation, Block):
            return operation.content
        return operation.name, [angle_text(angle) for angle in operation.params]

    return digest([(content(operation), qubits) for operation, qubits in items if qubits])


def _placed(items: Iterable[Item], qubits: Sequence[int]) -> list[Item]:
    return [Item(operation, tuple(qubits[k] for k in own)) for operation, own in items]


def _alone(operation: Operation) -> QuantumCircuit:
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits)
    return circuit


def _expand(operation: Operation) -> list[Item]:
    """One operation's items, on qubits numbered from 0."""
    qubits = tuple(range(operation.num_qubits))
    if isinstance(operation, Barrier | Reset) or CircuitInstruction(operation).is_standard_gate():
        return [Item(operation, qubits)]
    if isinstance(operation, Delay):
        return []
    if operation.num_clbits or isinstance(operation, ControlFlowOp):
        raise InputError(
            f"The circuit holds {operation.name}; it must be unitary. Remove these instructions."
        )
    if isinstance(operation, AnnotatedOperation):
        return _annotated(operation)
    if isinstance(operation, PauliEvolutionGate):
        return _evolution(_hamiltonian(operation), operation.time)
    if isinstance(operation, Clifford):
        return flatten(operation.to_circuit())
    if isinstance(operation, PermutationGate):
        return flatten(synth_permutation_basic(operation.pattern))
    if isinstance(operation, Initialize | StatePreparation):
        return _preparation(operation)
    if isinstance(operation, HamiltonianGate) and free_parameters(operation.params[1]):
        return _matrix_evolution(*operation.params)
    return _defined(operation)


def _defined(operation: Operation) -> list[Item]:
    """As in `Statevector`, a matrix outranks a definition."""
    kind = type(operation)
    has_matrix = "__array__" in dir(kind) or any(
        "to_matrix" in vars(base) and not base.__module__.startswith("qiskit.")
        for base in kind.__mro__
    )
    if has_matrix:
        _require_size(operation.name, operation.num_qubits)
    try:
        definition = operation.definition
    except UNDEFINED:  # Some definitions need their parameters bound.
        definition = None
    if definition is not None and not has_matrix:
        return flatten(definition)
    _require_size(operation.name, operation.num_qubits)
    block = Matrix(operation.name, _alone(operation), QuantumCircuit(operation.num_qubits))
    return _checked(block, definition, synthesise=kind is not UnitaryGate)


def _checked(block: Matrix, definition: QuantumCircuit | None, *, synthesise: bool) -> list[Item]:
    """Gates that equal the block, or else the block with the nearest gates that were found."""
    size = block.stand_in.num_qubits
    binding, matrix = block.sample
    if definition is not None:
        items = flatten(definition)
        probe = Statevector(np.exp(1j * np.arange(2**size) ** 2) / 2 ** (size / 2))
        bound = assemble(items, size).assign_parameters(binding, strict=False)
        if np.abs(probe.evolve(bound).data - matrix @ probe.data).max() < _ROUNDING:
            return items
        block = replace(block, stand_in=assemble(as_gates(items, 1), size))
    if synthesise and not binding:
        return _defined(UnitaryGate(matrix))
    return [Item(block, tuple(range(size)))]


def _require_size(name: str, qubits: int) -> None:
    if qubits > MAX_QUBITS:
        raise InputError(f"The circuit's {name} acts on {qubits} qubits; use 1 to {MAX_QUBITS}.")


def _hamiltonian(gate: PauliEvolutionGate) -> SparsePauliOp:
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    return SparsePauliOp.sum(
        [
            SparsePauliOp.from_sparse_observable(p) if isinstance(p, SparseObservable) else p
            for p in parts
        ]
    )


def _evolution(hamiltonian: SparsePauliOp, time: Angle) -> list[Item]:
    """Terms that commute are exact as gates, whatever synthesis the gate was given."""
    hamiltonian = hamiltonian.simplify(atol=0, rtol=0)
    x, z = hamiltonian.paulis.x, hamiltonian.paulis.z
    qubits = tuple(np.flatnonzero((x | z).any(axis=0)).tolist()) or (0,)
    _require_size("evolution", len(qubits))
    paulis = PauliList.from_symplectic(z[:, qubits], x[:, qubits])
    evolution = Evolution(SparsePauliOp(paulis, hamiltonian.coeffs.real), time)
    if len(paulis) > _MAX_TERMS:
        nothing = QuantumCircuit(len(qubits))
        return [Item(Matrix("evolution", _alone(evolution.operation), nothing), qubits)]
    if len(evolution.commuting_groups) == 1:
        return _placed(flatten(evolution.gates(1)), qubits)
    return [Item(evolution, qubits)]


def _matrix_evolution(hamiltonian: Complexes, time: Angle) -> list[Item]:
    """In its eigenbasis it is exact, and a small or dense one takes far fewer gates than steps."""
    terms = SparsePauliOp.from_operator(hamiltonian, atol=1e-14, rtol=1e-14)
    items, size = _evolution(terms, time), terms.num_qubits
    is_dense = size <= _DENSE_QUBITS and 4 * len(terms) >= 4**size
    if not (size <= _SMALL_QUBITS or is_dense) or not any(
        isinstance(one, Block) for one, _ in items
    ):
        return items
    energies, vectors = np.linalg.eigh(hamiltonian)
    # The solver leaves each vector's phase open, and the circuit's hash must not follow it.
    largest = vectors[np.abs(vectors).round(9).argmax(axis=0), np.arange(len(vectors))]
    basis = _defined(UnitaryGate(vectors * np.exp(-1j * np.angle(largest))))
    phases = SparsePauliOp.from_operator(np.diag(energies), atol=1e-14, rtol=1e-14)
    return [*_inverted(basis), *_evolution(phases, time), *basis]


def _preparation(operation: Initialize | StatePreparation) -> list[Item]:
    """Qiskit's synthesis misses some vectors, so it is checked against the vector."""
    size = operation.num_qubits
    _require_size(operation.name, size)
    if isinstance(operation, Initialize):
        preparation = operation.definition.data[-1].operation
        return [*(Item(Reset(), (qubit,)) for qubit in range(size)), *_expand(preparation)]
    if operation.name.endswith("_dg"):
        return _inverted(_expand(operation.inverse()))
    items = flatten(operation.definition)
    if len(operation.params) != 2**size or isinstance(operation.params[0], str):
        return items
    vector = np.array(operation.params, dtype=complex)
    vector /= np.linalg.norm(vector)
    if abs(np.vdot(vector, Statevector(assemble(items, size)).data)) ** 2 > 1 - _ROUNDING**1.5:
        return items
    return _defined(UnitaryGate(_unitary_from(vector)))


def _unitary_from(first_column: Complexes) -> Complexes:
    unitary, triangle = np.linalg.qr(first_column[:, np.newaxis], mode="complete")
    return unitary * triangle[0, 0]


def _annotated(operation: AnnotatedOperation) -> list[Item]:
    """Controls commute with the other modifiers, so all of them are added last, at once."""
    items, size = _expand(operation.base_op), operation.base_op.num_qubits
    states: list[int] = []
    for modifier in operation.modifiers:
        if isinstance(modifier, ControlModifier):
            states[:0] = (modifier.ctrl_state >> k & 1 for k in range(modifier.num_ctrl_qubits))
        elif isinstance(modifier, InverseModifier):
            items = _inverted(items)
        elif modifier.power % 1 or abs(modifier.power) * len(items) > _MAX_REPEATED_GATES:
            _require_size("power", size)
            name = f"{operation.base_op.name} to the power {modifier.power:g}"
            block = Matrix(name, assemble(items, size), QuantumCircuit(size), (modifier,))
            items = _checked(block, None, synthesise=True)
        else:
            items = (_inverted(items) if modifier.power < 0 else items) * abs(int(modifier.power))
    if not states:
        return items
    flips = [Item(XGate(), (qubit,)) for qubit, state in enumerate(states) if not state]
    return flips + _controlled(items, size, len(states)) + flips


def _inverted(items: Sequence[Item]) -> list[Item]:
    inverses = []
    for operation, qubits in reversed(items):
        if isinstance(operation, Matrix):
            gates = assemble(_inverted(flatten(operation.stand_in)), len(qubits))
            inverses.append(Item(_modified(operation, InverseModifier(), gates), qubits))
        elif isinstance(operation, Evolution):
            inverses.append(Item(operation.inverse(), qubits))
        else:
            inverses += _placed(_expand(_unitary(operation).inverse()), qubits)
    return inverses


def _controlled(items: Sequence[Item], size: int, count: int) -> list[Item]:
    """The items under `count` controls, which are the first qubits."""
    controls = tuple(range(count))
    result = []
    shifted = _placed(items, range(count, count + size))
    for is_block, run in groupby(shifted, lambda item: isinstance(item.operation, Block)):
        circuit = QuantumCircuit(count + size)
        for operation, qubits in run:
            if isinstance(operation, Matrix):
                inner = _controlled(flatten(operation.stand_in), len(qubits), count)
                gates = assemble(inner, count + len(qubits))
                block = _modified(operation, ControlModifier(count), gates)
                result.append(Item(block, controls + qubits))
            elif isinstance(operation, Evolution):
                result.append(Item(operation.controlled(count), controls + qubits))
            elif isinstance(operation, GlobalPhaseGate) and count == 1:
                circuit.p(operation.params[0], 0)
            elif isinstance(operation, GlobalPhaseGate):
                circuit.mcp(operation.params[0], list(controls[1:]), 0)
            elif not isinstance(operation, Barrier):
                gate = AnnotatedOperation(_unitary(operation), ControlModifier(count))
                circuit.append(gate, controls + qubits)
        if not is_block:
            result += flatten(in_basis(circuit))
    return result


def _modified(block: Matrix, modifier: Modifier, stand_in: QuantumCircuit) -> Matrix:
    return replace(block, modifiers=(*block.modifiers, modifier), stand_in=stand_in)


def _unitary(operation: Operation) -> Operation:
    if isinstance(operation, Reset):
        raise InputError("The circuit inverts or controls a reset; it must be unitary. Remove it.")
    return operation
