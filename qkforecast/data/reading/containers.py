"""Workbooks, Parquet, NPY, Monash .tsf files, arrays and DataFrames into a table."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from qkforecast.data.reading.dates import to_times
from qkforecast.data.reading.layout import HEAD_ROWS, drop_footer, find_layout, is_value
from qkforecast.data.reading.numbers import MISSING
from qkforecast.data.reading.table import (
    Table,
    column_names,
    joined_names,
    require_channels,
    require_size,
)
from qkforecast.errors import InputError, unknown_name
from qkforecast.memory import require_memory

MOST_WORKBOOK_BYTES = 100_000_000
# Each cell is unpacked into Python objects.
_WORKBOOK_GROWTH = 20
_TSF_STEPS = {
    "yearly": pd.DateOffset(years=1),
    "quarterly": pd.DateOffset(months=3),
    "monthly": pd.DateOffset(months=1),
    "weekly": pd.offsets.Day(7),
    "daily": pd.offsets.Day(),
    "half_hourly": pd.offsets.Minute(30),
    **dict.fromkeys(("hourly", "hours"), pd.offsets.Hour()),
    **dict.fromkeys(("minutely", "minutes"), pd.offsets.Minute()),
    "seconds": pd.offsets.Second(),
}


def read_workbook(file: BinaryIO, byte_count: int, sheet: str | None) -> Table:
    """The named sheet, or the one that starts with the most numbers and dates."""
    remedy = "Save the sheet as CSV or Parquet."
    if byte_count > MOST_WORKBOOK_BYTES:
        raise InputError(f"The workbook is larger than {MOST_WORKBOOK_BYTES // 10**6} MB. {remedy}")
    require_memory(_WORKBOOK_GROWTH * byte_count, "Reading the workbook", remedy)
    cells: dict[str, Any] = {"header": None, "dtype": object, "keep_default_na": False}
    with warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it drops; only the values matter here.
        warnings.simplefilter("ignore", UserWarning)
        with pd.ExcelFile(file, engine="openpyxl") as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise unknown_name("sheet", sheet, map(str, book.sheet_names))
            heads = {
                name: _texts(pd.read_excel(book, name, nrows=HEAD_ROWS, **cells))
                for name in ([sheet] if sheet else book.sheet_names)
            }
            name = max(heads, key=lambda n: sum(any(map(is_value, row)) for row in heads[n]))
            frame = pd.read_excel(book, name, **cells)
            several = len(book.sheet_names) > 1 and not sheet
            others = " Choose another with --sheet." if several else ""
    frame.index += 1
    layout = find_layout(_texts(frame[:HEAD_ROWS]), list(frame.index[:HEAD_ROWS]))
    frame = frame.iloc[layout.start :].set_axis(layout.names, axis=1)
    frame = frame.mask(frame.isin(MISSING)).infer_objects()
    table = Table(
        frame, [f"The data are on the sheet {name!r}.{others}", *layout.notes], groups=layout.groups
    )
    drop_footer(table)
    return table


def _texts(frame: pd.DataFrame) -> list[list[str]]:
    return [["" if pd.isna(cell) else str(cell).strip() for cell in row] for row in frame.values]


def read_parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, pre_buffer=False) as file:
        require_size(file.metadata.num_rows, file.metadata.num_columns)
        # These options hand the columns over without a second copy of the table.
        return from_frame(file.read().to_pandas(split_blocks=True, self_destruct=True))


def read_npy(path: Path) -> Table:
    return from_array(np.lib.format.open_memmap(path, mode="r"))


def from_array(array: np.ndarray) -> Table:
    if array.ndim not in (1, 2):
        raise InputError(f"The array has shape {array.shape}; give (times,) or (times, channels).")
    width = array.shape[1] if array.ndim == 2 else 1
    require_channels(width)
    require_size(len(array), width)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind not in "fiu":
        return from_frame(pd.DataFrame(array))
    return Table(pd.DataFrame(array, columns=column_names([""] * width)))


def from_frame(frame: pd.DataFrame) -> Table:
    """Rows are numbered from 0, as in Python. An index of times becomes a column."""
    require_size(*frame.shape)
    unnamed = frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    header = [
        ["" if unnamed else str(name) for name in frame.columns.get_level_values(level)]
        for level in range(frame.columns.nlevels)
    ]
    # A level that says the same of every column, such as the one ticker, is no part of a name.
    names, groups = joined_names([row for row in header if len({*row} - {""}) > 1] or header[:1])
    frame, index = frame.set_axis(names, axis=1), frame.index
    # Plain row labels, such as those left by sorting or filtering, say nothing about time.
    labels = index.dtype.kind in "iu" and index.name is None and index.min() < 1000
    if not labels and len(index):
        levels = [name or _level_name(index, place) for place, name in enumerate(index.names)]
        frame = frame.rename_axis(column_names([*names, *levels])[len(names) :]).reset_index()
    frame = frame.reset_index(drop=True).infer_objects()
    for name, kind in frame.dtypes.items():
        if isinstance(kind, pd.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
        elif kind.kind == "m":
            frame[name] = frame[name].dt.total_seconds()
        elif kind.kind == "c":
            raise InputError(f"The column {name!r} is complex; give its two parts as columns.")
    return Table(frame, groups=groups)


def _level_name(index: pd.Index, place: int) -> str:
    """An index without a name tells the time, unless it holds text that cannot."""
    labels = index.get_level_values(place)
    return "label" if isinstance(labels[0], str) and not is_value(labels[0]) else "time"


def from_tsf(lines: Iterator[tuple[int, str]]) -> Table:
    """The Monash archive's format: a line for each series, with its attributes and values."""
    attributes, frequency, naming = [], "", 1
    for _, line in lines:
        match re.findall(r"[@\w]+", line.lower()):
            case ["@attribute", name, kind]:
                attributes.append(kind)
                # The attributes before the name are the groups within which it is unique.
                naming = len(attributes) if name == "series_name" else naming
            case ["@frequency", frequency]:
                pass
            case ["@data"]:
                break
    count, unit = re.fullmatch(r"(?:(\d+)_)?(.*)", frequency).groups()  # type: ignore[union-attr]
    dated = "date" in attributes and unit in _TSF_STEPS
    parts, total = [], 0
    for number, line in lines:
        if not line.strip() or line.startswith("#"):
            continue
        *fields, values = line.strip().split(":")
        if len(fields) != len(attributes):
            raise InputError(
                f"Row {number} has {len(fields)} attributes where the header declares "
                f"{len(attributes)}. A .tsf line is the attributes and the values, between colons."
            )
        cells = re.split(r"[;\t|]" if re.search(r"[;\t|]", values) else "[, ]+", values)
        require_size(total := total + len(cells), 3)
        times = pd.RangeIndex(1, len(cells) + 1)
        if dated:
            written = pd.Series([fields[attributes.index("date")]], [number], name="start")
            start = to_times(written, "ymd")[0]
            step = int(count or 1) * _TSF_STEPS[unit]
            times = pd.date_range(start, periods=len(cells), freq=step, unit="us")
        part = {"series": " ".join(fields[:naming]), "time": times, "value": cells}
        parts.append(pd.DataFrame(part, index=np.full(len(cells), number)))
    if not parts:
        raise InputError("There is no series after @data. Give one on each line.")
    notes = ["The format is .tsf, with one series a line."]
    return Table(pd.concat(parts), notes, ids=["series"], time="time")
