"""The order in which a circuit's channels run, so that a large state is read few times."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

# The kinds of a `ChannelCircuit`'s ops.
ONE_QUBIT, TWO_QUBIT, Z_ROTATION = range(3)
# Eight states of this many qubits take a quarter of a megabyte, which a core's own cache holds.
_CACHED_QUBITS = 6


class Schedule(NamedTuple):
    """The order of the work, which depends on no channel's entries.

    Attributes:
        gates: (gates, 3) rows of a two-qubit channel's index, its lower and its higher qubit.
        groups: (groups, 3) rows of a group's first gate, its end, and its qubits' bits in a state's
            index. A group runs whole on one slice of the state, which stays in cache.
        singles: One-qubit channels by their index, and Z rotations as -1 - column, run after run.
            A run is all that one qubit meets before its next gate. The first runs are those at
            the start of each qubit, and two more follow each gate.
        run_starts: Where each run starts in `singles`, and where the last ends.
    """

    gates: Any
    groups: Any
    singles: Any
    run_starts: Any


@lru_cache(maxsize=128)
def schedule(ops: bytes, qubits: int) -> Schedule:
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
    order: list[int] = []
    groups = []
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
