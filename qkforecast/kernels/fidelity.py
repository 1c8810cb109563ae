"""The fidelity of two encoded windows, by either way of estimating it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qkforecast.arrays import Floats, finite_array
from qkforecast.backends.base import Backend
from qkforecast.backends.requests import Estimate, Overlaps, Request
from qkforecast.circuits.aerot import AeRot, AmplitudeMap
from qkforecast.circuits.feature_map import FeatureMap
from qkforecast.errors import require_integer, unknown_name
from qkforecast.kernels.mitigation import Mitigation
from qkforecast.kernels.pairs import PairKernel
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.repair import Repaired
from qkforecast.kernels.states import StateKernel
from qkforecast.kernels.tunable import Gram, Raised, raised

ESTIMATORS = ("pairs", "states")
POWERS = (1, 4, 16)
MAX_POWER = 1_000


class FidelityKernel(QuantumKernel):
    """κ(x, y) = |⟨φ(x)|φ(y)⟩|², where φ(x) is the state of the feature map's circuit.

    Args:
        feature_map: A `FeatureMap`, or a Qiskit circuit with one parameter per sample.
        backend: A `Backend` or its name, such as "noisy:kingston".
        mitigation: "default", "none", or steps joined by +; see `Mitigation`.
        estimator: "pairs" runs a circuit for each pair of windows. "states" estimates each
            window's state from Pauli measurements. On the exact back end they are the same.
        power: Raise each entry to this whole number. It is the kernel of so many copies of each
            state, and takes no further circuit. None is 1, and lets a forecaster choose.
    """

    exponent = "power"

    def __init__(
        self,
        feature_map: FeatureMap | QuantumCircuit,
        backend: Backend | str = "exact",
        mitigation: Mitigation | str = "default",
        *,
        estimator: str = "pairs",
        power: int | None = None,
    ) -> None:
        super().__init__(feature_map, backend, mitigation)
        self.estimator = estimator
        self.power = power

    def requests(self, X: ArrayLike, Y: ArrayLike | None = None) -> list[Request]:
        return self._method.requests(X, Y)

    def assemble(self, requests: Sequence[Request], estimates: Sequence[Estimate]) -> Floats:
        return raised(self._method.assemble(requests, estimates), self._power)

    def repair(self, matrix: Floats, shots: int | None = None) -> Repaired:
        return self._method.repair(matrix, shots)

    def require_repairable(self, windows: int) -> None:
        self._method.require_repairable(windows)

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, eval_gradient: bool = False
    ) -> Floats | tuple[Floats, Floats]:
        # The noise term is raised too, since a power keeps a matrix positive semidefinite.
        power, found = self._power, self._method(X, Y, eval_gradient)
        if isinstance(found, tuple):
            matrix, gradient = found
            return raised(matrix, power), power * matrix[..., np.newaxis] ** (power - 1) * gradient
        return found if power == 1 else np.power(found, power, out=found)

    def diag(self, X: ArrayLike) -> Floats:
        return raised(self._method.diag(X), self._power)

    def measure(self, X: ArrayLike) -> Gram:
        power, measured = self._power, self._method.measure(X)
        return measured if power == 1 else Raised(measured, power)

    def estimate(self, X: ArrayLike, Y: ArrayLike | None = None) -> Estimate:
        """The pairs' raw all-zeros frequencies and standard errors. Without Y, each runs once."""
        encode = self.encode
        raw = self.run(Overlaps(encode(X), None if Y is None else encode(Y)))
        return Estimate(raw.value[0], raw.shots)

    def circuit(self, x: ArrayLike, y: ArrayLike) -> QuantumCircuit:
        """The bound, measured circuit behind `estimate([x], [y])`."""
        left, right = (
            self.encode(finite_array(name, window)[np.newaxis])
            for name, window in (("x", x), ("y", y))
        )
        return self.resolved_backend.pair_circuit(left, right)

    def checked_exponent(self, value: int) -> int:
        """Only a whole power is sure to keep the kernel positive semidefinite."""
        return require_integer("power", value, 1, MAX_POWER)

    def powers(self) -> tuple[int, ...]:
        """None for the kernel paper's maps, which keep its protocol."""
        is_papers = isinstance(self.feature_map, AeRot | AmplitudeMap)
        return () if is_papers or self.power is not None else POWERS

    def search_settings(self, X: Floats) -> dict[str, object]:
        changes = self._method.search_settings(X)
        return changes if self.estimator == "pairs" else changes | {"estimator": "pairs"}

    @property
    def estimator_name(self) -> str:
        return self.estimator

    @property
    def _power(self) -> int:
        return 1 if self.power is None else self.checked_exponent(self.power)

    @property
    def _method(self) -> QuantumKernel:
        if self.estimator not in ESTIMATORS:
            raise unknown_name("estimator", str(self.estimator), ESTIMATORS)
        kind = PairKernel if self.estimator == "pairs" or self.is_exact else StateKernel
        return kind(self.resolved_map, self.resolved_backend, self.resolved_mitigation)
