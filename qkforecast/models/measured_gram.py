"""Kernel matrices from a back end, with training and test rows corrected in the same way."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.requests import Estimate, Overlaps
from qkforecast.circuits.template import CircuitBatch
from qkforecast.models.gram_repair import Repaired, repair_gram
from qkforecast.models.mitigation import Mitigation

# Keeps a self-fidelity that noise has drowned from being divided by.
_MIN_SIGNAL = 1e-3


class MeasuredGram:
    """The kernel between any windows and a fixed set, such as the training windows.

    Args:
        whole: Measure the set's own matrix, as `matrix`. Otherwise only what `rows` needs runs.
    """

    def __init__(
        self,
        encode: Callable[[ArrayLike], CircuitBatch],
        batch: CircuitBatch,
        backend: Backend,
        mitigation: Mitigation,
        *,
        whole: bool = True,
    ) -> None:
        self._encode, self._batch = encode, batch
        self._backend, self._mitigation = backend, mitigation
        # Without a device the self-fidelity is exactly 1, and measuring it would be waste.
        self._rescales = mitigation.diagonal and backend.has_device
        self._mixed = 0.5**batch.num_qubits
        self._repaired: Repaired | None = None
        if whole or self._rescales:
            own = self._fidelities(Overlaps(batch, diagonal=not whole))
            if self._rescales:
                self._learn_signal(np.diagonal(own.value) if whole else own.value, own.shots)
        if whole:
            matrix = own.value
            if self._rescales:
                matrix = self._rescaled(matrix, self._signal)
                np.fill_diagonal(matrix, 1.0)
            is_exact = own.shots is None and not backend.has_device
            self._repaired = (
                Repaired(matrix) if is_exact else repair_gram(matrix, mitigation.repair)
            )
            self.matrix, self.least_ridge = self._repaired.matrix, self._repaired.least_ridge

    def rows(self, windows: ArrayLike) -> Floats:
        """(windows, set) entries, projected onto the eigenvectors that the repair kept."""
        batch = self._encode(windows)
        rows = self._fidelities(Overlaps(batch, self._batch)).value
        if self._rescales:
            diagonal = self._fidelities(Overlaps(batch, diagonal=True)).value
            rows = self._rescaled(rows, self._signal_of(diagonal))
        return rows if self._repaired is None else self._repaired.matching(rows)

    def _fidelities(self, request: Overlaps) -> Estimate:
        """All-zeros frequencies after readout correction and extrapolation."""
        unreading = self._mitigation.unreading(self._backend, request.left, pairs=True)
        fold_weights = self._mitigation.fold_weights(self._backend)
        if unreading is None and len(fold_weights) == 1:
            estimate = self._backend.overlaps(request)
            return Estimate(estimate.value[0], estimate.shots)
        weights = np.ones(1)
        if unreading is not None:
            # Strings with two or more ones reach zero at second order only, and are left out.
            stay, leak = unreading[:, 0].T
            weights = stay.prod() * np.append(1.0, leak / stay)
            request = replace(request, outcomes=(0, *(1 << bit for bit in range(len(stay)))))
        value = np.zeros(request.shape)
        for folds, weight in fold_weights.items():
            estimate = self._backend.overlaps(replace(request, folds=folds))
            value += np.tensordot(weight * weights, estimate.value, axes=1)
        return Estimate(np.clip(value, 0.0, None), estimate.shots)

    def _learn_signal(self, diagonal: Floats, shots: int | None) -> None:
        """Windows share one circuit, so much of the spread of their diagonal is shot noise."""
        self._mean = float(diagonal.mean())
        shot_variance = 0.0 if shots is None else max(self._mean * (1 - self._mean), 0.0) / shots
        spread = float(diagonal.var(ddof=1)) if len(diagonal) > 1 else np.inf
        self._trust = max(0.0, 1 - shot_variance / spread) if spread else float(shots is None)
        self._signal = self._signal_of(diagonal)

    def _signal_of(self, diagonal: Floats) -> Floats:
        """The share of each window's state that survives the noise."""
        fidelity = self._mean + self._trust * (diagonal - self._mean)
        return np.maximum((fidelity - self._mixed) / (1 - self._mixed), _MIN_SIGNAL)

    def _rescaled(self, raw: Floats, row_signal: Floats) -> Floats:
        """Undo a depolarising channel, which pulls every entry toward 2**-qubits."""
        signal = np.sqrt(np.outer(row_signal, self._signal))
        return np.clip((raw - self._mixed) / signal + self._mixed, 0.0, 1.0)
