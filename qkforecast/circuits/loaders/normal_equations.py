"""Damped least squares by Cholesky's method, for traced code.

A Jacobian J is held in panels of eight columns, as (panels, rows, 8). So is the upper factor R of
JᵀJ + shift. Its diagonal is kept apart, inverted. No BLAS is used, so no number of threads can
change the rounding, which a fit would magnify into other angles.
"""

from typing import Any, NamedTuple

from qkforecast.traced import LANES, Array, Value, lanes, registers, span, when


class System(NamedTuple):
    jacobian: Any
    factor: Any
    inverse_diagonal: Any


def factorise(system: System, shift: Value) -> None:
    """One tile of 8 × 8 after another, each from the Jacobian and the rows above it."""
    jacobian, factor, inverse = (array.in_lanes() for array in system)
    for own in span(0, factor.shape[0]):
        top = own * LANES
        for other in span(own, factor.shape[0]):
            tile = registers(LANES)
            for k in span(0, jacobian.shape[1]):
                for row in range(LANES):
                    tile[row] += jacobian[own, k, row] * jacobian[other, k]
            for k in span(0, top):
                for row in range(LANES):
                    tile[row] -= factor[own, k, row] * factor[other, k]
            on_diagonal = (other - own).at_most(1) ^ 1
            with when(on_diagonal):
                rows = [tile[row] for row in range(LANES)]
                for row in range(LANES):
                    scale = (rows[row].lane(row).at_least(0) + shift).inverse_root()
                    done = rows[row] * lanes([lane > row for lane in range(LANES)]) * scale
                    inverse[own, row], factor[own, top + row] = scale, done
                    for later in range(row + 1, LANES):
                        rows[later] -= done.lane(later) * done
            with when(on_diagonal ^ 1):
                rows = [tile[row] for row in range(LANES)]
                for row in range(LANES):
                    factor[other, top + row] = done = rows[row] * inverse[own, row]
                    for later in range(row + 1, LANES):
                        rows[later] -= factor[own, top + row, later] * done


def least_squares(system: System, wanted: Array, solution: Array) -> None:
    """Fill the (panels, 8) `solution` with the x that takes Jx near the vector `wanted`."""
    jacobian, factor, inverse = (array.in_lanes() for array in system)
    solution, panels = solution.in_lanes(), factor.shape[0]
    for own in span(0, panels):
        top, sums = own * LANES, registers(2)
        for pair in span(0, jacobian.shape[1] >> 1):
            for k in range(2):
                sums[k] += wanted[2 * pair + k] * jacobian[own, 2 * pair + k]
        for earlier in span(0, own):
            for k in range(LANES):
                sums[k % 2] -= solution[earlier, k] * factor[own, earlier * LANES + k]
        rest = sums[0] + sums[1]
        for row in range(LANES - 1):
            rest -= rest.lane(row) * (inverse[own, row] * factor[own, top + row])
        solution[own] = rest * inverse[own]
    for count in span(0, panels):
        own, sums = panels - 1 - count, registers(LANES)
        top = own * LANES
        for later in span(own + 1, panels):
            for row in range(LANES):
                sums[row] += factor[later, top + row] * solution[later]
        rests = [solution[own, row] - sums[row].sum() for row in range(LANES)]
        for row in reversed(range(LANES)):
            rests[row] *= inverse[own, row]
            for above in range(row):
                rests[above] -= factor[own, top + above, row] * rests[row]
        solution[own] = lanes(rests)
