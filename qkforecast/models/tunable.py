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

RBF_GAMMAS = np.logspace(-3, 0, 9)
MATERN_LENGTHS = np.logspace(0, 2, 9)


class Measured(Protocol):
    """A kernel on fixed windows: their Gram matrix, and the rows of new windows against them."""

    @property
    def matrix(self) -> Floats: ...

    def rows(self, windows: Floats, /) -> Floats: ...


@dataclass(frozen=True)
class _Evaluated:
    kernel: Any
    windows: Floats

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


def default_grid(kernel: Any, windows: Floats) -> dict[str, list[Any]]:
    if hasattr(kernel, "search_grid"):
        return kernel.search_grid()
    if type(kernel) not in (RBF, Matern) or kernel.anisotropic or not kernel.n_dims:
        return {}
    lengths = MATERN_LENGTHS if type(kernel) is Matern else 1 / np.sqrt(2 * RBF_GAMMAS)
    # The grids suit z-scored windows. Rounding leaves them exactly as they are for those.
    deviation = windows.std(axis=(0, 2)).mean()
    unit = 4.0 ** round(np.log2(deviation) / 2) if deviation > 0 else 1.0
    return {"length_scale": (unit * lengths).tolist()}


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
