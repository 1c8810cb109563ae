"""Quantum forecasting models from paper to IBM hardware, beside tuned classical ones."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `qkforecast --help` loads neither Qiskit nor Numba.
_HOMES = {
    "AeRot": "circuits.aerot",
    "AerShots": "backends.aer",
    "AmplitudeMap": "circuits.aerot",
    "Exact": "backends.exact",
    "FidelityKernel": "models.fidelity_kernel",
    "IBM": "backends.ibm.backend",
    "InputError": "errors",
    "JointAeRot": "circuits.joint",
    "KernelForecaster": "models.forecaster",
    "Noisy": "backends.noisy",
    "QPINN": "models.qpinn.model",
    "Shots": "backends.exact",
    "AutoForecaster": "models.auto",
    "CircuitMap": "circuits.feature_map",
    "DataSpec": "data.spec",
    "FeatureMap": "circuits.feature_map",
    "RecencyKernel": "models.recency",
    "RunError": "errors",
    "System": "data.system",
    "circuit_scaling": "report.inspection.api",
    "compare": "studies.compare",
    "forecast": "models.forecasting.api",
    "inspect_circuit": "report.inspection.api",
    "load_results": "studies.results",
    "make_split": "data.splits",
    "rank_devices": "report.inspection.api",
    "read_series": "data.reading",
    "sweep": "studies.sweep",
    "write_report": "report.build",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qkforecast' has no attribute {name!r}")
    return getattr(import_module(f"qkforecast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
