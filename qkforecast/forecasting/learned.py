"""The catalog's models in a forecast: they learn from windows of the adjusted channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.backends.base import Backend
from qkforecast.data.gaps import bridged, filled
from qkforecast.data.placement import spread
from qkforecast.data.series import Series
from qkforecast.data.splits import Split
from qkforecast.data.windows import Windows, require_room
from qkforecast.forecasting.plan import Plan
from qkforecast.forecasting.spec import ForecastSpec
from qkforecast.models.base import TunedSettings
from qkforecast.models.bounds import Bounds
from qkforecast.models.catalog import AutoForecaster, find_model, require_settings
from qkforecast.models.echo_state import EchoStateNetwork
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.model import Model
from qkforecast.models.options import ModelOptions
from qkforecast.models.readout import ReadoutForecaster
from qkforecast.models.series import SeriesForecaster
from qkforecast.models.side import Side
from qkforecast.series.channels import Form, History
from qkforecast.series.methods import SERIES_MODELS, SeriesModel

_READOUT_WINDOWS = 2000
_KERNEL_WINDOWS = 300
_SAMPLED_WINDOWS = 120
_MOST_INPUT_VALUES = 1_000_000
_SEPARATE_HORIZONS = 12
# Windows teach how a series swings or returns to its level. On a plain trend, a win in a short
# backtest is mostly luck.
_PRIOR, _PRIOR_ON_TREND = 2.0, 0.01

# A polynomial can run away outside the data, above all when it is fed its own output.
_BOUNDS_MARGIN = 0.5


def one_model(spec: ForecastSpec) -> tuple[str, dict[str, SeriesModel] | Model]:
    """The label of the model that the user gave, and its method or else the model."""
    model = find_model(spec.model).model()
    require_settings(list(spec.params), [model])
    if isinstance(model.estimator, SeriesForecaster):
        return model.label, {model.label: SERIES_MODELS[model.estimator.method]()}
    return model.label, model


def blend_members(plan: Plan) -> list[Model]:
    """The window models that a blend tries, beside the methods that read a whole series."""
    # Changes are taken already, and a reservoir that is fed back restarts on each window.
    unfit = [EchoStateNetwork] if plan.block < plan.spec.steps else []
    members = [
        member
        for member in AutoForecaster().members()
        if not member.estimator.follows_channels and type(member.estimator) not in unfit
    ]
    require_settings(list(plan.spec.params), members)
    return members


class Learned:
    """A window model as a `SeriesModel`. Each fit starts from the settings of the one before."""

    costly = True

    def __init__(self, model: Model, plan: Plan, forms: Sequence[Form]) -> None:
        trending = np.mean([form.trending and not form.swings for form in forms[: plan.targets]])
        self.prior = float(_PRIOR_ON_TREND**trending * _PRIOR ** (1 - trending))
        spec, self._plan = plan.spec, plan
        with model.blamed():
            self._model = model.configured(spec.part(ModelOptions), spec.params)
        self._backend = spec.simulator(model.own_backend)
        self._settings: TunedSettings | None = None
        self._checked = False

    @property
    def note(self) -> str:
        if self._model.side is not Side.QUANTUM:
            return ""
        backend = self._backend
        where = " on a device model" if backend.has_device else ""
        shots = f"with {backend.shots:,} shots" if backend.shots else "without shot noise"
        return f"{self._model.label} was simulated{where}, {shots}."

    def forecast(self, history: History, origins: Ints) -> Floats:
        plan, known = self._plan, history.known
        past, whole = (
            _Adjusted(filled(levels, plan.spec.fill), history.trending)
            for levels in (history.adjusted[:known], history.adjusted)
        )
        ends = plan.training_ends(history.values[:known])
        if not self._checked:
            self._check(past, ends)
        with self._model.blamed():
            model = _Fitted(self._model, past, ends, plan, self._backend, self._settings)
            adjusted = model.predict(whole, origins, history.steps)
        self._settings = self._settings or model.settings
        return history.restore(adjusted, history.ahead(origins))

    def _check(self, series: "_Adjusted", ends: Ints) -> None:
        ends = spread(ends, _SAMPLED_WINDOWS)
        inputs = series.inputs(series.windows(ends, self._plan.window + 1))
        windows, unit = Windows(inputs, inputs[:, None, :, -1], ends), np.ones(inputs.shape[1])
        names = tuple(map(str, range(len(unit))))
        self._model.check(
            Split(windows, windows, (1,), 0 * unit, unit, 0, Series(series.levels, names), ())
        )
        self._model.check_on(self._backend, inputs)
        self._checked = True


@dataclass(frozen=True)
class _Adjusted:
    """`levels` (T, C) with gaps filled if the user asked, and which channels are `trending`."""

    levels: Floats
    trending: np.ndarray

    def windows(self, ends: Ints, length: int) -> Floats:
        """(M, length, C)."""
        require_room(len(ends) * length * self.levels.shape[1], "The windows")
        return self.levels[ends[:, None] + np.arange(1 - length, 1)]

    def inputs(self, windows: Floats) -> Floats:
        """(M, C, window): the changes of trending channels, and the levels of the others."""
        return (windows[:, 1:] - windows[:, :-1] * self.trending).transpose(0, 2, 1)


class _ShortlistedReservoir(EchoStateNetwork):
    shortlist: list[dict[str, Any]]

    def candidates(self, channels: int, samples: int) -> list[dict[str, Any]]:
        return [
            params for params in super().candidates(channels, samples) if params in self.shortlist
        ]


class _Fitted:
    """A catalog model that predicts a block of steps, and is fed its own blocks to go further.

    Given the `settings` of an earlier fit, a kernel keeps them and a reservoir chooses among
    them, which saves most of the work.
    """

    def __init__(
        self,
        model: Model,
        series: _Adjusted,
        ends: Ints,
        plan: Plan,
        backend: Backend,
        settings: TunedSettings | None,
    ) -> None:
        self._plan, self._trending = plan, series.trending
        channels = series.levels.shape[1]
        # Feeding a forecast back needs the inputs' futures too.
        self._outputs = plan.targets if plan.block == plan.spec.steps else channels
        self._model = model.build(backend, plan.spec.seed)
        if model.has_setting("bounds"):  # Its targets are changes here, and are bounded below.
            self._model.set_params(bounds=False)
        most = _READOUT_WINDOWS if isinstance(self._model, ReadoutForecaster) else _KERNEL_WINDOWS
        if backend.shots and model.side is Side.QUANTUM:
            most = _SAMPLED_WINDOWS
        most = min(most, max(100, _MOST_INPUT_VALUES // (channels * plan.window)))
        reservoir = isinstance(self._model, EchoStateNetwork)
        if settings and reservoir:
            self._model = _ShortlistedReservoir(**self._model.get_params())
            self._model.shortlist = [horizon["params"] for horizon in settings]
        elif settings and isinstance(self._model, KernelForecaster):
            self._model.set_params(settings=settings)
        settled = len(ends) >= _KERNEL_WINDOWS
        self._driven = reservoir and plan.block == plan.spec.steps
        # A reservoir is run through every sample between its windows, so it takes adjacent ones.
        ends = ends[-most:] if self._driven else spread(ends, most)
        windows = series.windows(ends, plan.window + 1)
        future = series.windows(ends + plan.block, plan.block)
        change = (future - self._base(windows))[:, :, : self._outputs]
        self._mean, self._std = change.mean(axis=0), np.maximum(change.std(axis=0), 1e-9)
        targets = (change - self._mean) / self._std
        self._bounds = Bounds(_no_trend(windows), targets, same_units=True, margin=_BOUNDS_MARGIN)
        self._fit(series, windows, ends, targets)
        # A search on few windows is cheap, and a longer past may well overturn it.
        self.settings: TunedSettings | None = self._model.settings_ if settled else None

    def _fit(self, series: _Adjusted, windows: Floats, ends: Ints, targets: Floats) -> None:
        model, reach = self._model, self._plan.window + self._plan.block
        if self._driven:
            model.set_params(gap=reach).fit_series(self._drive(series), ends, targets)
            return
        if isinstance(model, ReadoutForecaster):
            model.set_params(gap=reach).fit(series.inputs(windows), targets, positions=ends)
            return
        if "gap" in model.get_params(deep=False):
            model.set_params(
                gap=int((np.searchsorted(ends, ends + reach) - np.arange(len(ends))).max())
            )
        if isinstance(model, KernelForecaster) and self._plan.block > _SEPARATE_HORIZONS:
            model.set_params(share_settings=True)
        model.fit(series.inputs(windows), targets)

    def predict(self, series: _Adjusted, origins: Ints, steps: int) -> Floats:
        windows = series.windows(origins, self._plan.window + 1)
        blocks: list[Floats] = []
        for done in range(0, steps, self._plan.block):
            if done:
                windows = np.concatenate([windows, blocks[-1]], axis=1)[:, -windows.shape[1] :]
            if self._driven:
                scaled = self._model.predict_series(self._drive(series), origins)
            else:
                scaled = self._model.predict(series.inputs(windows))
            change = self._mean + self._std * self._bounds.clip(scaled, _no_trend(windows))
            blocks.append(self._base(windows)[:, :, : self._outputs] + change)
        return np.concatenate(blocks, axis=1)[:, :steps, : self._plan.targets]

    def _base(self, windows: Floats) -> Floats:
        return windows[:, -1:] * self._trending

    def _drive(self, series: _Adjusted) -> Floats:
        levels = bridged(series.levels)
        return series.inputs(np.concatenate([levels[:1], levels])[None])[0].T


def _no_trend(windows: Floats) -> Floats:
    """Windows that give `Bounds` no level to follow, since the trend is taken out."""
    return np.zeros((len(windows), 1, 1))
