import numpy as np
import pytest
from qiskit.circuit.library import z_feature_map
from scipy import stats
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multioutput import MultiOutputRegressor
from sklearn.svm import SVR

from qkforecast import AeRot, Exact, FidelityKernel, InputError, KernelForecaster, Shots
from qkforecast.data.splits import DataSpec, make_split
from qkforecast.data.systems import System
from qkforecast.diagnostics.gram import gram_diagnostics
from qkforecast.diagnostics.instability import tail_instability
from qkforecast.models.catalog import fit_predict
from qkforecast.report.pages.kernel import mechanism, scores
from qkforecast.report.style import render
from qkforecast.studies.compare import compare
from qkforecast.studies.kernel_paper import benchmark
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


def test_a_users_objects_get_the_catalogs_protocol():
    models = ["aerot", "rbf", AeRot(), RBF(), Ridge(), z_feature_map(8, reps=1)]
    found = benchmark(models, **SMALL)
    assert found.r2["AeRot"] == pytest.approx(found.r2["aerot"])
    assert found.r2["RBF"] == pytest.approx(found.r2["rbf"])
    assert found.chosen("QuantumCircuit", "scale").shape == (2, 1)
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


def test_a_folder_resumes_but_not_past_a_change_in_the_users_code(tmp_path):
    class Mine(AeRot):
        offset = 0.0

        def encode(self, windows):
            return super().encode(np.asarray(windows) + self.offset)

    def run():
        totals = []
        found = benchmark([Mine()], out=tmp_path, progress=lambda _, n: totals.append(n), **SMALL)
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
        ({"models": [AeRot]}, "instance"),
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


def test_a_regressor_of_one_output_is_told_how_to_enter():
    with pytest.raises(InputError, match="MultiOutputRegressor"):
        benchmark([SVR()], **SMALL)
    assert benchmark({"svr": MultiOutputRegressor(SVR())}, **SMALL).score("svr", 3).mean > 0
