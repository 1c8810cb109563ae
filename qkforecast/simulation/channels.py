"""Noisy circuits as real Pauli transfer matrices.

A state is its 4**n numbers Tr(Pρ), with I, X, Y, Z as the base-4 digits of the index and
qubit 0 as the lowest digit, which is Qiskit's order for `PTM`. An effect is its numbers
Tr(PE) / 2**n, so that a probability is one dot product.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.compiled import compiled
from qkforecast.simulation.lanes import LANES, load, splat, store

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
        ops: (ops, 4) rows of kind, qubit, an index into `singles`, `doubles` or the angles, and
            the higher qubit of a two-qubit channel.
    """

    ops: Ints
    singles: Floats
    doubles: Floats

    def push(self, angles: Floats, excited: Floats) -> Floats:
        """(rows, 4**qubits) states, from qubits that start in |1> with the chances `excited`."""
        start = _product(ZERO_STATE - np.outer(excited, [0, 0, 0, 2])).reshape(1, -1)
        return _evolved(self.ops, self.singles, self.doubles, angles, start, len(excited))[:, 0]

    def advance(self, angles: Floats, states: Floats) -> Floats:
        """(rows, 4**qubits): what the circuit makes of each row's own state."""
        qubits = states.shape[1].bit_length() // 2
        starts = states[:, np.newaxis]
        return _evolved(self.ops, self.singles, self.doubles, angles, starts, qubits)[:, 0]

    def split_at(self, column: int) -> tuple["ChannelCircuit", "ChannelCircuit", int]:
        """The circuit before the first rotation by `column` or a later one, and the rest.

        The rest numbers its angles from the lowest column that it uses, which comes third.
        """
        kinds, _, indices, _ = self.ops.T
        cut = np.append((kinds == Z_ROTATION) & (indices >= column), True).argmax()
        rest = self.ops[cut:].copy()
        rotations = rest[:, 0] == Z_ROTATION
        first = int(rest[rotations, 2].min(initial=column))
        rest[rotations, 2] -= first
        return replace(self, ops=self.ops[:cut]), replace(self, ops=rest), first

    def pull(self, angles: Floats, effects: Floats) -> Floats:
        """(rows, effects, 4**qubits) before the circuit, from (effects, qubits, 4) after it."""
        singles, doubles = (m.transpose(0, 2, 1) for m in (self.singles, self.doubles))
        ends = np.array([_product(factors) for factors in effects])
        return _evolved(self.ops[::-1].copy(), singles, doubles, -angles, ends, effects.shape[1])


def outcome_probabilities(states: Floats, effects: Floats) -> Floats:
    """(rows, 2**qubits) chances of each bit string, from (qubits, 2, 4) one-qubit effects."""
    table = states
    for qubit, effect in enumerate(effects):
        table = effect @ table.reshape(len(states), -1, 4, 2**qubit)
    return table.reshape(len(states), -1)


def _product(factors: Floats) -> Floats:
    return reduce(lambda low, high: np.outer(high, low).ravel(), factors)


def _evolved(
    ops: Ints, singles: Floats, doubles: Floats, angles: Floats, starts: Floats, qubits: int
) -> Floats:
    """(rows, starts, 4**qubits), from starts that all rows share or from each row's own.

    Shapes are settled here, since Numba compiles that slowly.
    """
    # Several starts are one long vector: no channel touches the digit that tells them apart.
    states = np.empty((len(angles), starts.shape[-2] * 4**qubits))
    states[:] = starts.reshape(-1, states.shape[1])
    columns = doubles.transpose(0, 2, 1).copy().reshape(-1, 16, 2, LANES)
    flat = singles.copy().reshape(-1, 16)
    waiting, scratch = np.tile(np.eye(4).ravel(), (qubits, 1)), np.empty((3, 16, 2, LANES))
    _evolve(states, ops, flat, columns, np.cos(angles), np.sin(angles), waiting, scratch)
    return states.reshape(len(angles), *starts.shape[-2:])


@compiled(fastmath=True)
def _evolve(
    states: Floats,
    ops: Ints,
    singles: Floats,
    columns: Floats,
    cos: Floats,
    sin: Floats,
    waiting: Floats,
    scratch: Floats,
) -> None:
    """One-qubit channels wait as a flat 4x4 matrix and join their qubit's next two-qubit channel.

    A two-qubit channel is held by its 16 columns, each as two vectors of lanes.
    """
    half, fused, result = scratch[0], scratch[1], scratch[2]
    for row in range(len(states)):
        state = states[row]
        for op in range(len(ops)):
            kind, qubit, index = ops[op, 0], ops[op, 1], ops[op, 2]
            own = waiting[qubit]
            if kind == Z_ROTATION:
                c, s = cos[row, index], sin[row, index]
                for x in range(4, 8):
                    own[x], own[x + 4] = c * own[x] - s * own[x + 4], s * own[x] + c * own[x + 4]
            elif kind == ONE_QUBIT:
                _apply_single(own, singles[index], 2)
            else:
                _absorb(columns[index], own, 0, half)
                other = ops[op, 3]
                _absorb(half, waiting[other], 2, fused)
                _apply_double(state, fused, 1 << 2 * qubit, 1 << 2 * other, result)
        for qubit in range(len(waiting)):
            _apply_single(state, waiting[qubit], 2 * qubit)
            _reset(waiting[qubit])


@compiled
def _reset(matrix: Floats) -> None:
    for k in range(16):
        matrix[k] = k % 5 == 0


@compiled(fastmath=True)
def _absorb(columns: Floats, before: Floats, shift: int, out: Floats) -> None:
    """The channel with `before` run first on the digit at bit `shift`. `before` is used up."""
    for k in range(16):
        digit = k >> shift & 3
        for side in range(2):
            total = splat(0.0)
            for i in range(4):
                column = load(columns, (k + (i - digit << shift), side))
                total = total + splat(before[4 * i + digit]) * column
            store(out, (k, side), total)
    _reset(before)


@compiled(fastmath=True)
def _apply_single(state: Floats, m: Floats, shift: int) -> None:
    stride = 1 << shift
    for block in range(0, len(state), 4 * stride):
        for at in range(block, block + stride):
            a, b = state[at], state[at + stride]
            c, d = state[at + 2 * stride], state[at + 3 * stride]
            for i in range(4):
                k = 4 * i
                state[at + i * stride] = m[k] * a + m[k + 1] * b + m[k + 2] * c + m[k + 3] * d


@compiled(fastmath=True)
def _apply_double(state: Floats, columns: Floats, near: int, far: int, result: Floats) -> None:
    """`near` and `far` are the strides of the two qubits' digits."""
    for block in range(0, len(state), 4 * far):
        for start in range(block, block + far, 4 * near):
            for at in range(start, start + near):
                low = high = splat(0.0)
                for k in range(16):
                    # An unsigned index spares Numba's test for a negative one.
                    value = splat(state[np.uint64(at + (k & 3) * near + (k >> 2) * far)])
                    low, high = (
                        low + value * load(columns, (k, 0)),
                        high + value * load(columns, (k, 1)),
                    )
                store(result, (0, 0), low)
                store(result, (0, 1), high)
                for k in range(16):
                    index = np.uint64(at + (k & 3) * near + (k >> 2) * far)
                    state[index] = result[0, k // LANES, k % LANES]
