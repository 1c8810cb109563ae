"""A table's rows, laid on their time axis, as a series."""

import shlex
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qkforecast.arrays import Floats, Ints
from qkforecast.data.reading.across import stacked
from qkforecast.data.reading.channels import (
    Channel,
    choose_channels,
    read_column,
    without_idle_channels,
    without_text_codes,
)
from qkforecast.data.reading.clocks import across_clock_changes
from qkforecast.data.reading.codes import suspected_code
from qkforecast.data.reading.members import Members, find_members, likely_id
from qkforecast.data.reading.numbers import markers_in, settle_mark
from qkforecast.data.reading.table import Table, name_rows, require_channels, some_names
from qkforecast.data.reading.time_axis import TimeAxis, as_written, fitting_step, time_axis
from qkforecast.data.reading.time_column import TimeColumns, find_time
from qkforecast.data.series import Series, time_labels
from qkforecast.data.spec import ReadOptions
from qkforecast.data.windows import require_room
from qkforecast.errors import InputError
from qkforecast.progress import track
from qkforecast.wording import counted


@dataclass(frozen=True)
class _Rows:
    """Rows known to the user by `numbers`: their times, their series, and each column's values."""

    numbers: pd.Index
    times: pd.Index | None
    members: Ints
    values: dict[str, Floats]

    @property
    def gaps(self) -> Ints:
        """How many of each row's values are missing."""
        return sum(map(np.isnan, self.values.values()), np.zeros(len(self.numbers), np.int16))

    def where(self, kept: np.ndarray) -> "_Rows":
        if kept.all():
            return self
        times = None if self.times is None else self.times[kept]
        values = {name: column[kept] for name, column in self.values.items()}
        return _Rows(self.numbers[kept], times, self.members[kept], values)


def to_series(table: Table, name: str, options: ReadOptions) -> Series:
    """The series in `table`, with notes on all that was decided on the way."""
    table, time, mark = _with_time(table, options)
    frame, notes = table.frame, table.notes
    if table.all_channels and not options.id:
        others = frame.iloc[:, :0]
    else:
        others = frame.drop(columns=time.used if options.id else [*time.used, *time.unused])
    members = find_members(others, time.times, table.ids, options.id, notes)
    channels, groups = choose_channels(table, time, members, options, mark)

    wanted = np.isin(members.codes, [channel.member for channel in channels])
    chosen = frame if wanted.all() else frame[wanted]
    columns = list(dict.fromkeys(channel.column for channel in channels))
    values = {}
    for column in track(columns, "Converting columns"):
        values[column] = read_column(chosen[column], mark, options.missing or ())
    times = None if time.times is None else time.times[wanted]
    rows = _Rows(chosen.index, times, members.codes[wanted], values)
    if times is not None:
        rows = rows.where(times.notna())
    if "none" not in map(str.lower, options.missing or ()):
        _require_no_code(rows, channels)

    axis = None
    if rows.times is None:
        if options.resample:
            raise InputError("There is no time column to resample by. Name one with --time.")
        places: Ints = np.empty(len(rows.members), np.intp)
        for own in _rows_of_members(rows.members).values():
            places[own] = np.arange(len(places[own]))
        notes.append("There is no time column, so the rows are taken as equally spaced.")
    else:
        notes.append(f"The time is in {some_names(time.used)}.")
        rows, axis = _on_axis(rows, others, time, members, options, notes)
        places = axis.places
    notes += _gap_notes(rows, chosen, columns)
    laid_out = _laid_out(rows, places, channels, average=bool(options.resample))
    names = [channel.name for channel in channels]
    laid_out, names = without_idle_channels(laid_out, names, options.columns or (), notes)
    span = _measured_span(laid_out) if table.stacked else slice(None)
    read = (
        f"Read {counted(rows.numbers.nunique(), 'row')} of "
        f"{counted(len(names), 'channel')} from {name}: {some_names(names)}."
    )
    return Series(
        laid_out[span],
        tuple(names),
        times=axis.times[span].rename(time.used[0]) if axis else None,
        name=name,
        notes=(read, *notes),
        step=axis.step if axis else None,
        calendar=axis.calendar if axis else None,
        groups=groups,
    )


def _with_time(table: Table, options: ReadOptions) -> tuple[Table, TimeColumns, str]:
    """The table with one time to a row, those times, and the decimal mark."""
    frame = without_text_codes(table.frame, options.missing or ())
    options = options.model_copy(update={"time": options.time or table.time})
    empty = frame.isna().to_numpy(bool).all(axis=1)
    filled = replace(table, frame=frame[~empty] if empty.any() else frame)
    mark = options.decimal or table.decimal or settle_mark(filled.frame, table.points_may_group)
    if mark == ",":
        table.notes.append("Numbers have a decimal comma.")
    if len(filled.frame) and not table.all_channels:
        filled = stacked(filled, options, mark) or filled
    require_channels(filled.frame.shape[1])
    if len(filled.frame) < 2:
        raise InputError(
            f"The series is too short: it has {counted(len(filled.frame), 'row')} of data. "
            "Give one row for each time."
        )
    if table.all_channels and not options.time:
        return replace(table, frame=frame), TimeColumns(None, [], []), mark
    # A column that is named as the series' id tells no time, whatever it holds.
    named = {*filled.ids, *(options.id or "").split(","), options.id}
    time = find_time(filled.frame.drop(columns=list(named), errors="ignore"), options, mark)
    if time.times is not None and time.times.hasnans:
        undated = filled.frame[time.used[-1]][time.times.isna()]
        # A table of months by 31 days has places for 30 February.
        if not (filled.stacked and undated.isin((29, 30, 31)).all()):
            raise InputError(
                f"Row {undated.index[0]} has no valid date in its columns "
                f"{some_names(time.used)}. Correct or delete the row, or give --time none "
                "if the rows are one series from the oldest, in equal steps."
            )
    if time.times is None and filled.stacked:
        raise InputError(
            "Time runs across the columns, but the rows' own years or dates cannot be read. "
            "Write them as 2024 or 2024-01-31."
        )
    if time.times is None and not find_members(filled.frame, None, [], options.id, []).columns:
        # With no time to say otherwise, an empty row is a sample that was not measured.
        return replace(table, frame=frame), time, mark
    return filled, time, mark


def _rows_of_members(members: Ints) -> dict[int, Ints | slice]:
    if members.min() == members.max():
        return {int(members[0]): slice(None)}
    return dict(pd.Series(members).groupby(members).indices)


def _require_no_code(rows: _Rows, channels: list[Channel]) -> None:
    own = _rows_of_members(rows.members)
    found: dict[float, tuple[Channel, pd.Index]] = {}
    for channel in channels:
        numbers = rows.values[channel.column][own[channel.member]]
        if (code := suspected_code(numbers)) is not None:
            found.setdefault(code, (channel, rows.numbers[own[channel.member]][numbers == code]))
    if not found:
        return
    code, (channel, places) = next(iter(found.items()))
    times = f" ({len(places):,} times in all)" if len(places) > 1 else ""
    spelled = [f"{each:.7g}" if each % 1 else f"{each:.15g}" for each in found]
    options = " ".join(f"--missing {text}" for text in spelled[:6])
    raise InputError(
        f"Row {places[0]} has {spelled[0]} in column {channel.name!r}{times}, far "
        f"{'below' if code < 0 else 'above'} the other values, as a code for a missing one would "
        f"be. Give {options} to read gaps there, or --missing none if the values are real."
    )


def _on_axis(
    rows: _Rows,
    others: pd.DataFrame,
    time: TimeColumns,
    members: Members,
    options: ReadOptions,
    notes: list[str],
) -> tuple[_Rows, TimeAxis]:
    """The rows that count, and their places in time."""
    rows = rows.where(~_on_closed_days(rows))
    written = rows.times
    assert written is not None
    instants = across_clock_changes(written, rows.members)
    rows = replace(rows, times=instants)
    if not options.resample and instants.has_duplicates:
        keys = pd.DataFrame({"member": rows.members, "time": instants})
        if (repeated := keys.duplicated().to_numpy()).any():
            copies = keys.join(pd.DataFrame(dict(enumerate(rows.values.values())))).duplicated()
            if (clash := repeated & ~copies.to_numpy()).any():
                hint = likely_id(others, time.times, members.columns)
                raise _same_time(rows, int(clash.argmax()), hint, time.unused)
            notes.append(f"Left out {name_rows(rows.numbers[repeated])}, a copy of another.")
            rows = rows.where(~repeated)
    axis = time_axis(rows.times, rows.numbers, rows.members, options.resample)
    axis = axis if instants is written else as_written(axis)
    notes += axis.notes
    return rows, axis


def _on_closed_days(rows: _Rows) -> np.ndarray:
    """Which rows merely list a day of the week that never has a value."""
    empty = rows.gaps == len(rows.values)
    if not isinstance(rows.times, pd.DatetimeIndex) or not empty.any() or empty.all():
        return np.zeros_like(empty)
    days = rows.times.tz_localize(None).normalize()
    never = empty & ~np.isin(days.day_of_week, days.day_of_week[~empty])
    every_week = days[never].nunique() >= max(3, (days.max() - days.min()).days // 7)
    return np.asarray(never & every_week)


def _same_time(rows: _Rows, place: int, ids: list[str], other_times: list[str]) -> InputError:
    times = rows.times
    assert times is not None
    first = ((times == times[place]) & (rows.members == rows.members[place])).argmax()
    if ids:
        remedy = (
            f"If {ids[-1]!r} tells a finer time, write the whole time in one column, as 2024-01-31 "
            f"18:00. If the rows hold several series, give --id {shlex.quote(','.join(ids))}"
        )
    else:
        step = fitting_step(times.unique().sort_values())
        remedy = (
            f"Delete one, or average them with --resample {step}. If the rows hold several "
            "series, name the column that tells them apart with --id"
        )
    if other_times:
        remedy += ". To take the time from another column, give --time"
    return InputError(
        f"Rows {rows.numbers[first]} ({time_labels(times[[place]])[0]}) and "
        f"{rows.numbers[place]} have the same time. {remedy}."
    )


def _gap_notes(rows: _Rows, frame: pd.DataFrame, columns: list[str]) -> list[str]:
    if not (gaps := rows.gaps).any():
        return []
    markers = markers_in(frame[columns])
    kinds = f"empty, NaN or {some_names(markers)}" if markers else "empty or NaN"
    return [f"Found {counted(gaps.sum(), 'gap')} ({kinds}) in {name_rows(rows.numbers[gaps > 0])}."]


def _laid_out(rows: _Rows, places: Ints, channels: list[Channel], average: bool) -> Floats:
    """(samples, channels), with each row's values at its place and NaN where there is none."""
    samples = int(places.max()) + 1
    require_room(samples * len(channels), "The table")
    values = np.full((samples, len(channels)), np.nan, order="F")
    own = _rows_of_members(rows.members)
    for target, channel in zip(values.T, channels, strict=True):
        part = own.get(channel.member, slice(0))
        numbers = rows.values[channel.column][part]
        if average:
            means = pd.Series(numbers, copy=False).groupby(places[part]).mean()
            target[means.index] = means
        else:
            target[places[part]] = numbers
    values.flags.writeable = False
    return values


def _measured_span(values: Floats) -> slice:
    """Without the empty samples at both ends, such as the months to come in this year's row."""
    measured = np.flatnonzero(~np.isnan(values).all(axis=1))
    return slice(measured[0], measured[-1] + 1)
