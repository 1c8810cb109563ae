"""Where the table starts among a file's first rows, what its header is, and where it ends."""

import re
from dataclasses import dataclass
from statistics import mode

import pandas as pd

from qkforecast.data.reading.across import is_header_of_times
from qkforecast.data.reading.dates import looks_like_time
from qkforecast.data.reading.numbers import MISSING, is_number
from qkforecast.data.reading.table import Table, joined_names, name_rows, require_size
from qkforecast.data.reading.time_names import is_time_name
from qkforecast.errors import InputError

HEAD_ROWS = 1000
Row = list[str]

_UNIT = re.compile(r"[(\[].*[)\]]|-|")
_FOOTER = re.compile(r"(grand )?(totals?|sum|summe|mean|average|source|notes?)\b.*", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """The data begin at place `start` among the rows given."""

    start: int
    names: list[str]
    groups: dict[str, tuple[str, ...]]
    notes: list[str]


def is_value(cell: str) -> bool:
    return is_number(cell) or looks_like_time(cell)


def _is_blank(cell: str) -> bool:
    return cell in MISSING or not any(map(str.isalnum, cell))


def body(rows: list[Row]) -> list[Row]:
    """A sample of the rows that lie past any title."""
    filled = [row for row in rows if any(row)]
    return filled[len(filled) // 2 :][-30:]


def find_layout(rows: list[Row], numbers: list[int]) -> Layout:
    """The layout of `rows` of stripped cells, which the user knows by `numbers`."""
    sample = body(rows)
    # Where spaces separate the fields, a row with a gap may hold its time alone.
    lengths = [len(row) for row in sample if len(row) > 1]
    width = mode(lengths) if 5 * len(lengths) > len(sample) else 1
    require_size(0, width)
    valued = [
        place
        for place in range(width)
        if 2 * sum(is_value(row[place]) for row in sample if place < len(row))
        > sum(not _is_blank(row[place]) for row in sample if place < len(row))
    ]
    if not valued:
        raise InputError(
            "There are no rows of numbers. Give a table with one row for each time, "
            "as text, Excel (.xlsx), Parquet or NPY."
        )

    def is_data(row: Row) -> bool:
        cells = [row[place] for place in valued if place < len(row) and not _is_blank(row[place])]
        if not cells:
            return any(row) and all(cell in MISSING - {"-", "?"} for cell in row)
        return is_value(cells[0]) and 2 * sum(map(is_value, cells)) >= len(cells)

    def shares_a_kind(row: Row) -> bool:
        pairs = (pair for other in sample for pair in zip(row, other, strict=False))
        return any(is_value(cell) and is_number(cell) == is_number(below) for cell, below in pairs)

    start = next((place for place, row in enumerate(rows) if is_data(row)), len(rows) - 1)
    if _is_numbering(rows[start], sample) and not any(map(any, rows[:start])):
        start += 1
    header = _header(rows[:start], width, valued)
    if (of_times := _header_of_times(rows, start, width)) is not None:
        header, start = of_times, len(rows) - 1
    levels, notes = {}, []
    if header is None:
        notes.append("There is no header.")
    else:
        # A first row with a bad cell is data all the same, and must not vanish as a title.
        start = next((p for p in range(header + 1, start) if shares_a_kind(rows[p])), start)
        # R and pandas leave the column of row labels without a name.
        unnamed = width - len(rows[header]) if any(row[-1] for row in sample) else 0
        levels = {
            header: [""] * unnamed + rows[header] + [""] * (width - len(rows[header]) - unnamed)
        }
        if of_times is None:
            levels = _with_other_levels(rows[:start], header, levels[header], valued)
    skipped = [numbers[place] for place in range(start) if place not in levels and any(rows[place])]
    if skipped:
        notes.append(f"Skipped {name_rows(skipped)} above the data.")
    return Layout(start, *joined_names([*levels.values()] or [[""] * width]), notes)


def _header_of_times(rows: list[Row], start: int, width: int) -> int | None:
    """The row near the `start` of the values that names times, as the next one does not."""
    places = range(max(0, start - 3), min(start + 20, len(rows) - 1))
    for place in (place for place in places if 2 * sum(map(bool, rows[place])) >= width):
        # Under a whole row of names, two numbers may look like years by chance.
        named_above = place > 0 and len({*rows[place - 1]} - {""}) == width
        if named_above and sum(map(is_value, rows[place])) == 2:
            break
        if is_header_of_times(rows[place]) and not is_header_of_times(rows[place + 1]):
            return place
        if place >= start:
            break
    return None


def _with_other_levels(
    rows: list[Row], header: int, names: Row, valued: list[int]
) -> dict[int, Row]:
    """The row `header`, and those beside it that tell apart or complete its `names`, by place."""
    levels = {header: list(names)}
    last = rows[-1]
    if header < len(rows) - 1 and _names_the_index(last, len(names)):
        # pandas writes the names of the levels where that of the index belongs.
        levels[header][0] = last[0]
    labelled = [place for place in valued if place or not is_time_name(levels[header][0])]

    def distinct(levels: dict[int, Row]) -> int:
        columns = [tuple(row[place] for row in levels.values()) for place in labelled]
        return len(set(filter(any, columns)))

    def spread(row: Row) -> Row:
        # A label over several columns stands in the first of them.
        return [row[0], *pd.Series([cell or None for cell in row[1:]]).ffill().fillna("")]

    for place in (header - 1, header + 1, header - 2, header + 2):
        if not 0 <= place < len(rows) or not 1 < len(rows[place]) <= len(names):
            continue
        cells = ["" if _UNIT.fullmatch(cell) else cell for cell in rows[place]]
        cells += [""] * (len(names) - len(cells))
        if not levels[header][0] and is_time_name(cells[0]):
            levels[header][0] = cells[0]
        joined = dict(sorted({**levels, place: ["", *cells[1:]]}.items()))
        joined = {p: row if p == max(joined) else spread(row) for p, row in joined.items()}
        if distinct(levels) < distinct(joined):
            levels = joined
    return levels


def _names_the_index(row: Row, width: int) -> bool:
    return len(row) == width > 1 and bool(row[0]) and not any(row[1:])


def _is_numbering(row: Row, sample: list[Row]) -> bool:
    """Whether `row` is the header 0, 1, 2… that pandas gives to columns without names."""
    labels = row[1:] if row[0] == "" else row
    if not labels or labels != [str(place) for place in range(len(labels))]:
        return False
    return row[0] == "" or len(row) > 2 or not any(other[-1].isdecimal() for other in sample)


def _header(rows: list[Row], width: int, valued: list[int]) -> int | None:
    """The likeliest of the last rows above the data, among which may be groups and units."""
    stacked = bool(rows) and _names_the_index(rows[-1], width)

    def merit(place: int) -> tuple[int, ...]:
        row = rows[place]
        return (
            not all(map(_UNIT.fullmatch, row)),
            len(row) <= width,
            not any(map(is_value, row)),
            sum(map(bool, row)) >= len(valued) - stacked,
            any(is_time_name(cell) and " " not in cell for cell in row),
            any(map(is_time_name, row)) and width > 1,
            len(set(row[1:]) - {""}),
            # Names come before units, and of the rows that pandas writes the quantity is first.
            -place if stacked or is_time_name(row[0]) else place,
        )

    def names_the_columns(row: Row) -> bool:
        if len(row) == width - 1 and width > 2:
            return all(row)
        return len(row) >= width and any(row[place] for place in valued[-1:] if place < len(row))

    places = [place for place, row in enumerate(rows) if names_the_columns(row)]
    return max(places[:-4:-1], key=merit, default=None)


def drop_footer(table: Table) -> None:
    """Drop the empty rows, totals and remarks below the data."""
    frame = table.frame
    skipped: list[int] = []
    filled = frame.notna().any(axis=1).to_numpy().nonzero()[0]
    end = 0
    for place in filled[::-1]:
        cells = [str(cell).strip() for cell in frame.iloc[place].dropna()]
        remark = frame.shape[1] > 1 and not any(map(is_value, cells))
        if len(skipped) == 20 or not (remark or _FOOTER.fullmatch(cells[0])):
            end = place + 1
            break
        skipped.append(frame.index[place])
    table.frame = frame.iloc[:end]
    if skipped:
        table.notes.append(f"Skipped {name_rows(skipped)} below the data.")
