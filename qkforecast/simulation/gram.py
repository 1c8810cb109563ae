"""Fidelities between two batches of statevectors.

On short states, a BLAS product spends its time packing and storing complex numbers that are
only squared. Here the sums stay in registers until they are fidelities.
"""

from typing import Any

import numpy as np

from qkforecast.arrays import Complexes, Floats
from qkforecast.compiled import compiled
from qkforecast.simulation.lanes import LANES, aligned, load, splat, store

# A tile stays in cache until its mirror image is written too.
_TILE = 64
# States of this many amplitudes outgrow the cache, and BLAS is faster.
_LONG = 2**13


def fidelities(left: Complexes, right: Complexes | None = None) -> Floats:
    """|⟨left_i|right_j⟩|². Without `right`, half the products give the symmetric matrix."""
    if left.shape[1] >= _LONG:
        result = _long_fidelities(left, right)
    else:
        bras = _in_lanes(left)
        result = np.empty((len(left), len(left if right is None else right)))
        _fill(bras, bras if right is None else _in_lanes(right), result, right is None)
    if right is None:
        np.fill_diagonal(result, 1.0)
    return result


def _long_fidelities(left: Complexes, right: Complexes | None) -> Floats:
    """BLAS reads the states where they lie, with no copy and no conjugate."""
    from scipy.linalg.blas import zgemm, zherk

    products = zherk(1, left.T, trans=2) if right is None else zgemm(1, left.T, right.T, trans_a=2)
    result = np.minimum(np.abs(products) ** 2, 1.0, order="C")
    return np.maximum(result, result.T) if right is None else result


@compiled
def _in_lanes(states: Complexes) -> Floats:
    """(groups, amplitudes, real and imaginary, LANES), with zeros after the last state."""
    groups, size = -(-len(states) // LANES), states.shape[1]
    packed = aligned(groups * size * 2).reshape(groups, size, 2, LANES)
    packed[-1] = 0.0
    for row in range(len(states)):
        for k in range(size):
            packed[row // LANES, k, 0, row % LANES] = states[row, k].real
            packed[row // LANES, k, 1, row % LANES] = states[row, k].imag
    return packed


@compiled(fastmath=True)
def _fill(bras: Floats, kets: Floats, result: Floats, mirror: bool) -> None:
    tile = aligned(_TILE**2 // LANES).reshape(_TILE, -1, LANES)
    flat = tile.reshape(_TILE, _TILE)
    for row in range(0, result.shape[0], _TILE):
        height = min(_TILE, result.shape[0] - row)
        for column in range(row if mirror else 0, result.shape[1], _TILE):
            width = min(_TILE, result.shape[1] - column)
            for group in range(-(-width // LANES)):
                for i in range(0, height, 4):
                    _four_rows(bras, row + i, kets, column // LANES + group, tile, i, group)
            for i in range(height):
                out = result[row + i, column : column + width]
                for j in range(width):
                    out[j] = min(flat[i, j], 1.0)
            for j in range(width if mirror else 0):
                out = result[column + j, row : row + height]
                for i in range(j if row == column else height):
                    out[i] = min(flat[i, j], 1.0)


@compiled(inline="always")
def _four_rows(bras: Floats, row: int, kets: Floats, at: int, tile: Floats, i: int, j: int) -> None:
    """Four bras from `row` on against the group of kets `at`, into `tile[i : i + 4, j]`."""
    group, lane = row // LANES, row % LANES
    a = b = c = d = (splat(0.0), splat(0.0))
    for k in range(kets.shape[1]):
        ket = load(kets, (at, k, 0)), load(kets, (at, k, 1))
        a = _add_product(a, bras[group, k, 0, lane], bras[group, k, 1, lane], ket)
        b = _add_product(b, bras[group, k, 0, lane + 1], bras[group, k, 1, lane + 1], ket)
        c = _add_product(c, bras[group, k, 0, lane + 2], bras[group, k, 1, lane + 2], ket)
        d = _add_product(d, bras[group, k, 0, lane + 3], bras[group, k, 1, lane + 3], ket)
    for offset, (real, imag) in enumerate((a, b, c, d)):
        store(tile, (i + offset, j), real * real + imag * imag)


@compiled(inline="always")
def _add_product(total: Any, real: float, imag: float, ket: Any) -> Any:
    x, y = splat(real), splat(imag)
    return total[0] + x * ket[0] + y * ket[1], total[1] + x * ket[1] - y * ket[0]
