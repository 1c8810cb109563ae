"""Delimited text into a table."""

import io
import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from typing import BinaryIO

import pandas as pd

from qkforecast.data.reading import separators
from qkforecast.data.reading.layout import HEAD_ROWS, body, drop_footer, find_layout, is_value
from qkforecast.data.reading.numbers import MISSING, evident_mark
from qkforecast.data.reading.table import Table, require_size
from qkforecast.errors import InputError

# A spreadsheet's #N/A or #DIV/0! is a cell, not a comment.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//|```|sep=.$|(Source|Notes?):)")
# With this as its decimal mark, pandas leaves every number that has a mark as text.
_NO_MARK = "\x01"

# 31 Jan 2024 or Jan 31, 2024, unquoted, which a space or a comma would cut apart.
_SPACED_DATE = re.compile(r"^\s*(\w+)\.? (\w+),? (\d{4})\b")

Lines = Iterator[tuple[int, str]]


def read_text(stream: BinaryIO, decimal: str | None, size: int = 0) -> Table:
    """The table in `stream`. Its `size` in bytes, if known, lets a huge one be refused early."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    try:
        return _read_lines(enumerate(text, 1), decimal, size)
    finally:
        text.detach()


def _read_lines(lines: Lines, decimal: str | None, size: int) -> Table:
    head = dict(islice(lines, HEAD_ROWS))
    dated = (_SPACED_DATE.match(line) for line in head.values())
    if 2 * sum(bool(m and re.search("[a-z]", m[0], re.I) and is_value(m[0])) for m in dated) > len(
        head
    ):
        lines = ((n, _SPACED_DATE.sub(r"\1-\2-\3", line)) for n, line in chain(head.items(), lines))
        head = dict(islice(lines, HEAD_ROWS))
    content = {n: line for n, line in head.items() if line.strip() and not _COMMENT.match(line)}
    separator = separators.find_separator(content, decimal)
    numbers = list(content)
    rows = [separators.split_line(line, separator) for line in content.values()]
    layout = find_layout(rows, numbers)
    if layout.start == 0 and (comment := head.get(numbers[0] - 1)):
        # NumPy and gnuplot write the header as a comment.
        names = separators.split_line(_COMMENT.sub("", comment, count=1), separator)
        if len(names) == len(layout.names) and not re.search("```|:|sep=", comment):
            rows, numbers = [names, *rows], [numbers[0] - 1, *numbers]
            layout = find_layout(rows, numbers)
    width, numbers = len(layout.names), numbers[layout.start :]
    if not numbers:
        raise InputError("There is a header but no data. Give one row for each time.")
    if len(rows[layout.start]) > width:
        raise _too_many_fields(numbers[0], len(rows[layout.start]), width)
    require_size(size * len(numbers) // sum(len(head[number]) for number in numbers), width)

    decimal = decimal or evident_mark(chain(*body(rows)))
    # In a single column a blank line is an empty cell, unless the file is double-spaced.
    blank_is_gap = width == 1 and 3 * len(numbers) > 2 * (numbers[-1] - numbers[0])
    data = chain(((n, line) for n, line in head.items() if n >= numbers[0]), lines)
    source = _DataLines(data, separator, width, blank_is_gap)
    frame = _parse(source, separator, layout.names, decimal or _NO_MARK)
    notes = [f"The format is {separators.NAMES[separator]}.", *layout.notes]
    table = Table(frame, notes, decimal, points_may_group=separator == ";")
    drop_footer(table)
    return table


class _DataLines(io.TextIOBase):
    """The lines without comments and blanks, for pandas; `numbers` records those passed on."""

    def __init__(self, lines: Lines, separator: str, width: int, blank_is_gap: bool) -> None:
        self.numbers: list[int] = []
        self._lines, self._width, self._blank_is_gap = lines, width, blank_is_gap
        self._spaced = separator == separators.SPACES

    def read(self, size: int | None = -1) -> str:
        kept, length = [], 0
        for number, line in self._lines:
            if _COMMENT.match(line) or (line.isspace() and not self._blank_is_gap):
                continue
            if self._spaced:
                self._check_cells(number, line)
            kept.append(line)
            self.numbers.append(number)
            length += len(line)
            # pandas copies whatever exceeds its request again on every call, so stay well under.
            if size and 0 < size <= 8 * length:
                break
        require_size(len(self.numbers), self._width)
        return "".join(kept)

    def _check_cells(self, number: int, line: str) -> None:
        cells = line.split()
        values = len(cells) - (len(cells) > 1 and ":" in cells[1])
        if values > 1 and len(cells) < self._width and is_value(cells[0]):
            raise InputError(
                f"Row {number} has {len(cells)} of {self._width} fields, and spaces do not show "
                "which is missing. Write NaN in its place."
            )


def _parse(source: _DataLines, separator: str, names: list[str], decimal: str) -> pd.DataFrame:
    try:
        with warnings.catch_warnings():
            # A column that mixes text and numbers is examined later, cell by cell.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                source,
                sep=r"\s+" if separator == separators.SPACES else separator,
                names=names,
                decimal=decimal,
                na_values=MISSING,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserError as error:
        if found := re.search(r"line (\d+), saw (\d+)", str(error)):
            row = source.numbers[int(found[1]) - 1]
            raise _too_many_fields(row, int(found[2]), len(names)) from None
        found = re.search(r"starting at row (\d+)", str(error))
        place = f"Row {source.numbers[int(found[1])]}" if found else "A row"
        raise InputError(f"{place} opens a quote that is never closed. Correct it.") from None
    frame.index = pd.Index(source.numbers[: len(frame)])
    return frame


def _too_many_fields(row: int, fields: int, width: int) -> InputError:
    return InputError(
        f"Row {row} has {fields} fields where the others have {width}. Correct it, or quote the "
        "cell that holds the separator."
    )
