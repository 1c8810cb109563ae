"""Noisy circuits on a line of qubits, as real Pauli transfer matrices.

A state is its 4**n numbers Tr(Pρ), with I, X, Y, Z as the base-4 digits of the index and
qubit 0 as the lowest digit, which is Qiskit's order for `PTM`. An effect is its numbers
Tr(PE) / 2**n, so that a probability is one dot product.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numba import njit

from qkforecast.arrays import Complexes, Floats, Ints

ONE_QUBIT, TWO_QUBIT, Z_ROTATION = range(3)
ZERO_STATE = np.array([1.0, 0.0, 0.0, 1.0])
_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_BASES = {2: _PAULIS, 4: np.array([np.kron(high, low) for high in _PAULIS for low in _PAULIS])}


def unitary_channel(unitary: Complexes) -> Floats:
    basis = _BASES[len(unitary)]
    images = unitary @ basis @ unitary.conj().T
    return np.einsum("pij,qji->pq", basis, images).real / len(unitary)


def depolarising_channel(weight: float, qubits: int) -> Floats:
    """Replaces the state by the fully mixed one with probability `weight`."""
    return np.diag([1.0] + [1.0 - weight] * (4**qubits - 1))


def relaxation_channel(time_over_t1: float, time_over_t2: float, excited: float = 0.0) -> Floats:
    kept, coherent = np.exp(-time_over_t1), np.exp(-time_over_t2)
    channel = np.diag([1.0, coherent, coherent, kept])
    channel[3, 0] = (1 - kept) * (1 - 2 * excited)
    return channel


def swapped(channel: Floats) -> Floats:
    """A two-qubit channel with its qubits in the other order."""
    return channel.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)


@dataclass(frozen=True, eq=False)
class ChannelCircuit:
    """Fixed channels, and Z rotations whose angles differ from row to row.

    Attributes:
        ops: (ops, 3) rows of kind, qubit, and an index into `singles`, `doubles` or the angles.
            A two-qubit channel acts on its qubit and the next.
    """

    ops: Ints
    singles: Floats
    doubles: Floats

    def push(self, angles: Floats, qubits: int) -> Floats:
        """(rows, 4**qubits): the states that the circuit makes from |0...0>."""
        start = _product(np.tile(ZERO_STATE, (qubits, 1))).reshape(1, -1)
        return _evolve(self.ops, self.singles, self.doubles, angles, start, qubits)[:, 0]

    def pull(self, angles: Floats, effects: Floats) -> Floats:
        """(rows, effects, 4**qubits) before the circuit, from (effects, qubits, 4) after it."""
        singles, doubles = (m.transpose(0, 2, 1).copy() for m in (self.singles, self.doubles))
        ends = np.array([_product(factors) for factors in effects])
        return _evolve(self.ops[::-1].copy(), singles, doubles, -angles, ends, effects.shape[1])


def outcome_probabilities(states: Floats, effects: Floats) -> Floats:
    """(rows, 2**qubits) chances of each bit string, from (qubits, 2, 4) one-qubit effects."""
    table = states
    for qubit, effect in enumerate(effects):
        table = effect @ table.reshape(len(states), -1, 4, 2**qubit)
    return table.reshape(len(states), -1)


def _product(factors: Floats) -> Floats:
    return reduce(lambda low, high: np.outer(high, low).ravel(), factors)


@njit(cache=True, fastmath=True)
def _evolve(
    ops: Ints, singles: Floats, doubles: Floats, angles: Floats, starts: Floats, qubits: int
) -> Floats:
    """One-qubit channels wait as a 4x4 matrix and join their qubit's next two-qubit channel."""
    states = np.empty((len(angles), *starts.shape))
    spare = np.empty(starts.size)
    waiting = np.empty((qubits, 4, 4))
    fused, half = np.empty((16, 16)), np.empty((16, 16))
    columns = doubles.transpose(0, 2, 1).copy()
    for row in range(len(angles)):
        # Several starts are one long vector: no channel touches the digit that tells them apart.
        states[row] = starts
        state = states[row].reshape(-1)
        for qubit in range(qubits):
            _reset(waiting[qubit])
        for op in range(len(ops)):
            kind, qubit, index = ops[op, 0], ops[op, 1], ops[op, 2]
            own = waiting[qubit]
            if kind == Z_ROTATION:
                cos, sin = np.cos(angles[row, index]), np.sin(angles[row, index])
                for j in range(4):
                    x, y = own[1, j], own[2, j]
                    own[1, j], own[2, j] = cos * x - sin * y, sin * x + cos * y
            elif kind == ONE_QUBIT:
                _apply_single(own.reshape(16), singles[index], 4)
            else:
                _mix_rows(columns[index], own, 1, half)
                _mix_rows(half, waiting[qubit + 1], 4, fused)
                _apply_double(state, fused, 4**qubit, spare)
                _reset(own)
                _reset(waiting[qubit + 1])
        for qubit in range(qubits):
            _apply_single(state, waiting[qubit], 4**qubit)
    return states


@njit(cache=True, inline="always")
def _reset(matrix: Floats) -> None:
    for i in range(4):
        for j in range(4):
            matrix[i, j] = i == j


@njit(cache=True, fastmath=True)
def _mix_rows(columns: Floats, before: Floats, stride: int, out: Floats) -> None:
    """Columns of a two-qubit channel, with `before` run first on the digit at `stride`."""
    for k in range(16):
        digit = k // stride % 4
        base = k - digit * stride
        a, b, c, d = before[0, digit], before[1, digit], before[2, digit], before[3, digit]
        for j in range(16):
            out[k, j] = (
                a * columns[base, j]
                + b * columns[base + stride, j]
                + c * columns[base + 2 * stride, j]
                + d * columns[base + 3 * stride, j]
            )


@njit(cache=True, fastmath=True)
def _apply_single(state: Floats, m: Floats, stride: int) -> None:
    for block in range(0, len(state), 4 * stride):
        for at in range(block, block + stride):
            a, b = state[at], state[at + stride]
            c, d = state[at + 2 * stride], state[at + 3 * stride]
            for i in range(4):
                state[at + i * stride] = m[i, 0] * a + m[i, 1] * b + m[i, 2] * c + m[i, 3] * d


@njit(cache=True, fastmath=True)
def _apply_double(state: Floats, columns: Floats, stride: int, spare: Floats) -> None:
    """Moves the pair's two digits last, so that one matrix product does all the arithmetic."""
    blocks = state.reshape(-1, 16, stride)
    moved = spare.reshape(len(blocks), stride, 16)
    for block in range(len(blocks)):
        for low in range(stride):
            for k in range(16):
                moved[block, low, k] = blocks[block, k, low]
    result = (spare.reshape(-1, 16) @ columns).reshape(moved.shape)
    for block in range(len(blocks)):
        for k in range(16):
            for low in range(stride):
                blocks[block, k, low] = result[block, low, k]
