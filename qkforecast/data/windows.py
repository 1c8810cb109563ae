"""Scaling a series and cutting windows from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.errors import InputError
from qkforecast.memory import require_memory

MOST_VALUES = 250_000_000
"""The most numbers in a series, or in the windows cut from it: 2 GB."""


@dataclass(frozen=True, eq=False)
class Windows:
    """Scaled `inputs` (M, C, N) and `targets` (M, H, C); `ends` (M,) index the last inputs."""

    inputs: Floats
    targets: Floats
    ends: Ints

    def __len__(self) -> int:
        return len(self.ends)


def cut_windows(
    values: Floats, ends: Ints, window: int, horizons: Sequence[int], mean: Floats, std: Floats
) -> Windows:
    """Read-only windows of `values` (T, C), z-scored by `mean` and `std`."""
    require_room(len(ends) * values.shape[1] * (window + len(horizons)), "The windows")
    inputs = values[ends[:, None] + np.arange(1 - window, 1)]
    targets = values[ends[:, None] + np.array(horizons, dtype=np.intp)]
    for part in (inputs, targets):
        part -= mean
        part /= std
    parts = np.ascontiguousarray(inputs.transpose(0, 2, 1)), targets, ends.copy()
    for array in parts:
        array.flags.writeable = False
    return Windows(*parts)


def scaling(span: Floats, columns: Sequence[str]) -> tuple[Floats, Floats]:
    """Each channel's mean and standard deviation over `span` (T, C), gaps aside."""
    mean, std = np.empty((2, len(columns)))
    for place, name in enumerate(columns):
        channel = np.ascontiguousarray(span[:, place])
        channel = channel[~np.isnan(channel)]
        # Dividing by the largest value keeps the squares of 1e200 and 1e-200 in range.
        size = np.abs(channel).max() or 1.0
        channel /= size
        mean[place], std[place] = size * channel.mean(), size * channel.std()
        if std[place] <= 1e-14 * size:
            remedy = "Leave it out with --columns" if len(columns) > 1 else "Give data that varies"
            raise InputError(
                f"The channel {name!r} is constant at {mean[place]:g} over the training span, "
                f"so it cannot be scaled or learned. {remedy}."
            )
    return mean, std


def require_room(values: int, what: str) -> None:
    """Refuse more `values` than the limit, or than fit in memory with two working copies."""
    remedy = "Use fewer rows or --columns, or lower --train, --test or --window."
    if values > MOST_VALUES:
        raise InputError(
            f"{what} would hold {values:,} numbers; the limit is {MOST_VALUES:,}. {remedy}"
        )
    require_memory(3 * 8 * values, what, remedy)
