"""The ODE solver, which judges a curve. Training never sees its answer."""

from contextlib import suppress

import numpy as np
from scipy.integrate import OdeSolution, solve_ivp

from qkforecast.arrays import Floats
from qkforecast.data.system import System
from qkforecast.errors import InputError
from qkforecast.progress import Stage

MAX_SOLVER_CALLS = 100_000
_TOLERANCES = {"DOP853": 1e-12, "Radau": 1e-10}
_CALLS_BETWEEN_REPORTS = 500
# A solver that has worked this much is asked whether stability, not accuracy, sets its steps.
_CALLS_BETWEEN_CHECKS = 10_000
# It does if the fastest mode decays this much for each evaluation. At DOP853's limit it is 0.4.
_STIFF_DECAY = 0.05


class _Stiff(Exception):
    pass


def solve(system: System, initial_state: Floats, t_max: float) -> OdeSolution:
    """By DOP853 at a relative tolerance of 1e-12, or if the equation is stiff by Radau at 1e-10."""
    system.field(initial_state, 0.0)
    with suppress(_Stiff):
        return _solve(system, initial_state, t_max, "DOP853")
    return _solve(system, initial_state, t_max, "Radau")


def _solve(system: System, start: Floats, t_max: float, method: str) -> OdeSolution:
    calls, checked = 0, 0.0
    stage = Stage("Running the ODE solver", t_max, counts=False)
    undefined: list[tuple[Floats, float]] = []

    def field(time: float, state: Floats) -> Floats:
        nonlocal calls, checked
        calls += 1
        if calls > MAX_SOLVER_CALLS:
            raise InputError(
                f"t_max is {t_max:g}, but {MAX_SOLVER_CALLS:,} evaluations of the field take a "
                f"solver only to t = {time:.3g}. Give a shorter span."
            )
        if calls % _CALLS_BETWEEN_REPORTS == 0:
            stage.reach(time)
        if method == "DOP853" and calls % _CALLS_BETWEEN_CHECKS == 0:
            pace, checked = (time - checked) / _CALLS_BETWEEN_CHECKS, time
            if _fastest_decay(system, state, time) * pace > _STIFF_DECAY:
                raise _Stiff
        rates = system.rates(state, time)
        # A trial step may overshoot the field's domain, so only a solver that gives up proves it.
        if np.isfinite(state).all():
            undefined[:] = [] if np.isfinite(rates).all() else [(state.copy(), time)]
        return rates

    tolerance = _TOLERANCES[method]
    floor = 1e-2 * tolerance * min(np.abs(start).max() or 1.0, 1.0)
    longest = np.inf
    if method == "Radau":  # It interpolates less exactly than it steps.
        longest = t_max / 1000
    elif system.depends_on_time:  # A long step would pass over a short pulse unseen.
        longest = t_max / 300
    with np.errstate(all="ignore"), stage:
        found = solve_ivp(
            field,
            (0, t_max),
            start,
            method,
            dense_output=True,
            rtol=tolerance,
            atol=floor,
            max_step=longest,
        )
    if found.success:
        return found.sol
    if undefined:
        raise system.undefined_at(*undefined[0])
    raise InputError(
        f"The trajectory of {system.name} does not stay finite past t = {found.t[-1]:.3g}. Give a "
        "shorter t_max or another initial_state."
    )


def _fastest_decay(system: System, state: Floats, time: float) -> float:
    slopes = system.slopes(state, time, np.maximum(np.abs(state), 1e-3 * np.abs(state).max()))
    return float(-np.linalg.eigvals(np.where(np.isfinite(slopes), slopes, 0.0)).real.min())
