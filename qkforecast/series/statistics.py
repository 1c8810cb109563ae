"""Means and quantiles of short columns with gaps, where NumPy spends its time on checks."""

import numpy as np

from qkforecast.arrays import Floats


def column_means(values: Floats) -> Floats:
    """`np.nanmean` along the first axis."""
    known = ~np.isnan(values)
    if len(values) and known.all():
        return values.sum(axis=0) / len(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0.0).sum(axis=0) / known.sum(axis=0)


def quantile(values: Floats, share: float, *, weibull: bool = False) -> Floats:
    """`np.nanquantile` along the first axis, by its linear method or by Weibull's."""
    ordered, last = np.sort(values, axis=0), len(values) - 1
    if has_gaps := np.isnan(ordered[-1]).any():
        last = np.maximum(last - np.isnan(ordered).sum(axis=0), 0)
    place = np.clip(share * (last + 2) - 1, 0, last) if weibull else share * last
    below, part = divmod(place, 1)
    if has_gaps:
        low, high = np.take_along_axis(ordered, np.array([below, np.ceil(place)], np.intp), 0)
    else:
        low, high = ordered[int(below)], ordered[int(below) + bool(part)]
    return low + part * (high - low)


def median(values: Floats) -> Floats:
    return quantile(values, 0.5)
