"""A kernel's two-stage search: its parameters at equal weights, then the channels' weights."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, groupby
from typing import Any

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.errors import DomainError
from qkforecast.kernels.tunable import AnyKernel, Gram, Raised, measure, split_exponent, with_params
from qkforecast.models.feature_ridge import whitening
from qkforecast.models.ridge import GramRidge
from qkforecast.models.tuning import Choice, Trial, alike, best_trials, validate, winning_choices
from qkforecast.progress import Stage, track

# Weights come in quarters, so at most four channels can share them.
WEIGHT_STEPS = 4


@dataclass(frozen=True)
class Validation:
    """What every candidate is scored on.

    Attributes:
        targets: (M, H, T).
        landmarks: Score the Nyström approximation on these rows instead of the whole matrix.
        shared: Judge a candidate by all horizons together, though each keeps its own α.
    """

    targets: Floats
    alphas: Floats
    folds: Ints
    landmarks: Ints | None = None
    shared: bool = False

    def alphas_from(self, least: float) -> Floats:
        return np.unique(np.maximum(self.alphas, least)) if least else self.alphas

    def for_choices(self, choices: Sequence[Choice]) -> "Validation":
        """With its horizons once more for each round of runners-up among `choices`."""
        rounds = len(choices) // self.targets.shape[1]
        return replace(self, targets=np.tile(self.targets, (1, rounds, 1))) if rounds > 1 else self


class Grams:
    """One kernel's (C, M, M) matrices, one per channel."""

    def __init__(self, params: dict[str, Any], measured: Sequence[Gram]) -> None:
        self.params = params
        self.matrices = np.stack([one.matrix for one in measured])
        self._least_ridges = np.array([one.least_ridge for one in measured])

    def trial(
        self, weights: Floats, validation: Validation, horizons: Sequence[int]
    ) -> "Trial[Grams]":
        gram = self._fused(weights)
        if validation.landmarks is not None:
            columns = gram[:, validation.landmarks]
            features = columns @ whitening(columns[validation.landmarks])
            gram = features @ features.T
        targets = validation.targets[:, horizons].reshape(len(gram), -1)
        alphas = validation.alphas_from(float(weights @ self._least_ridges))
        candidate = Choice(self.params, tuple(weights.tolist()))
        ridge = GramRidge(gram, targets, validation.folds)
        return Trial(validate(candidate, ridge, alphas, len(horizons)), self)

    def _fused(self, weights: Floats) -> Floats:
        matrices, used = self.matrices, np.flatnonzero(weights)
        if 2 * len(used) < len(weights):
            matrices, weights = matrices[used], weights[used]
        return (weights @ matrices.reshape(len(matrices), -1)).reshape(matrices.shape[1:])


def search_kernel(
    kernel: AnyKernel,
    inputs: list[Floats],
    candidates: Sequence[dict[str, Any]],
    validation: Validation,
    max_channels: int,
    places: int = 1,
) -> list[Choice]:
    """Each horizon's best settings, as in `best_trials`. `inputs` has one array per matrix."""
    # In validations. A quantum kernel's matrix costs about as much as one.
    first, second = len(candidates) * (1 + len(inputs)), 0 if len(inputs) == 1 else 40 + len(inputs)
    with Stage(total=first + second) as stage:
        with stage.part(first):
            winners = _at_equal_weights(kernel, inputs, candidates, validation, places)
        choices = winning_choices(winners)
        validation = validation.for_choices(choices)
        groups = alike(choices) if second else []
        for _, horizons in groups:
            with stage.part(second / len(groups)):
                grams = winners[horizons[0]].kept
                found = _best_weights(grams, validation, horizons, max_channels)
            for horizon, choice in zip(horizons, found, strict=True):
                choices[horizon] = choice
    return choices


def best_params(
    kernel: AnyKernel,
    inputs: list[Floats],
    candidates: Sequence[dict[str, Any]],
    validation: Validation,
) -> dict[str, Any]:
    """The candidate that stage one picks for all horizons together."""
    if len(candidates) == 1:
        return candidates[0]
    together = replace(validation, shared=True)
    return _at_equal_weights(kernel, inputs, candidates, together)[0].kept.params


def _at_equal_weights(
    kernel: AnyKernel,
    inputs: list[Floats],
    candidates: Sequence[dict[str, Any]],
    validation: Validation,
    places: int = 1,
) -> list[Trial[Grams]]:
    everywhere, equal = range(validation.targets.shape[1]), np.full(len(inputs), 1 / len(inputs))
    with Stage("Tuning the kernel", len(candidates)) as stage:
        defined = _defined(kernel, candidates, inputs, stage)
        trials = (grams.trial(equal, validation, everywhere) for grams in defined)
        return best_trials(trials, shared=validation.shared, places=places)


def narrowed(targets: Floats) -> Floats:
    """(M, H, T) targets in at most M columns, turned so that every sum of squared errors stays."""
    if targets.shape[2] <= len(targets):
        return targets
    return np.asarray(np.linalg.qr(targets.transpose(1, 2, 0), mode="r")).transpose(2, 0, 1)


def _defined(
    kernel: AnyKernel, candidates: Sequence[dict[str, Any]], inputs: list[Floats], stage: Stage
) -> Iterator[Grams]:
    """Leaves out a scale that takes the windows outside an angle's domain, unless all do."""
    refused = 0
    for base, neighbours in groupby(candidates, lambda params: split_exponent(kernel, params)[0]):
        sharing = list(neighbours)
        try:
            tuned = with_params(kernel, base)
            measured = [
                measure(tuned, windows)
                for windows in track(inputs, "Channels" if inputs[1:] else "")
            ]
            for params in sharing:
                _, power = split_exponent(kernel, params)
                yield Grams(params, [Raised(one, power) for one in measured])
                stage.advance()
        except DomainError:
            stage.advance(len(sharing))
            refused += len(sharing)
            if refused == len(candidates):
                raise


def _best_weights(
    grams: Grams, validation: Validation, horizons: Sequence[int], max_channels: int
) -> list[Choice]:
    """With more than four channels, they are first ranked by how well each forecasts alone."""
    count = len(grams.matrices)
    alone = np.eye(count if count > WEIGHT_STEPS else 0)
    # How many there are does not depend on the ranking.
    weights = _weight_candidates(np.arange(count), max_channels)
    with Stage("Weighing the channels", len(alone) + len(weights), counts=False) as stage:

        def trials(rows: Iterable[Floats]) -> Iterator[Trial[Grams]]:
            for row in rows:
                yield grams.trial(row, validation, horizons)
                stage.advance()

        if errors := [sum(one.error for one in trial.choices) for trial in trials(alone)]:
            weights = _weight_candidates(np.argsort(errors, kind="stable"), max_channels)
        return winning_choices(best_trials(trials(weights), shared=validation.shared))


def _weight_candidates(ranking: Ints, max_channels: int) -> Floats:
    """The best four channels share quarters, and the best 8, 16, ... and all get equal weights."""
    count = len(ranking)
    shares = combinations_with_replacement(ranking[:WEIGHT_STEPS].tolist(), WEIGHT_STEPS)
    # Of candidates that tie, the first wins, and it should need the fewest circuits.
    picks = sorted(shares, key=lambda pick: len(set(pick)))
    size = WEIGHT_STEPS
    while size < min(count, max_channels):
        size = min(2 * size, count, max_channels)
        picks.append(tuple(ranking[:size]))
    weights = np.array([np.bincount(pick, minlength=count) / len(pick) for pick in picks])
    return weights[np.count_nonzero(weights, axis=1) <= max_channels]
