"""The elimination that `ridge.py` describes, for eight values of α at once.

Each α has a lane of the vectors, so that short rows waste none. The upper triangle of [K | y] is
kept in panels of four columns, as (panel, row, column in the panel, lane), and rows go in fours.
Arrays are made in Python, since Numba takes seconds to compile NumPy's functions.
"""

from typing import Any

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.compiled import compiled, inner
from qkforecast.simulation.lanes import LANES, aligned, load, splat, store

# The rows that one pass eliminates, which must stay in the cache.
_PIVOTS = 64


def lane_residuals(gram: Floats, targets: Floats, alphas: Floats, folds: Ints) -> Floats:
    """(alphas, M, T) held-out residuals for at most `LANES` alphas; NaN where not definite."""
    size, count = targets.shape
    split = -(-size // 4)
    panels, rows = split - (-count // 4), size + 3
    system = np.zeros((rows, 4 * panels))
    system[:size, :size], system[:size, 4 * split : 4 * split + count] = gram, targets
    # From NumPy itself, which asks for huge pages.
    room = aligned.py_func((2 * panels + 1) * rows * 4).reshape(-1, rows, 4, LANES)
    rest, later, factors = room[:panels], room[panels:-1], room[-1]
    inverses, residuals = np.ones((size, LANES)), np.empty((LANES, size, 4 * (panels - split)))
    _fill(rest, system, alphas.take(np.arange(LANES), mode="clip"), size)

    def eliminate(matrix: Floats, first: int, last: int) -> None:
        for row in range(first, last, _PIVOTS):
            source = rest if row == first else matrix
            _eliminate(source, matrix, row, min(row + _PIVOTS, last), inverses, factors)

    done = 0
    for before, start, stop, after in folds.tolist():
        eliminate(rest, done, before)
        eliminate(later, after, size)
        done = before
        _substitute(rest, later, start, stop, after, inverses, residuals)
    return residuals[: len(alphas), :, :count]


@inner(forceinline=True)
def _four(matrix: Floats, panel: int, row: int) -> Any:
    a, b = load(matrix, (panel, row, 0)), load(matrix, (panel, row, 1))
    return a, b, load(matrix, (panel, row, 2)), load(matrix, (panel, row, 3))


@inner(forceinline=True)
def _put(matrix: Floats, panel: int, row: int, four: Any) -> None:
    store(matrix, (panel, row, 0), four[0])
    store(matrix, (panel, row, 1), four[1])
    store(matrix, (panel, row, 2), four[2])
    store(matrix, (panel, row, 3), four[3])


@inner(forceinline=True)
def _less(four: Any, factor: Any, other: Any) -> Any:
    a, b = four[0] - factor * other[0], four[1] - factor * other[1]
    return a, b, four[2] - factor * other[2], four[3] - factor * other[3]


@compiled(_nrt=False)
def _fill(matrix: Floats, system: Floats, alphas: Floats, size: int) -> None:
    for panel in range(len(matrix)):
        for row in range(min(4 * panel + 7, len(system))):
            for step in range(4):
                entry = splat(system[row, 4 * panel + step])
                if row == 4 * panel + step and row < size:
                    entry = entry + load(alphas, ())
                store(matrix, (panel, row, step), entry)


@compiled(_nrt=False, error_model="numpy")
def _eliminate(
    source: Floats, matrix: Floats, first: int, last: int, inverses: Floats, factors: Floats
) -> None:
    """`source` with rows first to last − 1 eliminated from those below, into `matrix`.

    The inverse of a pivot that is not positive is NaN, which then reaches its lane's residuals.
    """
    size = len(inverses)
    for row in range(first, size, 4):
        stop, end = min(row, last), min(row + 4, size)
        for k in range(first, stop):
            for column in range(row, row + 4):
                entry = load(matrix, (column >> 2, k, column & 3))
                store(factors, (k, column - row), entry * load(inverses, (k,)))
        for panel in range(row >> 2, len(matrix)):
            a, b = _four(source, panel, row), _four(source, panel, row + 1)
            c, d = _four(source, panel, row + 2), _four(source, panel, row + 3)
            for k in range(first, stop):
                above = _four(matrix, panel, k)
                a = _less(a, load(factors, (k, 0)), above)
                b = _less(b, load(factors, (k, 1)), above)
                c = _less(c, load(factors, (k, 2)), above)
                d = _less(d, load(factors, (k, 3)), above)
            _put(matrix, panel, row, a)
            _put(matrix, panel, row + 1, b)
            _put(matrix, panel, row + 2, c)
            _put(matrix, panel, row + 3, d)
        for k in range(row, min(end, last)):
            for lane in range(LANES):
                pivot = matrix[k >> 2, k, k & 3, lane]
                inverses[k, lane] = 1 / pivot if pivot > 0 else np.nan
            for below in range(k + 1, end):
                factor = load(matrix, (below >> 2, k, below & 3)) * load(inverses, (k,))
                for panel in range(below >> 2, len(matrix)):
                    left = _less(_four(matrix, panel, below), factor, _four(matrix, panel, k))
                    _put(matrix, panel, below, left)


@compiled(_nrt=False)
def _substitute(
    rest: Floats, later: Floats, start: int, stop: int, after: int, inverses: Floats, out: Floats
) -> None:
    """Solve for the rows from `after` on, and take what they explain from rows start to stop."""
    size = len(inverses)
    split = len(rest) - out.shape[2] // 4
    for panel in range(split, len(rest)):
        for row in range(size - 1, after - 1, -1):
            left = _unexplained(later, later, panel, row, row + 1, size)
            inverse = load(inverses, (row,))
            solved = left[0] * inverse, left[1] * inverse, left[2] * inverse, left[3] * inverse
            _put(later, panel, row, solved)
        for row in range(start, stop):
            _put(later, panel, row, _unexplained(rest, later, panel, row, after, size))
            for lane in range(LANES):
                for step in range(4):
                    out[lane, row, 4 * (panel - split) + step] = later[panel, row, step, lane]


@inner(forceinline=True)
def _unexplained(matrix: Floats, solved: Floats, panel: int, row: int, first: int, end: int) -> Any:
    left = _four(matrix, panel, row)
    for k in range(first, end):
        left = _less(left, load(matrix, (k >> 2, row, k & 3)), _four(solved, panel, k))
    return left
