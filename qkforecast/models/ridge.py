"""Cross-validated kernel ridge regression on plain arrays.

Eliminating rows J from [K + αI | y] leaves y_I − K_IJ (K_JJ + αI)⁻¹ y_J beside every other row I,
which is the residual of a model trained on J. Folds are contiguous, so one sweep of elimination
down the matrix serves the rows before every fold, and only the rows after it are solved apart.
Five folds cost about 0.6 M³ operations for each α, and gaps only lower that.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from qkforecast.arrays import Floats, Ints, in_chunks
from qkforecast.models.lane_ridge import lane_residuals
from qkforecast.progress import Stage
from qkforecast.simulation.lanes import LANES

# Past this, the lanes' copies of the matrix leave the cache, and LAPACK gains from its threads.
_MOST_LANE_WINDOWS = 512


@dataclass(frozen=True)
class GramRidge:
    """
    Attributes:
        gram: (M, M), symmetric.
        targets: (M, T).
        folds: As from `gapped_folds`.
    """

    gram: Floats
    targets: Floats
    folds: Ints

    def fold_errors(self, alphas: Floats, horizons: int) -> Floats:
        """(alphas, horizons) sums of squared held-out residuals; inf if K + αI is not definite."""
        size, count = self.targets.shape
        if count <= 1.5 * size:
            residuals = self._residuals(self.targets, alphas)
            errors = np.einsum("amt,amt->at", residuals, residuals)
            # fmin turns NaN into inf.
            return np.fmin(errors.reshape(len(alphas), horizons, -1).sum(axis=2), np.inf)
        # The residuals are R y, so for many targets their squares are ⟨RᵀR, y yᵀ⟩.
        operators = self._residuals(np.eye(size), alphas)
        blocks = self.targets.T.reshape(horizons, -1, size)
        left, right = ((one.mT @ one).reshape(len(one), -1) for one in (operators, blocks))
        return np.fmin(np.maximum(left @ right.T, 0), np.inf)

    def coefficients(self, alphas: Floats) -> Floats:
        """(M, T) solutions of (K + αI) β = y, with one α for each target."""
        coefficients = np.empty_like(self.targets)
        for alpha in np.unique(alphas):
            columns = alphas == alpha
            targets = self.targets[:, columns]
            if (factor := _cholesky(self.gram.T, alpha)) is not None:
                coefficients[:, columns], _ = lapack.dpotrs(factor, targets, lower=1)
            else:  # Every fold's part of a matrix can be definite where the whole is not.
                shifted = self.gram + alpha * np.eye(len(targets))
                coefficients[:, columns] = np.linalg.solve(shifted, targets)
        return coefficients

    def _residuals(self, targets: Floats, alphas: Floats) -> Floats:
        """(alphas, M, T), with NaN for an α that leaves a fold's matrix indefinite."""
        gram, folds = self.gram, self.folds
        # All lanes take as long as LAPACK does for about so many values of α.
        lanes_cost = len(gram) / 85 + targets.shape[1] / 60
        if len(gram) > _MOST_LANE_WINDOWS or lanes_cost > min(len(alphas), LANES):
            residuals = np.empty((len(alphas), *targets.shape))
            with Stage("Ridge penalties", len(alphas)) as stage:
                for own, alpha in zip(residuals, alphas, strict=True):
                    own[:] = _blocked_residuals(gram, targets, alpha, folds)
                    stage.advance()
            return residuals
        if len(alphas) <= LANES:
            return lane_residuals(gram, targets, alphas, folds)
        return np.concatenate([self._residuals(targets, one) for one in in_chunks(alphas, LANES)])


def _blocked_residuals(gram: Floats, targets: Floats, alpha: float, folds: Ints) -> Floats:
    # `rest` is the lower triangle of what is not yet eliminated, without its α.
    rest, left = gram.T, targets
    residuals = np.full(targets.shape, np.nan)
    done = 0
    for fold in folds:
        if step := fold[0] - done:
            if (factor := _cholesky(rest[:step, :step], alpha)) is None:
                break
            below = blas.dtrsm(1.0, factor, rest[step:, :step], side=1, lower=1, trans_a=1)
            left = left[step:] - below @ blas.dtrsm(1.0, factor, left[:step], lower=1)
            rest = blas.dsyrk(-1.0, below, 1.0, rest[step:, step:], lower=1)
            done += step
        _, start, stop, after = fold - done
        held = left[start:stop]
        if after < len(rest):
            if (factor := _cholesky(rest[after:, after:], alpha)) is None:
                break
            solved, _ = lapack.dpotrs(factor, left[after:], lower=1)
            held = held - rest[after:, start:stop].T @ solved
        residuals[fold[1] : fold[2]] = held
    return residuals


def _cholesky(lower: Floats, alpha: float) -> Floats | None:
    shifted = np.array(lower, order="F")
    shifted.T.flat[:: len(shifted) + 1] += alpha
    factor, failed = lapack.dpotrf(shifted, lower=1, clean=0, overwrite_a=1)
    return None if failed else factor
