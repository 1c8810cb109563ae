"""Which columns tell the time or count the rows, and so are no channels."""

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from qkforecast.arrays import Floats
from qkforecast.data.reading import dates
from qkforecast.data.reading.date_numbers import (
    RANGES,
    from_numbers,
    from_parts,
    is_packed,
)
from qkforecast.data.reading.date_parts import (
    SAMPLE_ROWS,
    every_number,
    find_parts,
    is_decimal_year,
    with_colons,
    with_time_of_day,
)
from qkforecast.data.reading.numbers import holds_numbers, sample_cells, to_numbers
from qkforecast.data.reading.table import name_words, quoted
from qkforecast.data.reading.time_names import (
    CALENDAR_WORDS,
    CLOCK_WORDS,
    COUNTER_WORDS,
    DATE_WORDS,
    STEP_WORDS,
    TIME_WORDS,
    YEAR_WORDS,
    is_time_name,
    joined_words,
    part_of_time,
)
from qkforecast.data.series import column_places
from qkforecast.data.spec import ReadOptions
from qkforecast.errors import InputError

_BOOKKEEPING = re.compile("updat|creat|modif|releas|vintage|realtime|publish", re.IGNORECASE)
_DOTTED_CLOCK = re.compile(r"([01]?\d|2[0-4])(h([0-5]\d)?|\.[0-5]\d\.[0-5]\d)")
_SPAN_OF_YEARS = r"(\d{4})\s?[-–/]\s?(?:\d\d)?(\d\d)"


class Role(IntEnum):
    """What a column says of the time, from nothing to the most."""

    NONE = 0
    LINE = 1
    """It rises in equal steps, but has no telling name."""
    FIELD = 2
    """A calendar field or a label, which cannot order the rows."""
    COUNTER = 3
    NUMBER = 4
    CLOCK = 5
    DATE = 6


@dataclass(frozen=True)
class TimeColumns:
    """`times` come from the columns `used`. `unused` are further times and counters."""

    times: pd.Index | None
    used: list[str]
    unused: list[str]


def find_time(frame: pd.DataFrame, options: ReadOptions, mark: str) -> TimeColumns:
    """The table's times, from the column named in `options` or else from the likeliest.

    A date that its parts make impossible, such as 30 February, is NaT.
    """
    roles = {name: role_of(frame[name], place, mark) for place, name in enumerate(frame)}
    found = sorted((name for name in roles if roles[name]), key=lambda name: -roles[name])
    # A straight line is a time only if nothing better is, and something is left to forecast.
    found = [n for n in found if roles[n] > Role.LINE or (n == found[0] and len(roles) > 1)]
    parts = find_parts(frame.iloc[:SAMPLE_ROWS], mark)
    if options.time and options.time.lower() == "none":
        return TimeColumns(None, [], list(dict.fromkeys([*found, *parts.values()])))
    if options.time:
        base = frame.columns[column_places([options.time], list(frame))[0]]
    else:
        base = _likeliest(frame, {name: roles[name] for name in found}, parts.get("year"))
    if base is None or (not options.time and roles[base] < Role.NUMBER and not parts):
        for name, column in frame.items():
            if column.dtype.kind == "O" and not roles[name] and spells_time(column):
                raise _unread_time(column)
    if base is None:
        return TimeColumns(None, [], found)

    if base == parts.get("year"):
        used = list(parts.values())
        # A spreadsheet often gives the year on its first row only.
        frame = frame.assign(**{base: frame[base].ffill()})
        numbers = {part: every_number(frame[name], mark) for part, name in parts.items()}
        times = from_parts(numbers)
        found += [name for name in frame if is_decimal_year(frame[name], numbers["year"], mark)]
    else:
        used, times = [base], _times(frame[base], roles[base], mark, options.date_order)
    if isinstance(times, pd.DatetimeIndex) and times.has_duplicates:
        clocks = [name for name in roles if roles[name] == Role.CLOCK and name not in used]
        times, clock = with_time_of_day(times, frame.drop(columns=used), clocks, mark)
        used += clock
    unused = [name for name in dict.fromkeys([*found, *parts.values()]) if name not in used]
    return TimeColumns(times, used, unused)


def _likeliest(frame: pd.DataFrame, roles: dict[str, Role], year: str | None) -> str | None:
    """The column to read the time from, among `roles`, which are in falling order."""
    dated = [name for name in roles if roles[name] == Role.DATE]
    if len(dated) > 1:
        dated = [name for name in dated if not _BOOKKEEPING.search(name)] or dated
        dated = [max(dated, key=lambda name: frame[name].nunique())]
    if dated and (
        Role.CLOCK in roles.values() or (frame[dated[0]] != frame[dated[0]].iloc[0]).any()
    ):
        return dated[0]
    # One date for all rows may be that of the export.
    others = [name for name in roles if roles[name] not in (Role.DATE, Role.FIELD)]
    named = [name for name in others if roles[name] >= Role.NUMBER]
    named.sort(
        key=lambda name: (not is_time_name(name), frame[name].iloc[:SAMPLE_ROWS].nunique() < 2)
    )
    return next(iter([year] if year else named or dated or others), None)


def role_of(column: pd.Series, place: int, mark: str) -> Role:
    """What `column`, at `place` in its table, says of the time."""
    name = str(column.name)
    if column.dtype.kind == "M":
        return Role.DATE
    if not holds_numbers(column):
        return _role_of_text(name, sample_cells(column))
    numbers = to_numbers(column.iloc[:SAMPLE_ROWS], mark)[0]
    numbers = numbers[np.isfinite(numbers)]
    if len(numbers) < 2:
        return Role.NONE
    return Role.DATE if is_packed(numbers) else _role_of_numbers(name, numbers, place, len(column))


def _role_of_text(name: str, cells: list[str]) -> Role:
    if not cells:
        return Role.NONE
    if _counted_labels(pd.Series(cells, name=name)) is not None:
        return Role.NUMBER
    if all(map(_DOTTED_CLOCK.fullmatch, cells)) and not all(map(dates.is_date, cells)):
        return Role.CLOCK
    if 2 * sum(map(dates.looks_like_time, cells)) > len(cells):
        return Role.CLOCK if all(map(dates.is_clock, cells)) else Role.DATE
    return Role.NONE


def _role_of_numbers(name: str, numbers: Floats, place: int, rows: int) -> Role:
    whole_name, distances = joined_words(name), np.diff(numbers)
    moves = distances[distances != 0]
    usual = np.median(moves) if len(moves) else 0

    def even(steps: Floats, tolerance: float) -> bool:
        return bool(usual and np.mean(np.abs(steps - usual) <= tolerance * abs(usual)) > 0.8)

    one_way = max(np.mean(distances >= 0), np.mean(distances <= 0)) > 0.98 and len(moves) > 0
    # In long format, the time starts again with each series.
    restarts = even(moves, 0.2) and not ((moves / usual < 0) & (moves / usual > -2.5)).any()
    whole = (numbers == numbers.round()).all()
    if (
        whole_name in CALENDAR_WORDS - YEAR_WORDS
        and whole
        and not (one_way and np.median(distances))
    ):
        part = part_of_time(name)
        counts_on = part and numbers.max() > RANGES[part][1] and even(moves, 0) and abs(usual) == 1
        return Role.NUMBER if counts_on else Role.FIELD
    if whole_name in DATE_WORDS | YEAR_WORDS or (
        whole_name in TIME_WORDS and (one_way or restarts)
    ):
        return Role.NUMBER
    # "Sales per day" and "response time" are channels, however they grow.
    stamp = CLOCK_WORDS.union(DATE_WORDS, STEP_WORDS, {"ts"}).intersection(name_words(name))
    if stamp and numbers.min() > 1e9 and (one_way or restarts):
        return Role.NUMBER
    # Under any name, Unix time shows in its size and in steps of whole minutes.
    for unit in (1, 1e3, 1e6, 1e9):
        in_range = numbers.min() > 5e8 * unit and numbers.max() < 3e9 * unit
        if in_range and usual and not usual % (60 * unit) and np.mean(moves == usual) > 0.6:
            return Role.NUMBER
    if is_time_name(name) and one_way and even(distances, 0.2):
        return Role.NUMBER
    years = name == "column1" and numbers.min() > 1500 and numbers.max() < 2200
    if years and whole and one_way and np.abs(distances).max() == 1:
        return Role.NUMBER
    if whole and abs(usual) == 1 and one_way and even(distances, 0):
        if numbers.min() > 1000:
            return Role.NUMBER
        return Role.COUNTER if place == 0 or whole_name in COUNTER_WORDS else Role.LINE
    labels = whole_name in ("index", "idx", "id", "unnamed") or (
        name == "column1" and np.ptp(numbers) < rows
    )
    if labels and whole and len({*numbers}) == len(numbers):
        return Role.FIELD
    straight = one_way and even(distances, 0.12 if name == "column1" else 1e-6)
    return Role.LINE if straight else Role.NONE


def _counted_labels(texts: pd.Series) -> pd.Index | None:
    """The numbers in labels such as 'week 12', 'FY2020' or '2019/20', if all are such."""
    first = str(texts.iloc[0])
    if re.fullmatch(_SPAN_OF_YEARS, first):
        spans = texts.str.extract(f"^{_SPAN_OF_YEARS}$").astype(float)
        follow = ((spans[0] + 1) % 100 == spans[1]).all() and spans[0].nunique() > 1
        return pd.Index(spans[0].astype(int).to_numpy()) if follow else None
    found = re.fullmatch(r"([^\W\d]+[ _]?)\d{1,9}", first)
    if not found or dates.month_number(found[1]) or part_of_time(str(texts.name)) == "quarter":
        return None
    word = joined_words(found[1])
    timely = is_time_name(str(texts.name)) or word in {"fy"} | TIME_WORDS - {"t", "sample"}
    if not timely or not texts.str.fullmatch(re.escape(found[1]) + r"\d{1,9}").all():
        return None
    return pd.Index(texts.str.removeprefix(found[1]).astype(int).to_numpy())


def _times(column: pd.Series, role: Role, mark: str, order: str | None) -> pd.Index:
    """The times in one column."""
    dates.require_times(column, column.notna().to_numpy())
    if holds_numbers(column):
        named_date = bool(DATE_WORDS.intersection(name_words(str(column.name))))
        return from_numbers(every_number(column, mark), named_date, order)
    if role == Role.NONE:
        raise _unread_time(column)
    if role == Role.NUMBER and (labels := _counted_labels(column.astype(str))) is not None:
        return labels
    return dates.to_times(with_colons(column) if role == Role.CLOCK else column, order)


def spells_time(column: pd.Series) -> bool:
    """Whether text that is no readable time looks like one, by its name or its cells."""
    cells = sample_cells(column)
    if len(set(cells)) < 2 or holds_numbers(column):
        return False
    name = str(column.name)
    if joined_words(name) in TIME_WORDS or DATE_WORDS.intersection(name_words(name)):
        return True
    pattern = r"(?<!\d)(1[6-9]|20)\d\d(?!\d)|\d[-/.:]\d+[-/.:]\d"
    dated = sum(bool(re.search(pattern, cell) or dates.month_number(cell)) for cell in cells)
    # In any language, the names of months come round every twelve rows beside the year.
    start = column.iloc[:36].astype(str)
    words = start.str.replace(r"\d", "", regex=True).tolist()
    if start.is_unique and len({*words}) == 12 and words[12:] == words[:-12] != []:
        return True
    return dated > 0.8 * len(cells) and len(set(cells)) >= min(4, len(cells))


def _unread_time(column: pd.Series) -> InputError:
    cells = column.dropna()
    # Rows whose times come again belong to several series, which their order would join.
    as_rows = "--time none" if cells.is_unique else "--time none (and --id, for several series)"
    return InputError(
        f"The column {column.name!r} seems to tell the time, but {quoted(cells.iloc[0])} in row "
        f"{cells.index[0]} cannot be read as one, so the order of the rows is unknown. Write it "
        f"as 2024-01-31, or give {as_rows} if the rows run from the oldest in equal steps."
    )
