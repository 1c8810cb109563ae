"""What the same training, or the output ranges alone, achieve without a circuit."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qkforecast.errors import InputError
from qkforecast.progress import track
from qkforecast.qpinn.assessment import curve_errors
from qkforecast.qpinn.classical import FourierSeries, Network
from qkforecast.qpinn.curve import Curve, Piece
from qkforecast.qpinn.problem import Problem
from qkforecast.qpinn.recipe import MARQUARDT, Recipe

RANGES = "ranges"
NAMES = {
    Network.name: "a tanh network",
    FourierSeries.name: "a Fourier series",
    RANGES: "straight lines through the output ranges",
}


class Rival(NamedTuple):
    """`weights` are those of one piece. The errors are against an ODE solver."""

    name: str
    weights: int
    pieces: int
    mse: float
    max_error: float


def trained_numbers(recipe: Recipe) -> int:
    """The weights of one piece, with its frequencies if those are trained."""
    frequencies = len(recipe.ansatz.frequencies(1.0)) if recipe.trainable_frequencies else 0
    return recipe.ansatz.num_weights + frequencies


def find_rivals(
    problem: Problem, recipe: Recipe, curve: Curve, train: Callable[[Recipe], Curve]
) -> list[Rival]:
    """The rivals of a circuit's `curve`. `train` gives the curve of another recipe.

    They take the same optimiser, steps, points and pieces. Where the circuit's gradient came from
    measurements or differences, theirs is exact.
    """
    optimizer = recipe.optimizer if recipe.optimizer in (MARQUARDT, "spsa") else "adam"
    turns = (recipe.ansatz.layers or 1) if recipe.optimizer == "layer-wise" else 1
    alike = replace(
        recipe,
        optimizer=optimizer,
        steps=turns * recipe.steps,
        trainable_frequencies=False,
        time_step=None,
        on_backend=False,
    )
    rivals = []
    for kind in track((Network, FourierSeries), "Training classical rivals"):
        family = kind(problem.size, trained_numbers(recipe))
        own = train(replace(alike, ansatz=family))
        try:  # Like the circuit, it is judged at the parameters that it found itself.
            mse, worst = curve_errors(problem.at(own.pieces[0].parameters), own)
        except InputError:  # They give no trajectory.
            mse, worst = curve_errors(problem, own)
        rivals.append(Rival(family.name, family.num_weights, len(own.pieces), mse, worst))
    return [*rivals, _ranges_alone(problem, curve)]


def comparison(mse: float, rivals: list[Rival]) -> str:
    """A sentence that sets the circuit's error beside the least of theirs."""
    best = min(rivals, key=lambda rival: rival.mse)
    if best.mse < mse:
        return (
            f"No circuit is needed: {NAMES[best.name]} does better, with an MSE of {best.mse:.3g}."
        )
    return (
        f"The best classical rival, {NAMES[best.name]}, has an MSE of {best.mse:.3g}. That is no "
        "quantum advantage: an ODE solver is faster and more accurate than either."
    )


def _ranges_alone(problem: Problem, curve: Curve) -> Rival:
    errors = np.array([_ramp_errors(problem, piece) for piece in curve.pieces])
    shares = np.array([piece.end - piece.start for piece in curve.pieces]) / curve.end
    mse = float(shares @ (errors**2).mean(axis=(1, 2)))
    return Rival(RANGES, 0, len(curve.pieces), mse, float(np.abs(errors).max()))


def _ramp_errors(problem: Problem, piece: Piece) -> np.ndarray:
    """A line through the centre of each range, at the best slope that stays inside it."""
    ramp = np.linspace(-1, 1, 1001)
    truth = problem.reference(np.linspace(piece.start, piece.end, len(ramp))) - piece.centre
    return np.outer(ramp, np.clip(ramp @ truth / (ramp @ ramp), -piece.scale, piece.scale)) - truth
