"""A quantum reservoir: a ridge readout of a fixed circuit's outcome probabilities."""

from typing import Any

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.resolve import resolve_backend
from qkforecast.circuits.reservoir import ReservoirMap
from qkforecast.errors import require_integer
from qkforecast.models.fidelity_kernel import FidelityKernel
from qkforecast.models.mitigation import measure_probabilities
from qkforecast.models.readout import ReadoutForecaster

SCALES = (0.05, 0.1, 0.2, 0.4, 0.8)


class QuantumReservoir(ReadoutForecaster):
    """Runs one circuit for each of a window's last `memory` samples; see `ReservoirMap`.

    The encoding's scale, and whether to read only the last one or two samples, are tuned in
    simulation. The back end runs only the chosen settings, and each distinct sample once.

    Args:
        backend, mitigation: As in `FidelityKernel`.
        folds, gap: As in `KernelForecaster`.
        random_state: Draws the circuit's fixed angles.
    """

    tuning_windows = 400

    def __init__(
        self,
        backend: Backend | str = "exact",
        mitigation: str = "default",
        *,
        qubits: int = 5,
        layers: int = 2,
        memory: int = 5,
        folds: int = 5,
        gap: int = 0,
        random_state: int = 0,
    ) -> None:
        self.backend = backend
        self.mitigation = mitigation
        self.qubits = qubits
        self.layers = layers
        self.memory = memory
        self.folds = folds
        self.gap = gap
        self.random_state = random_state

    def feature_map(self, scale: float = 0.5) -> ReservoirMap:
        """The circuit family; its `encode` takes (samples, channels)."""
        return ReservoirMap(scale, self.qubits, self.layers, self.random_state)

    def candidates(self) -> list[dict[str, Any]]:
        most = min(require_integer("memory", self.memory, 1, 16), self.window_shape_[1])
        memories = sorted({1, min(2, most), most})
        return [{"scale": scale, "memory": memory} for memory in memories for scale in SCALES]

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        return self._probabilities(resolve_backend(self.backend), windows, **params)

    def search_features(self, windows: Floats, /, **params: Any) -> Floats:
        kernel = FidelityKernel(self.feature_map(), self.backend)
        stand_in = kernel.for_search(windows[:1, :, -1]).resolved_backend
        return self._probabilities(stand_in, windows, **params)

    def _searches_elsewhere(self) -> bool:
        return True

    def _probabilities(
        self, backend: Backend, windows: Floats, scale: float, memory: int
    ) -> Floats:
        samples = windows[:, :, -memory:].swapaxes(1, 2).reshape(-1, windows.shape[1])
        distinct, place = np.unique(samples, axis=0, return_inverse=True)
        batch = self.feature_map(scale).encode(distinct)
        chances = measure_probabilities(backend, batch, self.mitigation).value
        return chances[place].reshape(len(windows), -1)
