"""Numbers as people type them: decimal commas, grouped thousands, signs and currencies."""

import re
import unicodedata
from collections.abc import Iterable
from math import nan

import numpy as np
import pandas as pd

from qkforecast.arrays import Floats
from qkforecast.data.reading.table import quoted
from qkforecast.errors import InputError

MISSING = frozenset(
    spelling
    for word in ("", "NaN", "-NaN", "NA", "N/A", "#N/A", "<NA>", "NaT", "Null", "None", "-", "?")
    for spelling in (word, word.lower(), word.upper())
)

# Currencies, degrees, and the letters by which statistical offices flag a value as provisional.
_ORNAMENT = re.compile(r"[$€£¥%]|°[CF]?$|(?<=\d) [bcdefpruz]{1,3}$")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?|[-+]?inf(?:inity)?",
        re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}
_TO_PYTHON = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    text = _ORNAMENT.sub("", text).strip()
    negative = _NEGATIVE.fullmatch(text)
    return f"-{negative[1] or negative[2]}" if negative else text


def _marks(text: str) -> list[str]:
    """The decimal marks under which `text` is a number."""
    plain = _plain(text)
    return [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(plain)]


def is_number(text: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(text) or _marks(text))


def is_marker(text: str) -> bool:
    """Whether `text`, in a column of numbers, marks a gap: it has no digits."""
    return not any(map(str.isdigit, text)) and not is_number(text)


def sample_cells(column: pd.Series) -> list[str]:
    """Up to 100 filled cells from all over the column, as text."""
    filled = column.dropna()
    cells = (str(cell).strip() for cell in filled.iloc[:: len(filled) // 100 + 1])
    return [cell for cell in cells if cell not in MISSING]


def holds_numbers(column: pd.Series) -> bool:
    """Whether most cells are numbers, leaving aside one or two markers that fill many."""
    if column.dtype.kind in "fiu":
        return not pd.isna(column.array).all()
    cells = sample_cells(column)
    markers = set(filter(is_marker, cells))
    if len(markers) <= 2:
        cells = [cell for cell in cells if cell not in markers]
    return bool(cells) and 2 * sum(map(is_number, cells)) >= len(cells)


def markers_in(frame: pd.DataFrame) -> list[str]:
    """The markers in columns of numbers, beyond the usual ones."""
    names = [name for name, kind in frame.dtypes.items() if kind.kind == "O"]
    texts = (frame[name].dropna().unique() for name in names)
    cells = (cell.strip() for column in texts for cell in column if isinstance(cell, str))
    return sorted(set(filter(is_marker, cells)) - MISSING)


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of most of the cells that can be read in one way only."""
    votes = [marks[0] for marks in map(_marks, cells) if len(marks) == 1]
    return max(".,", key=votes.count) if votes else None


def settle_mark(frame: pd.DataFrame, points_may_group: bool) -> str:
    """The decimal mark of the numbers that `frame` holds as text, or an error if it is open."""
    marked = {}
    for name, kind in frame.dtypes.items():
        if not pd.api.types.is_string_dtype(kind):
            continue
        texts = frame[name].dropna()
        if texts.dtype == object:
            texts = texts[[isinstance(cell, str) for cell in texts]].astype(str)
        marked[name] = texts[texts.str.contains("[.,]")].drop_duplicates()[:2000]
    mark = evident_mark(cell for texts in marked.values() for cell in texts)
    for name, texts in marked.items() if mark is None else ():
        for row, cell in texts.items():
            if _EITHER_MARK.fullmatch(_plain(cell)) and (points_may_group or "," in cell):
                raise InputError(
                    f"Row {row} has {quoted(cell)} in column {name!r}, where the mark may set off "
                    "decimals or thousands. Name the decimal mark: --decimal . or --decimal ,"
                )
    return mark or "."


def to_numbers(column: pd.Series, mark: str) -> tuple[Floats, np.ndarray]:
    """The column as floats with NaN at gaps, and which of its cells are not numbers."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(np.float64, na_value=nan), np.zeros(len(column), bool)
    codes, cells = pd.factorize(column)
    numbers = [*(read_number(cell, mark) for cell in cells.tolist()), nan]
    unreadable = np.array([number is None for number in numbers])
    return np.array(numbers, dtype=np.float64)[codes], unreadable[codes]


def read_number(cell: object, mark: str) -> float | None:
    """The cell's number, NaN if it marks a gap, or None if it is neither."""
    if not isinstance(cell, str):
        try:
            return float(cell)  # type: ignore[arg-type]
        except (TypeError, OverflowError):
            return None
    if not _SPELLINGS[mark].fullmatch(cell):
        if is_marker(cell):
            return nan
        cell = _plain(cell)
        if not _SPELLINGS[mark].fullmatch(cell):
            return None
    return float(cell.translate(_TO_PYTHON[mark]))
