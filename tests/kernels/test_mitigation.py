import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit_aer.noise import NoiseModel, depolarizing_error

from qkforecast import AeRot, Exact, FidelityKernel, InputError, Noisy, Shots
from qkforecast.backends.requests import Estimate
from qkforecast.circuits.circuit_map import CircuitMap
from qkforecast.data.splits import DataSpec, make_split
from qkforecast.kernels.mitigation import (
    REPAIRS,
    Mitigation,
    measure_observables,
    measure_probabilities,
)
from qkforecast.kernels.repair import repair_gram
from tests.oracles import smooth_windows

X, NEW = smooth_windows(20, 8), smooth_windows(20, 8, seed=1)


def errors(backend, mitigation, train=X, test=NEW):
    """Root mean square errors of the training matrix and of the test rows."""
    kernel, exact = FidelityKernel(AeRot(), backend, mitigation), FidelityKernel(AeRot())
    gram = kernel.measure(train)
    differences = gram.matrix - exact(train), gram.rows(test) - exact(test, train)
    return np.array([np.sqrt(np.mean(difference**2)) for difference in differences])


def test_the_default_cuts_the_error_threefold_on_fez_at_four_times_its_noise():
    split = make_split(DataSpec(), seed=0)
    windows = split.train.inputs[:, 1], split.test.inputs[:, 1]
    backend = Noisy("fez", strength=4, shots=4096)
    assert np.all(3 * errors(backend, "default", *windows) < errors(backend, "none", *windows))


@pytest.mark.parametrize(
    ("noise", "mitigation", "gain"),
    [("readout", "readout", 20), ("depolarising", "diagonal", 3), ("depolarising", "zne", 2)],
)
def test_each_step_removes_its_own_noise_from_training_and_test_rows(noise, mitigation, gain):
    backend = Noisy("fez", noise, strength=4, shots=None)
    assert np.all(gain * errors(backend, mitigation) < errors(backend, "none"))


def test_no_mitigation_is_the_raw_estimate():
    kernel = FidelityKernel(AeRot(), Noisy(shots=50), "none")
    np.testing.assert_array_equal(kernel(X), kernel.estimate(X).value)
    np.testing.assert_array_equal(kernel(NEW, X), kernel.estimate(NEW, X).value)


@given(st.sampled_from(REPAIRS), st.sampled_from([1, 10, 1000]), st.sampled_from([0, 1, 1000]))
def test_a_training_matrix_is_psd_and_finite_at_any_noise(repair, shots, strength):
    kernel = FidelityKernel(AeRot(), Noisy(strength=strength, shots=shots), f"default+zne+{repair}")
    for matrix in kernel(X), kernel.measure(X).matrix:
        np.testing.assert_array_equal(matrix, matrix.T)
        assert np.linalg.eigvalsh(matrix)[0] > -1e-12
    assert repair == "shift" or np.all(np.diagonal(matrix) == 1)
    assert np.isfinite(kernel(NEW, X)).all()


def test_square_test_rows_are_not_repaired_and_a_fit_projects_them():
    kernel = FidelityKernel(AeRot(), Shots(30))
    np.testing.assert_array_equal(kernel(NEW, X), kernel.estimate(NEW, X).value)
    gram = kernel.measure(X)
    matrix, rows = gram.matrix, gram.rows(NEW)
    assert np.abs(rows - rows.T).max() > 0.3
    values, vectors = np.linalg.eigh(matrix)
    assert (values < 1e-10).any()
    np.testing.assert_allclose(rows @ vectors[:, values < 1e-10], 0, atol=1e-9)


def test_repairs_on_a_matrix_with_known_eigenvalues():
    # A Hadamard basis makes every diagonal constant, so rescaling it is one common factor.
    basis = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]) / 2
    matrix = basis @ np.diag([-0.2, 0.1, 1.1, 3.0]) @ basis.T
    expected = {
        "clip": np.array([0, 0.1, 1.1, 3]) * 4 / 4.2,
        "lowrank": np.array([0, 0, 1.1, 3]) * 4 / 4.1,
        "shift": [0.2, 0.5, 1.5, 3.4],
    }
    for method, values in expected.items():
        found = np.linalg.eigvalsh(repair_gram(matrix, method).matrix)
        np.testing.assert_allclose(found, values, atol=1e-12)
    assert repair_gram(matrix, None).least_ridge == pytest.approx(0.4)


def test_readout_correction_recovers_the_probabilities_of_a_routed_circuit():
    batch = CircuitMap(zz_feature_map(4)).encode(X[:3, :4])
    exact = measure_probabilities(Exact(), batch).value
    backend = Noisy("brisbane", "readout", strength=5, shots=None)
    np.testing.assert_allclose(measure_probabilities(backend, batch).value, exact, atol=1e-10)
    assert np.abs(measure_probabilities(backend, batch, "none").value - exact).max() > 0.01


def test_error_bars_of_an_observable_match_its_spread():
    batch = AeRot().encode(np.tile(X[0], (500, 1)))
    z0 = np.array([[1, -1] * 4])
    value, stderr = measure_observables(Noisy(strength=8, shots=100), batch, z0, "readout+zne")
    assert value.std() == pytest.approx(stderr.mean(), rel=0.1)


def test_qubits_that_no_error_touches_do_not_change_a_mitigated_value():
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cx")
    x, circuit = ParameterVector("x", 3), QuantumCircuit(5)
    circuit.compose(zz_feature_map(2).assign_parameters(x[:2]), [0, 1], inplace=True)
    circuit.ry(x[2], 3)
    kernel = FidelityKernel(circuit, Noisy("manila", noise, shots=None))
    for sides in (X[:, :3],), (NEW[:, :3], X[:, :3]):
        np.testing.assert_allclose(kernel(*sides), FidelityKernel(circuit)(*sides), atol=1e-9)


def test_names():
    assert Mitigation.parse("none") == Mitigation()
    assert Mitigation.parse("Default + lowrank") == Mitigation(True, True, False, "lowrank")
    with pytest.raises(InputError, match="Did you mean 'diagonal'"):
        Mitigation.parse("diagonl")
    with pytest.raises(InputError, match="choose one"):
        Mitigation.parse("clip+shift")


@pytest.mark.parametrize("method", [None, "clip", "lowrank", "shift"])
@pytest.mark.parametrize("least", [-0.02, -1e-9, 1e-9, 0.02])
def test_no_eigenvalue_is_left_below_the_noise_of_a_test_row(method, least):
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
    repaired = repair_gram(vectors * [least, 0.03, 1, 1, 3] @ vectors.T, method, row_noise=0.1)
    values = np.linalg.eigvalsh(repaired.matrix)
    kept = values if repaired.kept is None else values[-repaired.kept.shape[1] :]
    assert kept[0] + repaired.least_ridge == pytest.approx(0.1, rel=0.05)


def test_a_noisy_matrix_that_happens_to_be_definite_still_asks_for_a_ridge():
    class Fixed(Shots):
        def overlaps(self, request):
            return Estimate(np.array([[[1, 0.99], [0.99, 1]]]), self.shots)

    measured = FidelityKernel(AeRot(), Fixed(16)).measure([[1, 2, 3, 4], [1, 2, 3, 5]])
    assert measured.least_ridge == pytest.approx(np.sqrt(0.99 * 0.01 / 16) - 0.01)
