"""Operations that no fixed list of gates equals.

A simulator applies a block exactly. A device runs `gates(steps)` in its place.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import TypeAlias

import numpy as np
from cachetools import LRUCache, cached
from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    ControlModifier,
    InverseModifier,
    Operation,
    Parameter,
    ParameterExpression,
    PowerModifier,
)
from qiskit.circuit.library import PauliEvolutionGate, UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparsePauliOp

from qkforecast.arrays import Complexes, Floats
from qkforecast.circuits.angles import Angle, angle_text, evaluate
from qkforecast.decomposing import decomposed
from qkforecast.errors import InputError
from qkforecast.hashing import digest

Modifier: TypeAlias = ControlModifier | InverseModifier | PowerModifier
Binding = Mapping[Parameter, float]
# What Qiskit raises for an operation that has no matrix or no definition at some values.
UNDEFINED = (QiskitError, TypeError, ValueError, ArithmeticError, RuntimeError)

_ONE = SparsePauliOp(["I", "Z"], [0.5, -0.5])
_SPECTRA_BYTES = 2**29


@dataclass(frozen=True, eq=False)
class Evolution:
    """exp(−i `time` H)."""

    hamiltonian: SparsePauliOp
    time: Angle

    @property
    def operation(self) -> Operation:
        return PauliEvolutionGate(self.hamiltonian, self.time)

    @property
    def angles(self) -> list[Angle]:
        return [self.time]

    @property
    def content(self) -> object:
        return _terms_digest(self.hamiltonian), angle_text(self.time)

    @cached_property
    def commuting_groups(self) -> list[SparsePauliOp]:
        """The terms in sets that commute, with the set that takes most two-qubit gates last."""

        def links(group: SparsePauliOp) -> int:
            return int(np.maximum((group.paulis.x | group.paulis.z).sum(axis=1) - 1, 0).sum())

        return sorted(self.hamiltonian.group_commuting(), key=links)

    def inverse(self) -> "Evolution":
        return replace(self, time=-self.time)

    def controlled(self, controls: int) -> "Evolution":
        hamiltonian = self.hamiltonian
        for _ in range(controls):
            hamiltonian = hamiltonian.tensor(_ONE)
        return replace(self, hamiltonian=hamiltonian)

    def gates(self, steps: int) -> QuantumCircuit:
        """The second-order product formula, in which neighbouring half steps merge."""
        forward = list(range(len(self.commuting_groups)))
        circuit = QuantumCircuit(self.hamiltonian.num_qubits)
        for index, halves in groupby((forward + forward[::-1]) * steps):
            time = self.time * (len(list(halves)) / (2 * steps))
            factor = PauliEvolutionGate(self.commuting_groups[index], time)
            circuit.compose(factor.definition, inplace=True)
        return circuit

    def apply(self, states: Complexes, bindings: Sequence[Binding]) -> Complexes:
        """The images of (rows, other amplitudes, own amplitudes) states, one binding a row."""
        energies, vectors = _spectrum(self.hamiltonian)
        times = np.array([evaluate(self.time, binding) for binding in bindings])
        phases = np.exp(-1j * np.outer(times, energies))[:, np.newaxis]
        weights = np.tensordot(states.conj(), vectors, axes=1).conj()
        return np.tensordot(weights * phases, vectors.T, axes=1)


@dataclass(frozen=True, eq=False)
class Matrix:
    """An operation that only its matrix describes, which may differ from row to row.

    Attributes:
        base: Holds the operation, before its `modifiers`.
        stand_in: The nearest gates that Qiskit offers, or none.
    """

    name: str
    base: QuantumCircuit
    stand_in: QuantumCircuit
    modifiers: tuple[Modifier, ...] = ()

    @property
    def operation(self) -> Operation:
        return AnnotatedOperation(self.base.to_instruction(), list(self.modifiers))

    @property
    def angles(self) -> list[Angle]:
        values = (value for step in self.base.data for value in step.operation.params)
        return [value for value in values if isinstance(value, ParameterExpression)]

    @property
    def content(self) -> object:
        # Rounding hides the last bits, which another BLAS may change. Adding 0 unsigns zeros.
        return [angle_text(angle) for angle in self.angles], self.sample[1].round(12) + 0.0

    @cached_property
    def sample(self) -> tuple[Binding, Complexes]:
        """Some values at which the operation is defined, and its matrix there."""
        for size in (1.0, 0.1, 10.0, -1.0, 0.001):
            numbers = size * np.random.default_rng(0).uniform(0.1, 0.9, self.base.num_parameters)
            binding = dict(zip(self.base.parameters, numbers.tolist(), strict=True))
            try:
                return binding, self.at(binding)
            except InputError as error:
                failure = error
        raise failure

    def at(self, binding: Binding) -> Complexes:
        try:
            bound = self.base.assign_parameters([binding[name] for name in self.base.parameters])
            unitary = UnitaryGate(Operator(bound))
            return np.asarray(Operator(AnnotatedOperation(unitary, list(self.modifiers))))
        except UNDEFINED as error:
            raise InputError(
                f"The circuit's {self.name} is not a unitary gate: {str(error).rstrip('.')}. "
                "Give it a definition or a unitary matrix, or remove it."
            ) from None

    def gates(self, steps: int) -> QuantumCircuit:
        return self.stand_in

    def apply(self, states: Complexes, bindings: Sequence[Binding]) -> Complexes:
        """As `Evolution.apply`."""
        if not self.base.num_parameters:
            return states @ self.sample[1].T
        rows = zip(states, bindings, strict=True)
        return np.array([state @ self.at(binding).T for state, binding in rows])


Block = Evolution | Matrix


def _terms_digest(hamiltonian: SparsePauliOp) -> str:
    return digest(hamiltonian.paulis.to_labels(), hamiltonian.coeffs.real + 0.0)


@cached(LRUCache(_SPECTRA_BYTES, getsizeof=lambda pair: pair[1].nbytes + 1000), key=_terms_digest)
def _spectrum(hamiltonian: SparsePauliOp) -> tuple[Floats, Complexes]:
    """Found once, after which any time costs the same."""
    matrix = hamiltonian.to_matrix()
    matrix = matrix if matrix.imag.any() else matrix.real
    return decomposed(np.linalg.eigh, matrix, "Diagonalising an evolution")
