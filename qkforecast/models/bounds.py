"""Keeps a forecast within what its training span makes plausible.

A smooth kernel with a small α all but interpolates. Just outside its training windows it can then
forecast many times the series' range, and no fold can warn of a state that none of them holds.
"""

import numpy as np

from qkforecast.arrays import Floats

# A share of the bounds' width. It leaves room for a peak that passes every earlier one.
MARGIN = 0.1


def bounded(
    forecasts: Floats, inputs: Floats, train_inputs: Floats, train_targets: Floats
) -> Floats:
    """The (K, H, C) forecasts of (K, C, N) `inputs`, cut back where they run away.

    A forecast may reach any level that a training target had, and may move as far from its
    window's last sample as any did, so that a trend can be followed. Targets must be the inputs'
    own channels, in the same units.
    """
    last, moves = inputs[:, None, :, -1], train_targets - train_inputs[:, None, :, -1]
    low = np.minimum(train_targets.min(axis=0), last + moves.min(axis=0))
    high = np.maximum(train_targets.max(axis=0), last + moves.max(axis=0))
    margin = MARGIN * (high - low)
    return np.clip(forecasts, low - margin, high + margin)
