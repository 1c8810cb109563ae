"""Reading run folders of format 1, and finding their finished tasks again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from qkforecast.hashing import digest
from qkforecast.models.options import ModelOptions

if TYPE_CHECKING:
    from qkforecast.models.forecaster import KernelForecaster
    from qkforecast.models.model import Model

# The `RESULT_VERSION` at which the tasks named here still give what they gave in format 1.
AGREES_WITH_VERSION = 3

# Format 1 hashed a task by the path of its function.
_PATHS = {
    name: f"qkforecast.studies.capacity.experiments.{name}"
    for name in ("train", "variance", "rank", "width", "spectrum", "target", "reservoir")
}
_SCORING = "qkforecast.studies.forecast_task.score_model"
_OPTIONS = {"mitigation", "tolerance", "loader_gates", "landmarks"}
_PLAN_OPTIONS = {
    *("model", "device", "max_seconds", "shots", "channels", "landmarks", "loader_gates"),
    *("qubits", "mitigation", "twirling", "decoupling", "seed"),
}
# It hashed a model by its name. These are the digests of the models that the names stood for, so
# that a model whose settings, grid or circuit have changed since is computed again.
_MODELS = {
    "28548ec77c295f74dcd44eda3df4cbe9": "aerot",
    "72bd56267168a7e5aec48a3fd7f13e22": "amplitude",
    "7aaec10777bf834170c0accbf1eb3e3f": "rbf",
    "78f24dc0f8b2415746896f04eb011f50": "matern",
    "e9d13dbbadbaf8869fe1d7bc0ff4734c": "linear",
    "2f958520a6d29250cfb5ad539247814d": "persistence",
    "ac5ef2093c04c526ffabd036b91ac6d3": "esn",
    "6f63eb6f0e9e47a1fa142e33b78463cf": "ngrc",
}
_PROBE_SHAPE = 2, 8
_CIRCUITS = {
    "aerot": "e99b99ccfd740be72a79e5075321ea98",
    "amplitude": "0a4079c884680f7eaf07e53340594f18",
}


def hash_by_path(name: str, settings: dict[str, Any]) -> str | None:
    """The hash that format 1 gave a task whose settings have not changed."""
    return digest(1, _PATHS[name], settings) if name in _PATHS else None


def model_name(model: "Model", options: ModelOptions) -> str | None:
    """The name under which format 1 has this model's results, if it can have any."""
    is_known = options.model_dump(exclude_defaults=True).keys() <= _OPTIONS
    name = _MODELS.get(model.digest) if is_known else None
    return name if name and model.circuit_digest(_PROBE_SHAPE) == _CIRCUITS.get(name) else None


def task_hash(
    name: str, options: ModelOptions, backend: str | None, windows: str, seed: int
) -> str:
    """The hash that format 1 gave a scoring task."""
    settings = {"model": name, "options": options.model_dump(mode="json", include=_OPTIONS)}
    return digest(1, _SCORING, settings | {"windows": windows, "backend": backend, "seed": seed})


def cell(stored: dict[str, Any]) -> dict[str, Any]:
    """A cell of format 1 has no side. Only "auto" stood on neither."""
    without_backend = "neither" if stored["model"] == "auto" else "classical"
    return {"side": "quantum" if stored["backend"] else without_backend, **stored}


def plan_request(windows: str, options: dict[str, Any]) -> str | None:
    """The hash by which format 1 knew a hardware plan, if it could have made this one."""
    # It had pairs on one line, which is one of the things that "auto" may stand for.
    same: tuple[object, ...] = None, {}, "auto", "pairs", 1
    newer = any(options[name] not in same for name in options.keys() - _PLAN_OPTIONS)
    if newer or not isinstance(options["model"], str):
        return None
    return digest(windows, {name: options[name] for name in _PLAN_OPTIONS})


def planned_model(design: dict[str, Any], gap: int) -> "KernelForecaster":
    """A hardware plan named its model. This is what the name stood for, whatever it means now."""
    from qkforecast.circuits.aerot import AeRot, AmplitudeMap
    from qkforecast.circuits.joint import JointAeRot
    from qkforecast.kernels.fidelity import FidelityKernel
    from qkforecast.models.forecaster import KernelForecaster

    name = design["model"].strip().lower()
    maps = {"aerot": AeRot(), "joint": JointAeRot(qubits=4), "amplitude": AmplitudeMap()}
    kernel = FidelityKernel(maps[name].set_params(loader_gates=design["loader_gates"]))
    return KernelForecaster(
        kernel.set_params(**design["params"]),
        grid={},
        alphas=(1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0),
        folds=5,
        gap=gap,
        fit_intercept=False,
        bounds=name == "joint",
    )


def planned_windows(arrays: dict[str, np.ndarray], named: Sequence[str]) -> dict[str, np.ndarray]:
    """A plan kept z-scored windows without their places, and named only the channels it measured.

    Windows that do not overlap are taken to touch, which can only widen an interval.
    """
    test = arrays["test_inputs"]
    _, channels, window = test.shape
    overlap = (s for s in range(1, window) if np.array_equal(test[0, :, s:], test[1, :, :-s]))
    stride = next(overlap, window)
    names = named if len(named) == channels else [f"channel {c + 1}" for c in range(channels)]
    return arrays | {
        "train_ends": stride * np.arange(len(arrays["train_inputs"])),
        "test_ends": stride * np.arange(len(test)),
        "mean": np.zeros(channels),
        "std": np.ones(channels),
        "columns": np.array([f"{name} (z-score)" for name in names]),
    }


def gram_entries(arrays: dict[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    """A collected run kept the entries of all its back ends in one record."""
    found: dict[str, dict[str, np.ndarray]] = {}
    for name, entries in arrays.items():
        backend, _, part = name.partition(" ")
        found.setdefault(backend, {})[part or "mitigated"] = entries
    return found
