"""Scores of a forecast. Rows are windows; the other axes hold the z-scored state."""

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats, finite_array
from qkforecast.errors import InputError


def r2(truth: ArrayLike, predicted: ArrayLike) -> float:
    """1 − Σ‖ŷ − y‖² / Σ‖y − ȳ‖², pooled over the channels."""
    truth, errors = _errors(truth, predicted)
    return explained(float((errors**2).sum()), spread(truth))


def rmse(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The root of the mean squared error over all windows and channels."""
    return float(np.sqrt((_errors(truth, predicted)[1] ** 2).mean()))


def spread(truth: Floats) -> float:
    """Σ‖y − ȳ‖², which is exactly 0 for a constant."""
    shifted = truth - truth[0]
    return float(((shifted - shifted.mean(axis=0)) ** 2).sum())


def explained(squared_error: float, total: float) -> float:
    """R² from its two sums. As in scikit-learn, a constant truth scores 1 if met and 0 if not."""
    return 1 - squared_error / total if total > 0 else float(squared_error == 0)


def _errors(truth: ArrayLike, predicted: ArrayLike) -> tuple[Floats, Floats]:
    truth, predicted = finite_array("The truth", truth), finite_array("The forecast", predicted)
    if truth.shape != predicted.shape or truth.ndim == 0 or truth.size == 0:
        raise InputError(
            f"The truth has shape {truth.shape} and the forecast {predicted.shape}. "
            "Give both the same shape, with at least one row."
        )
    return truth, predicted - truth
