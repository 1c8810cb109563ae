import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit.quantum_info import Statevector

from qkforecast import FidelityKernel, Noisy
from qkforecast.backends.exact import Exact
from qkforecast.backends.requests import Measurements
from qkforecast.circuits.template import CircuitBatch, Template

NOISELESS = Noisy("fez", strength=0, shots=None)


def qiskit_gram(circuit, windows):
    states = np.array([Statevector(circuit.assign_parameters(row)).data for row in windows])
    return np.abs(states.conj() @ states.T) ** 2


def test_gates_added_to_a_circuit_after_its_first_use_count():
    circuit, windows = z_feature_map(2), np.random.default_rng(0).normal(size=(3, 2))
    kernel = FidelityKernel(circuit)
    kernel.estimate(windows)
    circuit.cry(circuit.parameters[0], 0, 1)
    np.testing.assert_allclose(kernel.estimate(windows).value, qiskit_gram(circuit, windows))


@pytest.mark.parametrize("formula", [lambda x: x - abs(x), lambda x: (5 * x).arcsin()])
def test_a_formula_that_is_flat_or_undefined_elsewhere_compiles(formula):
    circuit, windows = QuantumCircuit(1), [[-0.15], [0.1]]
    circuit.ry(formula(Parameter("x")), 0)
    gram = FidelityKernel(circuit, NOISELESS).estimate(windows).value
    np.testing.assert_allclose(gram, qiskit_gram(circuit, windows))


@pytest.mark.parametrize("backend", [Exact(), NOISELESS])
def test_an_idle_qubit_is_no_ancilla_once_amplitudes_are_loaded(backend):
    circuit = QuantumCircuit(5)
    circuit.mcx([0, 1, 2], 3)
    amplitudes = np.arange(32) / np.linalg.norm(np.arange(32))
    batch = CircuitBatch(Template(circuit), np.empty((1, 0)), amplitudes[np.newaxis])
    expected = Statevector(amplitudes).evolve(circuit).probabilities()
    chances = backend.measurements(Measurements(batch)).value[0]
    np.testing.assert_allclose(chances, expected, atol=3e-3)


def test_routing_merges_swaps_into_the_gates_before_them():
    circuit, windows = zz_feature_map(6), np.random.default_rng(0).normal(size=(2, 6))
    kernel = FidelityKernel(circuit, NOISELESS)
    np.testing.assert_allclose(kernel.estimate(windows).value, qiskit_gram(circuit, windows))
    # Qiskit's level 1 takes 256 or more on the same line.
    assert kernel.circuit(*windows).count_ops()["cz"] < 245
