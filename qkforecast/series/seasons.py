"""Cycles that keep their phase: where the calendar puts them, which are there, and their shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg.lapack import dpotrf
from scipy.special import fdtrc

from qkforecast.arrays import Floats, Ints
from qkforecast.series.statistics import median

USUAL_PERIODS = (4, 7, 12, 24, 48, 52, 365.25 / 7, 96, 144, 168, 288, 336, 365.25, 672)
FEWEST_CYCLES = 2
_YEAR = 365.25
_MOST_SEASONS = 3
_MOST_CYCLES = 60
_TESTED_CYCLES, _TESTED_SAMPLES = 10, 1000
_TESTED_HARMONICS = (1, 2, 4, 8, 16)
_MOST_LAGS = 32
_SHORT_CYCLE = 12
_LARGEST_JUMP = 5
# Below this share of a column's squares, a Cholesky factor has too few digits left.
_LEAST_PIVOT = 1e-6


class Proof(NamedTuple):
    """What a season must show: so many `cycles`, a `chance` so low, and so large a `share`.

    A long cycle needs `long_share`, since a few slow swings easily line up by chance. No shorter
    cycle within it may hold more of its variance than `overtones`: the period would be that one.
    """

    cycles: float
    chance: float
    share: float
    long_share: float
    overtones: float


_GIVEN = Proof(FEWEST_CYCLES, 1.0, 0.01, 0.01, 1.0)
_CALENDAR = Proof(FEWEST_CYCLES, 0.03, 0.4, 0.75, 1.0)
_USUAL = Proof(2.5, 0.004, 0.4, 0.8, 0.8)


class Span:
    """Consecutive samples of a cycle, with what is the same for every channel there."""

    def __init__(self, positions: Floats, slots: int) -> None:
        self.positions, self.slots = positions, slots
        self.phase = positions.round().astype(np.intp) % slots
        order, counts = np.argsort(self.phase, kind="stable"), np.bincount(self.phase)
        self._visit = np.empty_like(order)
        self._visit[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
        self._visits = counts.max()

    def medians(self, values: Floats) -> Floats:
        """For each sample, the median of the known `values` at its phase."""
        table = np.full((self._visits, self.slots), np.nan)
        table[self._visit, self.phase] = values
        return median(table)[self.phase]

    @cached_property
    def waves(self) -> Floats:
        """(terms, samples): the cosine and the sine of each harmonic that is tested."""
        terms = np.arange(min(self.slots - 1, 2 * _TESTED_HARMONICS[-1]))[:, None]
        angles = self.positions * (2 * np.pi / self.slots) * (1 + terms // 2)
        return np.cos(angles - np.pi / 2 * (terms % 2))


@dataclass(frozen=True, eq=False)
class Cycle:
    """A period in samples, cut into `slots` equal phases.

    `positions` counts slots from the start of some cycle, for every sample and every step ahead.
    It skips the slots of a holiday.
    """

    period: float
    positions: Floats
    proof: Proof
    _spans: dict[tuple[int, int], Span] = field(default_factory=dict, init=False, repr=False)

    @property
    def slots(self) -> int:
        return round(self.period)

    @classmethod
    def of_rows(cls, period: float, count: int, proof: Proof = _USUAL) -> "Cycle":
        return cls(period, np.arange(count) * (round(period) / period), proof)

    def span(self, first: int, stop: int) -> Span:
        if (first, stop) not in self._spans:
            self._spans[first, stop] = Span(self.positions[first:stop], self.slots)
        return self._spans[first, stop]

    def same_phase(self, origins: Ints, samples: Ints) -> Ints:
        """The latest sample up to each origin with the phase of each of its later `samples`."""
        wanted, now = self.positions[samples], self.positions[origins, None]
        wanted = wanted - self.slots * np.ceil((wanted - now - 0.5) / self.slots)
        found = np.searchsorted(self.positions, wanted - 0.5)
        # Where that day was a holiday, the cycle before it serves.
        earlier = np.searchsorted(self.positions, wanted - self.slots - 0.5)
        found = np.where(self.positions[found] > wanted + 0.6, earlier, found)
        return np.minimum(found, origins[:, None])


@dataclass(frozen=True, eq=False)
class Season:
    """`effects` holds whole cycles of slots from position `first` on; the outer two repeat.

    `share` is the part of the mean cycle's variance that noise does not account for. It was
    fitted on the first `known` samples.
    """

    cycle: Cycle
    first: int
    effects: Floats
    share: float
    known: int

    def at(self, samples: Ints) -> Floats:
        slots, places = self.cycle.slots, self.cycle.positions[samples] - self.first
        turns = np.clip(places // slots, 0, len(self.effects) // slots - 1).astype(np.intp)
        slot, part = np.divmod(places, 1)
        before, after = (
            self.effects[turns * slots + (slot.astype(np.intp) + step) % slots] for step in (0, 1)
        )
        return before + part * (after - before)


def candidate_cycles(times: "pd.Index | None", count: int, period: float | None) -> list[Cycle]:
    """The cycles to try on `count` samples and steps ahead.

    They are a day, a week and a year, or without dates the periods that those usually have.
    A given `period` is the only one, and needs no test; 0 means none.
    """
    dated = isinstance(times, pd.DatetimeIndex)
    calendar = [cycle for cycle in _calendar_cycles(times) if cycle.period >= 2] if dated else []
    if period is None:
        return calendar if dated else [Cycle.of_rows(usual, count) for usual in USUAL_PERIODS]
    if not period:
        return []
    alike = [Cycle(period, one.positions, _GIVEN) for one in calendar if one.period == period]
    return alike[:1] or [Cycle.of_rows(period, count, _GIVEN)]


def _calendar_cycles(times: pd.DatetimeIndex) -> Iterator[Cycle]:
    # People live by the local clock, so an hour keeps its phase when the clocks change.
    clock = times.tz_localize(None)
    day, time = np.divmod(clock.to_numpy().astype("M8[s]").astype(np.int64), 86_400)
    days = day + time / 86_400
    yield _cycle(day, time, days)
    yield _cycle(day // 7, day % 7 * 86_400 + time, days / 7)
    months = clock.year.to_numpy() * 12 + clock.month.to_numpy()
    if np.diff(months).all():
        yield _cycle(months // 12, months % 12, months / 12)
    else:
        yield _uneven_cycle(days / _YEAR)


def _cycle(turns: Ints, phases: Ints, elapsed: Floats) -> Cycle:
    """One slot for each phase that occurs, such as each open hour, if the phases recur."""
    distinct, slot = np.unique(phases, return_inverse=True)
    if len(distinct) >= 1.5 * np.unique(turns, return_counts=True)[1].max():
        return _uneven_cycle(elapsed)
    positions = np.maximum.accumulate((turns - turns[0]) * len(distinct) + slot)
    return Cycle(len(distinct), positions.astype(float), _CALENDAR)


def _uneven_cycle(elapsed: Floats) -> Cycle:
    """A cycle that holds no whole number of samples, from the cycles `elapsed` at each."""
    elapsed = np.maximum.accumulate(elapsed - elapsed[0])
    period = (len(elapsed) - 1) / max(elapsed[-1], 1e-12)
    return Cycle(period, elapsed * round(period), _CALENDAR)


def find_seasons(values: Floats, candidates: Sequence[Cycle]) -> list[Season]:
    """One channel's seasons in the `candidates`, the surest first."""
    known = np.count_nonzero(~np.isnan(values))
    left = [cycle for cycle in candidates if known / cycle.slots >= cycle.proof.cycles]
    found: list[Season] = []
    while left and len(found) < _MOST_SEASONS:
        tests = sorted(((*_test(values, cycle), cycle) for cycle in left), key=lambda t: t[:2])
        passed = (cycle for chance, _, cycle in tests if chance <= cycle.proof.chance)
        seasons = (fit_season(values, cycle) for cycle in passed)
        season = next(filter(_is_clear, seasons), None)
        if season is None:
            break
        found.append(season)
        # A cycle holds every shorter one that divides it, and its own near twins.
        left = [one for one in left if season.cycle.slots % one.slots]
        values = values - season.at(np.arange(len(values)))
    return found


def _is_clear(season: Season) -> bool:
    slots, proof = season.cycle.slots, season.cycle.proof
    if slots <= _SHORT_CYCLE:
        return season.share >= proof.share
    power = np.abs(np.fft.rfft(season.effects[-slots:])) ** 2
    overtones = max(power[parts::parts].sum() for parts in range(2, len(power)))
    return bool(season.share >= proof.long_share and overtones <= proof.overtones * power.sum())


def _test(values: Floats, cycle: Cycle) -> tuple[float, float]:
    """How often chance would let a cycle's harmonics improve an autoregression so much (an F test).

    The lags account for a trend, and for an oscillation that drifts in phase. The second number,
    which is less for a better fit, breaks ties where the first has underflowed.
    """
    first = max(0, len(values) - max(_TESTED_SAMPLES, _TESTED_CYCLES * cycle.slots))
    span = cycle.span(first, len(values))
    steady = _steadied(values[first:], span)
    changes = _changes(steady)
    known = changes[~np.isnan(changes)]
    if not len(known) or np.ptp(known) <= 1e-9 * np.abs(known).max():
        return 1.0, 0.0
    if cycle.slots > _SHORT_CYCLE:
        # A few slow swings of a random walk pass for a long season, but their changes do not.
        steady = changes
    lags = int(np.clip(len(steady) // 30, 2, _MOST_LAGS))
    gaps_before = np.concatenate([[0], np.isnan(steady).cumsum()])
    while True:
        whole = gaps_before[lags + 1 :] == gaps_before[: -lags - 1]
        rows = int(np.count_nonzero(whole))
        if lags == 1 or 2 * rows > len(whole):
            break
        lags //= 2
    if rows < lags + 6:
        return 1.0, 0.0
    (places,) = np.nonzero(whole)
    kept = slice(places[0], places[-1] + 1) if places[-1] - places[0] < rows else places
    lagged = sliding_window_view(steady, len(whole))[:, kept]
    if lagged.min() == lagged.max():
        return 1.0, 0.0
    terms = min(len(span.waves), rows - lags - 4)
    design = np.empty((lags + terms + 3, rows))
    centred = np.subtract(lagged, lagged.mean(), out=design[2 : lags + 3])
    centred /= np.sqrt(np.vdot(centred, centred) / centred.size)
    design[-1], design[lags + 2 : -1] = centred[-1], span.waves[:terms, lags:][:, kept]
    design[0], design[1] = 1.0, span.positions[lags:][kept]
    design[1] -= design[1].mean()
    parts = _explained(design)[lags + 2 :]
    if parts.sum() < 1e-18 * rows:
        # The lags alone leave nothing, as where a season repeats exactly.
        drift = np.nanstd(steady[cycle.slots :] - steady[: -cycle.slots])
        return float(not drift < 1e-6 * np.nanstd(steady)), cycle.period
    sizes = np.array(sorted({min(2 * count, terms) for count in _TESTED_HARMONICS}))
    unexplained = np.cumsum(parts[::-1])[::-1][sizes] + 1e-18
    spare = rows - lags - 2 - sizes
    ratios = np.cumsum(parts)[sizes - 1] / sizes / (unexplained / spare)
    chance = min(1.0, len(sizes) * fdtrc(sizes, spare, ratios).min())
    return chance, float((unexplained / spare).min() / parts.sum())


def _explained(design: Floats) -> Floats:
    """The squares of the last row that each row explains beyond those before it."""
    gram = design @ design.T
    factor, failed = dpotrf(gram)
    if failed or (factor.diagonal() ** 2 < _LEAST_PIVOT * gram.diagonal()).any():
        factor = np.linalg.qr(design.T, mode="r")
    return factor[:, -1] ** 2


def _changes(values: Floats) -> Floats:
    changes = np.empty(len(values))
    changes[0], changes[1:] = np.nan, values[1:] - values[:-1]
    return changes


def _steadied(values: Floats, span: Span) -> Floats:
    """`values` without the jumps and closures that would drown a season.

    A change far from the usual one at its phase is cut down. A whole cycle without any change is
    a closure, and becomes a gap.
    """
    changes = _changes(values)
    if not changes.all():
        run = np.cumsum(changes != 0)
        values = np.where(np.bincount(run)[run] >= max(span.slots, 4), np.nan, values)
        changes = _changes(values)
    known = ~np.isnan(changes)
    surprises = np.where(known, changes - span.medians(changes), 0.0)
    limit = _LARGEST_JUMP * np.abs(surprises).sum() / max(1, np.count_nonzero(known))
    return values - np.cumsum(surprises - surprises.clip(-limit, limit))


def fit_season(values: Floats, cycle: Cycle) -> Season:
    """One channel's season by STL, less the part of each band of harmonics that is noise."""
    from statsmodels.tsa.seasonal import STL

    slots, positions = cycle.slots, cycle.positions[: len(values)]
    last = round(positions[-1])
    start = max(round(positions[0]), last + 1 - _MOST_CYCLES * slots)
    first = int(np.searchsorted(positions, start - 0.5))
    none = Season(cycle, 0, np.zeros(slots), 0.0, len(values))
    if min(len(values) - first, last + 1 - start) < FEWEST_CYCLES * slots:
        return none
    steady = _steadied(values[first:], cycle.span(first, len(values)))
    if np.count_nonzero(~np.isnan(steady)) < FEWEST_CYCLES * slots:
        return none
    even = _on_every_slot(steady, positions[first:], np.arange(start, last + 1), slots)
    cycles = len(even) // slots
    # The shape is a local mean over this many cycles, so it follows a season that changes.
    span, jump = max(9, cycles // 2) | 1, 1 + slots // 8
    parts = STL(even, slots, span, seasonal_deg=0, trend_jump=jump, low_pass_jump=jump).fit(2)
    shapes, observed = (
        np.fft.rfft(part[-cycles * slots :].reshape(cycles, slots))
        for part in (parts.seasonal, even - parts.trend)
    )
    observed = observed[-span:, 1:]
    octave = np.ceil(np.log2(1 + np.arange(observed.shape[1]))).astype(np.intp)
    power = np.bincount(octave, np.abs(observed.mean(axis=0)) ** 2) + 1e-300
    noise = np.bincount(octave, observed.var(axis=0, ddof=1)) / len(observed)
    signal = np.maximum(power - noise, 0)
    effects = np.fft.irfft(shapes * np.r_[0, (signal / power)[octave]], slots)
    share = signal.sum() / power.sum()
    return Season(cycle, last + 1 - cycles * slots, effects.ravel(), share, len(values))


def _on_every_slot(values: Floats, positions: Floats, wanted: Ints, slots: int) -> Floats:
    """STL takes no gaps, so each gets its phase's mean effect, on a line between its neighbours."""
    known = ~np.isnan(values)
    values, positions = values[known], positions[known]
    even = np.interp(wanted, positions, values)
    slot = positions.round().astype(np.intp)
    missing = slot[np.searchsorted(slot[:-1], wanted)] != wanted
    if missing.any():
        level = pd.Series(values).rolling(slots, center=True, min_periods=1).mean().to_numpy()
        counts = np.maximum(np.bincount(slot % slots, minlength=slots), 1)
        effect = np.bincount(slot % slots, values - level, slots) / counts
        rest = np.interp(wanted, positions, values - effect[slot % slots])
        even[missing] = (rest + effect[wanted % slots])[missing]
    return even
