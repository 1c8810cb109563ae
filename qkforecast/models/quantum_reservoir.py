"""A quantum reservoir: a ridge readout of a fixed circuit's outcome probabilities."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats, Ints
from qkforecast.backends.base import Backend
from qkforecast.backends.requests import Measurements
from qkforecast.backends.resolve import resolve_backend
from qkforecast.circuits.reservoir import ReservoirMap
from qkforecast.data.splits import Split
from qkforecast.errors import require_integer
from qkforecast.kernels.mitigation import measure_probabilities
from qkforecast.kernels.quantum import stand_in
from qkforecast.models.base import Diagnostics, training_arrays
from qkforecast.models.bounds import Bounds
from qkforecast.models.probes import cost_figures
from qkforecast.models.readout import Params, ReadoutForecaster
from qkforecast.parameters import Grid

_MAX_MEMORY = 16


class QuantumReservoir(ReadoutForecaster):
    """Runs one circuit for each of a window's last `memory` samples; see `ReservoirMap`.

    Tuning is simulated. The back end runs only the chosen settings, and each distinct sample once.

    Args:
        backend, mitigation: As in `FidelityKernel`.
        scale, memory: The encoding's scale, and how many samples are read. None tunes each.
        folds, gap, bounds: As in `KernelForecaster`.
        random_state: Draws the circuit's fixed angles.
    """

    is_general = False
    tuning_windows = 400
    searches_elsewhere = True

    def __init__(
        self,
        backend: Backend | str = "exact",
        mitigation: str = "default",
        *,
        scale: float | None = None,
        memory: int | None = None,
        qubits: int = 5,
        layers: int = 2,
        folds: int = 5,
        gap: int = 0,
        bounds: bool = True,
        random_state: int = 0,
    ) -> None:
        self.backend = backend
        self.mitigation = mitigation
        self.scale = scale
        self.memory = memory
        self.qubits = qubits
        self.layers = layers
        self.folds = folds
        self.gap = gap
        self.bounds = bounds
        self.random_state = random_state

    def feature_map(self, scale: float = 0.5) -> ReservoirMap:
        """The circuit family; its `encode` takes (samples, channels)."""
        return ReservoirMap(scale, self.qubits, self.layers, self.random_state)

    def search_grid(self) -> Grid:
        return {"memory": [1, 2, 5], "scale": [0.05, 0.1, 0.2, 0.4, 0.8]}

    def points(self, channels: int, samples: int) -> Iterator[Params]:
        for point in super().points(channels, samples):
            yield {"scale": point["scale"], "memory": min(point["memory"], samples)}

    def fit(self, X: ArrayLike, y: ArrayLike, positions: Ints | None = None) -> Self:
        self._bounds = Bounds(*training_arrays(X, y), same_units=True)
        return super().fit(X, y, positions)

    def predict(self, X: ArrayLike) -> Floats:
        windows = self._new_windows(X)
        forecasts = super().predict(X).reshape(len(windows), len(self.settings_), -1)
        return self._shaped(self._bounds.clip(forecasts, windows) if self.bounds else forecasts)

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        return self._probabilities(resolve_backend(self.backend), windows, **params)

    def search_features(self, windows: Floats, /, **params: Any) -> Floats:
        backend = stand_in(
            resolve_backend(self.backend), lambda: self.sample_request(windows[:1]).batch
        )
        return self._probabilities(backend, windows, **params)

    def sample_request(self, windows: Floats) -> Measurements:
        return Measurements(self.feature_map().encode(windows[:, :, -1]))

    def diagnostics(self, split: Split) -> Diagnostics:
        request = self.sample_request(split.train.inputs[:1])
        return Diagnostics(
            [cost_figures(resolve_backend(self.backend), request)] * len(split.horizons), {}
        )

    def _probabilities(
        self, backend: Backend, windows: Floats, scale: float, memory: int
    ) -> Floats:
        memory = require_integer("memory", memory, 1, min(_MAX_MEMORY, windows.shape[2]))
        samples = windows[:, :, -memory:].swapaxes(1, 2).reshape(-1, windows.shape[1])
        distinct, place = np.unique(samples, axis=0, return_inverse=True)
        batch = self.feature_map(scale).encode(distinct)
        chances = measure_probabilities(backend, batch, self.mitigation).value
        return chances[place].reshape(len(windows), -1)
