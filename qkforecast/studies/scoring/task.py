"""The task behind every score: one model on one split and back end, at every horizon."""

import numpy as np

from qkforecast.backends.base import Backend
from qkforecast.data.spec import DataSpec
from qkforecast.data.splits import Split, make_split
from qkforecast.diagnostics.outlook import fitted_outlook
from qkforecast.models.metrics import r2, rmse
from qkforecast.models.model import Model
from qkforecast.progress import Stage
from qkforecast.store import Result
from qkforecast.studies.scoring.grams import measured_grams
from qkforecast.studies.scoring.holding import fit_held
from qkforecast.studies.scoring.scores import block_length

# A report draws no more than this, so the stored trace does not grow with the data.
_TRACE_WINDOWS, _TRACE_CHANNELS = 150, 3

# A split, or the settings and seed that make it.
Portable = Split | tuple[DataSpec, int]


def as_split(windows: Portable) -> Split:
    return windows if isinstance(windows, Split) else make_split(*windows)


def score_model(
    model: Model,
    windows: Portable,
    backend: Backend | None,
    seed: int,
    tuned_as: Model | None = None,
    keep_grams: bool = False,
) -> Result:
    """Each horizon's figures, each test window's errors, and the forecasts that a report draws.

    Args:
        tuned_as: The same model as it runs on the exact back end, whose settings this fit keeps.
    """
    split, backend = as_split(windows), backend and backend.with_seed(seed)
    with Stage(total=20) as stage:
        with stage.part(19):
            if tuned_as is None or backend is None:
                fit = model.fit_predict(split, backend, seed)
            else:
                fit = fit_held(model, tuned_as, split, backend, seed)
        with stage.part(1), Stage("Diagnostics"):
            diagnostics = fit.estimator.diagnostics(split)
            outlook = fitted_outlook(fit.estimator, split)
    truth, horizons = split.test.targets, split.horizons
    figures = [
        {
            "r2": r2(truth[:, h], fit.predictions[:, h]),
            "rmse": rmse(truth[:, h], fit.predictions[:, h]),
        }
        | further
        | outlook[h]
        for h, further in enumerate(diagnostics.figures)
    ]
    shifted = truth - truth[0]  # so that a constant's spread is exactly 0
    spreads = ((shifted - shifted.mean(axis=0)) ** 2).sum(axis=2)
    shown = np.s_[:_TRACE_WINDOWS, int(np.argmax(horizons)), :_TRACE_CHANNELS]
    scaled = np.stack([truth[shown], fit.predictions[shown]])
    arrays = {
        "errors": ((fit.predictions - truth) ** 2).sum(axis=2),
        "spreads": spreads,
        "trace": scaled * split.std[:_TRACE_CHANNELS] + split.mean[:_TRACE_CHANNELS],
    }
    blocks = [block_length(split.test.ends, h, spreads[:, i]) for i, h in enumerate(horizons)]
    values = {"figures": figures, "blocks": blocks, "settings": fit.settings}
    grams = measured_grams(fit.estimator, split) if keep_grams else Result({})
    return Result(values | grams.values, arrays | diagnostics.arrays | grams.arrays)
