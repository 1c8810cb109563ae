"""Rows onto an even grid of times: their order, the step, and the holes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qkforecast.arrays import Floats, Ints
from qkforecast.data.reading.table import name_rows
from qkforecast.data.series import time_labels
from qkforecast.errors import InputError
from qkforecast.wording import counted

_JITTER = 0.25
_MOST_STEPS_A_ROW = 20
_DAY = pd.Timedelta(days=1)
_AS_ROWS = "or give --time none to take the rows as equally spaced"


@dataclass(frozen=True)
class TimeAxis:
    """Row i of the table is sample `places[i]` of `times`."""

    times: pd.Index
    step: Any
    places: Ints
    notes: list[str]


def time_axis(times: pd.Index, rows: pd.Index) -> TimeAxis:
    """The grid for `times`, which stand in the table's `rows`."""
    notes = []
    if times.is_monotonic_decreasing:
        notes.append("The newest row came first; reversed the order.")
    elif not times.is_monotonic_increasing:
        notes.append("The rows were out of order; sorted them by time.")
    order = times.argsort(kind="stable")
    times, rows = times[order], rows[order]

    def pair(first: int) -> str:
        earlier, later = time_labels(times[first : first + 2])
        return f"Rows {rows[first]} ({earlier}) and {rows[first + 1]} ({later})"

    repeated = times[1:] == times[:-1]
    if repeated.any():
        raise InputError(
            f"{pair(int(repeated.argmax()))} have the same time. Delete or merge the duplicates, "
            f"name another column with --time, {_AS_ROWS}."
        )
    jumps, step, words = _steps(times)
    whole = np.maximum(1, jumps.round())
    uneven = np.abs(jumps - whole) > _JITTER
    if uneven.any():
        raise InputError(
            f"{pair(int(uneven.argmax()))} are {jumps[uneven][0]:.2f} steps of {words} apart. "
            f"Resample the series at equal steps, {_AS_ROWS}."
        )
    if whole.sum() > _MOST_STEPS_A_ROW * len(times):
        raise InputError(
            f"{pair(int(whole.argmax()))} are {whole.max():,.0f} steps of {words} apart, so the "
            f"series is nearly all gaps. Correct the time, {_AS_ROWS}."
        )
    positions = np.concatenate([[0], whole.cumsum()]).astype(np.intp)
    first, last = time_labels(times[[0, -1]])
    notes.insert(0, f"Time runs from {first} to {last} in steps of {words}.")
    if (whole > 1).any():
        notes.append(
            f"The time axis has {counted(int((whole > 1).sum()), 'hole')}, next to "
            f"{name_rows(rows[:-1][whole > 1])}; the gaps there come to "
            f"{counted(positions[-1] + 1 - len(times), 'sample')}."
        )
        times = _grid(times, positions, step)
    places = np.empty_like(positions)
    places[order] = positions
    return TimeAxis(times, step, places, notes)


def is_unbroken(times: pd.Index) -> bool:
    """Whether the times run one way in equal steps, with no hole."""
    times = times[::-1] if times[0] > times[-1] else times
    if not (times.is_monotonic_increasing and times.is_unique):
        return False
    return bool((np.abs(_steps(times)[0] - 1) <= _JITTER).all())


def _steps(times: pd.Index) -> tuple[Floats, Any, str]:
    """The distances between rising `times` in steps; the step; and the step in words."""
    if not isinstance(times, pd.DatetimeIndex):
        distances = np.diff(times.to_numpy(np.float64))
        usual = _usual(distances)
        # Times printed with few digits have uneven distances, but their mean is accurate.
        size = float(f"{distances.sum() / (distances / usual).round().sum():.12g}")
        number = int(size) if times.dtype.kind == "i" and size.is_integer() else size
        return distances / usual, number, f"{size:.6g}"

    local = times.tz_localize(None)
    seconds = ((times[1:] - times[:-1]) / pd.Timedelta(seconds=1)).to_numpy()
    step = pd.Timedelta(microseconds=max(1, round(_usual(seconds) * 1e6))).as_unit("us")
    if step >= 28 * _DAY and (local.day.nunique() <= 7 or local.is_month_end.all()):
        months = np.diff(local.year * 12 + local.month)
        count = int(_usual(months))
        if months.all() and (seconds % step.total_seconds()).any() | (local.day.nunique() == 1):
            at_end = local.is_month_end.all()
            offset = pd.offsets.MonthEnd(count) if at_end else pd.DateOffset(months=count)
            return months / count, offset, counted(count, "month")
    if step == _DAY and (local.day_of_week < 5).all() and len(times) > 10:
        days = local.values.astype("datetime64[D]")
        return np.busday_count(days[:-1], days[1:]) * 1.0, pd.offsets.BDay(), "1 weekday"
    jumps = seconds / step.total_seconds()
    if not step % _DAY:
        # A calendar day keeps the hour when the clocks change.
        offset = step if times.tz is None else pd.DateOffset(days=step.days)
        return jumps, offset, counted(step.days, "day")
    for unit in ("hour", "minute"):
        if not step % pd.Timedelta(1, unit):
            return jumps, step, counted(step // pd.Timedelta(1, unit), unit)
    return jumps, step, f"{step.total_seconds():g} s"


def _usual(distances: np.ndarray) -> float:
    """The distance between neighbours, even where most rows have a hole beside them."""
    short = np.quantile(distances, 0.1, method="lower")
    return float(np.quantile(distances[distances <= 1.7 * short], 0.5, method="lower"))


def _grid(times: pd.Index, positions: Ints, step: Any) -> pd.Index:
    """`times` at `positions`, and the times that the holes between them would have had."""
    samples = np.arange(positions[-1] + 1)
    known = np.searchsorted(positions, samples, side="right") - 1
    if isinstance(step, pd.offsets.BaseOffset):
        grid = pd.date_range(times[0], periods=len(samples), freq=step, unit=times.unit)
        return grid.where(positions[known] != samples, times[known])
    return times[known] + pd.Index(samples - positions[known]) * step
