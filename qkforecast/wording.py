"""Lists, counts and settings inside sentences."""

from collections.abc import Iterable


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(value: object) -> str:
    """A setting, without a float's needless digits."""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def rounded(value: float | None) -> str:
    """An estimate to two digits, such as 0.034 or 1,200."""
    if value is None:
        return "-"
    text = f"{value:.2g}"
    return f"{float(text):,.0f}" if 10 <= value < 1e7 else text


def memory_text(size: float) -> str:
    return _in_units(size, {"bytes": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12})


def time_text(seconds: float) -> str:
    return _in_units(seconds, {"s": 1, "minutes": 60, "hours": 3600, "years": 3.156e7})


def wait_text(seconds: float) -> str:
    """A wait, to no more digits than a guess deserves."""
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def _in_units(amount: float, units: dict[str, float]) -> str:
    """An estimate, in the largest unit that it fills twice."""
    if amount > 1e300:
        return f"over 1e300 {next(iter(units))}"
    name = next((name for name in reversed(units) if amount >= 2 * units[name]), next(iter(units)))
    count = amount / units[name]
    return f"{count:,.0f} {name}" if 100 <= count < 1e9 else f"{count:.3g} {name}"


def short_name(path: str) -> str:
    """A parameter's own name: `scale` for `kernel__feature_map__scale`."""
    return path.rpartition("__")[2]
