"""Delimited text into a table."""

import csv
import io
import re
import warnings
from array import array
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from math import inf
from statistics import mode
from typing import BinaryIO

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from qkforecast.data.reading.containers import from_tsf
from qkforecast.data.reading.layout import HEAD_ROWS, Row, body, drop_footer, find_layout, is_value
from qkforecast.data.reading.numbers import MISSING, evident_mark
from qkforecast.data.reading.table import Table, name_rows, quoted, require_size
from qkforecast.errors import InputError

_SPACES, _NONE = " ", "\x1f"
_FORMATS = {
    "\t": "tab-separated text",
    ";": "semicolon-separated text",
    "|": "bar-separated text",
    ",": "comma-separated text",
    _SPACES: "space-separated text",
    _NONE: "one column of text",
}
# Left to choose among all code pages, the library misreads most short Western headers.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_HEAD_BYTES = 1 << 20
_NUMBER_STARTS = frozenset("0123456789-")

# A spreadsheet's #N/A or #DIV/0! is a cell, and a lone # the name of a counter, not a comment.
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?]|[,;]\w)|%|//|```|sep=.$|(Source|Notes?):)")
# With this as its decimal mark, pandas leaves every number that has a mark as text.
_NO_MARK = "\x01"

# 31 Jan 2024 or Jan 31, 2024, unquoted, which a space or a comma would cut apart.
_SPACED_DATE = re.compile(r"^\s*(\w+)\.? (\w+),? (\d{4})\b")

Lines = Iterator[tuple[int, str]]


def read_text(stream: BinaryIO, decimal: str | None, size: int = 0) -> Table:
    """The table in `stream`. Its `size` in bytes, if known, lets a huge one be refused early."""
    buffered = io.BufferedReader(stream, _HEAD_BYTES)  # type: ignore[type-var]
    # The sample must not end inside a character.
    sample = buffered.peek().rstrip(bytes(range(128, 256)))
    matches = from_bytes(sample, steps=1, chunk_size=1, threshold=10, cp_isolation=_ENCODINGS)
    text = io.TextIOWrapper(buffered, matches[0].encoding, errors="replace")
    try:
        first = text.readline().removeprefix("\ufeff")
        return _read_lines(enumerate(chain([first], text), 1), decimal, size)
    finally:
        text.detach()
        buffered.detach()


def _read_lines(lines: Lines, decimal: str | None, size: int) -> Table:
    head = dict(islice(lines, HEAD_ROWS))
    if any(line.lower().startswith("@attribute") for line in head.values()):
        return from_tsf(chain(head.items(), lines))
    starts = [found[0] for found in map(_SPACED_DATE.match, head.values()) if found]
    if 2 * sum(is_value(text) for text in starts if re.search("[A-Za-z]", text)) > len(head):
        lines = ((n, _SPACED_DATE.sub(r"\1-\2-\3", line)) for n, line in chain(head.items(), lines))
        head = dict(islice(lines, HEAD_ROWS))
    content = {n: line for n, line in head.items() if line.strip() and not _COMMENT.match(line)}
    separator = _find_separator(content, decimal)
    numbers = list(content)
    rows = [_split_line(line, separator) for line in content.values()]
    layout = find_layout(rows, numbers)
    above = _commented_header(head, numbers[0], separator, len(layout.names))
    if above and layout.start == 0:
        rows, numbers = [*above.values(), *rows], [*above, *numbers]
        layout = find_layout(rows, numbers)
    # A logger that restarts writes its header again.
    repeated = {head[n] for n in numbers[: layout.start]} if len(layout.names) > 1 else set()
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
    source = _DataLines(data, separator, width, blank_is_gap, repeated)
    frame = _parse(source, separator, layout.names, decimal or _NO_MARK)
    notes = [f"The format is {_FORMATS[separator]}.", *layout.notes]
    if source.headers:
        notes.append(f"Skipped {name_rows(source.headers)}, where the header comes again.")
    table = Table(frame, notes, decimal, separator == ";", layout.groups)
    drop_footer(table)
    return table


def _commented_header(
    head: dict[int, str], first: int, separator: str, width: int
) -> dict[int, Row]:
    """The names and units that NumPy, gnuplot and loggers write as comments above line `first`."""
    rows: dict[int, Row] = {}
    above = [number for number in range(first - 1, 0, -1) if head[number].strip("# \n")]
    for number in above[:2]:
        comment = head[number]
        cells = _split_line(_COMMENT.sub("", comment, count=1), separator)
        if len(cells) != width or re.search("```|:|sep=", comment):
            break
        rows = {number: cells, **rows}
    return rows


class _DataLines(io.TextIOBase):
    """The lines of data alone, for pandas; `numbers` records those passed on."""

    def __init__(
        self, lines: Lines, separator: str, width: int, blank_is_gap: bool, header: set[str]
    ) -> None:
        self.numbers = array("q")
        self.headers: list[int] = []
        self._lines, self._width, self._blank_is_gap = lines, width, blank_is_gap
        self._header = header
        self._spaced = separator == _SPACES

    def read(self, size: int | None = -1) -> str:
        # pandas copies whatever exceeds its request again on every call, so stay well under.
        kept, room = [], size // 8 if size and size > 0 else inf
        for number, line in self._lines:
            if line[:1] not in _NUMBER_STARTS and self._is_skipped(number, line):
                continue
            if self._spaced:
                self._check_cells(number, line)
            kept.append(line)
            self.numbers.append(number)
            if (room := room - len(line)) <= 0:
                break
        require_size(len(self.numbers), self._width)
        return "".join(kept)

    def _is_skipped(self, number: int, line: str) -> bool:
        if line in self._header:
            self.headers.append(number)
            return True
        return bool(_COMMENT.match(line)) or (line.isspace() and not self._blank_is_gap)

    def _check_cells(self, number: int, line: str) -> None:
        cells = line.split()
        values = len(cells) - (len(cells) > 1 and ":" in cells[1])
        if values > 1 and len(cells) < self._width and is_value(cells[0]):
            raise InputError(
                f"Row {number} has {len(cells)} of {self._width} fields, and spaces do not show "
                "which is missing. Write NaN in its place, or delete a row that holds no data."
            )


def _parse(source: _DataLines, separator: str, names: list[str], decimal: str) -> pd.DataFrame:
    try:
        with warnings.catch_warnings():
            # A column that mixes text and numbers is examined later, cell by cell.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                source,
                sep=r"\s+" if separator == _SPACES else separator,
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
    frame.index = pd.Index(np.asarray(source.numbers)[: len(frame)])
    return frame


def _too_many_fields(row: int, fields: int, width: int) -> InputError:
    return InputError(
        f"Row {row} has {fields} fields where the others have {width}. Correct it, or quote the "
        "cell that holds the separator."
    )


def _split_line(line: str, separator: str) -> Row:
    line = line.replace("\t", " ").strip() if separator == _SPACES else line.rstrip("\n")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _find_separator(lines: dict[int, str], decimal: str | None) -> str:
    """The separator of `lines`, which are keyed by their numbers."""
    texts = [row[0] for row in body([[line.strip(" \n")] for line in lines.values()])]
    shares = {}
    for separator in ("\t", ";", "|", ",", _SPACES):
        rows = [_split_line(text, separator) for text in texts]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            continue
        if separator not in (",", _SPACES):
            return separator
        # Commas and spaces also stand inside numbers and dates: see which leaves them whole.
        cells = [cell for row in rows for cell in row if cell]
        shares[separator] = sum(map(_is_whole_value, cells)) / max(1, len(cells))
    if not shares:
        # Most of the sample may be a stretch of gaps, where only the time is written.
        several = sum(
            len(line.split()) > 1 and is_value(line.split()[0]) for line in lines.values()
        )
        return _SPACES if 2 * several > len(lines) else _NONE
    separator = max(shares, key=shares.__getitem__)
    # Where the values leave it open, a header that holds only one of the two decides.
    header = next(iter(lines.values())).strip()
    if "," in shares and " " not in header and header.count(",") == texts[-1].count(","):
        separator = ","
    elif shares.get(_SPACES) == shares[separator] and "," not in header and ", " not in texts[-1]:
        same_width = len(_split_line(header, _SPACES)) == len(_split_line(texts[-1], _SPACES))
        separator = _SPACES if same_width else separator
    return _NONE if separator == "," and _is_one_column(lines, decimal) else separator


def _is_whole_value(cell: str) -> bool:
    # In 2024-01-31 18,5 the 18 is far more often the start of a number than an hour.
    return is_value(cell) and not re.fullmatch(r"\d\S{7,} \d{1,6}", cell)


def _is_one_column(lines: dict[int, str], decimal: str | None) -> bool:
    """Whether lines such as 12,5 hold one number with a decimal comma, not two whole ones."""
    lines = {n: line for n, line in lines.items() if line.strip().strip('"') not in MISSING}
    matches = {n: re.fullmatch(r"(-?\d+)(?:,(\d+))?\s*", line) for n, line in lines.items()}
    pairs = {number: match for number, match in matches.items() if match}
    if not pairs or len(pairs) < len(lines) - 5:
        return False
    first = next(iter(pairs))
    above = [line for number, line in lines.items() if number < first]
    if above and "," in above[-1]:
        return False
    if decimal:
        return decimal == ","
    wholes = [int(match[1]) for match in pairs.values()]
    steps = [later - earlier for earlier, later in pairwise(wholes)]
    if steps and mode(steps) and steps.count(mode(steps)) > 0.8 * len(steps):
        return False
    if above or any(re.fullmatch(r"0\d+|", match[2] or "") for match in pairs.values()):
        return True
    raise InputError(
        f"Row {first} is {quoted(lines[first].strip())}, which may be one number or two. "
        "Give --decimal , for one number, or --decimal . for two columns."
    )
