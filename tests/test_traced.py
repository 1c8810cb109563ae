from typing import NamedTuple

import numpy as np
import pytest
from numba import njit

from qkforecast.traced import LANES, lanes, registers, room, span, subsets, traced, when


class Pair(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray


@traced
def weighted_sum(pair, mask, out):
    total = registers(1)
    for row in subsets(mask):
        with when(pair.weights[row]):
            total[0] += pair.weights[row].as_number().inverse_root() * pair.rows[row]
    out[0] = total[0]
    out[1] = total[0].sum() + lanes(range(LANES))
    for row in span(2, out.shape[0]):
        out[row] = (pair.rows[row] / 2 - pair.rows[0, row]).at_least(-0.5).at_most(0.25)


def test_traced_code_gives_what_numpy_does():
    rows, weights = np.random.default_rng(0).normal(size=(16, LANES)), np.arange(16)
    out = np.empty((5, LANES))
    njit(lambda pair, mask, out: weighted_sum(pair, mask, out))(Pair(rows, weights), 0b1010, out)
    total = rows[2] / 2**0.5 + rows[8] / 8**0.5 + rows[10] / 10**0.5
    clipped = np.clip(rows[2:5] / 2 - rows[0, 2:5, np.newaxis], -0.5, 0.25)
    np.testing.assert_allclose(out, [total, total.sum() + np.arange(LANES), *clipped])


def test_pythons_own_if_is_refused_on_a_value_that_is_not_known_yet():
    branch = traced(lambda number: 1 if number else 0)
    with pytest.raises(TypeError, match="Use `when`"):
        njit(lambda number: branch(number))(1)


def test_room_is_aligned_and_its_arrays_lie_apart():
    first, second = room((3,), (2, 5))
    first += 1
    assert (first.shape, second.shape) == ((3, LANES), (2, 5, LANES))
    assert first.ctypes.data % 64 == second.ctypes.data % 64 == second.any() == 0
