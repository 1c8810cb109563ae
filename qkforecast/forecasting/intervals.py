"""A blended forecast and its interval, from the errors of a backtest."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri, stdtrit

from qkforecast.arrays import Floats, Ints
from qkforecast.data.gaps import filled
from qkforecast.forecasting.backtest import Backtest, Fold
from qkforecast.models.blending import Blend
from qkforecast.series.channels import ratio_spread
from qkforecast.series.statistics import column_means, median, quantile

# Until the backtest shows otherwise, errors grow as a power of the step: a high one on a trend,
# whose slope is uncertain too, unless a season's own errors weigh on the first step already.
_TREND_GROWTH, _GROWTH = 0.9, 0.5
# So many independent forecasts count for as much as that assumption.
_GROWTH_EVIDENCE = 10.0
# It takes more to trust a large ratio, since a few early ones rarely recur as an amount grows.
_RATIO_EVIDENCE = 40.0
_PROPORTIONAL = 1.1
_EXTRA_FREEDOM = 6
_USUAL_DISAGREEMENT = 0.95
_NOTABLY_WIDER = 1.25


@dataclass(frozen=True)
class Prediction:
    """`value`, `lower` and `upper` are (origins, steps, targets).

    The rest are (origins, targets), and say where the interval allows for a recent shift, where
    the value follows it, and where the models' disagreement made the interval notably wider.
    """

    value: Floats
    lower: Floats
    upper: Floats
    shifted: np.ndarray
    followed: np.ndarray
    disputed: np.ndarray


class Calibration:
    """The intervals that a `backtest` supports for its `blend`, to cover the share `level`."""

    def __init__(self, backtest: Backtest, blend: Blend, level: float) -> None:
        history = backtest.history
        forms = history.forms[: history.targets]
        past = filled(history.values[: history.known, : history.targets], "previous")
        least, trending = np.fmin.reduce(past), history.trending[: history.targets]
        # The errors of an amount that grows will grow with it, unless its past says otherwise.
        growing = trending & (least > 0) & (past[-1] >= median(past))
        growing[growing] = [ratio_spread(column) < _PROPORTIONAL for column in past.T[growing]]
        self._relative = growing | [form.log or form.multiplicative for form in forms]
        # Counts and amounts stay at zero or above; a positive series on a trend may yet cross it.
        self._floor = np.where((least == 0) | ((least > 0) & ~trending), 0.0, -np.inf)
        # A ratio needs a positive forecast.
        self._lowest = np.where(self._relative, least / 10, self._floor)
        self._blend, self._normal = blend, ndtri((1 + level) / 2)
        self._blended = len(backtest.models) > 1
        value = np.concatenate([self._value(fold)[0] for fold in backtest.folds])
        errors = self._distance(backtest.truth, value)
        growth = np.array(
            [_TREND_GROWTH if f.trending and not f.seasons else _GROWTH for f in forms]
        )
        self._widths, self._evidence = half_widths(errors, backtest.origins, level, growth)
        rounding = 1e-9 * np.where(self._relative, 1.0, np.fmax.reduce(np.abs(past)))
        self._notable = _NOTABLY_WIDER * self._widths.sum(axis=0) + rounding
        spread = self._disagreement(backtest.forecasts)
        self._usual_spread = quantile(spread, _USUAL_DISAGREEMENT)

    def predict(self, fold: Fold) -> Prediction:
        value, followed = self._value(fold)
        unusual = np.maximum(self._disagreement(fold.forecasts) ** 2 - self._usual_spread**2, 0)
        # After a shift, the interval holds both the new level and a return to the old one, which
        # is all that the models then disagree about.
        shifted = ~np.isnan(fold.shifts.lasts)
        widths = np.sqrt(self._widths**2 + self._normal**2 * np.where(shifted, 0, unusual))
        levels = np.maximum([value, fold.shifts.lasts, fold.shifts.reverts], self._lowest)
        return Prediction(
            value,
            *self._bounds(np.fmin.reduce(levels), np.fmax.reduce(levels), widths),
            shifted=shifted[:, 0],
            followed=followed,
            disputed=widths.sum(axis=1) > self._notable,
        )

    def _value(self, fold: Fold) -> tuple[Floats, np.ndarray]:
        # Weights won before a shift say little after it. One sample alone may be a spike.
        followed = (fold.shifts.held > 1) & self._blended
        value = np.where(followed[:, None], fold.shifts.lasts, self._blend.mix(fold.forecasts))
        return np.maximum(value, self._lowest), followed

    def _disagreement(self, forecasts: Mapping[str, Floats]) -> Floats:
        """The weighted standard deviation of the blended models' forecasts."""
        kept = {name: np.maximum(forecasts[name], self._lowest) for name in self._blend.weights}
        mean = self._blend.mix(kept)
        return np.sqrt(self._blend.mix({n: self._distance(f, mean) ** 2 for n, f in kept.items()}))

    def _distance(self, values: Floats, centre: Floats) -> Floats:
        """The size of the difference, or on a relative channel of the ratio's logarithm."""
        distance, relative = values - centre, self._relative
        if relative.any():
            distance[..., relative] = np.log(values[..., relative] / centre[..., relative])
        return np.abs(distance)

    def _bounds(self, low: Floats, high: Floats, widths: Floats) -> tuple[Floats, Floats]:
        # A ratio is exponential only in the width that the backtest measured. What is assumed
        # beyond that adds to it in proportion, so that an interval cannot explode.
        measured = _trust(self._evidence, _RATIO_EVIDENCE) * self._widths
        measured[:, ~self._relative] = 0
        ratio = np.maximum.accumulate(np.exp(measured) * (1 + widths - measured), axis=1)
        ratio, margin = np.where(self._relative, ratio, 1), np.where(self._relative, 0, widths)
        return np.maximum(low / ratio - margin, self._floor), high * ratio + margin


def _trust(evidence: Floats, half: float) -> Floats:
    """From 0 without evidence, through 1/2 at `half`, to 1."""
    return evidence**2 / (evidence**2 + half**2)


def half_widths(
    errors: Floats, origins: Ints, level: float, growth: Floats
) -> tuple[Floats, Floats]:
    """(steps, targets), from the sizes of `errors` (origins, steps, targets), NaN where unknown.

    Where the errors are few, and past their reach, a target's widths grow as step^`growth`.
    Each comes with the number of independent errors behind it.
    """
    steps, known = np.arange(1, errors.shape[1] + 1), ~np.isnan(errors)
    counts = known.sum(axis=0)
    scored = counts > 0
    reach = origins[::-1][known[::-1].argmax(axis=0)] - origins[known.argmax(axis=0)] + 1
    # Forecasts that overlap share their errors, and so are less evidence than their number.
    evidence = np.minimum(counts, 2 * reach / steps[:, None])
    measured = np.where(scored, quantile(errors, level, weibull=True), 0.0)
    # Where too few errors lie beyond the quantile to place it, Student's tail is the floor.
    if (few := scored & (counts * (1 - level) < 3)).any():
        tail = stdtrit(counts[few] + _EXTRA_FREEDOM, (1 + level) / 2)
        measured[few] = np.maximum(measured[few], tail * np.sqrt(column_means(errors[:, few] ** 2)))
    falling = scored & (measured < np.maximum.accumulate(measured))
    for target in np.flatnonzero(falling.any(axis=0)):
        places = scored[:, target], target
        measured[places] = isotonic_regression(measured[places], weights=evidence[places]).x
    trust = _trust(evidence, _GROWTH_EVIDENCE)
    widths = [measured[scored.argmax(axis=0), np.arange(len(growth))]]
    for step, width, share in zip(steps[1:], measured[1:], trust[1:], strict=True):
        assumed = widths[-1] * (step / (step - 1)) ** growth
        widths.append(np.maximum(widths[-1], share * width + (1 - share) * assumed))
    return np.array(widths), evidence
