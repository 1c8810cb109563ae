"""The classical kernel to beat: an RBF over all channels that favours the latest samples."""

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats
from qkforecast.circuits.feature_map import channel_windows
from qkforecast.errors import InputError, require_fraction, require_positive
from qkforecast.kernels.size import require_matrices
from qkforecast.kernels.tunable import TunableKernel
from qkforecast.parameters import Grid


class RecencyKernel(TunableKernel):
    """exp(−γ Σ_c Σ_t w_t (x_ct − y_ct)²), with w_t ∝ decay**age, summing to 1 over the samples.

    Args:
        gamma: γ.
        decay: 0 sees only the last sample, and 1 weighs all alike.
    """

    joint_channels = True

    def __init__(self, gamma: float = 0.3, decay: float = 0.3) -> None:
        self.gamma = gamma
        self.decay = decay

    def search_grid(self) -> Grid:
        return {"decay": [0.0, 0.3, 0.6, 0.85, 1.0], "gamma": np.logspace(-3, 1, 9).tolist()}

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, eval_gradient: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        left = self._weighted(X)
        right = left if Y is None else self._weighted(Y)
        if left.shape[1] != right.shape[1]:
            raise InputError("X and Y hold windows of different shapes. Give both the same shape.")
        require_matrices(len(left), len(right), 1)
        # Centring keeps the expanded square accurate when the data sit far from zero.
        centre = right.mean(axis=0)
        left, right = left - centre, right - centre
        gram = left @ (2 * right.T)
        gram -= np.vecdot(left, left)[:, np.newaxis]
        gram -= np.vecdot(right, right)
        np.exp(np.minimum(gram, 0, out=gram), out=gram)
        return (gram, np.empty((*gram.shape, 0))) if eval_gradient else gram

    def _weighted(self, X: ArrayLike) -> Floats:
        windows = channel_windows(X)
        decay = require_fraction("decay", self.decay)
        weights = decay ** np.arange(windows.shape[2])[::-1]
        kept = slice(-np.count_nonzero(weights > 1e-16), None)
        scales = np.sqrt(require_positive("gamma", self.gamma) * weights[kept] / weights.sum())
        return (windows[:, :, kept] * scales).reshape(len(windows), -1)

    def diag(self, X: ArrayLike) -> Floats:
        return np.ones(len(channel_windows(X)))

    def is_stationary(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"RecencyKernel(gamma={self.gamma:.3g}, decay={self.decay:.3g})"
