"""Noisy circuits as real Pauli transfer matrices.

A state is its 4**n numbers Tr(Pρ), with I, X, Y, Z as the base-4 digits of the index and
qubit 0 as the lowest digit, which is Qiskit's order for `PTM`. An effect is its numbers
Tr(PE) / 2**n, so that a probability is one dot product.
"""

from dataclasses import dataclass, replace
from math import exp

import numpy as np

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.simulation.channel_loop import ROUNDING, evolve
from qkforecast.simulation.channel_order import Z_ROTATION

ZERO_STATE = np.array([1.0, 0.0, 0.0, 1.0])
IDENTITIES = {size: np.eye(size) for size in (4, 16)}
_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_BASES = {2: _PAULIS, 4: np.array([np.kron(high, low) for high in _PAULIS for low in _PAULIS])}


def unitary_channel(unitary: Complexes) -> Floats:
    basis = _BASES[len(unitary)]
    images = unitary @ basis @ unitary.conj().T
    return np.einsum("pij,qji->pq", basis, images).real / len(unitary)


def depolarising_channel(weight: float, qubits: int) -> Floats:
    """Replaces the state by the fully mixed one with probability `weight`."""
    channel = (1.0 - weight) * IDENTITIES[4**qubits]
    channel[0, 0] = 1
    return channel


def relaxation_channel(time_over_t1: float, time_over_t2: float, excited: float = 0.0) -> Floats:
    kept, coherent = exp(-time_over_t1), exp(-time_over_t2)
    channel = IDENTITIES[4].copy()
    channel[1, 1], channel[2, 2], channel[3, 3] = coherent, coherent, kept
    channel[3, 0] = (1 - kept) * (1 - 2 * excited)
    return channel


def side_by_side(first: Floats, second: Floats) -> Floats:
    """Two one-qubit channels as one on both qubits. This is `kron`, in a tenth of its time."""
    return (second[:, np.newaxis, :, np.newaxis] * first[:, np.newaxis]).reshape(16, 16)


def swapped(channel: Floats) -> Floats:
    """A two-qubit channel with its qubits in the other order."""
    return channel.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)


def sparse_factors(channel: Floats) -> tuple[Floats, Floats, Floats]:
    """A two-qubit channel as a sparser one, and then one on its first and one on its second qubit.

    Relaxation shifts each qubit toward |0>. Without those shifts, a Clifford gate under
    depolarising noise and relaxation has one entry in each row.
    """
    idle = IDENTITIES[4]
    first, second = idle.copy(), idle.copy()
    first[1:, 0], second[1:, 0] = channel[1:4, 0], channel[4::4, 0]
    core = side_by_side(2 * idle - first, 2 * idle - second) @ channel
    if np.count_nonzero(np.abs(core) > ROUNDING) < np.count_nonzero(np.abs(channel) > ROUNDING):
        return core, first, second
    return channel, idle, idle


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
        factors = ZERO_STATE - np.outer(excited, [0, 0, 0, 2])
        return self._run(angles, factors[np.newaxis], np.empty((len(angles), 4 ** len(excited))))

    def advance(self, angles: Floats, states: Floats) -> Floats:
        """(rows, 4**qubits): what the circuit makes of each row's own state."""
        qubits = states.shape[1].bit_length() // 2
        return self._run(angles, np.empty((0, qubits, 4)), np.array(states, order="C"))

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
        """(effects, rows, 4**qubits) before the circuit, from (effects, qubits, 4) after it."""
        singles, doubles = (m.transpose(0, 2, 1) for m in (self.singles, self.doubles))
        pulled = np.empty((len(effects), len(angles), 4 ** effects.shape[1]))
        backward = ChannelCircuit(self.ops[::-1], singles, doubles)
        backward._run(-angles, effects, pulled.reshape(-1, pulled.shape[2]))
        return pulled

    def _run(self, angles: Floats, factors: Floats, states: Floats) -> Floats:
        evolve(self.ops, self.singles, self.doubles, angles, factors, states)
        return states


def outcome_probabilities(states: Floats, effects: Floats) -> Floats:
    """(rows, 2**qubits) chances of each bit string, from (qubits, 2, 4) one-qubit effects."""
    table = states
    for qubit, effect in enumerate(effects):
        table = effect @ table.reshape(len(states), -1, 4, 2**qubit)
    return table.reshape(len(states), -1)
