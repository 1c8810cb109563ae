"""Dates as numbers: split over several columns, packed into one, or counted from an epoch."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from qkforecast.arrays import Floats
from qkforecast.data.calendars import DAY
from qkforecast.data.reading.dates import to_dates, to_durations

RANGES = {
    "year": (0, 9999),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day of year": (1, 366),
    "day": (1, 31),
    "hour": (0, 24),
    "minute": (0, 59),
    "second": (0, 60),
}
_LETTERS = dict(zip("YqmwjdHMS", RANGES, strict=True))
_YEAR_FIRST = ("YYYYmmddHHMMSS", "YYYYmmddHHMM", "YYYYmmddHH", "YYYYmmdd")
# Plain counts may look like these, so they are taken only where they give more even steps.
_OTHER_LAYOUTS = {
    "ymd": ("YYYYww", "YYYYjjj", "YYYYq", "YYYYjjjHH", "YYmmdd", "YYmmddHH", "YYmmddHHMM", "YYmm"),
    "dmy": ("ddmmYYYY", "ddmmYY", "ddmmYYYYHHMM"),
    "mdy": ("mmddYYYY", "mmddYY", "mmddYYYYHHMM", "mmYYYY"),
}
_SAMPLE = 2000


def from_parts(parts: dict[str, Floats]) -> pd.DatetimeIndex:
    """Dates from a year and further parts, named as in `RANGES`. An impossible one is NaT."""
    valid = (parts["year"] >= 1000) | (parts["year"].max() < 100)
    for part, numbers in parts.items():
        valid &= (numbers >= RANGES[part][0]) & (numbers <= RANGES[part][1])
        valid &= (numbers == numbers.round()) | (part in ("hour", "minute", "second"))
    whole = {part: np.where(valid, numbers, 1).astype(np.int64) for part, numbers in parts.items()}
    month = 3 * whole["quarter"] - 2 if "quarter" in whole else whole.get("month", 1)
    if "week" in whole:
        fourth = to_dates(whole["year"], 1, 4)
        dates = fourth + pd.Index(7 * (whole["week"] - 1) - fourth.day_of_week) * DAY
        valid &= (dates + 3 * DAY).year == fourth.year
    else:
        dates = to_dates(whole["year"], month, whole.get("day", whole.get("day of year", 1)))
        valid &= dates.day == whole["day"] if "day" in whole else True
        valid &= dates.day_of_year == whole["day of year"] if "day of year" in whole else True
    for part, seconds in (("hour", 3600), ("minute", 60), ("second", 1)):
        if part in parts:
            dates += to_durations(np.where(valid, parts[part], 0) * seconds)
    return dates.where(valid)


def is_packed(numbers: Floats) -> bool:
    """Whether the numbers spell dates so plainly that their column's name does not matter."""
    numbers = numbers[:_SAMPLE]
    if not len(numbers) or numbers.max() < 10**4 or len(distinct := np.unique(numbers)) < 4:
        return False
    months = _unpacked(distinct, "YYYYmm")
    return any(_unpacked(distinct, layout) is not None for layout in _YEAR_FIRST) or (
        months is not None and len(distinct) > 12 and _evenness(months) > 0.8
    )


def from_numbers(numbers: Floats, named_date: bool, order: str | None) -> pd.Index:
    """The dates that numbers spell (20240131, Unix time, a spreadsheet's days), or the numbers."""
    for layout in _YEAR_FIRST:
        if (dates := _unpacked(numbers, layout)) is not None:
            return dates
    readings = _readings(numbers, named_date, order)
    best = next(readings)
    evenness = _evenness(best)
    for reading in readings if evenness < 1 else ():
        if _evenness(reading) > evenness:
            best, evenness = reading, _evenness(reading)
    return best


def _readings(numbers: Floats, named_date: bool, order: str | None) -> Iterator[pd.Index]:
    """What the numbers may mean, the likeliest first."""
    low, high = numbers.min(), numbers.max()
    whole = bool((numbers == numbers.round()).all()) and high < 2**53
    epoch = [unit for unit in (1, 1e3, 1e6, 1e9) if low >= 1e8 * unit and high < 5e9 * unit]
    if (months := _unpacked(numbers, "YYYYmm")) is not None:
        yield months
    elif epoch:
        yield pd.DatetimeIndex((numbers * (1e6 / epoch[0])).round().astype("datetime64[us]"))
    elif low > 3000 and high < 80_000 and (named_date or _steps_are_parts_of_days(numbers)):
        yield pd.Timestamp("1899-12-30") + to_durations(np.round(numbers * 86_400))
    else:
        yield pd.Index(numbers.astype(np.int64) if whole else numbers)
    layouts = [name for each in _OTHER_LAYOUTS for name in _OTHER_LAYOUTS[order or each]]
    tries = [(numbers, name) for name in dict.fromkeys(layouts) if named_date or "YYYY" in name]
    if not whole:
        # 2020.01 is January, and 2020.1 October or the first quarter.
        tries = [((numbers * 100).round(6), "YYYYmm"), ((numbers * 10).round(6), "YYYYq")]
    for packed, layout in tries:
        if (dates := _unpacked(packed, layout)) is not None:
            yield dates


def _steps_are_parts_of_days(numbers: Floats) -> bool:
    """Whether the step is one such as 0.041667, which is round only as a part of a day."""
    steps = np.diff(np.unique(numbers[:_SAMPLE]))
    minutes = 1440 * np.median(steps) if len(steps) else 0
    return bool(np.isclose(minutes, (1, 5, 10, 15, 30, 60), rtol=0.02).any())


def _unpacked(numbers: Floats, layout: str) -> pd.DatetimeIndex | None:
    """The dates whose digits stand as in `layout`, if every number is one."""
    if numbers.min() < 0 or not 10 ** (len(layout) - 2) <= numbers.max() < 10 ** len(layout):
        return None
    if (numbers % 1).any():
        return None
    digits = numbers.astype(np.int64)
    parts = {
        _LETTERS[run[1]]: digits // 10 ** (len(layout) - run.end()) % 10 ** len(run[0]) * 1.0
        for run in re.finditer(r"(.)\1*", layout)
    }
    if "YYYY" in layout and not 1700 <= parts["year"].min() <= parts["year"].max() < 2200:
        return None
    dates = from_parts(parts)
    return None if dates.hasnans else dates


def _evenness(times: pd.Index) -> float:
    """The share of the distances that are about the usual one, as months are."""
    distances = np.diff(times.unique().sort_values().to_numpy()).astype(np.float64)
    return float(np.isclose(distances, np.median(distances), 0.12).mean()) if len(distances) else 1


def times_of_day(numbers: Floats) -> pd.TimedeltaIndex | None:
    """The times of day that numbers give, such as 9.5, 930 or the 20th half hour; if they do."""
    codes, distinct = pd.factorize(numbers, sort=True)
    last = distinct[-1]
    # A fraction of a day, hours, 930, 9.30, 93000, the nth part of the day, minutes and seconds
    readings = [86_400 * distinct] if last < 1 else []
    readings.append(3600 * distinct)
    for digits in (100 * distinct, 10_000 * distinct, distinct):
        hour, minute, second = digits.round() // 10_000, digits.round() // 100 % 100, digits % 100
        if minute.max() < 60 and second.round().max() % 100 < 60:
            readings.append(3600 * hour + 60 * minute + second.round() % 100)
    if len(distinct) in (48, 96, 144, 288):
        readings.append(86_400 / len(distinct) * (distinct - distinct[0]))
    readings += [60 * distinct, distinct]
    within = [each.round() for each in readings if each.min() >= 0 and each.max() <= 86_400]
    if not within:
        return None
    seconds = max(within, key=lambda each: _evenness(pd.Index([*each, each[0] + 86_400])))
    return to_durations(seconds)[codes]
