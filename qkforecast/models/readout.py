"""Linear readouts: the ridge regression behind every model that has explicit features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats, Ints, in_chunks
from qkforecast.models.feature_ridge import FeatureRidge
from qkforecast.models.folds import gapped_folds, spaced_rows
from qkforecast.models.metrics import explained, spread
from qkforecast.models.ridge import dual_coefficients, fold_errors
from qkforecast.models.search import best_alphas
from qkforecast.models.windowed import WindowRegressor

# Relative to a row's mean squared length, so that they suit features of any scale and number.
RELATIVE_ALPHAS = np.logspace(-8, 2, 11)
_CHUNK_ROWS = 4_096


@dataclass(frozen=True)
class Readout:
    """One horizon's forecast, `features @ weights + intercept`, and how it was chosen."""

    params: dict[str, Any]
    weights: Floats
    intercept: Floats
    alpha: float
    cv_r2: float

    @property
    def settings(self) -> dict[str, Any]:
        return {"params": dict(self.params), "alpha": self.alpha, "cv_r2": self.cv_r2}


class ReadoutForecaster(WindowRegressor, ABC):
    """Ridge regression on features of a window, with their parameters tuned for each horizon."""

    folds: int
    gap: int
    tuning_windows: ClassVar[int] = 3_000

    @abstractmethod
    def candidates(self) -> list[dict[str, Any]]:
        """The parameters to try, for windows of `window_shape_`."""

    @abstractmethod
    def features(self, windows: Floats, /, **params: Any) -> Floats:
        """(M, F) features of (M, C, N) windows."""

    def search_features(self, windows: Floats, /, **params: Any) -> Floats:
        """What to tune on in place of `features`."""
        return self.features(windows, **params)

    def fit(self, X: ArrayLike, y: ArrayLike, positions: Ints | None = None) -> Self:
        """`positions` place unevenly spaced windows in time, in the unit of `gap`."""
        windows, targets = self._remember_shapes(X, y)
        positions = np.arange(len(windows)) if positions is None else positions
        rows = spaced_rows(len(windows), self.tuning_windows)
        readouts = best_readouts(
            (
                (params, self.search_features(windows[rows], **params))
                for params in self.candidates()
            ),
            targets[rows],
            gapped_folds(positions[rows], self.folds, self.gap),
        )
        if len(rows) < len(windows) or self._searches_elsewhere():
            folds = gapped_folds(positions, self.folds, self.gap)
            for params, horizons in _groups(readouts):
                chunks = (
                    self.features(chunk, **params) for chunk in in_chunks(windows, _CHUNK_ROWS)
                )
                refitted = _readouts(params, chunks, targets[:, horizons], folds)
                for horizon, readout in zip(horizons, refitted, strict=True):
                    readouts[horizon] = readout
        return self._keep(readouts)

    def predict(self, X: ArrayLike) -> Floats:
        chunks = in_chunks(self._new_windows(X), _CHUNK_ROWS)
        parts = [read_out(self.readouts_, partial(self.features, chunk)) for chunk in chunks]
        return self._shaped(np.concatenate(parts))

    def _searches_elsewhere(self) -> bool:
        return False

    def _keep(self, readouts: list[Readout]) -> Self:
        self.readouts_ = readouts
        self.settings_ = [readout.settings for readout in readouts]
        return self


def best_readouts(
    candidates: Iterable[tuple[dict[str, Any], Floats]], targets: Floats, folds: Ints
) -> list[Readout]:
    """For each horizon of (M, H, T) `targets`, the readout of the candidate that validates best.

    A candidate is a set of parameters with the (M, F) features that they give.
    """
    fits = [_readouts(params, iter([features]), targets, folds) for params, features in candidates]
    return [max(rivals, key=lambda one: one.cv_r2) for rivals in zip(*fits, strict=True)]


def read_out(readouts: list[Readout], features: Callable[..., Floats]) -> Floats:
    """(K, H, T) forecasts. `features(**params)` is called once for each distinct setting."""
    forecasts: dict[int, Floats] = {}
    for params, horizons in _groups(readouts):
        values = features(**params)
        forecasts |= {h: values @ readouts[h].weights + readouts[h].intercept for h in horizons}
    return np.stack([forecasts[horizon] for horizon in range(len(readouts))], axis=1)


def _groups(readouts: list[Readout]) -> list[tuple[dict[str, Any], list[int]]]:
    params = [readout.params for readout in readouts]
    distinct = [one for index, one in enumerate(params) if one not in params[:index]]
    return [(one, [h for h, other in enumerate(params) if other == one]) for one in distinct]


def _readouts(
    params: dict[str, Any], chunks: Iterator[Floats], targets: Floats, folds: Ints
) -> list[Readout]:
    count, horizons, width = targets.shape
    first = next(chunks)
    target_mean = targets.mean(axis=0)
    centred = (targets - target_mean).reshape(count, -1)
    shift = first.mean(axis=0)
    alphas = RELATIVE_ALPHAS * (first.var(axis=0).sum() or 1.0)
    # A constant feature is the intercept of each fold, whose own means differ from the shift.
    level = np.sqrt(alphas[0] / RELATIVE_ALPHAS[0])

    def design(features: Floats) -> Floats:
        return np.column_stack([features - shift, np.full(len(features), level)])

    if len(first) == count < 2 * first.shape[1]:
        rows = design(first)
        gram = rows @ rows.T
        best, errors = best_alphas(fold_errors(gram, centred, alphas, folds), alphas, horizons)
        weights: Floats = rows.T @ dual_coefficients(gram, centred, np.repeat(best, width))
    else:
        ridge, start = FeatureRidge(folds, first.shape[1] + 1, horizons * width), 0
        for chunk in chain([first], chunks):
            ridge.add(start, design(chunk), centred[start : start + len(chunk)])
            start += len(chunk)
        best, errors = best_alphas(ridge.fold_errors(alphas), alphas, horizons)
        weights = ridge.coefficients(np.repeat(best, width))
    return [
        Readout(
            params,
            block[:-1],
            target_mean[h] + level * block[-1] - shift @ block[:-1],
            float(best[h]),
            explained(float(errors[h]), spread(targets[:, h])),
        )
        for h, block in enumerate(np.split(weights, horizons, axis=1))
    ]
