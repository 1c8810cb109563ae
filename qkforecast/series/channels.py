"""What is taken out of each channel before a model sees it, and put back afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.data.gaps import bridged, filled
from qkforecast.progress import track
from qkforecast.series.seasons import Cycle, Season, find_seasons, fit_season
from qkforecast.series.statistics import column_means, median

# Keeps exp() finite however far a forecast of a logarithm runs.
_LARGEST_LOG = 700.0
# The most that changes may vary as ratios, against differences, for each use of the logarithm.
_MULTIPLICATIVE, _LOGARITHMIC = 1.0, 0.95
_LARGEST_CHANGE = 5


@dataclass(frozen=True)
class Form:
    """A channel's seasons, whether they multiply it, and how it moves without them.

    A `trending` channel has no level to return to, so models see and predict its changes, or with
    `log` those of its logarithm. One that `swings` has an oscillation that is no season.
    """

    seasons: tuple[Season, ...]
    multiplicative: bool
    trending: bool
    log: bool
    swings: bool = False

    @property
    def cycles(self) -> tuple[Cycle, ...]:
        return tuple(season.cycle for season in self.seasons)

    def effect(self, past: Floats, count: int) -> Floats:
        """What the seasons add to each of `count` samples, or to its logarithm.

        They are fitted anew on a `past` that is shorter than the one that was examined.
        """
        rest, effect = np.log(past) if self.multiplicative else past, np.zeros(count)
        for season in self.seasons:
            if season.known != len(past):
                season = fit_season(rest - effect[: len(past)], season.cycle)
            effect += season.at(np.arange(count))
        return effect

    def describe(self) -> str:
        """What was found, in words; empty if nothing."""
        parts = ["a trend"] if self.trending else []
        parts += [f"a season of {cycle.period:.4g} samples" for cycle in self.cycles]
        words = " and ".join(parts)
        return f"{words}, on a logarithmic scale" if self.log or self.multiplicative else words


def find_form(values: Floats, cycles: Sequence[Cycle], trend: bool | None) -> Form:
    """Examine one channel for a season in each of `cycles`, and for a trend if `trend` is None."""
    proportional = ratio_spread(values) < _MULTIPLICATIVE
    seasons = tuple(find_seasons(np.log(values) if proportional else values, cycles))
    multiplicative = proportional and bool(seasons)
    effect = sum(season.at(np.arange(len(values))) for season in seasons)
    rest = values / np.exp(effect) if multiplicative else values - effect
    rest = filled(rest[:, None], "linear")
    rest = rest[~np.isnan(rest)]
    trending = _wanders(rest) if trend is None else trend
    log = trending and proportional and ratio_spread(rest) < _LOGARITHMIC
    return Form(seasons, multiplicative, trending, log, _swings(rest))


class Plain(NamedTuple):
    """The targets less their seasons are `mean` + `size` · `levels`, which have no gaps.

    `mean_change` is that of `levels` from sample to sample, and zero without a trend.
    """

    levels: Floats
    mean: Floats
    size: Floats
    mean_change: Floats


class History:
    """The channels as `values[:known]` show them. Later rows only start forecasts.

    The first `targets` channels are forecast `steps` ahead. `adjusted` keeps the gaps, and is
    value → less the seasons → logarithm → (· − mean) / scale. The methods take arrays whose last
    axis holds the channels or only the targets, with the number of each row's sample.
    """

    def __init__(
        self, values: Floats, known: int, forms: Sequence[Form], targets: int, steps: int
    ) -> None:
        self.values, self.known, self.targets, self.steps = values, known, targets, steps
        self.forms, past = forms, values[:known]
        flags = np.array([(form.trending, form.log, form.multiplicative) for form in forms])
        self.trending, self._log, multiplicative = flags.T
        seasonal = [place for place, form in enumerate(forms) if form.seasons]
        self._added = np.zeros((len(values) + steps, len(forms)))
        for place in track(seasonal, "Fitting seasons"):
            self._added[:, place] = forms[place].effect(past[:, place], len(self._added))
        self._factor = np.exp(self._added * multiplicative)
        self._added[:, multiplicative] = 0
        self._least = 1e-9 * np.fmin.reduce(past)
        self._deseasoned = self.deseasoned(values, np.arange(len(values)))
        linear = self._linear(self._deseasoned)
        levels = filled(linear[:known], "linear")
        self._mean = column_means(levels)
        moves = np.where(
            self.trending, np.diff(levels, axis=0, prepend=np.nan), levels - self._mean
        )
        # What is left of an exact season or a constant is rounding, which must not be magnified.
        floor = 1e-9 * np.fmax.reduce(np.abs(self._linear(past)))
        self._scale = np.maximum(np.sqrt(column_means(moves**2)), np.where(floor, floor, 1.0))
        self.adjusted = (linear - self._mean) / self._scale

    @cached_property
    def carried(self) -> Floats:
        """The targets, with the last known value across each gap."""
        return bridged(self.values[:, : self.targets])

    @cached_property
    def plain(self) -> Plain:
        values = self._deseasoned[:, : self.targets]
        past = values[: self.known]
        mean = column_means(past)
        size = np.sqrt(column_means((past - mean) ** 2))
        size = np.maximum(size, 1e-6 * np.fmax.reduce(np.abs(past)))
        size[size == 0] = 1.0
        levels = bridged((values - mean) / size)
        # A jump counts only in part, since a shift of level is no slope.
        changes = np.diff(levels[: self.known], axis=0)
        usual = median(changes)
        limit = _LARGEST_CHANGE * np.abs(changes - usual).mean(axis=0)
        change = changes.clip(usual - limit, usual + limit).mean(axis=0)
        return Plain(levels, mean, size, np.where(self.trending[: self.targets], change, 0.0))

    def ahead(self, origins: Ints) -> Ints:
        """The (origins, steps) samples that are forecast."""
        return origins[:, None] + np.arange(1, self.steps + 1)

    def deseasoned(self, values: Floats, samples: Ints) -> Floats:
        places = samples, slice(values.shape[-1])
        return (values - self._added[places]) / self._factor[places]

    def reseasoned(self, deseasoned: Floats, samples: Ints) -> Floats:
        places = samples, slice(deseasoned.shape[-1])
        return deseasoned * self._factor[places] + self._added[places]

    def adjust(self, values: Floats, samples: Ints) -> Floats:
        linear, count = self._linear(self.deseasoned(values, samples)), values.shape[-1]
        return (linear - self._mean[:count]) / self._scale[:count]

    def restore(self, adjusted: Floats, samples: Ints) -> Floats:
        count = adjusted.shape[-1]
        linear = adjusted * self._scale[:count] + self._mean[:count]
        if (log := self._log[:count]).any():
            linear[..., log] = np.exp(np.minimum(linear[..., log], _LARGEST_LOG))
        return self.reseasoned(linear, samples)

    def _linear(self, values: Floats) -> Floats:
        count = values.shape[-1]
        if (log := self._log[:count]).any():
            values = values.copy()
            values[..., log] = np.log(np.maximum(values[..., log], self._least[:count][log]))
        return values


def _wanders(values: Floats) -> bool:
    """Whether the values still resemble themselves at every lag up to a tenth of their span."""
    covariance = _autocovariance(values)[: max(2, len(values) // 10) + 1]
    return bool(covariance.min() > 0.1 * covariance[0])


def _swings(values: Floats) -> bool:
    """Whether changes are clearly reversed at some lag beyond the first, where noise is too."""
    covariance = _autocovariance(np.diff(values))[: max(3, len(values) // 4)]
    least = max(0.4, 3 / np.sqrt(len(values)))
    return bool(covariance[2:].min(initial=0) < -least * covariance[0])


def _autocovariance(values: Floats) -> Floats:
    return np.fft.irfft(np.abs(np.fft.rfft(values - values.mean(), 2 * len(values))) ** 2)


def ratio_spread(values: Floats) -> float:
    """How much changes vary as ratios, against how much as differences (Box and Cox's test)."""
    values = values[~np.isnan(values)]
    if values.min() <= 0 or not (spread := np.diff(values).std()):
        return np.inf
    logs = np.log(values)
    return float(np.diff(logs).std() * np.exp(logs.mean()) / spread)
