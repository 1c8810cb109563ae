"""What Qiskit says a loader does."""

import numpy as np
from qiskit.quantum_info import Statevector


def states(batch):
    circuit = batch.template.circuit
    return np.array([Statevector(circuit.assign_parameters(row)).data for row in batch.values])


def infidelities(batch, windows):
    return 1 - np.abs((states(batch) * windows).sum(axis=1)) ** 2


def two_qubit_gates(template):
    """The count, after checking that each one joins neighbours."""
    circuit = template.circuit
    pairs = [
        [circuit.find_bit(qubit).index for qubit in step.qubits]
        for step in circuit.data
        if len(step.qubits) > 1
    ]
    assert all(abs(first - second) == 1 for first, second in pairs)
    return len(pairs)
