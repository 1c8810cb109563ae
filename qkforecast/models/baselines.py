"""Persistence, and linear and polynomial autoregression."""

from itertools import product
from math import comb
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.preprocessing import PolynomialFeatures

from qkforecast.arrays import Floats
from qkforecast.errors import InputError
from qkforecast.models.readout import ReadoutForecaster
from qkforecast.models.windowed import WindowRegressor

MAX_FEATURES = 512
MAX_MONOMIALS = 350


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


class LinearForecaster(ReadoutForecaster):
    """Ridge regression on the last 1, 2, 4, ... samples of all channels, whichever validates best.

    `folds` and `gap` are as in `KernelForecaster`.
    """

    def __init__(self, *, folds: int = 5, gap: int = 0) -> None:
        self.folds = folds
        self.gap = gap

    def candidates(self) -> list[dict[str, Any]]:
        channels, samples = self.window_shape_
        most = min(samples, max(1, MAX_FEATURES // channels))
        lags = {min(2**power, most) for power in range(most.bit_length() + 1)}
        return [{"lags": count} for count in sorted(lags)]

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        return windows[:, :, -params["lags"] :].reshape(len(windows), -1)


class NextGenerationReservoir(ReadoutForecaster):
    """NG-RC: ridge regression on all monomials, up to some `order`, of a few delayed samples.

    `folds` and `gap` are as in `KernelForecaster`.
    """

    # The most samples that any candidate spans.
    memory = 32

    def __init__(self, *, folds: int = 5, gap: int = 0) -> None:
        self.folds = folds
        self.gap = gap

    def candidates(self) -> list[dict[str, Any]]:
        channels, samples = self.window_shape_
        taps = [(1, 1), (2, 1), (2, 4), (4, 1), (4, 4), (8, 1), (8, 4), (16, 1), (32, 1)]
        return [{"delays": 1, "spacing": 1, "order": 1}] + [
            {"delays": delays, "spacing": spacing, "order": order}
            for (delays, spacing), order in list(product(taps, (1, 2, 3)))[1:]
            if (delays - 1) * spacing < samples
            and comb(delays * channels + order, order) <= MAX_MONOMIALS
        ]

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        taps = windows[:, :, -1 - params["spacing"] * np.arange(params["delays"])]
        monomials = PolynomialFeatures(params["order"], include_bias=False)
        return monomials.fit_transform(taps.reshape(len(windows), -1))
