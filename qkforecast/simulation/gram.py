"""Fidelities between two batches of statevectors."""

import numpy as np
from numba import njit

from qkforecast.arrays import Complexes, Floats

# A tile of inner products stays in cache until it is squared, so only the result is ever large.
_TILE = 128


def fidelities(left: Complexes, right: Complexes | None = None) -> Floats:
    """|⟨left_i|right_j⟩|². Without `right`, half the products give the symmetric matrix."""
    symmetric = right is None
    right = left if right is None else right
    # Gauss's trick: three real products in place of the four inside a complex one.
    bras = np.array([left.real, left.imag, left.real - left.imag])
    kets = np.array([right.real, right.imag, right.real + right.imag]).swapaxes(1, 2)
    result = np.empty((len(left), len(right)))
    for row in range(0, len(left), _TILE):
        for column in range(row if symmetric else 0, len(right), _TILE):
            products = bras[:, row : row + _TILE] @ kets[:, :, column : column + _TILE]
            _store_squares(products, result, row, column, symmetric)
    if symmetric:
        np.fill_diagonal(result, 1.0)
    return result


@njit(cache=True, fastmath=True)
def _store_squares(products: Floats, result: Floats, row: int, column: int, mirror: bool) -> None:
    _, height, width = products.shape
    tile = products[0]
    for i in range(height):
        first, second, mixed = tile[i], products[1, i], products[2, i]
        out = result[row + i, column : column + width]
        for j in range(width):
            real, imag = first[j] + second[j], mixed[j] - first[j] + second[j]
            first[j] = out[j] = min(real * real + imag * imag, 1.0)
    if mirror:
        for j in range(width):
            out = result[column + j, row : row + height]
            for i in range(j if row == column else height):
                out[i] = tile[i, j]
