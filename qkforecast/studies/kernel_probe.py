"""What a comparison keeps of a quantum model besides its scores: its matrix and its cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from qkforecast.arrays import Floats
from qkforecast.circuits.template import CircuitBatch
from qkforecast.data.splits import Split
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import Cost, pair_cost
from qkforecast.models.folds import spaced_rows
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.tunable import kernel_inputs, with_params

# Diagnostics and pictures look at no more than this, so their cost does not grow with the data.
_GRAM_WINDOWS = 400
_HEAT_MAP_WINDOWS = 80


class KernelProbe:
    """The matrix that a quantum forecaster was fitted on, beside the exact one, and its cost."""

    def __init__(self, forecaster: KernelForecaster, split: Split) -> None:
        self._forecaster = forecaster
        self._rows = spaced_rows(len(forecaster.centres_), _GRAM_WINDOWS)
        windows = split.train.inputs[forecaster.centres_[self._rows]]
        self._inputs = kernel_inputs(forecaster.kernel, windows)
        self._known: dict[str, dict[str, Any]] = {}

    def figures(self, horizon: int) -> dict[str, Any]:
        chosen = self._forecaster.settings_[horizon]
        key = repr((chosen["params"], chosen["weights"]))
        if key not in self._known:
            self._known[key] = self._figures(horizon, chosen["params"], chosen["weights"])
        return self._known[key]

    def pictures(self, horizon: int) -> dict[str, np.ndarray]:
        gram = self._measured(horizon)
        corner = gram[:_HEAT_MAP_WINDOWS, :_HEAT_MAP_WINDOWS]
        return {
            "gram": np.rint(255 * corner.clip(0, 1)).astype(np.uint8),
            "spectrum": np.linalg.eigvalsh(gram)[::-1].astype(np.float32),
        }

    def _measured(self, horizon: int) -> Floats:
        return self._forecaster.expansion_.gram(horizon)[np.ix_(self._rows, self._rows)]

    def _figures(self, horizon: int, params: dict[str, Any], weights: Floats) -> dict[str, Any]:
        kernel = with_params(self._forecaster.kernel, params)
        ideal = with_params(kernel, {"backend": "exact"})
        gram = self._measured(horizon)
        exact = sum(w * ideal(x) for w, x in zip(weights, self._inputs, strict=True) if w)
        spectrum = np.linalg.eigvalsh(gram).clip(0)
        total = spectrum.sum()
        figures = {
            "gram_error": np.linalg.norm(gram - exact) / np.linalg.norm(exact),
            "top_eigenvalue": spectrum[-1] / total if total else 0.0,
            "effective_rank": total**2 / (spectrum @ spectrum) if total else 0.0,
        }
        if device := kernel.resolved_backend.resolved_device():
            batch = kernel.resolved_map.encode(self._inputs[int(np.argmax(weights))])
            figures |= cost_figures(pair_cost, device, batch)
        return figures


@cached(LRUCache(256), key=lambda measure, device, batch: (measure, device.digest, batch.digest))
def cost_figures(
    measure: Callable[[Device, CircuitBatch], Cost], device: Device, batch: CircuitBatch
) -> dict[str, float]:
    cost = measure(device, batch)
    return {
        "circuit_qubits": batch.num_qubits,
        "two_qubit_gates": cost.two_qubit_gates,
        "depth": cost.depth,
        "duration_us": 1e6 * cost.duration,
    }
