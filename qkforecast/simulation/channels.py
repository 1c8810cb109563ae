"""Noisy circuits as real Pauli transfer matrices.

A state is its 4**n numbers Tr(Pρ), with I, X, Y, Z as the base-4 digits of the index and
qubit 0 as the lowest digit, which is Qiskit's order for `PTM`. An effect is its numbers
Tr(PE) / 2**n, so that a probability is one dot product.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import exp

import numpy as np

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.simulation.channel_loop import ROUNDING, Schedule, evolve

ONE_QUBIT, TWO_QUBIT, Z_ROTATION = range(3)
ZERO_STATE = np.array([1.0, 0.0, 0.0, 1.0])
# Eight states of this many qubits take a quarter of a megabyte, which a core's own cache holds.
_CACHED_QUBITS = 6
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
    channel = IDENTITIES[4] * (1.0, coherent, coherent, kept)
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
        schedule = _schedule(self.ops.tobytes(), factors.shape[1])
        evolve(schedule, self.singles, self.doubles, angles, factors, states)
        return states


def outcome_probabilities(states: Floats, effects: Floats) -> Floats:
    """(rows, 2**qubits) chances of each bit string, from (qubits, 2, 4) one-qubit effects."""
    table = states
    for qubit, effect in enumerate(effects):
        table = effect @ table.reshape(len(states), -1, 4, 2**qubit)
    return table.reshape(len(states), -1)


@lru_cache(maxsize=128)
def _schedule(ops: bytes, qubits: int) -> Schedule:
    """By the bytes of the ops, which another level of noise leaves as they are."""
    gates: list[tuple[int, int, int]] = []
    runs: list[list[int]] = [[] for _ in range(qubits)]
    latest = runs.copy()
    for kind, qubit, index, other in np.frombuffer(ops, np.int64).reshape(-1, 4).tolist():
        if kind == TWO_QUBIT:
            gates.append((index, qubit, other))
            latest[qubit], latest[other] = [], []
            runs += [latest[qubit], latest[other]]
        else:
            latest[qubit].append(index if kind == ONE_QUBIT else -1 - index)
    order, groups = [], []
    for own, members in _groups([gate[1:] for gate in gates], qubits):
        groups.append((len(order), len(order) + len(members), sum(3 << 2 * q for q in own)))
        order += members
    runs[qubits:] = [runs[qubits + 2 * gate + side] for gate in order for side in (0, 1)]
    return Schedule(
        np.array([gates[gate] for gate in order], np.int64).reshape(-1, 3),
        np.array(groups, np.int64).reshape(-1, 3),
        np.array([single for run in runs for single in run], np.int64),
        np.cumsum([0, *map(len, runs)]),
    )


def _groups(pairs: list[tuple[int, int]], qubits: int) -> Iterator[tuple[set[int], list[int]]]:
    """Sets of a few qubits, each with the numbers of the gates that can then run on them alone."""
    waiting = dict(enumerate(pairs))
    while waiting:
        seeds = [range(low, low + _CACHED_QUBITS) for low in range(qubits - _CACHED_QUBITS + 1)]
        found = (_runnable(waiting, set(seed)) for seed in [*seeds, ()])
        own, members = max(found, key=lambda group: len(group[1]))
        for gate in members:
            del waiting[gate]
        # Further qubits lengthen each pass, and the lowest lie nearest in memory.
        spare = [qubit for qubit in range(qubits) if qubit not in own]
        yield own.union(spare[: _CACHED_QUBITS - len(own)]), members


def _runnable(waiting: dict[int, tuple[int, int]], own: set[int]) -> tuple[set[int], list[int]]:
    """The gates that can run on the qubits `own`, which grow as long as there is room."""
    members, blocked = [], set[int]()
    for gate, pair in waiting.items():
        if blocked.isdisjoint(pair) and len(own.union(pair)) <= _CACHED_QUBITS:
            own.update(pair)
            members.append(gate)
        else:
            blocked.update(pair)
            if own and own <= blocked:
                break
    return own, members
