"""Folders as the first release wrote them. Never make them again: users keep theirs.

Each printed.json holds figures that the release gave for its folder.
"""

import html
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from qkforecast import QPINN, benchmark, load_results, sweep, write_report


@pytest.fixture
def stored(tmp_path):
    return lambda name: shutil.copytree(Path(__file__).parent / "format_1" / name, tmp_path / name)


def printed(folder):
    return json.loads((folder / "printed.json").read_text("utf-8"))


def page_of(folder):
    return html.unescape(write_report(folder).read_text("utf-8"))


def figures(folder):
    return {path.stem for path in (folder / "figures").iterdir()}


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".sqlite"]
    return {path.read_bytes() for path in files}


def assert_same_rows(now, then):
    then = pd.DataFrame(then)
    pd.testing.assert_frame_equal(pd.DataFrame(now)[then.columns], then)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("compare_and_sweep", "compare"), ("compare_and_sweep", "sweep"), ("qpinn_sweep", "sweep")],
)
def test_the_rows_are_those_that_were_exported_then(stored, name, kind):
    folder = stored(name)
    now = load_results(folder, kind).to_csv(folder / "now.csv")
    assert_same_rows(pd.read_csv(now), pd.read_csv(folder / f"{kind}.csv"))


@pytest.mark.parametrize(
    ("name", "drawn"),
    [
        ("compare_and_sweep", "compare-gram compare-forecasts sweep-aerot-strength sweep-cost"),
        ("qpinn_sweep", "sweep-qpinn-layers"),
    ],
)
def test_they_are_drawn_in_full(stored, name, drawn):
    folder = stored(name)
    assert "Incomplete" not in page_of(folder)
    assert figures(folder) >= set(drawn.split())


def test_an_interrupted_sweep_reads_as_far_as_it_got_and_can_be_finished(stored):
    folder = stored("interrupted_sweep")
    then = printed(folder)
    assert_same_rows(load_results(folder).rows, then["results"])
    assert "Incomplete" in page_of(folder)
    rows = sweep(folder / "s.toml", out=folder, jobs=1).rows
    assert len(rows) == len(then["finished"])
    assert [row["r2"] for row in rows if row["model"] == "rbf"] == pytest.approx(
        [row["r2"] for row in then["finished"] if row["model"] == "rbf"]
    )
    assert "Incomplete" not in page_of(folder)


@pytest.mark.parametrize("name", ["kernel", "capacity"])
def test_a_reproduction_states_the_same_claims(stored, name):
    folder = stored(name)
    rows = [re.findall("<td[^>]*>(.*?)</td>", row) for row in page_of(folder).split("<tr>")]
    shown = [row[:4] for row in rows]
    for claim in printed(folder)["claims"]:
        values = [
            v if isinstance(v, str) else f"{v:.5g}" for v in (claim["paper"], claim["measured"])
        ]
        holds = {True: "yes", False: "no", None: "open"}[claim["holds"]]
        assert [claim["name"], *values, holds] in shown


@pytest.mark.pinned  # Another scikit-learn computes its kernels' fits again.
def test_a_benchmark_gives_the_same_scores(stored):
    folder = stored("benchmark")
    sizes = {"seeds": 2, "window": 4, "horizons": [1], "train": 12, "test": 6}
    again = benchmark(["aerot", "rbf"], explain=False, out=folder, jobs=1, **sizes)
    then = [row["r2"] for row in printed(folder)["results"]]
    assert [row["r2"] for row in again.rows()] == pytest.approx(then)
    assert (again.computed, again.reused) == (0, 4)


def test_a_trained_qpinn_is_drawn_and_loads_without_training(stored, watching):
    folder = stored("qpinn")
    then, page, steps = printed(folder), page_of(folder), []
    assert f"the MSE is {then['mse']:.3g}" in page
    assert f"The measured MSE is {then['measured']['mse']:.3g}" in page
    model = QPINN(t_max=0.5, preset="paper", optimizer="adam", layers=1, steps=5, checkpoint=folder)
    with watching("Training", lambda done, total: steps.append(done)):
        model.fit()
    assert (steps, model.assessment_.mse) == ([], pytest.approx(then["mse"]))


def test_an_interrupted_qpinn_goes_on_from_its_checkpoint(stored, watching):
    folder = stored("interrupted_qpinn")
    settings = {"preset": "paper", "optimizer": "adam", "layers": 1, "steps": 400, "points": 8}
    resumed, unbroken = [], []
    with watching("Training", lambda done, total: unbroken.append(done)):
        QPINN(t_max=0.5, **settings).fit()
    model = QPINN(t_max=0.5, checkpoint=folder, **settings)
    with watching("Training", lambda done, total: resumed.append(done)):
        model.fit()
    assert resumed == unbroken[10:] == list(range(11, 401))
    assert model.assessment_.mse == pytest.approx(printed(folder)["mse"], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "command", "main"),
    [
        ("drawn_compare", "compare co2 --models persistence --seeds 1 --out", "compare.csv"),
        ("drawn_compare", "report", "report.html"),
        ("forecast", "forecast sunspots --model drift --steps 2 --out", "forecast.csv"),
        ("inspect", "inspect qpinn --layers 2 --out", "inspect.html"),
    ],
)
def test_a_folder_without_a_ledger_takes_new_results_and_loses_no_edit(
    cli, stored, name, command, main
):
    folder = stored(name)
    edited = (folder / main).read_bytes() + b"my note"
    (folder / main).write_bytes(edited)
    before = contents(folder)
    assert cli(*command.split(), folder).code == 0
    assert (folder / main).read_bytes() != edited
    assert contents(folder) >= before


def test_a_foreign_page_in_such_a_folder_is_still_refused(cli, stored):
    folder = stored("compare_and_sweep")
    (folder / "report.html").write_text("<!DOCTYPE html>mine")
    assert cli("report", folder).code == 2
    assert (folder / "report.html").read_text() == "<!DOCTYPE html>mine"
