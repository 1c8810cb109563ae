"""The task behind `compare` and `sweep`: one model on one split, scored at every horizon."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.split import forget_states
from qkforecast.circuits.template import CircuitBatch
from qkforecast.data.spec import DataSpec
from qkforecast.data.splits import Split, make_split
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import Cost, circuit_cost, pair_cost
from qkforecast.models.catalog import QUANTUM_KERNELS, Fit, ModelOptions, fit_predict
from qkforecast.models.folds import spaced_rows
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.metrics import r2, rmse
from qkforecast.models.tunable import kernel_inputs, with_params
from qkforecast.store import Result
from qkforecast.studies.scores import block_length

# Diagnostics and pictures look at no more than this, so their cost does not grow with the data.
_GRAM_WINDOWS = 400
_HEAT_MAP_WINDOWS = 80
_TRACE_WINDOWS, _TRACE_CHANNELS = 150, 3

# A split, or the settings and seed that make it.
Portable = Split | tuple[DataSpec, int]


def as_split(windows: Portable) -> Split:
    return windows if isinstance(windows, Split) else make_split(*windows)


def score_model(
    model: str,
    windows: Portable,
    backend: Backend | None,
    options: ModelOptions,
    seed: int,
) -> Result:
    split = as_split(windows)
    if backend is not None:
        backend = backend.with_seed(seed)
        _make_room_for(model, split.digest)
    fit = fit_predict(model, split, backend=backend, options=options, seed=seed)
    result = score_fit(fit, split)
    per_horizon = result.values["figures"]
    if model in QUANTUM_KERNELS:
        probe = _KernelProbe(fit.estimator, split)
        for horizon, figures in enumerate(per_horizon):
            figures |= probe.figures(horizon)
        result.arrays.update(probe.pictures(int(np.argmax(split.horizons))))
    elif model == "auto":
        for figures, chosen in zip(per_horizon, fit.settings, strict=True):
            figures["winner"] = chosen["winner"]
    elif model == "qrc" and backend is not None and (device := backend.resolved_device()):
        batch = fit.estimator.feature_map().encode(split.train.inputs[:1, :, -1])
        for figures in per_horizon:
            figures |= _cost(circuit_cost, device, batch)
    return result


@lru_cache(maxsize=1)
def _make_room_for(model: str, windows: str) -> None:
    """Noisy states serve one model on one split. A study finishes each such group in turn."""
    forget_states()


def score_fit(fit: Fit, split: Split) -> Result:
    """Each horizon's scores, each test window's errors, and the forecasts that a report draws."""
    truth, horizons = split.test.targets, split.horizons
    shifted = truth - truth[0]  # so that a constant's spread is exactly 0
    spreads = ((shifted - shifted.mean(axis=0)) ** 2).sum(axis=2)
    per_horizon: list[dict[str, Any]] = [
        {
            "r2": r2(truth[:, h], fit.predictions[:, h]),
            "rmse": rmse(truth[:, h], fit.predictions[:, h]),
        }
        for h in range(len(horizons))
    ]
    longest = int(np.argmax(horizons))
    shown = np.s_[:_TRACE_WINDOWS, longest, :_TRACE_CHANNELS]
    scaled = np.stack([truth[shown], fit.predictions[shown]])
    arrays: dict[str, np.ndarray] = {
        "errors": ((fit.predictions - truth) ** 2).sum(axis=2),
        "spreads": spreads,
        "trace": scaled * split.std[:_TRACE_CHANNELS] + split.mean[:_TRACE_CHANNELS],
    }
    blocks = [block_length(split.test.ends, h, spreads[:, i]) for i, h in enumerate(horizons)]
    return Result({"figures": per_horizon, "blocks": blocks, "settings": fit.settings}, arrays)


class _KernelProbe:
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
            figures |= _cost(pair_cost, device, batch)
        return figures


@cached(LRUCache(256), key=lambda measure, device, batch: (measure, device.digest, batch.digest))
def _cost(
    measure: Callable[[Device, CircuitBatch], Cost], device: Device, batch: CircuitBatch
) -> dict[str, float]:
    cost = measure(device, batch)
    return {
        "circuit_qubits": batch.num_qubits,
        "two_qubit_gates": cost.two_qubit_gates,
        "depth": cost.depth,
        "duration_us": 1e6 * cost.duration,
    }
