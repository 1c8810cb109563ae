"""Missing values: which windows they spoil, and filling them on request."""

from collections.abc import Sequence

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.data.spec import Fill


def filled(values: Floats, fill: Fill | None) -> Floats:
    """`values` with the gaps filled. Those before a channel's first value stay."""
    if fill is None:
        return values
    result = values.copy()
    for place in np.flatnonzero(np.isnan(values).any(axis=0)):
        channel = result[:, place]
        missing = np.isnan(channel)
        known, wanted = np.flatnonzero(~missing), np.flatnonzero(missing)
        if not len(known):
            continue
        wanted = wanted[wanted > known[0]]
        if fill == "linear":
            channel[wanted] = np.interp(wanted, known, channel[known])
        else:
            channel[wanted] = channel[known[np.searchsorted(known, wanted) - 1]]
    return result


def bridged(values: Floats) -> Floats:
    """`values` with the last known one across each gap, and 0 before the first."""
    if not np.isnan(values).any():
        return values
    return np.nan_to_num(filled(values, "previous"), copy=False)


def usable_ends(values: Floats, window: int, horizons: Sequence[int], fill: Fill | None) -> Ints:
    """The last sample of every window that has all its inputs and its targets.

    A filled value is never a target. Nor does an interpolated one end a window, where it would
    carry the next measurement back in time.
    """
    missing = np.isnan(values)
    ends = np.arange(window - 1, len(values) - max(horizons, default=0))
    if not missing.any():
        return ends
    measured = np.asarray(~missing.any(axis=1))
    if fill is None:
        gaps_before = np.concatenate([[0], np.cumsum(~measured)])
        usable = gaps_before[ends + 1] == gaps_before[ends + 1 - window]
    else:
        usable = ends + 1 - window >= missing.argmin(axis=0).max()
    for ahead in (0, *horizons) if fill == "linear" else horizons:
        usable &= measured[ends + ahead]
    return ends[usable]
