"""Which samples a forecast uses, and how: its window, its reach and the backtest's folds."""

from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike, fspath
from typing import Any

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.data.gaps import usable_ends
from qkforecast.data.placement import default_window, spread
from qkforecast.data.reading import as_series
from qkforecast.data.series import Series
from qkforecast.data.sources import load_source
from qkforecast.data.spec import DataSpec
from qkforecast.data.splits import make_split
from qkforecast.data.system import System
from qkforecast.data.windows import scaling
from qkforecast.errors import InputError
from qkforecast.forecasting.spec import ForecastSpec
from qkforecast.memory import require_memory
from qkforecast.series.seasons import FEWEST_CYCLES, Cycle, candidate_cycles
from qkforecast.wording import counted, listed

MOST_SAMPLES = 50_000
_USUAL_VALUES, _FEWEST_KEPT = 500_000, 5_000
_LARGEST = 1e100
FEWEST_SAMPLES = 12
FEWEST_WINDOWS = 8
_SHORTEST_WINDOW = 4
_FOLDS = 4
_ORIGINS_A_FOLD = 120
_LONGEST_BLOCK = 64
# At the peak, for each value that the backtest forecasts.
_ONE_MODEL_BYTES, _BLEND_BYTES = 130, 370


@dataclass(frozen=True)
class Plan:
    """The first `targets` channels are forecast, `block` steps at a time.

    A model reads `window` samples, and one more for the first change of a trending channel.
    Each fold is the samples at which forecasts start; it is fitted on those up to its first.
    `cycles` are those in which a season is sought.
    `learnable` says whether even the first fold has windows enough to train on.
    """

    spec: ForecastSpec
    targets: int
    window: int
    block: int
    cycles: list[Cycle]
    folds: list[Ints]
    learnable: bool

    def training_ends(self, values: Floats) -> Ints:
        return usable_ends(values, self.window + 1, range(1, self.block + 1), self.spec.fill)


def load_series(data: Any, spec: ForecastSpec) -> tuple[Series, int]:
    """The series with the targets first and the inputs after them, and the number of targets."""
    reading = spec.reading.model_dump()
    reading["columns"] = spec.columns and (*spec.columns, *spec.inputs)
    if isinstance(data, str | PathLike):
        data = load_source(DataSpec(data=fspath(data), **reading))
    elif not isinstance(data, Series | System):
        data = as_series(data, **reading)
    if isinstance(data, System):
        data = make_split(DataSpec(columns=reading["columns"]), spec.seed, data).series
    series = data.select(reading["columns"])
    inputs = series.select(spec.inputs).columns
    targets = [name for name in series.columns if name not in inputs]
    if not targets:
        raise InputError("Every column is an input. Name one to forecast with --columns.")
    series = _latest(series, targets).select([*targets, *inputs])
    for name, channel in zip(series.columns, series.values.T, strict=True):
        size = np.fmax.reduce(np.abs(channel), initial=np.nan)
        if np.isnan(size):
            raise InputError(f"The column {name!r} has no values. Leave it out with --columns.")
        if size and not 1 / _LARGEST < size < _LARGEST:
            raise InputError(f"{name!r} is of size {size:g}; rescale it to within 1e±100.")
    scaling(series.values, series.columns)
    return series, len(targets)


def _latest(series: Series, targets: list[str]) -> Series:
    """From where every channel has begun to the last measured target, at most `MOST_SAMPLES`."""
    places = [series.columns.index(name) for name in targets]
    missing = np.isnan(series.values)
    measured = np.flatnonzero(~missing[:, places].all(axis=1))
    stop = measured[-1] + 1 if len(measured) else len(series)
    most = min(MOST_SAMPLES, max(_FEWEST_KEPT, _USUAL_VALUES // len(series.columns)))
    kept = slice(max(missing.argmin(axis=0).max(), stop - most), stop)
    notes = list(series.notes)
    if stop < len(series):
        empty = counted(len(series) - stop, "empty sample")
        notes.append(f"The forecast starts with the {empty} at the end.")
    if kept.start:
        notes.append(f"Used the latest {stop - kept.start:,} samples.")
    times = None if series.times is None else series.times[kept]
    return replace(series, values=series.values[kept], times=times, notes=tuple(notes))


def make_plan(series: Series, targets: int, spec: ForecastSpec) -> Plan:
    values, samples = series.values, len(series)
    if samples < FEWEST_SAMPLES:
        raise InputError(
            f"{series.name} is too short: it has {samples} samples, and a forecast with a "
            f"backtest needs {FEWEST_SAMPLES}. Give more rows."
        )
    if spec.season and samples < FEWEST_CYCLES * spec.season:
        raise InputError(
            f"season is {spec.season:g}, but {samples:,} samples hold fewer than "
            f"{FEWEST_CYCLES} such cycles. Give more rows, or leave the option out."
        )
    if not spec.fill and _has_late_gap(values, spec.window or _SHORTEST_WINDOW):
        spec = spec.model_copy(update={"fill": "linear"})
    window = _window(series, spec)
    # An interpolated value looks ahead, so no backtest starts on one; the real forecast may.
    origins = usable_ends(values, window + 1, (1,), spec.fill)
    origins = origins[origins >= origins[:1] + max(2, (samples - 2 * window) // 2)]
    if len(origins) < 3:
        raise _no_backtest(series, window, spec)
    edges = np.linspace(0, len(origins), min(_FOLDS, len(origins)) + 1).round().astype(int)
    folds = [spread(origins[start:stop], _ORIGINS_A_FOLD) for start, stop in pairwise(edges)]
    _require_room(sum(map(len, folds)), targets, spec)

    def windows(block: int) -> int:
        early = values[: origins[0] + 1]
        return len(usable_ends(early, window + 1, range(1, block + 1), spec.fill))

    if spec.strategy:
        block = spec.steps if spec.strategy == "direct" else 1
    else:
        # Each further step of a block costs training windows, at the end and at every gap.
        block = min(spec.steps, _LONGEST_BLOCK)
        while block > 1 and windows(block) < max(FEWEST_WINDOWS, windows(1) / 2):
            block = block * 3 // 4
    later = series.times_after(samples - 1, spec.steps)
    times = None if series.times is None or later is None else series.times.append(later)
    cycles = candidate_cycles(times, samples + spec.steps, spec.season)
    return Plan(spec, targets, window, block, cycles, folds, windows(block) >= FEWEST_WINDOWS)


def _require_room(origins: int, targets: int, spec: ForecastSpec) -> None:
    size = origins * spec.steps * targets * (_BLEND_BYTES if spec.blends else _ONE_MODEL_BYTES)
    what = f"A backtest of {counted(spec.steps, 'step')} in {counted(targets, 'column')}"
    require_memory(size, what, "Lower --steps, or forecast fewer --columns at a time.")


def _no_backtest(series: Series, window: int, spec: ForecastSpec) -> InputError:
    gaps = np.isnan(series.values).sum(axis=0)
    cause, remedies = "is too short", ["more rows", "a smaller --window"]
    if gaps.any():
        cause = f"has too many gaps ({gaps.max():,} in {series.columns[gaps.argmax()]!r})"
        if len(gaps) > 1:
            remedies.append("--columns without that one")
        if spec.fill is None:
            remedies.append("--fill linear")
    return InputError(
        f"{series.name} {cause} for a backtest with windows of {window}. "
        f"Give {listed(remedies, 'or')}."
    )


def _has_late_gap(values: Floats, window: int) -> bool:
    """Whether the last window has a gap, with measurements after it to fill it from."""
    missing = np.isnan(values[-window - 1 :])
    return bool(missing.any() and not missing[-1].any())


def _window(series: Series, spec: ForecastSpec) -> int:
    """The window, which the latest samples must fill."""
    window = spec.window or default_window(series.values, DataSpec(horizons=(1,), fill=spec.fill))
    if spec.fill or window >= len(series):
        return window
    gaps = np.flatnonzero(np.isnan(series.values).any(axis=1))
    latest = len(series) - 1 - (gaps[-1] if len(gaps) else -1)
    while not spec.window and window > _SHORTEST_WINDOW and window >= latest:
        window //= 2
    if not latest:
        column = series.columns[np.isnan(series.values[gaps[-1]]).argmax()]
        raise InputError(
            f"The forecast starts from the last sample, but {column!r} has no value there. Give "
            "--fill previous to carry its last value on, or --columns without it."
        )
    return window
