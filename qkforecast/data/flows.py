"""The built-in vector fields and their integrators, compiled.

A field is chosen by number, because Numba cannot cache a function that is handed another.
`operators` holds the matrices that a field needs, as (count, size, size).
"""

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.compiled import compiled

LORENZ63, LORENZ96, ROSSLER, MACKEY_GLASS, KURAMOTO_SIVASHINSKY = range(5)


@compiled
def _copy(source: Floats, out: Floats) -> None:
    """Assigning a slice would add seconds to Numba's first compilation."""
    for i in range(len(source)):
        out[i] = source[i]


@compiled(fastmath={"reassoc"})
def _multiply(matrix: Floats, vector: Floats, out: Floats) -> None:
    for row in range(len(out)):
        total = 0.0
        for column in range(len(vector)):
            total += matrix[row, column] * vector[column]
        out[row] = total


@compiled(fastmath={"reassoc"})
def _advection(derivative: Floats, u: Floats, out: Floats) -> None:
    """−(u²/2)ₓ."""
    for row in range(len(out)):
        total = 0.0
        for column in range(len(u)):
            total += derivative[row, column] * u[column] * u[column]
        out[row] = -0.5 * total


@compiled(inline="always")
def _rate(flow: int, operators: Floats, u: Floats, out: Floats) -> None:
    if flow == LORENZ63:
        out[0] = 10.0 * (u[1] - u[0])
        out[1] = u[0] * (28.0 - u[2]) - u[1]
        out[2] = u[0] * u[1] - 8.0 / 3.0 * u[2]
    elif flow == LORENZ96:
        for i in range(len(u)):
            out[i] = (u[i + 1 - len(u)] - u[i - 2]) * u[i - 1] - u[i] + 8.0
    elif flow == ROSSLER:
        out[0] = -u[1] - u[2]
        out[1] = u[0] + 0.2 * u[1]
        out[2] = 0.2 + u[2] * (u[0] - 5.7)
    elif flow == MACKEY_GLASS:
        # u is the history, newest first; all of it but the present only drifts into the past.
        _multiply(operators[0], u, out)
        out[0] = 0.2 * u[-1] / (1.0 + u[-1] ** 10) - 0.1 * u[0]
    else:
        _advection(operators[0], u, out)
        for row in range(len(u)):
            for column in range(len(u)):
                out[row] += operators[1, row, column] * u[column]


@compiled
def rates(flow: int, operators: Floats, states: Floats) -> Floats:
    """du/dt at each row of `states`."""
    out = np.empty_like(states)
    for row in range(len(states)):
        _rate(flow, operators, states[row], out[row])
    return out


@compiled
def runge_kutta(
    flow: int, operators: Floats, start: Floats, step: float, substeps: int, samples: int
) -> Floats:
    """`samples` states, `substeps` classical RK4 steps apart. The first is `start`."""
    size = len(start)
    states = np.empty((samples, size))
    u, trial = start.copy(), np.empty(size)
    k1, k2, k3, k4 = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for sample in range(samples):
        for i in range(size):
            states[sample, i] = u[i]
        for _ in range(substeps):
            _rate(flow, operators, u, k1)
            for i in range(size):
                trial[i] = u[i] + 0.5 * step * k1[i]
            _rate(flow, operators, trial, k2)
            for i in range(size):
                trial[i] = u[i] + 0.5 * step * k2[i]
            _rate(flow, operators, trial, k3)
            for i in range(size):
                trial[i] = u[i] + step * k3[i]
            _rate(flow, operators, trial, k4)
            for i in range(size):
                u[i] += step / 6.0 * (k1[i] + 2.0 * k2[i] + 2.0 * k3[i] + k4[i])
    return states


@compiled
def integrating_factor(
    derivative: Floats, half_step: Floats, start: Floats, step: float, substeps: int, samples: int
) -> Floats:
    """Like `runge_kutta`, for uₜ = Lu − (u²/2)ₓ with a stiff L: Lawson's RK4.

    `half_step` is exp(L·step/2), which advances the linear part exactly.
    """
    size = len(start)
    states = np.empty((samples, size))
    u, middle, trial, moved = start.copy(), np.empty(size), np.empty(size), np.empty(size)
    k1, k2, k3, k4 = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for sample in range(samples):
        _copy(u, states[sample])
        for _ in range(substeps):
            _advection(derivative, u, trial)
            _multiply(half_step, trial, k1)
            _multiply(half_step, u, middle)
            for i in range(size):
                trial[i] = middle[i] + 0.5 * step * k1[i]
            _advection(derivative, trial, k2)
            for i in range(size):
                trial[i] = middle[i] + 0.5 * step * k2[i]
            _advection(derivative, trial, k3)
            for i in range(size):
                trial[i] = middle[i] + step * k3[i]
            _multiply(half_step, trial, moved)
            _advection(derivative, moved, k4)
            for i in range(size):
                trial[i] = middle[i] + step / 6.0 * (k1[i] + 2.0 * k2[i] + 2.0 * k3[i])
            _multiply(half_step, trial, moved)
            for i in range(size):
                u[i] = moved[i] + step / 6.0 * k4[i]
    return states
