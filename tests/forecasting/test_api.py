import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import r2_score

from qkforecast.data.series import Series
from qkforecast.data.sources import load_source
from qkforecast.data.spec import DataSpec
from qkforecast.errors import InputError
from qkforecast.forecasting.api import forecast
from qkforecast.forecasting.backtest import scores
from qkforecast.forecasting.learned import Learned
from qkforecast.forecasting.plan import make_plan
from qkforecast.forecasting.spec import ForecastSpec
from qkforecast.models.catalog import CATALOG, find_model
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.series.channels import History, find_form
from qkforecast.series.methods import SERIES_MODELS

pytestmark = pytest.mark.filterwarnings("error")

# Amplitudes alone cannot tell a window from its negative.
UNABLE = ("persistence", "amplitude")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def wave(samples):
    return np.sin(0.37 * np.arange(samples))


def test_co2_is_forecast_a_year_ahead_with_its_dates():
    series = load_source(DataSpec(data="co2"))
    co2 = pd.Series(series.values[:, 0], series.times, name="co2")
    result = forecast(co2[:-52], 52, model="linear")
    assert list(result.to_frame().time) == list(co2.index[-52:])
    assert np.abs(result.values[:, 0] - co2[-52:]).mean() < 0.5
    assert "a trend and a season of 52.18" in " ".join(result.notes)


def test_auto_follows_growth_with_a_season():
    samples = np.arange(108)
    truth = 100 * np.exp(0.015 * samples) * (1 + 0.2 * np.sin(2 * np.pi * samples / 12))
    result = forecast((truth * (1 + 0.01 * noise(108)))[:96], 12)
    assert result.values[:, 0] == pytest.approx(truth[96:], rel=0.04)
    assert sum(result.blend.weights.values()) == pytest.approx(1)
    assert result.blend.winner in result.verdict


@pytest.mark.parametrize("strategy", ["direct", "recursive"])
@pytest.mark.parametrize(
    "model", [name for name in CATALOG if name not in (*UNABLE, *SERIES_MODELS, "qpinn")]
)
def test_each_model_continues_a_wave_in_its_units(model, strategy):
    truth = 1000 + 50 * wave(83)
    result = forecast(truth[:80], 3, model=model, strategy=strategy)
    assert result.values[:, 0] == pytest.approx(truth[80:], abs=8)


def test_auto_follows_a_swing_on_a_trend_but_not_a_lucky_lead_on_a_plain_one():
    truth = 50 + 0.3 * np.arange(68) + 5 * wave(68)
    result = forecast(truth[:60] + 0.5 * noise(60), 8)
    assert result.values[:, 0] == pytest.approx(truth[60:], abs=1.5)
    plain = forecast((1 + noise(40)).cumsum(), 6)
    assert set(plain.blend.weights) <= set(SERIES_MODELS)


def test_drift_continues_the_mean_change_in_the_series_units():
    growth = 100 * 1.2 ** np.arange(15) * (1 + 0.01 * noise(15))
    result = forecast(growth, 3, model="drift")
    assert "logarithmic" in " ".join(result.notes)
    expected = growth[-1] + np.arange(1, 4) * (growth[-1] - growth[0]) / 14
    assert result.values[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(("samples", "searches"), [(700, 1), (100, 5)])
def test_a_kernel_is_tuned_once_when_it_has_all_its_windows(monkeypatch, samples, searches):
    calls, search = [], KernelForecaster._search
    monkeypatch.setattr(KernelForecaster, "_search", lambda *a: calls.append(1) or search(*a))
    forecast(wave(samples) + 0.1 * noise(samples), 2, model="recency", season=0)
    assert len(calls) == searches


def test_a_reservoir_with_kept_settings_still_learns():
    result = forecast(wave(700), 2, model="esn")
    assert result.values[:, 0] == pytest.approx(wave(702)[-2:], abs=0.01)


def test_seasonal_repeats_a_half_hourly_week():
    week = np.tile(np.sin(np.arange(48) * np.pi / 48), 7) * np.repeat([5, 5, 5, 5, 4, 1, 1], 48)
    load = np.tile(week, 6) + 0.1 * noise(6 * 336)
    result = forecast(load, 340, model="seasonal")
    assert np.array_equal(result.values[:, 0], np.resize(load[-336:], 340))


def test_models_that_coincide_count_once():
    ranked = forecast(noise(20), 2, trend=False, season=0).blend.rmse
    assert {"persistence", "seasonal", "drift"} & set(ranked) == {"drift"}


def test_a_hopeless_model_leaves_a_long_backtest_but_keeps_its_rank(monkeypatch):
    fits, fit = [], Learned.forecast
    monkeypatch.setattr(
        Learned, "forecast", lambda s, *a: fits.append(s._model.label) or fit(s, *a)
    )
    logistic = [0.3]
    for _ in range(400):
        logistic.append(3.9 * logistic[-1] * (1 - logistic[-1]))
    blend = forecast(logistic, 1).blend
    assert (fits.count("linear"), fits.count(blend.winner)) == (1, 5)
    assert blend.rmse["linear"] > 3 * blend.rmse[blend.winner]
    assert "linear" not in blend.weights


def test_a_season_too_short_for_the_backtest_is_used_in_full():
    year = [0.0, 9, 2, 7, 1, 8, 3, 9, 0, 6, 2, 8]
    sales = 50 + np.resize(year, 31) + 0.1 * noise(31)
    result = forecast(sales, 6, season=12, trend=False)
    assert "persistence" not in result.blend.weights
    assert result.values[:, 0] == pytest.approx(50 + np.resize(year, 37)[31:], abs=2)


def test_persistence_is_the_last_value_whatever_the_season():
    values = 10 * np.sin(2 * np.pi * np.arange(100) / 12) + noise(100)
    assert forecast(values, 5, model="persistence").values == pytest.approx(values[-1])


@pytest.mark.parametrize("strategy", ["direct", "recursive"])
def test_an_input_informs_the_forecast_but_gets_none(strategy):
    driver = noise(303)
    frame = pd.DataFrame({"driver": driver[3:], "sales": 5 * driver[:-3], "other": noise(300)})
    options = {"columns": "sales", "model": "linear", "strategy": strategy}
    result = forecast(frame, 3, inputs="driver", **options)
    assert result.columns == ("sales",)
    assert result.values[:, 0] == pytest.approx(5 * driver[-3:], abs=0.2)
    assert forecast(frame, 3, **options).backtest[0]["r2"] < 0.1


@pytest.mark.parametrize("level", [0.9, 80])
def test_intervals_cover_futures_that_were_never_seen(level):
    hits = []
    for seed in range(40):
        walk = noise(204, 3, seed=seed).cumsum(axis=0)
        result = forecast(walk[:200], 4, model="theta", level=level, season=0)
        hits.append((result.lower <= walk[200:]) & (walk[200:] <= result.upper))
    assert np.mean(hits) == pytest.approx(result.level, abs=0.05)


@pytest.mark.parametrize("fill", [None, "linear"])
@pytest.mark.parametrize("model", [*SERIES_MODELS, "linear", "esn", "recency"])
def test_later_values_change_no_earlier_forecast(model, fill):
    values = (noise(200).cumsum() + 4 * np.sin(np.arange(200) * np.pi / 6))[:, None]
    values[[30, 125]] = np.nan
    changed = np.r_[values[:141], 100 * noise(59, 1)]
    plan = make_plan(Series(values, ("a",)), 1, ForecastSpec(steps=3, window=4, fill=fill))
    forms = [find_form(values[:, 0], plan.cycles, None)]
    assert forms[0].cycles

    def forecasts(data):
        made = SERIES_MODELS.get(model, lambda: Learned(find_model(model).model(), plan, forms))()
        return made.forecast(History(data, 120, forms, 1, 3), np.array([119, 140]))

    first, second = forecasts(values), forecasts(changed)
    assert np.array_equal(first, second)


def test_scores_follow_their_definitions():
    truth, value = np.array([1.0, 2, np.nan, 4]), np.array([2.0, 2, 9, 1])
    tested = np.array([truth, value, value - 1, value + 1])[:, :, None]
    (found,) = scores(tested, past=np.array([0.0, 1, 4, np.nan]))
    assert found == pytest.approx(
        {
            "r2": r2_score([1, 2, 4], [2, 2, 1]),
            "rmse": np.sqrt(10 / 3),
            "mase": (4 / 3) / 2,
            "smape": 200 * (1 / 3 + 3 / 5) / 3,
            "coverage": 2 / 3,
            "forecasts": 3,
        }
    )


@pytest.mark.parametrize(
    "values",
    [
        noise(12),
        np.arange(40.0),
        np.tile([1.0, 5, 2, 0], 12),
        np.r_[np.zeros(45), 1, 0, 3],
        2.0 ** np.arange(50),
        1e-90 * wave(50),
        1e90 * wave(50),
        np.r_[np.full(40, np.nan), wave(30), np.nan],
    ],
    ids=["short", "line", "exact season", "zeros", "doubling", "tiny", "huge", "late start"],
)
def test_awkward_series_give_finite_ordered_forecasts(values):
    result = forecast(values, 14)
    assert np.isfinite([result.lower, result.upper]).all()
    assert (result.lower <= result.values).all()
    assert (result.values <= result.upper).all()


def test_dates_go_on_past_the_last_that_nanoseconds_can_hold():
    years = pd.date_range("2240", periods=20, freq="YS", unit="ns")
    assert forecast(pd.Series(wave(20), years), 5).times[-1].year == 2264


def test_a_line_and_an_exact_season_go_on():
    assert forecast(np.arange(40.0), 3).values[:, 0] == pytest.approx([40, 41, 42])
    assert forecast(np.tile([1.0, 5, 2, 0], 12), 4).values[:, 0] == pytest.approx(
        [1, 5, 2, 0], abs=1e-6
    )


def test_a_gap_near_the_end_is_filled_and_noted():
    values = wave(200) + 0.02 * noise(200)
    values[-2] = np.nan
    result = forecast(values, 2, model="linear")
    assert result.values[:, 0] == pytest.approx(wave(202)[-2:], abs=0.1)
    assert "Filled gaps in the inputs (linear)" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (wave(8), {}, "too short: it has 8"),
        (wave(20), {"model": "joint"}, "too short for joint"),
        (np.ones(50), {}, "constant"),
        (np.r_[wave(50), np.inf], {}, "Row 50 has 'inf'"),
        (wave(50), {"level": 100}, "fraction such as 0.9"),
        (wave(50), {"steps": 0}, "'steps' is 0"),
        (wave(50), {"season": 40}, "fewer than 2 such cycles"),
        (wave(50), {"window": 64}, "smaller --window"),
        (
            np.c_[wave(80), np.r_[wave(30), np.full(50, np.nan)]],
            {"fill": "linear"},
            r"gaps \(50 in 'column2'\).* or --columns without that one",
        ),
        (np.c_[wave(80), np.r_[wave(79), np.nan]], {}, "'column2' has no value there"),
        (wave(50), {"model": "jiont"}, "Did you mean 'joint'"),
        (wave(50), {"inputs": "column1"}, "Every column is an input"),
        (wave(50), {"backend": "ibm:ibm_kingston"}, "does not run on hardware"),
    ],
)
def test_bad_requests_are_explained(values, options, message):
    with pytest.raises(InputError, match=message):
        forecast(values, **options)


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("strategy", ["recursive", "direct", "multioutput"])
def test_the_forecaster_is_a_regressor_for_sktime(strategy):
    from sktime.forecasting.compose import make_reduction

    model = make_reduction(KernelForecaster(RBF()), strategy=strategy, window_length=8)
    predicted = model.fit(pd.Series(wave(120)), fh=[1, 2, 3]).predict()
    assert list(predicted) == pytest.approx(wave(123)[120:], abs=0.02)


def test_a_backtest_that_cannot_fit_is_refused_before_any_fit(monkeypatch, watching):
    monkeypatch.setattr("qkforecast.memory.total_memory", lambda: 4 * 2**30)
    with (
        watching("Looking for seasons", lambda *_: pytest.fail("The work began.")),
        pytest.raises(InputError, match=r"1,000 steps in 30 columns would need about .* --steps"),
    ):
        forecast(noise(2000 * 30).reshape(2000, 30), 1000)
