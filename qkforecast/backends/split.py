"""Split simulation: M noisy states and M noisy effects give all M² overlaps.

Noise acts on each half of an overlap circuit separately, so its all-zeros probability is
Tr(E_i ρ_j), where ρ_j is pushed through the first half and E_i is pulled back through the second.
"""

import numpy as np
from cachetools import LRUCache, cached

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
from qkforecast.simulation.channels import outcome_probabilities
from qkforecast.wording import memory_text

# A density matrix has 4**n entries and its circuit about 2**n gates.
MAX_NOISY_QUBITS = 10
_BLOCK_BYTES = 2**28
_EFFECTS_DIVISOR = 8
_CACHE_BYTES = 2**26


def overlap_probabilities(noise: Noise, request: Overlaps, tiles: int | str = 1) -> Floats:
    """The answer to `request`, as the mean over the tiles."""
    require_simulable(request.batch)
    lines = tile_lines(noise.device, request.left, tiles, pairs=True)
    table = _line_overlaps(noise, request, lines[0])
    for line in lines[1:]:
        table += _line_overlaps(noise, request, line)
    table /= len(lines)
    return table


def _line_overlaps(noise: Noise, request: Overlaps, line: Line) -> Floats:
    table = np.empty((len(request.outcomes), *request.shape))
    symmetric = request.right is None and not request.diagonal
    # Every block of states needs the effects afresh, so the states get nearly all of the room.
    copies = _EFFECTS_DIVISOR * len(request.outcomes)
    for columns in _blocks(request.kets, copies if request.diagonal else 1):
        states = _halves(noise, request.kets[columns], line, request.folds, None)
        for rows in [columns] if request.diagonal else _blocks(request.left, copies):
            if symmetric and rows.start >= columns.stop:
                break
            effects = _halves(noise, request.left[rows], line, request.folds, request.outcomes)
            if request.diagonal:
                table[:, rows] = np.vecdot(effects, states)
            else:
                np.matmul(effects, states[0].T, out=table[:, rows, columns])
    if symmetric:
        below = np.tri(len(request.left), k=-1, dtype=bool)
        for out in table:
            out[below] = out.T[below]
    return np.clip(table, 0.0, 1.0, out=table)


def measurement_probabilities(noise: Noise, request: Measurements, tiles: int | str = 1) -> Floats:
    """The answer to `request`: each setting on its own tile, or else the mean over the tiles."""
    batch, size = request.batch, request.batch.num_qubits
    require_simulable(batch)
    lines = tile_lines(noise.device, batch, tiles, pairs=False)[: len(request.bases) or None]
    table = np.zeros((len(batch), len(request.bases) or 1, 2**size))
    for rows in _blocks(batch, 2 * len(lines) if request.bases else len(lines)):
        compiled = compile_tiles(
            batch[rows],
            noise.device,
            lines,
            Role.WHOLE,
            request.folds,
            in_bases=bool(request.bases),
        )
        for tile, parts in enumerate(compiled):
            for part in parts:
                if request.bases:
                    own = slice(tile, None, len(lines))
                    table[rows, own][part.rows] = _in_settings(noise, part, request.axes[own])
                else:
                    states = channel_circuit(part, noise).push(
                        part.angles, noise.excited(part.line)
                    )
                    effects = readout_effects(part.line, noise)
                    table[rows, 0][part.rows] += _read(part, states, effects) / len(lines)
    np.clip(table, 0.0, 1.0, out=table)
    return table if request.bases else table[:, 0]


def _in_settings(noise: Noise, part: Part, settings: Ints) -> Floats:
    """(rows, settings, 2**qubits). They share the state before the last rotations."""
    assert part.in_bases is not None
    turned = (part.in_bases != part.angles).any(axis=(0, 1))
    shared, last, first = channel_circuit(part, noise).split_at(int(turned.argmax()))
    states, rows = shared.push(part.angles, noise.excited(part.line)), np.arange(len(part.rows))
    effects = readout_effects(part.line, noise)
    angles = (part.angles_in(rows, axes[np.newaxis], first) for axes in settings)
    return np.stack([_read(part, last.advance(own, states), effects) for own in angles], axis=1)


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


def _blocks(batch: CircuitBatch, copies: int = 1) -> list[slice]:
    step = max(1, _BLOCK_BYTES // (8 * copies * 4**batch.num_qubits))
    return [slice(start, start + step) for start in range(0, len(batch), step)]


@cached(
    LRUCache(_CACHE_BYTES, getsizeof=lambda table: table.nbytes + 1000),
    key=lambda noise, batch, *rest: (noise.digest, batch.cache_key, *rest),
)
def _halves(
    noise: Noise, batch: CircuitBatch, line: Line, folds: int, outcomes: tuple[int, ...] | None
) -> Floats:
    """(outcomes, rows, 4**qubits) effects, or without outcomes (1, rows, 4**qubits) states."""
    places = np.arange(batch.num_qubits)
    table = np.empty((len(outcomes or [0]), len(batch), 4 ** len(places)))
    role = Role.BRA if outcomes else Role.KET
    for part in compile_tiles(batch, noise.device, [line], role, folds)[0]:
        circuit = channel_circuit(part, noise, role)
        if outcomes is None:
            table[0, part.rows] = circuit.push(part.angles, noise.excited(line))
        else:
            bits = np.array(outcomes)[:, np.newaxis] >> places & 1
            effects = readout_effects(part.line, noise)[places, bits]
            table[:, part.rows] = circuit.pull(part.angles, effects)
    return table
