"""Quantum forecasting models from paper to IBM hardware, beside tuned classical ones."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `qkforecast --help` loads neither Qiskit nor Numba.
_HOMES = {
    "AerShots": "backends.aer",
    "Exact": "backends.exact",
    "Shots": "backends.exact",
    "IBM": "backends.ibm.backend",
    "Noisy": "backends.noisy",
    "AeRot": "circuits.aerot",
    "AmplitudeMap": "circuits.aerot",
    "CircuitMap": "circuits.circuit_map",
    "FeatureMap": "circuits.feature_map",
    "JointAeRot": "circuits.joint",
    "load": "circuits.loaders.choose",
    "infidelity_curve": "circuits.loaders.curve",
    "CircuitBatch": "circuits.template",
    "Loading": "circuits.template",
    "Template": "circuits.template",
    "Estimate": "backends.requests",
    "Measurements": "backends.requests",
    "Overlaps": "backends.requests",
    "QuantumKernel": "kernels.quantum",
    "Forecaster": "models.base",
    "build_model": "models.catalog",
    "fit_predict": "models.catalog",
    "r2": "models.metrics",
    "PlanOptions": "studies.hardware.options",
    "make_plan": "studies.hardware.planning",
    "rehearse": "studies.hardware.rehearsal",
    "fit_noise": "studies.hardware.noise_fit",
    "read_series": "data.reading",
    "DataSpec": "data.spec",
    "make_split": "data.splits",
    "System": "data.system",
    "diagnose": "diagnostics.capacity",
    "find_tiles": "devices.tiles",
    "InputError": "errors",
    "RunError": "errors",
    "AutoForecaster": "models.catalog",
    "FidelityKernel": "kernels.fidelity",
    "train_kernel": "kernels.training",
    "KernelForecaster": "models.forecaster",
    "forecast": "forecasting.api",
    "ProjectedKernel": "kernels.projected",
    "watch_progress": "progress",
    "QPINN": "qpinn.model",
    "RecencyKernel": "kernels.recency",
    "write_report": "studies.folders",
    "write_forecast": "forecasting.output",
    "circuit_scaling": "studies.inspection.scaling",
    "inspect_circuit": "studies.inspection.inspection",
    "rank_devices": "studies.inspection.ranking",
    "reproduce_capacity": "studies.capacity",
    "compare": "studies.compare",
    "benchmark": "studies.kernel_paper",
    "reproduce_kernel": "studies.kernel_paper",
    "Entangled": "circuits.ablations",
    "GainAnalysis": "diagnostics.gain",
    "gram_diagnostics": "diagnostics.gram",
    "most_qubits": "diagnostics.instability",
    "tail_instability": "diagnostics.instability",
    "load_results": "studies.folders",
    "sweep": "studies.sweep.planning",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qkforecast' has no attribute {name!r}")
    return getattr(import_module(f"qkforecast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
