"""Which columns tell the time or count the rows, and so are no channels."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qkforecast.arrays import Floats
from qkforecast.data.reading import dates
from qkforecast.data.reading.date_spellings import CLOCK, looks_like_time
from qkforecast.data.reading.numbers import MISSING, is_number, to_numbers
from qkforecast.data.reading.table import quoted
from qkforecast.data.series import column_places
from qkforecast.data.spec import ReadOptions
from qkforecast.errors import InputError

_DATE = {"date", "datetime", "timestamp", "stamp", "datum", "fecha", "ds"}
_YEAR = {"year", "yr", "jahr", "année", "annee", "año", "ano", "anno"}
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_CALENDAR = {*_PARTS, *_YEAR, "quarter", "week", "weekday", "doy"}
_COUNTER = {"index", "idx", "id", "row", "unnamed", "no", "nr", "n", "i", "#"}
_CLOCK = {"t", "time", "zeit", "temps", "tiempo", "step", "timestep", "sample", "epoch", "period"}
_TIME = _DATE | _CALENDAR | _CLOCK | {f"{part}s" for part in _PARTS}


@dataclass(frozen=True)
class TimeColumns:
    """`times` come from the columns `used`. `unused` are further times and counters."""

    times: pd.Index | None
    used: list[str]
    unused: list[str]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|#", re.sub(r"[(\[（].*", "", name).lower())


def is_time_name(name: str) -> bool:
    return bool(_TIME.intersection(_words(name)))


def sample_cells(column: pd.Series) -> list[str]:
    """Up to 100 filled cells from all over the column, as text."""
    filled = column.dropna()
    cells = (str(cell).strip() for cell in filled.iloc[:: len(filled) // 100 + 1])
    return [cell for cell in cells if cell not in MISSING]


def find_time(frame: pd.DataFrame, options: ReadOptions, mark: str) -> TimeColumns:
    """The table's times, from the column named in `options` or else from the likeliest."""
    ranks = {name: _rank(name, frame[name], place, mark) for place, name in enumerate(frame)}
    found = sorted((name for name in ranks if ranks[name]), key=lambda name: -ranks[name])
    # Without a telling name, a straight line is a time only if nothing better tells the time,
    # and something else is left to forecast.
    found = [n for n in found if ranks[n] > 1 or (n == found[0] and len(ranks) > 1)]
    parts = _date_parts(frame, found)
    if options.time and options.time.lower() == "none":
        used = []
    elif options.time:
        used = [frame.columns[column_places([options.time], list(frame))[0]]]
    elif found and ranks[found[0]] == 6:
        clocks = [name for name in found if ranks[name] == 5]
        hours = [name for name in found if _words(name) == ["hour"]]
        split_up = bool(frame[found[0]].duplicated().any())
        used = [found[0], *(clocks + hours)[:split_up]]
    else:
        used = list(parts.values()) or [name for name in found if ranks[name] != 2][:1]
    within_year = [] if parts or len(used) != 1 else _within_year(frame, used[0])
    used += within_year
    unused = [name for name in found if name not in used]
    if not used:
        return TimeColumns(None, used, unused)

    for name in used:
        if frame[name].hasnans:
            raise _bad_time(frame[name], int(frame[name].isna().argmax()))
    first = frame[used[0]]
    if used == list(parts.values()):
        numbers = {part: _numbers(frame[name], mark) for part, name in parts.items()}
        unused += [
            name
            for name in frame.columns.difference([*used, *unused])
            if _is_decimal_year(frame[name], numbers["year"], mark)
        ]
        return TimeColumns(dates.from_parts(numbers, frame.index), used, unused)
    if within_year:
        letter = {"quarter": "Q", "week": "W"}.get(" ".join(_words(used[1])), "")
        year, part = (frame[name].astype(str).str.removesuffix(".0") for name in used)
        texts = year + f" {letter}" + part.str.removeprefix(letter)
        return TimeColumns(dates.to_times(texts.rename(used[1]), "ymd"), used, unused)
    if ranks[used[0]] not in (5, 6):
        named_date = bool(_DATE.intersection(_words(used[0])))
        return TimeColumns(dates.from_numbers(_numbers(first, mark), named_date), used, unused)
    if len(used) == 2:
        clock = frame[used[1]].astype(str) + ("" if ranks[used[1]] == 5 else ":00")
        first = (first.astype(str).str.replace(CLOCK, "", regex=True) + " " + clock).rename(used[0])
    return TimeColumns(dates.to_times(first, options.date_order), used, unused)


def _rank(name: str, column: pd.Series, place: int, mark: str) -> int:
    """6 for dates, 5 for clock times, 4 for a named time, 3 for a counter, 2 for a calendar
    field or label that cannot order the rows, 1 for a straight line, and 0 for the rest."""
    if column.dtype.kind == "M":
        return 6
    if column.dtype.kind not in "fiu":
        cells = sample_cells(column)
        if 2 * sum(looks_like_time(cell) and not is_number(cell) for cell in cells) > len(cells):
            return 5 if all(re.fullmatch(CLOCK, cell) for cell in cells) else 6
        if 2 * sum(map(is_number, cells)) <= len(cells):
            return 0
    numbers = to_numbers(column.iloc[:5000], mark)[0]
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < 2:
        return 0
    words, distances = _words(name), np.diff(numbers)
    whole_name, usual = " ".join(words), np.median(distances)

    def even(tolerance: float) -> bool:
        return bool(usual and np.mean(np.abs(distances - usual) <= tolerance * abs(usual)) > 0.8)

    one_way = max(np.mean(distances >= 0), np.mean(distances <= 0)) > 0.98 and distances.any()
    whole = (numbers == numbers.round()).all()
    if whole_name in _CALENDAR - _YEAR and whole and not (one_way and usual):
        return 2
    if whole_name in _DATE | _YEAR or (one_way and whole_name in _TIME):
        return 4
    # "Sales per day" and "response time" are channels, however they grow.
    if _TIME.intersection(words) and one_way and even(0.2):
        return 4
    years = name == "column1" and numbers.min() > 1500 and numbers.max() < 2200
    if years and whole and one_way and np.abs(distances).max() == 1:
        return 4
    if whole and abs(usual) == 1 and one_way and even(0):
        counter = place == 0 or whole_name in (*_COUNTER, "column")
        return 4 if numbers.min() > 1000 else 3 if counter else 1
    labels = whole_name in ("index", "idx", "id", "unnamed") or (
        name == "column1" and np.ptp(numbers) < len(column)
    )
    if labels and whole and len({*numbers}) == len(numbers):
        return 2
    return int(one_way and even(0.12 if name == "column1" else 1e-6))


def _date_parts(frame: pd.DataFrame, found: list[str]) -> dict[str, str]:
    """The columns for year, month and so on, as far as they go; none without a month."""
    named = {" ".join(_words(name)): name for name in found}
    if not named.keys() >= {"year", "month"}:
        return _unnamed_parts(frame.iloc[:5000, :4])
    last = next((place for place, part in enumerate(_PARTS) if part not in named), None)
    return {part: named[part] for part in _PARTS[:last]}


def _unnamed_parts(start: pd.DataFrame) -> dict[str, str]:
    """A first column of years, a second of months, and as many more as tell the rows apart."""
    for count in range(2, start.shape[1] + 1):
        parts = start.iloc[:, :count]
        if any(kind.kind not in "fi" for kind in parts.dtypes):
            break
        numbers = parts.to_numpy(np.float64)
        lowest, highest = np.array([[1000, 1, 1, 0], [9999, 12, 31, 24]])[:, :count]
        if (numbers != numbers.round().clip(lowest, highest)).any():
            break
        steps = np.diff(12 * numbers[:, 0] + numbers[:, 1])
        if np.mean(np.abs(steps) <= 1) < 0.8:
            break
        if np.median(np.abs(np.diff(numbers, axis=0)).sum(axis=1)):
            # A second column that stops short of 12 may count quarters.
            monthly = count > 2 or len({*numbers[:, 1]}) == 12
            return dict(zip(_PARTS, parts, strict=False)) if monthly else {}
    return {}


def _is_decimal_year(column: pd.Series, years: Floats, mark: str) -> bool:
    return bool((np.abs(to_numbers(column.iloc[:5000], mark)[0] - years[:5000] - 0.5) < 0.6).all())


def _within_year(frame: pd.DataFrame, time: str) -> list[str]:
    """The column of month names, quarters or weeks that tells the rows of one year apart."""
    if not _YEAR.intersection(_words(time)) or frame[time].is_unique:
        return []
    return [name for name in frame if _words(name) in (["month"], ["quarter"], ["week"])][:1]


def _numbers(column: pd.Series, mark: str) -> Floats:
    numbers = to_numbers(column, mark)[0]
    if not np.isfinite(numbers).all():
        raise _bad_time(column, int(np.isfinite(numbers).argmin()))
    return numbers


def _bad_time(column: pd.Series, place: int) -> InputError:
    cell = column.iloc[place]
    return InputError(
        f"Row {column.index[place]} has {'nothing' if pd.isna(cell) else quoted(cell)} in the "
        f"time column {column.name!r}. Give its time, or delete the row."
    )
