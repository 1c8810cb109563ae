"""A mistake exits with status 2 before anything is computed or written."""

import re
from pathlib import Path

import pytest

from qkforecast import QPINN, InputError, benchmark, sweep, watch_progress

FILES = {
    "empty.toml": "",
    "comments.toml": "# to do\n[grid]\n",
    "pair.toml": "num_qubits = 2\ntwo_qubit_gate = 'cz'\nedges = [[0, 1]]\n[calibration]"
    + (Path(__file__).parent.parent / "backends/custom.toml")
    .read_text()
    .split("\n[calibration]")[1],
    "devices.toml": 'models = ["rbf", "aerot"]\n[grid]\ndevice = ["fez", "kyoto"]',
    "depth.toml": 'models = ["qpinn"]\ndevice = "kyoto"',
    "wide.toml": 'models = ["qpinn"]\n[qpinn]\nsystem = "ks"',
    "long.toml": 'models = ["qpinn"]\n[qpinn]\nt_max = 1e4',
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("compare --models rbf,aerot --backends noisy:kyoto --out o", "kyoto"),
        ("compare --models rbf,qrc --backends exact,aer:kyoto --out o", "kyoto"),
        ("compare --models joint --backends noisy:fez,noisy:pair.toml --out o", "4 qubits"),
        ("compare --seeds 100000000 --out o", "seeds"),
        ("sweep devices.toml", "kyoto"),
        ("sweep depth.toml", "kyoto"),
        ("sweep wide.toml", "32 variables"),
        ("sweep long.toml", "t_max"),
        ("sweep empty.toml", "sets nothing"),
        ("sweep comments.toml", "sets nothing"),
        ("qpinn train --backend noisy:kyoto --out o", "kyoto"),
        ("qpinn train --backend noisy:pair.toml --out o", "4 qubits"),
        ("qpinn diagnose --seeds 1000000000", "seeds is 1000000000"),
        ("qpinn diagnose --widths 2,50", "width is 50"),
        ("qpinn diagnose --widths 4", "two sizes"),
        ("qpinn diagnose --system ks", "32 variables"),
        ("reproduce kernel --seeds 1000000000", "seeds is 1000000000"),
        ("reproduce capacity --seeds 1000000000", "seeds is 1000000000"),
        ("reproduce capacity --jobs 100000", "jobs is 100000"),
        ("inspect --tolerance auto --scaling --devices nowhere --out o", "nowhere"),
        ("inspect --tolerance auto --scaling --shots 0 --out o", "shots is 0"),
    ],
)
def test_a_mistake_is_all_that_is_printed(cli, command, cause):
    done = cli(*command.split())
    assert (done.code, done.out) == (2, "")
    assert done.err.startswith("Error: ")
    assert cause in done.err
    assert {path.name for path in Path().iterdir()} == set(FILES)


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda: sweep({}), "sets nothing"),
        (lambda: QPINN(backend="noisy:kyoto").fit(), "kyoto"),
        (lambda: benchmark(backend="noisy:kyoto", seeds=1), "kyoto"),
    ],
)
def test_python_refuses_as_early(work, cause):
    with pytest.raises(InputError, match=cause), watch_progress(lambda _: pytest.fail("It began.")):
        work()


def test_the_first_dask_commands_of_the_docs_listen_on_loopback():
    text = (Path(__file__).parent.parent / "docs/guides/sweeps.md").read_text("utf-8")
    for program in ("scheduler", "worker"):
        first = re.search(rf"dask {program}.*", text.replace("\\\n", ""))[0]
        assert "--host 127.0.0.1" in first
        assert "--dashboard-address 127.0.0.1:" in first
