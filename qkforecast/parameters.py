"""Looking inside objects that follow scikit-learn's `get_params`."""

from copy import copy
from functools import cache
from typing import Any, Protocol, Self, TypeGuard

from sklearn.base import BaseEstimator

# The values to try for each parameter.
Grid = dict[str, list[Any]]


class Estimator(BaseEstimator):
    """scikit-learn's estimator, which clones faster and reads its constructor's signature once."""

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def __sklearn_clone__(self) -> Self:
        """One that holds only plain settings is simply copied. A search clones thousands."""
        own = vars(self)
        is_plain = all(isinstance(value, str | int | float | None) for value in own.values())
        if is_plain and sorted(own) == self._get_param_names():
            return copy(self)
        return super().__sklearn_clone__()


class HasParams(Protocol):
    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def set_params(self, **params: Any) -> Any: ...


def has_params(value: object) -> TypeGuard[HasParams]:
    return not isinstance(value, type) and callable(getattr(value, "get_params", None))


def components(whole: object) -> dict[str, Any]:
    """`whole` and each part that has parameters, by the prefix that `set_params` takes for them."""
    parts = whole.get_params() if has_params(whole) else {}
    return {"": whole} | {f"{path}__": part for path, part in parts.items() if has_params(part)}
