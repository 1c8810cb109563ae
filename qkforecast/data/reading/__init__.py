"""Files as people save them, and arrays and DataFrames, into a `Series`."""

import gzip
import io
import zlib
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from qkforecast.data.reading import containers
from qkforecast.data.reading.assembly import to_series
from qkforecast.data.reading.numbers import settle_mark, to_numbers
from qkforecast.data.reading.table import Table, column_names, quoted
from qkforecast.data.reading.text import read_text
from qkforecast.data.series import Series
from qkforecast.data.spec import ReadOptions
from qkforecast.errors import InputError, blaming
from qkforecast.files import user_path
from qkforecast.progress import Stage

_PARSING_SHARE = 0.7
_DAMAGED = (ValueError, KeyError, EOFError, SyntaxError, BadZipFile, zlib.error)
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".npz", ".zip", ".json", ".pkl", ".h5", ".mat")


def read_series(source: str | PathLike[str] | BinaryIO, **options: Any) -> Series:
    """The series in a file, whose suffix tells its format, or in a binary stream of text.

    Args:
        source: A path, in which a leading ~ is the home folder, or a binary stream.
        **options: Those of `ReadOptions`: columns, time, date_order, decimal, sheet, missing,
            id and resample.
    """
    settings = ReadOptions.checked(options, "read_series")
    file = user_path(Path(source)) if isinstance(source, str | PathLike) else source
    name = file.name if isinstance(file, Path) else "standard input"
    with blaming(name), Stage(f"Reading {name}", 1, counts=False) as stage:
        stage.step = _PARSING_SHARE
        table = _table(file, settings)
        stage.advance(_PARSING_SHARE)
        return to_series(table, name, settings)


def as_series(data: Any, **options: Any) -> Series:
    """An array (times,) or (times, channels), or a pandas Series or DataFrame, as a series.

    No column of an array is taken for the time. pandas objects are read as a file would be.
    """
    settings = ReadOptions.checked(options, "as_series")
    if isinstance(data, pd.Series):
        (name,) = column_names(["value" if data.name is None else data.name])
        data = data.to_frame(name)
        # Its values are a channel even if they look like a time; an index may add series.
        settings = settings.model_copy(update={"columns": settings.columns or (name,)})
    if isinstance(data, pd.DataFrame):
        return to_series(containers.from_frame(data), "the data", settings)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError("The rows differ in length; give one value for each channel.") from None
    table = containers.from_array(array)
    table.all_channels = True
    return to_series(table, "the data", settings)


def read_numbers(path: Path) -> pd.DataFrame:
    """A file's table as it stands, with NaN at gaps: no time axis is made, and no gap is filled."""
    with blaming(path.name):
        table = _table(path, ReadOptions())
        frame = table.frame.dropna(how="all")
        mark = table.decimal or settle_mark(frame, table.points_may_group)
        numbers = pd.DataFrame(index=frame.index)
        for name, column in frame.items():
            numbers[name], unreadable = to_numbers(column, mark)
            for row, cell in column[unreadable].items():
                raise InputError(f"Row {row} has {quoted(cell)} in column {name!r}; give a number.")
    return numbers.dropna(how="all").dropna(how="all", axis="columns")


class _Followed(io.BufferedReader):
    """A file that tells a stage how far it has been read."""

    def __init__(self, path: Path, stage: Stage) -> None:
        super().__init__(io.FileIO(path))
        self._stage = stage

    def read(self, size: int | None = -1) -> bytes:
        content = super().read(size)
        self._advance(len(content))
        return content

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        self._advance(count)
        return count

    def _advance(self, count: int) -> None:
        # The start of a workbook is read twice.
        self._stage.reach(min(self._stage.done + count, self._stage.total or inf))


def _table(file: Path | BinaryIO, options: ReadOptions) -> Table:
    if not isinstance(file, Path):
        return read_text(file, options.decimal)
    suffix = file.suffix.lower()
    if suffix in _UNREAD:
        raise InputError(f"{suffix} files are not read. Save it as CSV, .xlsx, Parquet or .npy.")
    try:
        if suffix in (".parquet", ".pq"):
            return containers.read_parquet(file)
        if suffix == ".npy":
            return containers.read_npy(file)
        size = file.stat().st_size
        with (
            Stage("Parsing", size or None, counts=False) as stage,
            _Followed(file, stage) as stream,
        ):
            if suffix in (".xlsx", ".xlsm"):
                return containers.read_workbook(stream, size, options.sheet)
            text: Any = gzip.GzipFile(fileobj=stream) if suffix == ".gz" else stream
            return read_text(text, options.decimal, size)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror or error}. Check the path.") from None
    except _DAMAGED as error:
        raise InputError(f"It is not a valid {suffix} file ({error}). Save it again.") from None
