"""Which columns and series become channels, and the numbers in them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qkforecast.arrays import Floats
from qkforecast.data.reading.codes import matches
from qkforecast.data.reading.members import Members
from qkforecast.data.reading.numbers import (
    holds_numbers,
    is_number,
    read_number,
    sample_cells,
    to_numbers,
)
from qkforecast.data.reading.table import Table, column_names, quoted, require_channels, some_names
from qkforecast.data.reading.time_column import TimeColumns
from qkforecast.data.series import column_places
from qkforecast.data.spec import ReadOptions
from qkforecast.errors import InputError


@dataclass(frozen=True)
class Channel:
    """The table's `column`, in the rows of the series numbered `member`."""

    name: str
    column: str
    member: int


def without_text_codes(frame: pd.DataFrame, codes: tuple[str, ...]) -> pd.DataFrame:
    """With an empty cell for each of the `codes` that is no number, such as <1."""
    texts = [code.strip() for code in codes if not is_number(code)]
    if not texts:
        return frame
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype.kind == "O":
            frame[name] = column.mask(column.astype(str).str.strip().isin(texts))
    return frame


def choose_channels(
    table: Table, time: TimeColumns, members: Members, options: ReadOptions, mark: str
) -> tuple[list[Channel], dict[str, tuple[str, ...]]]:
    """The channels asked for, or else all; and the names that stand for several of them."""
    frame = table.frame
    if (options.columns or table.all_channels) and not members.columns:
        columns = list(frame)
    else:
        columns = _number_columns(table, time, members.columns, quiet=bool(options.columns))
    if not members.columns:
        channels, groups = [Channel(column, column, 0) for column in columns], table.groups
    else:
        # A column such as a station's height is no series, and need not lengthen the names.
        by_series = frame[columns].groupby(members.codes)
        varied = [n for n in columns if len(columns) == 1 or by_series[n].nunique().max() > 1]
        varied = [n for n in columns if n in varied or n in (options.columns or ())] or columns
        if fixed := [name for name in columns if name not in varied]:
            table.notes.append(f"Ignored as constant within each series: {some_names(fixed)}.")
        channels, groups = _member_channels(varied, members)
        table.notes.append(
            f"The rows hold {len(members.labels):,} series, named in {some_names(members.columns)}."
        )
    if options.columns:
        names = [channel.name for channel in channels]
        channels = [channels[place] for place in column_places(options.columns, names, groups)]
    require_channels(len(channels))
    return channels, groups


def _number_columns(table: Table, time: TimeColumns, ids: list[str], quiet: bool) -> list[str]:
    """The columns that hold mostly numbers, and tell neither the time nor the series."""
    frame = table.frame
    columns, texts, blanks = [], [], []
    for name in frame.columns.difference([*time.used, *time.unused, *ids], sort=False):
        if holds_numbers(frame[name]):
            columns.append(name)
        elif sample_cells(frame[name]):
            texts.append(name)
        elif not name.startswith("column"):
            blanks.append(name)
    if not columns and texts:
        with_digits = (frame[name].dropna() for name in reversed(texts))
        column = max(with_digits, key=lambda cells: cells.astype(str).str.contains(r"\d").mean())
        bad = np.isnan(to_numbers(column, ".")[0])
        if not bad.all():
            raise _bad_cell(column, int(bad.argmax()))
        raise InputError(
            f"No column holds numbers: row {column.index[0]} has {quoted(column.iloc[0])} in "
            f"column {column.name!r}. Give plain numbers, with any unit in the header."
        )
    if not columns:
        raise InputError(
            f"No column holds values to forecast; there is only {some_names(list(frame))}. Add a "
            "column of numbers, or name a channel with --columns."
        )
    unused = [name for name in time.unused if name not in ids]
    for kind, names in (("time or index", unused), ("text", texts), ("empty", blanks)):
        if names and not quiet:
            table.notes.append(f"Ignored as {kind}: {some_names(names)}.")
    return columns


def _member_channels(
    columns: list[str], members: Members
) -> tuple[list[Channel], dict[str, tuple[str, ...]]]:
    """A channel for each column and series, which either name also selects."""
    pairs = [(column, member) for column in columns for member in range(len(members.labels))]
    labels = [(column, *members.labels[member]) for column, member in pairs]
    names = column_names(" ".join(label if len(columns) > 1 else label[1:]) for label in labels)
    groups: dict[str, list[str]] = {}
    for name, label in zip(names, labels, strict=True):
        for text in dict.fromkeys([*label, " ".join(label[1:])]):
            groups.setdefault(text, []).append(name)
    channels = [Channel(name, *pair) for name, pair in zip(names, pairs, strict=True)]
    return channels, {text: tuple(names) for text, names in groups.items()}


def read_column(column: pd.Series, mark: str, codes: tuple[str, ...]) -> Floats:
    """The column's numbers, with NaN at its markers and at the `codes`."""
    numbers, unreadable = to_numbers(column, mark)
    for code in codes:
        number = read_number(code, "." if "," not in code else mark)
        if number is not None:
            missing = matches(numbers, number) if np.isfinite(number) else numbers == number
            numbers = np.where(missing, np.nan, numbers) if missing.any() else numbers
    bad = unreadable | np.isinf(numbers)
    if bad.any():
        raise _bad_cell(column, int(bad.argmax()))
    return numbers


def _bad_cell(column: pd.Series, place: int) -> InputError:
    cell = column.iloc[place]
    other_mark = isinstance(cell, str) and is_number(cell) and not {".", ","}.isdisjoint(cell)
    remedy = "Use one decimal mark, and name it with --decimal" if other_mark else "Correct it"
    return InputError(
        f"Row {column.index[place]} has {quoted(cell)} in column {column.name!r}, which is not a "
        f"finite number. {remedy}, or give --missing {str(cell)[:200]!r} if it marks a gap."
    )


def without_idle_channels(
    values: Floats, names: list[str], named: tuple[str, ...], notes: list[str]
) -> tuple[Floats, list[str]]:
    """Without the channels that are empty or constant, unless they were asked for by name."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    columns = np.array(names)
    asked = np.isin(np.char.lower(columns), [name.lower() for name in named])
    empty = np.isnan(low)
    if empty.all() or (empty & asked).any():
        name = str(columns[empty & (asked | empty.all())][0])
        remedy = "Leave it out of --columns" if asked.any() else "Give a column of numbers"
        raise InputError(f"The column {name!r} is empty. {remedy}.")
    constant = (low == high) & ~asked & (low < high).any()
    for kind, skipped in (("empty", empty), ("constant", constant)):
        if skipped.any():
            notes.append(f"Ignored as {kind}: {some_names(columns[skipped].tolist())}.")
    kept = ~empty & ~constant
    return values if kept.all() else values[:, kept], columns[kept].tolist()
