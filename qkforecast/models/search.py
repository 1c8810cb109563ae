"""The two-stage search: the kernel's parameters at equal weights, then the channels' weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.errors import InputError
from qkforecast.models.feature_ridge import whitening
from qkforecast.models.ridge import fold_errors
from qkforecast.models.tunable import measure, with_params

# Weights come in quarters, so at most four channels can share them.
WEIGHT_STEPS = 4


@dataclass(frozen=True)
class Choice:
    """One horizon's settings, and their sum of squared held-out residuals."""

    params: dict[str, Any]
    weights: tuple[float, ...]
    alpha: float = 0.0
    error: float = np.inf


@dataclass(frozen=True)
class Grams:
    """(C, M, M) matrices, one per channel, and the smallest α that each one's noise allows."""

    matrices: Floats
    least_ridges: Floats

    @classmethod
    def of(cls, kernel: Any, inputs: list[Floats]) -> "Grams":
        measured = [measure(kernel, windows) for windows in inputs]
        matrices = np.stack([one.matrix for one in measured])
        return cls(matrices, np.array([one.least_ridge for one in measured]))

    def fused(self, weights: Floats) -> Floats:
        matrices, used = self.matrices, np.flatnonzero(weights)
        if 2 * len(used) < len(weights):
            matrices, weights = matrices[used], weights[used]
        return (weights @ matrices.reshape(len(matrices), -1)).reshape(matrices.shape[1:])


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

    def losses(self, errors: Floats) -> Floats:
        """What each horizon minimises, from (..., horizons) errors."""
        if not self.shared:
            return errors
        return np.broadcast_to(errors.sum(axis=-1, keepdims=True), errors.shape)

    def alphas_from(self, least: float) -> Floats:
        return np.unique(np.maximum(self.alphas, least)) if least else self.alphas

    def score(self, grams: Grams, weights: Floats, horizons: Sequence[int]) -> Floats:
        """(2, horizons): the best α for the fused matrix, and its error."""
        gram, alphas = grams.fused(weights), self.alphas_from(float(weights @ grams.least_ridges))
        if self.landmarks is not None:
            columns = gram[:, self.landmarks]
            features = columns @ whitening(columns[self.landmarks])
            gram = features @ features.T
        targets = self.targets[:, horizons].reshape(len(gram), -1)
        errors = fold_errors(gram, targets, alphas, self.folds)
        return np.array(best_alphas(errors, alphas, len(horizons)))


def narrowed(targets: Floats) -> Floats:
    """(M, H, T) targets in at most M columns, turned so that every sum of squared errors stays."""
    if targets.shape[2] <= len(targets):
        return targets
    return np.asarray(np.linalg.qr(targets.transpose(1, 2, 0), mode="r")).transpose(2, 0, 1)


def best_alphas(errors: Floats, alphas: Floats, horizons: int) -> tuple[Floats, Floats]:
    """Each horizon's best α and its error, from (alphas, horizons × T) errors."""
    errors = errors.reshape(len(alphas), horizons, -1).sum(axis=2)
    return alphas[errors.argmin(axis=0)], errors.min(axis=0)


def search(
    kernel: Any,
    inputs: list[Floats],
    candidates: Iterable[dict[str, Any]],
    validation: Validation,
    max_channels: int,
) -> list[Choice]:
    """The best settings for each horizon. `inputs` has one array per Gram matrix."""
    horizons = list(range(validation.targets.shape[1]))
    equal = (1 / len(inputs),) * len(inputs)
    best: dict[int, tuple[Choice, Grams]] = {}
    least = np.full(len(horizons), np.inf)
    for params in candidates:
        grams = Grams.of(with_params(kernel, params), inputs)
        alphas, errors = validation.score(grams, np.array(equal), horizons)
        for horizon, loss in enumerate(validation.losses(errors)):
            if horizon not in best or loss < least[horizon]:
                least[horizon] = loss
                best[horizon] = Choice(params, equal, alphas[horizon], errors[horizon]), grams
    choices = [best[horizon][0] for horizon in horizons]
    while len(inputs) > 1 and horizons:
        first, grams = best[horizons[0]]
        alike = [horizon for horizon in horizons if best[horizon][1] is grams]
        horizons = [horizon for horizon in horizons if horizon not in alike]
        weights = weight_candidates(grams, validation, alike, max_channels)
        found = search_weights(grams, weights, validation, alike)
        for horizon, (row, alpha, error) in zip(alike, found, strict=True):
            choices[horizon] = Choice(first.params, tuple(weights[row].tolist()), alpha, error)
    return choices


def search_weights(
    grams: Grams, weights: Floats, validation: Validation, horizons: Sequence[int]
) -> list[tuple[int, float, float]]:
    """For each horizon, the best row of the (candidates, C) `weights`, with its α and error."""
    scores = np.array([validation.score(grams, row, horizons) for row in weights])
    rows = validation.losses(scores[:, 1]).argmin(axis=0)
    return [(row, scores[row, 0, h], scores[row, 1, h]) for h, row in enumerate(rows)]


def weight_candidates(
    grams: Grams, validation: Validation, horizons: Sequence[int], max_channels: int
) -> Floats:
    """All weights in quarters, for up to four channels.

    With more, the channels are ranked by how well each forecasts alone. The best four share
    quarters, and the best 8, 16, ... and all of them get equal weights.
    """
    count = len(grams.matrices)
    ranking = np.arange(count)
    if count > WEIGHT_STEPS:
        alone = [validation.score(grams, row, horizons)[1].sum() for row in np.eye(count)]
        ranking = np.argsort(alone, kind="stable")
    shares = combinations_with_replacement(ranking[:WEIGHT_STEPS].tolist(), WEIGHT_STEPS)
    # Of candidates that tie, the first wins, and it should need the fewest circuits.
    picks = sorted(shares, key=lambda pick: len(set(pick)))
    size = WEIGHT_STEPS
    while size < min(count, max_channels):
        size = min(2 * size, count, max_channels)
        picks.append(tuple(ranking[:size]))
    weights = np.array([np.bincount(pick, minlength=count) / len(pick) for pick in picks])
    return weights[np.count_nonzero(weights, axis=1) <= max_channels]


def require_definite(errors: Floats, alphas: Floats) -> None:
    if not np.isfinite(errors).all():
        raise InputError(
            f"The kernel matrix is not positive definite even with alpha = {alphas.max():g}. "
            "Z-score the windows and targets, use a positive semidefinite kernel, or give larger "
            "alphas."
        )
