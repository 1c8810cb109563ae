"""A source's cells under their column names, before any is taken as a time or a number."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from qkforecast.arrays import Ints
from qkforecast.data.windows import require_room
from qkforecast.errors import InputError

MOST_COLUMNS = 1000


@dataclass
class Table:
    """The index of `frame` holds the row numbers that the user would look for."""

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    """The decimal mark, once it is known."""
    points_may_group: bool = False
    """Whether 1.234 could mean 1234, as it does where semicolons separate the fields."""


def column_names(header: Iterable[object]) -> list[str]:
    """Distinct, printable names. A column without one is called by its place: column1."""
    names: list[str] = []
    for place, cell in enumerate(header, 1):
        name = "".join(filter(str.isprintable, " ".join(str(cell).split()))) or f"column{place}"
        names.append(f"{name}_{place}" if name in names else name)
    return names


def require_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"There are {columns:,} columns; the limit is {MOST_COLUMNS:,}. Give one row for "
            "each time and one column for each channel."
        )
    require_room(rows * columns, "The table")


def name_rows(rows: "Ints | pd.Index | list[int]") -> str:
    """'row 4', or 'rows 4-6, 9' with the first few runs."""
    numbers = np.sort(np.asarray(rows))
    breaks = np.flatnonzero(np.diff(numbers) > 1)
    firsts, lasts = numbers[np.r_[0, breaks + 1]], numbers[np.r_[breaks, -1]]
    runs = [f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts[:6], lasts[:6], strict=True)]
    rest = int((numbers > lasts[:6][-1]).sum())
    more = f" and {rest:,} more" if rest else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(runs)}{more}"


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:40]}…")
