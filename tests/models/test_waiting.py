"""A fit says how far it is, and one that cannot fit in memory never starts."""

import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF
from sklearn.svm import SVR

from qkforecast import (
    AeRot,
    AutoForecaster,
    DataSpec,
    FidelityKernel,
    InputError,
    KernelForecaster,
    build_model,
    make_split,
    memory,
    watch_progress,
)
from qkforecast.models import expansion
from qkforecast.models.options import ModelOptions
from qkforecast.studies.compare import plan_comparison

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(40, 6, 4)), RANDOM.normal(size=(40, 2, 6))


def shares_seen(work):
    """For each label, how much of its stage was done at each advance."""
    seen = defaultdict(list)
    with watch_progress(lambda stage: seen[stage.label].append(stage.done / stage.total)):
        work()
    return seen


@pytest.mark.parametrize(
    ("model", "label", "steps"),
    [
        (KernelForecaster(FidelityKernel(AeRot())), "Tuning the kernel", 9),
        (KernelForecaster(RBF(), grid={}), "Channels", 6),
        (KernelForecaster(RBF(), grid={}), "Weighing the channels", 6 + 35 + 1),
        (
            KernelForecaster(RBF(), settings=[{"params": {}, "weights": [1] * 6}] * 2),
            "Kernel matrices",
            6,
        ),
        (build_model("linear"), "Tuning", 3),
        (build_model(SVR()), "Fitting regressors", 12),
    ],
)
def test_progress_moves_evenly_inside_a_fit(model, label, steps):
    seen = shares_seen(lambda: model.fit(X, Y))
    assert seen[label] == pytest.approx(np.arange(1, steps + 1) / steps)


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (KernelForecaster(RBF(), landmarks=10), "Fitting"),
        (build_model("qrc"), "Fitting"),
        (AutoForecaster(["linear", "rbf"]), "Picking models"),
    ],
)
def test_the_parts_of_a_fit_add_up_to_the_whole(model, label):
    seen = shares_seen(lambda: model.fit(X, Y).predict(X))
    assert 0 < seen[label][0] < 1
    assert [shares[-1] for shares in seen.values()] == pytest.approx([1] * len(seen))


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 2 * 10**9)


def test_a_comparison_that_cannot_fit_is_refused_while_it_is_planned(small_machine):
    values = RANDOM.normal(size=(4_000, 40))
    options = {"data": values, "models": ["aerot"], "backends": ["shots"], "window": 4}
    options |= {"train": 2_500, "stride": 1, "seeds": 1}
    assert 10**8 < plan_comparison(**options).tasks[0].memory < 10**9
    with pytest.raises(InputError, match="aerot to 2,500 windows of 40 channels would need about"):
        plan_comparison(**options, landmarks=2_500)


def test_a_fit_that_cannot_fit_measures_nothing(small_machine, monkeypatch):
    monkeypatch.setattr(expansion, "measure", None)
    model = KernelForecaster(RBF(), grid={}, landmarks=None)
    with pytest.raises(InputError, match="compares with 9,000 windows would need about"):
        model.fit(RANDOM.normal(size=(9_000, 2)), RANDOM.normal(size=9_000))


@pytest.mark.parametrize(
    ("name", "backend", "landmarks"),
    [("rbf", None, None), ("aerot", "exact", None), ("aerot", "shots", 150)],
)
def test_the_expected_peak_is_near_the_real_one(name, backend, landmarks):
    split = make_split(DataSpec(train=300, window=4, horizons=(2,)))
    model = build_model(
        name, backend=backend, options=landmarks and ModelOptions(landmarks=landmarks)
    )
    model.forecast_split(make_split(DataSpec(window=4)))  # Compiling would count too.
    tracemalloc.start()
    try:
        model.forecast_split(split)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 0.5 < model.peak_bytes(split) / peak < 3
