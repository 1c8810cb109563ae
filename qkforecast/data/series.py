"""A regularly sampled series of one or more channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.errors import InputError, unknown_name

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Series:
    """Samples at equal steps, oldest first.

    `values` is (samples, channels), read-only, with NaN at gaps. `times` holds a date or a
    number for each sample, where the source had them, and `step` leads from one to the next.
    `notes` say what was read.
    """

    values: Floats
    columns: tuple[str, ...]
    times: "pd.Index | None" = None
    name: str = "data"
    notes: tuple[str, ...] = ()
    step: Any = None

    def __post_init__(self) -> None:
        values = np.asarray(self.values, dtype=np.float64)
        if values.ndim != 2 or values.shape[1] != len(self.columns):
            raise InputError(
                f"{self.name} has shape {values.shape} and {len(self.columns)} column names; "
                "give one row for each sample and one name for each column."
            )
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise InputError(
                f"{self.name} holds {values[row, column]} in row {row}, column "
                f"{self.columns[column]!r}. Correct it, or mark it as a gap with NaN."
            )
        # Splits are cached by series, so nobody may keep a handle that changes the values.
        if values.flags.writeable:
            values = values.copy()
            values.flags.writeable = False
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "columns", tuple(self.columns))

    def __len__(self) -> int:
        return len(self.values)

    def select(self, columns: Sequence[str] | None) -> "Series":
        """The named channels, in the order given. None keeps them all."""
        if columns is None or tuple(columns) == self.columns:
            return self
        places = column_places(columns, self.columns)
        names = tuple(self.columns[place] for place in places)
        return replace(self, values=self.values[:, places], columns=names)

    def thinned(self, every: int) -> "Series":
        """Each `every`-th sample, starting with the first."""
        if every == 1:
            return self
        times = None if self.times is None else self.times[::every]
        step = None if self.step is None else self.step * every
        notes = (*self.notes, f"Kept one sample in {every}; horizons count the kept samples.")
        return replace(self, values=self.values[::every], times=times, notes=notes, step=step)

    def times_after(self, sample: int, steps: int) -> "pd.Index | None":
        """The times of the `steps` samples that follow `sample`, if the series has times."""
        if self.times is None or self.step is None:
            return None
        later = [self.times[sample] + self.step * ahead for ahead in range(1, steps + 1)]
        return type(self.times)(later, name=self.times.name)


def time_labels(times: "pd.Index") -> list[str]:
    """Times as short text: dates have a time of day only where one of them needs it."""
    if times.dtype.kind == "M":
        return list(times.astype(str))
    return [f"{time:.12g}" for time in times]


def column_places(wanted: Sequence[str], columns: Sequence[str]) -> list[int]:
    """Where each wanted name stands among `columns`. Letter case matters only in a tie."""
    folded = [column.casefold() for column in columns]
    places: list[int] = []
    for name in wanted:
        if name not in columns and folded.count(name.casefold()) != 1:
            raise unknown_name("column", name, columns)
        place = columns.index(name) if name in columns else folded.index(name.casefold())
        if place in places:
            raise InputError(f"The column {name!r} is named twice; name each once.")
        places.append(place)
    return places
