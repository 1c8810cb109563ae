"""The exact loader: a tree of multiplexed RY rotations, between neighbours on a line.

Level k inserts one qubit among the k that are already loaded, and turns it by an angle that
depends on all of them. Its angles come from sums of squares and `arctan2` alone, so sparse and
badly scaled windows load as exactly as any other.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkforecast.arrays import Floats
from qkforecast.circuits.template import CircuitBatch, Template


class _Level(NamedTuple):
    """One multiplexor.

    Attributes:
        target: Where on the line the new qubit is inserted.
        links: The two-qubit gates that follow each rotation but the last, as (control, target).
        parities: For each rotation, the mask of the controls whose parity flips its sign.
    """

    target: int
    links: list[list[tuple[int, int]]]
    parities: list[int]


def load_exactly(amplitudes: Floats) -> CircuitBatch:
    """Circuits that prepare each row of (windows, 2**qubits) real unit vectors from |0...0>."""
    windows, size = amplitudes.shape
    qubits = size.bit_length() - 1
    values = np.empty((windows, size - 1))
    for controls in reversed(range(qubits)):
        level = _level(controls)
        halves = amplitudes.reshape(windows, 2 ** (controls - level.target), 2, 2**level.target)
        zero, one = (halves[:, :, bit].reshape(windows, 2**controls) for bit in (0, 1))
        spectrum = _walsh_transform(2 * np.arctan2(one, zero))
        values[:, 2**controls - 1 : 2 ** (controls + 1) - 1] = spectrum[:, level.parities]
        amplitudes = np.hypot(zero, one)
    return CircuitBatch(tree_template(qubits), values)


@cache
def tree_template(qubits: int) -> Template:
    circuit = QuantumCircuit(qubits)
    angles = iter(ParameterVector("load", 2**qubits - 1))
    for controls in range(qubits):
        level = _level(controls)
        for free in range(controls, level.target, -1):
            # Swapping with a qubit that is known to be |0> takes two gates, not three.
            circuit.cx(free - 1, free)
            circuit.cx(free, free - 1)
        circuit.ry(next(angles), level.target)
        for link in level.links:
            for control, target in link:
                (circuit.cz if target == level.target else circuit.cx)(control, target)
            circuit.ry(next(angles), level.target)
    return Template(circuit)


def tree_gates(qubits: int) -> int:
    """The two-qubit gates that the tree takes for one window."""
    return sum(_cost(_level(controls), controls) for controls in range(qubits))


def _cost(level: _Level, controls: int) -> int:
    return 2 * (controls - level.target) + sum(map(len, level.links))


@cache
def _level(controls: int) -> _Level:
    """A target near the middle has near controls, but takes gates to get there."""
    options = (_multiplexor(controls, target) for target in range(controls // 2, controls + 1))
    return min(options, key=lambda level: _cost(level, controls))


def _multiplexor(controls: int, target: int) -> _Level:
    """Walk a Gray code whose most frequent steps are the parities that are cheapest to reach."""
    others = [qubit for qubit in range(controls + 1) if qubit != target]
    steps = []
    for far in sorted(others, key=lambda qubit: abs(qubit - target)):
        inward = 1 if far < target else -1
        chain = range(far, target, inward)
        cascade = [(qubit, qubit + inward) for qubit in chain]
        mask = sum(1 << others.index(qubit) for qubit in chain)
        steps.append((cascade + cascade[-2::-1], mask))
    links, parities = [], [0]
    for count in range(1, 2**controls):
        link, mask = steps[(count & -count).bit_length() - 1]
        links.append(link)
        parities.append(parities[-1] ^ mask)
    # A rotation's sign is set by the CZ gates that come after it.
    return _Level(target, links, [parity ^ parities[-1] for parity in parities])


def _walsh_transform(rows: Floats) -> Floats:
    """The weights with which the parity functions add up to each row."""
    windows, size = rows.shape
    for bit in range(size.bit_length() - 1):
        pairs = rows.reshape(windows, size >> (bit + 1), 2, 1 << bit)
        low, high = pairs[:, :, 0], pairs[:, :, 1]
        rows = np.stack([low + high, low - high], axis=2) / 2
    return rows.reshape(windows, size)
