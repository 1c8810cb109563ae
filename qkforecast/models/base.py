"""The base of every model: an estimator from windows to targets, which a study can run."""

from math import prod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from qkforecast.arrays import Floats, finite_array
from qkforecast.backends.requests import Request
from qkforecast.circuits.feature_map import channel_windows
from qkforecast.data.splits import Split
from qkforecast.errors import InputError
from qkforecast.parameters import Estimator, Grid
from qkforecast.progress import Stage

# Squares of the cubes of larger values, summed over a training set, would overflow.
MAX_MAGNITUDE = 1e40

# For each horizon, what a fit chose, as JSON values.
TunedSettings = list[dict[str, Any]]
Figures = dict[str, float | str]


class Diagnostics(NamedTuple):
    """Further columns for each horizon's result row, and arrays for a report's pictures."""

    figures: list[Figures]
    arrays: dict[str, np.ndarray]


class Forecaster(MultiOutputMixin, RegressorMixin, Estimator):
    """X is (windows, samples) or (windows, channels, samples), with the oldest sample first.

    y is (windows,), (windows, targets) or (windows, horizons, targets), and predictions match it.
    A subclass writes `fit` and `predict`, and overrides what else differs for it.
    """

    # What it sees of a split beyond the windows that every model gets, in words.
    history: ClassVar[str] = ""
    # True if it predicts each channel's own future, so that it takes no other targets.
    follows_channels: ClassVar[bool] = False
    # False if it does not fit a target that any sample of the window may decide.
    is_general: ClassVar[bool] = True
    # True if it may turn out quantum or classical, so that a verdict counts it on neither side.
    mixes_sides: ClassVar[bool] = False

    settings_: TunedSettings

    def forecast_split(self, split: Split) -> Floats:
        """Fit on the training span, and forecast the test windows: (test, horizons, channels)."""
        train, test = split.train, split.test
        with Stage(total=2 * len(train) + len(test)) as stage:
            with stage.part(2 * len(train)):
                self.fit(train.inputs, train.targets)
            with stage.part(len(test)):
                return self.predict(test.inputs)

    def peak_bytes(self, split: Split) -> float:
        """About the most memory that `forecast_split` takes, with the split and a few copies."""
        return 4.0 * sum(
            part.inputs.nbytes + part.targets.nbytes for part in (split.train, split.test)
        )

    def check(self, split: Split) -> None:
        """Raise now what a fit on this split would raise, as far as that takes no real work."""

    def diagnostics(self, split: Split) -> Diagnostics:
        """What there is to know besides the scores, after `forecast_split`."""
        return Diagnostics([{} for _ in split.horizons], {})

    def search_grid(self) -> Grid:
        """The values that `fit` tries for each setting."""
        return {}

    def sample_request(self, windows: Floats) -> Request | None:
        """What its back end would run for (M, C, N) windows, before tuning. None if it has none."""
        return None

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """scikit-learn's R², averaged over all horizons and targets."""
        predicted = self.predict(X)
        truth, predicted = (np.reshape(a, (len(predicted), -1)) for a in (y, predicted))
        return float(r2_score(truth, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.regressor_tags.poor_score = not self.is_general
        return tags

    def _remember_shapes(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        # A fit that fails must not leave the last one in place.
        self.__dict__.pop("settings_", None)
        windows, targets = training_arrays(X, y)
        if self.follows_channels and not are_channels(windows, targets):
            raise InputError(
                f"{type(self).__name__} continues {windows.shape[1]} channels, but y has "
                f"{targets.shape[2]} targets. Give one target for each channel."
            )
        validate_data(self, _sized(X), skip_check_array=True)
        self.window_shape_, self.target_shape_ = windows.shape[1:], np.asarray(y).shape[1:]
        return windows, targets

    def _new_windows(self, X: Any) -> Floats:
        check_is_fitted(self, "settings_")
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            validate_data(self, X, skip_check_array=True, reset=False)
        windows = _windows(X)
        if windows.shape[1:] != self.window_shape_:
            raise InputError(
                f"X has {windows[0].size} features, but {type(self).__name__} is expecting "
                f"{prod(self.window_shape_)} features as input, in windows of (channels, samples) "
                f"= {self.window_shape_}. Give that shape, not {windows.shape[1:]}."
            )
        return windows

    def _shaped(self, predictions: Floats) -> Floats:
        return predictions.reshape(len(predictions), *self.target_shape_)


def are_channels(windows: Floats, targets: Floats) -> bool:
    """Whether each target can be the future of one of the windows' channels."""
    return windows.shape[1] in (1, targets.shape[2])


def training_arrays(X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """X as (M, C, N) and y as (M, H, T)."""
    if y is None:
        raise InputError(
            "A fit requires y to be passed, but the target y is None. Give each window's target."
        )
    windows, targets = _windows(X), _bounded("y", y)
    if not 1 <= targets.ndim <= 3 or len(targets) != len(windows) or targets.size == 0:
        raise InputError(
            f"y has shape {targets.shape}, but X has {len(windows)} windows. Give (windows,), "
            "(windows, targets) or (windows, horizons, targets)."
        )
    return windows, targets if targets.ndim == 3 else targets.reshape(len(targets), 1, -1)


def _sized(X: Any) -> Any:
    return X if hasattr(X, "columns") else np.asarray(X)


def _windows(X: ArrayLike) -> Floats:
    """The messages hold the phrases that scikit-learn asks of every estimator."""
    array = _bounded("X", X)
    if array.ndim == 1:
        raise InputError(
            f"X has shape {array.shape}. Reshape your data to (windows, samples) or (windows, "
            "channels, samples), and write a single window as [window]."
        )
    if 0 in array.shape[1:]:
        raise InputError(
            f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required. Give "
            "each window at least one sample."
        )
    return channel_windows(array)


class _NotRealError(InputError, TypeError):
    """Also a TypeError, as scikit-learn raises for entries that are no numbers."""


def _bounded(name: str, values: ArrayLike) -> Floats:
    try:
        array = finite_array(name, values)
    except InputError as error:
        if not isinstance(error.__context__, TypeError):
            raise
        phrase = " Complex data not supported." if np.iscomplexobj(values) else ""
        raise _NotRealError(f"{error}{phrase}") from None
    if array.size and (peak := max(array.max(), -array.min())) > MAX_MAGNITUDE:
        raise InputError(f"{name} reaches {peak:g}; the limit is {MAX_MAGNITUDE:g}. Rescale it.")
    return array
