"""Recent moves of a channel that are unlike any in the past that the models were fitted on."""

from dataclasses import dataclass

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.data.gaps import bridged
from qkforecast.series.channels import History
from qkforecast.series.methods import Drift
from qkforecast.series.statistics import median, quantile

_LONGEST_MOVE = 12
_COMPARED_SAMPLES = 1000
# A move is unusual at twice the size that all but one in fifty stay under.
_USUAL_SHARE, _UNUSUAL = 0.98, 2.0
_FEW_MOVES = 10
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Shifts:
    """What follows if a recent move `lasts`, and if it `reverts`: (origins, steps, targets).

    Both are NaN where there was no unusual move. `held` (origins, targets) counts the samples at
    the new level after a sudden one, and is 0 after a gradual one.
    """

    lasts: Floats
    reverts: Floats
    held: Ints


def find_shifts(history: History, origins: Ints) -> Shifts:
    levels = bridged(history.adjusted[:, : history.targets])
    longest = int(np.clip(history.known // 4, 1, _LONGEST_MOVE))
    # Moves start from the median of three samples, so that the end of a spike is none.
    padded = np.concatenate([levels[:1], levels[:1], levels])
    older, old = padded[:-2], padded[1:-1]
    starts = levels.clip(np.minimum(older, old), np.maximum(older, old))
    sizes, excess = np.zeros((len(origins), history.targets)), np.ones(1)
    limit = np.full(history.targets, _ROUNDING)
    for lag in range(1, longest + 1):
        ends = np.arange(lag, history.known - longest)[-_COMPARED_SAMPLES:]
        if len(ends) < 4:
            break
        earlier = levels[ends] - starts[ends - lag]
        usual = median(earlier)
        # Few earlier moves say little about how large one may be.
        times = _UNUSUAL * (1 + _FEW_MOVES / len(ends))
        largest = quantile(np.abs(earlier - usual), _USUAL_SHARE)
        limit = np.maximum(limit, times * largest)
        moves = levels[origins] - starts[origins - lag] - usual
        sizes = np.where(np.abs(moves) / limit > excess, moves, sizes)
        excess = np.maximum(excess, np.abs(moves) / limit)

    if not sizes.any():
        nothing = np.full((len(origins), history.steps, history.targets), np.nan)
        return Shifts(nothing, nothing, np.zeros(sizes.shape, np.intp))
    back = np.maximum(origins[:, None] - np.arange(longest + 2), 0)
    recent, half = levels[back], np.abs(sizes[:, None]) / 2
    held = np.cumprod(np.abs(recent - recent[:, :1]) < half, axis=1).sum(axis=1)
    sudden = (np.abs(np.diff(recent, axis=1)) > 1.5 * half).any(axis=1)
    samples = history.ahead(origins)
    lasts = np.where(sizes[:, None] != 0, Drift().forecast(history, origins), np.nan)
    reverts = history.restore(history.adjust(lasts, samples) - sizes[:, None], samples)
    return Shifts(lasts, reverts, held * sudden)
