"""A model as studies hold it: a labelled estimator that can be set up, checked, hashed and sent."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import cloudpickle
import numpy as np
from qiskit import QuantumCircuit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.resolve import resolve_backend
from qkforecast.circuits.circuit_map import CircuitMap
from qkforecast.circuits.feature_map import FeatureMap
from qkforecast.data.splits import Split
from qkforecast.devices.routing import rewriting_key
from qkforecast.errors import InputError
from qkforecast.hashing import digest
from qkforecast.identity import Identity
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.models.base import Forecaster, TunedSettings
from qkforecast.models.options import ModelOptions
from qkforecast.models.side import Side
from qkforecast.parameters import components, has_params
from qkforecast.wording import short_name

# A study sets these itself, or they are the parts that hold the settings.
_NOT_SETTINGS = {
    "backend",
    "gap",
    "grid",
    "horizons",
    "method",
    "options",
    "scale_bounds",
    "seed",
    "settings",
    "template",
}


@dataclass(frozen=True)
class Fit:
    """(test, H, C) z-scored predictions, each horizon's settings, and the fitted estimator."""

    predictions: Floats
    settings: TunedSettings
    estimator: Any = field(repr=False)


@dataclass(frozen=True, eq=False)
class Model:
    """
    Attributes:
        label: Its name in results.
        estimator: Unfitted, and never changed. `build` gives copies to fit.
        origin: The file that it came from, for messages.
    """

    label: str
    estimator: Forecaster
    origin: str = ""

    def configured(
        self,
        options: ModelOptions | None = None,
        params: Mapping[str, object] | None = None,
        gap: int = 0,
    ) -> Self:
        """A copy with the options that the user set, and with those `params` that it has, fixed."""
        estimator = clone(self.estimator)
        given = {} if options is None else options.given(ModelOptions)
        for part in _our_parts(estimator):
            own = part.get_params(deep=False)
            changes = {name: value for name, value in given.items() if name in own}
            if own.get("gap") == 0:
                changes["gap"] = gap
            if "options" in own and given:
                changes["options"] = options
            part.set_params(**changes)
        named: dict[str, str] = {}
        for name, value in (params or {}).items():
            if path := self._path_of(name):
                if named.setdefault(path, name) != name:
                    raise InputError(
                        f"{named[path]!r} and {name!r} are one of its settings. Remove one."
                    )
                estimator.set_params(**{path: [value] if path == "alphas" != name else value})
                _stop_searching(estimator, path)
        return replace(self, estimator=estimator)

    def build(self, backend: Backend | str | None = None, seed: int = 0) -> Any:
        """An unfitted estimator that runs on `backend`, or on its own if that is None."""
        estimator = clone(self.estimator)
        parts = components(estimator)
        for prefix in self._backend_parts if backend is not None else ():
            parts[prefix].set_params(backend=backend)
        for prefix, name in self._seed_parameters:
            parts[prefix].set_params(**{name: seed})
        return estimator

    def fit_predict(self, split: Split, backend: Backend | str | None = None, seed: int = 0) -> Fit:
        """Tune and fit on the training span, and forecast the test windows."""
        estimator = self.build(backend, seed)
        return Fit(estimator.forecast_split(split), estimator.settings_, estimator)

    def check(self, split: Split) -> None:
        """Refuse windows or settings that the model cannot take, before any real work."""
        with self.blamed():
            if self.window == 0:
                raise InputError(
                    "Its circuit has no parameters, so no data can enter it. Give the circuit "
                    "before its parameters are bound, with one for each sample of a window."
                )
            if self.window not in (None, split.window):
                raise InputError(
                    f"A window has {split.window} samples, but its circuit has {self.window} "
                    f"parameters, one for each sample. Give a window of {self.window}."
                )
            self.build("exact").check(split)

    def check_on(self, backend: Backend, windows: Floats) -> None:
        """Refuse a back end that cannot hold its circuits for these (M, C, N) windows."""
        with self.blamed():
            if request := self.build(backend).sample_request(windows[:1]):
                backend.check(request)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Whatever the user's code raises here becomes a message that names the model."""
        try:
            yield
        except Exception as error:
            reason = str(error)
            if not isinstance(error, InputError):
                reason = f"It raised {type(error).__name__}: {reason.rstrip('.')}. Correct it."
            origin = f" ({self.origin})" if self.origin else ""
            raise InputError(f"The model {self.label!r}{origin} cannot run. {reason}") from error

    @cached_property
    def side(self) -> Side:
        values = self.estimator.get_params().values()
        if self._backend_parts:
            return Side.NEITHER if self.estimator.mixes_sides else Side.QUANTUM
        is_qiskit = (type(value).__module__.startswith("qiskit") for value in values)
        return Side.NEITHER if any(is_qiskit) else Side.CLASSICAL

    @property
    def is_seeded(self) -> bool:
        """Whether the seed changes the model itself."""
        return bool(self._seed_parameters)

    @cached_property
    def own_backend(self) -> Backend | str | None:
        """The back end that the user gave it, which a study then runs it on. "exact" is none."""
        given = [self._parts[prefix].backend for prefix in self._backend_parts]
        first, *others = [one for one in given if one not in ("exact", None)] or [None]
        if first is not None and any(
            resolve_backend(one) != resolve_backend(first) for one in others
        ):
            raise InputError(f"The model {self.label!r} has several back ends. Give its parts one.")
        return first

    @cached_property
    def window(self) -> int | None:
        """The one length of window that it takes, if it is a circuit with so many inputs."""
        circuits = self._parts.get("kernel__feature_map__")
        if isinstance(circuits, CircuitMap):
            with suppress(InputError):  # `check` says what is wrong with its inputs.
                return len(circuits.parameters)
        return None

    def window_with(self, params: Mapping[str, object]) -> int | None:
        """Its `window`, once any `inputs` among these settings have been set."""
        inputs = {name: value for name, value in params.items() if short_name(name) == "inputs"}
        return self.configured(params=inputs).window if inputs else self.window

    @cached_property
    def setting_names(self) -> list[str]:
        """What `params` can fix."""
        return sorted(
            {"alpha" if name == "alphas" else name for name in map(short_name, self._paths)}
        )

    @property
    def digest(self) -> str:
        """A hash of its classes, settings, grid and circuits, and of the user's code."""
        return self._identity.digest

    def circuit_digest(self, shape: tuple[int, ...]) -> str | None:
        """A hash of the circuit that it makes of one fixed window of (channels, samples)."""
        probe = np.linspace(0.1, 0.9, np.prod(shape)).reshape(1, *shape)
        if (request := self.build("exact").sample_request(probe)) is None:
            return None
        # Rounded, since another processor may differ in the last bits.
        batch = request.batch
        numbers = (a.round(9) + 0.0 for a in (batch.values, batch.amplitudes) if a is not None)
        return digest(batch.template.gates, *numbers, *rewriting_key(batch.template))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.label, self._pickled, self.origin)

    @cached_property
    def _pickled(self) -> bytes:
        return self._identity.pickled(self.estimator)

    @cached_property
    def _identity(self) -> Identity:
        return Identity(self.build("exact"))

    @cached_property
    def _parts(self) -> dict[str, Any]:
        return components(self.estimator)

    @cached_property
    def _backend_parts(self) -> list[str]:
        return [
            prefix
            for prefix, part in self._parts.items()
            if isinstance(part, Forecaster | QuantumKernel) and "backend" in part.get_params(False)
        ]

    @cached_property
    def _seed_parameters(self) -> list[tuple[str, str]]:
        """Our own seeds, and another library's wherever the user has left them to chance."""
        return [
            (prefix, name)
            for prefix, part in self._parts.items()
            for name, value in (part.get_params(deep=False) if has_params(part) else {}).items()
            if (name, value is None) == ("random_state", True)
            or (name in ("random_state", "seed") and _draws(part) and value == 0)
        ]

    @cached_property
    def _paths(self) -> list[str]:
        return [
            path
            for path, value in self.estimator.get_params().items()
            if not has_params(value) and _NOT_SETTINGS.isdisjoint(path.split("__"))
        ]

    def _path_of(self, name: str) -> str | None:
        if name == "alpha" and "alphas" in self._paths:  # The ridge, even if its kernel has one.
            return "alphas"
        found = [path for path in self._paths if f"__{path}".endswith(f"__{name}")]
        if len(found) > 1 and name not in found:
            raise InputError(
                f"The model {self.label!r} has several settings named {name!r}. Write one of: "
                f"{', '.join(found)}."
            )
        return name if name in found else next(iter(found), None)

    def has_setting(self, name: str) -> bool:
        return self._path_of(name) is not None


def _draws(part: object) -> bool:
    """Whether a seed of ours acts on it. A circuit's draws only the start of its training."""
    if isinstance(part, CircuitMap):
        return part.inputs is not None and part.weights is None
    return isinstance(part, Forecaster)


def _our_parts(estimator: Forecaster) -> list[Any]:
    """A bare circuit becomes a `CircuitMap` here, so that it has settings like any other map."""
    for part in components(estimator).values():
        if isinstance(part, QuantumKernel) and isinstance(part.feature_map, QuantumCircuit):
            part.feature_map = part.resolved_map
    kinds = Forecaster, QuantumKernel, FeatureMap
    return [part for part in components(estimator).values() if isinstance(part, kinds)]


def _stop_searching(estimator: Forecaster, path: str) -> None:
    """Take a fixed setting out of any scikit-learn search, which would otherwise overrule it."""
    for prefix, part in components(estimator).items():
        if isinstance(part, GridSearchCV | RandomizedSearchCV):
            name = path.removeprefix(f"{prefix}estimator__")
            key = "param_grid" if isinstance(part, GridSearchCV) else "param_distributions"
            given = getattr(part, key)
            grids = [given] if isinstance(given, Mapping) else given
            setattr(part, key, [{k: v for k, v in one.items() if k != name} for one in grids])


def _unpickled(label: str, estimator: bytes, origin: str) -> Model:
    return Model(label, cloudpickle.loads(estimator), origin)
