import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from threadpoolctl import threadpool_limits

from qkforecast.circuits.feature_map import unit_rows
from qkforecast.circuits.loaders import patterns
from qkforecast.circuits.loaders.choose import clear_cache, load, nominal_template
from qkforecast.circuits.loaders.curve import infidelity_curve
from qkforecast.circuits.loaders.tree import tree_template
from qkforecast.circuits.template import Loading
from qkforecast.errors import InputError
from qkforecast.simulation.statevector import statevectors
from tests.circuits.loaders.oracle import infidelities, two_qubit_gates
from tests.circuits.loaders.windows import awkward_windows, lorenz_windows


def checked(windows, loading):
    """Each window's gates and infidelity, once simulation has confirmed what `load` reports."""
    groups = load(windows, loading)
    assert sorted(np.concatenate([group.rows for group in groups])) == list(range(len(windows)))
    gates, infidelity = np.empty((2, len(windows)))
    for rows, circuits, reported in groups:
        simulated = 1 - np.abs((statevectors(circuits) * windows[rows]).sum(axis=1)) ** 2
        np.testing.assert_allclose(simulated, reported, atol=2e-13)
        by_qiskit = infidelities(circuits[:1], windows[rows[:1]])
        np.testing.assert_allclose(by_qiskit, reported[:1], atol=2e-13)
        gates[rows], infidelity[rows] = two_qubit_gates(circuits.template), reported
    return gates, infidelity


@pytest.mark.parametrize(
    ("qubits", "each", "expected"),
    [(1, 2, 0), (2, 20, 1), (3, 100, 3), (4, 100, 7), (5, 100, 14), (6, 20, 30), (7, 3, 62)],
)
def test_the_default_brick_loads_every_awkward_window(qubits, each, expected):
    windows = awkward_windows(qubits, each)
    gates, infidelity = checked(windows, Loading())
    assert set(gates) == {expected} == {patterns.default_gates(qubits)}
    assert infidelity.max() <= 1e-4
    assert load(windows, Loading())[0].circuits.template is nominal_template(qubits, Loading())


@pytest.mark.parametrize(("qubits", "expected"), [(8, 128), (9, 258), (11, 3390)])
def test_large_windows(qubits, expected):
    gates, infidelity = checked(awkward_windows(qubits, 1)[[0, 7]], Loading())
    assert set(gates) == {expected} == {two_qubit_gates(nominal_template(qubits, Loading()))}
    assert infidelity.max() <= 1e-4


@given(arrays(float, (3, 32), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_any_finite_window(rows):
    gates, infidelity = checked(unit_rows(rows), Loading())
    assert set(gates) == {14}
    assert infidelity.max() <= 1e-4


def test_five_qubits_take_eight_layers():
    circuit = nominal_template(5, Loading()).circuit
    assert circuit.depth(lambda step: len(step.qubits) == 2) == 8


@pytest.mark.parametrize("loading", [Loading(), Loading(tolerance=1e-2), Loading(gates=5)])
def test_angles_depend_on_neither_batch_nor_order_nor_cache(loading):
    windows = awkward_windows(5, 1)

    def angles(rows):
        groups = load(windows[rows], loading)
        return {
            rows[row]: (group.circuits.template.digest, values.tobytes())
            for group in groups
            for row, values in zip(group.rows, group.circuits.values, strict=True)
        }

    together = angles(range(15))
    assert angles(range(15)) == together
    clear_cache()
    assert angles(range(14, -1, -2)).items() <= together.items()


def test_angles_do_not_depend_on_the_number_of_threads():
    results = []
    for threads in (1, 2):
        clear_cache()
        with threadpool_limits(threads):
            results.append(load(awkward_windows(9, 1)[:1], Loading())[0].circuits.values)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("loading", [Loading(), Loading(tolerance=1e-2), Loading(gates=5)])
def test_the_fits_of_format_1_report_what_qiskit_finds(loading):
    windows = awkward_windows(4, 1)[:3]
    for rows, circuits, reported in load(windows, loading, as_format_1=True):
        np.testing.assert_allclose(infidelities(circuits, windows[rows]), reported, atol=2e-13)


def test_writing_to_a_result_leaves_the_cache_alone():
    windows = awkward_windows(4, 1)
    load(windows, Loading())[0].circuits.values[:] = 0
    assert checked(windows, Loading())[1].max() <= 1e-4


def test_lorenz_windows_take_six_gates_at_two_percent():
    gates, infidelity = checked(lorenz_windows(5, 150), Loading(tolerance=2e-2))
    assert gates.max() <= 6
    assert infidelity.max() <= 2e-2


@pytest.mark.parametrize("tolerance", [0.5, 1e-3, 1e-8, 1e-12])
@pytest.mark.parametrize("qubits", [2, 3, 5])
def test_a_tolerance_is_met(qubits, tolerance):
    assert checked(awkward_windows(qubits, 2), Loading(tolerance))[1].max() <= tolerance


def test_simple_states_get_the_fewest_gates_possible():
    flat, one_hot, bell, ghz = np.ones(32), np.eye(32)[9], np.zeros(32), np.zeros(32)
    bell[[0, 24]] = ghz[[0, 31]] = 1
    gates, _ = checked(unit_rows(np.array([flat, one_hot, bell])), Loading(1e-9))
    assert list(gates) == [0, 0, 1]
    # The family's first pattern that touches all four edges has six gates.
    assert checked(unit_rows(ghz[np.newaxis]), Loading(1e-9))[0][0] <= 6


def test_a_tolerance_picks_no_more_gates_than_the_curve_needs():
    windows = lorenz_windows(5, 6)
    curve = infidelity_curve(windows)
    needed = curve.gates[(curve.infidelity <= 5e-3).argmax(axis=0)]
    assert (checked(windows, Loading(5e-3))[0] <= needed).all()
    assert list(curve.gates) == list(range(15))
    assert (np.diff(curve.infidelity.mean(axis=1)[::2]) < 0).all()


def test_a_window_that_the_default_brick_misses_gets_a_deeper_group(monkeypatch):
    monkeypatch.setitem(patterns._FULL_GATES, 5, 11)
    windows = awkward_windows(5, 1, seed=77)[[0, 3]]
    gates, infidelity = checked(windows, Loading())
    clear_cache()
    assert gates[0] > gates[1] == 11
    assert infidelity.max() <= 1e-4


def test_a_tolerance_below_rounding_error_gets_the_tree():
    (group,) = load(awkward_windows(3, 1)[:1], Loading(1e-60))
    assert group.circuits.template is tree_template(3)


def test_a_smooth_window_on_eleven_qubits_gets_a_shallow_brick():
    window = unit_rows(np.sin(np.linspace(0, 9, 2**11))[np.newaxis])
    gates, infidelity = checked(window, Loading(1e-2))
    assert gates[0] <= 8
    assert infidelity[0] <= 1e-2


@pytest.mark.parametrize("gates", [0, 1, 6, 14, 40])
def test_a_set_number_of_gates(gates):
    windows = awkward_windows(5, 1)
    assert set(checked(windows, Loading(gates=gates))[0]) == {gates}
    assert two_qubit_gates(nominal_template(5, Loading(gates=gates))) == gates


def test_no_gates_give_the_best_product_state():
    windows = awkward_windows(2, 5)
    largest = np.linalg.svd(windows.reshape(-1, 2, 2), compute_uv=False)[:, 0]
    np.testing.assert_allclose(checked(windows, Loading(gates=0))[1], 1 - largest**2, atol=1e-3)


@pytest.mark.parametrize(("qubits", "gates"), [(1, 1), (11, 257)])
def test_gates_that_cannot_be_fitted_are_refused(qubits, gates):
    with pytest.raises(InputError, match=f"loader_gates is {gates}"):
        load(np.eye(1, 2**qubits), Loading(gates=gates))


def test_progress_counts_windows(watching):
    calls = []
    with watching("Fitting loaders", lambda *call: calls.append(call)):
        load(awkward_windows(3, 1)[:2], Loading())
    assert calls == [(1, 2), (2, 2)]


def test_a_looser_tolerance_plans_for_fewer_gates():
    loose, tight = (two_qubit_gates(nominal_template(5, Loading(t))) for t in (2e-2, 1e-6))
    assert 0 < loose < tight <= 14


def test_a_window_that_is_no_unit_vector_is_refused():
    with pytest.raises(InputError, match="row 1 have length 2"):
        load(np.array([[1.0, 0, 0, 0], [1, 1, 1, 1]]), Loading())


@pytest.mark.parametrize("qubits", [3, 5])
def test_blocks_of_windows_get_the_angles_of_a_search_for_each(qubits, monkeypatch):
    windows = np.tile(awkward_windows(qubits, 1), (2, 1))

    def loaded(setting, value):
        clear_cache()
        monkeypatch.setattr(f"qkforecast.circuits.loaders.search.{setting}", value)
        groups = load(windows, Loading())
        return [(rows.tolist(), circuits.values.tobytes()) for rows, circuits, _ in groups]

    assert loaded("_BLOCK_WINDOWS", 4) == loaded("_MAX_BLOCK_SAMPLES", 0)
