import json
import pickle
import tracemalloc
from itertools import product
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import zz_feature_map
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, RationalQuadratic
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from qkforecast.backends.exact import Exact, Shots
from qkforecast.backends.noisy import Noisy
from qkforecast.circuits.aerot import AeRot, AmplitudeMap
from qkforecast.circuits.circuit_map import CircuitMap
from qkforecast.circuits.joint import JointAeRot
from qkforecast.data.splits import DataSpec, make_split
from qkforecast.errors import InputError
from qkforecast.kernels.fidelity import FidelityKernel
from qkforecast.kernels.recency import RecencyKernel
from qkforecast.models import expansion
from qkforecast.models.centres import DEFAULT_LANDMARKS
from qkforecast.models.forecaster import KernelForecaster

pytestmark = pytest.mark.filterwarnings("error")


class PaidBackend(Exact):
    """Exact answers, with a record of what was asked."""

    spends = True
    requests: ClassVar[list] = []

    def overlaps(self, request):
        self.requests.append(request)
        return super().overlaps(request)


@pytest.fixture
def paid():
    PaidBackend.requests.clear()
    return FidelityKernel(AeRot(), PaidBackend()), PaidBackend.requests


@pytest.fixture(scope="module")
def lorenz():
    split = make_split(DataSpec(horizons=(2, 8, 10)), 1000)
    return split.train.inputs, split.train.targets, split.test.inputs


def smooth(count, channels=1, samples=4, seed=0):
    X = np.random.default_rng(seed).normal(size=(count, channels, samples))
    return X, np.sin(X[:, -1, -1]) + 0.5 * X[:, -1, 0]


def test_the_search_equals_the_protocol_written_with_kernel_ridge(lorenz):
    X, y, new = lorenz
    lengths, alphas = [2.0, 5.0, 12.0], [1e-4, 1e-2, 1.0]

    def gram(length, weights, left):
        return sum(w * RBF(length)(left[:, c], X[:, c]) for c, w in enumerate(weights))

    def error(targets, length, weights, alpha):
        matrix, total = gram(length, weights, X), 0.0
        for train, held in KFold(5).split(X):
            model = KernelRidge(alpha, kernel="precomputed")
            model.fit(matrix[np.ix_(train, train)], targets[train])
            total += ((model.predict(matrix[np.ix_(held, train)]) - targets[held]) ** 2).sum()
        return total

    model = KernelForecaster(
        RBF(), grid={"length_scale": lengths}, alphas=alphas, fit_intercept=False, bounds=False
    ).fit(X, y)
    quarters = [np.array(w) / 4 for w in product(range(5), repeat=3) if sum(w) == 4]
    for horizon, found in enumerate(model.settings_):
        targets = y[:, horizon]
        length, _ = min(
            product(lengths, alphas), key=lambda p: error(targets, p[0], [1 / 3] * 3, p[1])
        )
        weights, alpha = min(product(quarters, alphas), key=lambda p: error(targets, length, *p))
        assert found["params"] == {"length_scale": length}
        assert (found["weights"], found["alpha"]) == (list(weights), alpha)
        total = ((targets - targets.mean(axis=0)) ** 2).sum()
        assert found["cv_r2"] == pytest.approx(1 - error(targets, length, weights, alpha) / total)
        oracle = KernelRidge(alpha, kernel="precomputed").fit(gram(length, weights, X), targets)
        expected = oracle.predict(gram(length, weights, new))
        np.testing.assert_allclose(model.predict(new)[:, horizon], expected, atol=1e-8)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 3)])
@pytest.mark.parametrize("flat", [True, False])
def test_predictions_have_the_shape_of_the_targets(shape, flat):
    X, _ = smooth(20, 1 if flat else 2)
    X = X[:, 0] if flat else X
    y = np.random.default_rng(1).normal(size=(20, *shape))
    model = KernelForecaster(RBF()).fit(X, y)
    assert model.predict(X[:3]).shape == (3, *shape)
    assert model.score(X, y) <= 1


@pytest.mark.parametrize(
    "kernel", [RBF(3.0, "fixed"), 2 * RBF(3.0, "fixed"), DotProduct(), laplacian_kernel]
)
def test_other_kernels_are_used_as_given(kernel):
    X, y = smooth(40)
    X = X[:, 0]
    model = KernelForecaster(kernel, alphas=[0.1], bounds=False).fit(X, y)
    oracle = KernelRidge(0.1, kernel="precomputed").fit(kernel(X), y - y.mean())
    np.testing.assert_allclose(model.predict(-X), oracle.predict(kernel(-X, X)) + y.mean())


@pytest.mark.parametrize(
    "kernel", [RBF(), Matern(nu=2.5), RecencyKernel(), FidelityKernel(JointAeRot())]
)
def test_the_units_of_the_data_do_not_matter(kernel):
    X, y = smooth(100, 2)
    units = np.array([[1e-3], [250.0]])
    model = KernelForecaster(kernel).fit((X[:80] + 9) * units, 1e4 + y[:80])
    assert model.score((X[80:] + 9) * units, 1e4 + y[80:]) > 0.85


@pytest.mark.parametrize("family", [AeRot, AmplitudeMap, JointAeRot])
@pytest.mark.parametrize("offset", [0.5, 0.95, 10, 1e9])
def test_an_offset_does_not_hurt_a_quantum_kernel(lorenz, family, offset):
    split = make_split(DataSpec(horizons=(2,), columns=("x",)))
    X, y, new, truth = (
        split.train.inputs,
        split.train.targets,
        split.test.inputs,
        split.test.targets,
    )
    model = KernelForecaster(FidelityKernel(family()))
    centred = model.fit(X, y).score(new, truth)
    assert model.fit(X + offset, y + offset).score(new + offset, truth + offset) > centred - 0.03


def test_a_bare_circuit_is_tuned_like_a_circuit_map(lorenz):
    X, y, new = lorenz[0][:, :, -4:], lorenz[1], lorenz[2][:, :, -4:]
    circuit = zz_feature_map(4)
    bare, wrapped = (KernelForecaster(FidelityKernel(c)) for c in (circuit, CircuitMap(circuit)))
    np.testing.assert_array_equal(bare.fit(X, y).predict(new), wrapped.fit(X, y).predict(new))
    assert bare.settings_[0]["params"]["feature_map__scale"] < 1
    assert bare.kernel.feature_map is circuit


def test_scales_outside_an_angles_domain_are_not_tried():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x").arccos(), 0)
    X, y = smooth(60, samples=1)
    model = KernelForecaster(FidelityKernel(circuit)).fit(X, y)
    assert model.settings_[0]["params"]["feature_map__scale"] * np.abs(X).max() <= 1
    with pytest.raises(InputError, match="domain"):
        model.set_params(grid={"feature_map__scale": [2.0, 3.0]}).fit(X, y)


@pytest.mark.parametrize("units", [1, 1e-4, -300])
def test_forecasts_are_bounded_in_any_units(units):
    split = make_split(DataSpec(horizons=(10,), columns=("z",), test=100), 7)
    X, y, new = split.train.inputs, units * split.train.targets, split.test.inputs
    model = KernelForecaster(FidelityKernel(JointAeRot())).set_params(kernel__power=1)
    assert np.abs(model.fit(X, y).predict(new)).max() < 1.25 * np.abs(y).max()
    assert np.abs(model.set_params(bounds=False).predict(new)).max() > 10 * np.abs(y).max()


def test_the_bounds_follow_a_trend_in_one_of_several_channels():
    X = np.random.default_rng(0).normal(size=(120, 3, 4))
    X[:, 1] = np.arange(120)[:, None] + np.arange(4)
    y = 5 - 0.01 * (X[:, 1, -1] + 2)
    model = KernelForecaster(DotProduct()).fit(X[:60], y[:60])
    np.testing.assert_allclose(model.predict(X[60:]), y[60:], atol=1e-3)


@pytest.mark.parametrize("landmarks", [None, 30])
def test_the_stated_requests_count_the_circuits_that_run(lorenz, paid, landmarks):
    (X, y, new), (kernel, ran) = lorenz, paid
    model = KernelForecaster(kernel, landmarks=landmarks)
    stated = model.requests(X, y, new)
    assert not ran
    model.fit(X, y).predict(new)
    assert sum(one.row_count() for one in stated) == sum(one.row_count() for one in ran)


@pytest.mark.parametrize("backend", ["exact", Shots(512)])
def test_clone_and_pickle_agree_and_the_kernel_is_untouched(lorenz, backend):
    X, y, new = lorenz
    kernel = FidelityKernel(AeRot(0.77), backend)
    model = KernelForecaster(kernel).fit(X, y)
    assert model.kernel is kernel and kernel.feature_map.scale == 0.77
    assert json.loads(json.dumps(model.settings_)) == model.settings_
    for twin in pickle.loads(pickle.dumps(model)), clone(model).fit(X, y):
        np.testing.assert_array_equal(twin.predict(new), model.predict(new))


def test_an_outer_grid_search_is_not_overridden_by_the_inner_one(lorenz):
    X, y, _ = lorenz
    model = KernelForecaster(FidelityKernel(AeRot()))
    outer = GridSearchCV(model, {"kernel__feature_map__scale": [0.01, 0.3]}, cv=3).fit(X, y[:, 1])
    assert outer.best_params_ == {"kernel__feature_map__scale": 0.3}
    assert np.ptp(outer.cv_results_["mean_test_score"]) > 0.3
    assert clone(outer.best_estimator_).fit(X, y).settings_[0]["params"] == {}
    assert cross_val_score(model, X, y, cv=3).min() > 0.3


def test_data_frames():
    X, y = smooth(40)
    frame = pd.DataFrame(X[:, 0], columns=list("abcd"))
    model = KernelForecaster(RBF()).fit(frame, pd.Series(y))
    expected = KernelForecaster(RBF()).fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(frame), expected)
    np.testing.assert_allclose(model.predict(X[:, 0]), expected)
    with pytest.raises(ValueError, match="order"):
        model.predict(frame[list("dcba")])


def test_only_channels_with_weight_are_measured_and_each_only_once(lorenz, paid):
    (X, y, new), (kernel, requests) = lorenz, paid
    model = KernelForecaster(kernel).fit(X, y)
    needed = {
        (one["params"]["feature_map__scale"], channel)
        for one in model.settings_
        for channel in np.flatnonzero(one["weights"])
    }
    expected = {AeRot(scale).encode(X[:, channel]).digest for scale, channel in needed}
    assert sorted(request.left.digest for request in requests) == sorted(expected)
    model.predict(new)
    assert [request.shape for request in requests[len(needed) :]] == [(30, 80)] * len(needed)


def test_frozen_settings_measure_one_channel_and_each_pair_once(lorenz, paid):
    (X, y, _), (kernel, requests) = lorenz, paid
    settings = KernelForecaster(kernel, max_channels=1, share_settings=True, landmarks=30).tune(
        X, y
    )
    assert not requests
    model = KernelForecaster(kernel, settings=json.loads(json.dumps(settings)), landmarks=30)
    model.fit(X, y)
    assert [request.shape for request in requests] == [(30, 30), (50, 30)]
    for frozen, fitted in zip(settings, model.settings_, strict=True):
        assert (fitted["params"], fitted["weights"]) == (frozen["params"], frozen["weights"])


@pytest.mark.parametrize("copies", [1, 30])
def test_shared_settings_report_each_horizons_own_score(lorenz, copies):
    X, y = lorenz[0], np.tile(lorenz[1], copies)
    model = KernelForecaster(RBF(), share_settings=True)
    for tuned, fitted in zip(model.tune(X, y), model.fit(X, y).settings_, strict=True):
        assert tuned["alpha"] == fitted["alpha"]
        assert tuned["cv_r2"] == pytest.approx(fitted["cv_r2"])


@pytest.mark.parametrize("mitigation", ["default", "none"])
def test_shot_noise_raises_alpha(lorenz, mitigation):
    X, y, _ = lorenz
    settings = KernelForecaster(FidelityKernel(JointAeRot())).tune(X, y)
    noisy = FidelityKernel(JointAeRot(), Shots(100), mitigation)
    fitted = KernelForecaster(noisy, settings=settings).fit(X, y).settings_
    assert settings[0]["alpha"] < 1e-3 < fitted[0]["alpha"]


def test_a_gap_stops_overlapping_windows_from_leaking():
    X = np.repeat(np.random.default_rng(0).normal(size=(20, 4)), 5, axis=0)[2:-3]
    y = np.repeat(np.random.default_rng(1).normal(size=20), 5)[2:-3]
    leaky, honest = (
        KernelForecaster(RBF(), folds=19, gap=gap).fit(X, y).settings_[0]["cv_r2"] for gap in (0, 4)
    )
    assert leaky > 0.9 and honest < 0.2


def test_landmarks_equal_nystroem_and_ridge(monkeypatch):
    monkeypatch.setattr(expansion, "_CHUNK_ENTRIES", 1)
    X, y = smooth(300)
    X = X[:, 0]
    model = KernelForecaster(RBF(1.0), grid={}, alphas=[0.01], landmarks=40, fit_intercept=False)
    model.fit(X, y)
    basis = Nystroem(gamma=0.5, n_components=40, random_state=0).fit(X[model.centres_])
    oracle = Ridge(0.01, fit_intercept=False).fit(basis.transform(X), y)
    np.testing.assert_allclose(model.predict(-X), oracle.predict(basis.transform(-X)), atol=1e-8)


def test_landmarks_can_be_named():
    X, y = smooth(60)
    counted = KernelForecaster(RBF(), landmarks=20).fit(X, y)
    named = KernelForecaster(RBF(), landmarks=counted.centres_[::-1]).fit(X, y)
    np.testing.assert_array_equal(named.predict(-X), counted.predict(-X))
    assert list(named.set_params(landmarks=[7, 2]).fit(X, y).centres_) == [2, 7]


def test_a_large_set_takes_landmarks_and_bounded_memory():
    X, y = smooth(12_000)
    tracemalloc.start()
    model = KernelForecaster(RecencyKernel(0.1, 1.0), grid={}).fit(X, y)
    score = model.score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(model.centres_) == DEFAULT_LANDMARKS
    assert score > 0.999
    assert peak < 8 * len(X) ** 2 / 5


def test_one_useful_channel_is_found_among_a_hundred():
    X, y = smooth(60, 100)
    weights = (
        KernelForecaster(RBF(), grid={"length_scale": [3.0]}).fit(X, y).settings_[0]["weights"]
    )
    assert weights[-1] == 1


@pytest.mark.parametrize(("limit", "used"), [(None, 12), (6, 6)])
def test_many_useful_channels_share_the_weight(limit, used):
    X, _ = smooth(120, 12, 1)
    model = KernelForecaster(DotProduct(), max_channels=limit).fit(X, X.sum(axis=(1, 2)))
    assert np.count_nonzero(model.settings_[0]["weights"]) == used


@pytest.mark.parametrize("landmarks", ["auto", 4])
@pytest.mark.parametrize("kernel", [RBF(), DotProduct(0.0, "fixed"), FidelityKernel(AeRot())])
def test_all_zero_windows_and_constant_targets(kernel, landmarks):
    model = KernelForecaster(kernel, landmarks=landmarks).fit(np.zeros((9, 4)), np.full(9, 3.0))
    np.testing.assert_allclose(model.predict(np.ones((2, 4))), 3.0)
    assert np.isfinite(model.settings_[0]["cv_r2"])


def test_the_recency_kernel_follows_its_formula():
    X, _ = smooth(7, 2)
    weights = np.array([0.125, 0.25, 0.5, 1]) / 1.875
    expected = rbf_kernel((X * np.sqrt(weights)).reshape(7, -1), gamma=0.3)
    np.testing.assert_allclose(RecencyKernel(0.3, 0.5)(X + 1e6), expected, atol=1e-8)
    np.testing.assert_allclose(RecencyKernel(2, 0)(X, -X), rbf_kernel(X[..., -1], -X[..., -1], 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "rbf"}, "scikit-learn kernel"),
        ({"grid": {"width": [1]}}, "does not take"),
        ({"grid": {"length_scale": 1.0}}, "list of values"),
        ({"alphas": [0.0]}, "above 0"),
        ({"folds": 1}, "folds is 1"),
        ({"gap": -1}, "gap is -1"),
        ({"landmarks": "all"}, "landmarks is 'all'"),
        ({"landmarks": [3, 20]}, "landmark is 20"),
        ({"landmarks": []}, "landmarks is"),
        ({"max_channels": 0}, "max_channels is 0"),
        ({"average": 0}, "average is 0"),
        ({"settings": [{}]}, "result of tune"),
        ({"settings": [{"params": {}, "weights": [0.5, 0.5]}]}, "Tune on data of this shape"),
        ({"kernel": lambda X, Y=None: -5 * rbf_kernel(X, Y)}, "not positive definite"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        KernelForecaster(**{"kernel": RBF(), **options}).fit(*smooth(20))


def test_bad_data():
    X, y = smooth(20)
    model = KernelForecaster(RBF()).fit(X, y)
    with pytest.raises(InputError, match=r"expecting 4 features.*\(1, 4\)"):
        model.predict(X[:, :, :3])
    holed = np.where(np.arange(20) == 7, np.nan, y)
    for bad_X, bad_y, message in [
        (X, holed, "NaN in row 7"),
        (X, y[:-1], "20 windows"),
        (y, y, "shape"),
        (X[:1], y[:1], "2 or more"),
        (X * 1e200, y, "Rescale"),
        (np.zeros((20, 1001, 1)), y, "limit is 1,000"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(bad_X, bad_y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(InputError, match="past the limit"):
        KernelForecaster(RBF(), landmarks=None).fit(*smooth(10_001))


@pytest.mark.parametrize("landmarks", [None, 30])
@pytest.mark.parametrize("kernel", [RecencyKernel(), RBF()])
def test_an_average_is_the_mean_of_the_best_settings_alone(lorenz, kernel, landmarks):
    X, y, new = lorenz
    model = KernelForecaster(kernel, average=3, landmarks=landmarks, bounds=False).fit(X, y)
    settings = json.loads(json.dumps(model.settings_))
    ranks = zip(*([{**one, "others": []}, *one["others"]] for one in settings), strict=True)
    alone = [clone(model).set_params(settings=rank).fit(X, y).predict(new) for rank in ranks]
    np.testing.assert_allclose(model.predict(new), np.mean(alone, axis=0), atol=1e-7)
    single = clone(model).set_params(average=1).fit(X, y)
    np.testing.assert_allclose(alone[0], single.predict(new), atol=1e-7)
    frozen = clone(single).set_params(settings=settings).fit(X, y)
    np.testing.assert_array_equal(frozen.predict(new), model.predict(new))


def test_the_runners_up_are_the_next_best_by_validation(lorenz):
    X, y, gammas = lorenz[0], lorenz[1][:, 2], [0.001, 0.1, 1.0, 30.0]
    scores = {
        gamma: KernelForecaster(RecencyKernel(gamma), grid={}).fit(X, y).settings_[0]["cv_r2"]
        for gamma in gammas
    }
    (found,) = KernelForecaster(RecencyKernel(), grid={"gamma": gammas}, average=9).tune(X, y)
    ranked = [one["params"]["gamma"] for one in (found, *found["others"])]
    assert ranked == sorted(gammas, key=scores.get, reverse=True)


@pytest.fixture
def ripples():
    """One qubit spans three functions of its angle, and none is this one."""
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x"), 0)
    X = np.random.default_rng(0).uniform(-2, 2, (100, 1))
    model = KernelForecaster(FidelityKernel(CircuitMap(circuit), PaidBackend()), bounds=False)
    PaidBackend.requests.clear()
    return model.set_params(kernel__feature_map__scale=1.0), X, np.sin(4 * X[:, 0])


@pytest.mark.parametrize("landmarks", [None, 40])
def test_a_power_is_found_with_no_further_circuit(ripples, landmarks):
    model, X, y = ripples
    plain = clone(model.set_params(landmarks=landmarks)).set_params(kernel__power=1)
    assert plain.fit(X, y).score(-X, -y) < 0.2
    before = [request.digest for request in PaidBackend.requests]
    assert model.fit(X, y).score(-X, -y) > 0.999
    assert [request.digest for request in PaidBackend.requests] == 2 * before
    assert model.settings_[0]["params"]["power"] > 1


@pytest.mark.parametrize("given", ["kernel", "grid", "settings"])
def test_a_given_power_is_kernel_ridge_on_the_raised_matrix(ripples, given):
    model, X, y = ripples
    change = {
        "kernel": {"kernel__power": 3},
        "grid": {"grid": {"power": [3]}},
        "settings": {"settings": [{"params": {"power": 3}, "weights": [1.0]}]},
    }[given]
    model.set_params(alphas=[0.1], fit_intercept=False, **change).fit(X, y)
    oracle = KernelRidge(0.1, kernel="precomputed").fit(np.cos((X - X.T) / 2) ** 6, y)
    np.testing.assert_allclose(model.predict(-X), oracle.predict(np.cos((X + X.T) / 2) ** 6))
    with pytest.raises(InputError, match=r"power is 1\.5"):
        model.set_params(grid={"power": [1.5]}, settings=None).fit(X, y)


def test_a_pinned_line_leaves_out_the_wider_circuits():
    X, _ = smooth(40, samples=16)
    line = Noisy().lines(JointAeRot().encode(X), pairs=True)[0]
    widths = []
    for backend in Noisy(shots=None), Noisy(shots=None, qubits=line):
        kernel = FidelityKernel(JointAeRot(qubits="auto"), backend)
        (best,) = KernelForecaster(kernel).fit(X, X[:, 0, 0] + X[:, 0, 5]).settings_
        widths.append(kernel.set_params(**best["params"]).encode(X).num_qubits)
    assert widths == [5, 4]


@pytest.mark.parametrize(
    ("kernel", "tuned"),
    [
        (RationalQuadratic(), ["length_scale"]),
        (2.0 * Matern() + DotProduct(), ["k1__k2__length_scale"]),
        (RBF(1.0, "fixed") * RBF(), ["k2__length_scale"]),
        (RBF() * RBF(), []),
        (RBF([1.0, 2.0]), []),
    ],
)
def test_one_free_length_of_any_scikit_learn_kernel_is_tuned(kernel, tuned):
    X = np.random.default_rng(0).normal(size=(60, 2))
    (found,) = KernelForecaster(kernel).tune(X, np.sin(X[:, 0]))
    assert list(found["params"]) == tuned


def test_a_plain_function_of_two_arrays_is_a_kernel():
    windows = np.random.default_rng(0).normal(size=(40, 1, 3))
    targets = windows[:, 0] @ [1.0, -2.0, 0.5]
    model = KernelForecaster(lambda X, Y: X @ Y.T, fit_intercept=False, bounds=False)
    assert model.fit(windows, targets).predict(windows) == pytest.approx(targets, abs=1e-3)
