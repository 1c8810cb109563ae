"""An RBF kernel on each qubit's Bloch vector (Huang et al., arXiv:2011.01938)."""

import numpy as np
from qiskit import QuantumCircuit
from scipy.spatial.distance import cdist

from qkforecast.arrays import Floats, Ints
from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact, Shots
from qkforecast.backends.options import MAX_SHOTS
from qkforecast.circuits.feature_map import FeatureMap
from qkforecast.circuits.template import CircuitBatch
from qkforecast.kernels.features import Counts, FeatureKernel
from qkforecast.kernels.mitigation import Mitigation
from qkforecast.parameters import Grid
from qkforecast.progress import track_blocks

GAMMAS = (0.03, 0.1, 0.3, 1.0, 3.0)
# Up to here whole tables of frequencies are cheap, and they also tell the states' fidelity.
_TABLE_QUBITS = 8
_FELT_QUBITS = 3
_BLOCK_TERMS = 2**24


class ProjectedKernel(FeatureKernel):
    """κ(x, y) = exp(−γ Σ_q Σ_P (⟨P_q⟩_x − ⟨P_q⟩_y)²), over the qubits q and P in X, Y and Z.

    A window takes three settings at any width. It is a model of its own, and no estimate of the
    fidelity kernel.

    Args:
        feature_map: A `FeatureMap`, or a Qiskit circuit with one parameter per sample.
        backend: A `Backend` or its name, such as "noisy:kingston".
        gamma: γ. A forecaster tunes it with no further circuit.
        mitigation: As in `FidelityKernel`. The steps that act are `readout` and `zne`.
    """

    exponent = "gamma"
    estimator_name = "projected"

    def __init__(
        self,
        feature_map: FeatureMap | QuantumCircuit,
        backend: Backend | str = "exact",
        gamma: float = 1.0,
        mitigation: Mitigation | str = "default",
    ) -> None:
        super().__init__(feature_map, backend, mitigation)
        self.gamma = gamma

    def least_settings(self, qubits: int) -> int:
        self.checked_exponent(self.gamma)  # Before anything is paid for.
        return 3

    def settings(self, qubits: int, count: int) -> Ints:
        return np.repeat(np.arange(count)[:, np.newaxis] % 3, qubits, axis=1)

    def takes_marginals(self, qubits: int) -> bool:
        return qubits > _TABLE_QUBITS

    def signal(self, batch: CircuitBatch) -> float:
        whole, qubits = super().signal(batch), batch.num_qubits
        # A wide circuit is seldom free of faults, but a qubit feels only those near it.
        return whole ** (_FELT_QUBITS / qubits) if self.takes_marginals(qubits) else whole

    def features(self, counts: Counts) -> Floats:
        """(rows, 3 × qubits) means. A tile weighs by the square of its readout's contrast."""
        qubits, signs = counts.settings.shape[1], np.array([1.0, -1.0])
        if not self.takes_marginals(qubits):
            signs = signs[np.arange(2**qubits)[:, np.newaxis] >> np.arange(qubits) & 1]
        up, down = counts.readout.transpose(2, 0, 1)
        contrast = 1 - up - down
        read = np.tensordot(counts.frequencies, signs, axes=1)
        weighted = (read - (down - up)) * contrast
        along = [counts.settings[:, 0] == axis for axis in range(3)]
        return np.hstack([weighted[:, s].sum(1) / (contrast[s] ** 2).sum(0) for s in along])

    def compare(self, left: Floats, right: Floats | None = None) -> Floats:
        right, gamma = left if right is None else right, self.checked_exponent(self.gamma)
        matrix = np.empty((len(left), len(right)))
        for rows in track_blocks(len(left), _BLOCK_TERMS // right.size, "Comparing windows"):
            block = cdist(left[rows], right, "sqeuclidean", out=matrix[rows])
            block *= -gamma
            np.exp(block, out=block)
        return matrix

    def sampling_loss(self, qubits: int, samples: float) -> float:
        # Each of the 3n means has a third of the samples, and a variance of at most 1 over those.
        return 2 * self.gamma * 9 * qubits / samples

    def search_grid(self) -> Grid:
        return super().search_grid() | {"gamma": list(GAMMAS)}

    def search_settings(self, X: Floats) -> dict[str, object]:
        samples = self.effective_samples(self.encode(X[:1]))
        if samples is None:
            return {"backend": Exact()}
        seed = self.resolved_backend.get_params(deep=False).get("seed", 0)
        return {"backend": Shots(min(max(1, round(samples / 3)), MAX_SHOTS), seed)}
