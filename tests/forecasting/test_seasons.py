import numpy as np
import pandas as pd
import pytest

from qkforecast.data.systems import SYSTEMS
from qkforecast.forecasting.api import forecast
from qkforecast.series.channels import History, find_form
from qkforecast.series.seasons import candidate_cycles

pytestmark = pytest.mark.filterwarnings("error")

WEEK = np.array([0.9, 0.8, 0.9, 1.1, 1.5, 1.2, 0.6])


def examined(values, times=None):
    return find_form(values, candidate_cycles(times, len(values), None), None)


def periods(values, times=None):
    return [cycle.period for cycle in examined(values, times).cycles]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.mark.parametrize(
    ("frequency", "expected"),
    [
        ("MS", [12]),
        ("QE", [4]),
        ("BME", [12]),
        ("YS", []),
        ("W", [52.18]),
        ("B", [5, 260.9]),
        ("h", [24, 168, 8766]),
        ("bh", [8, 40, 2090]),
    ],
)
def test_the_calendar_gives_the_periods(frequency, expected):
    times = pd.date_range("1900", periods=2000 if "h" in frequency else 300, freq=frequency)
    found = [cycle.period for cycle in candidate_cycles(times, len(times), None)]
    assert found == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("period", [4, 7, 12, 365.25 / 7])
def test_a_season_is_found_under_a_trend_and_gaps(period):
    samples = np.arange(round(20 * period))
    season = 3 * np.sin(2 * np.pi * samples / period)
    values = season + samples * 20 / len(samples) + 0.3 * noise(len(samples))
    values[[9, 40, 41]] = np.nan
    form = examined(values)
    assert form.trending
    assert [cycle.period for cycle in form.cycles] == pytest.approx([period], rel=0.01)
    assert form.seasons[0].at(samples) == pytest.approx(season, abs=0.45)
    history = History(values[:, None], len(values), [form], 1, 0)
    assert history.restore(history.adjusted, samples)[:, 0] == pytest.approx(values, nan_ok=True)


def test_a_day_and_a_week_are_both_found():
    hours = np.arange(24 * 7 * 6)
    load = 3 * np.sin(hours * np.pi / 12) + 2 * (hours // 24 % 7 < 5) + 0.2 * noise(len(hours))
    assert sorted(periods(load)) == [24, 168]


def test_the_forecast_takes_a_season_as_it_is_now():
    months = np.arange(252)
    truth = (1 + months / 30) * np.cos(months * np.pi / 6)
    result = forecast(truth[:240] + 0.1 * noise(240), 12, model="ets")
    # The mean of all years would be short by 5.
    assert result.values[:, 0] == pytest.approx(truth[240:], abs=3)


@pytest.mark.parametrize("model", ["seasonal", "ets", "linear"])
def test_a_weekday_keeps_its_phase_across_holidays(model):
    days = pd.bdate_range("2023-01-02", periods=150).delete([17, 58, 59, 101, 146])
    sales = pd.Series(100 * WEEK[days.day_of_week] + noise(len(days)), days)
    result = forecast(sales, 5, model=model)
    assert result.values[:, 0] == pytest.approx(100 * WEEK[result.times.day_of_week], abs=4)


def test_an_hour_keeps_its_phase_when_the_clocks_change():
    hours = pd.date_range("2024-03-10", "2024-03-30 23:00", freq="h", tz="Europe/Paris")
    load = pd.Series(10.0 * (hours.hour == 8) + 0.1 * noise(len(hours)), hours)
    result = forecast(load, 24, model="ets")
    assert result.times[result.values[:, 0].argmax()].hour == 8


@pytest.mark.parametrize("left", [0.0, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_a_season_outlives_closures(left, seed):
    days = pd.date_range("2021-03-01", periods=300)
    visitors = 500 * WEEK[days.day_of_week] * np.exp(0.08 * noise(300, seed=seed))
    for start, stop in [(160, 190), (215, 240), (262, 272)]:
        visitors[start:stop] *= left
    result = forecast(pd.Series(visitors, days), 7)
    assert result.values[:, 0] == pytest.approx(500 * WEEK[result.times.day_of_week], rel=0.25)


@pytest.mark.parametrize("closed", [[40, 75, 96, 124, 138], [148, 149]])
@pytest.mark.parametrize("sundays", [1, 0])
def test_single_closed_days_move_neither_their_weekday_nor_the_level(closed, sundays):
    days, week = pd.date_range("2023-01-02", periods=150), 100 * WEEK * np.r_[np.ones(6), sundays]
    sales = week[days.day_of_week] * (1 + 0.05 * noise(150))
    sales[closed] = 0
    result = forecast(pd.Series(sales, days), 7)
    assert result.times[0] == days[-1] + pd.Timedelta(days=1)
    assert result.values[:, 0] == pytest.approx(week[result.times.day_of_week], abs=10)
    assert (result.lower == 0).all() == (149 in closed)


def test_zeros_that_go_on_are_a_new_level():
    days = pd.date_range("2023-01-02", periods=150)
    sales = np.where(np.arange(150) < 135, 100 * WEEK[days.day_of_week] + noise(150), 0)
    assert forecast(pd.Series(sales, days), 7).values.mean() < 25


def test_a_season_outlives_any_one_more_row():
    months = np.arange(100)
    values = 50 + 0.3 * months + 4 * np.sin(months * np.pi / 6) + 1.5 * noise(100)
    times = pd.date_range("2010", periods=100, freq="MS")
    assert all(periods(values[:rows], times[:rows]) == [12] for rows in range(36, 100))
    for wild in (1e-3, 500.0):
        assert periods(np.r_[values[:-1], wild], times) == [12]


@pytest.mark.parametrize("system", SYSTEMS.values(), ids=SYSTEMS)
def test_chaos_has_no_season(system):
    assert not any(periods(channel) for channel in system.trajectory(2000).T[:3])


def test_noise_and_random_walks_rarely_have_a_season():
    assert sum(bool(examined(row).describe()) for row in noise(100, 120)) <= 10
    days = pd.date_range("2020", periods=800)
    assert sum(bool(periods(row, days)) for row in noise(50, 800).cumsum(axis=1)) <= 6


def test_growth_in_proportion_is_logged():
    assert examined(np.exp(0.02 * np.arange(200) + 0.05 * noise(200))).log
    assert not examined(50 + np.arange(200) + noise(200)).log
