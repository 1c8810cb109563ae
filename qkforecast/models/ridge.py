"""Cross-validated kernel ridge regression on plain arrays.

Eliminating rows J from [K + αI | y] leaves y_I − K_IJ (K_JJ + αI)⁻¹ y_J beside every other row I,
which is the residual of a model trained on J. Folds are contiguous, so one sweep of elimination
down the matrix serves the rows before every fold, and only the rows after it are solved apart.
Five folds cost about 0.6 M³ operations for each α, and gaps only lower that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from qkforecast.arrays import Floats, Ints
from qkforecast.compiled import compiled
from qkforecast.simulation.lanes import LANES, aligned, load, splat, store

# Below this many windows, calling LAPACK costs more than its work, and all lanes fit the cache.
_SMALL = 100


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

    def fold_errors(self, alphas: Floats) -> Floats:
        """(alphas, T) sums of squared held-out residuals; inf where K + αI is not definite."""
        gram, targets, folds = self.gram, self.targets, self.folds
        if len(gram) < _SMALL:
            return _small_errors(np.concatenate([gram, targets], axis=1), alphas, folds)
        return np.array([_large_errors(gram, targets, alpha, folds) for alpha in alphas])

    def coefficients(self, alphas: Floats) -> Floats:
        """(M, T) solutions of (K + αI) β = y, with one α for each target."""
        coefficients = np.empty_like(self.targets)
        for alpha in np.unique(alphas):
            shifted = self.gram.copy()
            shifted[np.diag_indices(len(shifted))] += alpha
            columns = alphas == alpha
            coefficients[:, columns] = np.linalg.solve(shifted, self.targets[:, columns])
        return coefficients


def _large_errors(gram: Floats, targets: Floats, alpha: float, folds: Ints) -> Floats:
    # `rest` is the lower triangle of what is not yet eliminated, without its α.
    rest, residuals = gram.T, targets
    errors = np.zeros(targets.shape[1])
    done = 0
    for fold in folds:
        if step := fold[0] - done:
            if (factor := _cholesky(rest[:step, :step], alpha)) is None:
                return errors + np.inf
            below = blas.dtrsm(1.0, factor, rest[step:, :step], side=1, lower=1, trans_a=1)
            residuals = residuals[step:] - below @ blas.dtrsm(
                1.0, factor, residuals[:step], lower=1
            )
            rest = blas.dsyrk(-1.0, below, 1.0, rest[step:, step:], lower=1)
            done += step
        _, start, stop, after = fold - done
        held = residuals[start:stop]
        if after < len(rest):
            if (factor := _cholesky(rest[after:, after:], alpha)) is None:
                return errors + np.inf
            solved, _ = lapack.dpotrs(factor, residuals[after:], lower=1)
            held = held - rest[after:, start:stop].T @ solved
        errors += (held * held).sum(axis=0)
    return errors


def _cholesky(lower: Floats, alpha: float) -> Floats | None:
    shifted = np.array(lower, order="F")
    shifted.T.flat[:: len(shifted) + 1] += alpha
    factor, failed = lapack.dpotrf(shifted, lower=1, clean=0, overwrite_a=1)
    return None if failed else factor


@compiled
def _small_errors(system: Floats, alphas: Floats, folds: Ints) -> Floats:
    """`system` is [K | y]. Each α has a lane of the vectors, so that short rows waste none."""
    size, width = system.shape
    # Rows go in twos and columns in fours, which may reach past the end.
    shape = size + 1, width + 3, LANES
    rest = aligned(shape[0] * shape[1]).reshape(shape)
    later = aligned(shape[0] * shape[1]).reshape(shape)
    inverses, factors = np.empty((size, LANES)), aligned(2 * size).reshape(size, 2, LANES)
    errors = np.empty((len(alphas), width - size))
    for first in range(0, len(alphas), LANES):
        lanes = alphas[np.minimum(first + np.arange(LANES), len(alphas) - 1)]
        for row in range(size + 1):
            for column in range(max(row - 1, 0), width + 3):
                entry = system[row, column] if row < size and column < width else 0.0
                store(rest, (row, column), splat(entry))
            rest[row, row] += lanes
        sums, definite = np.zeros((shape[1], LANES)), np.ones(LANES, np.bool_)
        done = 0
        for before, start, stop, after in folds:
            _eliminate(rest, done, before, inverses, factors, definite)
            done = before
            for row in range(after, size + 1):
                for column in range(max(row - 1, 0), width + 3):
                    store(later, (row, column), load(rest, (row, column)))
            _eliminate(later, after, size, inverses, factors, definite)
            for target in range(size, width, 4):
                for row in range(size - 1, after - 1, -1):
                    for step, left in enumerate(_unexplained(later, row, later, row + 1, target)):
                        store(later, (row, target + step), left * load(inverses, (row,)))
                for row in range(start, stop):
                    for step, left in enumerate(_unexplained(rest, row, later, after, target)):
                        store(sums, (target + step,), load(sums, (target + step,)) + left * left)
        for lane in range(min(LANES, len(alphas) - first)):
            for target in range(size, width):
                errors[first + lane, target - size] = (
                    sums[target, lane] if definite[lane] else np.inf
                )
    return errors


@compiled(inline="always")
def _four(matrix: Floats, row: int, column: int) -> Any:
    a, b = load(matrix, (row, column)), load(matrix, (row, column + 1))
    return a, b, load(matrix, (row, column + 2)), load(matrix, (row, column + 3))


@compiled(inline="always")
def _less(four: Any, factor: Any, other: Any) -> Any:
    a, b = four[0] - factor * other[0], four[1] - factor * other[1]
    return a, b, four[2] - factor * other[2], four[3] - factor * other[3]


@compiled(inline="always")
def _unexplained(matrix: Floats, row: int, solved: Floats, first: int, target: int) -> Any:
    """Four targets of a row, less what the solution's rows from `first` on account for."""
    left = _four(matrix, row, target)
    for k in range(first, len(solved) - 1):
        left = _less(left, load(matrix, (row, k)), _four(solved, k, target))
    return left


@compiled(error_model="numpy")
def _eliminate(
    upper: Floats, first: int, last: int, inverses: Floats, factors: Floats, definite: np.ndarray
) -> None:
    """Eliminate rows first to last − 1 from the rows below, and keep their pivots' inverses."""
    size, width = upper.shape[0] - 1, upper.shape[1] - 3
    for row in range(first, size if first < last else first, 2):
        stop = min(row, last)
        for k in range(first, stop):
            for side in range(2):
                store(factors, (k, side), load(upper, (k, row + side)) * load(inverses, (k,)))
        for column in range(row, width, 4):
            top, bottom = _four(upper, row, column), _four(upper, row + 1, column)
            for k in range(first, stop):
                above = _four(upper, k, column)
                top = _less(top, load(factors, (k, 0)), above)
                bottom = _less(bottom, load(factors, (k, 1)), above)
            for step in range(4):
                store(upper, (row, column + step), top[step])
                store(upper, (row + 1, column + step), bottom[step])
        for pivot in range(row, min(row + 2, last)):
            for lane in range(LANES):
                definite[lane] &= upper[pivot, pivot, lane] > 0
                inverses[pivot, lane] = 1 / upper[pivot, pivot, lane] if definite[lane] else 0.0
            if pivot == row:
                factor = load(upper, (row, row + 1)) * load(inverses, (row,))
                for column in range(row + 1, width):
                    below = load(upper, (row + 1, column)) - factor * load(upper, (row, column))
                    store(upper, (row + 1, column), below)
