from inspect import signature

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from qiskit import qpy
from qiskit.circuit.library import z_feature_map
from scipy import stats
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multioutput import MultiOutputRegressor
from sklearn.svm import SVR

from qkforecast import (
    AeRot,
    Exact,
    FidelityKernel,
    InputError,
    KernelForecaster,
    Shots,
    load_results,
    write_report,
)
from qkforecast.data.splits import DataSpec, make_split
from qkforecast.data.systems import System
from qkforecast.diagnostics.gram import gram_diagnostics
from qkforecast.diagnostics.instability import tail_instability
from qkforecast.models.catalog import fit_predict
from qkforecast.report.labels import model_name
from qkforecast.report.pages.kernel import mechanism, scores
from qkforecast.report.style import render
from qkforecast.studies.compare import compare
from qkforecast.studies.kernel_paper import benchmark
from tests import drawn
from tests.oracles import aerot_state

SMALL = {"seeds": 2, "window": 8, "train": 20, "test": 10, "horizons": [3], "jobs": 1}


@pytest.fixture(scope="module")
def paper():
    return benchmark(["aerot", "rbf"], seeds=4, horizons=[10, 2, 8], jobs=1)


def test_scores_and_paired_intervals_match_compare_and_scipy(paper):
    rows = compare(models=["aerot", "rbf"], backends=["exact"], seeds=4, horizons=[8], jobs=1).rows
    for row in rows:
        assert paper.score(row["model"], 8).mean == pytest.approx(row["r2"])
    own, rival = paper.r2["aerot"][:, 1], paper.r2["rbf"][:, 1]
    gap = paper.gap("aerot", "rbf", 8)
    assert (gap.low, gap.high) == pytest.approx(stats.ttest_rel(own, rival).confidence_interval())
    assert paper.win_rate("aerot", "rbf", 8) == np.mean(own > rival)
    assert (paper.crossover("aerot", "rbf"), paper.crossover("rbf", "rbf")) == (8, None)
    assert paper.times.tolist() == [0.05, 0.2, 0.25]


def test_the_mechanism_pairs_each_window_with_its_own_errors(paper):
    gain, example = paper.gain("aerot", "rbf", 8), paper.example(8)
    split = make_split(DataSpec(horizons=(2, 8, 10)), example.seed)
    forecasts = fit_predict("rbf", split).predictions
    errors = np.sqrt(((forecasts - split.test.targets)[:, 1] ** 2).mean(axis=1))
    assert gain.rival_errors[example.seed] == pytest.approx(errors)
    assert gain.instability[example.seed] == pytest.approx(tail_instability(split, 8))
    tails = split.test.inputs[:, :, -8:].mean(axis=2)
    assert paper.positions()[example.seed] == pytest.approx(tails, abs=1e-6)
    (window,) = np.flatnonzero(gain.instability[example.seed] == example.instability)
    assert example.instability >= np.quantile(gain.instability, 0.9)
    assert example.forecasts["rbf"] == pytest.approx(forecasts[window], abs=1e-6)


def test_diagnostics_are_those_of_the_tuned_and_fused_matrices(paper):
    train = make_split(DataSpec(horizons=(2, 8, 10)), 1).train
    channels = train.inputs.swapaxes(0, 1)

    def chosen(model, setting):
        return paper.chosen(model, setting)[1, 2]

    states = np.array([[aerot_state(x, chosen("aerot", "scale")) for x in c] for c in channels])
    quantum = np.abs(states.conj() @ states.swapaxes(1, 2)) ** 2
    classical = [rbf_kernel(c, gamma=0.5 / chosen("rbf", "length_scale") ** 2) for c in channels]
    expected = gram_diagnostics(
        np.tensordot(chosen("aerot", "weights"), quantum, 1),
        reference=np.tensordot(chosen("rbf", "weights"), classical, 1),
        targets=train.targets[:, 2],
        qubits=5,
        ridge=chosen("rbf", "alpha"),
    )
    found = paper.diagnostics("aerot", 10)
    assert {name: found[name][1] for name in expected} == pytest.approx(expected)


def test_the_horizon_figure_shows_scikit_learns_scores_and_scipys_intervals(paper):
    splits = [make_split(DataSpec(horizons=(2, 8, 10)), seed) for seed in range(4)]

    def r2(model, split):
        pairs = zip(
            *np.moveaxis([split.test.targets, fit_predict(model, split).predictions], 2, 1),
            strict=True,
        )
        return [r2_score(*pair, multioutput="variance_weighted") for pair in pairs]

    own, rival = (np.array([r2(model, split) for split in splits]) for model in paper.models)
    means, gaps, wins = scores.by_horizon(paper, ("aerot", "rbf")).axes
    for axes, label, values in (
        (means, "aerot", own),
        (means, "rbf", rival),
        (gaps, "rbf", own - rival),
        (wins, "rbf", own > rival),
    ):
        assert_allclose(
            drawn.line(axes, model_name(label)), [[0.05, 0.2, 0.25], values.mean(axis=0)]
        )
    assert_allclose(
        drawn.bars(gaps, "RBF kernel").T, stats.ttest_rel(own, rival).confidence_interval()
    )


def test_the_example_draws_the_truth_and_each_forecast_as_what_they_are(paper):
    example = paper.example(8)
    split = make_split(DataSpec(horizons=(2, 8, 10)), example.seed)
    window = np.abs(tail_instability(split, 8) - example.instability).argmin()
    forecasts = {model: fit_predict(model, split).predictions[window] for model in paper.models}
    for channel, axes in enumerate(mechanism.example_window(paper, 8).axes):
        past = [0.025 * np.arange(-31, 1), split.test.inputs[window, channel]]
        assert_allclose(drawn.line(axes, "Window"), past, atol=1e-6)
        shown = {model: drawn.line(axes, model_name(model)) for model in forecasts}
        shown["truth"] = drawn.line(axes, "True value")[:, 1:]
        for label, values in (forecasts | {"truth": split.test.targets[window]}).items():
            assert_allclose(shown[label], [[0.05, 0.2, 0.25], values[:, channel]], atol=1e-6)


def test_the_mechanisms_figures_show_each_windows_own_errors(paper):
    gain = paper.gain("aerot", "rbf", 8)
    own, rival, instability = (
        a.ravel() for a in (gain.errors, gain.rival_errors, gain.instability)
    )
    panels = mechanism.attractor_map(paper, "aerot", "rbf", 8).axes[:4]
    for axes, values in zip(panels, (own, rival, instability, own - rival), strict=True):
        assert_allclose(axes.collections[0].get_array(), values)
        assert_allclose(axes.collections[0].get_offsets(), paper.positions().reshape(-1, 3)[:, ::2])

    tenths = instability.argsort().reshape(10, -1)
    for axes, values in zip(
        mechanism.deciles(gain, "aerot").axes, (own - rival, own < rival), strict=True
    ):
        expected = [one[tenths].mean(axis=1) for one in (instability, values)]
        assert_allclose(drawn.line(axes, "AeRot"), expected)

    (axes,) = mechanism.tail_lengths(paper, "aerot", "rbf", (8,)).axes
    for model, errors in (("aerot", own), ("rbf", rival)):
        tail, correlation = drawn.line(axes, model_name(model))[:, 3]
        assert (tail, correlation) == pytest.approx((8, stats.pearsonr(instability, errors)[0]))


def test_a_users_objects_get_the_catalogs_protocol():
    models = ["aerot", "rbf", AeRot(), RBF(), Ridge(), z_feature_map(8, reps=1)]
    found = benchmark(models, **SMALL)
    assert found.r2["AeRot"] == pytest.approx(found.r2["aerot"])
    assert found.r2["RBF"] == pytest.approx(found.r2["rbf"])
    assert found.chosen("ZFeatureMap", "scale").shape == (2, 1)
    split = make_split(DataSpec(window=8, train=20, test=10, horizons=(3,)), 1)
    ridge = Ridge().fit(split.train.inputs.reshape(20, -1), split.train.targets[:, 0])
    forecast = ridge.predict(split.test.inputs.reshape(10, -1))
    expected = r2_score(split.test.targets[:, 0], forecast, multioutput="variance_weighted")
    assert found.r2["Ridge"][1, 0] == pytest.approx(expected)


def test_the_back_end_reaches_names_and_feature_maps(tmp_path):
    models = ["aerot", AeRot(), "rbf"]
    exact = benchmark(models, out=tmp_path, **SMALL)
    drawn = benchmark(models, backend=Shots(32), out=tmp_path, **SMALL)
    changed = [not np.array_equal(exact.r2[model], drawn.r2[model]) for model in exact.models]
    assert changed == [True, True, False]


def test_a_users_system_runs_and_draws_with_its_names_as_text():
    def field(u):
        return [u[1], (1 - u[0] ** 2) * u[1] - u[0]]

    system = System("van der Pol", field, [2, 0], 0.2, columns=["$\\x$", "v"], transient=50)
    found = benchmark({"$\\q$": AeRot(), "rbf": "rbf"}, system, **SMALL)
    assert found.score("rbf", 3).mean > 0.9
    for figure in (
        scores.by_horizon(found, found.models),
        mechanism.attractor_map(found, *found.models, 3),
        mechanism.tail_lengths(found, *found.models, (3,)),
        mechanism.example_window(found, 3),
    ):
        assert render(figure, dpi=30).startswith(b"\x89PNG")


def test_a_folder_resumes_but_not_past_a_change_in_the_users_code(tmp_path, watching):
    class Mine(AeRot):
        offset = 0.0

        def encode(self, windows):
            return super().encode(np.asarray(windows) + self.offset)

    def run():
        totals = []
        with watching("Tasks", lambda _, n: totals.append(n)):
            found = benchmark([Mine()], out=tmp_path, **SMALL)
        return found.r2["Mine"].tolist(), max(totals, default=0)

    first, computed = run()
    assert computed == 4
    assert run() == (first, 0)
    Mine.offset = 1.0
    second, computed = run()
    assert (second != first, computed) == (True, 2)


class Spending(Exact):
    spends = True

    def overlaps(self, request):
        raise AssertionError("It ran.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": "aerot"}, "give a list"),
        ({"models": ["areot"]}, "Did you mean 'aerot'"),
        ({"models": [AeRot]}, "is the class AeRot"),
        ({"models": [AeRot(), AeRot(1.0)]}, "label for each"),
        ({"models": [KernelForecaster(FidelityKernel(AeRot(), Spending()))]}, "QPU"),
        ({"backend": Spending()}, "QPU"),
        ({"system": "sunspots"}, "Unknown system"),
        ({"system": np.ones(500)}, "compare"),
        ({"seeds": 0}, "seeds"),
        ({"widow": 8}, "unknown key"),
        ({"window": 12}, "power of two"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        benchmark(**SMALL | arguments)


def test_a_question_that_the_results_cannot_answer_is_explained(paper):
    bare = benchmark(["linear", "rbf"], explain=False, **SMALL)
    for call, message in [
        (lambda: paper.score("aerot", 3), "give one of"),
        (lambda: paper.gain("aerot", "esn", 8), "Unknown model"),
        (lambda: paper.chosen("rbf", "scale"), "length_scale"),
        (lambda: bare.gain("linear", "rbf", 3), "explain=True"),
        (lambda: bare.diagnostics("rbf", 3), "not diagnosed"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_the_tail_sweep_stops_at_the_window():
    found = benchmark(["aerot", "rbf"], **SMALL)
    assert found.tails == (1, 2, 4, 8)
    assert found.sensitivities("aerot", "rbf", 3).shape == (4, 2)
    assert found.best_tail("aerot", "rbf", 3) in found.tails


def test_a_regressor_of_one_output_is_fitted_for_each():
    found = benchmark({"bare": SVR(), "wrapped": MultiOutputRegressor(SVR())}, **SMALL)
    assert found.r2["bare"] == pytest.approx(found.r2["wrapped"])


def test_files_are_models_and_a_circuit_sets_the_window(tmp_path):
    with (tmp_path / "ring.qpy").open("wb") as file:
        qpy.dump(z_feature_map(4, reps=1), file)
    (tmp_path / "mine.py").write_text("from qkforecast import AeRot\nmine = AeRot()\n")
    models = [tmp_path / "ring.qpy", z_feature_map(4, reps=1), f"{tmp_path}/mine.py:mine", "aerot"]
    found = benchmark(models, **SMALL | {"window": None})
    assert (found.window, found.pair) == (4, ("ring", "ZFeatureMap"))
    assert found.r2["ring"] == pytest.approx(found.r2["ZFeatureMap"])
    assert found.r2["mine"] == pytest.approx(found.r2["aerot"])


def test_the_signature_shows_the_options_of_a_system_and_not_those_of_a_file():
    names = set(signature(benchmark).parameters)
    assert names >= {"window", "horizons", "columns", "train", "observation_noise", "scheduler"}
    assert not names & {"data", "sheet", "fill"}


def test_a_folder_is_reported_as_far_as_it_got(tmp_path, watching):
    def stop(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), watching("Tasks", stop):
        benchmark(["aerot", "rbf"], out=tmp_path, **SMALL)
    assert "has not finished" in write_report(tmp_path).read_text()
    with pytest.raises(InputError, match="has not finished"):
        load_results(tmp_path).score("rbf", 3)

    found = benchmark(["aerot", "rbf"], out=tmp_path, **SMALL)
    assert found.reused == 2
    assert load_results(tmp_path).rows() == found.rows()
    means = [found.r2[model].mean() for model in ("aerot", "rbf")]
    assert pd.read_csv(tmp_path / "benchmark.csv")["r2"].tolist() == pytest.approx(means)
    page = write_report(tmp_path).read_text()
    assert page.count("<img") == 5
    for text in (page, repr(found)):
        assert f"{means[0] - means[1]:+.3f} ± " in text
        assert "aerot on exact" in text
