"""One view of every kernel that a forecaster may be given.

A kernel can offer `joint_channels`, `search_grid()`, `for_search(X)` and `measure(X)`, as
`FidelityKernel` does. The functions here supply each for a kernel that does not.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, Matern

from qkforecast.arrays import Floats, finite_array
from qkforecast.errors import InputError
from qkforecast.models.folds import spaced_rows

RBF_GAMMAS = np.logspace(-3, 0, 9)
MATERN_LENGTHS = np.logspace(0, 2, 9)


class Measured(Protocol):
    """A kernel on fixed windows: their Gram matrix, and the rows of new windows against them."""

    @property
    def least_ridge(self) -> float:
        """The smallest α that the matrix's noise allows."""

    @property
    def matrix(self) -> Floats: ...

    def rows(self, windows: Floats, /) -> Floats: ...


@dataclass(frozen=True)
class _Evaluated:
    kernel: Any
    windows: Floats
    least_ridge: float = 0.0

    @property
    def matrix(self) -> Floats:
        return finite_array("The kernel matrix", self.kernel(self.windows))

    def rows(self, windows: Floats) -> Floats:
        return finite_array("The kernel matrix", self.kernel(windows, self.windows))


def measure(kernel: Any, windows: Floats) -> Measured:
    return kernel.measure(windows) if hasattr(kernel, "measure") else _Evaluated(kernel, windows)


def for_search(kernel: Any, windows: Floats) -> Any:
    """What to tune on in place of `kernel`; it never runs on hardware."""
    return kernel.for_search(windows) if hasattr(kernel, "for_search") else kernel


def kernel_inputs(kernel: Any, windows: Floats) -> list[Floats]:
    """(M, C, N) windows as the kernel takes them: whole, or one (M, N) array per channel."""
    if getattr(kernel, "joint_channels", False):
        return [windows]
    return list(windows.transpose(1, 0, 2))


def default_grid(kernel: Any) -> dict[str, list[Any]]:
    if hasattr(kernel, "search_grid"):
        return kernel.search_grid()
    if not _has_free_length(kernel):
        return {}
    lengths = MATERN_LENGTHS if type(kernel) is Matern else 1 / np.sqrt(2 * RBF_GAMMAS)
    return {"length_scale": lengths.tolist()}


def standard_units(kernel: Any, windows: Floats) -> tuple[Floats, Floats] | None:
    """The (C, 1) shift and scale that make the kernel's default grid fit, if any are needed."""
    if not (_has_free_length(kernel) or getattr(kernel, "joint_channels", False)):
        return None
    sample = windows[spaced_rows(len(windows), 2_000)]
    mean, deviation = sample.mean(axis=(0, 2)), sample.std(axis=(0, 2))
    varies = deviation > 1e-14 * np.abs(mean)
    off = (np.abs(mean) > 1) | (varies & ((deviation < 0.4) | (deviation > 2.5)))
    if not off.any():
        return None
    return np.where(off, mean, 0.0)[:, None], np.where(off & varies, deviation, 1.0)[:, None]


def _has_free_length(kernel: Any) -> bool:
    return type(kernel) in (RBF, Matern) and not kernel.anisotropic and kernel.n_dims > 0


def with_params(kernel: Any, params: Mapping[str, Any]) -> Any:
    """A copy of `kernel` with these parameters."""
    copy = clone(kernel, safe=False)
    if params:
        try:
            copy.set_params(**params)
        except (AttributeError, ValueError) as error:
            raise InputError(
                f"The kernel does not take {dict(params)}: {error} "
                "Name the parameters as kernel.get_params() does."
            ) from None
    return copy
