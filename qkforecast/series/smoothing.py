"""Exponential smoothing of a level and a slope, and the rates that fit a series best.

The model, the search and its tolerances are those of statsmodels' `ETSModel` and `ThetaModel`,
which take ten times as long over a short series.
"""

from collections.abc import Callable, Sequence
from math import exp, log
from typing import NamedTuple

import numpy as np
from scipy.optimize import fmin_l_bfgs_b

from qkforecast.arrays import Floats
from qkforecast.compiled import compiled

_LEAST_RATE = 1e-4
_LEVEL_RATES = (_LEAST_RATE, 1 - _LEAST_RATE)
_SLOPE_RATES, _DAMPINGS = (_LEAST_RATE, 0.15), (0.9, 0.98)


class Rates(NamedTuple):
    """The shares of each error that enter the level and the slope, and the slope's damping."""

    level: float
    slope: float = 0.0
    damping: float = 1.0


@compiled
def _run(
    values: Floats,
    states: Floats,
    level: float,
    slope: float,
    level_rate: float,
    slope_rate: float,
    damping: float,
) -> float:
    """Fills `states` with the level and the slope after each value. Gives the squared errors."""
    squares = 0.0
    for sample in range(len(values)):
        slope *= damping
        error = values[sample] - (level + slope)
        level += slope + level_rate * error
        slope += slope_rate * error
        squares += error * error
        states[sample, 0], states[sample, 1] = level, slope
    return squares


class Smoother:
    """Smooths `values`, starting with `slope`."""

    def __init__(self, values: Floats, slope: float) -> None:
        self._values, self._states = np.array(values), np.empty((len(values), 2))
        # A short past cannot place the first slope by likelihood: it would extrapolate a swing.
        self._start = float(values[:3].sum() / len(values[:3]) - 2 * slope), float(slope)

    def states(self, rates: Rates) -> Floats:
        """(samples, 2): the level and the slope after each value."""
        self._misfit(self._start, rates)
        return self._states

    def level_rates(self) -> Rates:
        """The likeliest for a slope that stays as it is."""
        return Rates(*_least(self._ets_misfit, [0.1], [_LEVEL_RATES], 1e-8, 1e10))

    def damped_rates(self) -> Rates:
        """The likeliest for a slope that changes and fades."""
        bounds = [_LEVEL_RATES, _SLOPE_RATES, _DAMPINGS]
        return Rates(*_least(self._ets_misfit, [0.1, 0.011, 0.98], bounds, 1e-8, 1e10))

    def theta_rates(self) -> Rates:
        """The likeliest for a level alone that starts at the first value."""
        (low, high), start = _LEVEL_RATES, (float(self._values[0]), 0.0)

        def rates(logit: float) -> Rates:
            return Rates(low + (high - low) / (1 + exp(min(-logit, 700))))

        first = log((0.1 - low) / (high - 0.1))
        bounds = [(-np.inf, np.inf)]
        return rates(*_least(lambda x: self._misfit(start, rates(x)), [first], bounds, 1e-5, 1e7))

    def _ets_misfit(self, *rates: float) -> float:
        return self._misfit(self._start, Rates(*rates))

    def _misfit(self, start: tuple[float, float], rates: Rates) -> float:
        """The negative log-likelihood of one sample, if errors are normal."""
        squares = _run(self._values, self._states, *start, *rates)
        return (log(2 * np.pi * squares / len(self._values) + 1e-300) + 1) / 2


def _least(
    misfit: Callable[..., float],
    start: list[float],
    bounds: Sequence[tuple[float, float]],
    step: float,
    tolerance: float,
) -> list[float]:
    """Where `misfit` is least. SciPy's own differences would take most of the time."""

    def with_gradient(point: Floats) -> tuple[float, Floats]:
        place = point.tolist()
        value, gradient = misfit(*place), np.empty(len(place))
        for axis, (_, most) in enumerate(bounds):
            moved = place.copy()
            moved[axis] += step if place[axis] + step <= most else -step
            gradient[axis] = (misfit(*moved) - value) / (moved[axis] - place[axis])
        return value, gradient

    return fmin_l_bfgs_b(with_gradient, start, bounds=bounds, factr=tolerance)[0].tolist()
