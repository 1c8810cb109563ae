import numpy as np
import pytest
from qiskit.circuit.library import CZGate, ECRGate, RZGate
from qiskit.quantum_info import PTM, random_quantum_channel

from qkforecast.simulation import channel_loop
from qkforecast.simulation.channel_order import ONE_QUBIT, TWO_QUBIT, Z_ROTATION
from qkforecast.simulation.channels import (
    ChannelCircuit,
    depolarising_channel,
    relaxation_channel,
    sparse_factors,
    unitary_channel,
)

COLUMNS = 5


def random_circuit(qubits, rng):
    """A dense and a sparse channel on any pairs, among one-qubit ones and rotations."""
    singles = np.array([PTM(random_quantum_channel(2, seed=k)).data.real for k in range(3)])
    dense = PTM(random_quantum_channel(4, rank=2, seed=0)).data.real
    doubles = np.array([dense, unitary_channel(ECRGate().to_matrix())])
    ops = []
    for kind in rng.integers(3, size=12 * qubits):
        if kind == TWO_QUBIT and qubits > 1:
            low, high = sorted(rng.choice(qubits, 2, replace=False))
            ops.append((kind, low, rng.integers(2), high))
        elif kind == Z_ROTATION:
            ops.append((kind, rng.integers(qubits), rng.integers(COLUMNS), 0))
        else:
            ops.append((ONE_QUBIT, rng.integers(qubits), rng.integers(3), 0))
    return ChannelCircuit(np.array(ops), singles, doubles)


def one_by_one(circuit, angles, state, qubits):
    state = state.reshape([4] * qubits).T
    for kind, qubit, index, other in circuit.ops:
        if kind == TWO_QUBIT:
            turned = np.tensordot(
                circuit.doubles[index].reshape([4] * 4), state, ([2, 3], [other, qubit])
            )
            state = np.moveaxis(turned, [0, 1], [other, qubit])
        else:
            matrix = (
                circuit.singles[index]
                if kind == ONE_QUBIT
                else PTM(RZGate(angles[index])).data.real
            )
            state = np.moveaxis(np.tensordot(matrix, state, (1, qubit)), 0, qubit)
    return state.T.ravel()


def product(factors):
    return np.ones(1) if not len(factors) else np.kron(product(factors[1:]), factors[0])


@pytest.mark.parametrize(("qubits", "rows"), [(1, 3), (2, 8), (3, 17), (6, 2), (7, 9), (8, 1)])
def test_every_way_of_running_equals_one_channel_after_another(qubits, rows, monkeypatch):
    monkeypatch.setattr(channel_loop, "_NUMBERS_PER_CALL", 1)
    rng = np.random.default_rng(qubits)
    circuit, angles = random_circuit(qubits, rng), rng.normal(size=(rows, COLUMNS))
    excited, effects = rng.uniform(size=qubits), rng.normal(size=(3, qubits, 4))
    start = product([[1, 0, 0, 1 - 2 * chance] for chance in excited])
    expected = [one_by_one(circuit, own, start, qubits) for own in angles]
    np.testing.assert_allclose(circuit.push(angles, excited), expected, atol=1e-12)
    states = rng.normal(size=(rows, 4**qubits))
    ends = np.array([one_by_one(circuit, *own, qubits) for own in zip(angles, states, strict=True)])
    np.testing.assert_allclose(circuit.advance(angles, states), ends, atol=1e-12)
    chances = np.array([product(factors) for factors in effects]) @ ends.T
    np.testing.assert_allclose(
        np.vecdot(circuit.pull(angles, effects), states), chances, atol=1e-10
    )


def test_a_row_does_not_depend_on_its_lane():
    rng = np.random.default_rng(0)
    circuit, angles = random_circuit(4, rng), rng.normal(size=(11, COLUMNS))
    together = circuit.push(angles, np.zeros(4))
    for row in (0, 5, 10):
        assert circuit.push(angles[[row]], np.zeros(4))[0].tolist() == together[row].tolist()


def test_a_noisy_cz_has_one_entry_in_each_row_without_its_shifts():
    relaxation = np.kron(relaxation_channel(0.02, 0.05), relaxation_channel(0.1, 0.07, 0.2))
    channel = relaxation @ depolarising_channel(0.03, 2) @ unitary_channel(CZGate().to_matrix())
    core, first, second = sparse_factors(channel)
    assert (np.abs(core) > 1e-15).sum(axis=1).tolist() == [1] * 16
    np.testing.assert_allclose(np.kron(second, first) @ core, channel, atol=1e-15)
