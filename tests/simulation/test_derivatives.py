import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector

from qkforecast.circuits.template import CircuitBatch, Template
from qkforecast.simulation.derivatives import (
    Simulation,
    expectations,
    jacobian,
    shift_changes,
    z_diagonals,
)


def qiskit_means(circuit, values, diagonals, start=None):
    state = Statevector.from_int(0, 2**circuit.num_qubits) if start is None else Statevector(start)
    return diagonals @ state.evolve(circuit.assign_parameters(values)).probabilities()


def random_circuit(rng, qubits):
    angles, circuit = ParameterVector("a", 10), QuantumCircuit(qubits)
    for angle in angles:
        getattr(circuit, rng.choice(["rx", "ry", "rz"]))(angle, int(rng.integers(qubits)))
        if qubits > 1 and rng.random() < 0.6:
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
    changes = [means(move) - means(0) for move in 0.7 * np.eye(10)]
    found = shift_changes(batch, diagonals, np.arange(10), 0.7)[-1]
    np.testing.assert_allclose(found, np.transpose(changes), atol=1e-12)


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


@pytest.mark.parametrize("is_curved", [False, True])
def test_a_clock_stands_for_a_row_at_each_time(tangled, is_curved, monkeypatch):
    rng, diagonals = np.random.default_rng(3), z_diagonals(3)
    template = tangled.template if is_curved else Template(random_circuit(rng, 3))
    start, velocity = rng.normal(size=(2, len(template.parameters)))
    velocity[::2], clock, on = 0, rng.normal(size=21), rng.normal(size=(2, 21, 2, 3))
    rows = Simulation(
        CircuitBatch(template, start + np.outer(clock, velocity)), diagonals, velocity
    )
    expected = rows.pull_back(*on)
    for numbers in (2**25, 1):
        monkeypatch.setattr("qkforecast.simulation.derivatives._STRETCH_NUMBERS", numbers)
        run = Simulation(CircuitBatch(template, start[np.newaxis]), diagonals, velocity, clock)
        np.testing.assert_allclose([run.values, run.rates], [rows.values, rows.rates], atol=1e-12)
        np.testing.assert_allclose(run.pull_back(*on), expected, atol=1e-11)


def test_angles_of_any_size_turn_as_the_library_says():
    circuit = QuantumCircuit(1)
    circuit.rx(ParameterVector("a", 1)[0], 0)
    angles = np.concatenate([np.pi / 2 * np.arange(-9, 10), np.geomspace(1e-9, 1e9, 200)])
    found = expectations(CircuitBatch(Template(circuit), angles[:, np.newaxis]), z_diagonals(1))
    assert (np.abs(found[:, 0] - np.cos(angles)) < 2e-15 * np.maximum(np.abs(angles), 1)).all()
