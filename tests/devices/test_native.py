from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.random import random_circuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeFez

from qkforecast import AeRot, FidelityKernel, InputError, Noisy
from qkforecast.backends.pubs import build_pubs
from qkforecast.backends.requests import Measurements
from qkforecast.circuits.template import CircuitBatch, Template
from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.devices.compiler import line_for
from qkforecast.devices.cost import pair_cost
from qkforecast.devices.device import load_device
from qkforecast.devices.targets import target_of
from tests.oracles import ideal_distribution, measured_qubits, smooth_windows

# Heron, Nighthawk, Eagle with ecr and with cx, a device with u1 and u2, and a TOML file.
DEVICES = ["kingston", "berlin", "brisbane", "washington", "almaden", "custom"]
X = smooth_windows(3, 32)


def assert_native(circuit, device):
    target = target_of(device)
    for step in circuit.data:
        qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
        assert step.name == "barrier" or target.instruction_supported(step.name, qubits), step
        assert step.name != "delay" or step.operation.duration % target.pulse_alignment == 0


@pytest.mark.parametrize("name", DEVICES)
def test_a_kernel_entry_is_native_and_right(name):
    circuit = FidelityKernel(AeRot(1.0), Noisy(name)).circuit(X[0], X[1])
    assert_native(circuit, load_device(name))
    exact = FidelityKernel(AeRot(1.0))(X[:2])[0, 1]
    # Two states, each within 1e-4 of its window, move the overlap's root by at most 0.02.
    assert ideal_distribution(circuit)[0] ** 0.5 == pytest.approx(exact**0.5, abs=0.02)


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("encoding", ["once", "repeated"])
def test_the_variational_circuit_is_native_and_right(name, encoding):
    ansatz = TimeAnsatz(3, encoding=encoding)
    batch = ansatz.batch(np.array([0.7]), ansatz.random_weights(0), ansatz.frequencies(t_max=3))
    circuit = build_pubs(Measurements(batch), load_device(name))[0].bound()
    assert_native(circuit, load_device(name))
    logical = Statevector(batch.template.circuit.assign_parameters(batch.values[0]))
    np.testing.assert_allclose(ideal_distribution(circuit), logical.probabilities(), atol=1e-10)


@given(st.sampled_from(DEVICES), st.integers(1, 4), st.integers(0, 1000))
def test_any_circuit_keeps_its_distribution(name, qubits, seed):
    logical = random_circuit(qubits, 3, max_operands=min(qubits, 2), seed=seed)
    request = Measurements(CircuitBatch(Template(logical), np.empty((1, 0))), folds=3)
    circuit = build_pubs(request, load_device(name))[0].bound()
    expected = Statevector(logical).probabilities()
    np.testing.assert_allclose(ideal_distribution(circuit), expected, atol=1e-9)


@pytest.mark.parametrize(
    "backend",
    [GenericBackendV2(4, ["cz", "rx", "rz"], seed=0), GenericBackendV2(4, ["cx", "u"], seed=0)],
)
def test_other_gate_sets(backend):
    circuit = FidelityKernel(AeRot(), Noisy(backend)).circuit(X[0, :8], X[0, :8])
    assert_native(circuit, load_device(backend))
    assert ideal_distribution(circuit)[0] == pytest.approx(1)


def test_a_back_end_without_any_calibration_is_noiseless():
    estimate = FidelityKernel(AeRot(), Noisy(AerSimulator(), shots=None)).estimate(X[:, :8])
    np.testing.assert_allclose(np.diagonal(estimate.value), 1)


def test_cost_is_what_qiskit_counts():
    circuit = FidelityKernel(AeRot(), Noisy("fez")).circuit(X[0], X[1])
    cost = pair_cost(load_device("fez"), AeRot().encode(X))
    counts = {k: v for k, v in circuit.count_ops().items() if k not in ("barrier", "delay")}
    assert cost.gate_counts == counts
    assert cost.two_qubit_gates == counts["cz"] == cost.stages["loading"] <= 32
    assert cost.depth == circuit.depth(lambda step: step.name in counts) <= 120
    assert cost.two_qubit_depth == circuit.depth(lambda step: step.name == "cz")
    assert cost.duration == pytest.approx(circuit.estimate_duration(FakeFez().target), rel=0.01)


def test_each_half_depends_on_its_own_window_alone():
    kernel = FidelityKernel(AeRot(), Noisy())
    same, other = kernel.circuit(X[0], X[0]), kernel.circuit(X[1], X[0])
    middle = [step.name for step in same.data].index("barrier")
    assert same.data[:middle] == other.data[:middle]
    assert same.count_ops() == other.count_ops()


def test_the_line_beats_every_other_on_a_small_device():
    device, batch = load_device("jakarta"), AeRot().encode(X[:, :16])
    lines = [line for line in permutations(range(7), 4) if device.line_fault(line) is None]
    errors = {line: pair_cost(device.pin(line), batch).budget.total for line in lines}
    assert errors[line_for(device, batch, pairs=True)] == pytest.approx(min(errors.values()))


@pytest.mark.parametrize("name", ["fez", "berlin", "brisbane"])
def test_the_line_is_no_worse_than_qiskits(name):
    device, batch = load_device(name), AeRot().encode(X)
    chain = FidelityKernel(AeRot(), Noisy("custom", qubits=range(5))).circuit(X[0], X[1])
    narrow = QuantumCircuit(5, 5)
    for step in chain.data:
        if step.name != "delay":
            places = [
                [chain.find_bit(bit).index for bit in bits] for bits in (step.qubits, step.clbits)
            ]
            narrow.append(step.operation, *places)
    stock = transpile(narrow, target=target_of(device), optimization_level=3, seed_transpiler=0)
    theirs = pair_cost(device.pin(measured_qubits(stock)), batch)
    assert pair_cost(device, batch).budget.total <= theirs.budget.total


def test_pinned_qubits_are_used():
    circuit = FidelityKernel(AeRot(), Noisy("fez", qubits=[142, 143, 144])).circuit(*X[:2, :8])
    assert measured_qubits(circuit) == [142, 143, 144]


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        (Noisy("fez", qubits=[0, 1, 2]), "3 qubits are pinned.*needs 5"),
        (Noisy("fez", qubits=[0, 1, 2, 3, 9]), "3 and 9 are not neighbours"),
        (Noisy("fez", qubits=[0, 1, 2, 1, 0]), "twice"),
        (Noisy("fez", qubits=[0, 1, 2, 3, 400]), "400"),
        (Noisy("armonk"), "needs 5 qubits and .* has 1"),
        (Noisy("lima"), "no usable line of 5"),
    ],
)
def test_devices_that_cannot_run_the_circuit_say_why(backend, message):
    with pytest.raises(InputError, match=message):
        FidelityKernel(AeRot(), backend)(X)
