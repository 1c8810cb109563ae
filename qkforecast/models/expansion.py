"""The fitted model: kernels measured on some training windows, and coefficients for them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.kernels.tunable import (
    AnyKernel,
    Gram,
    Raised,
    TunableKernel,
    measure,
    raised,
    split_exponent,
    with_params,
)
from qkforecast.memory import require_memory
from qkforecast.models.centres import (
    DEFAULT_LANDMARKS,
    Landmarks,
    choose_centres,
    fit_bytes,
    measuring_cost,
)
from qkforecast.models.feature_ridge import FeatureRidge, whitening
from qkforecast.models.folds import spaced_rows
from qkforecast.models.kernel_search import Validation
from qkforecast.models.ridge import GramRidge
from qkforecast.models.tuning import Choice, Ridge, alike, require_definite, solve, validate
from qkforecast.progress import Stage, track, track_blocks

_CHUNK_ENTRIES = 2**21
# A higher power must cut the validation error to this share. Folds of one span favour a narrow
# kernel, which on measured series then forecasts the next span worse.
_POWER_MARGIN = 0.8

# A kernel's parameters, and the channel that it is measured on.
Channel = tuple[dict[str, Any], int]


@dataclass
class _Group:
    """The horizons that share a kernel's parameters and weights."""

    choice: Choice
    horizons: list[int]
    terms: list[tuple[int, float]]  # Index of a measurement, and its weight.
    power: float
    validated: list[Choice] | None = None  # On the whole matrix, if choosing the power did that.
    coefficients: Floats | None = None


class Expansion:
    """Predicts Σ_c w_c k(x_c, centres_c) β, measuring each kernel and channel only once.

    Args:
        powers: Rising values of the kernel's `exponent`, for the choices that leave it open.
        folds_of: The folds of some of the training rows.

    Attributes:
        centres: The training rows that new windows are compared with: all, or the landmarks.
        choices: Per horizon, with α and the error found on the measured matrices. Runners-up
            follow, as from `best_trials`, and a horizon's forecast is the mean of all of its own.
    """

    def __init__(
        self,
        kernel: AnyKernel,
        inputs: list[Floats],
        choices: list[Choice],
        validation: Validation,
        landmarks: Landmarks,
        powers: Sequence[int],
        folds_of: Callable[[Ints], Ints],
    ) -> None:
        self.choices = list(choices)
        needed = measured_channels(kernel, choices)
        self._groups = [_group(kernel, one, places, needed) for one, places in alike(choices)]
        self.centres = choose_centres(len(inputs[0]), landmarks, len(needed), len(self._groups))
        windows, count = len(inputs[0]), len(self.centres)
        require_memory(
            fit_bytes(kernel, windows, count, len(needed), len(self._groups)),
            f"A fit that compares with {count:,} windows",
            "Use fewer landmarks, channels or horizons.",
        )
        self._horizons = validation.targets.shape[1]
        validation = validation.for_choices(choices)
        self._shape = validation.targets.shape[1:]
        name = kernel.exponent if isinstance(kernel, TunableKernel) and count > 1 else None
        measuring, raising = measuring_cost(kernel), 2 if name and powers else 0
        solving = 1 + 2 * measuring * (windows - count) / count
        with Stage(total=measuring + raising + solving) as stage:
            with stage.part(measuring):
                self._measured = _measure(kernel, needed, inputs, self.centres)
            if name and powers:
                with stage.part(raising):
                    self._choose_powers(name, powers, validation, folds_of)
            with stage.part(solving):
                if count == windows:
                    self._fit_full(validation)
                else:
                    self._fit_landmarks(inputs, validation)

    def predict(self, inputs: list[Floats]) -> Floats:
        """(K, H, T)."""
        predictions = np.empty((len(inputs[0]), *self._shape))
        for chunk in self._chunks(len(predictions), "Forecasting windows"):
            fused = self._fused_rows(inputs, chunk)
            for group, rows in zip(self._groups, fused, strict=True):
                values = (rows @ group.coefficients).reshape(len(rows), len(group.horizons), -1)
                predictions[chunk[:, None], group.horizons] = values
        return predictions.reshape(len(predictions), -1, self._horizons, self._shape[1]).mean(1)

    def gram(self, horizon: int) -> Floats:
        """The fused, measured matrix of the centres that this horizon was fitted on."""
        return self._gram(self._group_of(horizon))

    def rows(self, inputs: list[Floats]) -> list[Floats]:
        """For each horizon, the fused (windows, centres) entries that `predict` works from."""
        fused = np.empty((len(self._groups), len(inputs[0]), len(self.centres)))
        for chunk in self._chunks(len(inputs[0]), "Windows"):
            fused[:, chunk] = self._fused_rows(inputs, chunk)
        return [
            one
            for h in range(self._horizons)
            for one, group in zip(fused, self._groups, strict=True)
            if h in group.horizons
        ]

    def measured(self, horizon: int) -> list[tuple[Gram, float]]:
        """What was measured for this horizon, before any power, and each channel's weight."""
        return [(self._measured[i][0], weight) for i, weight in self._group_of(horizon).terms]

    def _group_of(self, horizon: int) -> _Group:
        return next(group for group in self._groups if horizon in group.horizons)

    def _terms(self, group: _Group) -> Iterator[tuple[Gram, float]]:
        return ((Raised(self._measured[i][0], group.power), weight) for i, weight in group.terms)

    def _gram(self, group: _Group) -> Floats:
        return np.asarray(sum(weight * one.matrix for one, weight in self._terms(group)))

    def _alphas(self, group: _Group, validation: Validation) -> Floats:
        return validation.alphas_from(sum(w * one.least_ridge for one, w in self._terms(group)))

    def _choose_powers(
        self,
        name: str,
        powers: Sequence[int],
        validation: Validation,
        folds_of: Callable[[Ints], Ints],
    ) -> None:
        rows = spaced_rows(len(self.centres), DEFAULT_LANDMARKS)
        picked = self.centres[rows]
        scored = replace(validation, targets=validation.targets[picked], folds=folds_of(picked))
        is_whole = len(picked) == len(validation.targets)
        groups, self._groups = self._groups, []
        for group in track(groups, "Choosing the power"):
            if name in group.choice.params:
                self._groups.append(group)
                continue
            for part in self._by_power(group, name, powers, rows, scored):
                self._groups.append(part if is_whole else replace(part, validated=None))

    def _by_power(
        self, group: _Group, name: str, powers: Sequence[int], rows: Ints, validation: Validation
    ) -> Iterator[_Group]:
        """The group, split by the power that suits each horizon on these `rows` of the centres."""
        horizons = np.array(group.horizons)
        targets = validation.targets[:, horizons].reshape(len(rows), -1)
        terms = [(self._measured[index][0].matrix, weight) for index, weight in group.terms]
        if len(rows) < len(self.centres):
            terms = [(matrix[np.ix_(rows, rows)], weight) for matrix, weight in terms]
        tried: dict[int, tuple[Choice, list[Choice]]] = {}

        def errors(power: int) -> Floats:
            gram = np.asarray(sum(weight * raised(matrix, power) for matrix, weight in terms))
            choice = replace(group.choice, params=group.choice.params | {name: power})
            alphas = self._alphas(replace(group, power=power), validation)
            ridge = GramRidge(gram, targets, validation.folds)
            tried[power] = choice, validate(choice, ridge, alphas, len(horizons))
            found = np.array([one.error for one in tried[power][1]])
            return np.full_like(found, found.sum()) if validation.shared else found

        best, least = np.full(len(horizons), powers[0]), errors(powers[0])
        previous = least
        for power in powers[1:]:
            found = errors(power)
            if not np.any(found < previous):
                break
            wins, previous = found < _POWER_MARGIN * least, found
            best[wins], least = power, np.where(wins, found, least)
        for power in np.unique(best).tolist():
            (choice, validated), own = tried[power], best == power
            kept = list(compress(validated, own))
            yield _Group(choice, horizons[own].tolist(), group.terms, power, kept)

    def _chunks(self, count: int, label: str) -> Iterator[Ints]:
        step = max(64, _CHUNK_ENTRIES // (len(self.centres) * len(self._groups)))
        return (np.arange(rows.start, rows.stop) for rows in track_blocks(count, step, label))

    def _fused_rows(self, inputs: list[Floats], chunk: Ints) -> Floats:
        """(groups, rows, centres)."""
        fused = np.zeros((len(self._groups), len(chunk), len(self.centres)))
        weights = [dict(group.terms) for group in self._groups]
        for index in track(range(len(self._measured) if len(chunk) else 0), "Kernel rows"):
            measured, channel = self._measured[index]
            rows = measured.rows(inputs[channel][chunk])
            for total, group, own in zip(fused, self._groups, weights, strict=True):
                if index in own:
                    total += own[index] * raised(rows, group.power)
        return fused

    def _solve(self, group: _Group, ridge: Ridge, validation: Validation) -> Floats:
        """Pick the group's α on what was measured, and give its coefficients."""
        alphas = self._alphas(group, validation)
        choices = group.validated or validate(group.choice, ridge, alphas, len(group.horizons))
        require_definite(choices, alphas)
        for horizon, choice in zip(group.horizons, choices, strict=True):
            self.choices[horizon] = choice
        return solve(ridge, choices, self._shape[1])

    def _fit_full(self, validation: Validation) -> None:
        for group in track(self._groups, "Ridge regressions"):
            targets = validation.targets[:, group.horizons].reshape(len(self.centres), -1)
            ridge = GramRidge(self._gram(group), targets, validation.folds)
            group.coefficients = self._solve(group, ridge, validation)

    def _fit_landmarks(self, inputs: list[Floats], validation: Validation) -> None:
        # For each group: the landmarks' matrix, the map from its rows to features, their moments.
        parts: list[tuple[_Group, Floats, Floats, FeatureRidge]] = []
        # In rows. An eigendecomposition costs about as much as two for each landmark.
        decomposing, rows = 2 * len(self.centres), len(inputs[0])
        with Stage(total=rows + (1 + len(validation.folds)) * decomposing) as stage:
            with stage.part(decomposing):
                for group in track(self._groups, "Landmarks' features"):
                    to_features = whitening(gram := self._gram(group))
                    targets = len(group.horizons) * self._shape[1]
                    ridge = FeatureRidge(validation.folds, to_features.shape[1], targets)
                    parts.append((group, gram, to_features, ridge))
            with stage.part(rows):
                for chunk in self._chunks(rows, "Training windows"):
                    # A landmark's row is in the matrix already, and is not paid for again.
                    known = np.isin(chunk, self.centres)
                    fused = self._fused_rows(inputs, chunk[~known])
                    entries = np.empty((len(chunk), len(self.centres)))
                    for (group, gram, to_features, ridge), new in zip(parts, fused, strict=True):
                        entries[known] = gram[np.searchsorted(self.centres, chunk[known])]
                        entries[~known] = new
                        own = validation.targets[chunk[:, None], group.horizons]
                        ridge.add(chunk[0], entries @ to_features, own.reshape(len(chunk), -1))
            with stage.part(len(validation.folds) * decomposing):
                for group, _, to_features, ridge in track(parts, "Ridge regressions"):
                    group.coefficients = to_features @ self._solve(group, ridge, validation)


def _measure(
    kernel: AnyKernel, needed: list[Channel], inputs: list[Floats], centres: Ints
) -> list[tuple[Gram, int]]:
    measured = []
    for params, channel in track(needed, "Kernel matrices"):
        measured.append((measure(with_params(kernel, params), inputs[channel][centres]), channel))
    return measured


def measured_channels(kernel: AnyKernel, choices: Sequence[Choice]) -> list[Channel]:
    """Each kernel's parameters and channel that has weight at any horizon, once."""
    bases = [split_exponent(kernel, choice.params)[0] for choice in choices]
    pairs = [(base, c) for base, one in zip(bases, choices, strict=True) for c, _ in _weighted(one)]
    return list({(repr(params), channel): (params, channel) for params, channel in pairs}.values())


def _group(kernel: AnyKernel, choice: Choice, horizons: list[int], needed: list[Channel]) -> _Group:
    base, power = split_exponent(kernel, choice.params)
    terms = [(needed.index((base, channel)), weight) for channel, weight in _weighted(choice)]
    return _Group(choice, horizons, terms, power)


def _weighted(choice: Choice) -> list[tuple[int, float]]:
    return [(channel, weight) for channel, weight in enumerate(choice.weights) if weight]
