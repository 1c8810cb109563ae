"""Users' models on worker processes and on a Dask worker, neither of which has their files."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from types import ModuleType

import pytest
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import ParameterVector

from qkforecast.errors import InputError
from qkforecast.studies import task_progress
from qkforecast.studies.compare import plan_comparison
from qkforecast.studies.tasks import Task
from tests.studies import toy_tasks as toy
from tests.studies.cluster import cluster

SETTINGS = {"backends": ["exact"], "seeds": 1, "horizons": [1], "window": 4, "train": 30, "test": 9}
MODELS = """
import functools
import numba
import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from sklearn.base import BaseEstimator, RegressorMixin
from qkforecast import CircuitMap, FeatureMap

@functools.cache
def ladder(samples):
    circuit = QuantumCircuit(2)
    for index, angle in enumerate(ParameterVector("x", samples)):
        circuit.ry(angle, index % 2)
        circuit.cz(0, 1)
    return circuit

class Tilt(FeatureMap):
    def __init__(self, scale=0.3):
        self.scale = scale

    def encode(self, windows):
        return CircuitMap(ladder(4), self.scale).encode(windows)

@numba.njit
def decay(distances):
    return np.exp(-distances / 4)

def laplace(X, Y=None):
    return decay(np.abs(X[:, None] - (X if Y is None else Y)).sum(axis=2))

class Shrunk(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.weights_ = 0.9 * np.linalg.lstsq(X, y, rcond=None)[0]
        return self

    def predict(self, X):
        return X @ self.weights_

tilt, shrunk = Tilt(), Shrunk()
"""
NAMES = "tilt", "laplace", "shrunk"
WITH_SIBLINGS = """
import mine
from parts.width import WIDTH, squash

def wide(X, Y=None):
    return mine.laplace(squash(X) / WIDTH, None if Y is None else squash(Y) / WIDTH)

class Damped(mine.Shrunk):
    def predict(self, X):
        return super().predict(X) / WIDTH

damped = Damped()
"""
STUCK = """
import threading
from mine import laplace

LOCK = threading.Lock()

def locked(X, Y=None):
    with LOCK:
        return laplace(X, Y)

class Homebound:
    def __reduce__(self):
        return open, ("a file that no worker has",)

HERE = Homebound()

def homebound(X, Y=None):
    return laplace(X, Y) if HERE else None
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "parts").mkdir()
    files = {"mine": MODELS, "siblings": WITH_SIBLINGS, "stuck": STUCK}
    files["parts/width"] = "import numpy as np\nWIDTH = 2\ndef squash(X): return np.tanh(X)"
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    circuit = QuantumCircuit(4)
    for qubit, angle in enumerate(ParameterVector("x", 4)):
        circuit.rx(angle, qubit)
    with (folder / "circuit.qpy").open("wb") as file:
        qpy.dump(circuit, file)
    return folder


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("dask") / "cluster", workers=1) as running:
        yield running.address


@pytest.fixture(params=["file", "imported", "notebook"])
def models(request, folder, monkeypatch):
    """One origin at a time, since the same code from another would share its tasks."""
    homes = dict.fromkeys(NAMES, "mine") | dict.fromkeys(("wide", "damped"), "siblings")
    if request.param == "file":
        named = {name: f"{folder}/{home}.py:{name}" for name, home in homes.items()}
        yield named | {"circuit": folder / "circuit.qpy"}
    elif request.param == "imported":
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            found = {name: getattr(import_module(home), name) for name, home in homes.items()}
        yield found
        for name in ("mine", "siblings", "parts", "parts.width"):
            del sys.modules[name]
    else:
        notebook = ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", notebook)
        exec(MODELS, vars(notebook))
        yield {name: getattr(notebook, name) for name in NAMES}


@pytest.fixture
def stuck(folder):
    models = [f"{folder}/stuck.py:locked", f"{folder}/stuck.py:homebound", "linear"]
    return plan_comparison(models=models, **SETTINGS)


def on_a_worker(study, folder, monkeypatch):
    """The rows, and the tasks that the caller ran. It waits until a worker has taken them all."""
    hold = Task(toy.outlast, {"folder": str(folder), "caller": os.getpid(), "x": 0, "others": 1})
    release = replace(hold, settings={**hold.settings, "x": 1})
    here, attempt = [], task_progress.attempt

    def spy(tasks):
        here.extend(task.name for task in tasks if task is not hold)
        return attempt(tasks)

    monkeypatch.setattr(task_progress, "attempt", spy)
    return replace(study, tasks=[hold, *study.tasks, release]).complete(jobs=2).rows, here


def test_models_give_the_same_rows_on_a_process_and_on_dask(
    models, scheduler, tmp_path, monkeypatch
):
    study = plan_comparison(models=models, **SETTINGS)
    rows = study.complete(jobs=1).rows
    assert len({row["r2"] for row in rows}) == len(study.tasks) == len(models)
    assert study.complete(scheduler=scheduler).rows == rows
    assert on_a_worker(study, tmp_path, monkeypatch) == (rows, [])


def test_the_caller_computes_a_model_that_cannot_travel(stuck, tmp_path, monkeypatch):
    rows = stuck.complete(jobs=1).rows
    shared, here = on_a_worker(stuck, tmp_path, monkeypatch)
    assert shared == rows
    assert [name.split(",")[0].split()[0] for name in here] == ["locked", "homebound"]


def test_a_cluster_names_a_model_that_cannot_travel_and_runs_the_rest(stuck, scheduler):
    results = stuck.run(scheduler=scheduler)
    assert [row["model"] for row in results.rows] == ["linear"]
    assert "homebound" in results.failures[1].task
    assert "FileNotFoundError" in results.failures[1].error
    with pytest.raises(InputError, match=r"locked.*cannot be sent to a worker.*_thread\.lock"):
        results.tally.raise_for_failures()
