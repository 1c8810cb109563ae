"""Persistence, and linear and polynomial autoregression."""

from collections.abc import Iterator
from itertools import product
from math import comb
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.preprocessing import PolynomialFeatures

from qkforecast.arrays import Floats, Ints
from qkforecast.data.splits import Split
from qkforecast.data.windows import cut_windows
from qkforecast.errors import require_integer
from qkforecast.models.base import Forecaster
from qkforecast.models.readout import Params, ReadoutForecaster, dense_training_span
from qkforecast.parameters import Grid

MAX_FEATURES = 512
MAX_MONOMIALS = 350
# The most samples that a next-generation reservoir spans.
MAX_SPAN = 32


class Persistence(Forecaster):
    """Predicts that every channel keeps its last value."""

    follows_channels = True
    is_general = False

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.output_shape_ = self._remember_shapes(X, y)[1].shape[1:]
        self.settings_ = [{"params": {}} for _ in range(self.output_shape_[0])]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        last = self._new_windows(X)[:, None, :, -1]
        return self._shaped(np.broadcast_to(last, (len(last), *self.output_shape_)).copy())


class LinearForecaster(ReadoutForecaster):
    """Ridge regression on the last `lags` samples of all channels: 1, 2, 4, ..., if it is tuned.

    `folds` and `gap` are as in `KernelForecaster`.
    """

    def __init__(self, lags: int | None = None, *, folds: int = 5, gap: int = 0) -> None:
        self.lags = lags
        self.folds = folds
        self.gap = gap

    def search_grid(self) -> Grid:
        return {"lags": [2**power for power in range(MAX_FEATURES.bit_length())]}

    def points(self, channels: int, samples: int) -> Iterator[Params]:
        most = min(samples, max(1, MAX_FEATURES // channels))
        return ({"lags": min(lags, most)} for lags in self.search_grid()["lags"])

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        lags = require_integer("lags", params["lags"], 1, windows.shape[2])
        return windows[:, :, -lags:].reshape(len(windows), -1)


class LinearChanges(LinearForecaster):
    """Autoregression on changes, which still holds where a trend leaves the training range."""

    follows_channels = True

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        return super().features(np.diff(windows, prepend=windows[:, :, :1]), **params)

    def fit(self, X: ArrayLike, y: ArrayLike, positions: Ints | None = None) -> Self:
        windows, targets = self._remember_shapes(X, y)
        changes = targets - windows[:, None, :, -1]
        return super().fit(X, self._shaped(changes), positions)

    def predict(self, X: ArrayLike) -> Floats:
        last = self._new_windows(X)[:, None, :, -1]
        changes = super().predict(X).reshape(len(last), len(self.settings_), -1)
        return self._shaped(changes + last)


class NextGenerationReservoir(ReadoutForecaster):
    """NG-RC: ridge regression on all monomials, up to `order`, of `delays` samples `spacing` apart.

    `folds` and `gap` are as in `KernelForecaster`.
    """

    history = "trains on every sample"

    def __init__(
        self,
        delays: int | None = None,
        spacing: int | None = None,
        order: int | None = None,
        *,
        folds: int = 5,
        gap: int = 0,
    ) -> None:
        self.delays = delays
        self.spacing = spacing
        self.order = order
        self.folds = folds
        self.gap = gap

    def search_grid(self) -> Grid:
        return {"delays": [1, 2, 4, 8, 16, 32], "spacing": [1, 4], "order": [1, 2, 3]}

    def points(self, channels: int, samples: int) -> Iterator[Params]:
        grid = (
            values if (own := getattr(self, k)) is None else [own]
            for k, values in self.search_grid().items()
        )
        for index, (delays, spacing, order) in enumerate(product(*grid)):
            fits = (delays - 1) * spacing < min(samples, MAX_SPAN) and (delays > 1 or spacing == 1)
            if index == 0 or (fits and comb(delays * channels + order, order) <= MAX_MONOMIALS):
                yield {"delays": delays, "spacing": spacing, "order": order}

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        samples = min(windows.shape[2], MAX_SPAN)
        spacing = require_integer("spacing", params["spacing"], 1)
        delays = require_integer("delays", params["delays"], 1, (samples - 1) // spacing + 1)
        taps = windows[:, :, -1 - spacing * np.arange(delays)].reshape(len(windows), -1)
        order = require_integer("order", params["order"], 1, _highest_order(taps.shape[1]))
        return PolynomialFeatures(order, include_bias=False).fit_transform(taps)

    def forecast_split(self, split: Split) -> Floats:
        window = min(split.window, MAX_SPAN)
        values, ends, targets = dense_training_span(split, window)
        inputs = cut_windows(values, ends, window, (), np.zeros(1), np.ones(1)).inputs
        self.set_params(gap=window + max(split.horizons)).fit(inputs, targets, positions=ends)
        return self.predict(split.test.inputs[:, :, -window:])


def _highest_order(inputs: int) -> int:
    """Of an order that the user fixes: one that keeps the monomials within ten times the usual."""
    return max(k for k in range(1, 10) if k == 1 or comb(inputs + k, k) <= 10 * MAX_MONOMIALS)
