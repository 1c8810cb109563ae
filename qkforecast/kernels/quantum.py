"""What every quantum kernel shares: it states its requests, and assembles their answers."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from sklearn.gaussian_process.kernels import Hyperparameter

from qkforecast.arrays import Floats, finite_array
from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact, LastingShots, Shots
from qkforecast.backends.requests import Estimate, Measurements, Request
from qkforecast.backends.resolve import resolve_backend
from qkforecast.circuits.circuit_map import CircuitMap
from qkforecast.circuits.feature_map import FeatureMap
from qkforecast.circuits.template import CircuitBatch
from qkforecast.errors import InputError, require_integer, unknown_name
from qkforecast.kernels.extrapolation import Extrapolation
from qkforecast.kernels.measured import MeasuredGram, diagonal_of
from qkforecast.kernels.mitigation import Mitigation
from qkforecast.kernels.repair import Repaired
from qkforecast.kernels.size import require_matrices
from qkforecast.kernels.tunable import Gram, TunableKernel
from qkforecast.parameters import Grid
from qkforecast.progress import Stage, track

# Central differences in log(scale) at this step are right to about 1e-9.
_SCALE_STEP = 1e-5
_UNSHOWN = ("mitigation", "default"), ("estimator", "pairs"), ("power", None)


class QuantumKernel(TunableKernel):
    """A kernel on the states of a feature map. A new one is `requests` and `assemble`.

    Args:
        feature_map: A `FeatureMap`, or a Qiskit circuit with one parameter per sample.
        backend: A `Backend` or its name, such as "noisy:kingston".
        mitigation: "default", "none", or steps joined by +; see `Mitigation`.
    """

    unit_free = True

    def __init__(
        self,
        feature_map: FeatureMap | QuantumCircuit,
        backend: Backend | str = "exact",
        mitigation: Mitigation | str = "default",
    ) -> None:
        self.feature_map = feature_map
        self.backend = backend
        self.mitigation = mitigation

    @abstractmethod
    def requests(self, X: ArrayLike, Y: ArrayLike | None = None) -> list[Request]:
        """All that must run for the matrix of X against Y, or against itself. Nothing runs here."""

    @abstractmethod
    def assemble(self, requests: Sequence[Request], estimates: Sequence[Estimate]) -> Floats:
        """The mitigated matrix, from the back end's answer to each of `requests`."""

    def repair(self, matrix: Floats, shots: int | None = None) -> Repaired:
        """A training matrix made positive semidefinite. As it is, if it always is that."""
        return Repaired(matrix)

    def require_repairable(self, windows: int) -> None:
        """Refuse a training matrix whose `repair` would not fit in memory."""

    def with_noise_term(self, matrix: Floats, X: ArrayLike) -> Floats:
        """X's training matrix for an estimator that cannot know its noise. It may overwrite it."""
        return matrix

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, eval_gradient: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """The mitigated matrix. Y omitted or equal to X makes it a training matrix."""
        if eval_gradient and Y is not None:
            raise InputError("The gradient is defined for a training matrix only. Leave Y out.")
        is_training = Y is None or np.array_equal(X, Y)
        requests = self.requests(X, None if is_training else Y)
        matrix = self.assemble(requests, self.run_all(requests))
        if is_training:
            matrix = self.with_noise_term(matrix, X)
        return (matrix, self.scale_gradient(X)) if eval_gradient else matrix

    def scale_gradient(self, X: ArrayLike) -> Floats:
        """(windows, windows, len(theta)) derivatives of the training matrix.

        Each takes two simulations, as a derivative carried forward would, and any gate will do.
        """
        theta, moved = self.theta, copy(self)
        count, steps = np.shape(X)[0], _SCALE_STEP * np.eye(len(theta))
        require_matrices(count, count, len(theta) + 3 if len(theta) else 1)
        gradient = np.empty((count, count, len(theta)))
        for place, step in enumerate(track(steps, "Differentiating by the scales")):
            moved.theta = theta + step
            above = np.asarray(moved(X))
            moved.theta = theta - step
            gradient[..., place] = (above - moved(X)) / (2 * _SCALE_STEP)
        return gradient

    @property
    def hyperparameters(self) -> list[Hyperparameter]:
        """The scale of a user's circuit. On shots or a device it is fixed: each try would run."""
        if (circuits := self.circuit_map) is None:
            return []
        bounds = circuits.checked_bounds() if self.is_exact else "fixed"
        return [Hyperparameter("feature_map__scale", "numeric", bounds, len(circuits.scales))]

    @property
    def theta(self) -> Floats:
        """The logarithms of the scales that a Gaussian process may tune."""
        if (circuits := self.circuit_map) is None or self.hyperparameters[0].fixed:
            return np.empty(0)
        return np.log(circuits.scales)

    @theta.setter
    def theta(self, theta: ArrayLike) -> None:
        scales, count = np.exp(finite_array("theta", theta)).tolist(), len(self.theta)
        if len(scales) != count:
            raise InputError(f"theta has {len(scales)} entries; this kernel takes {count}.")
        if count and (circuits := self.circuit_map):
            self._change_map(scale=scales if np.ndim(circuits.scale) else scales[0])

    @property
    def training_parameters(self) -> list[Parameter]:
        """The circuit's weights, under the name that qiskit-machine-learning's trainer reads."""
        return self.circuit_map.weight_parameters if self.circuit_map else []

    @property
    def num_training_parameters(self) -> int:
        return len(self.training_parameters)

    @property
    def parameter_values(self) -> Floats:
        """The value of each of `training_parameters`."""
        return self.circuit_map.weight_values() if self.circuit_map else np.empty(0)

    def assign_training_parameters(self, values: Mapping[Parameter, float] | ArrayLike) -> None:
        """Set all weights from a list, or some from a dictionary, as that trainer does."""
        names = [parameter.name for parameter in self.training_parameters]
        if isinstance(values, Mapping):
            known = dict(zip(names, self.parameter_values, strict=True))
            for parameter, value in values.items():
                if str(parameter) not in known:
                    raise unknown_name("weight", str(parameter), names)
                known[str(parameter)] = value
            values = list(known.values())
        weights = finite_array("The weights", values)
        if weights.shape != (len(names),):
            raise InputError(
                f"The weights have shape {weights.shape}, but the kernel has {len(names)}. They "
                "are the parameters that CircuitMap(circuit, inputs=...) does not name."
            )
        if names:
            self._change_map(weights=weights.tolist())

    def _change_map(self, **params: object) -> None:
        """On a copy, since other kernels may hold the same map."""
        self.feature_map = copy(self.resolved_map).set_params(**params)

    def diag(self, X: ArrayLike) -> Floats:
        """The diagonal of the training matrix of X."""
        return np.diagonal(self(X)).copy()

    def evaluate(self, x_vec: ArrayLike, y_vec: ArrayLike | None = None) -> Floats:
        """The same matrix, under the name that qiskit-machine-learning's estimators call."""
        if y_vec is not None and np.size(y_vec) == 0:  # Pegasos starts with no support vectors.
            return np.empty((len(np.atleast_2d(x_vec)), 0))
        right = None if y_vec is None else np.atleast_2d(y_vec)
        return np.asarray(self(np.atleast_2d(x_vec), right))

    def measure(self, X: ArrayLike) -> Gram:
        """The training matrix of X, repaired and with no noise term, and rows to match it."""
        return MeasuredGram(self, X)

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        """The windows' circuits, on the qubits that their data reach."""
        batch = self.resolved_map.checked_encode(windows).without_idle_qubits()
        if batch.num_qubits < batch.template.width and self.resolved_backend.keeps_idle_qubits:
            return replace(batch, template=batch.template.untrimmed)
        return batch

    @property
    def extrapolation(self) -> Extrapolation:
        return self.resolved_mitigation.extrapolation(self.resolved_backend)

    def run(self, request: Request) -> Estimate:
        return self.resolved_backend.answer(request)

    def run_all(self, requests: Sequence[Request]) -> list[Estimate]:
        if len(requests) == 1:
            return [self.run(requests[0])]
        with Stage():
            weights = [_circuits_behind(request) for request in requests]
            return [self.run(request) for request in track(requests, weights=weights)]

    def fit_requests(self, centres: ArrayLike, others: ArrayLike) -> list[Request]:
        """All that runs for `measure(centres).rows(others)`, with no circuit twice."""
        self.require_repairable(np.shape(centres)[0])
        own = self.requests(centres)
        answered = {diagonal_of(request).digest for request in own}
        return own + [one for one in self.requests(others, centres) if one.digest not in answered]

    def search_grid(self) -> Grid:
        return {f"feature_map__{k}": v for k, v in self.resolved_map.search_grid().items()}

    def search_settings(self, X: Floats) -> dict[str, object]:
        return {"backend": stand_in(self.resolved_backend, lambda: self.encode(X))}

    def frozen(self) -> Self:
        """A copy that a later `set_params` cannot change."""
        twin = copy(self)
        twin.feature_map, twin.backend = copy(self.resolved_map), copy(self.resolved_backend)
        return twin

    @property
    def estimator_name(self) -> str:
        """How entries come from counts, as a result names it."""
        return type(self).__name__

    @property
    def is_exact(self) -> bool:
        return self.resolved_backend.shots is None and not self.resolved_backend.has_device

    @property
    def joint_channels(self) -> bool:
        return self.resolved_map.joint_channels

    @property
    def resolved_map(self) -> FeatureMap:
        if isinstance(self.feature_map, FeatureMap):
            return self.feature_map
        if not isinstance(self.feature_map, QuantumCircuit):
            raise InputError(
                f"feature_map is {self.feature_map!r}; give a FeatureMap such as AeRot(), or a "
                "parameterised QuantumCircuit."
            )
        return self._resolved("feature_map", CircuitMap)

    @property
    def circuit_map(self) -> CircuitMap | None:
        """Its map, if that is a user's circuit."""
        return found if isinstance(found := self.resolved_map, CircuitMap) else None

    @property
    def resolved_backend(self) -> Backend:
        return self._resolved("backend", resolve_backend)

    @property
    def resolved_mitigation(self) -> Mitigation:
        return self._resolved("mitigation", Mitigation.parse)

    def _resolved(self, name: str, resolve: Callable[[Any], Any]) -> Any:
        setting, known = getattr(self, name), self.__dict__.get("_known", {})
        if name not in known or known[name][0] is not setting:
            # A new dictionary, since a shallow copy of the kernel shares the old one.
            self._known = known = known | {name: (setting, resolve(setting))}
        return known[name][1]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """A bare circuit shows its scale, since scikit-learn looks each hyperparameter up here."""
        params = super().get_params(deep)
        if deep and isinstance(self.feature_map, QuantumCircuit):
            params["feature_map__scale"] = CircuitMap(self.feature_map).scale
        return params

    def set_params(self, **params: Any) -> Self:
        """A bare circuit and a named back end take settings too, as in `backend__shots`."""
        nested = {name.partition("__")[0] for name in params if "__" in name}
        for name in nested & params.keys():
            setattr(self, name, params.pop(name))
        if "backend" in nested:
            self.backend = self.resolved_backend
        if "feature_map" in nested:
            self.feature_map = self.resolved_map
        return super().set_params(**params)

    def is_stationary(self) -> bool:
        return False

    def __repr__(self) -> str:
        own = isinstance(self.feature_map, QuantumCircuit)
        shown = [f"<circuit {self.feature_map.name}>" if own else repr(self.feature_map)]
        for name, value in self.get_params(deep=False).items():
            if name != "feature_map" and (name, value) not in _UNSHOWN:
                shown.append(f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


def stand_in(backend: Backend, batch: Callable[[], CircuitBatch]) -> Backend:
    """A back end to tune on: no device, but as much shot noise as correction leaves of `batch`."""
    if isinstance(backend, Exact | Shots) and not backend.spends:
        return backend
    if backend.shots is None:
        return Exact()
    circuits = batch()
    samples = require_integer("shots", backend.shots, 1) * backend.tile_count(circuits)
    shots = max(1, round(samples * backend.expected_signal(circuits) ** 2))
    kind = LastingShots if backend.spends else Shots
    return kind(shots, backend.get_params(deep=False).get("seed", 0))


def _circuits_behind(request: Request) -> int:
    """The windows' circuits, by their copies of each gate: about its share of a simulation."""
    if isinstance(request, Measurements):
        return len(request.batch) * request.folds
    # The halves of a diagonal are those of the matrix before it, which a simulator has kept.
    return 1 if request.diagonal else (len(request.left) + len(request.kets)) * request.folds
