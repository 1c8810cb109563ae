"""AeRot, the feature map of "Structured Quantum Kernels for Chaotic Forecasting"."""

from functools import cache, lru_cache
from math import ceil

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkforecast.circuits.feature_map import FeatureMap, unit_rows, window_rows
from qkforecast.circuits.template import MAX_QUBITS, CircuitBatch, Loading, Template
from qkforecast.errors import InputError, require_positive
from qkforecast.parameters import Grid

SCALES = (0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1.0, 1.5, 3.0)

# For each qubit, most significant first, the samples that turn it, in order.
Blocks = tuple[tuple[int, ...], ...]


class AeRot(FeatureMap):
    """Amplitude encoding followed by grouped rotations: Rot(u) Σ u_j |j⟩, with u = x/‖x‖.

    A window of 2**n samples takes n qubits. It is cut into n blocks in time order, and each
    block turns one qubit by Ry, Rz, Ry, ... through the angles u_j / R.

    Args:
        scale: R. A smaller one makes a narrower kernel.
        tolerance: On a device, load each window with the fewest gates that reach this infidelity.
        loader_gates: On a device, load every window with this many two-qubit gates instead.
    """

    def __init__(
        self, scale: float = 0.3, tolerance: float | None = None, loader_gates: int | None = None
    ) -> None:
        self.scale = scale
        self.tolerance = tolerance
        self.loader_gates = loader_gates

    def search_grid(self) -> Grid:
        return {"scale": list(SCALES)}

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        unit = unit_rows(window_rows(windows))
        return CircuitBatch(
            rotation_layer(window_qubits(unit.shape[1])),
            unit / require_positive("scale", self.scale),
            unit,
            Loading(self.tolerance, self.loader_gates),
        )


class AmplitudeMap(FeatureMap):
    """Amplitude encoding alone, whose kernel is the squared cosine. Arguments as in `AeRot`."""

    def __init__(self, tolerance: float | None = None, loader_gates: int | None = None) -> None:
        self.tolerance = tolerance
        self.loader_gates = loader_gates

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        unit = unit_rows(window_rows(windows))
        template = _no_gates(window_qubits(unit.shape[1]))
        loading = Loading(self.tolerance, self.loader_gates)
        return CircuitBatch(template, np.empty((len(unit), 0)), unit, loading)


def window_qubits(samples: int) -> int:
    """The qubits whose amplitudes hold a window of this length."""
    if samples > 2**MAX_QUBITS:
        raise InputError(
            f"A window of {samples} samples needs {(samples - 1).bit_length()} qubits; the limit "
            f"is {MAX_QUBITS}. Use a window of at most {2**MAX_QUBITS}."
        )
    qubits = samples.bit_length() - 1
    if samples < 4 or samples != 2**qubits:
        nearest = "4" if samples < 4 else f"{2**qubits} or {2 ** (qubits + 1)}"
        raise InputError(
            f"The window has {samples} samples, but amplitude encoding needs a power of two from "
            f"4 to {2**MAX_QUBITS}. Use a window of {nearest}."
        )
    return qubits


def time_blocks(qubits: int) -> Blocks:
    """A window's samples cut into one run for each qubit. The last run may be shorter."""
    samples = tuple(range(2**qubits))
    length = ceil(len(samples) / qubits)
    return tuple(samples[block * length : (block + 1) * length] for block in range(qubits))


def add_rotations(
    circuit: QuantumCircuit, angles: ParameterVector, blocks: Blocks, steps: slice = slice(None)
) -> None:
    """Turn one qubit by Ry, Rz, Ry, ... for each block, or by only these `steps` of that run."""
    # The first block turns the most significant bit of the amplitude's index, which is
    # Qiskit's last qubit. The other order is a valid kernel that loses to RBF.
    for qubit, block in zip(reversed(circuit.qubits), blocks, strict=True):
        for step, sample in list(enumerate(block))[steps]:
            (circuit.rz if step % 2 else circuit.ry)(angles[sample], qubit)


@lru_cache(maxsize=64)
def block_layer(blocks: Blocks) -> Template:
    """The rotation layer for any assignment of samples to qubits. Parameter j is sample j's."""
    circuit = QuantumCircuit(len(blocks))
    add_rotations(circuit, ParameterVector("a", 2 ** len(blocks)), blocks)
    return Template(circuit)


def rotation_layer(qubits: int) -> Template:
    return block_layer(time_blocks(qubits))


@cache
def _no_gates(qubits: int) -> Template:
    return Template(QuantumCircuit(qubits))
