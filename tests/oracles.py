"""Slow, literal versions of what the package computes, and the inputs that tests share."""

from functools import reduce
from math import ceil

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator


def smooth_windows(count, samples, seed=0):
    rng = np.random.default_rng(seed)
    speed, phase, level = rng.uniform([2, 0, -1], [9, 6, 1], (count, 3)).T[:, :, np.newaxis]
    return np.sin(speed * np.linspace(0, 1, samples) + phase) + level


def aerot_state(window, scale):
    """The paper's formula, with the first block on the most significant bit."""
    unit = np.asarray(window) / np.linalg.norm(window)
    qubits = int(np.log2(len(unit)))
    length = ceil(len(unit) / qubits)
    factors = []
    for block in range(qubits):
        factor = np.eye(2)
        for step, half in enumerate(unit[block * length : (block + 1) * length] / scale / 2):
            ry = np.array([[np.cos(half), -np.sin(half)], [np.sin(half), np.cos(half)]])
            rz = np.diag(np.exp([-1j * half, 1j * half]))
            factor = (rz if step % 2 else ry) @ factor
        factors.append(factor)
    return reduce(np.kron, factors) @ unit


def measured_qubits(circuit):
    """The qubit behind each classical bit."""
    steps = [step for step in circuit.data if step.name == "measure"]
    steps.sort(key=lambda step: circuit.find_bit(step.clbits[0]).index)
    return [circuit.find_bit(step.qubits[0]).index for step in steps]


def ideal_distribution(circuit):
    """Qiskit's probabilities for a measured circuit on a few qubits of a wide device."""
    qubits = measured_qubits(circuit)
    narrow = QuantumCircuit(len(qubits))
    for step in circuit.data:
        if step.name not in ("measure", "barrier", "delay"):
            places = [qubits.index(circuit.find_bit(qubit).index) for qubit in step.qubits]
            narrow.append(step.operation, places)
    return Statevector(narrow).probabilities()


def aer_distribution(circuit, noise_model):
    """Aer's density-matrix probabilities, then the model's readout error, which they skip."""
    qubits = measured_qubits(circuit)
    unmeasured = circuit.remove_final_measurements(inplace=False)
    unmeasured.save_probabilities(qubits)
    simulator = AerSimulator(method="density_matrix", noise_model=noise_model)
    probabilities = simulator.run(unmeasured, shots=1).result().data()["probabilities"]
    confusions = {
        error.get("gate_qubits", [(None,)])[0][0]: error["probabilities"]
        for error in noise_model.to_dict()["errors"]
        if error["type"] == "roerror"
    }
    default = confusions.get(None, np.eye(2))
    return probabilities @ reduce(np.kron, [confusions.get(q, default) for q in reversed(qubits)])
