"""Large work is done in blocks that report progress, and is refused if it cannot fit."""

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from sklearn.gaussian_process import GaussianProcessRegressor

from qkforecast import (
    AeRot,
    AerShots,
    CircuitMap,
    FidelityKernel,
    InputError,
    JointAeRot,
    Noisy,
    ProjectedKernel,
    decomposing,
    memory,
    train_kernel,
)
from qkforecast.backends import aer
from qkforecast.kernels import projected
from qkforecast.kernels.recency import RecencyKernel
from qkforecast.progress import watch_progress
from qkforecast.simulation import gram, ideal, mps


def windows(*shape):
    return np.random.default_rng(0).uniform(0, 1, shape)


def trainable(qubits):
    return CircuitMap(
        zz_feature_map(qubits).compose(real_amplitudes(qubits), front=True), inputs="x"
    )


def shares(label, work):
    """The share of the stage that was done at each of its advances, and the work's result."""
    seen = []
    with watch_progress(lambda s: s.label == label and seen.append(s.done / s.total)):
        return seen, work()


@pytest.mark.parametrize("size", [32, 2**13])
@pytest.mark.parametrize("mirror", [True, False])
def test_fidelities_in_blocks_are_numpys(monkeypatch, size, mirror):
    monkeypatch.setattr(gram, "_BLOCK_PRODUCTS", 1)
    states = (windows(139, 2 * size) - 0.5).view(complex)
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    kets = states if mirror else states[:13]
    seen, found = shares(
        "Comparing states", lambda: gram.fidelities(states, None if mirror else kets)
    )
    np.testing.assert_allclose(found, np.abs(states.conj() @ kets.T) ** 2, atol=1e-12)
    assert len(seen) == 3 and seen[-1] == 1


@pytest.mark.parametrize(
    ("label", "kernel", "shape"),
    [
        ("Kernel matrix", FidelityKernel(zz_feature_map(18, entanglement="linear")), (5, 18)),
        ("Simulating circuits", FidelityKernel(zz_feature_map(30, 1, "pairwise")), (3, 30)),
        ("Drawing shots", FidelityKernel(AeRot(), "shots"), (300, 4)),
        ("Running circuits in Aer", FidelityKernel(AeRot(), AerShots(shots=50)), (3, 4)),
        ("Estimating states", FidelityKernel(AeRot(), "shots", estimator="states"), (3, 4)),
        ("Comparing windows", ProjectedKernel(AeRot()), (3, 4)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_progress_moves_and_ends_at_the_total(monkeypatch, label, kernel, shape):
    monkeypatch.setattr(mps, "_SECONDS_PER_RUN", 0)
    monkeypatch.setattr(ideal, "_HELD_BYTES", 2**23)
    monkeypatch.setattr(aer, "_SHOTS_PER_RUN", 100)
    monkeypatch.setattr(projected, "_BLOCK_TERMS", 1)
    seen, _ = shares(label, lambda: kernel(windows(*shape)))
    assert 0 < seen[0] < 1 and seen == sorted(seen) and seen[-1] == pytest.approx(1)


def test_a_large_repair_is_timed_on_a_corner_and_gives_the_same_matrix(monkeypatch):
    kernel, X = FidelityKernel(AeRot(), "shots"), windows(40, 4)
    expected = kernel.measure(X).matrix
    monkeypatch.setattr(decomposing, "_LEAST_SIZE", 30)
    monkeypatch.setattr(decomposing, "_SAMPLE_SIZE", 10)
    seen, found = shares("Repairing the matrix", lambda: kernel.measure(X).matrix)
    assert seen == [pytest.approx(1 / 65)]
    np.testing.assert_array_equal(found, expected)


def test_training_reports_from_its_first_evaluation():
    X = windows(20, 2)
    kernel = FidelityKernel(trainable(2))
    seen, _ = shares("Training the weights", lambda: train_kernel(kernel, X, X[:, 0], steps=4))
    assert seen[0] == 1 / 5 and seen == sorted(seen) and 0.8 <= seen[-1] < 1


@pytest.mark.parametrize(
    ("work", "what"),
    [
        (lambda: FidelityKernel(AeRot())(windows(4000, 4)), "4,000 by 4,000 windows"),
        (lambda: FidelityKernel(AeRot(), "shots").measure(windows(2000, 4)), "2,000 by 2,000"),
        (lambda: FidelityKernel(AeRot(), "noisy:manila")(windows(2000, 4)), "2,000 by 2,000"),
        (lambda: ProjectedKernel(AeRot())(windows(4000, 4)), "4,000 by 4,000"),
        (lambda: RecencyKernel()(windows(4000, 4)), "4,000 by 4,000"),
        (lambda: FidelityKernel(zz_feature_map(20, 1))(windows(8, 20)), "8 windows of 20 qubits"),
        (lambda: FidelityKernel(AeRot(), "aer")(windows(90, 1024)), "4,095 circuits"),
        (lambda: FidelityKernel(AeRot(), AerShots(shots=10**7))(windows(2, 4)), "10,000,000 shots"),
        (
            lambda: train_kernel(FidelityKernel(trainable(12)), windows(200, 12), windows(200)),
            "Training 12 qubits",
        ),
    ],
)
def test_what_cannot_fit_is_refused_before_it_starts(monkeypatch, work, what):
    monkeypatch.setattr(memory, "total_memory", lambda: 2**27)
    started = []
    with watch_progress(started.append), pytest.raises(InputError, match=f"{what}.* of memory"):
        work()
    assert {stage.label for stage in started} <= {"Reading the circuit", "Reading the angles"}


def test_a_plan_is_refused_for_a_repair_that_a_plain_matrix_does_not_need(monkeypatch):
    monkeypatch.setattr(memory, "total_memory", lambda: 2**27)
    kernel, X = FidelityKernel(AeRot(), "shots"), windows(2000, 4)
    assert kernel.requests(X)
    with pytest.raises(InputError, match="of memory"):
        kernel.fit_requests(X, X[:2])


def test_the_variance_at_one_window_stays_above_zero_after_many():
    """Entries near a half have the most shot noise."""
    X = np.random.default_rng(0).normal(size=(2010, 15)) / 3
    kernel = FidelityKernel(JointAeRot(decay=1.0), "shots")
    process = GaussianProcessRegressor(kernel).fit(X[:2000], X[:2000, -1])
    assert min(process.predict([one], return_std=True)[1][0] for one in X[2000:]) > 0.1


@pytest.mark.parametrize("shots", [None, 10**11])
def test_states_without_noise_give_the_exact_kernel(shots):
    X, backend = windows(6, 8) - 0.5, Noisy("manila", strength=0, shots=shots)
    found = FidelityKernel(AeRot(tolerance=1e-12), backend, estimator="states").measure(X).matrix
    np.testing.assert_allclose(found, FidelityKernel(AeRot())(X), atol=2e-5)
