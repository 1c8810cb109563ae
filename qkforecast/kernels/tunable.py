"""One view of every kernel that a forecaster may be given, ours or scikit-learn's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from inspect import isfunction, signature
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Kernel, Matern

from qkforecast.arrays import Floats, finite_array
from qkforecast.errors import InputError, require_positive
from qkforecast.parameters import Grid, components, has_params

RBF_GAMMAS = np.logspace(-3, 0, 9)
MATERN_LENGTHS = np.logspace(0, 2, 9)

# A scikit-learn kernel, or a function of X and an optional Y.
AnyKernel: TypeAlias = Kernel | Callable[..., Any]


class Gram(Protocol):
    """A kernel on fixed windows: their matrix, and the rows of new windows against them."""

    @property
    def least_ridge(self) -> float:
        """The smallest α that the matrix's noise allows."""

    @property
    def matrix(self) -> Floats: ...

    def rows(self, windows: Floats, /) -> Floats: ...


@dataclass(frozen=True)
class _Evaluated:
    kernel: AnyKernel
    windows: Floats
    least_ridge: float = 0.0

    @property
    def matrix(self) -> Floats:
        if isinstance(self.kernel, Kernel):  # Its noise terms appear only with one argument.
            return finite_array("The kernel matrix", self.kernel(self.windows))
        return self.rows(self.windows)

    def rows(self, windows: Floats) -> Floats:
        return finite_array("The kernel matrix", self.kernel(windows, self.windows))


@dataclass(frozen=True)
class Raised:
    """A `Gram` with every entry raised to `power`."""

    base: Gram
    power: float

    @property
    def least_ridge(self) -> float:
        return self.power * self.base.least_ridge

    @property
    def matrix(self) -> Floats:
        return raised(self.base.matrix, self.power)

    def rows(self, windows: Floats) -> Floats:
        return raised(self.base.rows(windows), self.power)


def raised(entries: Floats, power: float) -> Floats:
    return entries if power == 1 else entries**power


class TunableKernel(Kernel):
    """A scikit-learn kernel that tells a forecaster how to tune it."""

    # True if its parameters have no units, so that even fixed ones suit z-scored windows.
    unit_free: ClassVar[bool] = False
    # The parameter that raises every entry to a power, so that its values share one measurement.
    exponent: ClassVar[str | None] = None

    @property
    def joint_channels(self) -> bool:
        """Whether it takes (windows, channels, samples), rather than one channel at a time."""
        return False

    @property
    def requires_vector_input(self) -> bool:
        return not self.joint_channels

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With its parts' parameters too, as an estimator gives them."""
        own = {name: getattr(self, name) for name in _parameter_names(type(self).__init__)}
        parts = [(name, part) for name, part in own.items() if deep and has_params(part)]
        return own | {f"{n}__{k}": v for n, part in parts for k, v in part.get_params().items()}

    def set_params(self, **params: Any) -> Self:
        names = _parameter_names(type(self).__init__)
        for path, value in params.items():
            name, _, rest = path.partition("__")
            if name not in names:
                raise ValueError(f"{name!r} is none of its parameters, {', '.join(names)}.")
            if rest:
                getattr(self, name).set_params(**{rest: value})
            else:
                setattr(self, name, value)
        return self

    def search_grid(self) -> Grid:
        """The values that a forecaster tries, for z-scored windows."""
        return {}

    def checked_exponent(self, value: Any) -> float:
        return require_positive(str(self.exponent), value)

    def powers(self) -> tuple[int, ...]:
        """The rising values of `exponent` that a forecaster tries once it has measured."""
        return ()

    def measure(self, X: Floats) -> Gram:
        return _Evaluated(self, X)

    def search_settings(self, X: Floats) -> dict[str, object]:
        """The parameters to change while tuning, so that it is quick and spends nothing."""
        return {}


@cache
def _parameter_names(constructor: Callable[..., None]) -> tuple[str, ...]:
    return tuple(signature(constructor).parameters)[1:] if isfunction(constructor) else ()


def measure(kernel: AnyKernel, windows: Floats) -> Gram:
    if isinstance(kernel, TunableKernel):
        return kernel.measure(windows)
    return _Evaluated(kernel, windows)


def split_exponent(kernel: AnyKernel, params: Mapping[str, Any]) -> tuple[dict[str, Any], float]:
    """The parameters to measure with, and the power that turns that matrix into `params`'."""
    if not isinstance(kernel, TunableKernel) or kernel.exponent not in params:
        return dict(params), 1
    name = str(kernel.exponent)
    return {**params, name: 1}, kernel.checked_exponent(params[name])


def for_search(kernel: AnyKernel, windows: Floats) -> AnyKernel:
    """What to tune on in place of `kernel`. No part of it runs on a device."""
    changes = {
        prefix + name: value
        for prefix, part in components(kernel).items()
        if isinstance(part, TunableKernel)
        for name, value in part.search_settings(windows).items()
    }
    return with_params(kernel, changes)


def kernel_inputs(kernel: AnyKernel, windows: Floats) -> list[Floats]:
    """(M, C, N) windows as the kernel takes them: whole, or one (M, N) array per channel."""
    if isinstance(kernel, TunableKernel) and kernel.joint_channels:
        return [windows]
    return list(windows.transpose(1, 0, 2))


def default_grid(kernel: AnyKernel) -> Grid:
    if isinstance(kernel, TunableKernel):
        return kernel.search_grid()
    if not isinstance(kernel, Kernel):
        return {}
    free = [h for h in kernel.hyperparameters if h.name.endswith("length_scale") and not h.fixed]
    if len(free) != 1 or free[0].n_elements > 1:
        return {}
    lengths = MATERN_LENGTHS if type(kernel) is Matern else 1 / np.sqrt(2 * RBF_GAMMAS)
    return {free[0].name: lengths.tolist()}


def with_params(kernel: AnyKernel, params: Mapping[str, object]) -> Any:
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
