"""Levenberg-Marquardt with geodesic acceleration."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from qkforecast.arrays import Floats
from qkforecast.qpinn.loss import Evaluation, PhysicsLoss

_TRIES = 40
_RAISE, _LOWER = 2.0, 3.0
_LEAST_DAMPING = 1e-20
# The second derivative along a step comes from a probe at this fraction of it.
_PROBE = 0.1
# A step is too long if its acceleration is more than this times its velocity.
_MOST_BEND = 0.75
# A step needs no correction once it gains this share of what the linear model promised.
_ENOUGH_GAIN = 0.7
# After so many corrections a step is at the limit of its length, and further ones extrapolate.
PLAIN_CORRECTIONS = 3
# A step like that lowers the damping only this much, since a much longer one would be refused.
_EASE = 1.2
# Unknown parameters have settled when a step gains less than this share of the loss.
_SETTLED = 1e-3


class Descent(NamedTuple):
    parameters: Floats
    loss: float
    physics: float
    damping: float
    steps: int
    evaluations: int


class _Step(NamedTuple):
    parameters: Floats
    there: Evaluation
    corrections: int


def minimise(
    loss: PhysicsLoss,
    damping: float,
    steps: int,
    target: float = 0.0,
    corrections: int = 0,
    after_step: Callable[[int], None] = lambda _: None,
) -> Descent:
    """Descend from the loss's own piece until `steps` are taken, `target` is met or none helps.

    Args:
        corrections: How often a step may be drawn back to the residuals that it aimed for. Each
            costs an evaluation and no Jacobian, and lets steps follow a curved valley further.
        after_step: Called with the number of steps taken.
    """
    parameters = loss.parameters
    here, evaluations, taken = loss.evaluate(parameters), 1, 0

    def evaluate(trial: Floats) -> Evaluation | None:
        nonlocal evaluations
        evaluations += 1
        try:
            return loss.evaluate(trial)
        except (ValueError, ArithmeticError):
            # A long step may leave the domain of an angle in the user's circuit.
            return None

    settled = not loss.parameter_units
    while taken < steps and (here.physics > target or not settled):
        jacobian = loss.jacobian(here)
        solver = _solver(jacobian)
        for _ in range(_TRIES):
            with np.errstate(all="ignore"):
                moved = _move(solver(damping), evaluate, parameters, here, jacobian, corrections)
            if moved is not None:
                gain = 1 - moved.there.loss / here.loss
                settled = not loss.parameter_units or gain < _SETTLED
                parameters, here, taken = moved.parameters, moved.there, taken + 1
                lower = _EASE if moved.corrections > PLAIN_CORRECTIONS else _LOWER
                damping = max(damping / lower, _LEAST_DAMPING)
                after_step(taken)
                break
            damping *= _RAISE
        else:
            damping /= _RAISE**_TRIES
            break
    return Descent(parameters, here.loss, here.physics, damping, taken, evaluations)


_Solve = Callable[[Floats], Floats]


def _move(
    solve: _Solve | None,
    evaluate: Callable[[Floats], Evaluation | None],
    parameters: Floats,
    here: Evaluation,
    jacobian: Floats,
    corrections: int,
) -> _Step | None:
    """The parameters and the loss after one step, or None if it is too long."""
    if solve is None:
        return None
    residuals = here.residuals
    velocity = solve(residuals)
    change = velocity @ jacobian
    probe = evaluate(parameters + _PROBE * velocity)
    if probe is None:
        return None
    acceleration = solve(2 / _PROBE * ((probe.residuals - residuals) / _PROBE - change))
    if np.linalg.norm(acceleration) > _MOST_BEND * np.linalg.norm(velocity):
        return None
    aim = residuals + change
    moved: Floats = parameters + (velocity + acceleration / 2)
    if (there := evaluate(moved)) is None:
        return None
    ends: list[Floats] = []
    nudges: list[Floats] = []
    while len(ends) < corrections:
        if here.loss - there.loss > _ENOUGH_GAIN * (here.loss - aim @ aim):
            break
        nudges.append(solve(there.residuals - aim))
        ends.append(moved + nudges[-1])
        corrected = ends[-1] if len(ends) <= PLAIN_CORRECTIONS else _limit(ends, nudges)
        if (closer := evaluate(corrected)) is None or not closer.loss < there.loss:
            break
        moved, there = corrected, closer
    return _Step(moved, there, len(ends)) if there.loss < here.loss else None


def _limit(ends: list[Floats], nudges: list[Floats]) -> Floats:
    """Where the corrections are heading, by Anderson's mixing: the blend that needs least nudge."""
    shares = np.linalg.lstsq(np.diff(nudges, axis=0).T, nudges[-1])[0]
    return ends[-1] - shares @ np.diff(ends, axis=0)


def _solver(jacobian: Floats) -> Callable[[float], _Solve | None]:
    """For a damping, the map from residuals to a step, through the smaller Gram matrix."""
    few_residuals = jacobian.shape[1] < jacobian.shape[0]
    gram = blas.dsyrk(1.0, jacobian.T, trans=not few_residuals, lower=True)

    def damped(damping: float) -> _Solve | None:
        matrix = gram.copy(order="F")
        matrix[np.diag_indices(len(matrix))] += damping
        factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True, clean=False)
        if failed:
            return None

        def inverse(vector: Floats) -> Floats:
            return blas.dtrsv(
                factor, blas.dtrsv(factor, vector, lower=True), lower=True, trans=True
            )

        if few_residuals:
            return lambda residuals: -(jacobian @ inverse(residuals))
        return lambda residuals: -inverse(jacobian @ residuals)

    return damped
