"""Each qubit's own state at the end of a wide, shallow circuit, with or without noise.

Only the channels in its light cone can reach it. A qubit joins the density matrix at its first
channel there and is traced out after its last, so the matrix holds few qubits at any moment. Along
a line, one such sweep serves all qubits. Nothing is approximated.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import pi
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from qiskit.circuit.library import CXGate, CZGate, RXGate, RYGate

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.template import CX, CZ, RZ, Template
from qkforecast.progress import track, track_blocks
from qkforecast.simulation.channel_order import ONE_QUBIT, TWO_QUBIT, Z_ROTATION
from qkforecast.simulation.channels import (
    ZERO_STATE,
    ChannelCircuit,
    swapped,
    unitary_channel,
)
from qkforecast.simulation.fusion import qubit_orders

MAX_CONE_QUBITS = 10
_SECONDS_PER_NUMBER = 2e-9
_BLOCK_NUMBERS = 2**22
# A sweep this narrow costs less than finding each qubit's own cone.
_NARROW = 6


class _Stretch(NamedTuple):
    """The `joining` qubits enter, the rows `ops` run, and the `leaving` ones are traced out."""

    joining: list[int]
    ops: list[int]
    leaving: list[int]


class _Sweep(NamedTuple):
    targets: Sequence[int]
    stretches: list[_Stretch]
    width: int
    seconds: float


class Cones(NamedTuple):
    """Sweeps that together reach every qubit. Past `MAX_CONE_QUBITS`, planning stopped early."""

    sweeps: list[_Sweep]

    @property
    def width(self) -> int:
        """The most qubits held at once."""
        return max(sweep.width for sweep in self.sweeps)

    @property
    def seconds(self) -> float:
        """About what one row takes."""
        return sum(sweep.seconds for sweep in self.sweeps)


@cached(LRUCache(16), key=lambda circuit, size: (circuit.ops.tobytes(), size))
def light_cones(circuit: ChannelCircuit, size: int) -> Cones:
    """One sweep over all `size` qubits or one for each, whichever is cheaper."""
    history = _History(circuit.ops)
    _, first, _, second = circuit.ops[circuit.ops[:, 0] == TWO_QUBIT].T
    sweeps = (history.sweep(order.tolist()) for order in qubit_orders(first, second, size))
    together = Cones([min(sweeps, key=lambda sweep: sweep.seconds)])
    if together.width <= _NARROW:
        return together
    apart = Cones([])
    for qubit in range(size):
        apart.sweeps.append(history.sweep([qubit]))
        if apart.sweeps[-1].width > MAX_CONE_QUBITS:
            break
    return min(together, apart, key=lambda one: (max(one.width, MAX_CONE_QUBITS), one.seconds))


class _History:
    """Which two-qubit channels must run before which, and the one-qubit ops between them."""

    def __init__(self, ops: Ints) -> None:
        self._qubits: dict[int, tuple[int, int]] = {}
        self._parents: dict[int, list[int]] = {}
        self._before: dict[int, list[int]] = {}
        self._last: dict[int, int] = {}
        self._trailing: dict[int, list[int]] = defaultdict(list)
        for op, (kind, qubit, _, other) in enumerate(ops.tolist()):
            if kind != TWO_QUBIT:
                self._trailing[qubit].append(op)
                continue
            self._qubits[op] = pair = qubit, other
            self._parents[op] = [self._last[own] for own in pair if own in self._last]
            self._before[op] = [single for own in pair for single in self._trailing.pop(own, [])]
            self._last |= dict.fromkeys(pair, op)

    def sweep(self, targets: Sequence[int]) -> _Sweep:
        order = self._ancestors(self._last[qubit] for qubit in targets if qubit in self._last)
        last, read = {qubit: op for op in order for qubit in self._qubits[op]}, set(targets)
        stretches = [_Stretch([q], self._trailing[q], [q]) for q in targets if q not in last]
        live: set[int] = set()
        stretch, passes, width, numbers = _Stretch([], [], []), 0, 1, 0
        for op in order:
            stretch.joining.extend(qubit for qubit in self._qubits[op] if qubit not in live)
            stretch.ops.extend([*self._before[op], op])
            stretch.leaving.extend(qubit for qubit in self._qubits[op] if last[qubit] == op)
            live.update(self._qubits[op])
            passes += 1
            if stretch.leaving:
                for qubit in sorted(read.intersection(stretch.leaving)):
                    stretch.ops.extend(self._trailing[qubit])
                width = max(width, len(live))
                numbers += (passes + len(live) // 2) * 4 ** min(len(live), 400)
                live.difference_update(stretch.leaving)
                stretches.append(stretch)
                stretch, passes = _Stretch([], [], []), 0
        return _Sweep(targets, stretches, width, _SECONDS_PER_NUMBER * numbers)

    def _ancestors(self, ends: Iterable[int]) -> list[int]:
        """The ops that `ends` depend on, each as late as it can run."""
        done: dict[int, None] = {}
        for end in ends:
            waiting = [end]
            while waiting:
                if missing := [op for op in self._parents[waiting[-1]] if op not in done]:
                    waiting.append(missing[0])
                else:
                    done[waiting.pop()] = None
        return list(done)


def reduced_states(circuit: ChannelCircuit, angles: Floats, excited: Floats) -> Floats:
    """(rows, qubits, 4) means of I, X, Y and Z on each qubit. Arguments as in `push`."""
    starts = ZERO_STATE - np.outer(excited, [0, 0, 0, 2])
    reduced = np.empty((len(angles), len(starts), 4))
    sweeps = light_cones(circuit, len(starts)).sweeps
    for sweep in track(sweeps, "Following light cones", [one.seconds + 1e-6 for one in sweeps]):
        step, read = _BLOCK_NUMBERS // 4**sweep.width, set(sweep.targets)
        for rows in track_blocks(len(angles), step):
            live: list[int] = []
            states: Floats = np.ones((len(angles[rows]), 1))
            for joining, ops, leaving in track(sweep.stretches):
                for qubit in joining:
                    live.append(qubit)
                    states = np.kron(starts[qubit], states)
                own, columns = _on_digits(circuit, ops, live)
                states = own.advance(angles[rows][:, columns], states)
                for qubit in leaving:
                    digits = states.reshape(len(states), -1, 4, 4 ** live.index(qubit))
                    if qubit in read:
                        reduced[rows, qubit] = digits[:, 0, :, 0]
                    states = digits[:, :, 0].reshape(len(states), -1)
                    live.remove(qubit)
    return reduced


def _on_digits(
    circuit: ChannelCircuit, chosen: list[int], live: list[int]
) -> tuple[ChannelCircuit, list[int]]:
    """Those ops, with each qubit at its place in `live`, and the columns of their angles."""
    digit = {qubit: place for place, qubit in enumerate(live)}
    singles: list[Floats] = []
    doubles: list[Floats] = []
    columns: list[int] = []
    ops = []
    for kind, qubit, index, other in circuit.ops[chosen].tolist():
        if kind == TWO_QUBIT:
            first, second, channel = digit[qubit], digit[other], circuit.doubles[index]
            ops.append((kind, min(first, second), len(doubles), max(first, second)))
            doubles.append(channel if first < second else swapped(channel))
        elif kind == ONE_QUBIT:
            ops.append((kind, digit[qubit], len(singles), 0))
            singles.append(circuit.singles[index])
        else:
            ops.append((kind, digit[qubit], len(columns), 0))
            columns.append(index)
    tables = np.reshape(singles, (-1, 4, 4)), np.reshape(doubles, (-1, 16, 16))
    return ChannelCircuit(np.array(ops, dtype=np.int64).reshape(-1, 4), *tables), columns


@cached(LRUCache(16), key=lambda template: template.gates.tobytes())
def noiseless_channels(template: Template) -> ChannelCircuit:
    """The template's gates, with `gate_angles` as the columns."""
    # For RX and for RY, the turn of its axis onto Z, and the turn back.
    turns = RYGate(-pi / 2), RYGate(pi / 2), RXGate(pi / 2), RXGate(-pi / 2)
    cx, cz = (unitary_channel(gate.to_matrix()) for gate in (CXGate(), CZGate()))
    ops = []
    for gate, (kind, first, second) in enumerate(template.gates.tolist()):
        if kind >= CX:
            index = 2 if kind == CZ else int(first > second)
            ops.append((TWO_QUBIT, min(first, second), index, max(first, second)))
        elif kind == RZ:
            ops.append((Z_ROTATION, first, gate, 0))
        else:
            there, back = ((ONE_QUBIT, first, 2 * kind + way, 0) for way in (0, 1))
            ops += [there, (Z_ROTATION, first, gate, 0), back]
    return ChannelCircuit(
        np.array(ops, dtype=np.int64).reshape(-1, 4),
        np.array([unitary_channel(turn.to_matrix()) for turn in turns]),
        np.array([cx, swapped(cx), cz]),
    )
