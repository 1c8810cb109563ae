"""The built-in vector fields and their integrators, compiled.

A field is chosen by number, because Numba cannot cache a function that is handed another.
`operators` holds the matrices that a field needs, as (count, size, size).
Arrays are copied in loops, since assigning a slice would add seconds to the first compilation.
"""

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.compiled import compiled

LORENZ63, LORENZ96, ROSSLER, MACKEY_GLASS, KURAMOTO_SIVASHINSKY = range(5)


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


@compiled
def _lorenz63(x: float, y: float, z: float) -> tuple[float, float, float]:
    return 10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z


@compiled(inline="always")
def _rate(flow: int, operators: Floats, u: Floats, out: Floats) -> None:
    if flow == LORENZ63:
        out[0], out[1], out[2] = _lorenz63(u[0], u[1], u[2])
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
def runge_kutta(flow: int, operators: Floats, states: Floats, step: float, substeps: int) -> None:
    """Fills `states` from its first row on, with `substeps` classical RK4 steps between rows."""
    size = states.shape[1]
    u, trial = np.empty(size), np.empty(size)
    k1, k2, k3, k4 = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for sample in range(1, len(states)):
        for i in range(size):
            u[i] = states[sample - 1, i]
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
        for i in range(size):
            states[sample, i] = u[i]


@compiled
def lorenz63_steps(states: Floats, step: float) -> None:
    """`runge_kutta` for the default data, which every first run would wait 1.5 s to compile."""
    x, y, z = states[0, 0], states[0, 1], states[0, 2]
    half, sixth = 0.5 * step, step / 6.0
    for sample in range(1, len(states)):
        x1, y1, z1 = _lorenz63(x, y, z)
        x2, y2, z2 = _lorenz63(x + half * x1, y + half * y1, z + half * z1)
        x3, y3, z3 = _lorenz63(x + half * x2, y + half * y2, z + half * z2)
        x4, y4, z4 = _lorenz63(x + step * x3, y + step * y3, z + step * z3)
        states[sample, 0] = x = x + sixth * (x1 + 2.0 * x2 + 2.0 * x3 + x4)
        states[sample, 1] = y = y + sixth * (y1 + 2.0 * y2 + 2.0 * y3 + y4)
        states[sample, 2] = z = z + sixth * (z1 + 2.0 * z2 + 2.0 * z3 + z4)


@compiled
def integrating_factor(
    derivative: Floats, half_step: Floats, states: Floats, step: float, substeps: int
) -> None:
    """Like `runge_kutta`, for uₜ = Lu − (u²/2)ₓ with a stiff L: Lawson's RK4.

    `half_step` is exp(L·step/2), which advances the linear part exactly.
    """
    size = states.shape[1]
    u, middle, trial, moved = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    k1, k2, k3, k4 = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for sample in range(1, len(states)):
        for i in range(size):
            u[i] = states[sample - 1, i]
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
        for i in range(size):
            states[sample, i] = u[i]
