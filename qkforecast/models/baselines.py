"""Persistence and linear autoregression."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats
from qkforecast.errors import InputError
from qkforecast.models.readout import best_readouts, read_out
from qkforecast.models.windowed import WindowRegressor

MAX_LINEAR_INPUTS = 1_024


class Persistence(WindowRegressor):
    """Predicts that every channel keeps its last value."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        windows, targets = self._remember_shapes(X, y)
        if windows.shape[1] not in (1, targets.shape[2]):
            raise InputError(
                f"Persistence repeats {windows.shape[1]} channels, but y has {targets.shape[2]} "
                "targets. Give one target for each channel."
            )
        self.output_shape_ = targets.shape[1:]
        self.settings_: list[dict[str, Any]] = [{"params": {}} for _ in range(targets.shape[1])]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        last = self._new_windows(X)[:, None, :, -1]
        return self._shaped(np.broadcast_to(last, (len(last), *self.output_shape_)).copy())


class LinearForecaster(WindowRegressor):
    """Ridge regression on the last 1, 2, 4, ... samples of all channels, whichever validates best.

    `folds` and `gap` are as in `KernelForecaster`.
    """

    def __init__(self, *, folds: int = 5, gap: int = 0) -> None:
        self.folds = folds
        self.gap = gap

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        windows, targets = self._remember_shapes(X, y)
        _, channels, samples = windows.shape
        most = min(samples, max(1, MAX_LINEAR_INPUTS // channels))
        lags = sorted({min(2**power, most) for power in range(most.bit_length() + 1)})
        candidates = (({"lags": count}, _latest(windows, count)) for count in lags)
        self.readouts_ = best_readouts(candidates, targets, self.folds, self.gap)
        self.settings_ = [readout.settings for readout in self.readouts_]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        windows = self._new_windows(X)
        return self._shaped(read_out(self.readouts_, lambda lags: _latest(windows, lags)))


def _latest(windows: Floats, lags: int) -> Floats:
    return windows[:, :, -lags:].reshape(len(windows), -1)
