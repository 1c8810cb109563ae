"""What the commands print and draw agrees with their figures."""

import html
import re

import numpy as np
import pytest

from qkforecast import RunError, benchmark, compare, sweep, write_report

SOLVABLE = "qpinn train --t-max 0.1 --layers 6 --stages 2 --steps 60 --tolerance 0.02 --times 5"
SMALL = {"window": 4, "train": 12, "test": 6, "columns": ["y"]}


def page_of(folder):
    return html.unescape(re.sub('src="data:[^"]*"', "", write_report(folder).read_text("utf-8")))


@pytest.mark.parametrize(("shots", "solved"), [(4, False), (10**9, True)])
def test_a_measured_qpinn_is_judged_on_what_was_measured(cli, tmp_path, shots, solved):
    command = [*SOLVABLE.split(), "--backend", "shots", "--shots", shots, "--out", tmp_path]
    run = cli(*command, "--json").json
    assert run["exact"] == {"solved": True, "status": "solved"}
    assert (run["solved"], run["status"] == "solved") == (solved, solved)
    assert run["measured"]["solved"] is solved
    assert (run["measured"]["relative_error"] <= 0.02) is solved
    for text in (run["verdict"], " ".join(cli(*command).out.split()), page_of(tmp_path)):
        assert ("Solved" in text, "Not a solution on the back end" in text) == (solved, not solved)
        assert f"The measured MSE is {run['measured']['mse']:.3g}" in text


def test_a_verdict_never_denies_the_leads_that_it_counts():
    cases = set()
    for seed in range(0, 24, 4):
        results = compare(
            models=["aerot", "persistence"],
            backends=["exact"],
            horizons=[1, 2, 3, 4, 5],
            seeds=4,
            seed=seed,
            jobs=1,
            **{**SMALL, "train": 30, "test": 20},
        )
        ahead = sum(row.get("verdict") == "ahead" for row in results.rows)
        text = " ".join(results.verdict)
        assert (f"is ahead in {ahead}" in text) == bool(ahead)
        assert not (ahead and "No quantum model" in text)
        cases.add((bool(ahead), "Ahead of every" in text))
    assert (True, False) in cases, "No seed gave leads that were all narrow."


def test_no_interval_of_r2_passes_one(cli, tmp_path):
    command = ["compare", "--models", "rbf", "--seeds", "2", "--horizons", "2,4", "--out", tmp_path]
    rows = cli(*command, "--json").json["results"]
    cut = [row for row in rows if row["r2_high"] == 1 and 2 * row["r2"] - row["r2_low"] > 1.002]
    assert cut
    table, page = cli(*command).out, page_of(tmp_path)
    for mean, margin in re.findall(r"(\d\.\d+) ?± ?(\d?\.\d+)", table + page):
        assert float(mean) + float(margin) <= 1 + 1e-9
    assert f"{cut[0]['r2']:.3f} ({cut[0]['r2_low']:.3f} to 1.000)" in page
    assert "≥ gives the lower end" in table


def test_a_benchmarks_intervals_stop_at_one_too():
    found = benchmark(["rbf"], seeds=2, horizons=[2, 4], explain=False, jobs=1)
    assert max(row["r2_high"] for row in found.rows()) == 1
    assert max(found.score("rbf", horizon).high for horizon in (2, 4)) == 1


@pytest.mark.parametrize(
    ("start", "slope"), [(1_234_000, 1), (5, 0.25), (3e15, 1e6), (2e-9, 1e-15)]
)
def test_the_forecast_table_has_the_digits_that_tell_its_steps_apart(cli, tmp_path, start, slope):
    np.savetxt(tmp_path / "y.csv", start + slope * np.arange(100), header="y", comments="")
    options = ["--model", "drift", "--steps", "3", "--columns", "y"]
    done = cli("forecast", tmp_path / "y.csv", *options)
    assert done.code == 0, done.err
    cells = re.findall(r"^y +[123] +(\S+)", done.out, re.M)[:3]
    values = [float(cell.replace(",", "")) for cell in cells]
    assert values == pytest.approx(start + slope * np.arange(100, 103), rel=0, abs=slope / 10)
    assert not any(re.search(r"\.\d*000$", cell) for cell in cells)


def test_no_caption_promises_intervals_that_one_finished_seed_cannot_give(tmp_path, watching):
    def stop(done, total):
        if done:
            raise RunError("stopped")

    spec = {"models": ["rbf"], "seeds": 3, "horizons": [1], **SMALL}
    with pytest.raises(RunError), watching("Tasks", stop):
        sweep(spec, out=tmp_path, jobs=1)
    page = page_of(tmp_path)
    assert ("without intervals" in page, "95%" in page, "3 seeds" in page) == (True, False, False)
    assert "Every circuit" not in page
    sweep(spec, out=tmp_path, jobs=1)
    assert "means over 3 seeds with 95% intervals" in page_of(tmp_path)


def offered(cli, command, option):
    """The help of one option."""
    text = re.sub(r"(?<=\w-)\n +", "", cli(*command.split(), "--help").out)
    return " ".join(re.search(rf"  {option} \S+(.*?)\n  -", text, re.S)[1].split("[")[0].split())


def names_in(text):
    return set(re.findall(r"\b[a-z][\w-]+", text)) - {"or", "any", "model", "of", "compare"}


@pytest.mark.parametrize(
    ("command", "quick"),
    [
        ("qpinn train", "--preset paper --steps 0 --layers 1 --t-max 0.1"),
        ("qpinn diagnose", "--layers 1 --seeds 2 --t-max 0.5"),
    ],
)
def test_each_system_that_is_offered_is_accepted(cli, command, quick):
    systems = names_in(offered(cli, command, "--system"))
    refusal = cli(*command.split(), "--system", "x").err
    assert systems == names_in(refusal.partition("Choose from:")[2]) >= {"lorenz63", "rossler"}
    for system in systems:
        assert cli(*command.split(), *quick.split(), "--system", system).code == 0


def test_each_optimiser_that_is_offered_is_accepted(cli):
    optimizers = names_in(offered(cli, "qpinn train", "--optimizer"))
    assert len(optimizers) == 6
    for name in optimizers:
        quick = "qpinn train --preset paper --steps 1 --layers 1 --points 4 --t-max 0.1"
        assert cli(*quick.split(), "--optimizer", name).code == 0


def test_each_model_that_is_offered_is_accepted(cli, tmp_path):
    assert "qkforecast models" in offered(cli, "compare", "--models")
    listed = cli("models", "--json").json["models"]
    models = {row["name"] for row in listed if "solves an equation" not in row["summary"]}
    assert len(models) == len(listed) - 1
    sizes = "--window 4 --train 30 --test 6 --horizons 1 --seeds 1 --backends exact --jobs 1"
    run = cli("compare", "sunspots", *sizes.split(), "--models", ",".join(models), "--json").json
    assert {row["model"] for row in run["results"]} == models >= {"aerot", "qrc", "auto"}
    np.savetxt(tmp_path / "y.csv", np.sin(0.7 * np.arange(120)), header="y", comments="")
    for model in sorted(models):
        done = cli("forecast", tmp_path / "y.csv", "--model", model, "--steps", 1, "--window", 4)
        assert done.code == 0, done.err
