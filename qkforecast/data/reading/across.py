"""Tables whose time runs across the columns, stacked into long format."""

import re
import shlex
from collections.abc import Iterable, Mapping
from itertools import product
from statistics import mode
from typing import TypeVar

import numpy as np
import pandas as pd

from qkforecast.arrays import Floats
from qkforecast.data.reading import dates
from qkforecast.data.reading.date_numbers import is_packed
from qkforecast.data.reading.members import could_be_id, members_by, named_ids, smallest_key
from qkforecast.data.reading.numbers import holds_numbers, is_number
from qkforecast.data.reading.table import Table, column_names, name_words, some_names
from qkforecast.data.reading.time_column import (
    Role,
    role_of,
    spells_time,
)
from qkforecast.data.reading.time_names import CLOCK_WORDS, STEP_WORDS, is_time_name, part_of_time
from qkforecast.data.spec import ReadOptions
from qkforecast.errors import InputError

Across = Mapping[str, int | str]
"""The time, or the part of one, that each of some columns stands for."""
_Time = TypeVar("_Time")

_FEWEST_TIMES, _FEWEST_NUMBERED = 3, 12
_YEAR = re.compile(r"(\D*)((?:1[5-9]|2[01])\d\d)(?:\.0)?(?:\s*[\[(].*|\s*[a-z*]{1,2})?")
_STEP_WORDS = CLOCK_WORDS | STEP_WORDS - {"sample"} | {"d", "day", "week"}
_NUMBERED = re.compile(r"(\D*)(\d{1,14})")


class _Header:
    """The columns whose names are `times`, `clocks` or `months`, or `counts` after one `word`."""

    def __init__(self, names: list[str]) -> None:
        def enough(columns: Mapping[str, _Time]) -> Mapping[str, _Time]:
            return columns if len(columns) >= _FEWEST_TIMES else {}

        def numbered(pattern: re.Pattern[str]) -> dict[str, int]:
            found = [match for match in map(pattern.fullmatch, names) if match]
            prefix = mode(match[1] for match in found) if found else None
            return {match[0]: int(match[2]) for match in found if match[1] == prefix}

        counts = numbered(_NUMBERED)
        numbers = np.array([*counts.values()], float)
        dated = enough({name: name for name in names if dates.looks_like_time(name)})
        packed = counts if is_packed(numbers) else {}
        years = counts if _are_years(numbers) else {}
        self.times: Across = max(enough(numbered(_YEAR)), years, packed, dated, key=len)
        self.clocks = enough({name: name for name in dated if dates.is_clock(name)})
        self.months = enough({name: n for name in names if (n := dates.month_number(name))})
        self.counts = enough(counts) if (np.diff(numbers) == 1).all() else {}
        self.word = "".join(name_words(next(iter(self.counts), "")))


def _are_years(numbers: Floats) -> bool:
    steps = np.diff(numbers)
    one_way = len({*np.sign(steps)}) == 1 and np.median(np.abs(steps)) in (1, 2, 5, 10)
    return bool(one_way and numbers.min() >= 1500 and numbers.max() < 2200)


def is_header_of_times(cells: list[str]) -> bool:
    """Whether a row that seems to hold values names times: years, dates, or 1, 2, 3…"""
    filled = [cell for cell in cells if cell]
    numbers = np.array([float(cell) for cell in filled if re.fullmatch(r"\d{1,8}(\.0)?", cell)])
    if len(numbers) >= max(2, len(filled) / 3):
        named = not is_number(filled[0]) and not dates.looks_like_time(filled[0])
        if _are_years(numbers):
            return named or (is_number(filled[0]) and len(numbers) >= _FEWEST_TIMES)
        steps = np.diff(numbers)
        if named and len(numbers) > 3 and (steps > 0).all() and np.median(steps) == 1:
            return bool(numbers[0] <= 1 or numbers[0] > 150_000)
    timely = {cell for cell in filled[-40:] if not is_number(cell) and dates.looks_like_time(cell)}
    return len(timely) >= max(_FEWEST_TIMES + 1, len(filled[-40:]) / 2)


def stacked(table: Table, options: ReadOptions, mark: str) -> Table | None:
    """The table with one row for each cell, if its header names times or parts of them."""
    frame = table.frame
    if options.time and options.time.lower() == "none":
        return None
    # Columns that are asked for by their own names are channels.
    if options.columns and not frame.columns.intersection(options.columns).empty:
        return None
    part, across = _times_across(frame, options, mark)
    if not across:
        return None
    others = [name for name in frame if name not in across]
    given = named_ids(frame, options.id)
    timely = [name for name in others if _tells_time(frame[name], mark)]
    labels = [name for name in others if name in given or could_be_id(frame[name])]
    ids = given
    if part == "time":
        # Rows for the months of years across are one series, not twelve.
        timely = [name for name in others if _is_within_year(frame[name])]
        labels = [name for name in labels if name not in timely]
        if not timely and not given:
            frame, ids = _with_row_names(frame, others, labels)
        if all(isinstance(time, int) and 1500 <= time < 2200 for time in across.values()):
            part = "year"
        frame = _wanted_rows(frame, ids, options.columns)
    kept = list(dict.fromkeys([*ids, *labels, *timely]))
    time, value = column_names([*kept, part, "value"])[-2:]
    rows = np.arange(len(frame)).repeat(len(across))
    long = frame[kept].iloc[rows]
    if timely == ["column1"] and part == "month":
        long = long.rename(columns={"column1": "year"})
    cells = {time: np.tile([*across.values()], len(frame)), value: frame[[*across]].values.ravel()}
    notes = [*table.notes, f"Time runs across the columns {some_names([*across])}."]
    if dropped := [name for name in others if name not in kept and frame[name].notna().any()]:
        notes.append(f"Ignored beside them: {some_names(dropped)}.")
    return Table(long.assign(**cells), notes, mark, ids=ids, stacked=True)


def _with_row_names(
    frame: pd.DataFrame, others: list[str], labels: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The table and its columns that name each row: some `labels`, else text among `others`."""
    if key := smallest_key(frame[labels], np.zeros(len(frame), np.intp), 0):
        return frame, key
    # A province, say, is named only in the countries that have several.
    texts = [n for n in others if frame[n].dtype.kind == "O" and not holds_numbers(frame[n])]
    frame = frame.fillna(dict.fromkeys(texts, ""))
    if texts and not frame.duplicated(texts).any():
        return frame, texts
    return frame.assign(row=[f"row {row}" for row in frame.index]), ["row"]


def _times_across(frame: pd.DataFrame, options: ReadOptions, mark: str) -> tuple[str, Across]:
    """What the header names ("time", "month", "hour"…), and that for each of its columns."""
    first = frame.iloc[:, 0]
    header = _Header(list(frame)[0 if holds_numbers(first) else 1 :])
    if not (header.times or header.months or header.counts):
        return "", {}
    named = {*header.times, *header.months, *(header.counts if header.word != "column" else ())}
    rest = [frame[name] for name in frame.columns.difference(list(named), sort=False)[:20]]
    timely = [column for column in rest if _tells_time(column, mark)]
    if header.times and all(map(_is_within_year, timely)):
        return "time", header.times
    if timely:
        return _parts_across(header, timely, mark)
    unread = any(map(spells_time, rest))
    if header.months and not unread and not holds_numbers(first):
        return "time", _counted(header.months)
    if len(header.months) == 12:
        raise InputError(
            "The months run across the columns, but no column gives their calendar year. Give "
            "one named Year, or name the months to take as channels with --columns."
        )
    return "time", {} if unread else _steps_across(frame, header, options)


def _steps_across(frame: pd.DataFrame, header: _Header, options: ReadOptions) -> Across:
    """The numbered columns, if each line is a series that its first cell names."""
    first = frame.iloc[:, 0]
    timed = bool(header.counts) and header.word in _STEP_WORDS
    if timed and named_ids(frame, options.id):
        return _counted(header.counts)
    # A number in the first column may as well count the rows.
    numbered = holds_numbers(first)
    if (numbered and (options.time or not timed or not could_be_id(first))) or not first.is_unique:
        return {}
    # There are more values in a line than there are lines, or lines end early.
    ended = frame[[*header.counts]].isna().to_numpy()
    ragged = len({*ended.sum(axis=1)}) > 2 and (ended[:, 1:] >= ended[:, :-1]).all()
    wide = len(header.counts) >= max(_FEWEST_NUMBERED, 0 if ragged else len(frame))
    if wide or header.word in ("day", "week") or (header.word == "d" and not numbered):
        return _counted(header.counts)
    if timed and len(header.counts) >= _FEWEST_NUMBERED and not options.id:
        raise InputError(
            f"The columns {some_names([*header.counts])} may be times or channels. Give --id "
            f"{shlex.quote(str(first.name))} if each row is a series, or --time none if each "
            "column is one."
        )
    return {}


def _parts_across(header: _Header, timely: list[pd.Series], mark: str) -> tuple[str, Across]:
    """The parts that the header names of each row's year, month or day, told by `timely`."""
    parts = {part_of_time(str(column.name)) for column in timely}
    counted = len(header.counts), header.word
    if "day" in parts or any(role_of(column, 0, mark) == Role.DATE for column in timely):
        if header.clocks:
            return "clock", header.clocks
        hourly = counted in product([24], ("", "h", "he", "hr", "hour"))
        return "hour", header.counts if hourly else {}
    if not any(map(_holds_years, timely)):
        return "", {}
    if parts & {"month", "quarter", "week"}:
        return "day", header.counts if counted in product([31], ("", "d", "day", "value")) else {}
    if len({*np.sign(np.diff([*header.months.values()]))}) > 1:
        raise InputError(
            f"The months run across the columns from {next(iter(header.months))!r} into another "
            "year, so their years are open. Give one row for each month, or take one month of "
            "every year with --columns."
        )
    # Climate indices come as a year and twelve values, without a header.
    if counted in [(13, "column"), *product([12], ("", "m", "month"))]:
        return "month", _counted([*header.counts][-12:])
    if counted in product([4], ("q", "qtr", "quarter")):
        return "quarter", header.counts
    return "month", header.months


def _counted(names: Iterable[str]) -> Across:
    return {name: place for place, name in enumerate(names, 1)}


def _tells_time(column: pd.Series, mark: str) -> bool:
    role, name = role_of(column, 0, mark), str(column.name)
    if role >= Role.CLOCK:
        cells = column.dropna()
        return bool(len(cells) and (cells != cells.iloc[0]).any())
    named = is_time_name(name) and (role > Role.NONE or bool(part_of_time(name)))
    return named or (role == Role.NUMBER and _holds_years(column)) or _is_within_year(column)


def _holds_years(column: pd.Series) -> bool:
    if part_of_time(str(column.name)) == "year":
        return True
    return column.dtype.kind in "fiu" and bool(column.between(1500, 2200).all())


def _is_within_year(column: pd.Series) -> bool:
    """Whether the column holds the months or quarters of any year."""
    cells = [str(cell) for cell in column.dropna().unique()[:20]]
    if part_of_time(str(column.name)) in ("month", "quarter", "week"):
        return not any(map(dates.is_date, cells))
    named = [dates.month_number(cell) or re.fullmatch("Q[1-4]", cell) for cell in cells]
    return len(cells) > 1 and all(named)


def _wanted_rows(
    frame: pd.DataFrame, ids: list[str], wanted: tuple[str, ...] | None
) -> pd.DataFrame:
    """The rows of the series that are asked for, so that no others need be stacked."""
    if not ids or not wanted:
        return frame
    members = members_by(frame, ids)
    names = {name.casefold() for name in wanted}
    known = [{text.casefold() for text in (*label, " ".join(label))} for label in members.labels]
    if not names <= set().union(*known):
        return frame
    return frame[np.array([bool(names & spellings) for spellings in known])[members.codes]]
