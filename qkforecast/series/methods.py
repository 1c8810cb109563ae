"""The models that read a channel whole, and so need no windows to train on."""

import warnings
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Protocol

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.progress import track
from qkforecast.series.channels import History

if TYPE_CHECKING:
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

_SEARCHED_SAMPLES = 300
_LEAST_RATE = 1e-4


class SeriesModel(Protocol):
    """One is made for each forecast, and sees ever longer histories of the same series."""

    prior: float
    """Its weight in a blend before the backtest is heard, relative to the others'."""

    costly: bool
    """Whether it leaves a backtest that it is sure to lose."""

    @property
    def note(self) -> str:
        """What the user should know about how it ran, if anything."""

    def forecast(self, history: History, origins: Ints) -> Floats:
        """(origins, steps, targets) in the series' units, fitted on the known samples.

        Each forecast reads no sample after its origin.
        """


class Persistence:
    """The last value."""

    prior, costly, note = 0.2, False, ""

    def forecast(self, history: History, origins: Ints) -> Floats:
        last = history.carried[origins, None]
        return last.repeat(history.steps, axis=1)


class SeasonalNaive:
    """The last cycle of the longest season, or without one the last value."""

    prior, costly, note = 0.2, False, ""

    def forecast(self, history: History, origins: Ints) -> Floats:
        forecasts = Persistence().forecast(history, origins)
        longest = [
            max(form.cycles, key=lambda one: one.period, default=None)
            for form in history.forms[: history.targets]
        ]
        for cycle in filter(None, set(longest)):
            targets = [target for target, own in enumerate(longest) if own is cycle]
            sources = cycle.same_phase(origins, history.ahead(origins))
            forecasts[:, :, targets] = history.carried[sources[:, :, None], targets]
        return forecasts


class _Deseasoned(ABC):
    """Continues each target without its seasons, and puts them back.

    It works in the series' own units, since growth in proportion seldom lasts.
    """

    costly, note = False, ""

    def forecast(self, history: History, origins: Ints) -> Floats:
        plain = history.plain
        lines = plain.mean + plain.size * self._lines(history, origins)
        return history.reseasoned(lines, history.ahead(origins))

    @abstractmethod
    def _lines(self, history: History, origins: Ints) -> Floats:
        """(origins, steps, targets), in the units of `history.plain.levels`."""


class Drift(_Deseasoned):
    """The last level, plus a trend's mean change for each step."""

    prior = 1.0

    def _lines(self, history: History, origins: Ints) -> Floats:
        steps = np.arange(1, history.steps + 1)[:, None]
        return history.plain.levels[origins, None] + history.plain.mean_change * steps


class _Smoothing(_Deseasoned):
    """Exponential smoothing of a level and a slope, by statsmodels.

    The search for the rates is most of the work, so the backtest keeps those of its first fold.
    """

    _damped = False

    def __init__(self) -> None:
        self._rates: dict[int, Floats] = {}

    def _lines(self, history: History, origins: Ints) -> Floats:
        first, levels = max(0, history.known - _SEARCHED_SAMPLES), history.plain.levels
        recent, start = levels[first : history.known], self._slopes(history)
        level, slope = levels[origins], np.tile(start, (len(origins), 1))
        damping = np.ones(history.targets)
        # Every rate fits a straight line equally well.
        bent = np.flatnonzero(np.ptp(np.diff(recent, axis=0), axis=0) >= 1e-6)
        for target in track(bent.tolist(), "Channels"):
            if target not in self._rates or history.known == len(history.values):
                with warnings.catch_warnings(action="ignore"):
                    self._rates[target] = self._search(recent[:, target].copy(), start[target])
            rates = self._rates[target]
            model = self._model(levels[first : origins[-1] + 1, target].copy(), start[target])
            _, states = model.smooth(rates, return_raw=True)
            level[:, target], slope[:, target] = states[origins - first, :2].T
            damping[target] = rates[2] if self._damped else 1.0
        reach = np.cumsum(damping ** np.arange(1, history.steps + 1)[:, None], axis=0)
        return level[:, None] + slope[:, None] * reach

    def _model(self, levels: Floats, slope: float) -> "ETSModel":
        from statsmodels.tsa.exponential_smoothing.ets import ETSModel

        # A short past cannot place the first slope by likelihood: it would extrapolate a swing.
        return ETSModel(
            levels,
            trend="add",
            damped_trend=self._damped,
            initialization_method="known",
            initial_level=levels[:3].mean() - 2 * slope,
            initial_trend=slope,
        )

    def _slopes(self, history: History) -> Floats:
        return history.plain.mean_change

    @abstractmethod
    def _search(self, past: Floats, slope: float) -> Floats:
        """The rates of the level and of the slope, and the damping if there is any."""

    def _likeliest(
        self, past: Floats, slope: float, bounds: dict[str, tuple[float, float]]
    ) -> Floats:
        model = self._model(past, slope)
        model.set_bounds(bounds)
        return np.asarray(model.fit(disp=False, return_params=True, factr=1e10))


class Theta(_Smoothing):
    """The theta method: a smoothed level, plus half the slope of the line through a trend."""

    prior = 0.5

    def _slopes(self, history: History) -> Floats:
        times = np.arange(history.known) - (history.known - 1) / 2
        slopes = times @ history.plain.levels[: history.known] / (times @ times)
        return np.where(history.trending[: history.targets], slopes / 2, 0.0)

    def _search(self, past: Floats, slope: float) -> Floats:
        from statsmodels.tsa.statespace.exponential_smoothing import ExponentialSmoothing

        # The fit that statsmodels' ThetaModel makes, without the statistics that it goes on to.
        model = ExponentialSmoothing(past, initial_level=past[0], initialization_method="known")
        return np.array([max(model.fit(disp=False, return_params=True)[0], _LEAST_RATE), 0.0])


class ETS(_Smoothing):
    """A smoothed level, plus a trend's mean change for each step."""

    prior = 1.0

    def _search(self, past: Floats, slope: float) -> Floats:
        return self._likeliest(past, slope, {"smoothing_trend": (0.0, 0.0)})


class DampedETS(_Smoothing):
    """A smoothed level, plus a smoothed slope that fades."""

    prior = 1.0
    _damped = True

    def _search(self, past: Floats, slope: float) -> Floats:
        bounds = {"smoothing_trend": (_LEAST_RATE, 0.15), "damping_trend": (0.9, 0.98)}
        return self._likeliest(past, slope, bounds)


SERIES_MODELS: dict[str, type[SeriesModel]] = {
    "persistence": Persistence,
    "seasonal": SeasonalNaive,
    "drift": Drift,
    "theta": Theta,
    "ets": ETS,
    "damped": DampedETS,
}
