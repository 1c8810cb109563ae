import json
import pickle

import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from reservoirpy.nodes import NVAR, Reservoir
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact
from qkforecast.backends.resolve import resolve_backend
from qkforecast.data.series import Series
from qkforecast.data.splits import DataSpec, make_split
from qkforecast.errors import InputError
from qkforecast.models import readout
from qkforecast.models.baselines import LinearForecaster, NextGenerationReservoir
from qkforecast.models.catalog import CATALOG, build_model, fit_predict
from qkforecast.models.echo_state import EchoStateNetwork, _weights
from qkforecast.models.metrics import r2
from qkforecast.models.options import ModelOptions
from qkforecast.models.quantum_reservoir import QuantumReservoir
from qkforecast.models.series import SeriesForecaster

pytestmark = pytest.mark.filterwarnings("error")

NAMES = [name for name in CATALOG if name not in ("auto", "qpinn")]
SPEC = DataSpec(window=8, horizons=(1, 3))


def waves(holes=()):
    time = np.arange(160)
    values = np.column_stack([np.sin(0.5 * time) + 5, np.cos(0.31 * time)])
    values += 0.02 * np.random.default_rng(0).normal(size=values.shape)
    values[list(holes), 0] = np.nan
    return values


def split_of(values, spec=SPEC):
    return make_split(spec, 0, Series(values, ("a", "b")))


def mean_r2(name, horizons, seeds, backend="exact", shots=1024):
    scores = []
    for seed in seeds:
        split = make_split(DataSpec(horizons=horizons), seed)
        runner = resolve_backend(backend, seed=seed, shots=shots)
        predicted = fit_predict(name, split, backend=runner, seed=seed).predictions
        scores.append([r2(split.test.targets[:, h], predicted[:, h]) for h in range(len(horizons))])
    return np.mean(scores, axis=0)


@pytest.mark.parametrize("name", NAMES)
def test_no_model_sees_the_future(name):
    values = waves(holes=[0, 40, 41, 130])
    split = split_of(values)
    fit = fit_predict(name, split)
    assert fit.predictions.shape == split.test.targets.shape
    assert np.isfinite(fit.predictions).all()
    json.dumps(fit.settings, allow_nan=False)

    unseen = split.train.ends[-1] + max(split.horizons) + 1
    changed = values.copy()
    changed[unseen:] *= -3
    assert fit_predict(name, split_of(changed)).settings == fit.settings
    changed = values.copy()
    changed[split.test.ends[4] + 1 :] *= -3
    later = fit_predict(name, split_of(changed)).predictions
    np.testing.assert_allclose(later[:5], fit.predictions[:5], atol=1e-7)
    assert not np.allclose(later[5:], fit.predictions[5:])


@pytest.mark.parametrize("name", NAMES)
def test_every_model_is_an_estimator_on_windows(name):
    split = split_of(waves())
    model = clone(build_model(name, gap=split.gap))
    if isinstance(model, SeriesForecaster):
        with pytest.raises(InputError, match="horizons"):
            model.fit(split.train.inputs, split.train.targets)
        model.set_params(horizons=split.horizons)
    model.fit(split.train.inputs, split.train.targets)
    predicted = pickle.loads(pickle.dumps(model)).predict(split.test.inputs)
    if name == "persistence":
        np.testing.assert_array_equal(predicted[:, 1], split.test.inputs[:, :, -1])
    elif name.startswith(("aerot", "amplitude")) or isinstance(model, SeriesForecaster):
        assert np.isfinite(predicted).all()
    else:
        assert r2(split.test.targets[:, 1], predicted[:, 1]) > 0.95


@pytest.mark.parametrize("name", ["esn", "ngrc"])
@pytest.mark.parametrize("fill", ["linear", "previous"])
def test_history_models_work_where_every_window_was_filled(name, fill):
    split = split_of(waves(holes=range(3, 160, 7)), SPEC.model_copy(update={"fill": fill}))
    assert r2(split.test.targets[:, 1], fit_predict(name, split).predictions[:, 1]) > 0.9


def test_aerot_crosses_rbf_and_joint_beats_both():
    aerot, rbf, joint = (mean_r2(name, (2, 10), range(40)) for name in ("aerot", "rbf", "joint"))
    assert aerot[0] < rbf[0]
    assert aerot[1] - rbf[1] == pytest.approx(0.137, abs=0.05)
    assert joint[1] > 0.97


@pytest.mark.parametrize(("name", "seed"), [("recency", 7), ("joint", 9)])
def test_a_window_unlike_any_in_training_does_not_run_away(name, seed):
    split = make_split(DataSpec(columns=("z",), horizons=(10,)), seed)
    fit = fit_predict(name, split)
    reach = np.abs(split.train.targets).max()
    np.testing.assert_array_equal(fit.estimator.predict(split.test.inputs), fit.predictions)
    assert (
        np.abs(fit.estimator.set_params(bounds=False).predict(split.test.inputs)).max() > 4 * reach
    )
    assert np.abs(fit.predictions).max() < 1.25 * reach


@pytest.mark.parametrize("rate", [1 / 80, -1 / 80])
def test_the_bounds_let_a_forecast_follow_a_trend(rate):
    split = make_split(DataSpec(), 0, Series(np.exp(rate * np.arange(300))[:, None], ("a",)))
    fit = fit_predict("joint", split)
    assert np.abs(fit.predictions - split.train.targets.mean()).max() > 1
    unbounded = fit.estimator.set_params(bounds=False).predict(split.test.inputs)
    np.testing.assert_array_equal(fit.predictions, unbounded)


@pytest.mark.parametrize(("shots", "least"), [(1024, 0.90), (280, 0.88)])
def test_joint_survives_device_noise(shots, least):
    assert mean_r2("joint", (10,), range(5), "noisy:kingston", shots)[0] > least


@pytest.mark.parametrize("name", ["esn", "ngrc"])
def test_history_models_beat_the_papers_kernel(name):
    assert build_model(name).history
    assert mean_r2(name, (8,), [0])[0] > max(0.9, mean_r2("aerot", (8,), [0])[0])


@pytest.mark.parametrize("backend", ["shots", "noisy:kingston", "aer"])
def test_the_quantum_reservoir_runs_on_other_back_ends(backend):
    assert mean_r2("qrc", (2,), [0], backend)[0] > 0.9


def test_reservoir_features_are_the_probabilities_of_the_last_samples():
    windows = np.random.default_rng(0).normal(size=(2, 3, 8))
    model = QuantumReservoir()
    circuits = [model.feature_map(0.4).circuit(sample) for sample in windows[1].T[-5:]]
    expected = np.concatenate([Statevector(circuit).probabilities() for circuit in circuits])
    np.testing.assert_allclose(
        model.features(windows, scale=0.4, memory=5)[1], expected, atol=1e-12
    )


def test_the_reservoir_runs_only_its_chosen_circuits_on_a_paid_back_end():
    rows = []

    class Paid(Backend):
        spends = True
        overlaps = pair_circuit = None

        def measurements(self, request):
            rows.append(len(request.batch))
            return Exact().measurements(request)

    train = split_of(waves()).train
    model = QuantumReservoir(Paid()).fit(train.inputs, train.targets[:, 0])
    assert rows == [len(train) + model.settings_[0]["params"]["memory"] - 1]


def test_ngrc_features_equal_reservoirpys():
    series = np.random.default_rng(0).normal(size=(8, 2))
    expected = NVAR(delay=2, order=2, strides=4).run(series)[-1]
    found = NextGenerationReservoir().features(series.T[None], delays=2, spacing=4, order=2)[0]
    np.testing.assert_allclose(np.sort(found), np.sort(expected))


def test_the_echo_state_network_forgets_what_it_skips():
    values = np.random.default_rng(0).normal(size=(900, 1))
    model, ends = EchoStateNetwork(50), np.arange(len(values) - 1)
    model.fit_series(values, ends, values[ends - 1, None])
    sparse = model.predict_series(values, ends[[300, 800]])
    np.testing.assert_allclose(sparse, model.predict_series(values, ends)[[300, 800]], atol=1e-4)
    np.testing.assert_allclose(model.predict(values[None, 601:801, 0]), sparse[1:])
    np.testing.assert_allclose(sparse[:, 0], values[[299, 799]], atol=0.05)


def test_the_echo_states_equal_reservoirpys():
    series = np.random.default_rng(0).normal(size=(12, 2))
    recurrent, inputs, bias = _weights(50, 2, 0)
    states = Reservoir(W=0.9 * recurrent, Win=0.6 * inputs, bias=bias, lr=0.3).run(series)
    found = EchoStateNetwork(50).features(series.T[None], leak=0.3, radius=0.9, input_scale=0.6)
    np.testing.assert_allclose(found[0], np.r_[states[-1], series[-1]], atol=1e-12)


@pytest.mark.parametrize("count", [14, 3_500])
def test_linear_recovers_an_affine_rule_in_any_units(count, monkeypatch):
    monkeypatch.setattr(readout, "CHUNK_ROWS", 1_000)
    X = 1e4 + 50 * np.random.default_rng(0).normal(size=(count, 8))
    y = X @ np.arange(8) + 7
    expected = LinearRegression().fit(X, y).predict(X[::-1] + 1)
    np.testing.assert_allclose(LinearForecaster().fit(X, y).predict(X[::-1] + 1), expected, 1e-7)


@pytest.mark.parametrize("name", ["seasonal", "drift", "theta", "ets", "damped"])
def test_a_series_method_continues_a_season_in_a_comparison(name):
    values = 10 + np.sin(np.pi * np.arange(200) / 6) ** 3
    split = make_split(DataSpec(horizons=(5, 2)), 0, Series(values[:, None], ("a",)))
    np.testing.assert_allclose(fit_predict(name, split).predictions, split.test.targets, atol=0.02)


def test_options_reach_the_model():
    options = ModelOptions(mitigation="none", loader_gates=3, landmarks=20)
    model = build_model("joint", backend="shots", options=options, gap=4)
    assert (model.gap, model.landmarks, model.kernel.mitigation) == (4, 20, "none")
    assert (model.kernel.backend, model.kernel.feature_map.loader_gates) == ("shots", 3)


def test_unknown_names():
    with pytest.raises(InputError, match="Did you mean 'aerot'"):
        build_model("aerott")
    with pytest.raises(InputError, match="forecasts no data"):
        build_model("qpinn")
