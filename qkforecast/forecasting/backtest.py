"""A rolling backtest: what each model would have forecast, and how good that was."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isclose
from typing import Any

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.forecasting.shifts import Shifts, find_shifts
from qkforecast.models.blending import Blend, backtest_error, blend
from qkforecast.models.metrics import explained
from qkforecast.progress import Stage, track
from qkforecast.series.channels import History
from qkforecast.series.methods import SeriesModel
from qkforecast.series.statistics import column_means

# A model is out if it would get no weight even at this share of its error. One fold shows that only
# if it holds so many independent forecasts.
_BEST_HOPE, _CONCLUSIVE = 0.5, 24
# How many times as long a costly model takes to fit as another.
_COSTLY = 50


@dataclass(frozen=True)
class Fold:
    """Each model's (origins, steps, targets) forecasts, made without the samples after each."""

    origins: Ints
    forecasts: Mapping[str, Floats]
    shifts: Shifts


def run_fold(history: History, origins: Ints, models: Mapping[str, SeriesModel]) -> Fold:
    """Fit each of `models` on `history`."""
    forecasts, costs = {}, [_COSTLY if model.costly else 1 for model in models.values()]
    for name, model in track(models.items(), weights=costs):
        with Stage(f"Fitting {name}"):
            forecasts[name] = model.forecast(history, origins)
    return Fold(origins, forecasts, find_shifts(history, origins))


def outcomes(values: Floats, origins: Ints, steps: int) -> Floats:
    """What came to pass after each origin, with NaN at gaps and past the end of `values`."""
    padded = np.vstack([values, np.full((steps, values.shape[1]), np.nan)])
    return padded[origins[:, None] + np.arange(1, steps + 1)]


class Backtest:
    """The `folds` so far, judged on the samples that `history` knows.

    `forecasts` holds the models that ran in every fold.
    """

    def __init__(
        self, models: Mapping[str, SeriesModel], folds: Sequence[Fold], history: History
    ) -> None:
        self.models, self.folds, self.history = models, folds, history
        self.origins = np.concatenate([fold.origins for fold in folds])
        self.forecasts = {
            name: np.concatenate([fold.forecasts[name] for fold in folds])
            for name in folds[-1].forecasts
        }
        known = history.values[: history.known, : history.targets]
        self.truth = outcomes(known, self.origins, history.steps)
        self._samples = history.ahead(self.origins)
        self._adjusted = history.adjust(self.truth, self._samples)
        self.independent = min(len(self.origins), (np.ptp(self.origins) + 1) / history.steps)
        self.errors = {name: self._error(made) for name, made in self.forecasts.items()}

    def contenders(self) -> dict[str, SeriesModel]:
        """The models that are worth another fit."""
        early = len(self.folds) == 1 and self.independent < _CONCLUSIVE
        return {
            name: self.models[name]
            for name, error in self.errors.items()
            if early
            or not self.models[name].costly
            or name in self._weigh(self.errors | {name: _BEST_HOPE * error}).weights
        }

    def _weigh(self, errors: Mapping[str, float]) -> Blend:
        return blend(errors, self.independent, {name: self.models[name].prior for name in errors})

    def blend(self) -> Blend:
        """Of the models that ran in every fold. Those that dropped out are only ranked."""
        # Without a season or a trend some models coincide. They count once, as the likeliest: it
        # is the one to make use of a season for which the backtest's past was too short.
        errors: dict[str, float] = {}
        for name in sorted(self.errors, key=lambda name: -self.models[name].prior):
            if not any(isclose(self.errors[name], other) for other in errors.values()):
                errors[name] = self.errors[name]
        found = self._weigh(errors)
        ranking = sorted((errors | self._dropped(found.winner)).items(), key=lambda pair: pair[1])
        return Blend(dict(ranking), found.weights)

    def _dropped(self, winner: str) -> dict[str, float]:
        """Their errors, in the proportion to the winner's that they had over the folds they ran."""
        errors = {}
        for name in self.models:
            if name not in self.forecasts:
                made = np.concatenate(
                    [f.forecasts[name] for f in self.folds if name in f.forecasts]
                )
                ratio = self._error(made) / self._error(self.forecasts[winner][: len(made)])
                errors[name] = max(ratio, 1.0) * self.errors[winner]
        return errors

    def _error(self, forecasts: Floats) -> float:
        rows = len(forecasts)
        adjusted = self.history.adjust(forecasts, self._samples[:rows])
        return backtest_error(adjusted - self._adjusted[:rows])


def scores(tested: Sequence[Floats], past: Floats) -> list[dict[str, Any]]:
    """One channel's, for each column of its truth (NaN if unknown), value, lower and upper.

    MASE divides by the mean absolute change from one sample to the next in `past`; it is None
    where that is zero. sMAPE runs from 0 to 200.
    """
    truth, value, lower, upper = tested
    known = ~np.isnan(truth)
    errors, sizes = np.abs(value - truth), np.abs(value) + np.abs(truth)
    # The shift leaves a constant truth no variance from rounding.
    shifted = truth - np.fmin.reduce(truth)
    parts = (
        errors,
        errors**2,
        (shifted - column_means(shifted)) ** 2,
        200 * errors / np.where(sizes > 0, sizes, 1),
        (lower <= truth) & (truth <= upper),
    )
    counts = known.sum(axis=0)
    means = np.array([part.sum(axis=0, where=known) for part in parts]) / counts
    change = float(column_means(np.abs(np.diff(past))))
    return [
        {
            "r2": explained(square, variance),
            "rmse": square**0.5,
            "mase": error / change if change > 0 else None,
            "smape": smape,
            "coverage": inside,
            "forecasts": count,
        }
        for (error, square, variance, smape, inside), count in zip(
            means.T.tolist(), counts.tolist(), strict=True
        )
    ]
