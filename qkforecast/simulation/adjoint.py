"""The compiled sweeps behind `derivatives`: a state and its rate of change, out and back.

A state is a real vector, with the real part of amplitude i in slot 2i and the imaginary part in
slot 2i + 1. Every rotation then turns pairs of slots (x, y) to (c x − s y, s x + c y). CX and CZ
only move or negate slots, so they are folded into the table of pairs and cost nothing.

Rows of a batch run in blocks of LANES. States have the shape (blocks, slots, 2, LANES); the axis
of two holds a number and its rate.
"""

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.template import CX, CZ, RX, RY
from qkforecast.compiled import compiled
from qkforecast.simulation.lanes import LANES, aligned, load, splat, store


@compiled
def turned_pairs(gates: Ints, qubits: int) -> tuple[Ints, Ints, np.ndarray]:
    """The (rotations, 2**qubits, 2) slots that each rotation turns, the place where each
    amplitude is kept at the end, and whether it is kept negated."""
    size = 1 << qubits
    pairs = np.empty(((gates[:, 0] < CX).sum(), size, 2), dtype=np.uint16)
    place, negated = np.arange(size), np.zeros(size, dtype=np.bool_)
    rotation = 0
    for kind, qubit, target in gates:
        row = 0
        for low in range(size):
            if low >> target & 1 or (kind >= CX and not low >> qubit & 1):
                continue
            high = low | 1 << target
            if kind == CZ:
                negated[high] = not negated[high]
            elif kind == CX:
                place[low], place[high] = place[high], place[low]
                negated[low], negated[high] = negated[high], negated[low]
            else:
                re0, re1 = 2 * place[low], 2 * place[high]
                im0, im1 = re0 + 1, re1 + 1
                # Negating one slot of a pair reverses the turn, as does swapping the two.
                reverse = negated[low] != negated[high]
                if kind == RY:
                    turns = (re0, re1), (im0, im1)
                elif kind == RX:
                    turns = (im1, re0), (im0, re1)
                else:
                    turns, reverse = ((im0, re0), (re1, im1)), False
                for x, y in turns:
                    # Assigning both slots as one tuple takes Numba seconds longer to compile.
                    pairs[rotation, row, 0] = y if reverse else x
                    pairs[rotation, row, 1] = x if reverse else y
                    row += 1
        rotation += kind < CX
    return pairs, place, negated


@compiled
def half_turns(angles: Floats, speeds: Floats, rotations: Ints) -> Floats:
    """(blocks, rotations, 3, LANES): the cosine, sine and speed of each half angle.

    `angles` is (rows, gates). `speeds` is (rows, rotations), or one row for all.
    """
    rows = len(angles)
    turns = np.empty((-(-rows // LANES), len(rotations), 3, LANES))
    for g, gate in enumerate(rotations):
        known, cos, sin = 0.0, 1.0, 0.0
        for b in range(len(turns)):
            for lane in range(LANES):
                row = min(b * LANES + lane, rows - 1)
                # Rows usually share most angles, and a sine costs more than a whole rotation.
                if angles[row, gate] != known:
                    known = angles[row, gate]
                    cos, sin = np.cos(known / 2), np.sin(known / 2)
                turns[b, g, 0, lane], turns[b, g, 1, lane] = cos, sin
                turns[b, g, 2, lane] = speeds[min(row, len(speeds) - 1), g] / 2
    return turns


@compiled
def sweep_out(states: Floats, pairs: Ints, turns: Floats, diagonals: Floats) -> Floats:
    """Run every rotation in place, and read observables given as (observables, slots) diagonals.

    Returns their (2, observables, blocks, LANES) means and the rates of those.
    """
    slots = states.shape[1]
    means = np.empty((2, len(diagonals), len(states), LANES))
    state = aligned(2 * slots).reshape(slots, 2, LANES)
    for b in range(len(states)):
        for i in range(slots):
            for order in range(2):
                store(state, (i, order), load(states, (b, i, order)))
        for g in range(len(pairs)):
            c, s, v = load(turns, (b, g, 0)), load(turns, (b, g, 1)), load(turns, (b, g, 2))
            for p in range(pairs.shape[1]):
                i, j = pairs[g, p, 0], pairs[g, p, 1]
                x, y = load(state, (i, 0)), load(state, (j, 0))
                dx, dy = load(state, (i, 1)) - v * y, load(state, (j, 1)) + v * x
                store(state, (i, 0), c * x - s * y)
                store(state, (j, 0), s * x + c * y)
                store(state, (i, 1), c * dx - s * dy)
                store(state, (j, 1), s * dx + c * dy)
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
    return means


@compiled
def sweep_back(
    states: Floats,
    seeds: Floats,
    pairs: Ints,
    turns: Floats,
    slopes: tuple[Ints, Ints, Floats],
    found: Floats,
    applied: bool,
) -> None:
    """Differentiate sums of the form ⟨A⟩ + d⟨B⟩/dt, by undoing the rotations one by one.

    With λ = Bψ carried back beside ψ, and G the quarter turn of each pair, ⟨λ, Gψ⟩ is the
    derivative by a rotation's speed. Its rate is the derivative by the angle, once Aψ has joined
    the rate of λ.

    Args:
        seeds: (2, blocks, sums, slots, LANES) diagonals of A and of B.
        slopes: The CSR arrays of the (rotations, columns) derivatives of the angles.
        found: (2, columns, sums, blocks, LANES). The derivatives by each column's value and by
            its velocity are added to it.
        applied: The seeds of A are the vectors Aψ, so that A need not be diagonal.
    """
    starts, columns, numbers = slopes
    _, _, sums, slots, _ = seeds.shape
    tracks = aligned(2 * slots * (sums + 1)).reshape(sums + 1, slots, 2, LANES)
    for b in range(len(states)):
        for i in range(slots):
            x, dx = load(states, (b, i, 0)), load(states, (b, i, 1))
            store(tracks, (sums, i, 0), x)
            store(tracks, (sums, i, 1), dx)
            for k in range(sums):
                on_value, on_rate = load(seeds, (0, b, k, i)), load(seeds, (1, b, k, i))
                store(tracks, (k, i, 0), on_rate * x)
                store(tracks, (k, i, 1), on_rate * dx + (on_value if applied else on_value * x))
        for g in range(len(pairs) - 1, -1, -1):
            c, s, v = load(turns, (b, g, 0)), load(turns, (b, g, 1)), load(turns, (b, g, 2))
            # ψ is the last track, so that it turns only after every λ has read it.
            for k in range(sums + 1):
                by_speed = by_angle = splat(0.0)
                for p in range(pairs.shape[1]):
                    i, j = pairs[g, p, 0], pairs[g, p, 1]
                    x, y = load(tracks, (k, i, 0)), load(tracks, (k, j, 0))
                    dx, dy = load(tracks, (k, i, 1)), load(tracks, (k, j, 1))
                    if k < sums:
                        px, py = load(tracks, (sums, i, 0)), load(tracks, (sums, j, 0))
                        dpx, dpy = load(tracks, (sums, i, 1)), load(tracks, (sums, j, 1))
                        by_speed = by_speed + y * px - x * py
                        by_angle = by_angle + (dy * px - dx * py + y * dpx - x * dpy)
                    dx, dy = dx + v * y, dy - v * x
                    store(tracks, (k, i, 0), c * x + s * y)
                    store(tracks, (k, j, 0), c * y - s * x)
                    store(tracks, (k, i, 1), c * dx + s * dy)
                    store(tracks, (k, j, 1), c * dy - s * dx)
                if k < sums:
                    for entry in range(starts[g], starts[g + 1]):
                        slope = splat(numbers[entry])
                        value, velocity = (0, columns[entry], k, b), (1, columns[entry], k, b)
                        store(found, value, load(found, value) + slope * by_angle)
                        store(found, velocity, load(found, velocity) + slope * by_speed)
