"""Finite shots drawn from known probabilities."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import prod

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.options import MAX_SHOTS
from qkforecast.backends.requests import Estimate, Measurements, Request
from qkforecast.errors import require_integer
from qkforecast.hashing import derived_seed
from qkforecast.progress import track_blocks
from qkforecast.simulation.binomial import binomial

# A block of this many entries stays in cache. Another size would draw other quick shots.
_BLOCK_ENTRIES = 2**14
_LABEL = "Drawing shots"

# Counts, from each entry's trials and chance.
Sampler = Callable[[Floats, Floats], Floats]


def request_seed(backend: Backend, seed: int, request: Request) -> int:
    """Each request has its own stream, so results do not depend on the order of the calls."""
    return derived_seed(require_integer("seed", seed, 0), backend.fingerprint(), request.digest)


def quick_sampler(seed: int, stream: int) -> Sampler:
    return partial(binomial, np.random.Generator(np.random.SFC64([seed, stream])))


def draw(
    request: Request,
    probabilities: Floats,
    shots: int,
    seed: int,
    pooled: int = 1,
    sampler: Callable[[int, int], Sampler] = quick_sampler,
) -> Estimate:
    """Frequencies in place of `probabilities`, which is overwritten to save memory.

    Each shot gives a sample from each of the `pooled` tiles. Marginals are drawn apart, so each
    has its true distribution, but their errors lack the correlation that shared shots give.
    """
    shots = require_integer("shots", shots, 1, MAX_SHOTS) * pooled
    if isinstance(request, Measurements):
        _draw_outcomes(probabilities, shots, seed)
        return Estimate(probabilities, shots)
    # The first outcome has its own stream, so its count is the same whatever else is counted.
    samplers = [sampler(seed, 0)]
    if others := len(probabilities) - 1:
        samplers += [sampler(seed, 1)] * others
    if request.diagonal:
        _draw_pairs(probabilities[:, np.newaxis], shots, samplers, mirror=False)
    else:
        _draw_pairs(probabilities, shots, samplers, mirror=request.right is None)
    return Estimate(probabilities, shots)


def _draw_outcomes(table: Floats, shots: int, seed: int) -> None:
    generator = np.random.default_rng(seed)
    for rows in track_blocks(len(table), _BLOCK_ENTRIES // prod(table.shape[1:]), _LABEL):
        chances = table[rows] / table[rows].sum(axis=-1, keepdims=True)
        table[rows] = generator.multinomial(shots, chances) / shots


def _draw_pairs(tables: Floats, shots: int, samplers: list[Sampler], *, mirror: bool) -> None:
    """(outcomes, rows, columns). With `mirror`, the entries below the diagonal repeat the others.

    Each outcome is drawn from the shots that those before it left.
    """
    outcomes, height, width = tables.shape
    for rows in track_blocks(height, (1 + mirror) * _BLOCK_ENTRIES // max(width, 1), _LABEL):
        columns = slice(rows.start if mirror else 0, width)
        measured = _upper_entries(rows.stop - rows.start, width - rows.start) if mirror else ...
        shots_left: Floats | None = None
        chance_left: Floats | float = 1.0
        for table, sample in zip(tables, samplers, strict=True):
            block = table[rows, columns]
            chances = block[measured].ravel()
            if shots_left is None:
                shots_left = np.full(len(chances), float(shots))
            counts = sample(shots_left, np.minimum(chances / chance_left, 1.0))
            if outcomes > 1:
                shots_left -= counts
                chance_left = np.maximum(chance_left - chances, 1e-300)
            if mirror:
                block[measured] = table[columns, rows].T[measured] = counts / shots
            else:
                np.divide(counts.reshape(block.shape), shots, out=block)


@lru_cache(maxsize=4)
def _upper_entries(height: int, width: int) -> np.ndarray:
    return ~np.tri(height, width, k=-1, dtype=bool)
