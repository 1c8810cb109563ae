"""An echo-state network: a fixed random recurrent layer with a ridge readout."""

from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.model_selection import ParameterGrid

from qkforecast.arrays import Floats, Ints, in_chunks
from qkforecast.errors import require_integer
from qkforecast.models.folds import gapped_folds
from qkforecast.models.readout import ReadoutForecaster, best_readouts, read_out

GRID = {"leak": [0.3, 0.8], "radius": [0.5, 0.9], "input_scale": [0.15, 0.6]}
# The slowest setting shrinks an old state by about 0.97 a step, so this many steps forget it.
WASHOUT = 200
_CHUNK_STEPS = 4_096


class EchoStateNetwork(ReadoutForecaster):
    """The readout sees the reservoir's state and the latest sample.

    `fit` and `predict` start the reservoir from rest on each window. `fit_series` and
    `predict_series` drive it along a whole series, which gives it a longer memory.

    Args:
        units: The size of the reservoir.
        folds, gap: As in `KernelForecaster`.
        random_state: Draws the reservoir's weights.
    """

    tuning_windows = 400

    def __init__(
        self, units: int = 300, *, folds: int = 5, gap: int = 0, random_state: int = 0
    ) -> None:
        self.units = units
        self.folds = folds
        self.gap = gap
        self.random_state = random_state

    def candidates(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(GRID))

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        reservoir = self._reservoir(windows.shape[1], **params)
        states = np.empty((len(windows), self.units))
        for state, window in zip(states, windows[:, :, -WASHOUT:], strict=True):
            reservoir.reset()
            state[:] = reservoir.run(window.T)[-1]
        return np.hstack([states, windows[:, :, -1]])

    def fit_series(self, values: Floats, ends: Ints, targets: Floats) -> Self:
        """Learn (M, H, T) `targets` from the states at rising `ends` of finite (samples, C) values.

        `gap` counts samples here. Afterwards `predict` takes windows of 200 samples.
        """
        self.window_shape_, self.target_shape_ = (values.shape[1], WASHOUT), targets.shape[1:]
        candidates = ((one, self._states(values, ends, **one)) for one in self.candidates())
        return self._keep(
            best_readouts(candidates, targets, gapped_folds(ends, self.folds, self.gap))
        )

    def predict_series(self, values: Floats, ends: Ints) -> Floats:
        """(K, H, T) forecasts, each from the samples up to one of `ends`."""
        parts = in_chunks(ends, _CHUNK_STEPS)
        return np.concatenate(
            [read_out(self.readouts_, partial(self._states, values, part)) for part in parts]
        )

    def _states(self, values: Floats, ends: Ints, **params: Any) -> Floats:
        reservoir = self._reservoir(values.shape[1], **params)
        # Samples more than a washout before the next end cannot matter, and are skipped.
        steps = np.unique(np.maximum(ends[:, None] - np.arange(WASHOUT), 0))
        states = [
            reservoir.run(values[part])[np.isin(part, ends)]
            for part in in_chunks(steps, _CHUNK_STEPS)
        ]
        return np.hstack([np.concatenate(states), values[ends]])

    def _reservoir(self, channels: int, leak: float, radius: float, input_scale: float) -> Any:
        recurrent, inputs, bias = _weights(
            require_integer("units", self.units, 10, 2_000),
            channels,
            require_integer("random_state", self.random_state, 0),
        )
        reservoir = _reservoirpy().nodes.Reservoir(
            W=radius * recurrent, Win=input_scale * inputs, bias=bias, lr=leak
        )
        reservoir.initialize(np.zeros(channels))
        return reservoir


@cache
def _reservoirpy() -> Any:
    """The package, without the empty folder that each process's import of it leaves behind."""
    import reservoirpy

    folder = Path(getattr(reservoirpy, "_TEMPDIR", ""))
    if folder.name.startswith("reservoirpy-temp-"):
        with suppress(OSError):  # The user's own calls may have filled it.
            folder.rmdir()
    return reservoirpy


@lru_cache(maxsize=2)
def _weights(units: int, channels: int, seed: int) -> tuple[Any, Floats, Floats]:
    """Sparse recurrent weights of spectral radius 1, input weights and biases."""
    rng = np.random.default_rng(seed)
    recurrent = rng.standard_normal((units, units)) * (rng.random((units, units)) < 10 / units)
    recurrent /= np.abs(np.linalg.eigvals(recurrent)).max()
    inputs = rng.standard_normal((units, channels)) / np.sqrt(channels)
    return csr_array(recurrent), inputs, rng.uniform(-0.5, 0.5, units)
