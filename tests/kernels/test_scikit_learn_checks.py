"""scikit-learn has no public checks for kernels, so its own tests of them run on ours."""

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from sklearn.gaussian_process.kernels import WhiteKernel
from sklearn.gaussian_process.tests import test_kernels as theirs

from qkforecast import AeRot, CircuitMap, FidelityKernel, JointAeRot, ProjectedKernel
from qkforecast.kernels.recency import RecencyKernel

CIRCUIT = zz_feature_map(4, reps=1)
KERNELS = {
    "aerot": FidelityKernel(AeRot()),
    "joint, raised": FidelityKernel(JointAeRot(), power=4),
    "shots": FidelityKernel(AeRot(), "shots"),
    "noisy": FidelityKernel(AeRot(), "noisy:manila"),
    "states": FidelityKernel(AeRot(), "shots", estimator="states"),
    "bare circuit": FidelityKernel(CIRCUIT),
    "circuit": FidelityKernel(CircuitMap(CIRCUIT, 0.2), power=2),
    "circuit on shots": FidelityKernel(CircuitMap(CIRCUIT, 0.2), "shots"),
    "a scale for each input": FidelityKernel(CircuitMap(CIRCUIT, [0.1, 0.2, 0.3, 0.4])),
    "projected": ProjectedKernel(CircuitMap(CIRCUIT, 0.2)),
    "projected on shots": ProjectedKernel(AeRot(), "shots"),
    "recency": RecencyKernel(),
    "product": 2.0 * FidelityKernel(CircuitMap(CIRCUIT, 0.2)),
    "exponentiation": ProjectedKernel(AeRot()) ** 2,
}
CHECKS = (
    "kernel_gradient",
    "auto_vs_cross",
    "kernel_diag",
    "kernel_input_type",
    "kernel_clone",
    "kernel_clone_after_set_params",
    "kernel_versus_pairwise",
    "set_get_params",
    "repr_kernels",
)


@pytest.fixture(autouse=True)
def windows_of_four_samples(monkeypatch):
    for seed, (name, count) in enumerate({"X": 5, "Y": 6}.items()):
        windows = np.random.default_rng(seed).normal(size=(count, 4))
        windows.flags.writeable = False
        monkeypatch.setattr(theirs, name, windows)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", KERNELS)
def test_it_passes(name, check):
    getattr(theirs, f"test_{check}")(KERNELS[name])


@pytest.mark.parametrize("name", ["aerot", "shots", "states", "projected on shots", "recency"])
def test_theta_passes_where_no_part_holds_a_hyperparameter(name):
    """scikit-learn leaves out its own compound kernels too."""
    theirs.test_kernel_theta(KERNELS[name])


def test_the_stationary_kernel_passes():
    assert [name for name, kernel in KERNELS.items() if kernel.is_stationary()] == ["recency"]
    theirs.test_kernel_stationary(KERNELS["recency"])


def test_a_sum_passes_the_check_of_its_gradient():
    theirs.test_kernel_gradient(KERNELS["circuit"] + WhiteKernel())
