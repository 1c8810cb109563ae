"""The compiled sweeps behind `derivatives`: a state and its rate of change, out and back.

A state is a real vector, with the real part of amplitude i in slot 2i and minus its imaginary part
in slot 2i + 1. The four slots that a qubit's gate mixes are then a quaternion, and a rotation about
X, Y or Z multiplies it by cos + i sin, cos + j sin or cos + k sin of the half angle. So a run of
rotations on one qubit is one product. CX and CZ only move or negate slots, so they are folded into
the table of slots and cost nothing.

Rows of a batch run in blocks of LANES. States have the shape (blocks, slots, 2, LANES); the axis
of two holds a number and its rate.
"""

from math import factorial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.extending import register_jitable

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.template import CX, CZ, RX, RZ
from qkforecast.compiled import compiled
from qkforecast.simulation.lanes import LANES, aligned, load, splat, store

# A vector of `lanes` exists only inside compiled code.
_Lanes: TypeAlias = Any
_Quaternion = tuple[_Lanes, _Lanes, _Lanes, _Lanes]
_Quad = tuple[int, int, int, int]
_IN_ORDER = (0, 1, 2, 3)
_inlined = register_jitable(forceinline=True)

# Adding this and taking it away again rounds a number to a whole one.
_ROUNDER = 1.5 * 2.0**52
# π in two parts. Whole multiples of the first are exact.
_PI_HIGH, _PI_LOW = 3.1415926534682512, 1.2154201013012384e-10
_TERMS = 11
_COSINE = tuple((-1) ** n / factorial(2 * n) for n in reversed(range(_TERMS)))
_SINE = tuple((-1) ** n / factorial(2 * n + 1) for n in reversed(range(_TERMS)))


class Runs(NamedTuple):
    """A circuit as runs of rotations, each on one qubit.

    Attributes:
        starts: Where each run starts among the rotations, and where the last ends.
        axes: 1, 2 or 3 for each rotation about X, Y or Z.
        quads: (runs, 2**qubits / 2, 4) slots of the quaternions that each run multiplies.
    """

    starts: Ints
    axes: Ints
    quads: Ints


class Motion(NamedTuple):
    """A rotation's angle is `angles + speeds * clock`.

    Attributes:
        angles, speeds: (blocks, rotations, LANES), or one block that serves for all.
        clock: (blocks, LANES).
        has_rates: Whether rates are carried. They are two thirds of the work.
    """

    angles: Floats
    speeds: Floats
    clock: Floats
    has_rates: bool


def fuse(gates: Ints, qubits: int) -> tuple[Runs, Ints, Ints, Floats]:
    """The runs, the gate behind each of their rotations, and for each real and imaginary part of
    the final state its slot and the sign that it has there."""
    index = np.arange(2**qubits)
    place, sign = index, np.ones(len(index))
    waiting: list[list[int]] = [[] for _ in range(qubits)]
    order: list[int] = []
    starts, quads = [0], []
    kinds = gates[:, 0].tolist()

    def close(qubit: int) -> None:
        if not waiting[qubit]:
            return
        low = index[index >> qubit & 1 == 0]
        high = low | 1 << qubit
        quad = 2 * place[np.array([low, high, high, low]).T] + [0, 1, 0, 1]
        # With one amplitude negated, another order of the slots turns in the same way.
        is_opposed = (sign[low] != sign[high])[:, np.newaxis]
        quads.append(np.where(is_opposed, quad[:, [1, 0, 3, 2]], quad).astype(np.uint16))
        order.extend(waiting[qubit])
        starts.append(len(order))
        waiting[qubit] = []

    for gate, (kind, qubit, target) in enumerate(gates.tolist()):
        if kind < CX:
            waiting[qubit].append(gate)
            continue
        # RZ commutes with a control, so it waits for the qubit's next run.
        for one, is_control in ((qubit, True), (target, kind == CZ)):
            if not is_control or any(kinds[earlier] != RZ for earlier in waiting[one]):
                close(one)
        if kind == CZ:
            sign = np.where(index >> qubit & index >> target & 1, -sign, sign)
        else:
            source = index ^ (index >> qubit & 1) << target
            place, sign = place[source], sign[source]
    for qubit in range(qubits):
        close(qubit)

    table = np.array(quads, dtype=np.uint16).reshape(-1, len(index) // 2, 4)
    runs = Runs(np.array(starts), gates[order, 0] - RX + 1, table)
    slots, signs = 2 * place[:, np.newaxis] + [0, 1], np.outer(sign, [1, -1])
    return runs, np.array(order, dtype=np.int64), slots.ravel(), signs.ravel()


@_inlined
def _cos_sin(angle: _Lanes) -> tuple[_Lanes, _Lanes]:
    """Both, or minus both, which is only a phase. The library's would cost more than the gates."""
    halves = angle * splat(1 / np.pi) + splat(_ROUNDER) - splat(_ROUNDER)
    angle = angle - halves * splat(_PI_HIGH) - halves * splat(_PI_LOW)
    square = angle * angle
    cos = sin = splat(0.0)
    for term in range(_TERMS):
        cos, sin = cos * square + splat(_COSINE[term]), sin * square + splat(_SINE[term])
    return cos, sin * angle


@_inlined
def _turn(vector: Floats, i: int, j: int, cos: _Lanes, sin: _Lanes, speed: _Lanes) -> None:
    """Turn two entries of an (entries, 2, LANES) vector, and their rates."""
    x, y = load(vector, (i, 0)), load(vector, (j, 0))
    dx, dy = load(vector, (i, 1)) - speed * y, load(vector, (j, 1)) + speed * x
    store(vector, (i, 0), cos * x - sin * y)
    store(vector, (j, 0), sin * x + cos * y)
    store(vector, (i, 1), cos * dx - sin * dy)
    store(vector, (j, 1), sin * dx + cos * dy)


@_inlined
def _read(vector: Floats, first: int, quad: _Quad, order: int) -> _Quaternion:
    """The numbers, or their rates, in the slots `quad` counted from `first`."""
    return (
        load(vector, (first + quad[0], order)),
        load(vector, (first + quad[1], order)),
        load(vector, (first + quad[2], order)),
        load(vector, (first + quad[3], order)),
    )


@_inlined
def _write(vector: Floats, first: int, quad: _Quad, order: int, value: _Quaternion) -> None:
    store(vector, (first + quad[0], order), value[0])
    store(vector, (first + quad[1], order), value[1])
    store(vector, (first + quad[2], order), value[2])
    store(vector, (first + quad[3], order), value[3])


@_inlined
def _quad(quads: Ints, run: int, row: int) -> _Quad:
    return quads[run, row, 0], quads[run, row, 1], quads[run, row, 2], quads[run, row, 3]


@_inlined
def _plus_product(total: _Quaternion, p: _Quaternion, q: _Quaternion) -> _Quaternion:
    return (
        total[0] + p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3],
        total[1] + p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2],
        total[2] + p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1],
        total[3] + p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0],
    )


@_inlined
def _conjugate(q: _Quaternion) -> _Quaternion:
    minus = splat(-1.0)
    return q[0], minus * q[1], minus * q[2], minus * q[3]


@_inlined
def _real(number: float) -> _Quaternion:
    return splat(number), splat(0.0), splat(0.0), splat(0.0)


@_inlined
def _multiply(
    tracks: Floats, quads: Ints, run: int, gate: _Quaternion, rate: _Quaternion, has_rates: bool
) -> None:
    """Apply one run to states that lie end to end."""
    for first in range(0, len(tracks), 4 * quads.shape[1]):
        for row in range(quads.shape[1]):
            quad = _quad(quads, run, row)
            q = _read(tracks, first, quad, 0)
            if has_rates:
                moved = _plus_product(_real(0.0), gate, _read(tracks, first, quad, 1))
                _write(tracks, first, quad, 1, _plus_product(moved, rate, q))
            _write(tracks, first, quad, 0, _plus_product(_real(0.0), gate, q))


@_inlined
def _torque(
    tracks: Floats, first: int, quads: Ints, run: int, has_rates: bool
) -> tuple[_Quaternion, _Quaternion]:
    """The imaginary part of Σ λ ψ*, and its rate. ψ is the first track, and λ starts at `first`."""
    # The rate is kept in two sums, since one would keep the processor waiting for it.
    total = rate = rest = _real(0.0)
    for row in range(quads.shape[1]):
        quad = _quad(quads, run, row)
        own, state = _read(tracks, first, quad, 0), _conjugate(_read(tracks, 0, quad, 0))
        total = _plus_product(total, own, state)
        if has_rates:
            rate = _plus_product(rate, _read(tracks, first, quad, 1), state)
            rest = _plus_product(rest, own, _conjugate(_read(tracks, 0, quad, 1)))
    zero = splat(0.0)
    whole_rate = zero, rate[1] + rest[1], rate[2] + rest[2], rate[3] + rest[3]
    return (zero, total[1], total[2], total[3]), whole_rate


@compiled
def _fill_gates(
    runs: Runs, motion: Motion, block: int, is_first: bool, turns: Floats, gates: Floats
) -> None:
    """The (rotations, 3, LANES) cosine, sine and speed of each half angle in one block, and the
    (4 runs, 2, LANES) quaternions of the runs."""
    starts, axes, _ = runs
    angles, speeds, clock, _ = motion
    half, time = splat(0.5), load(clock, (block,))
    for r in range(len(axes)):
        if not is_first and len(angles) == 1 and speeds[0, r, 0] == 0:
            continue  # It is the same in every block.
        speed = half * load(speeds, (min(block, len(speeds) - 1), r))
        cos, sin = _cos_sin(half * load(angles, (min(block, len(angles) - 1), r)) + speed * time)
        store(turns, (r, 0), cos)
        store(turns, (r, 1), sin)
        store(turns, (r, 2), speed)
    for run in range(len(starts) - 1):
        w = 4 * run
        _write(gates, w, _IN_ORDER, 0, _real(1.0))
        _write(gates, w, _IN_ORDER, 1, _real(0.0))
        for r in range(starts[run], starts[run + 1]):
            cos, sin, speed = load(turns, (r, 0)), load(turns, (r, 1)), load(turns, (r, 2))
            _turn(gates, w, w + axes[r], cos, sin, speed)
            _turn(gates, w + axes[r] % 3 + 1, w + (axes[r] + 1) % 3 + 1, cos, sin, speed)


@compiled
def sweep_out(
    blocks: Ints, states: Floats, runs: Runs, motion: Motion, diagonals: Floats, means: Floats
) -> None:
    """Run these blocks in place, and read observables given as (observables, slots) diagonals.

    Args:
        means: (2, observables, blocks, LANES). It gets their means, and the rates of those.
    """
    slots, quads = states.shape[1], runs.quads
    state = aligned(2 * slots).reshape(slots, 2, LANES)
    turns = aligned(3 * len(runs.axes)).reshape(len(runs.axes), 3, LANES)
    gates = aligned(8 * len(quads)).reshape(4 * len(quads), 2, LANES)
    for b in blocks:
        for i in range(slots):
            for order in range(2):
                store(state, (i, order), load(states, (b, i, order)))
        _fill_gates(runs, motion, b, b == blocks[0], turns, gates)
        for run in range(len(quads)):
            gate, rate = _read(gates, 4 * run, _IN_ORDER, 0), _read(gates, 4 * run, _IN_ORDER, 1)
            _multiply(state, quads, run, gate, rate, motion.has_rates)
        for i in range(slots):
            for order in range(2):
                store(states, (b, i, order), load(state, (i, order)))
        for k in range(len(diagonals)):
            mean = half_rate = splat(0.0)
            for i in range(slots):
                weighted = splat(diagonals[k, i]) * load(state, (i, 0))
                mean = mean + weighted * load(state, (i, 0))
                half_rate = half_rate + weighted * load(state, (i, 1))
            store(means, (0, k, b), mean)
            store(means, (1, k, b), half_rate + half_rate)


@compiled
def sweep_back(
    blocks: Ints,
    states: Floats,
    runs: Runs,
    motion: Motion,
    seeds: Floats,
    applied: bool,
    slopes: tuple[Ints, Ints, Floats],
    found: Floats,
) -> None:
    """Differentiate sums of the form ⟨A⟩ + d⟨B⟩/dt, by undoing the runs one by one.

    With λ = Bψ carried back beside ψ, the torque Σ λ ψ* holds the derivatives by the speed of a
    rotation about each axis. Its rate holds those by the angle, once Aψ has joined the rate of λ.
    Inside a run only the torque is turned back. Without rates λ is Aψ, and the torque itself holds
    the derivatives by the angle.

    Args:
        seeds: (orders, these blocks, sums, slots, LANES) diagonals of A and, with rates, of B.
        applied: The seeds are the vectors Aψ, so that A need not be diagonal. It has no rates.
        slopes: The CSR arrays of the (rotations, columns) derivatives of the angles.
        found: (orders, columns, sums, blocks, LANES). The derivatives by each column's value and,
            with rates, by its velocity are added to it.
    """
    (starts, axes, quads), (entries, columns, numbers) = runs, slopes
    orders, _, sums, slots, _ = seeds.shape
    has_rates = motion.has_rates
    tracks = aligned(2 * slots * (sums + 1)).reshape((sums + 1) * slots, 2, LANES)
    turns = aligned(3 * len(axes)).reshape(len(axes), 3, LANES)
    gates = aligned(8 * len(quads)).reshape(4 * len(quads), 2, LANES)
    torques = aligned(8 * sums).reshape(4 * sums, 2, LANES)
    for place, b in enumerate(blocks):
        for i in range(slots):
            x, dx = load(states, (b, i, 0)), load(states, (b, i, 1))
            store(tracks, (i, 0), x)
            store(tracks, (i, 1), dx)
            for k in range(sums):
                on_value, last = (
                    load(seeds, (0, place, k, i)),
                    load(seeds, (orders - 1, place, k, i)),
                )
                store(tracks, ((k + 1) * slots + i, 0), last if applied else last * x)
                store(tracks, ((k + 1) * slots + i, 1), last * dx + on_value * x)
        _fill_gates(runs, motion, b, b == blocks[0], turns, gates)
        for run in range(len(quads) - 1, -1, -1):
            for k in range(sums):
                torque, rate = _torque(tracks, (k + 1) * slots, quads, run, has_rates)
                _write(torques, 4 * k, _IN_ORDER, 0, torque)
                _write(torques, 4 * k, _IN_ORDER, 1, rate)
            gate, rate = _read(gates, 4 * run, _IN_ORDER, 0), _read(gates, 4 * run, _IN_ORDER, 1)
            _multiply(tracks, quads, run, _conjugate(gate), _conjugate(rate), has_rates)
            for r in range(starts[run + 1] - 1, starts[run] - 1, -1):
                c, s, speed = load(turns, (r, 0)), load(turns, (r, 1)), load(turns, (r, 2))
                cos, sin, axis = c * c - s * s, (c + c) * s, axes[r]
                for k in range(sums):
                    for entry in range(entries[r], entries[r + 1]):
                        for order in range(orders):
                            cell = order, columns[entry], k, b
                            part = load(torques, (4 * k + axis, orders - 1 - order))
                            store(found, cell, load(found, cell) + splat(numbers[entry]) * part)
                    i, j = 4 * k + axis % 3 + 1, 4 * k + (axis + 1) % 3 + 1
                    _turn(torques, j, i, cos, sin, speed + speed)
