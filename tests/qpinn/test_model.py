import pickle

import numpy as np
import pytest
from qiskit.quantum_info import Pauli, Statevector
from scipy.integrate import solve_ivp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks, get_tags

from qkforecast.backends.exact import Shots
from qkforecast.backends.noisy import Noisy
from qkforecast.data.systems import System, get_system
from qkforecast.errors import InputError, RunError
from qkforecast.qpinn.model import QPINN
from qkforecast.qpinn.reference import solve

pytestmark = pytest.mark.filterwarnings("error")

TIMES = np.linspace(0, 3, 301)
SPRING = System("spring", lambda u: [u[1], -u[0]], [1, 0], dt=0.1)
QUICK = {"system": SPRING, "layers": 5, "stages": 3, "points": 36, "steps": 25}


def lorenz(_, u):
    x, y, z = u
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]


def replay(circuit):
    state, centre, scale = Statevector(circuit), *map(circuit.metadata.get, ("centre", "scale"))
    z = [state.expectation_value(Pauli("Z"), [qubit]).real for qubit in range(len(scale))]
    return centre + np.multiply(scale, z)


@pytest.fixture(scope="module")
def default():
    return QPINN(initial_state=(1, 1, 1), t_max=3.0, random_state=0).fit()


@pytest.fixture(scope="module")
def spring():
    return QPINN(**QUICK).fit()


def test_default_solves_lorenz_with_one_circuit(default):
    truth = solve_ivp(lorenz, (0, 3), [1, 1, 1], t_eval=TIMES, rtol=1e-11, atol=1e-11).y.T
    mse = ((default.predict(TIMES) - truth) ** 2).mean()
    assert mse < 2e-9
    assert default.assessment_.mse == pytest.approx(mse, rel=0.2)
    assert len(default.curve_.pieces) == 1


def test_qiskit_replays_the_trajectory(default):
    times = [0, 0.37, 3]
    replayed = [replay(default.circuit(t)) for t in times]
    np.testing.assert_allclose(replayed, default.predict(times), atol=1e-10)


@pytest.mark.parametrize("times", [[3.001], [-0.1], [np.nan], [[0, 1], [1, 2]], "soon"])
def test_times_outside_the_span_are_refused(spring, times):
    for method in (spring.predict, spring.measure, spring.circuit):
        with pytest.raises(InputError):
            method(times)


def test_a_users_system_is_solved(spring):
    exact = np.column_stack([np.cos(TIMES), -np.sin(TIMES)])
    np.testing.assert_allclose(spring.predict(TIMES), exact, atol=1e-3)
    assert spring.predict([]).shape == (0, 2)


def test_units_do_not_matter(spring):
    slow = System("slow", lambda u: [1e-9 * u[1], -1e3 * u[0]], [1e-6, 0], dt=100)
    model = QPINN(**{**QUICK, "system": slow}, t_max=3000).fit()
    np.testing.assert_allclose(
        model.predict(1000 * TIMES) * [1e6, 1], spring.predict(TIMES), atol=1e-3
    )


@pytest.mark.parametrize(
    "settings", [{}, {"t_max": 12, "max_pieces": 8, "layers": 3}, {"stages": 0, "steps": 5}]
)
def test_nothing_that_is_trained_comes_from_the_solver(monkeypatch, settings):
    settings = {**QUICK, **settings, "require_solution": False}
    honest = QPINN(**settings).fit()
    other = System("other", lambda u: [3 * u[1], -7 * u[0]], [5, 1], dt=0.1)
    monkeypatch.setattr(
        "qkforecast.qpinn.problem.solve", lambda _, __, end: solve(other, [5, 1], end)
    )
    misled = QPINN(**settings).fit()
    assert [p.to_dict() for p in misled.curve_.pieces] == [
        p.to_dict() for p in honest.curve_.pieces
    ]
    assert misled.assessment_.mse > 10 > honest.assessment_.mse


def test_ranges_hold_the_trajectory_with_little_to_spare(default):
    (piece,), truth = default.curve_.pieces, default.problem_.reference(TIMES)
    reach = np.abs(truth - piece.centre).max(axis=0) / piece.scale
    assert 0.6 < reach.min() <= reach.max() < 1


def test_a_variable_that_wakes_late_gets_a_range():
    late = System("late", lambda t, u: [-u[0], 50 * max(t - 1, 0) ** 4], [1, 0], dt=0.1)
    model = QPINN(system=late, t_max=2, layers=10, stages=4, points=64).fit()
    assert model.predict([2])[0] == pytest.approx([np.exp(-2), 10], abs=2e-3)


def test_cutting_does_not_stall():
    model = QPINN(t_max=0.7, layers=3, max_pieces=64).fit()
    assert 1 < len(model.curve_.pieces) < 12


def test_too_few_pieces_are_spread_over_the_span():
    model = QPINN(**{**QUICK, "layers": 1}, t_max=60, max_pieces=5, require_solution=False).fit()
    lengths = [piece.end - piece.start for piece in model.curve_.pieces]
    assert model.curve_.end == 60 and max(lengths) < 3 * min(lengths)


def test_a_long_span_is_cut_into_pieces():
    model = QPINN(**{**QUICK, "layers": 4}, t_max=45, max_pieces=20, tolerance=0.02).fit()
    times = np.linspace(0, 45, 400)
    assert len(model.curve_.pieces) > 1
    np.testing.assert_allclose(model.predict(times)[:, 0], np.cos(times), atol=0.02)
    np.testing.assert_allclose(model.measure(times).value, model.predict(times), atol=1e-12)
    np.testing.assert_allclose(replay(model.circuit(44)), model.predict(44)[0], atol=1e-12)


def test_training_stops_at_the_first_piece_that_is_wrong():
    model = QPINN(**{**QUICK, "layers": 4}, t_max=45, max_pieces=20, tolerance=1e-9)
    with pytest.raises(RunError, match="Training stopped at"):
        model.fit()
    with pytest.raises(InputError, match="outside"):
        model.set_params(require_solution=False).predict([44])


def test_a_start_at_a_fixed_point_is_no_collapse():
    model = QPINN((0, 0, 0), 0.5, layers=3, stages=2, points=20, steps=10).fit()
    assert np.abs(model.predict([0, 0.5])).max() < 1e-5


def test_collapse_is_named():
    found = QPINN(preset="paper", optimizer="lm", random_state=12).fit().assessment_
    assert (found.status, found.loss < 20, found.mse > 250) == ("collapsed", True, True)
    assert "(0, 0, 0)" in found.verdict


def test_an_overfit_is_never_handed_out():
    model = QPINN(layers=14, points=45)
    with pytest.raises(RunError, match="between them"):
        model.fit()
    assert model.assessment_.status == "overfitted"
    with pytest.raises(RunError, match="Not a solution"):
        model.predict([1.0])
    assert model.set_params(require_solution=False).predict([1.0]).shape == (1, 3)


def test_a_small_residual_with_too_large_an_error_is_drift():
    model = QPINN(
        **{**QUICK, "layers": 8, "points": 90}, tolerance=1e-9, require_solution=False
    ).fit()
    assert model.assessment_.status == "drifted"


@pytest.mark.parametrize(
    ("optimizer", "steps", "evaluations"),
    [
        ("finite-difference", 2, 92),
        ("parameter-shift", 2, 182),
        ("layerwise", 6, 96),
        ("spsa", 2, 14),
    ],
)
def test_evaluation_counts(optimizer, steps, evaluations):
    model = QPINN(preset="paper", optimizer=optimizer, steps=2).fit()
    assert (model.steps_, model.evaluations_) == (steps, evaluations)


def test_the_three_gradients_take_the_same_steps():
    names = ("adam", "finite-difference", "parameter-shift")
    losses = [QPINN(preset="paper", optimizer=n, steps=10).fit().assessment_.loss for n in names]
    assert losses[0] < 24_500
    np.testing.assert_allclose(losses, losses[0], rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        QUICK,
        {"preset": "paper", "optimizer": "spsa", "steps": 30, "backend": "shots", "points": 5},
        {"preset": "paper", "optimizer": "layer-wise", "steps": 7},
    ],
)
def test_an_interrupted_run_resumes_to_the_same_numbers(settings, tmp_path, watching):
    def steps_of(model, stop_after=None):
        steps = []

        def count(*_):
            steps.append(1)
            if len(steps) == stop_after:
                raise KeyboardInterrupt

        with watching("Training", count):
            model.fit()
        return len(steps)

    whole, model = QPINN(**settings), QPINN(**settings, checkpoint=tmp_path)
    assert steps_of(whole) == whole.steps_
    with pytest.raises(KeyboardInterrupt):
        steps_of(model, stop_after=whole.steps_ - 1)
    assert 0 < steps_of(model) < whole.steps_
    assert model.summary() == whole.summary()
    assert steps_of(again := clone(model)) == 0
    assert again.summary() == whole.summary()
    other = model.set_params(random_state=1, require_solution=False).fit()
    assert other.assessment_.loss != whole.assessment_.loss


@pytest.mark.parametrize("backend", ["shots", "aer"])
def test_error_bars_cover_the_shot_noise(spring, backend):
    times = np.linspace(0, 3, 60)
    value, stderr = spring.measure(times, backend)
    assert ((value - spring.predict(times)) / stderr).std() == pytest.approx(1, abs=0.25)


def test_mitigation_reduces_a_devices_bias(spring):
    times, device = TIMES[::30], Noisy("kingston", shots=None)
    raw, read, extrapolated = (
        np.abs(spring.measure(times, device, mitigation).value - spring.predict(times)).mean()
        for mitigation in ("none", "readout", "readout+zne")
    )
    assert raw > read > extrapolated


@pytest.mark.parametrize(
    ("optimizer", "backend"), [("spsa", "noisy:kingston"), ("parameter-shift", "shots")]
)
def test_training_descends_under_shots_and_noise(optimizer, backend):
    settings = {"preset": "paper", "optimizer": optimizer, "steps": 20, "layers": 2, "points": 8}
    noisy, exact = (QPINN(**settings, backend=name).fit().history_ for name in (backend, "exact"))
    gains = [history[0, 1] - history[-1, 1] for history in (noisy, exact)]
    assert gains[0] != gains[1]
    assert gains[0] > 0.7 * gains[1] > 0


class Costly(Shots):
    spends = True

    def measurements(self, request):
        raise AssertionError("spent")


def test_nothing_is_spent_unasked():
    model = QPINN(**QUICK, backend=Costly()).fit()
    model.predict([1.0])
    with pytest.raises(AssertionError, match="spent"):
        model.measure([1.0])
    with pytest.raises(InputError, match="spends"):
        QPINN(preset="paper", optimizer="spsa", backend=Costly()).fit()


def test_estimator_conventions(default):
    restored = pickle.loads(pickle.dumps(default))
    np.testing.assert_array_equal(restored.predict([1.0]), default.predict([1.0]))
    assert restored.problem_.reference([0.0]).tolist() == [[1, 1, 1]]
    with pytest.raises(NotFittedError):
        clone(default).predict([1.0])


def test_a_clone_trains_alike():
    model = QPINN(system=get_system("lorenz63"), preset="paper", steps=1)
    assert clone(model).fit().summary() == model.fit().summary()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"initial_state": (1, 1)}, "3 variables"),
        ({"initial_state": (1, 1, np.inf)}, "finite"),
        ({"t_max": 0}, "t_max"),
        ({"system": "ks"}, "at most 12"),
        ({"system": System("burst", lambda u: u**2, [1], dt=0.1)}, "past t = 1"),
        ({"preset": "papers"}, "Did you mean 'paper'"),
        ({"optimizer": "sgd"}, "Unknown optimizer"),
        ({"optimizer": "spsa", "stages": 5}, "need the optimizer"),
        ({"optimizer": "finite-difference", "backend": "shots"}, "shot noise"),
        ({"stages": 0, "max_pieces": 2}, "only training in stages"),
        ({"qubits": 2}, "qubits"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        QPINN(**settings).fit()


def test_progress_expects_about_the_work_that_it_takes(watching):
    seen = []
    with watching("Training", lambda *place: seen.append(place)):
        model = QPINN(random_state=1).fit()
    done, total = np.transpose(seen)
    assert len(done) == model.steps_
    assert (np.diff(done) > 0).all() and (done <= total).all()
    assert 0.7 < total[0] / done[-1] < 1.4


def test_training_that_cannot_fit_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr("qkforecast.memory.total_memory", lambda: 2**30)
    with pytest.raises(InputError, match=r"4,700 weights on 12 qubits at 2,000 points .* fewer"):
        QPINN(qubits=12, layers=100).fit()


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimators_unfitted",
        "check_mixin_order",
    ],
)
def test_scikit_learns_checks_that_need_no_table_of_features(check):
    assert not get_tags(QPINN()).input_tags.two_d_array
    getattr(estimator_checks, check)("QPINN", QPINN())


def test_fit_keeps_scikit_learns_conventions():
    model = QPINN(**QUICK, initial_state=[1.0, 0.0])
    before, parameters = set(vars(model)), model.get_params()
    assert model.fit() is model
    assert all(value is parameters[name] for name, value in model.get_params().items())
    assert model.initial_state == [1.0, 0.0]
    assert all(name.endswith("_") or name.startswith("_") for name in set(vars(model)) - before)
    assert set(vars(clone(model))) == before
    np.testing.assert_array_equal(model.predict(TIMES), model.fit().predict(TIMES))
