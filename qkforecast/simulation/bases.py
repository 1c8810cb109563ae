"""Measuring in Pauli bases. A setting is an axis for each qubit: 0 for X, 1 for Y and 2 for Z."""

from functools import cache
from math import pi

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.circuits.template import RX, RY, Template
from qkforecast.progress import track_blocks
from qkforecast.simulation.packing import from_lanes, in_lanes
from qkforecast.simulation.statevector import apply_gates

AXES = "XYZ"
# The angles of an RX and then an RY that turn each axis into Z.
_TURNS = np.array([[0.0, -pi / 2], [pi / 2, 0.0], [0.0, 0.0]])
_BLOCK_NUMBERS = 2**17


@cache
def basis_change(qubits: int) -> tuple[Template, Floats]:
    """The rotations before a measurement, and their (3, gates) angles for all X, all Y, all Z."""
    circuit, angles = QuantumCircuit(qubits), ParameterVector("basis", 2 * qubits)
    for qubit in range(qubits):
        circuit.rx(angles[2 * qubit], qubit)
        circuit.ry(angles[2 * qubit + 1], qubit)
    template = Template(circuit)
    return template, template.gate_angles(np.tile(_TURNS, qubits))


def setting_probabilities(states: Complexes, settings: Ints) -> Floats:
    """(rows, settings, 2**qubits) chances of each bit string, from (settings, qubits) axes."""
    table = np.empty((len(states), len(settings), states.shape[1]))
    qubits = np.arange(settings.shape[1])
    # X takes an RY and Y an RX, which are the angles of `_TURNS` that are not 0.
    kinds, angles = np.array([RY, RX]), _TURNS.sum(axis=1)
    for rows in track_blocks(len(states), _BLOCK_NUMBERS // states.shape[1], "Changing bases"):
        start, count = in_lanes(states[rows].view(float)), rows.stop - rows.start
        for index, axes in enumerate(settings):
            turned, own = start.copy(), qubits[axes < 2]
            gates = np.column_stack([kinds[axes[own]], own, own])
            apply_gates(turned, gates, in_lanes(np.tile(angles[axes[own]], (count, 1))))
            np.square(turned, out=turned)
            table[rows, index] = from_lanes(turned[::2] + turned[1::2], count)
    return table


def bloch_vectors(reduced: Complexes) -> Floats:
    """(..., 3) means of X, Y and Z, from (..., 2, 2) density matrices."""
    coherence = 2 * reduced[..., 1, 0]
    return np.stack(
        [coherence.real, coherence.imag, (reduced[..., 0, 0] - reduced[..., 1, 1]).real], axis=-1
    )


def state_bloch_vectors(states: Complexes) -> Floats:
    """(rows, qubits, 3), from statevectors."""
    qubits = states.shape[1].bit_length() - 1
    reduced = np.empty((len(states), qubits, 2, 2), dtype=complex)
    for qubit in range(qubits):
        # The longer of the two other axes goes last, where the sums are quick.
        halves = states.reshape(len(states), -1, 2, 2**qubit)
        halves = halves if 2 * qubit >= qubits or qubit > 4 else halves.swapaxes(1, 3)
        for i, j in (0, 0), (1, 0):
            reduced[:, qubit, i, j] = np.vecdot(halves[:, :, j], halves[:, :, i]).sum(axis=1)
    reduced[..., 1, 1] = 1 - reduced[..., 0, 0]
    return bloch_vectors(reduced)


def marginals_along(bloch: Floats, settings: Ints) -> Floats:
    """(rows, settings, qubits, 2) chances of 0 and 1, from (rows, qubits, 3) Bloch vectors."""
    means = bloch[:, np.arange(settings.shape[1]), settings]
    return np.clip(np.stack([1 + means, 1 - means], axis=-1) / 2, 0.0, 1.0)
