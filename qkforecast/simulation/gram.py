"""Fidelities between two batches of statevectors."""

import numpy as np
from numba import njit

from qkforecast.arrays import Complexes, Floats

# A tile of inner products stays in cache until it is squared, so only the result is ever large.
_TILE = 128


def fidelities(left: Complexes, right: Complexes | None = None) -> Floats:
    """|⟨left_i|right_j⟩|². Without `right`, half the products give the symmetric matrix."""
    kets = left if right is None else right
    result = np.empty((len(left), len(kets)))
    for row in range(0, len(left), _TILE):
        bras = left[row : row + _TILE].conj()
        for column in range(row if right is None else 0, len(kets), _TILE):
            _store_squares(
                bras @ kets[column : column + _TILE].T, result, row, column, right is None
            )
    if right is None:
        np.fill_diagonal(result, 1.0)
    return result


@njit(cache=True)
def _store_squares(tile: Complexes, result: Floats, row: int, column: int, mirror: bool) -> None:
    height, width = tile.shape
    for i in range(height):
        out = result[row + i, column : column + width]
        for j in range(width):
            out[j] = min(tile[i, j].real ** 2 + tile[i, j].imag ** 2, 1.0)
    if mirror:
        for j in range(width):
            out = result[column + j, row : row + height]
            for i in range(j if row == column else height):
                out[i] = min(tile[i, j].real ** 2 + tile[i, j].imag ** 2, 1.0)
