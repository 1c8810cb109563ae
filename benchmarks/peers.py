"""AeRot as a user of another library would write it, and the windows to time it on."""

from math import ceil

import numpy as np
from qiskit import QuantumCircuit
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qkforecast.data.splits import DataSpec, make_split

SCALE = 0.3


def lorenz_windows(count: int, seed: int = 4242) -> np.ndarray:
    return make_split(DataSpec(train=count, test=2), seed).train.inputs[:, 1].copy()


def unit(windows: np.ndarray) -> np.ndarray:
    return windows / np.linalg.norm(windows, axis=-1, keepdims=True)


def rotations(samples: int) -> list[tuple[int, str, int]]:
    """Each sample's index, the axis that it turns about, and its qubit in Qiskit's order."""
    qubits = samples.bit_length() - 1
    length = ceil(samples / qubits)
    return [(j, "z" if j % length % 2 else "y", qubits - 1 - j // length) for j in range(samples)]


def qiskit_feature_map(samples: int, scale: float = SCALE) -> QuantumCircuit:
    """Takes unit windows as its parameters."""
    circuit = raw_feature_vector(samples)
    values = list(circuit.parameters)
    for j, axis, qubit in rotations(samples):
        getattr(circuit, f"r{axis}")(values[j] / scale, qubit)
    return circuit
