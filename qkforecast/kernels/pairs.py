"""The fidelity of two encoded windows, from the circuit of each pair."""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats
from qkforecast.backends.exact import LastingShots
from qkforecast.backends.requests import Estimate, Overlaps, Request
from qkforecast.circuits.template import CircuitBatch
from qkforecast.decomposing import decomposed
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.repair import REPAIR_COPIES, Repaired, repair_gram, shortfall
from qkforecast.kernels.size import require_matrices

# Keeps a self-fidelity that noise has drowned from being divided by.
_MIN_SIGNAL = 1e-3
# Keeps the noise term of few windows well above their noise, whose spectrum has no sharp end.
_EXTRA_WINDOWS = 64
# In units of 1/√shots, the most that the noise in a test row may take from its variance. A single
# window's term is 8, so some is always left.
_ROW_NOISE = 6
# Beside the counted tables: the corrected one, and what correcting and checking it takes.
_DEVICE_COPIES = 4


class PairKernel(QuantumKernel):
    """`FidelityKernel` with the estimator "pairs": an entry is how often U(x)† U(y) gives zeros."""

    def requests(self, X: ArrayLike, Y: ArrayLike | None = None) -> list[Request]:
        left, right = self.encode(X), None if Y is None else self.encode(Y)
        wanted = [(left, right, False)]
        if right is not None and self._rescales:
            wanted += [(left, None, True), (right, None, True)]
        outcomes, copies = self._outcomes(left), self.extrapolation.factors
        requests = [Overlaps(*one, folds, outcomes) for one in wanted for folds in copies]
        held = len(outcomes) * len(copies) + _DEVICE_COPIES * self.resolved_backend.has_device
        if right is None and self.resolved_mitigation.repair == "lowrank" and not self.is_exact:
            held += REPAIR_COPIES
        require_matrices(len(left), len(requests[0].kets), held)
        return list(requests)

    def require_repairable(self, windows: int) -> None:
        if not self.is_exact:
            require_matrices(windows, windows, 1 + REPAIR_COPIES)

    def assemble(self, requests: Sequence[Request], estimates: Sequence[Estimate]) -> Floats:
        first = cast(Overlaps, requests[0])
        matrix, *diagonals = self._fidelities(requests, estimates)
        if not self._rescales:
            return matrix
        rows, columns = diagonals or [np.diagonal(matrix)] * 2
        shots = estimates[0].shots
        signals = (_signal(one, columns, shots, first.own_floor) for one in (rows, columns))
        # This undoes depolarising noise, which pulls every entry toward its floor.
        floor = first.floor()
        matrix = matrix - floor
        matrix /= np.outer(*map(np.sqrt, signals))
        matrix += floor
        np.clip(matrix, 0.0, 1.0, out=matrix)
        if first.right is None:
            np.fill_diagonal(matrix, 1.0)
        return matrix

    def repair(self, matrix: Floats, shots: int | None = None) -> Repaired:
        if self.is_exact:
            return Repaired(matrix)
        row_noise = 0.0
        # Tuning for a paid run must choose what it chose when the run began.
        if shots and not isinstance(self.resolved_backend, LastingShots):
            variances = max(float(matrix.sum() - np.vdot(matrix, matrix)), 0.0) / shots
            row_noise = sqrt(variances / len(matrix))
        return repair_gram(matrix, self.resolved_mitigation.repair, row_noise)

    def with_noise_term(self, matrix: Floats, X: ArrayLike) -> Floats:
        """Test rows are measured apart, and agree with the matrix only to within this term."""
        repair = self.resolved_mitigation.repair
        if self.is_exact or repair is None:
            return matrix
        term = self._shot_noise(X)
        if self.resolved_backend.shots is None:
            # The matrix mirrors one order of each pair, but a test row may need the other.
            both = self.requests(X, X)
            gap = self.assemble(both, self.run_all(both)) - matrix
            term = sqrt(decomposed(np.linalg.eigvalsh, gap.T @ gap, "Sizing the noise")[-1])
        if self.resolved_backend.has_device:
            # Only a device's own errors can take an eigenvalue below that.
            term += 2 * shortfall(matrix + np.diag(np.full(len(matrix), term)))
        if repair == "lowrank":
            matrix = self.repair(matrix).matrix
        matrix[np.diag_indices(len(matrix))] += term
        return matrix

    def diag(self, X: ArrayLike) -> Floats:
        """The diagonal of the training matrix of X. No QPU time is spent on its noise term."""
        backend = self.resolved_backend
        if backend.has_device and not backend.spends:
            return super().diag(X)
        diagonal: Floats = np.ones(np.shape(X)[0])
        if backend.has_device and not self._rescales:
            requests = [replace(cast(Overlaps, one), diagonal=True) for one in self.requests(X)]
            (diagonal,) = self._fidelities(requests, self.run_all(requests))
        return diagonal + (self._shot_noise(X) if self.resolved_mitigation.repair else 0.0)

    @property
    def _rescales(self) -> bool:
        # Without a device the self-fidelity is exactly 1, and measuring it would be waste.
        return self.resolved_mitigation.diagonal and self.resolved_backend.has_device

    def _outcomes(self, batch: CircuitBatch) -> tuple[int, ...]:
        """Readout correction also counts the strings with a single one.

        Those with two or more reach zero at second order only, and are left out.
        """
        backend, mitigation = self.resolved_backend, self.resolved_mitigation
        if not (mitigation.readout and backend.has_device):
            return (0,)
        if mitigation.correctable(backend.readout_errors(batch, pairs=True)) is None:
            return (0,)
        return (0, *(1 << bit for bit in range(batch.num_qubits)))

    def _fidelities(
        self, requests: Sequence[Request], estimates: Sequence[Estimate]
    ) -> list[Floats]:
        """Each table of all-zeros frequencies, after readout correction and extrapolation."""
        curve, step = self.extrapolation, len(self.extrapolation.factors)
        if len(estimates[0].value) == step == 1:
            return [estimate.value[0] for estimate in estimates]
        tables = []
        for start in range(0, len(estimates), step):
            group = estimates[start : start + step]
            values = [np.einsum("o,o...", self._weights(one), one.value) for one in group]
            floor = cast(Overlaps, requests[start]).floor() if step > 1 else 0.0
            tables.append(np.maximum(curve.at_zero(values, floor), 0.0))
        return tables

    def _weights(self, estimate: Estimate) -> Floats:
        """What each counted string adds to the all-zeros frequency, once readout is corrected."""
        inverse = self.resolved_mitigation.inverse_readout(estimate.readout)
        if inverse is None or len(estimate.value) == 1:
            return np.eye(len(estimate.value))[0]
        stay, leak = inverse[:, 0].T
        return stay.prod() * np.append(1.0, leak / stay)

    def _shot_noise(self, X: ArrayLike) -> float:
        """A bound on the largest eigenvalue of the shot noise, known before anything runs.

        An entry's standard error is at most σ = 1/(2√shots), over the signal that correction
        divides by, and the spectrum of an M × M matrix of such errors ends at 2σ√M.

        A Gaussian process also needs a variance at one new window, whose diagonal cannot know M.
        Under a term of g + σ²M/g, the noise in that window's row takes at most g from it. So for
        many windows the term grows as M.
        """
        backend, windows = self.resolved_backend, np.asarray(X)
        if backend.shots is None:
            return 0.0
        gain = self.extrapolation.gain
        if self._rescales:
            gain /= max(backend.expected_signal(self.encode(windows[:1])), _MIN_SIGNAL)
        count = len(windows)
        term = max(sqrt(count + _EXTRA_WINDOWS), _ROW_NOISE + count / (4 * _ROW_NOISE))
        return gain * term / sqrt(backend.shots)


def _signal(diagonal: Floats, reference: Floats, shots: int | None, floor: float) -> Floats:
    """The share of each window's state that survives the noise, from its self-fidelity.

    Windows share one circuit, so much of the spread of the `reference` windows' diagonal is shot
    noise. Each value is shrunk toward their mean by that share.
    """
    mean = float(reference.mean())
    shot_variance = 0.0 if shots is None else max(mean * (1 - mean), 0.0) / shots
    spread = float(reference.var(ddof=1)) if len(reference) > 1 else np.inf
    trust = max(0.0, 1 - shot_variance / spread) if spread else float(shots is None)
    return np.maximum((mean + trust * (diagonal - mean) - floor) / (1 - floor), _MIN_SIGNAL)
