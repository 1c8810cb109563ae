"""The words by which a column's name tells a time, or a part of one."""

from qkforecast.data.reading.date_numbers import (
    RANGES,
)
from qkforecast.data.reading.table import name_words

PART_NAMES = {
    "year": {"year", "yr", "yyyy", "jahr", "année", "annee", "año", "ano", "anno", "jaar", "år"},
    "quarter": {"quarter", "qtr", "quartal", "trimestre"},
    "month": {"month", "mnth", "monat", "mois", "mes", "mês", "mese", "maand"},
    "week": {"week", "woche", "semaine", "semana", "weekofyear"},
    "day of year": {"doy", "dayofyear", "jday", "yday", "julianday"},
    "day": {"day", "dayofmonth", "tag", "jour", "dia", "día", "giorno", "dag"},
    "hour": {"hour", "stunde", "heure", "hora", "ora", "uur", "hourending", "hourofday"},
    "minute": {"minute", "minuto"},
    "second": {"second", "sekunde"},
}
# These may as well name a measurement, unless they stand beside another part.
SHORT_NAMES = {
    "year": {"y", "yy"},
    "quarter": {"q", "period"},
    "month": {"m", "mm", "mo", "mn", "mon", "period"},
    "week": {"w", "wk", "kw"},
    "day of year": set(),
    "day": {"d", "dd", "dy", "da"},
    "hour": {"h", "hh", "hr", "he"},
    "minute": {"mm", "mn", "mi", "min"},
    "second": {"s", "ss", "sec"},
}
YEAR_WORDS = PART_NAMES["year"]
DATE_WORDS = {
    "date",
    "datetime",
    "timestamp",
    "stamp",
    "datum",
    "fecha",
    "ds",
    "zeitstempel",
    "日期",
}
CALENDAR_WORDS = {"weekday", "dayofweek"}.union(*PART_NAMES.values()) - {"tag"}
COUNTER_WORDS = {
    "index",
    "idx",
    "id",
    "row",
    "record",
    "unnamed",
    "no",
    "nr",
    "n",
    "i",
    "#",
    "column",
}
CLOCK_WORDS = {"t", "time", "zeit", "uhrzeit", "temps", "tiempo", "hhmm", "period", "periode"}
STEP_WORDS = {"step", "timestep", "sample", "epoch", "unix", "unixtime", "timeperiod", "timeidx"}
TIME_WORDS = (
    DATE_WORDS
    | CALENDAR_WORDS
    | CLOCK_WORDS
    | STEP_WORDS
    | {"yy", "yyyymmdd"}
    | {f"{part}s" for part in RANGES}
)


def is_time_name(name: str) -> bool:
    return bool(TIME_WORDS.intersection(name_words(name)))


def part_of_time(name: str) -> str | None:
    """The part of a date that a column of this name holds."""
    return next((part for part, names in PART_NAMES.items() if joined_words(name) in names), None)


def joined_words(name: str) -> str:
    return "".join(name_words(name))
