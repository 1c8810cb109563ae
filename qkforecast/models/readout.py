"""Linear readouts: the ridge regression behind every model that has explicit features."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.models.feature_ridge import FeatureRidge
from qkforecast.models.folds import gapped_folds
from qkforecast.models.metrics import explained, spread
from qkforecast.models.ridge import dual_coefficients, fold_errors
from qkforecast.models.search import best_alphas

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


def best_readouts(
    candidates: Iterable[tuple[dict[str, Any], Floats]],
    targets: Floats,
    folds: int,
    gap: int,
    positions: Ints | None = None,
) -> list[Readout]:
    """For each horizon, the readout of whichever candidate validates best.

    Args:
        candidates: Parameters, each with the (M, F) features that they give.
        targets: (M, H, T).
        folds, gap, positions: As in `gapped_folds`.
    """
    bounds = gapped_folds(np.arange(len(targets)) if positions is None else positions, folds, gap)
    fits = [_readouts(params, features, targets, bounds) for params, features in candidates]
    return [max(rivals, key=lambda one: one.cv_r2) for rivals in zip(*fits, strict=True)]


def read_out(readouts: list[Readout], features: Callable[..., Floats]) -> Floats:
    """(K, H, T) forecasts. `features(**params)` is called once for each distinct setting."""
    forecasts: dict[int, Floats] = {}
    for first, leader in enumerate(readouts):
        if first not in forecasts:
            values = features(**leader.params)
            for horizon, readout in enumerate(readouts):
                if readout.params == leader.params:
                    forecasts[horizon] = values @ readout.weights + readout.intercept
    return np.stack([forecasts[horizon] for horizon in range(len(readouts))], axis=1)


def _readouts(
    params: dict[str, Any], features: Floats, targets: Floats, folds: Ints
) -> list[Readout]:
    count, horizons, width = targets.shape
    feature_mean, target_mean = features.mean(axis=0), targets.mean(axis=0)
    centred = (targets - target_mean).reshape(count, -1)
    alphas = RELATIVE_ALPHAS * (features.var(axis=0).sum() or 1.0)
    if count < 2 * features.shape[1]:
        shifted = features - feature_mean
        gram = shifted @ shifted.T
        best, errors = best_alphas(fold_errors(gram, centred, alphas, folds), alphas, horizons)
        blocks = np.split(centred, horizons, axis=1)
        weights = [
            shifted.T @ dual_coefficients(gram, block, alpha)
            for block, alpha in zip(blocks, best, strict=True)
        ]
    else:
        ridge = FeatureRidge(folds, features.shape[1], horizons * width)
        for start in range(0, count, _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            ridge.add(start, features[rows] - feature_mean, centred[rows])
        best, errors = best_alphas(ridge.fold_errors(alphas), alphas, horizons)
        weights = np.split(ridge.coefficients(np.repeat(best, width)), horizons, axis=1)
    return [
        Readout(
            params,
            weights[h],
            target_mean[h] - feature_mean @ weights[h],
            float(best[h]),
            explained(float(errors[h]), spread(targets[:, h])),
        )
        for h in range(horizons)
    ]
