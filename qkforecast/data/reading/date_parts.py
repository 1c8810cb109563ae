"""A time that is spread over several columns: which they are, and the time that they make."""

import re

import numpy as np
import pandas as pd

from qkforecast.arrays import Floats
from qkforecast.data.reading import dates
from qkforecast.data.reading.date_numbers import (
    RANGES,
    times_of_day,
)
from qkforecast.data.reading.numbers import sample_cells, to_numbers
from qkforecast.data.reading.table import name_words
from qkforecast.data.reading.time_names import (
    CLOCK_WORDS,
    PART_NAMES,
    SHORT_NAMES,
    YEAR_WORDS,
    joined_words,
)

SAMPLE_ROWS = 5000


def with_colons(clocks: pd.Series) -> pd.Series:
    """Times of day such as 18.00.00 or 18h, which only their whole column tells from dates."""
    texts = clocks.astype(str).str.strip().str.replace(r"^(\d+)h$", r"\1:00", regex=True)
    texts = texts.str.replace(r"^(\d+:\d\d)\s*[-–]\s*\d+:\d\d$", r"\1", regex=True)
    texts = texts.str.replace(r"^(\d+)\.(\d\d)\.", r"\1:\2:", regex=True)
    return texts.str.replace(r"^(\d+)h", r"\1:", regex=True)


def with_time_of_day(
    days: pd.DatetimeIndex, others: pd.DataFrame, clocks: list[str], mark: str
) -> tuple[pd.Index, list[str]]:
    """`days` with the time of day from `others`, if that tells their rows apart; its columns.

    Args:
        clocks: The columns among `others` that are written as times of day.
    """
    if days.hasnans or (days != days.normalize()).any():
        return days, []
    names = CLOCK_WORDS.union(PART_NAMES["hour"], SHORT_NAMES["hour"] - {"h"}) - {"t"}
    timely = [name for name in others if names.intersection(name_words(name))]
    for name in [*clocks, *timely]:
        column, used = others[name], [name]
        if name in clocks:
            dates.require_times(column, column.notna().to_numpy())
            codes, cells = pd.factorize(column)
            rows = column.index[np.unique(codes, return_index=True)[1]]
            moments = dates.to_times(
                "2000-01-01 " + with_colons(pd.Series(cells, rows, name=name)), None
            )
            clock = (moments.tz_localize(None) - pd.Timestamp("2000-01-01"))[codes]
        else:
            numbers = to_numbers(column, ".")[0]
            numbers = numbers if np.isfinite(numbers).all() else to_numbers(column, mark)[0]
            # A measurement such as "run time" has other values every day.
            cycles = len(np.unique(numbers)) < 0.7 * len(days) or joined_words(name) in names
            if not np.isfinite(numbers).all() or not cycles:
                continue
            if (clock := times_of_day(numbers)) is None:
                continue
            for part, seconds in (("minute", 60), ("second", 1)):
                if finer := _find_part(others.iloc[:SAMPLE_ROWS], part, used, mark):
                    amounts = every_number(others[finer], mark)
                    clock, used = clock + dates.to_durations(seconds * amounts), [*used, finer]
        if (days + clock).nunique() > days.nunique():
            return days + clock, used
    return days, []


def find_parts(head: pd.DataFrame, mark: str) -> dict[str, str]:
    """The columns for the year and its finer parts, as far as they go; none for a year alone."""
    years = [name for name in head if joined_words(name) in YEAR_WORDS | SHORT_NAMES["year"]]
    years = [name for name in years if _holds_part(head[name], "year", mark)]
    if not years:
        return _unnamed_parts(head.iloc[:, :5])
    year = max(years, key=lambda name: joined_words(name) in YEAR_WORDS)
    chains = []
    for chain in (
        ("month", "day", "hour", "minute", "second"),
        ("day of year", "hour", "minute", "second"),
        ("week",),
        ("quarter",),
    ):
        parts = {"year": year}
        for part in chain:
            if not (name := _find_part(head, part, list(parts.values()), mark)):
                break
            parts[part] = name
        chains.append(parts)
    best = max(chains, key=lambda parts: len(head[list(parts.values())].drop_duplicates()))
    # With an hour such as 930, or none that fits, the time of day is added later.
    return best if len(best) > 1 else {}


def _find_part(head: pd.DataFrame, part: str, known: list[str], mark: str) -> str | None:
    """The column that holds `part`, where the columns `known` hold the coarser ones."""
    places = [head.columns.get_loc(name) for name in known]
    names = PART_NAMES[part] | (PART_NAMES["day"] if part == "day of year" else set())
    for place, name in enumerate(head):
        if name in known:
            continue
        beside = place - 1 in places or (place + 1 in places and part in ("month", "day"))
        named = joined_words(name) in names or (beside and joined_words(name) in SHORT_NAMES[part])
        if head[name].dtype.kind not in "fiu" and part in ("month", "quarter"):
            cells = sample_cells(head[name])
            spelled = dates.month_number if part == "month" else re.compile("Q[1-4]").fullmatch
            if cells and all(map(spelled, cells)):
                return name
        if named and _holds_part(head[name], part, mark):
            return name
    return None


def _holds_part(column: pd.Series, part: str, mark: str) -> bool:
    numbers, name = _part_numbers(column.dropna(), mark), joined_words(str(column.name))
    low, high = (1000, 2200) if name == "y" else RANGES[part]
    fits = (
        (numbers >= low) & (numbers <= high) & ((numbers == numbers.round()) | (part == "second"))
    )
    if not len(numbers) or fits.mean() < 0.9:
        return False
    if part == "day of year":
        return name not in PART_NAMES["day"] or numbers.max() > 31
    if name in PART_NAMES[part] or part == "year":
        return True
    # Unlike millimetres or kilowatts, a part of a date mostly stays or moves by one step.
    moves = np.diff(numbers)
    moves = moves[moves != 0]
    if part == "month" and name == "period" and numbers.max() <= 4:
        return False
    return not len(moves) or bool(np.mean(moves == np.median(moves)) >= 0.5 and np.median(moves))


def _part_numbers(column: pd.Series, mark: str) -> Floats:
    """A part of a date as numbers, also from 'March', 'M03' or 'Q1'."""
    if column.dtype.kind in "fiu":
        return to_numbers(column, mark)[0]
    codes, cells = pd.factorize(column)
    texts = [str(dates.month_number(str(cell)) or cell).strip().lstrip("MQWH") for cell in cells]
    return np.append(to_numbers(pd.Series(texts, dtype=object), mark)[0], np.nan)[codes]


def every_number(column: pd.Series, mark: str) -> Floats:
    numbers = _part_numbers(column, mark)
    dates.require_times(column, np.isfinite(numbers))
    return numbers


def _unnamed_parts(start: pd.DataFrame) -> dict[str, str]:
    """A first column of years, a second of months, and as many more as tell the rows apart."""
    order = ("year", "month", "day", "hour", "minute")
    for count in range(2, start.shape[1] + 1):
        parts = start.iloc[:, :count]
        if any(kind.kind not in "fi" for kind in parts.dtypes):
            break
        numbers = parts.to_numpy(np.float64, na_value=np.nan)
        lowest, highest = np.array([(1000, 9999), *(RANGES[part] for part in order[1:count])]).T
        if (numbers != numbers.round().clip(lowest, highest)).any():
            break
        steps = np.diff(12 * numbers[:, 0] + numbers[:, 1])
        if np.mean(np.abs(steps) <= 1) < 0.8:
            break
        if np.diff(numbers, axis=0).any(axis=1).mean() > 0.6:
            # A second column that stops short of 12 may count quarters.
            monthly = count > 2 or len({*numbers[:, 1]}) == 12
            return dict(zip(order, parts, strict=False)) if monthly else {}
    return {}


def is_decimal_year(column: pd.Series, years: Floats, mark: str) -> bool:
    numbers = to_numbers(column.iloc[:SAMPLE_ROWS], mark)[0]
    return bool(
        years.min() > 100 and (np.abs(numbers - years[:SAMPLE_ROWS] - 0.5) < 0.6).mean() > 0.9
    )
