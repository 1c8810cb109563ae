import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector

from qkforecast import InputError
from qkforecast.circuits.template import CircuitBatch, Template
from qkforecast.simulation.gram import fidelities
from qkforecast.simulation.statevector import statevectors


@given(st.integers(1, 4), st.integers(0, 1000))
def test_any_circuit_matches_qiskit(qubits, seed):
    circuit = random_circuit(qubits, 3, seed=seed)
    # Named so that sorting as text and as numbers disagree.
    x2, x10 = Parameter("x2"), Parameter("x10")
    circuit.u(x2, x10 * x2, x10.sin(), 0)
    circuit.compose(random_circuit(qubits, 2, seed=seed + 1), inplace=True)
    values = np.random.default_rng(seed).normal(size=(3, 2))
    for row, state in zip(
        values, statevectors(CircuitBatch(Template(circuit), values)), strict=True
    ):
        expected = Statevector(circuit.assign_parameters(row)).data
        assert abs(np.vdot(expected, state)) == pytest.approx(1, abs=1e-10)


def test_a_measurement_is_refused():
    circuit = QuantumCircuit(2)
    circuit.measure_all()
    with pytest.raises(InputError, match="measure"):
        Template(circuit)


def test_tiles_cover_the_whole_matrix():
    states = np.random.default_rng(0).normal(size=(300, 8)).view(complex)
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    expected = np.abs(states.conj() @ states.T) ** 2
    square = fidelities(states)
    np.testing.assert_allclose(square, expected, atol=1e-14)
    np.testing.assert_array_equal(square, square.T)
    np.testing.assert_allclose(fidelities(states[:130], states), expected[:130], atol=1e-14)
