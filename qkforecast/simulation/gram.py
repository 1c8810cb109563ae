"""Fidelities between two batches of statevectors.

On short states, a BLAS product spends its time packing and storing complex numbers that are
only squared. Here the sums stay in registers until they are fidelities.
"""

from collections.abc import Iterable

import numpy as np

from qkforecast.arrays import Complexes, Floats
from qkforecast.compiled import compiled, inner
from qkforecast.progress import track
from qkforecast.simulation.lanes import LANES, load, splat, store

# A tile stays in cache until its mirror image is written too.
_TILE = 64
# States of this many amplitudes outgrow the cache, and BLAS is faster.
_LONG = 2**13
# Progress moves after about this many products of amplitudes.
_BLOCK_PRODUCTS = 2**30


def fidelities(left: Complexes, right: Complexes | None = None) -> Floats:
    """|⟨left_i|right_j⟩|². Without `right`, half the products give the symmetric matrix."""
    kets, mirror = left if right is None else right, right is None
    result = np.empty((len(left), len(kets)))
    step = _TILE * max(1, _BLOCK_PRODUCTS // (_TILE * kets.size or 1))
    if left.shape[1] >= _LONG:
        for rows in compared_rows(result, step, mirror):
            _fill_long(left, kets, result, rows, mirror)
    else:
        bras, packed = _parts(left), _in_groups(_parts(kets))
        flat = np.empty((_TILE, _TILE))
        tile = flat.reshape(_TILE, -1, LANES)
        for rows in compared_rows(result, step, mirror):
            _fill(bras, packed, result, rows.start, rows.stop, tile, flat, mirror)
    if mirror:
        np.fill_diagonal(result, 1.0)
    return result


def compared_rows(matrix: Floats, step: int, mirror: bool) -> Iterable[slice]:
    """The rows in blocks, with progress. With `mirror`, each starts at the diagonal."""
    height, width = matrix.shape
    if height <= step:
        return [slice(0, height)]
    blocks = [slice(start, min(start + step, height)) for start in range(0, height, step)]
    entries = [(rows.stop - rows.start) * (width - mirror * rows.start) for rows in blocks]
    return track(blocks, "Comparing states", entries)


def _fill_long(bras: Complexes, kets: Complexes, result: Floats, rows: slice, mirror: bool) -> None:
    """BLAS reads the states where they lie, with no copy and no conjugate."""
    from scipy.linalg.blas import zgemm, zherk

    def squared(products: Complexes) -> Floats:
        return np.minimum(np.abs(products) ** 2, 1.0)

    columns = slice(rows.stop if mirror else 0, None)
    if len(kets[columns]):
        result[rows, columns] = squared(zgemm(1, bras[rows].T, kets[columns].T, trans_a=2))
    if mirror:
        upper = squared(zherk(1, bras[rows].T, trans=2))
        result[rows, rows] = np.maximum(upper, upper.T)
        result[columns, rows] = result[rows, columns].T


def _parts(states: Complexes) -> Floats:
    """(rows, 2 × amplitudes), with each real part before its imaginary one."""
    return np.ascontiguousarray(states, dtype=complex).view(float)


def _in_groups(parts: Floats) -> Floats:
    """(groups, parts, LANES), so that a group's numbers lie together. Spare lanes hold zeros."""
    full, spare = divmod(len(parts), LANES)
    packed = np.empty((full + bool(spare), parts.shape[1], LANES))
    packed[:full] = parts[: full * LANES].reshape(full, LANES, parts.shape[1]).swapaxes(1, 2)
    if spare:
        packed[full, :, :spare], packed[full, :, spare:] = parts[-spare:].T, 0.0
    return packed


@compiled(_nrt=False, error_model="numpy")
def _fill(
    bras: Floats,
    kets: Floats,
    result: Floats,
    start: int,
    stop: int,
    tile: Floats,
    flat: Floats,
    mirror: bool,
) -> None:
    """The rows from `start` to `stop`. `tile` and `flat` are one scratch, in lanes and square."""
    for top in range(start, stop, _TILE):
        bottom = top + _TILE if top + _TILE < stop else stop
        for first in range(top * mirror, result.shape[1], _TILE):
            last = first + _TILE if first + _TILE < result.shape[1] else result.shape[1]
            for group in range((last - first + LANES - 1) // LANES):
                at = first // LANES + group
                # Four bras at a time keep the processor busy. Past the last one, it is repeated.
                for a in range(top, bottom, 4):
                    b = a + (a + 1 < bottom)
                    c = b + (b + 1 < bottom)
                    d = c + (c + 1 < bottom)
                    ar = ai = br = bi = cr = ci = dr = di = splat(0.0)
                    for k in range(0, kets.shape[1], 2):
                        x, y = load(kets, (at, k)), load(kets, (at, k + 1))
                        ar, ai = _add_product(ar, ai, bras, a, k, x, y)
                        br, bi = _add_product(br, bi, bras, b, k, x, y)
                        cr, ci = _add_product(cr, ci, bras, c, k, x, y)
                        dr, di = _add_product(dr, di, bras, d, k, x, y)
                    store(tile, (a - top, group), ar * ar + ai * ai)
                    store(tile, (b - top, group), br * br + bi * bi)
                    store(tile, (c - top, group), cr * cr + ci * ci)
                    store(tile, (d - top, group), dr * dr + di * di)
            for i in range(bottom - top):
                for j in range(last - first):
                    entry = flat[i, j] if flat[i, j] < 1 else 1.0
                    # Unsigned indices spare Numba's test for a negative one.
                    result[np.uint64(top + i), np.uint64(first + j)] = entry
            for j in range((last - first) * mirror):
                for i in range(j if first == top else bottom - top):
                    entry = flat[i, j] if flat[i, j] < 1 else 1.0
                    result[np.uint64(first + j), np.uint64(top + i)] = entry


@inner(forceinline=True)
def _add_product(
    real: Floats, imag: Floats, bras: Floats, row: int, k: int, x: Floats, y: Floats
) -> tuple[Floats, Floats]:
    u, v = splat(bras[row, k]), splat(bras[row, k + 1])
    return real + u * x + v * y, imag + u * y - v * x
