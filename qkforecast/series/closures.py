"""Days on which a seasonal channel was shut: zeros that say nothing about its level or season."""

from collections.abc import Sequence

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.series.seasons import Cycle

# A zero stands apart only if all but one in a hundred other values reach this share of the median.
_LEAST_OPEN = 0.15
_MOST_CLOSED = 0.25
# More zeros at the end than this, and than in any earlier closure, are a new level.
_SHORT_CLOSURE = 3


def find_closures(values: Floats, cycles: Sequence[Cycle]) -> np.ndarray:
    """Which samples of one channel are closures. Zeros that its `cycles` repeat are its season."""
    closed, others = values == 0, values[(values != 0) & ~np.isnan(values)]
    if not (cycles and closed.any() and len(others)):
        return np.zeros(len(values), bool)
    for cycle in cycles:
        phase = cycle.span(0, len(values)).phase
        share = np.bincount(phase, values == 0) / np.maximum(np.bincount(phase), 1)
        closed &= share[phase] < 0.5
    lowest, usual = np.quantile(others, [0.01, 0.5])
    if others.min() < 0 or lowest < _LEAST_OPEN * usual or closed.mean() > _MOST_CLOSED:
        return np.zeros(len(values), bool)
    run = np.cumsum(values != 0)
    lengths = np.bincount(run, values == 0)
    if lengths[-1] > max(_SHORT_CLOSURE, lengths[:-1].max(initial=0)):
        closed &= run != run[-1]
    return closed
