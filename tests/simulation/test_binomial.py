import numpy as np
import pytest
from scipy import stats

from qkforecast import AeRot, Overlaps, Shots
from qkforecast.backends.drawing import draw, request_seed
from qkforecast.backends.exact import Exact, LastingShots
from qkforecast.simulation.binomial import LEAST_VARIANCE, binomial, quantiles


def test_each_count_is_scipys_quantile_of_its_score():
    generator, size = np.random.default_rng(0), 60_000
    trials = np.round(10 ** generator.uniform(0.9, generator.choice([2, 4, 8], size)))
    chances = 10 ** generator.uniform(-np.log10(trials), -0.3)
    chances = np.where(generator.random(size) < 0.5, chances, 1 - chances)
    wide = trials * chances * (1 - chances) >= LEAST_VARIANCE
    trials, chances = trials[wide], chances[wide]
    scores = generator.uniform(-6, 6, len(trials))
    counts = quantiles(scores, trials, chances, trials * chances * (1 - chances))
    assert np.all(stats.binom.cdf(counts - 1, trials, chances) < stats.norm.cdf(scores))
    assert np.all(stats.norm.cdf(scores) <= stats.binom.cdf(counts, trials, chances))


@pytest.mark.parametrize("trials", [1, 12, 1024, 10**12])
def test_counts_are_binomial_where_narrow_and_wide_entries_mix(trials):
    kinds, size = np.array([0.0, 1.0, 0.3 / trials, 0.3, 1 - 0.9 / trials]), 20_000
    chances = np.tile(kinds, size)
    counts = binomial(np.random.default_rng(1), np.full(len(chances), float(trials)), chances)
    for chance, own in zip(kinds, counts.reshape(size, -1).T, strict=True):
        seen, times = np.unique(own, return_counts=True)
        gaps = times.cumsum() / size - stats.binom.cdf(seen, trials, chance)
        assert np.abs(gaps).max() < 2 / np.sqrt(size)


def test_a_matrix_of_many_blocks_is_mirrored_and_its_outcomes_share_the_shots():
    request = Overlaps(AeRot().encode(np.ones((300, 4))), outcomes=(0, 1, 2))
    chances, shots = np.array([0.5, 0.3, 0.2]), 100
    tables = np.tile(chances[:, None, None], (1, 300, 300))
    alone = draw(request, tables[:1].copy(), shots, 7).value
    found = draw(request, tables, shots, 7).value
    np.testing.assert_array_equal(found, found.swapaxes(1, 2))
    np.testing.assert_array_equal(found[:1], alone)
    np.testing.assert_allclose(found.sum(axis=0), 1)
    upper = found[:, *np.triu_indices(300)]
    covariance = np.diag(chances) - np.outer(chances, chances)
    np.testing.assert_allclose(upper.mean(axis=1), chances, atol=1e-3)
    np.testing.assert_allclose(shots * np.cov(upper), covariance, atol=6e-3)


def test_the_shots_that_tune_a_paid_run_are_numpys_in_the_order_of_the_pairs():
    request = Overlaps(AeRot().encode(np.random.default_rng(0).normal(size=(250, 8))))
    upper, backend = np.triu_indices(250), LastingShots(300, seed=4)
    generator = np.random.default_rng(request_seed(Shots(300, seed=4), 4, request))
    expected = generator.binomial(300, Exact().overlaps(request).value[0][upper]) / 300
    np.testing.assert_array_equal(backend.overlaps(request).value[0][upper], expected)


@pytest.mark.parametrize("backend", [Exact(), Shots()], ids=str)
def test_a_batch_without_rows_gives_a_matrix_without_entries(backend):
    batch = AeRot().encode(np.ones((3, 8)))
    assert backend.answer(Overlaps(batch[:0])).value.shape == (1, 0, 0)
    assert backend.answer(Overlaps(batch, batch[:0])).value.shape == (1, 3, 0)
