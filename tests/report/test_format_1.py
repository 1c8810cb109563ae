"""A run folder as the first release wrote it. Never make it again: users keep theirs."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from qkforecast import load_results
from qkforecast.store import RunStore


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "run")


@pytest.mark.parametrize("kind", ["compare", "sweep"])
def test_its_rows_are_those_that_were_exported_then(folder, kind):
    then = pd.read_csv(folder / f"{kind}.csv")
    now = pd.read_csv(load_results(folder, kind).to_csv(folder / "now.csv"))
    pd.testing.assert_frame_equal(now[then.columns], then)


def test_it_is_drawn_in_full(cli, folder):
    with RunStore(folder, create=False) as store:
        assert store.kinds() == ["sweep", "compare"]
    page = Path(cli("report", folder, "--json").json["path"]).read_text()
    assert "Incomplete" not in page
    drawn = {path.stem for path in (folder / "figures").iterdir()}
    assert drawn >= {"compare-gram", "compare-forecasts", "sweep-aerot-strength", "sweep-cost"}
