"""How many windows a kernel fit compares with, and what that takes in memory and time."""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from qkforecast.arrays import Ints
from qkforecast.errors import InputError, require_integer
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.tunable import AnyKernel
from qkforecast.models.folds import spaced_rows

FULL_GRAM_WINDOWS = 2_000
DEFAULT_LANDMARKS = 800
MAX_CENTRES = 10_000
# Entries of all measured matrices together: what "auto" stays under, and what is refused.
_USUAL_ENTRIES = 6 * 10**7
MAX_ENTRIES = 3 * 10**8
# A fit on landmarks keeps about this many square matrices for each group of horizons.
_MOMENT_MATRICES = 12

# A number of training rows, the rows themselves, "auto", or None for all of them.
Landmarks = int | Sequence[int] | Ints | str | None


def choose_centres(windows: int, landmarks: Landmarks, matrices: int = 1, groups: int = 1) -> Ints:
    """The training rows that carry coefficients; evenly spread in time, unless they are given.

    Memory limits them, so it matters how many `matrices` are measured, for how many `groups` of
    horizons with settings of their own.
    """
    with_moments = matrices + _MOMENT_MATRICES * groups
    if isinstance(landmarks, str) and landmarks == "auto":
        fits = windows <= min(FULL_GRAM_WINDOWS, isqrt(_USUAL_ENTRIES // matrices))
        landmarks = None if fits else min(DEFAULT_LANDMARKS, isqrt(_USUAL_ENTRIES // with_moments))
    if isinstance(landmarks, list | tuple | range | np.ndarray) and len(landmarks):
        centres = np.unique([require_integer("A landmark", i, 0, windows - 1) for i in landmarks])
    else:
        wanted = windows if landmarks is None else require_integer("landmarks", landmarks, 1)
        centres = spaced_rows(windows, wanted)
    count = len(centres)
    most = min(MAX_CENTRES, isqrt(MAX_ENTRIES // (matrices if count == windows else with_moments)))
    if count > most:
        raise InputError(
            f"Kernel matrices of {count:,} windows are past the limit, which is {most:,} for these "
            f"channels and horizons. Landmarks take more memory each: use at most "
            f"{isqrt(MAX_ENTRIES // with_moments):,} landmarks, or leave their number to the model."
        )
    return centres


def fit_bytes(kernel: AnyKernel, windows: int, centres: int, matrices: int, groups: int) -> float:
    """About the most that a fit's square matrices take at once. The counts are as above."""
    kept, working = 0, 5
    if isinstance(kernel, QuantumKernel):
        # A repaired matrix keeps its eigenvectors, and a device counts several outcomes.
        kept, working = (1, 5) if kernel.is_exact else (2, 7)
        working += 12 if kernel.resolved_backend.has_device else 0
    moments = _MOMENT_MATRICES * groups if centres < windows else 0
    return 8.0 * centres**2 * (kept * matrices + working + moments)


def measuring_cost(kernel: AnyKernel) -> float:
    """Roughly how long its matrix takes, in ridge regressions on that. It only weighs progress."""
    if not isinstance(kernel, QuantumKernel):
        return 0.1
    return 5 if kernel.resolved_backend.has_device else 0.5 if kernel.is_exact else 2
