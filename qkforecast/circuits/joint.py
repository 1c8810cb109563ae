"""JointAeRot: all channels of a window in one small circuit."""

from functools import cache, lru_cache
from math import ceil

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from scipy.fft import dct

from qkforecast.arrays import Floats
from qkforecast.circuits.feature_map import FeatureMap, channel_windows, unit_rows
from qkforecast.circuits.template import MAX_QUBITS, CircuitBatch, Loading, Template
from qkforecast.errors import require_fraction, require_integer, require_positive
from qkforecast.parameters import Grid

DECAYS = (0.03, 0.4, 0.8, 1.0)
SCALES = (0.22, 0.33, 0.67, 2.0, 8.0)
# Features level off at this size, so that an outlier's angles do not wrap round the sphere.
FEATURE_LIMIT = 4.5
# The amplitude that the features are measured against. It keeps their level and sign.
REFERENCE = 4.0


class JointAeRot(FeatureMap):
    """Amplitude encoding and rotations of a recency-weighted summary of all channels.

    The summary s holds each channel's level, slope, curvature, ... under the weights decay**age,
    cut to 2**n − 1 numbers. With z = 4.5 tanh(s / 4.5 R), the amplitudes are (4, z), normalised.
    The first 2n entries of z, mixed by a cosine transform, then turn each qubit by Ry and Rx.

    Windows are (windows, channels, samples), or (windows, samples) for one channel, of any
    length. They should be z-scored.

    Args:
        scale: R. A smaller one makes a narrower kernel, and a large one is nearly linear.
        decay: 0 sees only the last sample, and 1 weighs all alike.
        qubits: n. "auto" is 4, but 5 for one channel of over 15 samples at a decay above 0.5,
            where a season must be read from the window itself.
        tolerance, loader_gates: As in `AeRot`.
    """

    joint_channels = True

    def __init__(
        self,
        scale: float = 0.33,
        decay: float = 0.4,
        qubits: int | str = 4,
        tolerance: float | None = None,
        loader_gates: int | None = None,
    ) -> None:
        self.scale = scale
        self.decay = decay
        self.qubits = qubits
        self.tolerance = tolerance
        self.loader_gates = loader_gates

    def search_grid(self) -> Grid:
        return {"decay": list(DECAYS), "scale": list(SCALES)}

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        decay, samples = require_fraction("decay", self.decay), channel_windows(windows)
        if self.qubits == "auto":
            qubits = 5 if decay > 0.5 and samples.shape[1] == 1 and samples.shape[2] > 15 else 4
        else:
            qubits = require_integer("qubits", self.qubits, 2, MAX_QUBITS)
        width = FEATURE_LIMIT * require_positive("scale", self.scale)
        summary = summarise(samples, decay, 2**qubits - 1)
        features = FEATURE_LIMIT * np.tanh(summary.clip(-20 * width, 20 * width) / width)
        amplitudes = np.full((len(features), 2**qubits), REFERENCE)
        amplitudes[:, _slots(qubits)] = features
        # Mixing gives every qubit a share of the leading features, however few they are.
        angles = dct(features[:, : 2 * qubits], type=4, n=2 * qubits, norm="ortho")
        loading = Loading(self.tolerance, self.loader_gates)
        return CircuitBatch(_rotations(qubits), angles, unit_rows(amplitudes), loading)


def summarise(windows: Floats, decay: float, size: int) -> Floats:
    """(M, size) numbers whose distances approach those of the weighted (M, C, N) windows.

    All channels' levels come first, then their slopes, and so on. With more channels than
    numbers, the levels are cut to their lowest cosine modes across the channels.
    """
    count, channels, samples = windows.shape
    basis = _polynomials(samples, decay, min(ceil(size / channels), samples))
    # Unlike a BLAS product, this gives a window the same bits in whichever batch it comes.
    terms = np.einsum("mcn,kn->mkc", np.ascontiguousarray(windows), basis / np.sqrt(channels))
    if channels > size:
        terms = dct(terms, norm="ortho")
    kept, summary = terms.reshape(count, -1)[:, :size], np.zeros((count, size))
    summary[:, : kept.shape[1]] = kept
    return summary


@lru_cache(maxsize=32)
def _polynomials(samples: int, decay: float, count: int) -> Floats:
    """(count, samples) rows w·p_k, for polynomials p_k orthonormal under w ∝ decay**age."""
    ages = np.arange(samples)[::-1]
    weights = decay**ages
    roots = np.sqrt(weights / weights.sum())
    basis = np.zeros((count, samples))
    basis[0] = roots
    for degree in range(1, min(count, int(np.count_nonzero(weights > 1e-24)))):
        row = basis[degree - 1] * ages
        for _ in range(2):  # Once leaves rounding errors that grow with the degree.
            row -= basis[:degree].T @ (basis[:degree] @ row)
        basis[degree] = row / np.linalg.norm(row)
    return basis * roots


@cache
def _slots(qubits: int) -> list[int]:
    """The amplitude of each feature.

    Ry moves the reference onto the states with one bit set, where it could cancel a feature. The
    least important ones go there.
    """
    return sorted(range(1, 2**qubits), key=lambda state: state.bit_count() == 1)


@cache
def _rotations(qubits: int) -> Template:
    angles = ParameterVector("a", 2 * qubits)
    circuit = QuantumCircuit(qubits)
    for qubit in range(qubits):
        circuit.ry(angles[qubit], qubit)
        circuit.rx(angles[qubits + qubit], qubit)
    return Template(circuit)
