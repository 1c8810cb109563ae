"""Workbooks, Parquet, NPY, arrays and DataFrames into a table."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qkforecast.data.reading.layout import HEAD_ROWS, drop_footer, find_layout, is_value
from qkforecast.data.reading.numbers import MISSING
from qkforecast.data.reading.table import Table, column_names, require_size
from qkforecast.errors import InputError, unknown_name

MOST_WORKBOOK_BYTES = 100_000_000


def read_workbook(path: Path, sheet: str | None) -> Table:
    """The named sheet, or the one that starts with the most numbers and dates."""
    if path.stat().st_size > MOST_WORKBOOK_BYTES:
        raise InputError(
            f"The workbook is larger than {MOST_WORKBOOK_BYTES // 10**6} MB. "
            "Save the sheet as CSV or Parquet."
        )
    cells: dict[str, Any] = {"header": None, "dtype": object, "keep_default_na": False}
    with warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it drops; only the values matter here.
        warnings.simplefilter("ignore", UserWarning)
        with pd.ExcelFile(path, engine="openpyxl") as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise unknown_name("sheet", sheet, map(str, book.sheet_names))
            heads = {
                name: _texts(pd.read_excel(book, name, nrows=HEAD_ROWS, **cells))
                for name in ([sheet] if sheet else book.sheet_names)
            }
            name = max(heads, key=lambda n: sum(any(map(is_value, row)) for row in heads[n]))
            frame = pd.read_excel(book, name, **cells)
            others = " Choose another with --sheet." * (len(book.sheet_names) > 1 and not sheet)
    frame.index += 1
    layout = find_layout(_texts(frame[:HEAD_ROWS]), list(frame.index[:HEAD_ROWS]))
    frame = frame.iloc[layout.start :].set_axis(layout.names, axis=1)
    frame = frame.mask(frame.isin(MISSING)).infer_objects()
    table = Table(frame, [f"The data are on the sheet {name!r}.{others}", *layout.notes])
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
    require_size(len(array), array.shape[1] if array.ndim == 2 else 1)
    return from_frame(pd.DataFrame(array.astype(array.dtype.newbyteorder("="), copy=False)))


def from_frame(frame: pd.DataFrame) -> Table:
    """Rows are numbered from 0, as in Python. An index of times becomes a column."""
    require_size(*frame.shape)
    unnamed = isinstance(frame.columns, pd.RangeIndex)
    names = column_names("" if unnamed else name for name in frame.columns)
    frame, index = frame.set_axis(names, axis=1), frame.index
    # Plain row labels, such as those left by sorting or filtering, say nothing about time.
    labels = index.dtype.kind in "iu" and index.name is None and index.min() < 1000
    if not labels and len(index):
        levels = [name or "time" for name in index.names]
        frame = frame.rename_axis(column_names([*names, *levels])[len(names) :]).reset_index()
    frame = frame.reset_index(drop=True).infer_objects()
    for name, kind in frame.dtypes.items():
        if isinstance(kind, pd.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
        elif kind.kind == "m":
            frame[name] = frame[name].dt.total_seconds()
        elif kind.kind == "c":
            raise InputError(f"The column {name!r} is complex; give its two parts as columns.")
    return Table(frame)
