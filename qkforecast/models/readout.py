"""Linear readouts: the ridge regression behind every model that has explicit features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import ParameterGrid

from qkforecast.arrays import Floats, Ints
from qkforecast.data.gaps import usable_ends
from qkforecast.data.splits import Split
from qkforecast.data.windows import Windows
from qkforecast.models.base import Forecaster
from qkforecast.models.feature_ridge import FeatureRidge
from qkforecast.models.folds import gapped_folds, spaced_rows
from qkforecast.models.ridge import GramRidge
from qkforecast.models.tuning import (
    Choice,
    Ridge,
    Trial,
    alike,
    best_trials,
    describe,
    solve,
    validate,
)
from qkforecast.progress import Stage, track, track_blocks

# Relative to a row's mean squared length, so that they suit features of any scale and number.
RELATIVE_ALPHAS = np.logspace(-8, 2, 11)
MAX_DENSE_WINDOWS = 3_000
CHUNK_ROWS = 4_096

Params = dict[str, Any]


@dataclass(frozen=True)
class Readout:
    """One horizon's forecast, `features @ weights + intercept`, and how it was chosen."""

    choice: Choice
    weights: Floats
    intercept: Floats


class ReadoutForecaster(Forecaster, ABC):
    """Ridge regression on features of a window, with their parameters tuned for each horizon.

    Each key of `search_grid` is also an argument. None tunes it, and a value fixes it.
    """

    folds: int
    gap: int
    tuning_windows: ClassVar[int] = 3_000
    # True if `search_features` only stands in for `features`, so that the winners are refitted.
    searches_elsewhere: ClassVar[bool] = False

    @abstractmethod
    def features(self, windows: Floats, /, **params: Any) -> Floats:
        """(M, F) features of (M, C, N) windows."""

    def search_features(self, windows: Floats, /, **params: Any) -> Floats:
        """What to tune on in place of `features`."""
        return self.features(windows, **params)

    def points(self, channels: int, samples: int) -> Iterable[Params]:
        """The points of the grid that suit windows of this shape."""
        return ParameterGrid(self.search_grid())

    def candidates(self, channels: int, samples: int) -> list[Params]:
        fixed = {k: value for k in self.search_grid() if (value := getattr(self, k)) is not None}
        points = (point | fixed for point in self.points(channels, samples))
        return list({repr(point): point for point in points}.values())

    def check(self, split: Split) -> None:
        windows = split.train.inputs[:1]
        self.search_features(windows, **self.candidates(*windows.shape[1:])[0])

    def fit(self, X: ArrayLike, y: ArrayLike, positions: Ints | None = None) -> Self:
        """`positions` place unevenly spaced windows in time, in the unit of `gap`."""
        windows, targets = self._remember_shapes(X, y)
        positions = np.arange(len(windows)) if positions is None else positions
        rows = spaced_rows(len(windows), self.tuning_windows)
        candidates, sample = self.candidates(*windows.shape[1:]), windows[rows]
        searching = len(candidates) * len(rows)
        refitting = len(windows) if len(rows) < len(windows) or self.searches_elsewhere else 0
        with Stage("Fitting", searching + refitting, counts=False) as stage:
            with stage.part(searching):
                readouts = best_readouts(
                    candidates,
                    lambda params: [self.search_features(sample, **params)],
                    targets[rows],
                    gapped_folds(positions[rows], self.folds, self.gap),
                )
            folds = gapped_folds(positions, self.folds, self.gap)
            groups = alike([readout.choice for readout in readouts]) if refitting else []
            for choice, horizons in groups:
                with stage.part(refitting / len(groups)):
                    features = partial(self._features_in_chunks, windows)
                    found = best_readouts([choice.params], features, targets[:, horizons], folds)
                for horizon, readout in zip(horizons, found, strict=True):
                    readouts[horizon] = readout
        return self._keep(readouts, targets)

    def predict(self, X: ArrayLike) -> Floats:
        windows, parts = self._new_windows(X), []
        for rows in track_blocks(len(windows), CHUNK_ROWS, "Forecasting windows"):
            parts.append(read_out(self.readouts_, partial(self.features, windows[rows])))
        return self._shaped(np.concatenate(parts))

    def peak_bytes(self, split: Split) -> float:
        """The best candidates keep their folds' moments, and each α has its weights."""
        window, (horizons, channels) = split.train.inputs[:1], split.train.targets.shape[1:]
        candidates = self.candidates(*window.shape[1:])
        width = max(self.search_features(window, **one).shape[1] for one in candidates)
        kept = 2 * self.folds * min(3, len(candidates)) + 3 * len(RELATIVE_ALPHAS)
        columns = width + horizons * channels
        return super().peak_bytes(split) + 8.0 * columns * (kept * width + CHUNK_ROWS)

    def _features_in_chunks(self, windows: Floats, params: Params) -> Iterator[Floats]:
        for rows in track_blocks(len(windows), CHUNK_ROWS, "Training windows"):
            yield self.features(windows[rows], **params)

    def _keep(self, readouts: list[Readout], targets: Floats) -> Self:
        self.readouts_ = readouts
        self.settings_ = describe([readout.choice for readout in readouts], targets)
        return self


def best_readouts(
    candidates: Sequence[Params],
    features: Callable[[Params], Iterable[Floats]],
    targets: Floats,
    folds: Ints,
) -> list[Readout]:
    """For each horizon of (M, H, T) `targets`, the readout of the candidate that validates best.

    Args:
        features: A candidate's (M, F) features, in chunks of rows.
    """

    def trials() -> Iterator[Trial[_Regression]]:
        for params in track(candidates, "Tuning" if len(candidates) > 1 else ""):
            regression = _Regression(params, features(params), targets, folds)
            yield Trial(regression.choices, regression)

    winners = best_trials(trials())
    solved = {one: one.readouts() for one in dict.fromkeys(trial.kept for trial in winners)}
    return [solved[trial.kept][horizon] for horizon, trial in enumerate(winners)]


def read_out(readouts: list[Readout], features: Callable[..., Floats]) -> Floats:
    """(K, H, T) forecasts. `features(**params)` is called once for each distinct setting."""
    forecasts: dict[int, Floats] = {}
    for choice, horizons in alike([readout.choice for readout in readouts]):
        values = features(**choice.params)
        forecasts |= {h: values @ readouts[h].weights + readouts[h].intercept for h in horizons}
    return np.stack([forecasts[horizon] for horizon in range(len(readouts))], axis=1)


def dense_training_span(split: Split, window: int) -> tuple[Floats, Ints, Floats]:
    """For a model that trains at every sample, up to the latest 3,000 of the training span.

    Returns the inputs up to the last training window, the samples to train at, and their targets.
    """
    train, horizons = split.train, split.horizons
    span = split.series.values[: train.ends[-1] + max(horizons) + 1]
    ends = np.union1d(usable_ends(span, window, horizons, None), train.ends)
    ends = ends[-MAX_DENSE_WINDOWS:]
    targets = (span[ends[:, None] + np.array(horizons)] - split.mean) / split.std
    return scaled_history(split, train), ends, targets


def scaled_history(split: Split, windows: Windows) -> Floats:
    """The z-scored series up to the last of `windows`, with whatever they have filled in."""
    values = (split.series.values[: windows.ends[-1] + 1] - split.mean) / split.std
    values[windows.ends[:, None] + np.arange(1 - split.window, 1)] = windows.inputs.swapaxes(1, 2)
    return values


class _Regression:
    """One candidate's centred features, in the dual form if they outnumber half of the rows."""

    def __init__(
        self, params: Params, features: Iterable[Floats], targets: Floats, folds: Ints
    ) -> None:
        chunks: Iterator[Floats] = iter(features)
        first, count = next(chunks), len(targets)
        self._mean, self._shift = targets.mean(axis=0), first.mean(axis=0)
        centred = (targets - self._mean).reshape(count, -1)
        alphas = RELATIVE_ALPHAS * (first.var(axis=0).sum() or 1.0)
        # A constant feature is the intercept of each fold, whose own means differ from the shift.
        self._level = np.sqrt(alphas[0] / RELATIVE_ALPHAS[0])
        self._rows: Floats | None = None
        self._ridge: Ridge
        if len(first) == count < 2 * first.shape[1]:
            self._rows = self._design(first)
            self._ridge = GramRidge(self._rows @ self._rows.T, centred, folds)
        else:
            self._ridge, start = FeatureRidge(folds, first.shape[1] + 1, centred.shape[1]), 0
            for chunk in chain([first], chunks):
                self._ridge.add(start, self._design(chunk), centred[start : start + len(chunk)])
                start += len(chunk)
        self.choices = validate(Choice(params), self._ridge, alphas, targets.shape[1])

    def readouts(self) -> list[Readout]:
        weights = solve(self._ridge, self.choices, self._mean.shape[1])
        if self._rows is not None:
            weights = self._rows.T @ weights
        blocks = np.split(weights, len(self.choices), axis=1)
        return [
            Readout(choice, block[:-1], mean + self._level * block[-1] - self._shift @ block[:-1])
            for choice, mean, block in zip(self.choices, self._mean, blocks, strict=True)
        ]

    def _design(self, features: Floats) -> Floats:
        return np.column_stack([features - self._shift, np.full(len(features), self._level)])
