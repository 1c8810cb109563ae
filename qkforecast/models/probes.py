"""What a study keeps of a quantum model besides its scores: its matrix and its circuit's cost."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from cachetools import LRUCache, cached

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact
from qkforecast.backends.requests import Overlaps, Request
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import circuit_cost, pair_cost
from qkforecast.errors import TooCostlyError
from qkforecast.kernels.features import MeasuredFeatures
from qkforecast.kernels.measured import MeasuredGram
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.tunable import Gram, Raised, kernel_inputs, with_params
from qkforecast.models.base import Diagnostics, Figures
from qkforecast.models.expansion import Expansion
from qkforecast.models.folds import spaced_rows
from qkforecast.models.tuning import Choice, alike
from qkforecast.progress import track

# Diagnostics and pictures look at no more than this, so their cost does not grow with the data.
_GRAM_WINDOWS = 400
_HEAT_MAP_WINDOWS = 80


def gram_diagnostics(
    kernel: QuantumKernel, expansion: Expansion, centres: Floats, horizons: Sequence[int]
) -> Diagnostics:
    """The matrices that were fitted on, beside the exact ones. `centres` are their windows."""
    rows = spaced_rows(len(centres), _GRAM_WINDOWS)
    inputs = kernel_inputs(kernel, centres[rows])
    figures: dict[int, Figures] = {}
    arrays: dict[str, np.ndarray] = {}
    costs = _largest_costs(kernel, expansion.choices, inputs, len(horizons))
    for choice, places in track(alike(expansion.choices[: len(horizons)])):
        tuned = with_params(kernel, choice.params)
        gram = expansion.gram(places[0])[np.ix_(rows, rows)]
        found: Figures = {}
        with suppress(TooCostlyError):  # A device may run what no simulator can follow.
            found["gram_error"] = _gram_error(tuned, gram, choice.weights, inputs)
        eigenvalues = np.linalg.eigvalsh(gram)
        spectrum = eigenvalues.clip(0)
        total = spectrum.sum()
        found |= {
            "top_eigenvalue": spectrum[-1] / total if total else 0.0,
            "effective_rank": total**2 / (spectrum @ spectrum) if total else 0.0,
        }
        found |= _estimator_figures(tuned, expansion.measured(places[0]))
        figures |= {place: found | costs[place] for place in places}
        if int(np.argmax(horizons)) in places:
            corner = gram[:_HEAT_MAP_WINDOWS, :_HEAT_MAP_WINDOWS]
            arrays["gram"] = np.rint(255 * corner.clip(0, 1)).astype(np.uint8)
            arrays["spectrum"] = eigenvalues[::-1].astype(np.float32)
    return Diagnostics([figures[place] for place in range(len(horizons))], arrays)


def _gram_error(
    kernel: QuantumKernel, gram: Floats, weights: Sequence[float], inputs: list[Floats]
) -> float:
    if isinstance(kernel.resolved_backend, Exact):
        return 0.0
    ideal, exact = with_params(kernel, {"backend": "exact"}), np.zeros_like(gram)
    for channel in track(np.flatnonzero(weights).tolist(), "Exact matrices"):
        exact += weights[channel] * np.asarray(ideal(inputs[channel]))
    return float(np.linalg.norm(gram - exact) / np.linalg.norm(exact))


def _estimator_figures(kernel: QuantumKernel, measured: list[tuple[Gram, float]]) -> Figures:
    """The estimator's name, the self-fidelity before and after it, and the simulator's bound."""
    found: dict[str, float] = {}
    for gram, weight in measured:
        base = gram.base if isinstance(gram, Raised) else gram
        if not isinstance(base, MeasuredGram | MeasuredFeatures):
            continue
        if base.truncation:
            found["truncation_bound"] = base.truncation
        for name, value in ({} if kernel.is_exact else base.self_fidelities()).items():
            found[name] = found.get(name, 0.0) + weight * value
    return {"estimator": "exact" if kernel.is_exact else kernel.estimator_name, **found}


def _largest_costs(
    kernel: QuantumKernel, choices: Sequence[Choice], inputs: list[Floats], horizons: int
) -> list[Figures]:
    """For each horizon, the cost of the widest circuit among the settings that it averages."""
    if not kernel.resolved_backend.has_device:
        return [{}] * horizons
    requests: dict[int, Request] = {}
    for choice, places in alike(choices):
        windows = inputs[int(np.argmax(choice.weights))]
        requests |= dict.fromkeys(places, with_params(kernel, choice.params).requests(windows)[0])
    averaged = ([requests[p] for p in range(h, len(choices), horizons)] for h in range(horizons))
    widest = (max(group, key=lambda one: one.batch.num_qubits) for group in averaged)
    return [cost_figures(kernel.resolved_backend, request) for request in widest]


def cost_figures(backend: Backend, request: Request) -> Figures:
    """The size of the request's largest native circuit and where it runs, if on a device."""
    if (device := backend.resolved_device()) is None:
        return {}
    lines = backend.lines(request.batch, pairs=isinstance(request, Overlaps))
    place: Figures = {"physical_qubits": "; ".join(" ".join(map(str, line)) for line in lines)}
    if device.date:
        place["calibration_date"] = device.date
    return _cost_figures(device, request) | place


@cached(
    LRUCache(256),
    key=lambda device, request: (device.digest, type(request), request.batch.cache_key),
)
def _cost_figures(device: Device, request: Request) -> Figures:
    cost = (pair_cost if isinstance(request, Overlaps) else circuit_cost)(device, request.batch)
    bound = request.batch.approximation_bound
    return {
        **({"approximation_bound": bound} if bound else {}),
        "circuit_qubits": request.batch.num_qubits,
        "two_qubit_gates": cost.two_qubit_gates,
        "depth": cost.depth,
        "duration_us": 1e6 * cost.duration,
    }
