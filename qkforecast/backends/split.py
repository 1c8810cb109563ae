"""Split simulation: M noisy states and M noisy effects give all M² overlaps.

Noise acts on each half of an overlap circuit separately, so its all-zeros probability is
Tr(E_i ρ_j), where ρ_j is pushed through the first half and E_i is pulled back through the second.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count

import numpy as np
from cachetools import LRUCache

from qkforecast.arrays import Floats, Ints
from qkforecast.backends.requests import Measurements, Overlaps
from qkforecast.circuits.template import CircuitBatch
from qkforecast.devices.compiler import compile_tiles
from qkforecast.devices.layout import Line
from qkforecast.devices.native import Role
from qkforecast.devices.noise import Noise
from qkforecast.devices.noisy_steps import channel_circuit, readout_effects
from qkforecast.devices.steps import Part
from qkforecast.devices.tiles import tile_lines
from qkforecast.errors import TooCostlyError
from qkforecast.memory import require_memory
from qkforecast.progress import Stage, track
from qkforecast.simulation.channels import outcome_probabilities
from qkforecast.traced import LANES
from qkforecast.wording import memory_text

# A density matrix has 4**n entries and its circuit about 2**n gates.
MAX_NOISY_QUBITS = 10
_BLOCK_BYTES = 2**28
_EFFECTS_DIVISOR = 8
_CACHE_BYTES = 2**26
_STRIP_ROWS = 48
# The most that are held at once on the most qubits: two blocks, and those in the lanes.
_WORKING_STATES = 64
# From eight qubits on, fitting a loader takes as long as running about this many half circuits.
_RUNS_PER_FIT = 4
_LABEL = "Simulating noise"


def overlap_probabilities(noise: Noise, request: Overlaps, tiles: int | str = 1) -> Floats:
    """The answer to `request`, as the mean over the tiles."""
    require_simulable(request.batch)
    lines = tile_lines(noise.device, request.left, tiles, pairs=True)
    simulate = _diagonal if request.diagonal else _table
    sides = [(request.kets, Role.KET), (request.left, Role.BRA)]
    fitted = len(request.left) + len(request.right or ())
    halves = len(request.kets) + len(request.left) * (request.diagonal or len(request.outcomes))
    with (
        _after_loaders(noise, sides, lines[0], request.folds, halves * len(lines) / fitted),
        Stage("Tiles" if len(lines) > 1 else "", len(lines)) as stage,
    ):
        table = simulate(noise, request, lines[0])
        for line in lines[1:]:
            stage.advance()
            table += simulate(noise, request, line)
    table /= len(lines)
    return np.clip(table, 0.0, 1.0, out=table)


@contextmanager
def _after_loaders(
    noise: Noise, sides: list[tuple[CircuitBatch, Role]], line: Line, folds: int, runs: float
) -> Iterator[None]:
    """Fits all loaders first, whose pace tells how long `runs` for each window will take."""
    if sides[0][0].amplitudes is None:
        yield
        return
    with Stage(total=_RUNS_PER_FIT + runs) as stage:
        stage.step = _RUNS_PER_FIT
        for batch, role in sides:
            compile_tiles(batch, noise.device, [line], role, folds)
        stage.advance(_RUNS_PER_FIT)
        stage.step = runs
        yield


def _table(noise: Noise, request: Overlaps, line: Line) -> Floats:
    outcomes, symmetric = request.outcomes, request.right is None
    table = np.empty((len(outcomes), *request.shape))
    # Every block of states needs the effects afresh, so the states get most of the room.
    bras = _blocks(request.left, len(outcomes), _BLOCK_BYTES // _EFFECTS_DIVISOR)
    plan = [
        (columns, [rows for rows in bras if not symmetric or rows.start < columns.stop])
        for columns in _blocks(request.kets, 1, _BLOCK_BYTES)
    ]
    total = len(request.kets) + len(outcomes) * sum(own[-1].stop for _, own in plan)
    with Stage(_LABEL, total, counts=False) as stage:
        for columns, own in plan:
            stage.step = columns.stop - columns.start
            states = _states(noise, _rows(request.kets, columns), line, request.folds)
            stage.advance(stage.step)
            for rows in own:
                stage.step = len(outcomes) * (rows.stop - rows.start)
                effects = _halves(noise, _rows(request.left, rows), line, request.folds, outcomes)
                diagonal = rows.start - columns.start if symmetric else None
                _multiply(effects, states, table[:, rows, columns], diagonal)
                del effects  # Or two blocks would be held at once.
                stage.advance(stage.step)
            del states
    if symmetric:
        below = np.tri(len(request.left), k=-1, dtype=bool)
        for out in table:
            np.copyto(out, out.T, where=below)
    return table


def _multiply(effects: Floats, states: Floats, out: Floats, diagonal: int | None) -> None:
    """With the column at which the `diagonal` meets the first row, most below it is left out."""
    if diagonal is None:
        np.matmul(effects, states.T, out=out)
        return
    for first in range(0, effects.shape[1], _STRIP_ROWS):
        rows, columns = slice(first, first + _STRIP_ROWS), slice(max(diagonal + first, 0), None)
        np.matmul(effects[:, rows], states[columns].T, out=out[:, rows, columns])


def _diagonal(noise: Noise, request: Overlaps, line: Line) -> Floats:
    """Each state runs on through its own second half, which gives all outcomes at once."""
    table = np.empty((len(request.outcomes), *request.shape))
    effects = readout_effects(line, noise)
    for rows in _tracked(_blocks(request.left, 1, _BLOCK_BYTES // 4)):
        states = _states(noise, _rows(request.kets, rows), line, request.folds)
        bras = _rows(request.left, rows)
        for part in compile_tiles(bras, noise.device, [line], Role.BRA, request.folds)[0]:
            ends = channel_circuit(part, noise, Role.BRA).advance(part.angles, states[part.rows])
            chances = outcome_probabilities(ends, effects)
            table[:, rows.start + part.rows] = chances[:, request.outcomes].T
    return table


def measurement_probabilities(noise: Noise, request: Measurements, tiles: int | str = 1) -> Floats:
    """The answer to `request`: each setting on its own tile, or else the mean over the tiles."""
    batch, size = request.batch, request.batch.num_qubits
    require_simulable(batch)
    lines = tile_lines(noise.device, batch, tiles, pairs=False)[: len(request.bases) or None]
    table = np.zeros((len(batch), len(request.bases) or 1, 2**size))
    # A change of basis takes a few passes over the state, and a loader about 2**size / 2.
    runs = len(lines) + len(request.bases) * size / 2**size
    with _after_loaders(noise, [(batch, Role.WHOLE)], lines[0], request.folds, runs):
        for rows in _tracked(_blocks(batch, 1, _BLOCK_BYTES // max(4, len(lines)))):
            _measure(noise, request, rows, lines, table[rows])
    np.clip(table, 0.0, 1.0, out=table)
    return table if request.bases else table[:, 0]


def _measure(
    noise: Noise, request: Measurements, rows: slice, lines: Sequence[Line], table: Floats
) -> None:
    """Add these rows' chances to their own `table`."""
    batch, in_bases = _rows(request.batch, rows), bool(request.bases)
    tiles = compile_tiles(batch, noise.device, lines, Role.WHOLE, request.folds, in_bases=in_bases)
    for tile, parts in enumerate(track(tiles)):
        for part in parts:
            if in_bases:
                own = slice(tile, None, len(lines))
                table[part.rows, own] = _in_settings(noise, part, request.axes[own])
            else:
                states = channel_circuit(part, noise).push(part.angles, noise.excited(part.line))
                effects = readout_effects(part.line, noise)
                table[part.rows, 0] += _read(part, states, effects) / len(lines)


def _in_settings(noise: Noise, part: Part, settings: Ints) -> Floats:
    """(rows, settings, 2**qubits). They share the state before the last rotations."""
    assert part.in_bases is not None
    turned = (part.in_bases != part.angles).any(axis=(0, 1))
    shared, last, first = channel_circuit(part, noise).split_at(int(turned.argmax()))
    states, rows = shared.push(part.angles, noise.excited(part.line)), np.arange(len(part.rows))
    effects = readout_effects(part.line, noise)
    table = np.empty((len(rows), len(settings), 2 ** len(part.line)))
    for setting, axes in enumerate(track(settings, "Measuring settings")):
        angles = part.angles_in(rows, axes[np.newaxis], first)
        table[:, setting] = _read(part, last.advance(angles, states), effects)
    return table


def _read(part: Part, states: Floats, effects: Floats) -> Floats:
    size = len(part.line)
    bits = np.arange(2**size)[:, np.newaxis] >> np.arange(size) & 1
    # Routing may have moved the qubits; bit k of an outcome is logical qubit k.
    return outcome_probabilities(states, effects)[:, bits @ 2 ** np.array(part.readout_places)]


def require_simulable(batch: CircuitBatch) -> None:
    if batch.num_qubits > MAX_NOISY_QUBITS:
        raise TooCostlyError(
            f"The circuit has {batch.num_qubits} qubits; noisy simulation takes at most "
            f"{MAX_NOISY_QUBITS}, and would need {memory_text(8 * 4**batch.num_qubits)} for each "
            "window. Use a shorter window, a projected kernel, or the exact or shots back end."
        )
    require_memory(
        _WORKING_STATES * 8 * 4**batch.num_qubits,
        f"Noisy simulation of {batch.num_qubits} qubits",
        "Use a shorter window, or the exact or shots back end.",
    )


def clear_cache() -> None:
    _kept_states.cache_clear()


def _blocks(batch: CircuitBatch, copies: int, size: int) -> list[slice]:
    """Rows whose `copies` of a state fit `size` bytes, or else enough to fill the lanes well."""
    fewest = next(rows for rows in count(1) if -rows * copies % LANES <= rows * copies / LANES)
    step = max(fewest, size // (8 * copies * 4**batch.num_qubits))
    return [slice(start, min(start + step, len(batch))) for start in range(0, len(batch), step)]


def _tracked(blocks: list[slice]) -> Iterator[slice]:
    return track(blocks, _LABEL, [rows.stop - rows.start for rows in blocks])


def _rows(batch: CircuitBatch, rows: slice) -> CircuitBatch:
    """The whole batch keeps its digest."""
    return batch if rows == slice(0, len(batch)) else batch[rows]


@lru_cache(maxsize=1)
def _kept_states(noise_digest: str) -> LRUCache[object, Floats]:
    """Only the latest noise's, so that the next level reuses their memory. New pages are slow."""
    return LRUCache(_CACHE_BYTES, getsizeof=lambda table: table.nbytes + 1000)


def _states(noise: Noise, batch: CircuitBatch, line: Line, folds: int) -> Floats:
    """Kept, since new windows meet those of the training set again. Effects seldom recur."""
    kept, key = _kept_states(noise.digest), (batch.cache_key, line, folds)
    if (states := kept.get(key)) is None:
        states = _halves(noise, batch, line, folds, None)[0]
        with suppress(ValueError):  # They are too large to keep.
            kept[key] = states
    return states


def _halves(
    noise: Noise, batch: CircuitBatch, line: Line, folds: int, outcomes: tuple[int, ...] | None
) -> Floats:
    """(outcomes, rows, 4**qubits) effects, or without outcomes (1, rows, 4**qubits) states."""
    parts = compile_tiles(batch, noise.device, [line], Role.BRA if outcomes else Role.KET, folds)[0]
    if len(parts) == 1:
        return _simulated(noise, parts[0], outcomes)
    table = np.empty((len(outcomes or [0]), len(batch), 4**batch.num_qubits))
    for part in track(parts, weights=[len(part.rows) * len(part.steps) + 1 for part in parts]):
        table[:, part.rows] = _simulated(noise, part, outcomes)
    return table


def _simulated(noise: Noise, part: Part, outcomes: tuple[int, ...] | None) -> Floats:
    if outcomes is None:
        circuit = channel_circuit(part, noise, Role.KET)
        return circuit.push(part.angles, noise.excited(part.line))[np.newaxis]
    places = np.arange(len(part.line))
    bits = np.array(outcomes)[:, np.newaxis] >> places & 1
    effects = readout_effects(part.line, noise)[places, bits]
    return channel_circuit(part, noise, Role.BRA).pull(part.angles, effects)
