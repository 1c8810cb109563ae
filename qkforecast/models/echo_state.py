"""An echo-state network: a fixed random recurrent layer with a ridge readout."""

from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from qkforecast.arrays import Floats, Ints
from qkforecast.data.gaps import bridged
from qkforecast.data.splits import Split
from qkforecast.errors import require_fraction, require_integer, require_positive
from qkforecast.models.folds import gapped_folds
from qkforecast.models.readout import (
    CHUNK_ROWS,
    ReadoutForecaster,
    best_readouts,
    dense_training_span,
    read_out,
    scaled_history,
)
from qkforecast.parameters import Grid
from qkforecast.progress import track_blocks

# The slowest setting shrinks an old state by about 0.97 a step, so this many steps forget it.
WASHOUT = 200


class EchoStateNetwork(ReadoutForecaster):
    """The readout sees the reservoir's state and the latest sample.

    `fit` and `predict` start the reservoir from rest on each window. `fit_series` and
    `predict_series` drive it along a whole series, which gives it a longer memory.

    Args:
        units: The size of the reservoir.
        leak, radius, input_scale: The share of a state that a step replaces, the spectral radius
            of the recurrent weights, and the size of the input weights. None tunes each.
        folds, gap: As in `KernelForecaster`.
        random_state: Draws the reservoir's weights.
    """

    history = "trains on every sample, and remembers samples before the window"
    tuning_windows = 400

    def __init__(
        self,
        units: int = 300,
        *,
        leak: float | None = None,
        radius: float | None = None,
        input_scale: float | None = None,
        folds: int = 5,
        gap: int = 0,
        random_state: int = 0,
    ) -> None:
        self.units = units
        self.leak = leak
        self.radius = radius
        self.input_scale = input_scale
        self.folds = folds
        self.gap = gap
        self.random_state = random_state

    def search_grid(self) -> Grid:
        return {"leak": [0.3, 0.8], "radius": [0.5, 0.9], "input_scale": [0.15, 0.6]}

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        reservoir = self._reservoir(windows.shape[1], **params)
        states: Floats = np.zeros((self.units, len(windows)))
        for samples in windows[:, :, -WASHOUT:].T:
            states = reservoir.step(states, reservoir.drive(samples.T).T)
        return np.hstack([states.T, windows[:, :, -1]])

    def forecast_split(self, split: Split) -> Floats:
        """Drive the reservoir along the series. Across a gap it is fed the last known value."""
        values, ends, targets = dense_training_span(split, split.window)
        self.set_params(gap=split.window + max(split.horizons))
        self.fit_series(bridged(values), ends, targets)
        return self.predict_series(bridged(scaled_history(split, split.test)), split.test.ends)

    def fit_series(self, values: Floats, ends: Ints, targets: Floats) -> Self:
        """Learn (M, H, T) `targets` from the states at rising `ends` of finite (samples, C) values.

        `gap` counts samples here. Afterwards `predict` takes windows of 200 samples.
        """
        self.window_shape_, self.target_shape_ = (values.shape[1], WASHOUT), targets.shape[1:]
        readouts = best_readouts(
            self.candidates(*self.window_shape_),
            lambda params: [self._states(values, ends, **params)],
            targets,
            gapped_folds(ends, self.folds, self.gap),
        )
        return self._keep(readouts, targets)

    def predict_series(self, values: Floats, ends: Ints) -> Floats:
        """(K, H, T) forecasts, each from the samples up to one of `ends`."""
        parts = []
        for rows in track_blocks(len(ends), CHUNK_ROWS, "Forecasting windows"):
            parts.append(read_out(self.readouts_, partial(self._states, values, ends[rows])))
        return np.concatenate(parts)

    def _states(self, values: Floats, ends: Ints, **params: Any) -> Floats:
        reservoir = self._reservoir(values.shape[1], **params)
        # Samples more than a washout before the next end cannot matter, and are skipped.
        steps = np.unique(np.maximum(ends[:, None] - np.arange(WASHOUT), 0))
        state: Floats = np.zeros(self.units)
        kept = []
        for rows in track_blocks(len(steps), CHUNK_ROWS, "Driving the reservoir"):
            part = steps[rows]
            for drive, is_end in zip(
                reservoir.drive(values[part]), np.isin(part, ends), strict=True
            ):
                state = reservoir.step(state, drive)
                if is_end:
                    kept.append(state)
        return np.hstack([kept, values[ends]])

    def _reservoir(
        self, channels: int, leak: float, radius: float, input_scale: float
    ) -> "_Reservoir":
        recurrent, inputs, bias = _weights(
            require_integer("units", self.units, 10, 2_000),
            channels,
            require_integer("random_state", self.random_state, 0),
        )
        return _Reservoir(
            require_positive("radius", radius) * recurrent,
            require_positive("input_scale", input_scale) * inputs,
            bias,
            require_fraction("leak", leak),
        )


class _Reservoir:
    def __init__(self, recurrent: csr_array, inputs: Floats, bias: Floats, leak: float) -> None:
        self._recurrent, self._inputs, self._bias, self._leak = recurrent, inputs, bias, leak

    def drive(self, samples: Floats) -> Floats:
        """(rows, units) from (rows, channels)."""
        return samples @ self._inputs.T + self._bias

    def step(self, state: Floats, drive: Floats) -> Floats:
        return (1 - self._leak) * state + self._leak * np.tanh(self._recurrent @ state + drive)


@lru_cache(maxsize=2)
def _weights(units: int, channels: int, seed: int) -> tuple[csr_array, Floats, Floats]:
    """Sparse recurrent weights of spectral radius 1, input weights and biases."""
    rng = np.random.default_rng(seed)
    recurrent = rng.standard_normal((units, units)) * (rng.random((units, units)) < 10 / units)
    recurrent /= np.abs(np.linalg.eigvals(recurrent)).max()
    inputs = rng.standard_normal((units, channels)) / np.sqrt(channels)
    return csr_array(recurrent), inputs, rng.uniform(-0.5, 0.5, units)
