"""A source's cells under their column names, before any is taken as a time or a number."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from qkforecast.arrays import Ints
from qkforecast.data.windows import require_room
from qkforecast.errors import InputError
from qkforecast.memory import require_memory

MOST_CHANNELS = 1000
MOST_COLUMNS = 20_000
"""More than the channels, since time may run across the columns."""
# At the peak of reading. A row has its number, and its time as text and as a date.
_BYTES_A_CELL, _BYTES_A_ROW = 24, 130


@dataclass
class Table:
    """The index of `frame` holds the row numbers that the user would look for."""

    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    """The decimal mark, once it is known."""
    points_may_group: bool = False
    """Whether 1.234 could mean 1234, as it does where semicolons separate the fields."""
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns under each label of a header of several rows."""
    ids: list[str] = field(default_factory=list)
    """The columns that name each row's series, where the format says so."""
    time: str | None = None
    """The time column, where the format says so."""
    stacked: bool = False
    """Whether each row was one cell of a table whose time ran across."""
    all_channels: bool = False
    """Whether no column is to be taken for a time or a label, as in an array."""


def column_names(header: Iterable[object]) -> list[str]:
    """Distinct, printable names. A column without one is called by its place: column1."""
    names: dict[str, None] = {}
    for place, cell in enumerate(header, 1):
        name = "".join(filter(str.isprintable, " ".join(str(cell).split()))) or f"column{place}"
        while name in names:
            name = f"{name}_{place}"
        names[name] = None
    return list(names)


def joined_names(levels: list[list[str]]) -> tuple[list[str], dict[str, tuple[str, ...]]]:
    """Names from the rows of a header, and the columns under each of its labels."""
    labels = [list(dict.fromkeys(filter(None, cells))) for cells in zip(*levels, strict=True)]
    names = column_names(" ".join(label) for label in labels)
    groups: dict[str, tuple[str, ...]] = {}
    for name, label in zip(names, labels, strict=True):
        for text in label if len(label) > 1 else ():
            groups[text] = (*groups.get(text, ()), name)
    return names, groups


def name_words(name: str) -> list[str]:
    """The words of a column's name in lower case, without a unit in brackets."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", re.sub(r"[(\[（].*", "", name))
    return re.findall(r"[^\W\d_]+|^#$", spaced.lower())


def require_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        require_channels(columns)
    require_room(rows * columns, "The table")
    size = rows * (_BYTES_A_ROW + _BYTES_A_CELL * columns)
    require_memory(size, f"Reading {rows:,} rows", "Keep fewer rows or columns in the file.")


def require_channels(count: int) -> None:
    if count > MOST_CHANNELS:
        raise InputError(
            f"There are {count:,} columns or series; the limit is {MOST_CHANNELS:,}. Give one row "
            "for each time, and name the series to read with --columns."
        )


def name_rows(rows: "Ints | pd.Index | list[int]") -> str:
    """'row 4', or 'rows 4-6, 9' with the first few runs."""
    numbers = np.unique(np.asarray(rows))
    breaks = np.flatnonzero(np.diff(numbers) > 1)
    firsts, lasts = numbers[np.r_[0, breaks + 1]], numbers[np.r_[breaks, -1]]
    runs = [f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts[:6], lasts[:6], strict=True)]
    rest = int((numbers > lasts[:6][-1]).sum())
    more = f" and {rest:,} more" if rest else ""
    return f"{'rows' if len(numbers) > 1 else 'row'} {', '.join(runs)}{more}"


def some_names(names: Sequence[str]) -> str:
    """The first few names, quoted."""
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:40]}…")
