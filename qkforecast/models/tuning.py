"""The one tuner: it validates a candidate at every α, and keeps each horizon's best candidate."""

from bisect import insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.errors import InputError
from qkforecast.models.base import TunedSettings
from qkforecast.models.metrics import explained, spread

Kept = TypeVar("Kept")


class Ridge(Protocol):
    """A ridge regression on fixed folds, whose T targets are the horizons' in turn."""

    def fold_errors(self, alphas: Floats, horizons: int) -> Floats:
        """(alphas, horizons) sums of squared held-out residuals."""

    def coefficients(self, alphas: Floats) -> Floats:
        """The solution on all rows, with one α for each target."""


@dataclass(frozen=True)
class Choice:
    """One horizon's settings, and their sum of squared held-out residuals.

    Attributes:
        weights: Of each channel, for a model that has a term for each.
    """

    params: dict[str, Any]
    weights: tuple[float, ...] = ()
    alpha: float = 0.0
    error: float = np.inf


@dataclass(frozen=True)
class Trial(Generic[Kept]):
    """A validated candidate: its choice of α for each horizon, and what its winner will need."""

    choices: list[Choice]
    kept: Kept


def validate(candidate: Choice, ridge: Ridge, alphas: Floats, horizons: int) -> list[Choice]:
    """The candidate at each horizon, with the α that validates best."""
    errors = ridge.fold_errors(alphas, horizons)
    best = zip(alphas[errors.argmin(axis=0)].tolist(), errors.min(axis=0).tolist(), strict=True)
    return [Choice(candidate.params, candidate.weights, alpha, error) for alpha, error in best]


def solve(ridge: Ridge, choices: Sequence[Choice], targets: int) -> Floats:
    """The coefficients for `targets` columns at each of the validated horizons."""
    return ridge.coefficients(np.repeat([choice.alpha for choice in choices], targets))


def best_trials(
    trials: Iterable[Trial[Kept]], *, shared: bool = False, places: int = 1
) -> list[Trial[Kept]]:
    """Each horizon's winner, the first of any that tie. With `shared`, the sum of all decides.

    With more `places`, each horizon's second follows, and so on while there are valid candidates.
    """
    best: dict[int, list[tuple[float, Trial[Kept]]]] = {}
    for trial in trials:
        errors = [choice.error for choice in trial.choices]
        for horizon, loss in enumerate([sum(errors)] * len(errors) if shared else errors):
            insort(best.setdefault(horizon, []), (loss, trial), key=itemgetter(0))
            del best[horizon][places:]
    first, *later = zip(*best.values(), strict=True)
    valid = (rank for rank in later if all(np.isfinite(loss) for loss, _ in rank))
    return [trial for rank in (first, *valid) for _, trial in rank]


def winning_choices(winners: Sequence[Trial[Kept]]) -> list[Choice]:
    return [trial.choices[place % len(trial.choices)] for place, trial in enumerate(winners)]


def alike(choices: Sequence[Choice]) -> list[tuple[Choice, list[int]]]:
    """Each distinct setting, α aside, with the horizons that chose it."""
    keys = [(choice.params, choice.weights) for choice in choices]
    return [
        (choices[first], [horizon for horizon, other in enumerate(keys) if other == key])
        for first, key in enumerate(keys)
        if key not in keys[:first]
    ]


def describe(choices: Sequence[Choice], targets: Floats) -> TunedSettings:
    """Each horizon's choice as JSON values. `targets` is the (M, H, T) that it was scored on.

    Choices past the first H are runners-up, as from `best_trials`, and go under `others`.
    """
    count = targets.shape[1]
    described = [
        {
            "params": dict(choice.params),
            **({"weights": list(choice.weights)} if choice.weights else {}),
            "alpha": choice.alpha,
            "cv_r2": explained(choice.error, spread(targets[:, place % count])),
        }
        for place, choice in enumerate(choices)
    ]
    return [
        best | {"others": others} if (others := described[horizon + count :: count]) else best
        for horizon, best in enumerate(described[:count])
    ]


def require_definite(choices: Sequence[Choice], alphas: Floats) -> None:
    if not all(np.isfinite(choice.error) for choice in choices):
        raise InputError(
            f"The kernel matrix is not positive definite even with alpha = {alphas.max():g}. "
            "Z-score the windows and targets, use a positive semidefinite kernel, or give larger "
            "alphas."
        )
