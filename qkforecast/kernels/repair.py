"""Making a measured training matrix positive semidefinite."""

from typing import NamedTuple

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.decomposing import decomposed

# Beside the matrix: LAPACK's copy and its workspace of two more, and the eigenvectors.
REPAIR_COPIES = 4
_LABEL = "Repairing the matrix"


class Repaired(NamedTuple):
    """
    Attributes:
        least_ridge: A smaller ridge penalty would fit the noise that is left in the matrix.
            Cross-validation cannot see that, since its folds share the matrix's noise.
        kept: The eigenvectors that remain, where some were dropped.
        scales: The factor on each window's row and column.
    """

    matrix: Floats
    least_ridge: float = 0.0
    kept: Floats | None = None
    scales: Floats | float = 1.0

    def matching(self, rows: Floats) -> Floats:
        """Test rows in the matrix's range. Outside it, a regression would only amplify noise."""
        if self.kept is None:
            return rows
        return rows @ self.kept @ self.kept.T * (self.scales * np.mean(self.scales))


def repair_gram(matrix: Floats, method: str | None, row_noise: float = 0.0) -> Repaired:
    """
    clip: drop the negative eigenvalues.
    lowrank: also drop positive ones no larger than the most negative, which are noise as well.
    shift: raise all by twice the most negative, so that none is left near zero.

    Args:
        row_noise: The length of the error in a test row. An eigenvalue below it would amplify
            that error, also where chance has left none negative, so the ridge makes up the rest.
    """
    if method in (None, "shift"):
        values = decomposed(np.linalg.eigvalsh, matrix, _LABEL)
    else:
        values, vectors = decomposed(np.linalg.eigh, matrix, _LABEL)
    noise = -values[0]
    if noise <= 0:
        return Repaired(matrix, max(row_noise - values[0], 0.0))
    if method is None:
        return Repaired(matrix, least_ridge=noise + max(noise, row_noise))
    if method == "shift":
        shifted = matrix + np.diag(np.full(len(matrix), 2 * noise))
        return Repaired(shifted, max(row_noise - noise, 0.0))
    least = min(noise, values[-1] / 2) if method == "lowrank" else 0.0
    first = np.searchsorted(values, least, side="right")
    kept = vectors[:, first:].copy()
    del vectors
    factor = kept * np.sqrt(values[first:])
    # Dropping eigenvalues moves the diagonal, which is the best-known part of the matrix.
    scales = np.sqrt(np.diagonal(matrix) / np.maximum(np.vecdot(factor, factor), 1e-300))
    factor *= scales[:, np.newaxis]
    repaired = factor @ factor.T
    np.fill_diagonal(repaired, np.diagonal(matrix))
    least_ridge = max(noise if method == "clip" else 0.0, row_noise - values[first])
    return Repaired(repaired, least_ridge, kept, scales)


def shortfall(matrix: Floats) -> float:
    """How far the least eigenvalue is below zero, or 0."""
    try:  # This takes a tenth of the time of any eigenvalue, and usually settles it.
        decomposed(np.linalg.cholesky, matrix, _LABEL)
    except np.linalg.LinAlgError:
        return max(0.0, -decomposed(np.linalg.eigvalsh, matrix, _LABEL)[0])
    return 0.0
