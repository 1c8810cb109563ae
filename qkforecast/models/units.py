"""Brings each channel near to z-scores, which the kernels' grids are made for."""

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.models.folds import spaced_rows

_SAMPLE_WINDOWS = 2_000

# Each channel's (C, 1) shift and scale.
Units = tuple[Floats, Floats]


def standard_units(windows: Floats) -> Units | None:
    """Channels that are near z-scores stay as they are, so that scaled data is not scaled twice."""
    sample = windows[spaced_rows(len(windows), _SAMPLE_WINDOWS)]
    mean, deviation = sample.mean(axis=(0, 2)), sample.std(axis=(0, 2))
    varies = deviation > 1e-14 * np.abs(mean)
    off = (np.abs(mean) > 1) | (varies & ((deviation < 0.4) | (deviation > 2.5)))
    if not off.any():
        return None
    return np.where(off, mean, 0.0)[:, None], np.where(off & varies, deviation, 1.0)[:, None]


def in_units(windows: Floats, units: Units | None) -> Floats:
    return windows if units is None else (windows - units[0]) / units[1]
