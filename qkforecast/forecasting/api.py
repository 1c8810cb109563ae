"""The next steps of a series, with intervals and a backtest."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.data.series import Series
from qkforecast.errors import InputError
from qkforecast.forecasting.backtest import Backtest, Fold, outcomes, run_fold, scores
from qkforecast.forecasting.intervals import Calibration, Prediction
from qkforecast.forecasting.plan import FEWEST_WINDOWS, Plan, load_series, make_plan
from qkforecast.forecasting.result import MOST_NAMED, Forecast, named_columns
from qkforecast.forecasting.spec import AUTO, ForecastSpec
from qkforecast.models.blending import Blend
from qkforecast.progress import Stage, track
from qkforecast.series.channels import Form, History, find_form
from qkforecast.series.closures import find_closures
from qkforecast.series.methods import SERIES_MODELS, SeriesModel
from qkforecast.settings import takes_options
from qkforecast.wording import counted

if TYPE_CHECKING:
    from qkforecast.models.model import Model

# The first fold's time, in those of a later fold, which keeps the settings that it found.
_FIRST_FOLD = 4
# The share of the time that goes to finding seasons, where window models are fitted.
_EXAMINING = 0.12


@takes_options(ForecastSpec)
def forecast(data: object, steps: int = 10, **options: object) -> Forecast:
    """Forecast the `steps` samples that follow `data`.

    Args:
        data: A path, a built-in name, an array (times,) or (times, channels), a pandas Series or
            DataFrame, a `Series` or a `System`.
        steps: How many samples to forecast.

    `model` and `backend` may be objects too, as for `compare`. Hardware is refused.
    """
    spec = ForecastSpec.checked({"steps": steps, **options}, "forecast")
    steps = spec.steps
    if spec.backend != "exact":
        spec.simulator()
    label, chosen = _chosen(spec)
    if not isinstance(chosen, dict) and spec.window is None:
        spec = spec.model_copy(update={"window": chosen.window_with(spec.params) or None})
    series, targets = load_series(data, spec)
    with Stage(total=1) as stage:
        stage.step = _EXAMINING if spec.blends or not isinstance(chosen, dict) else 0.5
        plan, forms = _examined(series, targets, spec)
        given, (series, closed_at_end, closure_notes) = series, _without_closures(series, forms)
        skipped = len(given) - len(series)
        if series is not given:
            changes = {"steps": steps + skipped, "fill": spec.fill or "linear"}
            plan, forms = _examined(series, targets, spec := spec.model_copy(update=changes))
        stage.advance(stage.step)
        stage.step = 1 - stage.done
        models = _models(chosen, plan, series, forms)
        (*tested, prediction), blend = _predicted(series.values, plan, forms, models)
    columns = series.columns[:targets]
    rows = list(_score_rows(series, plan, tested))
    notes = (
        *series.notes,
        *_form_notes(series, forms),
        *closure_notes,
        *_method_notes(series, plan, models),
        *_trouble_notes(columns, prediction),
    )
    return Forecast(
        columns=columns,
        values=prediction.value[0, skipped:],
        lower=np.where(closed_at_end[:targets], 0.0, prediction.lower[0, skipped:]),
        upper=prediction.upper[0, skipped:],
        times=given.times_after(len(given) - 1, steps),
        level=spec.level,
        model=label,
        blend=blend,
        backtest=[row for row in rows if "step" not in row],
        backtest_by_step=[row for row in rows if 0 < row.get("step", 0) <= steps],
        history=given.select(columns),
        notes=notes,
        followed=tuple(compress(columns, prediction.followed[0])),
    )


def _predicted(
    values: Floats, plan: Plan, forms: list[Form], models: dict[str, SeriesModel]
) -> tuple[list[Prediction], Blend]:
    """What was forecast in each fold after the first, and then from the end; the last blend."""
    folds: list[Fold] = []
    made = []
    end = np.array([len(values) - 1])
    costs = [_FIRST_FOLD, *[1] * len(plan.folds)]
    for origins in track([*plan.folds, end], "Backtesting and forecasting", costs):
        history = History(values, origins[0] + 1, forms, plan.targets, plan.spec.steps)
        if not folds:
            folds = [run_fold(history, origins, models)]
            continue
        # A fold is scored with the weights and intervals that earlier folds alone would give.
        backtest = Backtest(models, folds, history)
        blend = backtest.blend()
        calibration = Calibration(backtest, blend, plan.spec.level)
        used = {n: models[n] for n in blend.weights} if origins is end else backtest.contenders()
        folds = [*folds, run_fold(history, origins, used)]
        made.append(calibration.predict(folds[-1]))
    return made, blend


def _examined(series: Series, targets: int, spec: ForecastSpec) -> tuple[Plan, list[Form]]:
    plan = make_plan(series, targets, spec)
    forms = []
    for channel in track(series.values.T, "Looking for seasons"):
        forms.append(find_form(channel, plan.cycles, spec.trend))
    return plan, forms


def _without_closures(series: Series, forms: list[Form]) -> tuple[Series, np.ndarray, list[str]]:
    """The series with closures as gaps, up to its last open row; the channels that end closed."""
    pairs = zip(series.values.T, forms, strict=True)
    closed = np.column_stack([find_closures(channel, form.cycles) for channel, form in pairs])
    if not closed.any():
        return series, closed[-1], []
    kept = slice(np.flatnonzero(~closed.any(axis=1))[-1] + 1)
    times = None if series.times is None else series.times[kept]
    notes = [
        f"Took {counted(closed.sum(), 'zero')} outside the season for closures. The forecast is "
        "for open times."
    ]
    if closed[-1].any():
        notes.append("The series ends in a closure, so the interval reaches down to 0.")
    values = np.where(closed, np.nan, series.values)[kept]
    return replace(series, values=values, times=times), closed[-1], notes


def _chosen(spec: ForecastSpec) -> "tuple[str, dict[str, SeriesModel] | Model]":
    """The model's label, and either the methods that read a whole series or a window model."""
    name = spec.model.lower() if isinstance(spec.model, str) else None
    # The catalog loads the circuit code, which takes longer than a short series' whole forecast.
    if spec.blends:
        return AUTO, {key: method() for key, method in SERIES_MODELS.items()}
    if name in SERIES_MODELS and not spec.params:
        return name, {name: SERIES_MODELS[name]()}
    from qkforecast.forecasting.learned import one_model

    return one_model(spec)


def _models(
    chosen: "dict[str, SeriesModel] | Model",
    plan: Plan,
    series: Series,
    forms: list[Form],
) -> dict[str, SeriesModel]:
    if isinstance(chosen, dict) and not (plan.spec.blends and plan.learnable):
        return chosen
    from qkforecast.forecasting.learned import Learned, blend_members

    if isinstance(chosen, dict):
        return chosen | {m.label: Learned(m, plan, forms) for m in blend_members(plan)}
    if not plan.learnable:
        raise InputError(
            f"{series.name} is too short for {chosen.label}: its first half must hold "
            f"{FEWEST_WINDOWS} windows of {plan.window + 1} samples and {plan.block} more, without "
            "gaps. Give more rows, a smaller --window, --strategy recursive, or --model auto."
        )
    return {chosen.label: Learned(chosen, plan, forms)}


def _score_rows(series: Series, plan: Plan, tested: list[Prediction]) -> Iterator[dict[str, Any]]:
    origins, values = np.concatenate(plan.folds[1:]), series.values[:, : plan.targets]
    made = zip(*((one.value, one.lower, one.upper) for one in tested), strict=True)
    arrays: list[Floats] = [outcomes(values, origins, plan.spec.steps), *map(np.concatenate, made)]
    for place, column in enumerate(series.columns[: plan.targets]):
        parts, past = [part[:, :, place] for part in arrays], values[: origins[0] + 1, place]
        yield {"column": column, **scores([part.reshape(-1, 1) for part in parts], past)[0]}
        steps = np.flatnonzero((~np.isnan(parts[0])).sum(axis=0) > 1)
        by_step = scores([part[:, steps] for part in parts], past)
        for step, row in zip(steps.tolist(), by_step, strict=True):
            yield {"column": column, "step": step + 1, **row}


def _form_notes(series: Series, forms: list[Form]) -> Iterator[str]:
    pairs = zip(series.columns, forms, strict=True)
    found = [f"{column!r} has {form.describe()}." for column, form in pairs if form.describe()]
    yield from found[:MOST_NAMED]
    if len(found) > MOST_NAMED:
        yield f"{len(found) - MOST_NAMED} more columns have a trend or a season."


def _method_notes(series: Series, plan: Plan, models: dict[str, SeriesModel]) -> Iterator[str]:
    spec, values = plan.spec, series.values
    if any(model.costly for model in models.values()):
        fed_back = f"{plan.block} at a time and fed back"
        how = "directly" if plan.block == spec.steps else fed_back
        yield f"Windows have {plan.window} samples; the steps are predicted {how}."
        spoiled = len(values) - plan.window - plan.block - len(plan.training_ends(values))
        if spoiled:
            yield f"Left out {spoiled:,} training windows that touch a gap."
        yield from (note for model in models.values() if (note := model.note))
    elif spec.blends:
        yield "There are too few windows to train on, so only the series models competed."
    if spec.fill and np.isnan(values).any():
        yield f"Filled gaps in the inputs ({spec.fill}); no target is a filled value."
    origins = np.concatenate(plan.folds[1:])
    yield f"The backtest forecast from {len(origins):,} later points, refitting as it went."
    if 2 * spec.steps > len(values) - plan.folds[0][0]:
        yield "The last steps lie beyond the backtest's reach; their intervals are extrapolated."


def _trouble_notes(columns: tuple[str, ...], made: Prediction) -> Iterator[str]:
    def named(chosen: np.ndarray) -> str:
        return named_columns(list(compress(columns, chosen[0])))

    if made.shifted.any():
        yield (
            f"The latest samples of {named(made.shifted)} shift in a way unlike the earlier ones. "
            "The interval is widened to hold both the new level and a return to the old."
        )
    if made.disputed.any():
        yield (
            f"The models disagree about {named(made.disputed)} more than they did in the "
            "backtest, so the interval is widened."
        )
