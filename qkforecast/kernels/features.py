"""Kernels that measure each window once, in Pauli bases, and compare what they found."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats, Ints
from qkforecast.backends.requests import Estimate, Measurements, Request
from qkforecast.circuits.template import CircuitBatch
from qkforecast.errors import InputError, RunError, require_integer
from qkforecast.kernels.measured import COMPARED_WINDOWS, raw_fidelity
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.size import require_matrices
from qkforecast.kernels.tunable import Gram
from qkforecast.simulation.bases import AXES

# On a device without shots the features are distorted, though not at random.
_DEVICE_ERROR = 1e-3


class Counts(NamedTuple):
    """A batch's measurements, without those of a tile gone bad.

    Attributes:
        frequencies: (rows, settings, 2**qubits), or as marginals (rows, settings, qubits, 2).
        settings: (settings, qubits), with 0 for X, 1 for Y and 2 for Z.
        readout: (settings, qubits, 2) errors to correct for; zeros where there are none.
        samples: Those behind each setting, or None for probabilities.
    """

    frequencies: Floats
    settings: Ints
    readout: Floats
    samples: int | None


class FeatureKernel(QuantumKernel):
    """Its cost is linear in the windows, and its matrix needs no repair."""

    @abstractmethod
    def least_settings(self, qubits: int) -> int:
        """How many settings a window needs."""

    @abstractmethod
    def settings(self, qubits: int, count: int) -> Ints:
        """(count, qubits) axes."""

    @abstractmethod
    def features(self, counts: Counts) -> np.ndarray:
        """A row for each window."""

    @abstractmethod
    def compare(self, left: np.ndarray, right: np.ndarray | None = None) -> Floats:
        """The kernel of two tables of features, or of one with itself."""

    @abstractmethod
    def sampling_loss(self, qubits: int, samples: float) -> float:
        """How far below 1 the kernel of two estimates of one window is expected to be."""

    def estimated_fidelity(self, batch: CircuitBatch, features: np.ndarray) -> float | None:
        """The features' mean fidelity to the batch's exact states, if they are states."""
        return None

    def takes_marginals(self, qubits: int) -> bool:
        """Whether it asks for each qubit's frequencies alone."""
        return False

    def signal(self, batch: CircuitBatch) -> float:
        """The square of the share of a measured mean that is expected to survive the noise."""
        # A pair's circuit is two of these, so its self-fidelity is that square.
        return self.resolved_backend.expected_signal(batch)

    def requests(self, X: ArrayLike, Y: ArrayLike | None = None) -> list[Request]:
        batches = [self.encode(windows) for windows in (X, Y) if windows is not None]
        qubits = batches[0].num_qubits
        if batches[-1].num_qubits != qubits:
            raise InputError(
                f"One set of windows takes {qubits} qubits and the other "
                f"{batches[-1].num_qubits}. Give both the same length."
            )
        require_matrices(len(batches[0]), len(batches[-1]), 1)
        axes = self.settings(qubits, self.setting_count(batches[0]))
        bases = tuple("".join(AXES[axis] for axis in setting) for setting in axes)
        copies = self.extrapolation.factors
        marginals = self.takes_marginals(qubits)
        return [
            Measurements(batch, folds, bases, marginals) for batch in batches for folds in copies
        ]

    def assemble(self, requests: Sequence[Request], estimates: Sequence[Estimate]) -> Floats:
        step = len(self.extrapolation.factors)
        starts = range(0, len(requests), step)
        return self.compare(*(self.read(requests[i], estimates[i : i + step]) for i in starts))

    def read(self, request: Request, estimates: Sequence[Estimate]) -> np.ndarray:
        """One batch's features, from its answer at each number of gate copies."""
        mitigation, first = self.resolved_mitigation, estimates[0]
        axes, frequencies = cast(Measurements, request).axes, first.value
        usable = np.ones(len(axes), dtype=bool)
        for mask in (one.usable for one in estimates if one.usable is not None):
            usable &= mask
        if any(len(set(column)) < len(AXES) for column in axes[usable].T):
            raise RunError(
                f"Only {usable.sum()} of {len(axes)} settings can be used, and they do not measure "
                "every qubit along X, Y and Z. Run again on other tiles."
            )
        if len(estimates) > 1:
            values, floor = [one.value for one in estimates], 1 / frequencies.shape[-1]
            frequencies = np.clip(self.extrapolation.at_zero(values, floor), 0.0, None)
            frequencies /= frequencies.sum(axis=-1, keepdims=True)
        readout = mitigation.correctable(first.readout)
        readout = np.zeros((*axes.shape, 2)) if readout is None else readout
        if not usable.all():
            frequencies, axes, readout = frequencies[:, usable], axes[usable], readout[usable]
        return self.features(Counts(frequencies, axes, readout, first.shots))

    def measure(self, X: ArrayLike) -> Gram:
        return MeasuredFeatures(self, X)

    def with_noise_term(self, matrix: Floats, X: ArrayLike) -> Floats:
        matrix[np.diag_indices(len(matrix))] = self.diag(X)
        return matrix

    def diag(self, X: ArrayLike) -> Floats:
        """The diagonal of the training matrix of X. Nothing runs.

        An error in a window's features acts as noise in its target, and the term is its variance.
        """
        term = 0.0
        if not self.is_exact and self.resolved_mitigation.repair:
            batch = self.encode(np.asarray(X)[:1])
            samples = self.effective_samples(batch)
            term = 0.0 if samples is None else self.sampling_loss(batch.num_qubits, samples)
            if self.resolved_backend.has_device:
                term += _DEVICE_ERROR
        return np.full(np.shape(X)[0], 1 + term)

    def setting_count(self, batch: CircuitBatch) -> int:
        """The settings of each window: enough, and then as many as fill every tile."""
        least = self.least_settings(batch.num_qubits)
        tiles = self.resolved_backend.tile_count(batch)
        return tiles * -(-least // tiles)

    def effective_samples(self, batch: CircuitBatch) -> float | None:
        """The noiseless samples that a window's are worth, known before anything runs."""
        backend = self.resolved_backend
        if backend.shots is None:
            return None
        samples = require_integer("shots", backend.shots, 1) * self.setting_count(batch)
        gain = self.extrapolation.gain
        return max(samples * self.signal(batch) / gain**2, 1.0)


class MeasuredFeatures:
    """A `FeatureKernel` on fixed windows. New windows cost only their own circuits."""

    # The matrix is a true kernel of noisy features, so cross-validation sees its noise.
    least_ridge = 0.0

    def __init__(self, kernel: FeatureKernel, windows: ArrayLike) -> None:
        self._kernel = kernel.frozen()
        requests = kernel.requests(windows)
        estimates = kernel.run_all(requests)
        self._request = cast(Measurements, requests[0])
        self._sample = replace(estimates[0], value=estimates[0].value[:COMPARED_WINDOWS].copy())
        self.truncation = max(estimate.truncation for estimate in estimates)
        self.features = kernel.read(self._request, estimates)
        self.matrix = kernel.compare(self.features)

    def rows(self, windows: ArrayLike) -> Floats:
        kernel, features = self._kernel, self.features
        requests = kernel.requests(windows)
        if requests[0].digest != self._request.digest:
            features = kernel.read(requests[0], kernel.run_all(requests))
        return kernel.compare(features, self.features)

    def self_fidelities(self) -> dict[str, float]:
        """As `MeasuredGram.self_fidelities`. Marginals do not tell a fidelity."""
        if self._request.marginals:
            return {}
        batch, features = self._request.batch[:COMPARED_WINDOWS], self.features[:COMPARED_WINDOWS]
        figures = {"raw_fidelity": raw_fidelity(self._request, self._sample)}
        if (estimated := self._kernel.estimated_fidelity(batch, features)) is not None:
            figures["estimated_fidelity"] = estimated
        return figures
