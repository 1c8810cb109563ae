import numpy as np
import pytest
from statsmodels.tsa.forecasting.theta import ThetaModel

from qkforecast.forecasting.api import forecast
from qkforecast.series.methods import SERIES_MODELS
from qkforecast.series.statistics import column_means, quantile

pytestmark = pytest.mark.filterwarnings("error")


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count)


@pytest.mark.parametrize("seed", range(4))
def test_theta_gives_the_forecast_of_statsmodels(seed):
    values = (1 + noise(60, seed)).cumsum() + 2 * noise(60, seed + 10)
    expected = ThetaModel(values, period=1, deseasonalize=False).fit().forecast(8)
    found = forecast(values, 8, model="theta", season=0).values[:, 0]
    assert found == pytest.approx(np.asarray(expected), abs=0.02)


def test_ets_continues_a_line_from_under_its_noise():
    line = 10 + 2.0 * np.arange(65)
    values = line[:60] + np.r_[0, 3 * noise(58), 6]
    assert forecast(values, 5, model="ets").values[:, 0] == pytest.approx(line[60:], abs=4.5)


def test_damped_follows_a_slope_that_has_turned_and_lets_it_fade():
    values = np.r_[2.0 * np.arange(50), 98 - np.arange(1, 31)] + 0.2 * noise(80)
    changes = np.diff(forecast(values, 10, model="damped", season=0).values[:, 0])
    assert (changes < -0.3).all()
    assert (np.diff(changes) > 0).all()


def test_a_shift_of_level_is_no_slope():
    values = 100 + noise(120) + 50 * (np.arange(120) >= 60)
    assert np.ptp(forecast(values, 20, model="drift").values) < 2


@pytest.mark.parametrize("model", SERIES_MODELS)
def test_a_forecast_does_not_depend_on_the_units(model):
    values = 100 + (1 + noise(40)).cumsum()
    plain, tiny = (forecast(values * unit, 4, model=model) for unit in (1, 1e-30))
    assert tiny.values * 1e30 == pytest.approx(plain.values, rel=1e-4)
    assert tiny.upper * 1e30 == pytest.approx(plain.upper, rel=1e-4)


@pytest.mark.parametrize("method", ["linear", "weibull"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9, 0.99])
def test_quantiles_and_means_with_gaps_are_numpys(method, share):
    values = noise((9, 4, 3))
    values[1:][noise((8, 4, 3), 1) > 0] = np.nan
    values[:, 0, 0] = np.nan
    with pytest.warns(RuntimeWarning):
        expected = np.nanquantile(values, share, axis=0, method=method), np.nanmean(values, axis=0)
    found = quantile(values, share, weibull=method == "weibull"), column_means(values)
    assert np.array(found) == pytest.approx(np.array(expected), nan_ok=True)
    whole = noise((9, 2))
    expected = np.quantile(whole, share, axis=0, method=method)
    assert quantile(whole, share, weibull=method == "weibull") == pytest.approx(expected)


def test_a_forecast_reports_progress_to_its_end(watching):
    seen = []
    with watching("Backtesting and forecasting", lambda done, total: seen.append(done / total)):
        forecast(noise(40).cumsum(), 3)
    assert seen == sorted(seen) and len(seen) == 5 and seen[-1] == 1
