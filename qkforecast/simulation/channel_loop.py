"""The compiled loop that runs channels on eight states at once, one in each lane.

A two-qubit channel is held as the few entries in each row that are not zero. The one-qubit
channels that follow it are multiplied into one matrix for each of its qubits, which differs from
lane to lane, and all three act in one pass over the state.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import accumulate, groupby, product
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.compiled import compiled
from qkforecast.progress import Stage
from qkforecast.simulation.channel_order import Schedule, schedule
from qkforecast.simulation.turns import half_angle_parts
from qkforecast.traced import (
    LANES,
    Array,
    Value,
    integer,
    lanes,
    registers,
    room,
    span,
    subsets,
    traced,
    when,
)

# Entries this small are what rounding has left of a zero.
ROUNDING = 1e-14
# Progress moves after about this many numbers have been through a channel.
_NUMBERS_PER_CALL = 2**28


class _Channels(NamedTuple):
    """A two-qubit channel's row is the sum of `widths` many `weights` times their `sources`."""

    singles: Any
    sources: Any
    weights: Any
    widths: Any
    cos: Any
    sin: Any
    stretches: Any


class _Work(NamedTuple):
    """Room for the lanes' state, for each run's matrix, and for the places that a gate reads."""

    state: Any
    matrices: Any
    reads: Any


def evolve(
    ops: Ints,
    singles: Floats,
    doubles: Floats,
    angles: Floats,
    factors: Floats,
    states: Floats,
) -> None:
    """Run the channels with each row of `angles`, and leave the results in `states`.

    Args:
        factors: (starts, qubits, 4) product states, from each of which every row starts. With no
            starts, each row starts from what it has in `states`.
        states: (starts × rows, 4**qubits), or without starts (rows, 4**qubits).
    """
    order, stretches = _in_stretches(ops.tobytes(), factors.shape[1])
    present = np.abs(doubles) > ROUNDING
    sources, entries, widths = _sparse_rows(present.tobytes())
    weights = (doubles * present).take(entries)
    tables = singles, sources, weights, widths, *half_angle_parts(2 * angles), stretches
    channels = _Channels(*map(np.ascontiguousarray, tables))
    size, runs = states.shape[1], len(order.run_starts) - 1
    state, matrices = room((_place(size),), (runs, 16))
    work = _Work(state, matrices, np.empty((16, 16), np.int64))
    step = LANES * max(1, _NUMBERS_PER_CALL // (LANES * size * runs))
    with Stage(total=len(states)) as stage:
        stage.step = step
        for first in range(0, len(states), step):
            end = min(first + step, len(states))
            _evolve(order, channels, np.ascontiguousarray(factors), states, work, first, end)
            stage.reach(end)


@lru_cache(maxsize=128)
def _in_stretches(ops: bytes, qubits: int) -> tuple[Schedule, Ints]:
    """The schedule, and its groups cut wherever a gate first reaches a higher qubit.

    Until then, the qubits above are still a product, which the state can do without. A stretch is
    a group's row, and how many qubits the state has before it and in it. The last adds the rest.
    """
    order, stretches, before = schedule(ops, qubits), [], 0
    reached = list(accumulate((order.gates[:, 2] + 1).tolist(), max))
    for begin, end, inside in order.groups.tolist():
        for width, gates in groupby(range(begin, end), reached.__getitem__):
            own = list(gates)
            stretches.append((own[0], own[-1] + 1, inside, before, width))
            before = width
    return order, np.array([*stretches, (0, 0, 4**qubits - 1, before, qubits)])


@lru_cache(maxsize=128)
def _sparse_rows(present: bytes) -> tuple[Ints, Ints, Ints]:
    """From which entries are present: `sources`, the weights' flat indices, and `widths`."""
    table = np.frombuffer(present, bool).reshape(-1, 16, 16)
    sources = np.argsort(~table, axis=2, kind="stable")
    entries = sources + np.arange(0, table.size, 16).reshape(-1, 16, 1)
    return sources, entries.swapaxes(1, 2).copy(), table.sum(axis=2).max(axis=1, initial=0)


@compiled(_nrt=False)
def _evolve(
    schedule: Schedule,
    channels: _Channels,
    factors: Floats,
    states: Floats,
    work: _Work,
    first: int,
    end: int,
) -> None:
    for item in range(first, end, LANES):
        _evolve_lanes(schedule, channels, factors, states, work, item, end - 1)


@traced
def _evolve_lanes(
    schedule: Schedule,
    channels: _Channels,
    factors: Array,
    states: Array,
    work: _Work,
    first: Value,
    last: Value,
) -> None:
    state, size = work.state.in_lanes(), states.shape[1]
    # Spare lanes repeat the last state.
    items = [(first + lane).at_most(last) for lane in range(LANES)]
    rows, has_starts = channels.cos.shape[0], factors.shape[0].at_most(1)
    _multiply_runs(schedule, channels, [item % rows for item in items], work.matrices)
    state[0], starts = 1.0, [item // rows for item in items]
    with when(has_starts ^ 1):
        for index in span(0, size):
            state[_place(index)] = lanes([states[item, index] for item in items])
        for qubit in span(0, factors.shape[1]):
            stride = _place(integer(1) << 2 * qubit)
            for index in subsets(size - 1 ^ integer(3) << 2 * qubit):
                places = [_place(index) + k * stride for k in range(4)]
                turned = _times(work.matrices, qubit, [state[place] for place in places])
                for place, entry in zip(places, turned, strict=True):
                    state[place] = entry
    for stretch in span(0, channels.stretches.shape[0]):
        begin, end, group, before, width = (channels.stretches[stretch, k] for k in range(5))
        for qubit in span(before, width * has_starts):
            _add_qubit(state, qubit, factors, starts, work.matrices)
        live = ((integer(1) << 2 * width) - 1).at_least((has_starts ^ 1) * (size - 1))
        inside = group & live
        for corner in subsets(live ^ inside):
            for gate in span(begin, end):
                _apply(schedule, channels, work, gate, factors.shape[1] + 2 * gate, corner, inside)
    for index in span(0, size):
        for lane, item in enumerate(items):
            states[item, index] = state[_place(index), lane]


def _place(index: Any) -> Any:
    """Where an entry of the state is kept. Gaps stop strides of 4**k from crowding the cache."""
    return index + (index >> 6) + (index >> 12)


def _multiply_runs(
    schedule: Schedule, channels: _Channels, rows: Sequence[Value], matrices: Array
) -> None:
    """Each run's 4 × 4 matrix, with the angles of one of the `rows` in each lane."""
    for run in span(0, matrices.shape[0]):
        matrix = registers(16)
        for k in range(0, 16, 5):
            matrix[k] = 1.0
        for step in span(schedule.run_starts[run], schedule.run_starts[run + 1]):
            single = schedule.singles[step]
            is_rotation = single >> 63
            with when(is_rotation):
                cos = lanes([channels.cos[row, single ^ -1] for row in rows])
                sin = lanes([channels.sin[row, single ^ -1] for row in rows])
                for k in range(4, 8):
                    x, y = matrix[k], matrix[k + 4]
                    matrix[k], matrix[k + 4] = cos * x - sin * y, sin * x + cos * y
            with when(is_rotation + 1):
                entries = [[channels.singles[single, i, j] for j in range(4)] for i in range(4)]
                for k in range(4):
                    column = [matrix[4 * j + k] for j in range(4)]
                    for i in range(4):
                        matrix[4 * i + k] = _dot(entries[i], column)
        for k in range(16):
            matrices[run, k] = matrix[k]


def _add_qubit(
    state: Array, qubit: Value, factors: Array, starts: Sequence[Value], matrices: Array
) -> None:
    """The product of the state of the qubits below with this one's, after its first run."""
    factor = [lanes([factors[start, qubit, k] for start in starts]) for k in range(4)]
    factor, below = _times(matrices, qubit, factor), integer(1) << 2 * qubit
    for index in span(0, below):
        entry = state[_place(index)]
        for k in range(4):
            state[_place(index) + k * _place(below)] = entry * factor[k]


def _apply(
    schedule: Schedule,
    channels: _Channels,
    work: _Work,
    gate: Value,
    run: Value,
    corner: Value,
    inside: Value,
) -> None:
    """A gate, its `run` and the next, on the slice that the bits `inside` span from `corner`."""
    which, low, high = (schedule.gates[gate, k] for k in range(3))
    near, far = (_place(integer(1) << 2 * qubit) for qubit in (low, high))
    state, width = work.state, channels.widths[which]
    for term in span(0, width):
        for entry in span(0, 16):
            source = channels.sources[which, entry, term]
            work.reads[term, entry] = (source & 3) * near + (source >> 2) * far
    for index in subsets(inside ^ integer(3) << 2 * low ^ integer(3) << 2 * high):
        here, sums = state.offset(_place(corner + index)), registers(16)
        for term in span(0, width):
            reads, weights = work.reads.part(term), channels.weights.part(which, term)
            for row in range(16):
                sums[row] += weights[row] * here[reads[row]]
        half = [_times(work.matrices, run, [sums[4 * j + k] for k in range(4)]) for j in range(4)]
        turned = [_times(work.matrices, run + 1, column) for column in zip(*half, strict=True)]
        for k, j in product(range(4), repeat=2):
            here[k * near + j * far] = turned[k][j]


def _times(matrices: Array, run: Value, column: Sequence[Value]) -> list[Value]:
    matrix = matrices.part(run)
    return [_dot([matrix[4 * i + j] for j in range(4)], column) for i in range(4)]


def _dot(left: Sequence[Value], right: Sequence[Value]) -> Value:
    return reduce(add, map(mul, left, right))
