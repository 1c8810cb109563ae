import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import Statevector

from qkforecast import AeRot, AmplitudeMap, FidelityKernel, InputError
from tests.oracles import aerot_state

REFERENCE = {
    8: (0.001400628750, 0.917961084073, 0.008770483596),
    16: (0.020304204201, 0.282365517519, 0.018340855017),
    32: (0.077216608348, 0.117906505838, 0.027578996533),
}


@pytest.mark.parametrize("samples", REFERENCE)
def test_reference_values_fix_the_bit_order(samples):
    j = np.arange(samples)
    a = np.sin(0.3 * j) + 0.2
    b = np.cos(0.17 * j + 1) - 0.1 * j / samples
    c = np.sin(0.3 * j + 0.4) + 0.1
    matrix = FidelityKernel(AeRot(0.3))([a, b, c])
    np.testing.assert_allclose(matrix[np.triu_indices(3, 1)], REFERENCE[samples], atol=1e-12)


@pytest.mark.parametrize("qubits", [2, 3, 4, 5, 6, 9])
def test_kernel_circuit_and_formula_agree(qubits):
    windows = np.random.default_rng(qubits).normal(size=(3, 2**qubits))
    feature_map = AeRot(0.45)
    matrix = FidelityKernel(feature_map)(windows)
    from_circuits = np.array([Statevector(feature_map.circuit(w)).data for w in windows])
    from_formula = np.array([aerot_state(w, 0.45) for w in windows])
    for states in (from_circuits, from_formula):
        np.testing.assert_allclose(matrix, np.abs(states.conj() @ states.T) ** 2, atol=1e-12)


def test_twelve_qubits():
    windows = np.random.default_rng(0).normal(size=(2, 4096)) + 3
    left, right = (aerot_state(window, 3.0) for window in windows)
    assert FidelityKernel(AeRot(3.0))(windows)[0, 1] == pytest.approx(abs(left.conj() @ right) ** 2)


def test_circuit_is_right_where_stock_state_preparation_is_not():
    window = [1e-10, 1, 1e-2, 1e-11, 1e-3, 1e-10, 1, 1e-7]
    overlap = Statevector(AeRot().circuit(window)).data.conj() @ aerot_state(window, 0.3)
    assert abs(overlap) == pytest.approx(1, abs=1e-12)


@given(st.integers(-300, 300), st.integers(0, 100))
def test_the_size_of_a_window_does_not_matter(exponent, seed):
    windows = np.random.default_rng(seed).normal(size=(3, 8))
    kernel = FidelityKernel(AeRot())
    np.testing.assert_allclose(kernel(windows * 10.0**exponent), kernel(windows), atol=1e-12)


def test_amplitude_kernel_is_the_squared_cosine():
    windows = np.random.default_rng(0).normal(size=(5, 16))
    unit = windows / np.linalg.norm(windows, axis=1, keepdims=True)
    np.testing.assert_allclose(FidelityKernel(AmplitudeMap())(windows), (unit @ unit.T) ** 2)


@pytest.mark.parametrize(
    ("feature_map", "windows", "message"),
    [
        (AeRot(), np.ones((2, 12)), "12 samples.*8 or 16"),
        (AeRot(), np.ones((2, 2)), "window of 4"),
        (AeRot(), np.ones((1, 8192)), "13 qubits; the limit is 12"),
        (AeRot(), [[1, 2, 3, 4], [1, np.nan, 3, 4]], "NaN in row 1"),
        (AeRot(), [[1, 2, 3, np.inf]], "inf in row 0"),
        (AeRot(), [[1j, 2, 3, 4]], "real numbers"),
        (AeRot(), np.ones(8), r"shape \(8,\)"),
        (AeRot(0), np.ones((1, 8)), "scale is 0"),
        (AeRot(tolerance=2), np.ones((1, 8)), "tolerance is 2"),
        (AeRot(tolerance=0.1, loader_gates=3), np.ones((1, 8)), "give one"),
    ],
)
def test_bad_input_is_named(feature_map, windows, message):
    with pytest.raises(InputError, match=message):
        FidelityKernel(feature_map)(windows)
