import numpy as np
import pytest
from sklearn.linear_model import Ridge

from qkforecast.errors import InputError
from qkforecast.forecasting.api import forecast
from qkforecast.forecasting.backtest import Backtest, run_fold
from qkforecast.forecasting.intervals import Calibration, half_widths
from qkforecast.series.channels import Form, History

pytestmark = pytest.mark.filterwarnings("error")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def notes(result):
    return " ".join(result.notes)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_are_the_errors_quantiles(level):
    scale = np.array([1.0, 2.0, 3.0])
    errors = np.random.default_rng(0).exponential(size=(20_000, 3)) * scale
    widths, _ = half_widths(errors[..., None], np.arange(20_000), level, np.array([0.5]))
    assert widths[:, 0] == pytest.approx(-scale * np.log(1 - level), rel=0.05)


def test_intervals_keep_growing_past_the_backtest():
    errors = np.abs(noise(500, 8))
    errors[:, 2:] = np.nan
    widths, _ = half_widths(errors[..., None], np.arange(500), 0.9, np.array([0.5]))
    assert widths[7] == pytest.approx(2 * widths[1])


@pytest.mark.parametrize(("samples", "held", "size"), [(120, 2, 50), (120, 6, -30), (24, 3, 40)])
def test_a_recent_shift_is_followed_and_both_levels_are_held(samples, held, size):
    values = 100 + noise(samples)
    values[-held:] += size
    result = forecast(values, 4)
    assert result.values[0, 0] == pytest.approx(100 + size, abs=4)
    assert result.lower[0, 0] < 100 + min(0, size)
    assert result.upper[0, 0] > 100 + max(0, size)
    assert "'column1' shift in a way unlike" in notes(result)
    assert "A new level has held in 'column1'" in result.verdict
    assert "blends" not in result.verdict


def test_a_shift_is_allowed_for_once():
    result = forecast(100 + noise(120) + 50 * (np.arange(120) >= 115), 1)
    assert [result.lower.item(), result.upper.item()] == pytest.approx([98, 152], abs=4)


@pytest.mark.parametrize(("model", "held"), [("linear", 3), ("theta", 3), ("auto", 1)])
def test_a_named_model_and_a_lone_spike_keep_their_value_in_a_wider_interval(model, held):
    values = 100 + noise(120)
    values[-held:] += 50
    result = forecast(values, 3, model=model)
    assert (result.lower < 100).all()
    assert (result.upper > 150).all()
    assert "in place of a blend" not in result.verdict


def test_a_shift_under_a_season_widens_its_own_column_alone():
    season = 20 * np.sin(np.arange(123) * np.pi / 6)[:, None]
    values = season[:120] + noise(120, 2)
    values[-3:, 1] += 15
    result = forecast(values, 3)
    assert result.values == pytest.approx(season[120:] + np.array([0, 15]), abs=4)
    steady, shifted = (result.upper - result.lower)[0]
    assert steady < 6 < 15 < shifted
    assert "samples of 'column2' shift" in notes(result)


def test_a_spike_that_has_passed_and_plain_noise_are_no_shift():
    values = 100 + noise(120)
    values[-4] += 50
    assert "shift" not in notes(forecast(values, 3, model="ets"))
    assert "shift" not in notes(forecast(noise(100, 40).cumsum(axis=0), 3, model="drift"))


class Constant:
    """Forecasts `usual` in the backtest, and `final` from the last sample."""

    prior, costly = 1.0, False

    def __init__(self, usual, final):
        self.usual, self.final = usual, final

    def forecast(self, history, origins):
        return np.where(origins == 199, self.final, self.usual).reshape(-1, 1, 1)


@pytest.mark.parametrize(("apart", "disputed"), [(0.01, False), (10.0, True)])
def test_models_that_part_ways_widen_the_interval_to_hold_them(apart, disputed):
    history = History(noise(200, 1), 200, [Form((), False, False, False)], 1, 1)
    models = {"up": Constant(0.01, apart), "down": Constant(-0.01, -apart)}
    tested, last = (
        run_fold(history, origins, models) for origins in (np.arange(50, 199), np.array([199]))
    )
    backtest = Backtest(models, [tested], history)
    made = Calibration(backtest, backtest.blend(), 0.9).predict(last)
    assert made.disputed.item() == disputed
    half_width = (made.upper - made.lower).item() / 2
    assert half_width == pytest.approx(1.645 * np.hypot(1, apart), rel=0.15)


@pytest.mark.parametrize("steps", [6, 30])
def test_intervals_on_lumpy_growth_do_not_explode(steps):
    orders = np.cumprod([20, 1.0, 1.9, 1.05, 1.0, 2.2, 1.1, 0.95, 2.0, 1.1, 1.0, 2.3, 1.05, 1.8])
    result = forecast(orders, steps)
    assert "logarithmic" in notes(result)
    # The width of a ratio grows no faster than the step.
    ratios = np.r_[result.upper / result.values, result.values / result.lower].reshape(2, -1)
    assert (ratios < 1.5 + np.arange(1, steps + 1)).all()


def test_large_ratios_that_a_long_backtest_has_measured_are_kept():
    rates = np.exp(np.arange(1500)[:, None] / 200 + 0.7 * noise(1500, 3))
    result = forecast(rates, 2, model="ets", season=0)
    assert result.upper / result.values == pytest.approx(np.exp(1.645 * 0.7), rel=0.15)


def test_a_model_that_fails_on_more_rows_is_named():
    class Fragile(Ridge):
        def fit(self, X, y):
            if len(X) > 25:
                raise ZeroDivisionError("too many")
            return super().fit(X, y)

    with pytest.raises(InputError, match=r"model '\w+' cannot run.*ZeroDivisionError: too many"):
        forecast(noise(300), 2, model=Fragile())
