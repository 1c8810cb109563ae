import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from sklearn.metrics.pairwise import rbf_kernel

from qkforecast import AeRot, FidelityKernel, InputError, Shots
from qkforecast.diagnostics import gram
from tests.oracles import aerot_state, smooth_windows

WINDOWS = smooth_windows(12, 8)
QUANTUM, CLASSICAL = FidelityKernel(AeRot())(WINDOWS), rbf_kernel(WINDOWS, gamma=0.3)


def test_each_figure_follows_its_formula():
    y, norm = WINDOWS[:, :3], np.linalg.norm
    root = sqrtm(QUANTUM)
    inner = root @ np.linalg.inv(CLASSICAL + 0.05 * np.eye(12)) @ root
    entries = QUANTUM[~np.eye(12, dtype=bool)]
    figures = gram.gram_diagnostics(QUANTUM, reference=CLASSICAL, targets=y, qubits=3, ridge=0.05)
    assert figures == pytest.approx(
        {
            "entry_variance": entries.var(),
            "leading_eigenvalue": norm(QUANTUM, 2) / 12,
            "expressivity": np.sqrt((entries**2).mean() - 2 / 72),
            "target_alignment": (QUANTUM * (y @ y.T)).sum() / norm(QUANTUM) / norm(y @ y.T),
            "frobenius_distance": norm(QUANTUM - CLASSICAL) / norm(QUANTUM),
            "geometric_difference": np.sqrt(norm(inner, 2)),
        }
    )


def test_expressivity_is_the_distance_from_haars_second_moment():
    windows = smooth_windows(1500, 4)
    pairs = np.array([np.kron(*[aerot_state(x, 0.3)] * 2) for x in windows])
    swap = np.eye(16).reshape(4, 4, 16).swapaxes(0, 1).reshape(16, 16)
    distance = np.linalg.norm(pairs.T @ pairs.conj() / 1500 - (np.eye(16) + swap) / 20)
    measured = gram.expressivity(FidelityKernel(AeRot())(windows), 2)
    assert measured == pytest.approx(distance, abs=2e-3)


def test_the_known_limits():
    y = np.arange(6.0)
    assert gram.leading_eigenvalue(np.eye(5)) == pytest.approx(1 / 5)
    assert gram.leading_eigenvalue(np.ones((5, 5))) == pytest.approx(1)
    assert gram.target_alignment(np.outer(y, y), y) == pytest.approx(1)
    assert gram.geometric_difference(CLASSICAL, CLASSICAL, 1e-9) == pytest.approx(1)
    assert gram.geometric_difference(np.ones((9, 9)), np.eye(9), 1e-9) == pytest.approx(3)
    assert gram.expressivity(np.eye(4), 2) == 0


@given(st.floats(1e-3, 1e3), st.floats(1e-3, 1e3))
def test_the_geometric_difference_ignores_each_kernels_scale(first, second):
    scaled = gram.geometric_difference(first * QUANTUM, second * CLASSICAL)
    assert scaled == pytest.approx(gram.geometric_difference(QUANTUM, CLASSICAL))


def test_a_raw_indefinite_matrix_gives_figures_near_the_exact_ones():
    windows = smooth_windows(40, 8)
    raw = FidelityKernel(AeRot(), Shots(4000)).estimate(windows).value
    assert np.linalg.eigvalsh(raw)[0] < 0
    rest = {"reference": rbf_kernel(windows), "targets": windows[:, 0], "qubits": 3, "ridge": 0.1}
    exact = gram.gram_diagnostics(FidelityKernel(AeRot())(windows), **rest)
    assert gram.gram_diagnostics(raw, **rest) == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.ones((2, 3)), {}, "square"),
        ([[1.0]], {}, "two or more"),
        ([[1, np.nan], [0, 1]], {}, "NaN"),
        (1 - np.eye(3), {}, "not distances"),
        (np.eye(3), {"reference": np.eye(4)}, "same windows"),
        (np.eye(3), {"reference": np.eye(3), "ridge": 0}, "ridge"),
        (np.eye(3), {"targets": [1, 2]}, "one row"),
        (np.eye(3), {"targets": np.zeros(3)}, "not all 0"),
        (np.eye(3), {"qubits": 0}, "qubits"),
    ],
)
def test_bad_input_is_explained(matrix, options, message):
    with pytest.raises(InputError, match=message):
        gram.gram_diagnostics(matrix, **options)
