"""A quantum kernel's training matrix, with what later rows and reports need of its measurement."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats
from qkforecast.backends.exact import Exact
from qkforecast.backends.requests import Estimate, Measurements, Overlaps, Request
from qkforecast.kernels.tomography import state_fidelity

if TYPE_CHECKING:
    from qkforecast.kernels.quantum import QuantumKernel

# A figure that needs exact states looks at no more than this many.
COMPARED_WINDOWS = 80


class MeasuredGram:
    """A quantum kernel on fixed windows, such as the training windows.

    Attributes:
        matrix: Their mitigated and repaired matrix.
        least_ridge: The smallest α that its noise allows.
        truncation: The largest `Estimate.truncation` behind it.
    """

    def __init__(self, kernel: "QuantumKernel", windows: ArrayLike) -> None:
        self._kernel, self._windows = kernel.frozen(), windows
        requests = kernel.requests(windows)
        kernel.require_repairable(len(requests[0].batch))
        estimates = kernel.run_all(requests)
        self._answers = [
            (diagonal_of(request), _diagonal_answer(request, estimate))
            for request, estimate in zip(requests, estimates, strict=True)
        ]
        self.truncation = max(estimate.truncation for estimate in estimates)
        matrix, shots = kernel.assemble(requests, estimates), estimates[0].shots
        del estimates  # The repair needs their room.
        self._repaired = kernel.repair(matrix, shots)
        self.matrix, self.least_ridge = self._repaired.matrix, self._repaired.least_ridge

    def rows(self, windows: ArrayLike) -> Floats:
        """(windows, fixed) entries, projected onto the eigenvectors that the repair kept."""
        requests = self._kernel.requests(windows, self._windows)
        known = [self._known_answer(request) for request in requests]
        missing = [one for one, answer in zip(requests, known, strict=True) if answer is None]
        found = iter(self._kernel.run_all(missing))
        estimates = [answer or next(found) for answer in known]
        return self._repaired.matching(self._kernel.assemble(requests, estimates))

    def _known_answer(self, request: Request) -> Estimate | None:
        if isinstance(request, Overlaps) and not request.diagonal:
            return None
        return next((answer for one, answer in self._answers if one.digest == request.digest), None)

    def self_fidelities(self) -> dict[str, float]:
        """How well a window's circuit gave its state, on average: as counted, and as estimated."""
        request, estimate = self._answers[0]
        if not isinstance(request, Overlaps):
            return {"raw_fidelity": raw_fidelity(request, estimate)}
        counted, corrected = estimate.value[0].mean(), np.diagonal(self.matrix).mean()
        return {"raw_fidelity": float(counted), "estimated_fidelity": float(corrected)}


def raw_fidelity(request: Measurements, estimate: Estimate) -> float:
    """The fidelity of the first circuits' uncorrected counts to their exact states."""
    bases = request.bases or ("Z" * request.batch.num_qubits,)
    sample = Measurements(request.batch[:COMPARED_WINDOWS], bases=bases)
    ideal = Exact().measurements(sample).value
    counted = estimate.value[:COMPARED_WINDOWS].reshape(ideal.shape)
    usable = slice(None) if estimate.usable is None else estimate.usable
    return state_fidelity(counted[:, usable], ideal[:, usable], sample.axes[usable])


def diagonal_of(request: Request) -> Request:
    """The part of a training request that test rows may ask for again."""
    return replace(request, diagonal=True) if isinstance(request, Overlaps) else request


def _diagonal_answer(request: Request, estimate: Estimate) -> Estimate:
    if not isinstance(request, Overlaps) or request.diagonal:
        return estimate
    return replace(estimate, value=estimate.value.diagonal(axis1=1, axis2=2).copy())
