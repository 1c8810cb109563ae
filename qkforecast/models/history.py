"""How much of a split each kind of model is given. None sees past the last training target."""

from typing import Any

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.data.gaps import bridged, usable_ends
from qkforecast.data.splits import Split
from qkforecast.data.windows import Windows, cut_windows
from qkforecast.models.bounds import bounded

MAX_DENSE_WINDOWS = 3_000


def run_on_windows(model: Any, split: Split) -> Floats:
    return model.fit(split.train.inputs, split.train.targets).predict(split.test.inputs)


def run_bounded(model: Any, split: Split) -> Floats:
    train = split.train
    return bounded(run_on_windows(model, split), split.test.inputs, train.inputs, train.targets)


def run_on_every_window(model: Any, split: Split) -> Floats:
    """Train on the window that ends at each sample of the training span, up to the latest 3,000."""
    window = min(split.window, model.memory)
    values, ends, targets = _training_span(split, window)
    inputs = cut_windows(values, ends, window, (), np.zeros(1), np.ones(1)).inputs
    model.set_params(gap=window + max(split.horizons)).fit(inputs, targets, positions=ends)
    return model.predict(split.test.inputs[:, :, -window:])


def run_echo_state(model: Any, split: Split) -> Floats:
    """Drive the reservoir along the series. Across a gap it is fed the last known value."""
    values, ends, targets = _training_span(split, split.window)
    model.set_params(gap=split.window + max(split.horizons))
    model.fit_series(bridged(values), ends, targets)
    return model.predict_series(bridged(_inputs(split, split.test)), split.test.ends)


def _training_span(split: Split, window: int) -> tuple[Floats, Ints, Floats]:
    """The inputs up to the last training window, the samples to train at, and their targets."""
    train, horizons = split.train, split.horizons
    span = split.series.values[: train.ends[-1] + max(horizons) + 1]
    ends = np.union1d(usable_ends(span, window, horizons, None), train.ends)
    ends = ends[-MAX_DENSE_WINDOWS:]
    targets = (span[ends[:, None] + np.array(horizons)] - split.mean) / split.std
    return _inputs(split, train), ends, targets


def _inputs(split: Split, windows: Windows) -> Floats:
    """The z-scored series up to the last of `windows`, with whatever they have filled in."""
    values = (split.series.values[: windows.ends[-1] + 1] - split.mean) / split.std
    values[windows.ends[:, None] + np.arange(1 - split.window, 1)] = windows.inputs.swapaxes(1, 2)
    return values
