"""Making a measured training matrix positive semidefinite."""

from typing import NamedTuple

import numpy as np

from qkforecast.arrays import Floats


class Repaired(NamedTuple):
    """The matrix, and columns that span its range; None where that is the whole space."""

    matrix: Floats
    span: Floats | None = None


def repair_gram(matrix: Floats, method: str | None) -> Repaired:
    """
    clip: drop the negative eigenvalues. shift: raise all until none is negative.
    lowrank: also drop positive ones no larger than the most negative, which are noise as well.
    """
    if method is None:
        return Repaired(matrix)
    values, vectors = np.linalg.eigh(matrix)
    lowest = values[0]
    if lowest >= 0:
        return Repaired(matrix)
    if method == "shift":
        return Repaired(matrix - lowest * np.eye(len(matrix)))
    kept = values > (min(-lowest, values[-1] / 2) if method == "lowrank" else 0.0)
    span = vectors[:, kept]
    factor = span * np.sqrt(values[kept])
    return Repaired(factor @ factor.T, span)
