import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

from qkforecast.errors import InputError
from qkforecast.models.feature_ridge import FeatureRidge, whitening
from qkforecast.models.folds import gapped_folds, spaced_rows
from qkforecast.models.metrics import r2, rmse
from qkforecast.models.ridge import GramRidge

ALPHAS = np.array([1e-5, 1e-2, 1.0])


def problem(count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, 6)), rng.normal(size=(count, 4))


def literal_folds(positions, folds, gap):
    for _, held in KFold(folds).split(positions):
        distance = np.abs(positions[:, None] - positions[held]).min(axis=1)
        yield np.flatnonzero(distance > gap), held


def refitted_errors(model, X, y, positions, folds, gap):
    errors = np.zeros((len(ALPHAS), y.shape[1]))
    for train, held in literal_folds(positions, folds, gap):
        for row, alpha in zip(errors, ALPHAS, strict=True):
            fitted = model.set_params(alpha=alpha).fit(X[train], y[train])
            row += ((fitted.predict(X[held]) - y[held]) ** 2).sum(axis=0)
    return errors


@pytest.mark.parametrize("count", [23, 81, 202, 271])
@pytest.mark.parametrize(("folds", "gap"), [(5, 0), (5, 6), (2, 3), (11, 1)])
def test_fold_errors_equal_a_kernel_ridge_loop(count, folds, gap):
    X, y = problem(count)
    positions = np.arange(count)
    expected = refitted_errors(KernelRidge(kernel="rbf", gamma=0.2), X, y, positions, folds, gap)
    found = GramRidge(rbf_kernel(X, gamma=0.2), y, gapped_folds(positions, folds, gap)).fold_errors(
        ALPHAS, 4
    )
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@given(st.integers(20, 60), st.integers(2, 7), st.integers(0, 3), st.integers(0, 99))
def test_gaps_are_measured_between_positions(count, folds, gap, seed):
    positions = np.cumsum(np.random.default_rng(seed).integers(1, 4, count))
    rows = np.arange(count)
    bounds = gapped_folds(positions, folds, gap)
    for (a, start, stop, b), (train, held) in zip(
        bounds, literal_folds(positions, folds, gap), strict=True
    ):
        assert [*rows[:a], *rows[b:]] == list(train)
        assert list(rows[start:stop]) == list(held)


@pytest.mark.parametrize("count", [2, 3, 10, 25])
def test_a_huge_gap_leaves_every_fold_something_to_train_on(count):
    bounds = gapped_folds(np.arange(count), 5, 10**6)
    assert (bounds[:, 0] + count - bounds[:, 3] > 0).all()


@given(st.integers(1, 500), st.integers(1, 500))
def test_spaced_rows_are_distinct_and_in_range(count, most):
    rows = spaced_rows(count, most)
    assert len(rows) == min(count, most)
    assert (np.diff([-1, *rows, count]) > 0).all()


@pytest.mark.parametrize("count", [1189, 1200])
def test_spaced_rows_meet_every_phase_of_a_season(count):
    assert np.bincount(spaced_rows(count, 100) % 12, minlength=12).min() >= 3


@pytest.mark.parametrize("count", [30, 270])
def test_an_indefinite_matrix_rules_out_only_the_small_alphas(count):
    X, y = problem(count)
    gram = X @ X.T - 0.5 * np.eye(count)
    errors = GramRidge(gram, y, gapped_folds(np.arange(count), 5, 0)).fold_errors(ALPHAS, 4)
    assert np.isinf(errors[:2]).all() and np.isfinite(errors[2]).all()


@given(st.integers(4, 30), st.integers(1, 40), st.integers(1, 3), st.integers(1, 19))
def test_any_number_of_targets_and_alphas_gives_each_horizons_sum(count, targets, horizons, tried):
    X, _ = problem(count)
    y = np.random.default_rng(targets).normal(size=(count, horizons * targets))
    gram, alphas = rbf_kernel(X), np.logspace(-4, 0, tried)
    expected = np.zeros((tried, y.shape[1]))
    for train, held in KFold(4).split(X):
        for row, alpha in zip(expected, alphas, strict=True):
            shifted = gram[np.ix_(train, train)] + alpha * np.eye(len(train))
            forecast = gram[np.ix_(held, train)] @ np.linalg.solve(shifted, y[train])
            row += ((forecast - y[held]) ** 2).sum(axis=0)
    found = GramRidge(gram, y, gapped_folds(np.arange(count), 4, 0)).fold_errors(alphas, horizons)
    np.testing.assert_allclose(found, expected.reshape(tried, horizons, -1).sum(axis=2), rtol=1e-8)


def test_an_indefinite_matrix_is_still_solved():
    X, y = problem(30)
    gram = X @ X.T - 0.5 * np.eye(30)
    found = GramRidge(gram, y, None).coefficients(np.full(4, 0.1))
    np.testing.assert_allclose(gram @ found + 0.1 * found, y, atol=1e-10)


def test_each_target_is_solved_with_its_own_alpha():
    X, y = problem(30)
    gram, alphas = rbf_kernel(X), np.array([0.1, 1.0, 0.1, 0.01])
    expected = KernelRidge(alpha=alphas, kernel="precomputed").fit(gram, y).dual_coef_
    np.testing.assert_allclose(GramRidge(gram, y, None).coefficients(alphas), expected, atol=1e-10)


@pytest.mark.parametrize("chunk", [7, 90])
def test_feature_ridge_in_chunks_equals_a_ridge_loop(chunk):
    X, y = problem(90)
    ridge = FeatureRidge(gapped_folds(np.arange(90), 5, 4), 6, 4)
    for start in range(0, 90, chunk):
        ridge.add(start, X[start : start + chunk], y[start : start + chunk])
    expected = refitted_errors(Ridge(fit_intercept=False), X, y, np.arange(90), 5, 4)
    np.testing.assert_allclose(ridge.fold_errors(ALPHAS, 4), expected, rtol=1e-9)
    alphas = np.array([1.0, 30.0, 0.1, 1.0])
    weights = Ridge(alpha=alphas, fit_intercept=False).fit(X, y).coef_.T
    np.testing.assert_allclose(ridge.coefficients(alphas), weights, atol=1e-12)


def test_nystrom_features_are_exact_for_a_low_rank_kernel():
    X, _ = problem(50)
    gram = X @ X.T
    features = gram[:, :20] @ whitening(gram[:20, :20])
    assert features.shape == (50, 6)
    np.testing.assert_allclose(features @ features.T, gram, atol=1e-10)


def test_metrics_pool_the_channels():
    truth, noise = problem(40)
    truth = truth[:, :4] * [1, 2, 3, 4]
    predicted = truth + noise
    pooled = r2_score(truth, predicted, multioutput="variance_weighted")
    assert r2(truth, predicted) == pytest.approx(pooled)
    assert rmse(truth, predicted) == pytest.approx(
        root_mean_squared_error(truth.ravel(), predicted.ravel())
    )


def test_metrics_of_a_constant_or_misshapen_truth():
    assert r2([0.1] * 3, [0.1] * 3) == 1
    assert r2([0.1] * 3, [0.2] * 3) == 0
    with pytest.raises(InputError, match="same shape"):
        r2(np.zeros((3, 1)), np.zeros(3))
