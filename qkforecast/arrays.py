"""Array types, and the check that every array from a user passes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qkforecast.errors import InputError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]


def finite_array(name: str, values: ArrayLike) -> Floats:
    """`values` as float64, or an error that names the first bad entry."""
    try:
        if hasattr(values, "toarray"):
            raise TypeError("they are sparse, so call toarray()")
        array = np.asarray(values)
        if np.iscomplexobj(array):
            raise TypeError("they are complex")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        reason = str(error).rstrip(".")
        raise InputError(f"{name} must be real numbers in rows of one length: {reason}.") from None
    if np.ma.is_masked(values):
        array = np.where(np.ma.asarray(values).mask, np.nan, array)
    finite = np.isfinite(array)
    if not finite.all():
        place = tuple(int(i) for i in np.argwhere(~finite)[0])
        row = f" in row {place[0]}, at index {list(place)}" if place else ""
        raise InputError(
            f"{name} holds {'NaN' if np.isnan(array[place]) else array[place]}{row}. "
            "Every value must be finite: fill it or drop the row."
        )
    return array


def in_chunks(rows: NDArray[Any], size: int) -> list[NDArray[Any]]:
    """Views of `size` rows each, and a last one with the rest."""
    return np.split(rows, range(size, len(rows), size))
