import os
import pickle
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest

from qkforecast.store import RunStore
from qkforecast.studies.compare import compare
from qkforecast.studies.folders import load_results
from qkforecast.studies.sweep.planning import plan_sweep, sweep
from tests.studies.cluster import cluster, spawn
from tests.studies.test_compare import SMALL, find, wave
from tests.studies.toy_tasks import wait_until

BASE = {**SMALL, "seeds": 2, "models": ["aerot", "rbf"]}
FILE = """
data = "data.csv"
window = 8
train = 20
test = 10
seeds = 3
horizons = [3]
models = ["aerot", "rbf"]
noise = "own.toml"

[grid]
device = ["chip.toml"]
strength = [1, 4]
shots = [16, 64, 256, 1024]
"""


@pytest.fixture
def spec(tmp_path):
    """A sweep file whose data, device and noise are files beside it."""
    folder = tmp_path / "study"
    folder.mkdir()
    np.savetxt(folder / "data.csv", wave(), delimiter=",")
    (folder / "chip.toml").write_text('snapshot = "fez"')
    (folder / "own.toml").write_text("[depolarising]\ntwo_qubit = 0.01")
    (folder / "sweep.toml").write_text(FILE)
    return folder / "sweep.toml"


def test_each_point_equals_a_comparison_and_baselines_are_fitted_once():
    results = sweep({**BASE, "grid": {"strength": [1, 8], "shots": np.array([64, 512])}}, jobs=1)
    assert results.computed == 2 * (4 + 1 + 1)
    assert len(results.rows) == 4 * 2 * 2
    alone = compare(**BASE, backends=["exact", "noisy:kingston"], strength=8, shots=64)
    for model, backend in (("aerot", "noisy:kingston"), ("rbf", None)):
        name = {"model": model, "backend": backend, "horizon": 3}
        assert find(alone.rows, **name).items() <= (
            find(results.rows, **name, strength=8, shots=64).items()
        )
    assert {(row["axis"], row["baseline"]) for row in results.break_even} == {
        ("strength", "rbf"),
        ("shots", "rbf"),
    }


@pytest.mark.parametrize(
    ("key", "values", "fixed"),
    [
        ("device", ["kingston", "brisbane"], {}),
        ("noise", ["readout", "relaxation+crosstalk"], {}),
        ("source", ["all", "readout"], {"strength": 8}),
        ("qubits", [2, 3], {}),
        ("window", [4, 8], {}),
        ("tolerance", [1e-6, 0.3], {}),
        ("loader_gates", [0, 3], {}),
        ("mitigation", ["none", "default+zne"], {}),
        ("train", [10, 20], {}),
        ("landmarks", [5, 10], {}),
        ("observation_noise", [0, 0.5], {}),
        ("horizon", [1, 5], {}),
        ("seed", [3, 9], {}),
    ],
)
def test_every_key_of_the_grid_changes_the_result(key, values, fixed):
    spec = {"window": 8, "train": 20, "test": 10, "horizons": [3], "seeds": 1, **fixed}
    spec.pop({"qubits": "window", "horizon": "horizons", "seed": "seeds"}.get(key, key), None)
    spec |= {"models": ["aerot"], "backends": ["noisy"], "columns": ["y"], "grid": {key: values}}
    rows = sweep(spec, jobs=1).rows
    assert [row[key] for row in rows] == values
    assert rows[0]["r2"] != rows[1]["r2"]


def test_a_wider_grid_reuses_and_a_changed_file_does_not(cli, spec, tmp_path):
    def counts():
        result = cli("sweep", spec, "--out", tmp_path / "run", "--jobs", 1, "--json").json
        return result["computed"], result["reused"]

    spec.write_text(FILE.replace("16, 64, 256, 1024", "16"))
    assert counts() == (2 * 3 + 2, 0)
    spec.write_text(FILE.replace("16, 64, 256, 1024", "64, 16"))
    assert counts() == (6, 8)
    (spec.parent / "own.toml").write_text("[depolarising]\ntwo_qubit = 0.02")
    assert counts() == (12, 2)
    (spec.parent / "chip.toml").write_text('snapshot = "kingston"')
    assert counts() == (12, 2)
    data = spec.parent / "data.csv"
    before, lines = data.stat(), data.read_bytes().splitlines(keepends=True)
    data.write_bytes(b"".join(lines[::-1]))
    # Neither the file's size nor its date gives this edit away.
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts() == (14, 0)
    stored = load_results(tmp_path / "run")
    assert stored.about["noise_presets"]["own.toml"]["depolarising"]["two_qubit"] == 0.02
    saved = pd.read_csv(tmp_path / "run" / "sweep.csv")
    assert saved["r2"].tolist() == pytest.approx(stored.to_frame()["r2"].tolist())


def test_a_task_needs_none_of_the_users_files(spec):
    task = plan_sweep(spec).study.tasks[-2]
    expected, sent = task.run().values, pickle.dumps(task)
    for file in spec.parent.iterdir():
        file.unlink()
    assert "two_qubit_gates" in expected["figures"][0]
    assert pickle.loads(sent).run().values == expected


def test_kills_workers_and_dask_all_give_the_rows_of_an_unbroken_run(spec, tmp_path):
    spec.write_text(FILE.replace("seeds = 3", "seeds = 8"))
    unbroken = sweep(spec, jobs=1)

    command = ["-m", "qkforecast", "sweep", spec, "--out", tmp_path / "killed", "--jobs", 2]
    with RunStore(tmp_path / "killed") as store:
        child = spawn(*command, start_new_session=True, stderr=subprocess.DEVNULL)
        wait_until(lambda: store.query("SELECT 1 FROM tasks") or child.poll() is not None)
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    assert load_results(tmp_path / "killed").verdict[0].startswith("Incomplete")
    resumed = sweep(spec, out=tmp_path / "killed", jobs=2)
    assert resumed.reused > 0
    assert resumed.rows == unbroken.rows

    with cluster(tmp_path / "cluster", workers=2) as running:
        assert sweep(spec, scheduler=running.address).rows == unbroken.rows


def test_the_terminal_shows_break_even_in_80_columns_and_keeps_a_folder(cli, spec, monkeypatch):
    monkeypatch.chdir(spec.parent.parent)
    shown = cli("sweep", spec, "--jobs", 1)
    assert max(map(len, shown.out.splitlines())) <= 80
    assert "The number of shots below which" in shown.out
    assert "aerot against rbf" in shown.out
    assert len(load_results("runs/sweep").rows) == 16


def test_qpinn_is_swept_over_its_depth_and_drawn(cli, tmp_path):
    spec = {"models": ["qpinn"], "seeds": 1, "shots": 10**9, "mitigation": "none"}
    spec["qpinn"] = {"t_max": 0.2, "steps": 10, "times": 5}
    spec["grid"] = {"layers": [1, 2], "strength": [0, 20]}
    results = sweep(spec, out=tmp_path, jobs=1)
    for layers in (1, 2):
        clean, noisy = (find(results.rows, layers=layers, strength=level) for level in (0, 20))
        assert clean["mse"] == pytest.approx(clean["exact_mse"], rel=0.05, abs=1e-4)
        assert noisy["mse"] > clean["mse"]
    assert [row["strength"] for row in results.to_dict()["best_layers"]] == [0, 20]
    assert cli("report", tmp_path).code == 0
    assert (tmp_path / "figures" / "sweep-qpinn-layers.png").exists()


def test_a_key_that_no_back_end_has_is_noted():
    study = plan_sweep({**BASE, "backends": ["shots"], "grid": {"strength": [1, 2]}}).study
    assert any("'strength' changes nothing" in note for note in study.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seedz = 3", "unknown key 'seedz'"),
        ("seeds = true", "'seeds' is True"),
        ("models = ['rbff']", "key 'models'"),
        ("backends = ['ibm:ibm_fez']", "ibm plan"),
        ("data = 'absent.csv'", "key 'data'"),
        ("[grid]\nstrenght = [1]", "'grid.strenght'"),
        ("[grid]\nshots = []", "'grid.shots'"),
        ("[grid]\nshots = 256", "'grid.shots' is 256. Give a list"),
        ("[grid]\nshots = [256, 0]", "'grid.shots.1' is 0"),
        ("[grid]\nstrength = [1, nan]", "'grid.strength.1'"),
        ("[grid]\nstrength = [-1]", "'grid.strength.0'"),
        ("[grid]\ndevice = ['fez', 'fezz']", "key 'grid.device': Unknown device"),
        ("[grid]\nnoise = ['absent.toml']", "key 'grid.noise': Cannot read"),
        ("[grid]\nmitigation = ['luck']", "key 'grid.mitigation'"),
        ("[grid]\nsource = ['crosstalk']", "at source crosstalk: Unknown source"),
        ("[grid]\nqubits = [3, 11]", "at qubits 11"),
        ("[grid]\nlayers = [1]", "key 'layers' is for the model 'qpinn'"),
        ("models = ['qpinn']\n[qpinn]\nsystem = 'lorentz'", "Unknown system"),
        ("models = ['qpinn']\n[qpinn]\ntmax = 1", "unknown key 'tmax'"),
        ("models = ['qpinn']\n[grid]\nlayers = [1, 99999]", "at layers 99999"),
        ("shots = 9\n[grid]\nshots = [1]", "'grid.shots' and 'shots' set the same thing"),
        ("window = 8\n[grid]\nqubits = [3]", "'grid.qubits' and 'window'"),
        ("backends = ['noisy:fez']\n[grid]\ndevice = ['fez']", "the key 'device'"),
        (f"[grid]\nshots = {[*range(1, 1001)]}\nstrength = {[*range(1000)]}", "1,000,000 points"),
        ("[grid", "not valid UTF-8 TOML"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused_before_any_work(cli, tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    shown = cli("sweep", tmp_path / "bad.toml", "--out", tmp_path / "run")
    assert (shown.code, shown.out) == (2, "")
    assert message in shown.err
    assert not (tmp_path / "run").exists()
