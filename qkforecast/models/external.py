"""Any scikit-learn regressor as a model."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import TargetTags, get_tags

from qkforecast.arrays import Floats, finite_array
from qkforecast.backends.requests import Request
from qkforecast.data.splits import Split
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.models.base import Forecaster
from qkforecast.parameters import components
from qkforecast.progress import track

_TRIAL_WINDOWS = 24


class ExternalRegressor(Forecaster):
    """Gives `regressor` each window as one flat row, with the channels in turn.

    One that takes a single target is fitted once for each horizon and channel.
    """

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        windows, targets = self._remember_shapes(X, y)
        rows, columns = _flat(windows), _flat(targets)
        is_tagged = isinstance(self.regressor, BaseEstimator)
        takes = get_tags(self.regressor).target_tags if is_tagged else TargetTags(required=True)
        together = takes.multi_output and (columns.shape[1] > 1 or not takes.single_output)
        parts = [columns] if together else list(columns.T)
        self.regressors_ = [clone(self.regressor, safe=False) for _ in parts]
        for place in track(range(len(parts)), "Fitting regressors"):
            self.regressors_[place].fit(rows, parts[place])
        self.settings_ = [{"params": {}} for _ in range(targets.shape[1])]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        rows = _flat(self._new_windows(X))
        parts = [np.reshape(one.predict(rows), (len(rows), -1)) for one in self.regressors_]
        return self._shaped(finite_array("The regressor's forecast", np.hstack(parts)))

    def sample_request(self, windows: Floats) -> Request | None:
        kernels = (p for p in components(self).values() if isinstance(p, QuantumKernel))
        return next((kernel.requests(_flat(windows))[0] for kernel in kernels), None)

    def check(self, split: Split) -> None:
        """Only a fit shows what another library refuses. A few windows are usually enough."""
        inputs, targets = split.train.inputs, split.train.targets[:, 0, 0]
        try:
            clone(self).fit(inputs[:_TRIAL_WINDOWS], targets[:_TRIAL_WINDOWS]).predict(inputs[:2])
        except ValueError:
            clone(self).fit(inputs, targets).predict(inputs[:2])


def _flat(array: Floats) -> Floats:
    # A copy, since a split's arrays are read-only and a regressor may scale in place.
    return array.reshape(len(array), -1).copy()
