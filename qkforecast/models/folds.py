"""Contiguous folds, with a gap on each side where windows overlap."""

import numpy as np

from qkforecast.arrays import Ints
from qkforecast.errors import InputError, require_integer

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def gapped_folds(positions: Ints, folds: int, gap: int) -> Ints:
    """(folds, 4) rows of a <= start < stop <= b: train on [:a] and [b:], score on [start:stop].

    Args:
        positions: Each window's rising index in the whole training set.
        folds: How many blocks to hold out in turn; they are those of scikit-learn's `KFold`.
        gap: Windows within this many positions of a block are left out of its training. On a short
            series it is cut, so that a quarter of the span outside each block is left to train on.
    """
    count = len(positions)
    if count < 2:
        raise InputError(
            f"Cross-validation needs 2 or more windows, but got {count} sample. Give more data."
        )
    folds = min(require_integer("folds", folds, 2), count)
    outside = int(positions[-1] - positions[0] + 1) * (folds - 1) // folds
    gap = min(require_integer("gap", gap, 0), 3 * outside // 8)
    sizes = count // folds + (np.arange(folds) < count % folds)
    stops = np.cumsum(sizes)
    starts = stops - sizes
    before = np.searchsorted(positions, positions[starts] - gap)
    after = np.searchsorted(positions, positions[stops - 1] + gap, side="right")
    return np.stack([before, starts, stops, after], axis=1)


def spaced_rows(count: int, most: int) -> Ints:
    """At most `most` rising indices, one from each equal part of range(count).

    The place within a part moves on by the golden ratio, so that no season is met in one phase.
    """
    parts = np.arange(min(count, most) + 1)
    edges = parts * count // parts[-1]
    return edges[:-1] + (parts[:-1] * _GOLDEN_RATIO % 1 * np.diff(edges)).astype(np.int64)
