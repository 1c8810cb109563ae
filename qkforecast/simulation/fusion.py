"""A template's gates as fewer operations: runs on one qubit, phases on parities, and the other CXs.

Qubits are given as masks, in which bit q is qubit q.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import pi

import numpy as np

from qkforecast.arrays import Ints
from qkforecast.circuits.template import CX, CZ, RZ


@dataclass
class Run:
    """The rotations of one qubit between two of its other gates, as rows of `Template.gates`."""

    qubit: int
    gates: list[int]

    @property
    def mask(self) -> int:
        return 1 << self.qubit


@dataclass
class Phase:
    """exp(−iθ Z…Z / 2) on the qubits of `mask`. θ is the angle of `gate`, plus `offset`."""

    mask: int
    gate: int
    offset: float = 0.0


@dataclass
class Flip:
    """A CX."""

    control: int
    target: int

    @property
    def mask(self) -> int:
        return 1 << self.control | 1 << self.target


Fused = Run | Phase | Flip


def fuse(gates: Ints) -> list[Fused]:
    """The same unitary up to a phase. Two CXs with only phases between them cancel."""
    rows = gates.tolist()
    fused: list[Fused | None] = []
    waiting: dict[int, list[int]] = defaultdict(list)
    # For each qubit, the places in `fused` of its operations that are not diagonal.
    turns: dict[int, list[int]] = defaultdict(list)

    def settle(qubit: int) -> None:
        run = waiting.pop(qubit, [])
        if all(rows[gate][0] == RZ for gate in run):
            fused.extend(Phase(1 << qubit, gate) for gate in run)
        else:
            turns[qubit].append(len(fused))
            fused.append(Run(qubit, run))

    for gate, (kind, first, second) in enumerate(rows):
        if kind < CX:
            waiting[first].append(gate)
            continue
        settle(first)
        settle(second)
        flip, last = Flip(first, second), turns[first][-1:]
        if kind == CZ:
            fused += [Phase(1 << qubit, gate, pi / 2) for qubit in (first, second)]
            fused.append(Phase(flip.mask, gate, -pi / 2))
        elif last and last == turns[second][-1:] and fused[last[0]] == flip:
            fused[turns[first].pop()] = None
            for between in fused[turns[second].pop() :]:
                if isinstance(between, Phase) and between.mask >> second & 1:
                    between.mask ^= 1 << first
        else:
            turns[first].append(len(fused))
            turns[second].append(len(fused))
            fused.append(flip)
    for qubit in list(waiting):
        settle(qubit)
    return [operation for operation in fused if operation is not None]


def qubits_of(mask: int) -> list[int]:
    qubits = []
    while mask:  # By its set bits, since a wide circuit's masks are long and nearly empty.
        qubits.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return qubits


def qubit_orders(first: Ints, second: Ints, size: int) -> list[Ints]:
    """The qubits in their own order, and in one that keeps those of each pair near each other."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    joined = first != second
    links = csr_array((np.ones(joined.sum()), (first[joined], second[joined])), shape=(size, size))
    return [np.arange(size), reverse_cuthill_mckee(links)]
