"""The variational circuits of the QPINN, whose input is a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector

from qkforecast.arrays import Floats, finite_array
from qkforecast.circuits.angles import Angle, free_parameters
from qkforecast.circuits.lowering import BASIS
from qkforecast.circuits.template import CX, MAX_QUBITS, CircuitBatch, Template
from qkforecast.errors import InputError, require_integer, require_positive, unknown_name

ENCODINGS = ("once", "repeated")
MAX_LAYERS = 100


class Ansatz(ABC):
    """A template whose parameters are encoding angles ω t, and then weights."""

    layers: int | None
    encoding: str
    qubits: int
    # Whether each parameter is the whole angle of one gate, as the shift rule needs.
    is_shiftable = True

    @property
    @abstractmethod
    def num_frequencies(self) -> int: ...

    @property
    @abstractmethod
    def template(self) -> Template: ...

    @abstractmethod
    def frequencies(self, t_max: float) -> Floats:
        """The ω of each encoding angle, for a span of this length."""

    @property
    def num_weights(self) -> int:
        return len(self.template.parameters) - self.num_frequencies

    def random_weights(self, seed: int) -> Floats:
        return np.random.default_rng(seed).uniform(0, 2 * np.pi, self.num_weights)

    def sample(self) -> CircuitBatch:
        """One circuit that stands for all, since the time and the weights change no gate."""
        return self.batch([0.7], self.random_weights(0), self.frequencies(3.0))

    def batch(self, times: ArrayLike, weights: ArrayLike, frequencies: ArrayLike) -> CircuitBatch:
        """One circuit per time. `weights` and `frequencies` are vectors, or one row per time."""
        column = finite_array("times", times).reshape(-1, 1)
        split = self.num_frequencies
        values = np.empty((len(column), split + self.num_weights))
        values[:, :split] = column * _sized("frequencies", frequencies, split)
        values[:, split:] = _sized("weights", weights, self.num_weights)
        return CircuitBatch(self.template, values)


@dataclass(frozen=True)
class TimeAnsatz(Ansatz):
    """Rotations by the time, and trainable layers.

    The encoding turns qubits 0, 1, 2, 3, ... by RY, RZ, RX, RY, ... through the angle ω t.
    A layer applies RX, RY and RZ to every qubit, then CX q→q+1 and RZ on q+1 down the line.
    With four qubits and one encoding this is the circuit of "An architectural capacity
    ceiling, not a barren plateau".

    Args:
        encoding: "once", before the first layer, or "repeated", before every layer.
    """

    layers: int = 3
    encoding: str = "once"
    qubits: int = 4

    def __post_init__(self) -> None:
        require_integer("layers", self.layers, 1, MAX_LAYERS)
        require_integer("qubits", self.qubits, 2, MAX_QUBITS)
        if self.encoding not in ENCODINGS:
            raise unknown_name("encoding", self.encoding, ENCODINGS)

    @property
    def num_frequencies(self) -> int:
        return self.qubits * (self.layers if self.encoding == "repeated" else 1)

    @property
    def weights_per_layer(self) -> int:
        return 4 * self.qubits - 1

    @property
    def num_weights(self) -> int:
        return self.layers * self.weights_per_layer

    @property
    def template(self) -> Template:
        """Its parameters are the encoding angles, then the weights, each in gate order."""
        return _template(self)

    def frequencies(self, t_max: float) -> Floats:
        """The ω of each encoding gate: one turn in `t_max`, and half a turn on the last qubit."""
        turns = np.ones((self.num_frequencies // self.qubits, self.qubits))
        turns[:, -1] = 0.5
        return 2 * np.pi / require_positive("t_max", t_max) * turns.ravel()

    def timed_circuit(self, frequencies: ArrayLike) -> QuantumCircuit:
        """The circuit with a parameter "t" for the time, and the weights left unbound."""
        time, circuit = Parameter("t"), self.template.circuit
        rates = _sized("frequencies", frequencies, self.num_frequencies).tolist()
        angles = circuit.parameters[: len(rates)]
        return circuit.assign_parameters({a: r * time for a, r in zip(angles, rates, strict=True)})


class CircuitAnsatz(Ansatz):
    """A user's circuit, in which the parameter "t" runs over [0, `t_max`] and the rest are weights.

    A rotation by a multiple of t gets an encoding angle of its own, so that its frequency can be
    trained or shifted. All other uses of t share one. A shorter piece runs through the same angles.
    """

    layers, encoding = None, "own"

    def __init__(self, circuit: QuantumCircuit, t_max: float) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise InputError(f"ansatz is a {type(circuit).__name__}; give a QuantumCircuit.")
        written = Template(circuit.remove_final_measurements(inplace=False))
        written.require_plain_gates()
        named = {parameter.name: parameter for parameter in written.parameters}
        # OpenQASM has a gate named t, so Qiskit writes that parameter as t_0.
        time = named.get("t", None if "t_1" in named else named.get("t_0"))
        used = set().union(*map(free_parameters, written.expressions))
        weights = [one for one in written.parameters if one in used and one != time]
        if time not in used or not weights:
            raise InputError(
                f"The ansatz has the parameters {', '.join(list(named)[:8]) or 'none'}. It needs "
                "one named t for the time, and others left unbound as weights."
            )
        self.qubits = written.num_qubits
        gates, angles, rates = _with_encoding_angles(written, time, weights)
        self._turns = np.array(rates) * t_max
        self._template = Template(_circuit_of(self.qubits, gates, angles))
        varying = [angle for angle in angles if free_parameters(angle)]
        are_bare = all(isinstance(angle, Parameter) for angle in varying)
        self.is_shiftable = are_bare and len(set(varying)) == len(varying)

    @property
    def num_frequencies(self) -> int:
        return len(self._turns)

    @property
    def template(self) -> Template:
        return self._template

    def frequencies(self, t_max: float) -> Floats:
        return self._turns / t_max


def _circuit_of(
    qubits: int, gates: Iterable[Iterable[int]], angles: Iterable[Angle]
) -> QuantumCircuit:
    """The circuit with these rows of `Template.gates`, and an angle for each."""
    circuit = QuantumCircuit(qubits, name="QPINN")
    for (kind, first, second), angle in zip(gates, angles, strict=True):
        getattr(circuit, BASIS[kind])(*((angle, first) if kind < CX else (first, second)))
    return circuit


def with_free_angles(qubits: int, gates: list[list[int]]) -> Template:
    """The template of these rows of `Template.gates`, with a parameter for each rotation."""
    parameters = iter(ParameterVector("a", sum(kind < CX for kind, *_ in gates)))
    angles = [next(parameters) if kind < CX else 0.0 for kind, *_ in gates]
    return Template(_circuit_of(qubits, gates, angles))


def _with_encoding_angles(
    written: Template, time: Parameter, weights: list[Parameter]
) -> tuple[list[list[int]], list[Angle], list[float]]:
    """Gates and angles in terms of s and w, and the rate at which each s follows the time."""
    inputs = iter(ParameterVector("s", len(written.gates)))
    names = dict(zip(weights, ParameterVector("w", len(weights)), strict=True))
    gates, angles, rates = [], [], []
    for gate, angle in zip(written.gates.tolist(), written.expressions, strict=True):
        if time in free_parameters(angle):
            slope = angle.gradient(time)  # type: ignore[union-attr]
            if not free_parameters(slope):
                gates.append(gate)
                angles.append(next(inputs))
                rates.append(float(slope))
                angle = angle.assign(time, 0.0)  # type: ignore[union-attr]
                if not free_parameters(angle) and float(angle) == 0:
                    continue
            elif time not in names:
                names[time] = next(inputs)
                rates.append(1.0)
        gates.append(gate)
        if isinstance(angle, Parameter):
            angles.append(names[angle])
        elif free := free_parameters(angle):
            angles.append(angle.subs({one: names[one] for one in free}))  # type: ignore[union-attr]
        else:
            angles.append(float(angle))
    return gates, angles, rates


def _sized(name: str, values: ArrayLike, size: int) -> Floats:
    array = finite_array(name, values)
    if array.shape[-1:] != (size,):
        raise InputError(f"{name} has shape {array.shape}; this circuit takes {size} of them.")
    return array


@lru_cache(maxsize=32)
def _template(ansatz: TimeAnsatz) -> Template:
    # Qiskit sorts parameters by name, which puts "s" before "w".
    angles = iter(ParameterVector("s", ansatz.num_frequencies))
    weights = iter(ParameterVector("w", ansatz.num_weights))
    circuit = QuantumCircuit(ansatz.qubits, name="QPINN")
    for layer in range(ansatz.layers):
        if layer == 0 or ansatz.encoding == "repeated":
            for qubit in range(ansatz.qubits):
                (circuit.ry, circuit.rz, circuit.rx)[qubit % 3](next(angles), qubit)
        for qubit in range(ansatz.qubits):
            for rotate in (circuit.rx, circuit.ry, circuit.rz):
                rotate(next(weights), qubit)
        for qubit in range(ansatz.qubits - 1):
            circuit.cx(qubit, qubit + 1)
            circuit.rz(next(weights), qubit + 1)
    return Template(circuit, verbatim=True)
