import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from qkforecast import load_results, reproduce_capacity, write_report
from qkforecast.studies.capacity import experiments
from tests import drawn

STORED = Path(__file__).parents[2] / "stored" / "format_1" / "capacity"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Training takes long, so its results come from a stored run on one seed."""
    return load_results(shutil.copytree(STORED, tmp_path_factory.mktemp("run") / "capacity"))


@pytest.fixture(scope="module")
def page(study):
    return study.evidence()


def test_a_stored_run_is_reused_and_gains_its_table(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    found = reproduce_capacity(1, out=folder, jobs=1)
    # The one is qrc's, whose bounds differ from those that it was stored under.
    # The five cures are trained again, under today's rules. The paper's runs are all reused.
    assert (found.computed, found.reused) == (6, 49)
    table = pd.read_csv(folder / "capacity.csv", index_col="name")
    assert table.loc["Rank, L=2", ["topic", "measured", "holds"]].tolist() == ["Rank", 15, True]


def test_a_stopped_run_says_so(tmp_path, monkeypatch, watching):
    def stop(done, total):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setattr(experiments, "CURES", {})
    with pytest.raises(KeyboardInterrupt), watching("Tasks", stop):
        reproduce_capacity(1, out=tmp_path, jobs=1)
    assert "has not finished" in write_report(tmp_path).read_text()
    assert load_results(tmp_path).claims == []


def test_the_trajectories_lie_as_far_from_scipys_solution_as_the_findings_say(study, page):
    def lorenz(_, u):
        x, y, z = u
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    times = np.linspace(0, 3, 301)
    truth = solve_ivp(lorenz, (0, 3), [1, 1, 1], t_eval=times, rtol=1e-11, atol=1e-11).y
    rows = drawn.draw(page, "capacity-trajectories").axes

    def mse(label):
        return np.mean((np.array([drawn.line(axes, label)[1] for axes in rows]) - truth) ** 2)

    assert mse("ODE solver") < 1e-10 < mse("default QPINN") < 1e-8
    ceiling = mse("best in the paper's band")
    assert f"an MSE below {ceiling:.3g}." in study.findings[0]
    assert mse("paper's circuit, least loss") == pytest.approx(294, rel=0.02)
    spsa = study.runs.values("optimizer spsa")[0]["mse"]
    assert mse("paper's circuit, SPSA") == pytest.approx(spsa, rel=0.02)


def test_rank_and_variance_are_drawn_as_the_paper_and_the_formula_give_them(study, page):
    rank, loss = drawn.draw(page, "capacity-rank").axes
    assert_allclose(
        drawn.line(rank, "rank"), [range(1, 9), [5, 15, 25, 32.7, 33, 33, 33, 33]], atol=0.05
    )
    assert_allclose(drawn.line(rank, "participation ratio")[1, ::7], [1.995, 9.217], atol=5e-4)
    losses = [(n, study.runs.values(f"depth {n}")[0]["loss"]) for n in (1, 2, 3, 5, 8)]
    assert_allclose(loss.lines[-1].get_xydata(), losses)

    depth, width = drawn.draw(page, "capacity-variance").axes
    live = drawn.line(depth, "live weights")[:, :3]
    assert_allclose(live, [[1, 3, 5], [6.5887e-2, 1.6033e-2, 7.3264e-3]], rtol=1e-4)
    qubits, haar = drawn.line(width, "Haar value")
    d = 2**qubits
    assert_allclose(haar, d**2 / (8 * (d + 1) * (d**2 - 1)))
    for layers in ("3", "4n"):
        factor = np.exp(np.polyfit(qubits, np.log(drawn.line(width, f"{layers} layers")[1]), 1)[0])
        assert f"by {factor:.2f} at {layers} layers" in study.findings[1]


def test_the_spectra_show_a_circuit_that_stops_at_f_max_and_a_target_that_does_not(page):
    circuit, target = drawn.draw(page, "capacity-spectra").axes
    frequencies, power = drawn.line(circuit, "L = 8")
    inside = frequencies < 2.5 / 3 + 1e-9
    assert drawn.line(circuit, "f_max")[0, 0] == pytest.approx(2.5 / 3)
    assert power[~inside].max() < 1e-28 < 1e-4 < power[inside][1:].min()
    plain, tapered = (drawn.line(target, label)[1] for label in ("no taper", "Hann taper"))
    assert plain[-10:].min() > 100 * tapered[-10:].max()


def test_training_and_the_reservoirs_are_drawn_under_their_own_names(study, page):
    (axes,) = drawn.draw(page, "capacity-training").axes
    for name in ("finite-difference", "layer-wise", "spsa"):
        loss = study.runs.values(f"optimizer {name}")[0]["loss"]
        assert drawn.line(axes, name)[1, -1] == pytest.approx(loss, rel=0.01)
    _, axes = drawn.draw(page, "capacity-reservoirs").axes
    names = [label.get_text() for label in axes.get_xticklabels()]
    shown = dict(zip(names, (line.get_ydata()[0] for line in axes.lines), strict=True))
    assert shown["esn"] < 1 < shown["qrc"]
    assert (
        f"qrc reaches an MSE of {shown['qrc']:.3g} and esn {shown['esn']:.2g}" in study.findings[2]
    )
    assert study.claims[-1].measured == pytest.approx(shown["esn"] / shown["qrc"])


def test_a_table_sets_our_figure_before_the_papers(page):
    assert drawn.table(page, "99% bandwidth")["z"] == ["15.61", 15.61, "3.99", "85%", "85%", "22%"]
    assert drawn.table(page, "Evaluations")["parameter-shift"][-2:] == ["18,200", "36,200"]
