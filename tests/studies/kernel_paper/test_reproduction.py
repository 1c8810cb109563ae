from copy import deepcopy
from html import escape

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from qkforecast import reproduce_kernel, write_report
from qkforecast.report.labels import model_name
from qkforecast.report.sections import Findings
from qkforecast.studies.kernel_paper import design
from qkforecast.studies.kernel_paper.claims import judge
from qkforecast.studies.kernel_paper.findings import findings
from tests import drawn


@pytest.fixture(scope="module")
def study():
    return reproduce_kernel(2, jobs=1)


@pytest.fixture(scope="module")
def page(study):
    return study.evidence()


def claims_of(parts):
    return {claim.name: claim for claims in judge(parts).values() for claim in claims}


def with_lead(study, lead):
    """Every experiment on three seeds, with AeRot's R² that of every other model plus `lead`."""
    parts = deepcopy(study.parts)
    for part in parts.values():
        level = np.full((3, len(part.horizons)), 0.5)
        part.r2 = dict.fromkeys(part.models, level)
        part.r2["aerot"] = level + lead + [[-0.001], [0.0], [0.001]]
    return parts


def test_the_claims_give_the_differences_that_they_name(study):
    claims, five = claims_of(study.parts), study.parts["five qubits"].r2
    four, ablations = study.parts["four qubits"].r2, study.parts["ablations"].r2
    six_less_five = study.parts["6 qubits"].r2["aerot"] - study.parts["5 qubits"].r2["aerot"]
    gap, gain = five["aerot"] - five["rbf"], study.parts["five qubits"].gain("aerot", "rbf", 8)
    delta, instability = (gain.errors - gain.rival_errors).ravel(), gain.instability.ravel()
    expected = {
        **{f"AeRot − RBF in R² at {0.05 * (i + 1):.2f}": gap[:, i] for i in (0, 1, 2, 4, 8)},
        "Matérn − RBF in R² at 0.25": (five["matern"] - five["rbf"])[:, 4],
        "AeRot − Matérn in R² at 0.25": (five["aerot"] - five["matern"])[:, 4],
        "AeRot − RBF in R² at 0.25, 4 qubits": (four["aerot"] - four["rbf"])[:, 4],
        "Amplitude only − RBF": ablations["amplitude only"] - ablations["rbf"],
        "Interleaved − AeRot": ablations["interleaved"] - ablations["aerot"],
        "Window past a Lyapunov time − AeRot": six_less_five,
        "Share of stable windows": instability < 0,
        "Mean δ, unstable windows": delta[instability >= 0],
        "AeRot's win rate, top decile": delta[instability.argsort()[-6:]] < 0,
        "Correlation of tail instability and δ": stats.pearsonr(instability, delta)[0],
    }
    measured = {name: claims[name].measured for name in expected}
    assert measured == pytest.approx({k: np.mean(v) for k, v in expected.items()}, rel=5e-3)
    # As in the paper, RBF leads at first and AeRot later.
    assert measured["AeRot − RBF in R² at 0.05"] < 0 < measured["AeRot − RBF in R² at 0.25"]
    low, high = stats.ttest_1samp(gap[:, 8], 0).confidence_interval()
    assert f"it is {low:.3f} to {high:.3f}" in claims["AeRot − RBF in R² at 0.45"].note


@pytest.mark.parametrize(("lead", "standing"), [(0.137, "ahead"), (-0.137, "behind")])
def test_verdicts_and_findings_follow_the_scores(study, lead, standing):
    parts = with_lead(study, lead)
    claims, text = claims_of(parts), " ".join(findings(parts, 3))
    for name in ("AeRot − RBF in R² at 0.25", "AeRot − RBF in R² at 0.45", "Interleaved − AeRot"):
        assert claims[name].holds is (lead > 0)
    assert claims["AeRot − RBF in R² at 0.05"].holds is (lead < 0)
    assert f"against RBF, AeRot is {standing} at 0.05, 0.10" in text
    assert f"differs by {lead:+.3f} ± 0.002 from RBF's" in text
    assert f"Against recency, at horizon 10, AeRot is {standing} on lorenz63, lorenz96" in text
    assert f"it is {standing} with noise 0.01" in text


def test_the_findings_name_the_window_on_which_rbf_is_best(study):
    parts = with_lead(study, 0.1)
    parts["3 qubits"].r2["rbf"] = np.full((3, 1), 0.9)
    best = "on 8 samples, with R² 0.900; AeRot on the paper's 32 has 0.600"
    assert best in " ".join(findings(parts, 3))


def test_the_terminal_lists_the_claims_that_fail_and_counts_the_rest(study):
    holds = [claim.holds for claim in study.claims]
    assert f"{holds.count(True)} of {len(holds) - holds.count(None)} claims hold" in repr(study)
    failures, _ = drawn.blocks(study.sections(), Findings)
    failing = [f"Fails: {claim.name}" for claim in study.claims if claim.holds is False]
    assert [item.partition(". Paper")[0] for item in failures.items] == failing


def test_each_figure_draws_the_scores_of_its_own_experiment(study, page):
    def means(name, model):
        return study.parts[name].r2[model].mean(axis=0)

    for qubits, name in ((5, "five qubits"), (4, "four qubits")):
        gaps = drawn.draw(page, f"kernel-horizons-{qubits}").axes[1]
        assert_allclose(
            drawn.line(gaps, "RBF kernel")[1], means(name, "aerot") - means(name, "rbf")
        )
    variants, counts = drawn.draw(page, "kernel-ablations").axes
    models = {model_name(model): model for model in study.parts["ablations"].models}
    for label, dot in zip(variants.get_yticklabels(), variants.containers, strict=True):
        assert dot[0].get_xdata()[0] == pytest.approx(
            means("ablations", models[label.get_text()])[0]
        )
    lorenz, *others, training = drawn.draw(page, "kernel-systems").axes
    for model in ("aerot", "rbf"):
        by_qubits = [(n, means(f"{n} qubits", model)[0]) for n in range(2, 9)]
        assert_allclose(drawn.line(counts, model_name(model)).T, by_qubits)
        by_size = [(n, means(f"{n} windows", model)[0]) for n in (40, 80, 160)]
        assert_allclose(drawn.line(training, model_name(model)).T, by_size)
        assert_allclose(
            drawn.line(lorenz, model_name(model))[1], means("five qubits", model)[[0, 2, 4, 8]]
        )
        for axes in others:
            assert_allclose(drawn.line(axes, model_name(model))[1], means(axes.get_title(), model))


def test_the_settings_figure_shows_what_was_chosen(study, page):
    five = study.parts["five qubits"]
    scale, gamma, weights = drawn.draw(page, "kernel-settings").axes
    assert_allclose(drawn.line(scale, "AeRot")[1], stats.gmean(five.chosen("aerot", "scale")))
    lengths = stats.gmean(five.chosen("rbf", "length_scale"))
    assert_allclose(drawn.line(gamma, "RBF kernel")[1], 1 / (2 * lengths**2))
    assert_allclose(drawn.line(weights, "y")[1], five.chosen("aerot", "weights")[..., 1].mean(0))


def test_the_tables_subtract_in_the_order_that_their_headers_give(study, page):
    def gap(name, model, rival, column=0):
        r2 = study.parts[name].r2
        return pytest.approx((r2[model] - r2[rival])[:, column].mean(), abs=6e-4)

    def shown(column, row, place):
        return float(drawn.table(page, column)[row][place].split()[0])

    assert shown("seeds won", "0.25", 3) == gap("five qubits", "aerot", "rbf", 4)
    assert shown("less rbf's", "interleaved", 2) == gap("ablations", "interleaved", "rbf")
    assert shown("span", 3, 4) == gap("3 qubits", "aerot", "rbf")
    assert shown("aerot − recency", "ks, 6 ahead", 4) == gap("ks", "aerot", "rbf", 1)


def test_a_stopped_run_resumes_and_reports_every_claim(cli, tmp_path, watching):
    def stop(done, total):
        if done == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), watching("Tasks", stop):
        reproduce_kernel(1, out=tmp_path, jobs=1)
    assert "has not finished" in write_report(tmp_path).read_text()

    found = cli("reproduce", "kernel", "--seeds", 1, "--out", tmp_path, "--jobs", 1, "--json").json
    assert found["reused"] == 10
    page = (tmp_path / "report.html").read_text()
    for claim in found["claims"]:
        assert escape(claim["name"]).replace("&#x27;", "&#39;") in page
        assert claim["note"].startswith("Holds if")
    failing = sum(claim["holds"] is False for claim in found["claims"])
    assert page.count("<td>no</td>") == failing > 0
    assert len(list((tmp_path / "figures").glob("kernel-*.png"))) == page.count("<img") == 9
    assert "may hold or fail by chance" in found["findings"][0]

    again = reproduce_kernel(1, out=tmp_path)
    assert (again.tally.computed, again.to_dict()["claims"]) == (0, found["claims"])

    # A verdict follows the scores, whichever way they point.
    for score, holds in ((0.99, True), (0.9, False)):
        parts = deepcopy(again.parts)
        parts[design.FIVE].r2["esn"][:] = score
        (claim,) = (one for one in judge(parts)["Benchmark"] if "Echo" in one.name)
        assert (claim.measured, claim.holds) == (score, holds)


def test_a_mistake_exits_2(cli, tmp_path):
    (tmp_path / "taken").write_text("")
    assert cli("reproduce", "kernel", "--seeds", 0).code == 2
    assert cli("reproduce", "kernel", "--seeds", 10**6, "--out", tmp_path / "new").code == 2
    assert cli("reproduce", "kernel", "--out", tmp_path / "taken").code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
