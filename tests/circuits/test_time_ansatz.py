import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.errors import InputError
from qkforecast.simulation.statevector import statevectors


def literal_circuit(time, weights, repeated):
    s = 2 * np.pi * time / 3
    circuit = QuantumCircuit(4)
    for layer, w in enumerate(weights.reshape(-1, 15)):
        if layer == 0 or repeated:
            circuit.ry(s, 0)
            circuit.rz(s, 1)
            circuit.rx(s, 2)
            circuit.ry(s / 2, 3)
        for q in range(4):
            circuit.rx(w[3 * q], q)
            circuit.ry(w[3 * q + 1], q)
            circuit.rz(w[3 * q + 2], q)
        for q in range(3):
            circuit.cx(q, q + 1)
            circuit.rz(w[12 + q], q + 1)
    return circuit


@pytest.mark.parametrize("encoding", ["once", "repeated"])
@pytest.mark.parametrize("layers", [1, 4])
def test_batch_and_timed_circuit_are_the_papers_circuit(layers, encoding):
    ansatz = TimeAnsatz(layers, encoding)
    weights, frequencies, times = ansatz.random_weights(1), ansatz.frequencies(3), [0, 0.7, 2.9]
    states = statevectors(ansatz.batch(times, weights, frequencies))
    timed = ansatz.timed_circuit(frequencies)
    for time, state in zip(times, states, strict=True):
        expected = Statevector(literal_circuit(time, weights, encoding == "repeated"))
        assert expected.equiv(state)
        assert expected.equiv(Statevector(timed.assign_parameters([time, *weights])))


@pytest.mark.parametrize("settings", [{"layers": 0}, {"qubits": 13}, {"encoding": "twice"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        TimeAnsatz(**settings)


def test_wrong_number_of_weights_is_refused():
    ansatz = TimeAnsatz(2)
    with pytest.raises(InputError, match="takes 30"):
        ansatz.batch([0.0], np.zeros(15), ansatz.frequencies(3))
