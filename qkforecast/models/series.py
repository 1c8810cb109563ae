"""A method that reads a whole series, such as Theta, as a model like any other."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats, Ints
from qkforecast.data.splits import Split
from qkforecast.errors import InputError, unknown_name
from qkforecast.models.base import Forecaster
from qkforecast.progress import track


class SeriesForecaster(Forecaster):
    """Finds each channel's trend and seasons in the training span, and continues it from a window.

    Given windows alone, it takes each as a short series of its own.

    Args:
        method: A key of `series.methods.SERIES_MODELS`.
        horizons: How many samples ahead the targets lie, for `fit` and `predict`.
    """

    history = "reads every sample, also those before the window"
    follows_channels = True
    is_general = False

    def __init__(self, method: str = "theta", horizons: Sequence[int] | None = None) -> None:
        self.method = method
        self.horizons = horizons

    def forecast_split(self, split: Split) -> Floats:
        values = split.series.values[: split.test.ends[-1] + 1]
        known = min(split.train.ends[-1] + max(split.horizons), split.test.ends[0]) + 1
        self.settings_ = [{"params": {}} for _ in split.horizons]
        forecasts = self._continued(values, known, split.test.ends, split.horizons)
        return (forecasts - split.mean) / split.std

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        count, self._targets = self._remember_shapes(X, y)[1].shape[1:]
        if self.horizons is None or len(self.horizons) != count:
            raise InputError(
                f"horizons is {self.horizons!r}, but y has {count}. {self.method} continues a "
                "series, so tell it how many samples ahead each lies: set_params(horizons=[...])."
            )
        self.settings_ = [{"params": {}} for _ in range(count)]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        windows, horizons = self._new_windows(X), self.horizons or ()
        forecasts = np.empty((len(windows), len(horizons), self._targets))
        last = np.array([windows.shape[2] - 1])
        for row in track(range(len(windows)), "Continuing windows"):
            forecasts[row] = self._continued(windows[row].T, last[0] + 1, last, horizons)[0]
        return self._shaped(forecasts)

    def _continued(
        self, values: Floats, known: int, origins: Ints, horizons: Sequence[int]
    ) -> Floats:
        # Seasons need pandas, which a comparison without these models never loads.
        from qkforecast.series.channels import History, find_form
        from qkforecast.series.methods import SERIES_MODELS
        from qkforecast.series.seasons import candidate_cycles

        if self.method not in SERIES_MODELS:
            raise unknown_name("method", self.method, SERIES_MODELS)
        cycles = candidate_cycles(None, len(values) + max(horizons), None)
        forms = []
        for channel in track(values[:known].T, "Seasons of the channels"):
            forms.append(find_form(channel, cycles, None))
        history = History(values, known, forms, len(forms), max(horizons))
        return SERIES_MODELS[self.method]().forecast(history, origins)[:, np.array(horizons) - 1]
