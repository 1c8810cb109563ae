"""Fused gates on long statevectors, in few passes through memory.

A stage turns only a few qubits, so the state falls into pieces that it does not mix. Each piece is
copied into cache and takes all of the stage's operations there, with three idle qubits as lanes.
"""

from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.circuits.template import RX, RY
from qkforecast.compiled import compiled, inner
from qkforecast.progress import track
from qkforecast.simulation.fusion import Flip, Fused, Phase, Run, fuse, qubits_of
from qkforecast.simulation.lanes import LANES, aligned, load, splat, store
from qkforecast.simulation.turns import half_angle_parts

_LANE_QUBITS = 3
# A piece and its table of phases then fill half a megabyte.
_TURNED_QUBITS = 11
_QUICK_NUMBERS = 2**21
_RUN, _FLIP, _PHASES = range(3)


class _Stage(NamedTuple):
    """An amplitude's index is the sum of one of `pieces`, one of `places` and one of `lanes`.

    Attributes:
        operations: Rows of a kind and two numbers: a bit of the place and an index into `runs`,
            the bits of a control and its target, or a range of `phases`.
        runs: The range of `rotations` behind each run.
        rotations: Rows of kind and gate.
        phases: Rows of the mask among the places' bits, the whole mask, and the gate.
    """

    pieces: Ints
    places: Ints
    lanes: Ints
    operations: Ints
    runs: Ints
    rotations: Ints
    phases: Ints
    offsets: Floats


def run_in_stages(states: Complexes, gates: Ints, angles: Floats, *, from_zeros: bool) -> None:
    """Run `gates` at (rows, gates) `angles` on (rows, 2**qubits) states, in place."""
    cos, sin = half_angle_parts(angles)
    stages = _stages(gates, states.shape[1].bit_length() - 1, from_zeros)
    for stage in track(stages) if states.size > _QUICK_NUMBERS else stages:
        turns = np.empty((len(states), len(stage.runs), 4))
        _multiply_runs(stage.runs, stage.rotations, cos, sin, turns)
        factors = np.exp(-0.5j * (angles[:, stage.phases[:, 2]] + stage.offsets), order="C")
        # Unsigned indices spare Numba's test for a negative one.
        indices = (part.view(np.uint64) for part in stage[:3])
        room = aligned(4 * len(stage.places) + 2).reshape(-1, 2, LANES)
        piece, table = room[: len(stage.places)], room[len(stage.places) :]
        _run_stage(states, *indices, stage.operations, turns, stage.phases, factors, piece, table)


@cached(LRUCache(32), key=lambda gates, *rest: (gates.tobytes(), *rest))
def _stages(gates: Ints, qubits: int, from_zeros: bool) -> list[_Stage]:
    room = min(_TURNED_QUBITS, qubits - _LANE_QUBITS)
    waiting, stages = fuse(gates), []
    # A qubit that nothing has turned yet is 0, and the pieces in which it is 1 are empty.
    live = 0 if from_zeros else 2**qubits - 1
    while waiting:
        taken, turned, waiting = _next_stage(waiting, room)
        live |= turned
        stages.append(_laid_out(taken, gates, turned, live, qubits))
    return stages


def _next_stage(waiting: list[Fused], room: int) -> tuple[list[Fused], int, list[Fused]]:
    """All that can run while turning `room` qubits, the mask of those, and what must wait."""
    taken: list[Fused] = []
    left: list[Fused] = []
    turned = behind_turn = behind_phase = 0
    for operation in waiting:
        mask = operation.mask
        if isinstance(operation, Phase):
            runs = not mask & behind_turn
            behind_phase |= 0 if runs else mask
        elif (
            runs := not mask & (behind_turn | behind_phase) and (turned | mask).bit_count() <= room
        ):
            turned |= mask
        else:
            behind_turn |= mask
        (taken if runs else left).append(operation)
    return taken, turned, left


def _laid_out(taken: list[Fused], gates: Ints, turned: int, live: int, qubits: int) -> _Stage:
    idle = sorted(qubits_of(2**qubits - 1 & ~turned), key=lambda qubit: not live >> qubit & 1)
    lanes, spare = idle[:_LANE_QUBITS], [q for q in idle[_LANE_QUBITS:] if live >> q & 1]
    # Small pieces would spend their time on what each piece must work out for itself.
    filling = _TURNED_QUBITS - turned.bit_count()
    inside = sorted(qubits_of(turned) + spare[:filling])
    bit = {qubit: place for place, qubit in enumerate(inside)}
    operations, offsets = [], []
    runs: list[tuple[int, int]] = []
    rotations: list[int] = []
    phases: list[tuple[int, int, int]] = []

    def local(phase: Phase) -> int:
        return sum(1 << bit[qubit] for qubit in qubits_of(phase.mask) if qubit in bit)

    for operation in _with_phases_gathered(taken):
        if isinstance(operation, Run):
            operations.append((_RUN, bit[operation.qubit], len(runs)))
            runs.append((len(rotations), len(rotations) + len(operation.gates)))
            rotations += operation.gates
        elif isinstance(operation, Flip):
            operations.append((_FLIP, bit[operation.control], bit[operation.target]))
        else:
            operations.append((_PHASES, len(phases), len(phases) + len(operation)))
            for phase in sorted(operation, key=local):
                phases.append((local(phase), phase.mask, phase.gate))
                offsets.append(phase.offset)
    return _Stage(
        _all_sums(spare[filling:]),
        _all_sums(inside),
        _all_sums(lanes),
        np.array(operations, dtype=np.int64).reshape(-1, 3),
        np.array(runs, dtype=np.int64).reshape(-1, 2),
        np.column_stack([gates[rotations, 0], np.array(rotations, dtype=np.int64)]),
        np.array(phases, dtype=np.int64).reshape(-1, 3),
        np.array(offsets),
    )


def _with_phases_gathered(operations: list[Fused]) -> list[Run | Flip | list[Phase]]:
    """Phases wait until one of their qubits is turned, and then all act at once."""
    gathered: list[Run | Flip | list[Phase]] = []
    phases: list[Phase] = []
    mask = 0
    for operation in operations:
        if isinstance(operation, Phase):
            phases.append(operation)
            mask |= operation.mask
            continue
        if operation.mask & mask:
            gathered.append(phases)
            phases, mask = [], 0
        gathered.append(operation)
    return [*gathered, phases] if phases else gathered


def _all_sums(qubits: list[int]) -> Ints:
    """Every index in which only these qubits are 1, with the first of them changing fastest."""
    sums: Ints = np.zeros(1, dtype=np.int64)
    for qubit in qubits:
        sums = np.concatenate([sums, sums + 2**qubit])
    return sums


@compiled(_nrt=False, fastmath={"contract"})
def _multiply_runs(runs: Ints, rotations: Ints, cos: Floats, sin: Floats, turns: Floats) -> None:
    """Fill (rows, runs, 4) `turns` with the parts of a and b in each [[a, −b*], [b, a*]]."""
    for row in range(cos.shape[0]):
        for run in range(runs.shape[0]):
            ar, ai, br, bi = 1.0, 0.0, 0.0, 0.0
            for k in range(runs[run, 0], runs[run, 1]):
                kind, c, s = rotations[k, 0], cos[row, rotations[k, 1]], sin[row, rotations[k, 1]]
                if kind == RX:
                    w, x, y, z = bi, -br, ai, -ar
                elif kind == RY:
                    w, x, y, z = -br, -bi, ar, ai
                else:
                    w, x, y, z = ai, -ar, -bi, br
                ar, ai, br, bi = c * ar + s * w, c * ai + s * x, c * br + s * y, c * bi + s * z
            turns[row, run, 0], turns[row, run, 1] = ar, ai
            turns[row, run, 2], turns[row, run, 3] = br, bi


@compiled(_nrt=False, error_model="numpy")
def _run_stage(
    states: Complexes,
    pieces: Ints,
    places: Ints,
    lanes: Ints,
    operations: Ints,
    turns: Floats,
    phases: Ints,
    factors: Complexes,
    piece: Floats,
    table: Floats,
) -> None:
    size = places.shape[0]
    for row in range(states.shape[0]):
        for index in range(pieces.shape[0]):
            start = pieces[index]
            for k in range(size):
                for lane in range(LANES):
                    amplitude = states[row, start + places[k] + lanes[lane]]
                    piece[k, 0, lane], piece[k, 1, lane] = amplitude.real, amplitude.imag
            for op in range(operations.shape[0]):
                kind, first, second = operations[op, 0], operations[op, 1], operations[op, 2]
                if kind == _RUN:
                    _turn(piece, 1 << first, turns[row, second])
                elif kind == _FLIP:
                    _flip(piece, 1 << first, 1 << second)
                else:
                    _fill_phases(table, phases, first, second, factors[row], start, lanes)
                    for k in range(size):
                        _multiply(piece, k, load(table, (k, 0)), load(table, (k, 1)))
            for k in range(size):
                for lane in range(LANES):
                    amplitude = complex(piece[k, 0, lane], piece[k, 1, lane])
                    states[row, start + places[k] + lanes[lane]] = amplitude


@inner
def _turn(piece: Floats, stride: int, turn: Floats) -> None:
    ar, ai, br, bi = splat(turn[0]), splat(turn[1]), splat(turn[2]), splat(turn[3])
    for pair in range(len(piece) // 2):
        low = pair + (pair & -stride)
        high = low + stride
        xr, xi = load(piece, (low, 0)), load(piece, (low, 1))
        yr, yi = load(piece, (high, 0)), load(piece, (high, 1))
        store(piece, (low, 0), ar * xr - ai * xi - br * yr - bi * yi)
        store(piece, (low, 1), ar * xi + ai * xr - br * yi + bi * yr)
        store(piece, (high, 0), br * xr - bi * xi + ar * yr + ai * yi)
        store(piece, (high, 1), br * xi + bi * xr + ar * yi - ai * yr)


@inner
def _flip(piece: Floats, control: int, target: int) -> None:
    lower = control if control < target else target
    for quarter in range(len(piece) // 4):
        low = quarter + (quarter & -lower)
        low += (low & -(control + target - lower)) + control
        for part in range(2):
            kept = load(piece, (low, part))
            store(piece, (low, part), load(piece, (low + target, part)))
            store(piece, (low + target, part), kept)


@inner(fastmath={"contract"})
def _fill_phases(
    table: Floats, phases: Ints, first: int, last: int, factors: Complexes, start: int, lanes: Ints
) -> None:
    """The product of the phases at each place. The last row of `table` is scratch.

    They come in the order of their highest bits, so most act while the table is still short.
    """
    size, filled = len(table) - 1, np.int64(1)
    _set_to_one(table, filled - 1)
    _set_to_one(table, size)
    for p in range(first, last):
        inside, whole, factor = phases[p, 0], phases[p, 1], factors[p]
        for lane in range(LANES):
            own = factor.conjugate() if _is_odd(np.int64(start + lanes[lane]) & whole) else factor
            own *= complex(table[size, 0, lane], table[size, 1, lane])
            table[size, 0, lane], table[size, 1, lane] = own.real, own.imag
        if p + 1 < last and phases[p + 1, 0] == inside:
            continue
        filled = _repeat(table, filled, inside + 1)
        real, imag = load(table, (size, 0)), load(table, (size, 1))
        for k in range(filled):
            _multiply(table, k, real, imag * splat(1.0 - 2.0 * _is_odd(k & inside)))
        _set_to_one(table, size)
    _repeat(table, filled, size)


@inner(forceinline=True)
def _set_to_one(table: Floats, k: int) -> None:
    store(table, (k, 0), splat(1.0))
    store(table, (k, 1), splat(0.0))


@inner
def _repeat(table: Floats, filled: int, least: int) -> int:
    """Double the filled rows until there are at least so many."""
    while filled < least:
        for k in range(filled):
            store(table, (filled + k, 0), load(table, (k, 0)))
            store(table, (filled + k, 1), load(table, (k, 1)))
        filled *= 2
    return filled


@inner(forceinline=True)
def _multiply(table: Floats, k: int, real: Floats, imag: Floats) -> None:
    x, y = load(table, (k, 0)), load(table, (k, 1))
    store(table, (k, 0), x * real - y * imag)
    store(table, (k, 1), x * imag + y * real)


@inner(forceinline=True)
def _is_odd(bits: int) -> int:
    for level in range(5):
        bits ^= bits >> (16 >> level)
    return bits & 1
