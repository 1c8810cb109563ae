"""The task behind `compare` and `sweep`: one model on one split, scored at every horizon."""

from functools import lru_cache
from typing import Any

import numpy as np

from qkforecast.backends.base import Backend
from qkforecast.backends.split import forget_states
from qkforecast.data.spec import DataSpec
from qkforecast.data.splits import Split, make_split
from qkforecast.devices.cost import circuit_cost
from qkforecast.models.catalog import QUANTUM_KERNELS, Fit, ModelOptions, fit_predict
from qkforecast.models.metrics import r2, rmse
from qkforecast.store import Result
from qkforecast.studies.kernel_probe import KernelProbe, cost_figures
from qkforecast.studies.scores import block_length

# A report draws no more than this, so the stored trace does not grow with the data.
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
        probe = KernelProbe(fit.estimator, split)
        for horizon, figures in enumerate(per_horizon):
            figures |= probe.figures(horizon)
        result.arrays.update(probe.pictures(int(np.argmax(split.horizons))))
    elif model == "auto":
        for figures, chosen in zip(per_horizon, fit.settings, strict=True):
            figures["winner"] = chosen["winner"]
    elif model == "qrc" and backend is not None and (device := backend.resolved_device()):
        batch = fit.estimator.feature_map().encode(split.train.inputs[:1, :, -1])
        for figures in per_horizon:
            figures |= cost_figures(circuit_cost, device, batch)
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
