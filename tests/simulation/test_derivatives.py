import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector

from qkforecast.circuits.template import CircuitBatch, Template
from qkforecast.simulation.derivatives import Simulation, expectations, jacobian, z_diagonals


def qiskit_means(circuit, values, diagonals, start=None):
    state = Statevector.from_int(0, 2**circuit.num_qubits) if start is None else Statevector(start)
    return diagonals @ state.evolve(circuit.assign_parameters(values)).probabilities()


def random_circuit(rng, qubits):
    angles, circuit = ParameterVector("a", 10), QuantumCircuit(qubits)
    for angle in angles:
        getattr(circuit, rng.choice(["rx", "ry", "rz"]))(angle, int(rng.integers(qubits)))
        if qubits > 1:
            getattr(circuit, rng.choice(["cx", "cz"]))(*rng.permutation(qubits)[:2].tolist())
    return circuit


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 19))
def test_jacobian_is_the_parameter_shift_rule_in_qiskit(seed, qubits, rows):
    rng = np.random.default_rng(seed)
    circuit = random_circuit(rng, qubits)
    values, diagonals = rng.normal(size=(rows, 10)), rng.normal(size=(2, 2**qubits))
    starts = rng.normal(size=(rows, 2**qubits))
    starts /= np.linalg.norm(starts, axis=1, keepdims=True)
    batch = CircuitBatch(Template(circuit), values, starts)

    def means(move):
        return qiskit_means(circuit, values[-1] + move, diagonals, starts[-1])

    shifted = [(means(move) - means(-move)) / 2 for move in np.pi / 2 * np.eye(10)]
    np.testing.assert_allclose(expectations(batch, diagonals)[-1], means(0), atol=1e-12)
    np.testing.assert_allclose(jacobian(batch, diagonals)[-1], np.transpose(shifted), atol=1e-12)


@pytest.fixture
def tangled():
    """Shared parameters, products, a sine, and gates that must be lowered."""
    a, b, c = ParameterVector("p", 3)
    circuit = QuantumCircuit(3)
    circuit.h(0)
    circuit.ry(a * b, 1)
    circuit.crx(2 * a + 0.3, 0, 2)
    circuit.u(c.sin(), a, b * b, 0)
    circuit.rzz(c, 0, 1)
    circuit.rx(a, 1)
    circuit.cy(1, 0)
    return CircuitBatch(Template(circuit), np.random.default_rng(0).normal(size=(3, 3)))


def test_expressions_and_shared_parameters(tangled):
    circuit, diagonals = tangled.template.circuit, z_diagonals(3)
    for row, found in zip(tangled.values, jacobian(tangled, diagonals), strict=True):
        expected = [
            qiskit_means(circuit, row + h, diagonals) - qiskit_means(circuit, row - h, diagonals)
            for h in 1e-6 * np.eye(3)
        ]
        np.testing.assert_allclose(found, np.transpose(expected) / 2e-6, atol=1e-8)


def test_rates_and_their_derivatives(tangled):
    rng, diagonals = np.random.default_rng(1), z_diagonals(3)
    velocity, (on_values, on_rates) = rng.normal(size=3), rng.normal(size=(2, 3, 2, 3))
    run = Simulation(tangled, diagonals, velocity)
    np.testing.assert_allclose(run.rates, jacobian(tangled, diagonals) @ velocity, atol=1e-12)

    def sums(move, push):
        batch = CircuitBatch(tangled.template, tangled.values + move)
        moved = Simulation(batch, diagonals, velocity + push)
        return (on_values * moved.values[:, None] + on_rates * moved.rates[:, None]).sum(axis=2).T

    by_value, by_velocity = run.pull_back(on_values, on_rates)
    for i, h in enumerate(1e-6 * np.eye(3)):
        np.testing.assert_allclose(by_value[i], (sums(h, 0) - sums(-h, 0)) / 2e-6, atol=1e-7)
        np.testing.assert_allclose(by_velocity[i], (sums(0, h) - sums(0, -h)) / 2e-6, atol=1e-7)


def test_a_batch_of_many_parts_keeps_its_order():
    circuit = QuantumCircuit(8)
    circuit.ry(ParameterVector("a", 1)[0], 0)
    angles = np.linspace(0, 3, 600)[:, np.newaxis]
    batch = CircuitBatch(Template(circuit), angles)
    np.testing.assert_allclose(expectations(batch, z_diagonals(8, 1)), np.cos(angles), atol=1e-14)
    np.testing.assert_allclose(
        jacobian(batch, z_diagonals(8, 1))[:, 0], -np.sin(angles), atol=1e-14
    )
