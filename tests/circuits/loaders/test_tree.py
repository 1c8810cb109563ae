import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from qkforecast.circuits.feature_map import unit_rows
from qkforecast.circuits.loaders.tree import load_exactly, tree_gates, tree_template
from tests.circuits.loaders.oracle import states, two_qubit_gates
from tests.circuits.loaders.windows import awkward_windows


@pytest.mark.parametrize("qubits", range(1, 8))
def test_awkward_windows_load_with_their_signs(qubits):
    windows = awkward_windows(qubits, 1)
    np.testing.assert_allclose(states(load_exactly(windows)), windows, atol=1e-13)


def test_twelve_qubits():
    windows = awkward_windows(12, 1)[[9]]
    np.testing.assert_allclose(states(load_exactly(windows)), windows, atol=1e-12)


def test_the_vector_that_state_preparation_gets_wrong():
    window = unit_rows(np.array([[1e-10, 1, 1e-2, 1e-11, 1e-3, 1e-10, 1, 1e-7]]))
    np.testing.assert_allclose(states(load_exactly(window)), window, atol=1e-15)


@given(arrays(float, (2, 16), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_any_finite_window(rows):
    windows = unit_rows(rows)
    np.testing.assert_allclose(states(load_exactly(windows)), windows, atol=1e-13)


@pytest.mark.parametrize("qubits", range(1, 13))
def test_gates_are_few_and_between_neighbours(qubits):
    assert two_qubit_gates(tree_template(qubits)) == tree_gates(qubits) < 5 / 3 * 2**qubits


def test_angles_do_not_depend_on_the_batch():
    windows = awkward_windows(6, 1)
    alone = [load_exactly(window[np.newaxis]).values[0] for window in windows]
    np.testing.assert_array_equal(alone, load_exactly(windows).values)
