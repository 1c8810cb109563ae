"""A user's own circuit as a feature map."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkforecast.arrays import Floats, Ints, finite_array
from qkforecast.circuits.angles import free_parameters, in_numeric_order
from qkforecast.circuits.blocks import UNDEFINED
from qkforecast.circuits.feature_map import FeatureMap, unit_rows, window_rows
from qkforecast.circuits.inputs import Inputs, split_parameters
from qkforecast.circuits.template import CircuitBatch, Loading, Template
from qkforecast.errors import InputError, require_integer, require_positive
from qkforecast.hashing import digest
from qkforecast.parameters import Grid

SCALES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1.0)


class CircuitMap(FeatureMap):
    """A user's parameterised circuit. Sample j of a window, times `scale`, binds input j.

    Qubits that no parameter reaches are left out of the circuits that run.

    Args:
        template: Any unitary Qiskit circuit. Measurements at its end are left out.
        scale: Multiplies every sample: one number, or one for each input.
        tolerance: The infidelity that a device may have where it cannot run the circuit exactly,
            as for an evolution under terms that do not commute. None is 1e-4.
        inputs: The parameters that take the data: a vector, a list, or names joined by +. The
            others are weights. None takes all, if they are one vector or one family of names.
            A vector counts in the order of its names, with numbers read as numbers.
        weights: A value for each of `weight_parameters`. With None a forecaster trains them, and
            until then they are `starting_weights()`.
        scale_bounds: Where a Gaussian process seeks the scale, or "fixed".
        seed: Draws the starting weights.
    """

    _lowered: "_Lowered | None" = None

    def __init__(
        self,
        template: QuantumCircuit,
        scale: float | Sequence[float] | Floats = 1.0,
        tolerance: float | None = None,
        *,
        inputs: Inputs | None = None,
        weights: Sequence[float] | Floats | None = None,
        scale_bounds: tuple[float, float] | Literal["fixed"] = (1e-3, 10.0),
        seed: int = 0,
    ) -> None:
        self.template = template
        self.scale = scale
        self.tolerance = tolerance
        self.inputs = inputs
        self.weights = weights
        self.scale_bounds = scale_bounds
        self.seed = seed

    @property
    def parameters(self) -> list[Parameter]:
        """The parameter that each sample binds."""
        return self._lower().split(self.inputs)[0]

    @property
    def weight_parameters(self) -> list[Parameter]:
        """The parameters that take no data, in the order of their names."""
        return [] if self.inputs is None else self._lower().split(self.inputs)[1]

    @property
    def is_untrained(self) -> bool:
        return self.weights is None and bool(self.weight_parameters)

    @property
    def scales(self) -> Floats:
        """The scale as an array, of one number or of one for each input."""
        if np.ndim(self.scale) == 0:
            return np.array([require_positive("scale", self.scale)])
        scales, count = finite_array("scale", self.scale), len(self.parameters)
        if scales.shape != (count,) or scales.min() <= 0:
            raise InputError(
                f"scale is {scales.tolist()}; give one number above 0, or one for each of the "
                f"circuit's {count} inputs."
            )
        return scales

    def checked_bounds(self) -> tuple[float, float] | Literal["fixed"]:
        if isinstance(self.scale_bounds, str) and self.scale_bounds == "fixed":
            return "fixed"
        bounds = finite_array("scale_bounds", self.scale_bounds)
        if bounds.shape != (2,) or not 0 < bounds[0] <= bounds[1]:
            raise InputError(
                f'scale_bounds is {self.scale_bounds!r}; give "fixed", or (low, high) above 0.'
            )
        return bounds[0], bounds[1]

    def starting_weights(self) -> Floats:
        """Random, but 1 for a weight that multiplies data, so that `scale` keeps its meaning."""
        lowered = self._lower()
        data, weights = lowered.split(self.inputs)
        generator = np.random.default_rng(require_integer("seed", self.seed, 0))
        drawn = generator.uniform(0, np.pi, len(weights))
        return np.where(
            [not lowered.factors[name].isdisjoint(data) for name in weights], 1.0, drawn
        )

    def weight_values(self) -> Floats:
        """The weights that the circuits are made with."""
        if self.weights is None:
            return self.starting_weights()
        values, count = finite_array("weights", self.weights), len(self.weight_parameters)
        if values.shape != (count,):
            raise InputError(
                f"weights has shape {values.shape}, but {count} of the circuit's parameters are "
                "not among its inputs. Give a list with a value for each of those."
            )
        return values

    def weight_columns(self) -> Ints:
        """Each weight's column in the values of a batch, or -1 if it is a loaded amplitude."""
        column = {name: j for j, name in enumerate(self._lower().template.parameters)}
        return np.array([column.get(name, -1) for name in self.weight_parameters], dtype=np.int64)

    def _lower(self) -> "_Lowered":
        """The circuit as it is now: a user may add gates to it between two calls."""
        if not isinstance(self.template, QuantumCircuit):
            raise InputError(f"template is {self.template!r}; give a QuantumCircuit.")
        if self._lowered is None or not self._lowered.describes(self.template):
            self._lowered = _Lowered(self.template)
        return self._lowered

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_lowered", None)
        return state

    def __copy__(self) -> "CircuitMap":
        """Unlike a pickle, a copy shares the circuit and so its lowered form."""
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__() | {"_lowered": self._lowered})
        return twin

    def search_grid(self) -> Grid:
        """Scales for each input keep their proportions."""
        if np.ndim(self.scale) == 0:
            return {"scale": list(SCALES)}
        return {"scale": [(factor * self.scales).tolist() for factor in SCALES]}

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        rows, lowered = self._parameter_values(window_rows(windows)), self._lower()
        amplitudes = unit_rows(rows[:, lowered.loaded]) if lowered.loaded else None
        values = rows.take(lowered.bound, axis=1)
        return CircuitBatch(lowered.template, values, amplitudes, Loading(self.tolerance))

    def circuit(self, window: ArrayLike) -> QuantumCircuit:
        samples = finite_array("The window", window)
        self.encode(samples[np.newaxis])  # for its checks
        values = self._parameter_values(samples[np.newaxis])[0].tolist()
        binding = dict(zip(self._lower().parameters, values, strict=True))
        return _unmeasured(self.template.assign_parameters(binding))

    def _parameter_values(self, rows: Floats) -> Floats:
        """(rows, parameters) values of data and weights, in the order of the parameters' names."""
        lowered = self._lower()
        data, weights = lowered.split(self.inputs)
        if rows.shape[1] != len(data):
            kind = "parameters" if self.inputs is None else "inputs"
            raise InputError(
                f"A window has {rows.shape[1]} samples but the circuit has {len(data)} {kind}. "
                "Make them equal."
            )
        values = np.empty((len(rows), len(lowered.parameters)))
        values[:, [lowered.column[name] for name in data]] = rows * self.scales
        if weights or self.weights is not None:
            values[:, [lowered.column[name] for name in weights]] = self.weight_values()
        return values

    def __sklearn_clone__(self) -> "CircuitMap":
        """With a copy of the circuit, which need not be lowered again."""
        twin = super().__sklearn_clone__()
        with suppress(InputError):
            twin._lowered = self._lower().for_copy(twin.template)
        return twin


def circuit_digest(circuit: QuantumCircuit) -> str:
    """A hash of the gates and of which sample binds where, the same in every process."""
    lowered = _Lowered(circuit)
    return digest(lowered.template.source_digest, lowered.bound, lowered.loaded)


class _Lowered:
    """A user's circuit as a template.

    Attributes:
        parameters: All of them, in the order of their names.
        bound: Which of those is each of the template's parameters.
        loaded: Which is each amplitude, if the circuit starts by loading them.
    """

    def __init__(self, circuit: QuantumCircuit) -> None:
        self._source, self._snapshot = circuit, circuit.copy()
        self.parameters = in_numeric_order(circuit.parameters)
        self.column = column = {name: j for j, name in enumerate(self.parameters)}
        self._splits: dict[str, tuple[list[Parameter], list[Parameter]]] = {}
        self.loaded = [column[name] for name in _leading_amplitudes(circuit)]
        circuit = _unmeasured(circuit)
        if self.loaded:
            circuit = circuit.copy()
            del circuit.data[0]
        self.template = Template(circuit, trim=not self.loaded)
        self.bound = np.array([column[name] for name in self.template.parameters], dtype=np.int64)

    def split(self, inputs: Inputs | None) -> tuple[list[Parameter], list[Parameter]]:
        """As `split_parameters`, found once, since training encodes at every step."""
        if (key := repr(inputs)) not in self._splits:
            self._splits[key] = split_parameters(self.parameters, inputs)
        data, weights = self._splits[key]
        return list(data), list(weights)

    @cached_property
    def factors(self) -> dict[Parameter, set[Parameter]]:
        """The parameters that each one multiplies, in any angle."""
        found: dict[Parameter, set[Parameter]] = {name: set() for name in self.parameters}
        for angle in self.template.expressions:
            names = free_parameters(angle)
            for name in names if len(names) > 1 else ():
                with suppress(*UNDEFINED):  # It has no derivative.
                    found[name] |= free_parameters(angle.gradient(name))  # type: ignore[union-attr]
        return found

    def for_copy(self, circuit: QuantumCircuit) -> "_Lowered":
        twin = copy(self)
        twin._source = circuit
        return twin

    def describes(self, circuit: QuantumCircuit) -> bool:
        # Qiskit's equality alone would miss another circuit whose gates differ only in a matrix.
        try:
            return circuit is self._source and circuit == self._snapshot
        except UNDEFINED:  # It compares definitions, and some need their parameters bound.
            return False


def _unmeasured(circuit: QuantumCircuit) -> QuantumCircuit:
    """A kernel reads the state that the circuit's own last measurements would have read."""
    if "measure" not in circuit.count_ops():
        return circuit
    return circuit.remove_final_measurements(inplace=False)


def _leading_amplitudes(circuit: QuantumCircuit) -> list[Parameter]:
    """The parameters of qiskit-machine-learning's `raw_feature_vector`, which our loaders take."""
    if not circuit.data or circuit.data[0].name != "ParameterizedInitialize":
        return []
    first = circuit.data[0]
    bare = all(isinstance(value, Parameter) for value in first.params)
    whole = list(first.qubits) == circuit.qubits and len(first.params) == 2**circuit.num_qubits
    return list(first.params) if bare and whole else []
