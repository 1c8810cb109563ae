"""The fidelity of two encoded windows, as a scikit-learn kernel."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from cachetools import LRUCache
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.gaussian_process.kernels import Kernel

from qkforecast.arrays import Floats, finite_array
from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact, Shots
from qkforecast.backends.requests import Estimate, Overlaps
from qkforecast.backends.resolve import resolve_backend
from qkforecast.backends.sampling import SamplingBackend
from qkforecast.circuits.feature_map import CircuitMap, FeatureMap
from qkforecast.errors import InputError, require_integer
from qkforecast.models.measured_gram import MeasuredGram
from qkforecast.models.mitigation import Mitigation

# Up to this many windows, simulating their own matrix takes no time worth saving.
_CHEAP_WINDOWS = 500


class FidelityKernel(Kernel):
    """κ(x, y) = |⟨φ(x)|φ(y)⟩|², where φ(x) is the state of the feature map's circuit.

    Args:
        feature_map: A `FeatureMap`, or a Qiskit circuit with one parameter per sample.
        backend: A `Backend` or its name, such as "noisy:kingston".
        mitigation: "default", "none", or steps joined by +; see `Mitigation`.
    """

    def __init__(
        self,
        feature_map: FeatureMap | QuantumCircuit,
        backend: Backend | str = "exact",
        mitigation: Mitigation | str = "default",
    ) -> None:
        self.feature_map = feature_map
        self.backend = backend
        self.mitigation = mitigation

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, eval_gradient: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        """The mitigated matrix. Y omitted or equal to X makes it a training matrix, so PSD."""
        if eval_gradient and Y is not None:
            raise InputError("The gradient is defined for a training matrix only. Leave Y out.")
        if Y is not None and not np.array_equal(X, Y):
            return self._against(Y).rows(X)
        matrix = self.measure(X).matrix
        if not self.is_exact:
            matrix = matrix.copy()  # scikit-learn adds its ridge in place
        return (matrix, np.empty((*matrix.shape, 0))) if eval_gradient else matrix

    def set_params(self, **params: Any) -> Self:
        """A back end that was given by name takes settings too, as in `backend__shots`."""
        if any(name.startswith("backend__") for name in params):
            self.backend = resolve_backend(params.pop("backend", self.backend))
        return super().set_params(**params)

    def evaluate(self, x_vec: ArrayLike, y_vec: ArrayLike | None = None) -> Floats:
        """The same matrix, under the name that qiskit-machine-learning's estimators call."""
        right = None if y_vec is None else np.atleast_2d(y_vec)
        return np.asarray(self(np.atleast_2d(x_vec), right))

    def estimate(self, X: ArrayLike, Y: ArrayLike | None = None) -> Estimate:
        """Raw all-zeros frequencies and their standard errors. Without Y, each pair runs once."""
        encode = self.resolved_map.encode
        raw = self.resolved_backend.overlaps(Overlaps(encode(X), None if Y is None else encode(Y)))
        return Estimate(raw.value[0], raw.shots)

    def circuit(self, x: ArrayLike, y: ArrayLike) -> QuantumCircuit:
        """The bound, measured circuit behind `estimate([x], [y])`."""
        left, right = (
            self.resolved_map.encode(finite_array(name, window)[np.newaxis])
            for name, window in (("x", x), ("y", y))
        )
        return self.resolved_backend.pair_circuit(left, right)

    def measure(self, X: ArrayLike) -> MeasuredGram:
        """The training matrix of X, which can then give test rows corrected in the same way."""
        if self.is_exact:
            return self._gram(X, whole=True)
        key = self._key(X)
        if key not in self._recent:
            self._recent[key] = self._gram(X, whole=True)
        return self._recent[key]

    @cached_property
    def _recent(self) -> LRUCache[object, MeasuredGram]:
        """Two, since a Gaussian process asks for its test matrix between uses of the other."""
        return LRUCache(2)

    def _against(self, Y: ArrayLike) -> MeasuredGram:
        """Test rows need the eigenvectors of Y's matrix, where those are known or cost little."""
        if self.is_exact:
            return self._gram(Y, whole=False)
        cheap = not isinstance(self.resolved_backend, SamplingBackend)
        if self._key(Y) in self._recent or (cheap and np.shape(Y)[0] <= _CHEAP_WINDOWS):
            return self.measure(Y)
        return self._gram(Y, whole=False)

    def _gram(self, X: ArrayLike, *, whole: bool) -> MeasuredGram:
        batch = self.resolved_map.encode(X)
        # Copies, so that a later set_params cannot change what an earlier result gives.
        encode, backend = copy(self.resolved_map).encode, copy(self.resolved_backend)
        mitigation = Mitigation.parse(self.mitigation)
        return MeasuredGram(encode, batch, backend, mitigation, whole=whole)

    def _key(self, X: ArrayLike) -> object:
        batch = self.resolved_map.encode(X)
        return batch.digest, self.resolved_backend.fingerprint(), Mitigation.parse(self.mitigation)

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
    def resolved_backend(self) -> Backend:
        return self._resolved("backend", resolve_backend)

    def _resolved(self, name: str, resolve: Callable[[Any], Any]) -> Any:
        setting, known = getattr(self, name), self.__dict__.setdefault("_known", {})
        if name not in known or known[name][0] is not setting:
            known[name] = (setting, resolve(setting))
        return known[name][1]

    @property
    def is_exact(self) -> bool:
        return isinstance(self.resolved_backend, Exact)

    @property
    def joint_channels(self) -> bool:
        return self.resolved_map.joint_channels

    @property
    def requires_vector_input(self) -> bool:
        return not self.joint_channels

    def search_grid(self) -> dict[str, list[Any]]:
        if not isinstance(self.feature_map, FeatureMap):
            return {}
        return {f"feature_map__{k}": v for k, v in self.feature_map.search_grid().items()}

    def for_search(self, X: ArrayLike) -> "FidelityKernel":
        """A stand-in to tune on, with no device but as much shot noise as correction leaves."""
        backend = self.resolved_backend
        if isinstance(backend, Exact | Shots):
            return self
        stand_in: Backend = Exact()
        if backend.shots is not None:
            signal = backend.expected_signal(self.resolved_map.encode(X))
            shots = require_integer("shots", backend.shots, 1)
            stand_in = Shots(max(1, round(shots * signal**2)), getattr(backend, "seed", 0))
        return FidelityKernel(copy(self.feature_map), stand_in, self.mitigation)

    def diag(self, X: ArrayLike) -> Floats:
        return np.ones(np.shape(X)[0])

    def is_stationary(self) -> bool:
        return False

    def __repr__(self) -> str:
        own = isinstance(self.feature_map, QuantumCircuit)
        feature_map = f"<circuit {self.feature_map.name}>" if own else repr(self.feature_map)
        mitigation = "" if self.mitigation == "default" else f", mitigation={self.mitigation!r}"
        return f"FidelityKernel({feature_map}, backend={self.backend!r}{mitigation})"
