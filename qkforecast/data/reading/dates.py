"""Dates and times of day as text, with one order of day and month for a whole column."""

import re
import unicodedata
from contextlib import suppress
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qkforecast.arrays import Ints
from qkforecast.data.calendars import DAY
from qkforecast.data.reading.clocks import with_offsets
from qkforecast.data.reading.table import quoted
from qkforecast.data.reading.time_axis import is_unbroken
from qkforecast.errors import InputError

ORDERS = ("dmy", "mdy", "ymd")
CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AaPp]\.?[Mm]\.?)?"
_OFFSET = r"\s*(?:(?:UTC|GMT)?\s?[-+]\d\d?(?::?\d\d)?|Z|UTC)"
_TIME_OF_DAY = re.compile(f"{CLOCK}(?:{_OFFSET})?")
_LAST_YEAR = 2039

# English, German, French, Spanish, Italian, Portuguese, Dutch and Scandinavian, without accents.
_MONTH_NAMES = (
    "january januari janner janvier enero gennaio janeiro",
    "february februari fevrier febrero febbraio fevereiro",
    "march marz mrz mars marzo marco maart mrt marts",
    "april avril abril aprile",
    "may mai mayo maggio maio mei maj",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus augusti",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro desember",
)
_MONTHS = {
    name[:letters]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for letters in range(3, len(name) + 1)
    if name[:letters] != "jui"
}
_FILLER = re.compile(
    r"st|nd|rd|th|er|of|at|del?|[m年月日년월일]|(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
)
_WORD = re.compile(r"\d+|[^\W\d]+")

_DAY_FIRST = r"^(\d{8}|\d+[-/.]\w+[-/.]\d+|\d+ \w+\.? \d{4}),?"
# In order, these bring the rarer ways of writing a time of day to the form of `CLOCK`.
_RESPELLINGS = (
    ("[\u00a0\u202f]", " "),
    # A span stands for its start.
    (r"^(\d+([-/.:])\d.*?)(?:\s+(?:-|–|to)\s+|/(?=\d{4}-))\d+\2\d.*$", r"\1"),
    (r"^(\d\d?:\d\d)[-–]\d\d?:\d\d$", r"\1"),
    (r"^(\d\d?)\s*([AP]M|[ap]m)$", r"\1:00 \2"),
    (_DAY_FIRST + r"[ T_:-](\d\d)(\d\d)(\d\d)(Z?)$", r"\1 \2:\3:\4\5"),
    (_DAY_FIRST + r"[ T_:-](\d\d)(\d\d)(Z?)$", r"\1 \2:\3\4"),
    (_DAY_FIRST + r"[ T_]+(\d\d?)[.-](\d\d)[.-](\d\d)", r"\1 \2:\3:\4"),
    (_DAY_FIRST + r"[ T_]+(\d\d?)[.h-](\d\d)\b", r"\1 \2:\3"),
    (_DAY_FIRST + r"[ T_]+([01]?\d|2[0-4])h?(\s*[AaPp][Mm])?$", r"\1 \2:00\3"),
    (r"(\d{4}):(\d\d:\d\d:\d\d)", r"\1 \2"),
    (r"(\d:\d\d:\d\d):(\d{3})\b", r"\1.\2"),
    (r"([-+]\d{4}) (?:UTC|\(.+\))$", r"\1"),
    (rf"({CLOCK}{_OFFSET}) (\d{{4}})$", r"\2 \1"),
    # A zone's name adds nothing to the local time, and many are ambiguous.
    (
        rf"({CLOCK}(?:{_OFFSET})?)\s*[(\[]?"
        r"(?:[A-Z]{2,4}T|[ECMP]T|MES?Z|MSK|Uhr|h|hrs|[A-Z][a-z]+/[\w/]+)[)\]]?( \d{4})?$",
        r"\1\2",
    ),
)

Day = tuple[int, int, int]


def respelled(text: str) -> str:
    """`text` with its time of day in the usual form."""
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def is_clock(text: str) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(respelled(text)))


def is_date(text: str) -> bool:
    """Whether `text` is a date in any order, with a time of day or without."""
    day = _TIME_OF_DAY.sub(" ", respelled(text))
    return any(read_day(day, order) for order in ORDERS)


@lru_cache(maxsize=4096)
def looks_like_time(text: str) -> bool:
    return any(map(str.isdigit, text)) and (is_date(text) or is_clock(text))


def month_number(text: str) -> int | None:
    """The month that `text` names or abbreviates."""
    return _MONTHS.get(_unaccented(text).strip(" ."))


def _unaccented(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.lower()))


def read_day(text: str, order: str) -> Day | None:
    """(year, month, day), taking `order` where the spelling leaves it open.

    A two-digit year stays below 100. A half, quarter, month or week stands for its first day.
    """
    text = unicodedata.normalize("NFC", _unaccented(text))
    words = [word for word in _WORD.findall(text) if not _FILLER.fullmatch(word)]
    digits = [word for word in words if word.isdecimal()]
    if len(digits) == 1 and len(digits[0]) == 8:
        digits = [digits[0][:4], digits[0][4:6], digits[0][6:]]
    # T stands before a time of day, but also for a trimester.
    letters = [w for w in words if not w.isdecimal() and not (w == "t" and len(digits) == 3)]
    if len(letters) > 1 or not digits or max(map(len, digits)) > 4:
        return None
    year_first = len(digits[0]) == 4 or (order == "ymd" and len(digits[-1]) < 4)
    year = digits.pop(0 if year_first else -1)
    rest = [int(word) for word in digits]
    try:
        match letters, rest:
            case [[name], [] | [_]] if name in _MONTHS:
                month, day = _MONTHS[name], rest[0] if rest else 1
            case [["q" | "qtr" | "quarter"], [quarter]]:
                month, day = 3 * quarter - 2, 1
            case [["t" | "k"], [quarter]] if len(year) == 4:
                month, day = 3 * quarter - 2, 1
            case [["h" | "s"], [half]] if len(year) == 4:
                month, day = 6 * half - 5, 1
            case [["w" | "wk" | "week" | "kw"], [week]] if len(year) == 4:
                return date.fromisocalendar(int(year), week, 1).timetuple()[:3]
            case [[], [month]] if len(year) == 4:
                day = 1
            case [[], [first, second]]:
                month, day = (first, second) if year_first or order == "mdy" else (second, first)
            case _:
                return None
        date(int(year) or 2000, month, day)
    except ValueError:
        return None
    return (int(year), month, day) if len(year) == 2 or 1000 <= int(year) < 9999 else None


def to_times(column: pd.Series, order: str | None) -> pd.Index:
    """Local dates; or seconds since the first midnight, for a column of clock times alone."""
    if column.dtype.kind == "M":
        # In nanoseconds, dates end in 2262, which a forecast can pass.
        return pd.DatetimeIndex(column).as_unit("us")
    texts = column.astype(str).str.strip()
    sample = texts.iloc[:: len(texts) // 200 + 1].tolist()
    for pattern, replacement in _RESPELLINGS:
        changed = [re.sub(pattern, replacement, text) for text in sample]
        if changed != sample:
            sample, texts = changed, texts.str.replace(pattern, replacement, regex=True)
    if not any(re.search(CLOCK + _OFFSET, text) for text in sample):
        return _local_times(texts, order)
    written = _replaced(texts, f"^.*?{CLOCK}", "")
    codes, spellings = pd.factorize(written)
    bare = _replaced(texts, f"{_OFFSET}$", "")
    local = _local_times(
        bare.where(np.asarray(spellings.str.fullmatch(_OFFSET))[codes], texts), order
    )
    if not isinstance(local, pd.DatetimeIndex) or not spellings.str.fullmatch(_OFFSET).all():
        return local
    offsets = pd.TimedeltaIndex([_offset(text) for text in spellings]).as_unit("us")
    return with_offsets(local, offsets[codes]) if abs(offsets).max() < DAY else local


def _replaced(texts: pd.Series, pattern: str, replacement: str) -> pd.Series:
    """As `str.replace`, which would run these patterns in a Python loop."""
    cells = pc.replace_substring_regex(pa.array(texts), pattern, replacement)
    return pd.Series(pd.array(cells, dtype=str), texts.index, name=texts.name)


def _offset(text: str) -> pd.Timedelta:
    found = re.search(r"([-+])(\d\d?):?(\d\d)?$", text)
    minutes = int(found[1] + "1") * (60 * int(found[2]) + int(found[3] or 0)) if found else 0
    return pd.Timedelta(minutes=minutes)


def _local_times(texts: pd.Series, order: str | None) -> pd.Index:
    if texts.str.match(r"\d{4}-\d\d").all():
        with suppress(ValueError):
            times = pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601")).as_unit("us")
            # Databases write the first or the last possible day for a date that is unknown.
            if times.min() >= pd.Timestamp("0001-02-01") and times.max().year < 9999:
                return times
    days = _replaced(texts, CLOCK, " ").str.strip()
    if (days == "").all():
        # A stopwatch counts on past 24 hours, and a clock starts again.
        return pd.Index(np.unwrap(_clocks(texts, last_hour=99).total_seconds(), period=86_400))

    # Meters and weather stations write the end of a day as 24:00.
    clocks = _clocks(texts, last_hour=24)
    codes, spellings = pd.factorize(days)
    readings: list[pd.DatetimeIndex] = []
    failures = []
    for each in (order,) if order else ORDERS:
        parts = [read_day(spelling, each) for spelling in spellings.tolist()]
        known = [part for part in parts if part]
        if len(known) < len(parts):
            failures.append(np.array([part is None for part in parts])[codes])
            continue
        short = np.array(known)[:, 0] < 100
        if short.any() and not short.all():
            failures.append((short == (short.mean() < 0.5))[codes])
            continue
        _require_years(known, texts)
        reading = to_dates(*np.array(known).T)[codes] + clocks
        if not any(reading.equals(other) for other in readings):
            readings.append(reading)
    if not readings:
        require_times(texts, ~min(failures, key=np.sum))
    return readings[0] if len(readings) == 1 else _likeliest(readings, texts)


def _require_years(days: list[Day], texts: pd.Series) -> None:
    """Refuse 01-Jan, 02-Jan…, whose numbers would pass for the years of Jan-01, Feb-01…"""
    year, month, day = np.array(days).T
    same_month = np.diff(month) == 0
    if year.max() <= 31 and day.max() == 1 and np.ptp(month) and same_month.mean() > 0.6:
        raise InputError(
            f"The dates in {texts.name!r}, such as {quoted(texts.iloc[0])}, have no year. Add it, "
            "or give --time none if the rows are one series from the oldest, in equal steps."
        )


def _likeliest(readings: list[pd.DatetimeIndex], texts: pd.Series) -> pd.DatetimeIndex:
    """The one reading that is evenly spaced, or else the one that is in order."""

    def in_order(times: pd.Index) -> bool:
        return times.is_monotonic_increasing or times.is_monotonic_decreasing

    for test in (is_unbroken, in_order):
        # Several series repeat their times.
        passing = [reading for reading in readings if test(reading.unique())]
        if len(passing) == 1:
            return passing[0]
    place = int((readings[0] != readings[1]).argmax())
    raise InputError(
        f"Row {texts.index[place]} has {quoted(texts.iloc[place])}, which is ambiguous: it may be "
        f"{readings[0][place]:%d %B %Y} or {readings[1][place]:%d %B %Y}. "
        "Give --date-order dmy, mdy or ymd."
    )


def to_dates(year: Ints, month: Ints | int, day: Ints | int) -> pd.DatetimeIndex:
    """Dates from their numbers. Days and months past the last run on into the next."""
    if year.max() < 100:
        # 99 is followed by 00, so the century is fixed for the series, not for each row.
        year = np.unwrap(year, period=100).astype(np.int64)
        year += (_LAST_YEAR - year.max()) // 100 * 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    return pd.DatetimeIndex((months.astype("datetime64[D]") + day - 1).astype("datetime64[us]"))


def _clocks(texts: pd.Series, last_hour: int) -> pd.TimedeltaIndex:
    found = texts.astype(pd.ArrowDtype(pa.string())).str.extract(f"(?P<clock>{CLOCK})").clock
    codes, clocks = pd.factorize(found.fillna("0:00").astype(str))
    parts = clocks.str.lower().str.extract(r"(\d+):(\d+):?(\d+(?:[.,]\d+)?)?\s*([ap])?")
    hour, minute = (parts[place].astype(int).to_numpy() for place in (0, 1))
    second = parts[2].fillna("0").str.replace(",", ".").astype(float).to_numpy()
    hour = np.where(parts[3].notna() & (hour <= 12), hour % 12 + 12 * (parts[3] == "p"), hour)
    require_times(texts, ((hour <= last_hour) & (minute < 60) & (second < 61))[codes])
    return to_durations(3600 * hour + 60 * minute + second)[codes]


def to_durations(seconds: np.ndarray) -> pd.TimedeltaIndex:
    return pd.TimedeltaIndex(np.round(seconds * 1e6).astype("timedelta64[us]"))


def require_times(column: pd.Series, readable: np.ndarray) -> None:
    """Refuse the first cell of a time column that is not `readable`."""
    if not readable.all():
        row, cell = next(iter(column[~readable].items()))
        raise InputError(
            f"Row {row} has {'nothing' if pd.isna(cell) else quoted(cell)} in the time column "
            f"{column.name!r}, which is not a time like the others. Correct or delete the row."
        )
