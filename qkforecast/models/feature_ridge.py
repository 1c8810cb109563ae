"""Cross-validated ridge regression on explicit features, which may arrive in chunks."""

import numpy as np

from qkforecast.arrays import Floats, Ints


class FeatureRidge:
    """Sums the moments of each fold, so that memory does not grow with the number of rows.

    Args:
        folds: As from `gapped_folds`.
        features: F, the columns of the features.
        targets: T, the columns of the targets.
    """

    def __init__(self, folds: Ints, features: int, targets: int) -> None:
        self._folds = folds
        # Per fold, for the held-out rows and then for its gaps: Φᵀ[Φ | y].
        self._held, self._gaps = np.zeros((2, len(folds), features, features + targets))
        self._squares = np.zeros(targets)

    def add(self, first_row: int, features: Floats, targets: Floats) -> None:
        """Take in the rows from `first_row` on."""
        width = features.shape[1]
        self._squares += (targets * targets).sum(axis=0)
        bounds = np.clip(self._folds - first_row, 0, len(features))
        for held, gaps, (before, start, stop, after) in zip(
            self._held, self._gaps, bounds, strict=True
        ):
            for moments, low, high in (
                (gaps, before, start),
                (held, start, stop),
                (gaps, stop, after),
            ):
                if low < high:
                    block = features[low:high]
                    moments[:, :width] += block.T @ block
                    moments[:, width:] += block.T @ targets[low:high]

    def fold_errors(self, alphas: Floats, horizons: int) -> Floats:
        """(alphas, horizons) sums of squared held-out residuals."""
        width = self._held.shape[1]
        total = self._held.sum(axis=0)
        errors = np.tile(self._squares, (len(alphas), 1))
        for held, gaps in zip(self._held, self._gaps, strict=True):
            weights = _solve(total - held - gaps, alphas)
            errors += (weights * (held[:, :width] @ weights - 2 * held[:, width:])).sum(axis=1)
        return np.maximum(errors, 0).reshape(len(alphas), horizons, -1).sum(axis=2)

    def coefficients(self, alphas: Floats) -> Floats:
        """(F, T) weights from all rows, with one α for each target."""
        distinct, index = np.unique(alphas, return_inverse=True)
        return _solve(self._held.sum(axis=0), distinct)[index, :, np.arange(len(alphas))].T


def _solve(moments: Floats, alphas: Floats) -> Floats:
    """(alphas, F, T) solutions of (ΦᵀΦ + αI) w = Φᵀy."""
    width = len(moments)
    values, vectors = np.linalg.eigh(moments[:, :width])
    shrunk = np.maximum(values, 0)[:, None] + alphas[:, None, None]
    return vectors @ (vectors.T @ moments[:, width:] / shrunk)


def whitening(landmark_gram: Floats) -> Floats:
    """(L, F) matrix that turns kernel rows against L landmarks into Nyström features."""
    values, vectors = np.linalg.eigh(landmark_gram)
    kept = values > max(values[-1], 0) * 1e-12
    return vectors[:, kept] / np.sqrt(values[kept])
