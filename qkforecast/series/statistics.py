"""Means and quantiles of short columns with gaps, where NumPy spends its time on checks."""

import numpy as np

from qkforecast.arrays import Floats


def column_means(values: Floats) -> Floats:
    """`np.nanmean` along the first axis."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0.0).sum(axis=0) / known.sum(axis=0)


def quantile(values: Floats, share: float, *, weibull: bool = False) -> Floats:
    """`np.nanquantile` along the first axis, by its linear method or by Weibull's."""
    ordered = np.sort(values.reshape(len(values), -1), axis=0)
    gaps = np.isnan(ordered[-1]).any()
    last = len(values) - 1 - (np.isnan(ordered).sum(axis=0) if gaps else 0)
    place = np.minimum(share * (last + 2) - 1, last) if weibull else share * last
    below, part = np.divmod(np.maximum(place, 0), 1)
    below, columns = below.astype(np.intp), np.arange(ordered.shape[1])
    low, high = ordered[below, columns], ordered[below + (part > 0), columns]
    return (low + part * (high - low)).reshape(values.shape[1:])


def median(values: Floats) -> Floats:
    return quantile(values, 0.5)
