"""One date as text, into its year, month and day."""

import re
from datetime import date

CLOCK = (
    r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[AaPp][Mm])?\s*"
    r"(?:Z|UTC|GMT)?(?:[-+]\d\d(?::?\d\d)?)?"
)
ORDERS = ("dmy", "mdy", "ymd")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:letters]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for letters in (3, 4, None)
}
_FILLER = re.compile(r"st|nd|rd|th|of|at|[tm年月日]|(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_WORD = re.compile(r"\d+|[^\W\d]+")
_CLOCK = re.compile(CLOCK)

Day = tuple[int, int, int]


def looks_like_time(text: str) -> bool:
    """Whether `text` is a date, a time of day or both, in any order."""
    day = _CLOCK.sub("", text).strip()
    return any(read_day(day, order) for order in ORDERS) if day else bool(text.strip())


def read_day(text: str, order: str) -> Day | None:
    """(year, month, day), taking `order` where the spelling leaves it open.

    A two-digit year stays below 100. A month, quarter or week stands for its first day.
    """
    words = [word for word in _WORD.findall(text.lower()) if not _FILLER.fullmatch(word)]
    digits = [word for word in words if word.isdecimal()]
    letters = [word for word in words if not word.isdecimal()]
    if len(digits) == 1 and len(digits[0]) == 8:
        digits = [digits[0][:4], digits[0][4:6], digits[0][6:]]
    if len(letters) > 1 or not digits or max(map(len, digits)) > 4:
        return None
    year_first = len(digits[0]) == 4 or (order == "ymd" and len(digits[-1]) < 4)
    year = digits.pop(0 if year_first else -1)
    rest = [int(word) for word in digits]
    try:
        match letters, rest:
            case [[name], [] | [_]] if name in _MONTHS:
                month, day = _MONTHS[name], rest[0] if rest else 1
            case [["q"], [quarter]] if len(year) == 4:
                month, day = 3 * quarter - 2, 1
            case [["w"], [week]] if len(year) == 4:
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
    return (int(year), month, day) if len(year) in (2, 4) else None
