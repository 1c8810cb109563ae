import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread


@pytest.fixture
def sales(tmp_path):
    dates = pd.date_range("2015-01-31", periods=60, freq="ME")
    values = 100 + 10 * np.sin(np.arange(60) * np.pi / 6) + np.random.default_rng(0).random(60)
    path = tmp_path / "sales.csv"
    pd.DataFrame({"date": dates, r"=SUM($\a$)": values}).to_csv(path, index=False)
    return path


def test_json_has_the_rows_and_reads_the_level_either_way(cli, sales):
    first, second = (
        cli("forecast", sales, "--steps", 2, "--level", level, "--model", "linear", "--json").json
        for level in (0.8, 80)
    )
    assert first == second
    assert first["model"] == "linear"
    rows = first["forecast"]
    assert [(row["step"], row["time"]) for row in rows] == [(1, "2020-01-31"), (2, "2020-02-29")]
    assert all(row["lower"] < row["value"] < row["upper"] for row in rows)
    assert [row["value"] for row in rows] == pytest.approx([100.5, 105.5], abs=1)


def test_the_table_and_the_files_keep_a_name_as_text(cli, sales, tmp_path):
    outcome = cli("forecast", sales, "--steps", 3, "--out", tmp_path / "out")
    assert outcome.code == 0, outcome.err
    assert "won the backtest" in outcome.out
    assert "Read 60 rows of 1 channel" in outcome.err
    assert list(pd.read_csv(tmp_path / "out/forecast.csv").column) == [r"'=SUM($\a$)"] * 3
    assert list(pd.read_csv(tmp_path / "out/backtest.csv").step) == ["all", "1", "2", "3"]
    assert imread(tmp_path / "out/forecast.png").std() > 0


def test_a_quantum_model_runs_on_the_named_back_end(cli, sales):
    common = ("forecast", sales, "--steps", 1, "--model", "joint", "--json")
    exact, shots = (cli(*common, "--backend", name).json for name in ("exact", "shots"))
    assert exact["forecast"] != shots["forecast"]
    assert "joint was simulated, with 1,024 shots." in shots["notes"]


def test_the_data_is_never_overwritten(cli, sales):
    data = sales.rename(sales.with_name("forecast.csv"))
    outcome = cli("forecast", data, "--out", data.parent)
    assert (outcome.code, len(pd.read_csv(data))) == (2, 60)
