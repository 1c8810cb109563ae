"""A parameterised circuit, lowered once to the five gates that the simulators know."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.exceptions import QiskitError

from qkforecast.arrays import Floats, Ints, finite_array
from qkforecast.errors import InputError, require_integer, require_positive
from qkforecast.hashing import digest

BASIS = ("rx", "ry", "rz", "cx", "cz")
RX, RY, RZ, CX, CZ = range(len(BASIS))
MAX_QUBITS = 12


class Template:
    """An unmeasured Qiskit circuit whose parameters take one row of values per input.

    Attributes:
        circuit: The circuit as its author wrote it.
        gates: (gates, 3) rows of kind, qubit and second qubit. A rotation repeats its qubit;
            the second qubit of a CX is its target.
    """

    def __init__(self, circuit: QuantumCircuit) -> None:
        if not 1 <= circuit.num_qubits <= MAX_QUBITS:
            raise InputError(f"The circuit has {circuit.num_qubits} qubits; use 1 to {MAX_QUBITS}.")
        self.circuit = circuit
        self.num_qubits: int = circuit.num_qubits
        lowered = _lower(circuit)
        steps = [step for step in lowered.data if step.name != "barrier"]
        position = {qubit: index for index, qubit in enumerate(lowered.qubits)}
        self.gates: Ints = np.array(
            [(BASIS.index(s.name), position[s.qubits[0]], position[s.qubits[-1]]) for s in steps],
            dtype=np.int64,
        ).reshape(-1, 3)
        self.expressions: list[float | ParameterExpression] = [
            step.params[0] if step.params else 0.0 for step in steps
        ]

    @cached_property
    def digest(self) -> str:
        names = [parameter.name for parameter in self.circuit.parameters]
        return digest(self.num_qubits, self.gates, names, [str(e) for e in self.expressions])

    @cached_property
    def _angle_sources(self) -> tuple[Ints, Ints, Floats, list[int]]:
        """Gates that take a bare parameter, its column, the constant angles, and the rest."""
        column = {parameter: index for index, parameter in enumerate(self.circuit.parameters)}
        bare, formulas = [], []
        constants = np.zeros(len(self.expressions))
        for gate, expression in enumerate(self.expressions):
            if isinstance(expression, Parameter):
                bare.append((gate, column[expression]))
            elif isinstance(expression, ParameterExpression) and expression.parameters:
                formulas.append(gate)
            else:
                constants[gate] = float(expression)
        gates, columns = np.array(bare, dtype=np.int64).reshape(-1, 2).T
        return gates, columns, constants, formulas

    def gate_angles(self, values: Floats) -> Floats:
        """(rows, gates) angles from (rows, parameters) values in `circuit.parameters` order."""
        gates, columns, constants, formulas = self._angle_sources
        angles = np.tile(constants, (len(values), 1))
        angles[:, gates] = values[:, columns]
        if formulas:
            parameters = list(self.circuit.parameters)
            expressions: list[ParameterExpression] = [self.expressions[gate] for gate in formulas]
            for row, numbers in zip(angles, values.tolist(), strict=True):
                bound = dict(zip(parameters, numbers, strict=True))
                row[formulas] = [expression.bind_all(bound) for expression in expressions]
            finite_array("The table of the circuits' angles", angles)
        return angles

    def generic_angles(self, generator: np.random.Generator, rows: int) -> Floats:
        """(rows, gates) angles that show which ones can vary.

        A formula gets an angle of its own, since it may be flat or undefined where it is tried.
        """
        gates, columns, constants, formulas = self._angle_sources
        angles = np.tile(constants, (rows, 1))
        values = generator.uniform(0.1, 0.9, (rows, self.circuit.num_parameters))
        angles[:, gates] = values[:, columns]
        angles[:, formulas] = generator.uniform(0.1, 0.9, (rows, len(formulas)))
        return angles


def _lower(circuit: QuantumCircuit) -> QuantumCircuit:
    known = {*BASIS, "barrier"}
    if set(circuit.count_ops()) <= known:
        return circuit
    try:
        # After loaded amplitudes, an idle qubit is not a clean ancilla.
        lowered = transpile(
            circuit, basis_gates=list(BASIS), optimization_level=0, qubits_initially_zero=False
        )
    except QiskitError as error:
        raise InputError(f"The circuit must hold unitary gates only: {error}") from None
    if others := sorted(set(lowered.count_ops()) - known):
        raise InputError(
            f"The circuit holds {', '.join(others)}; it must be unitary. Remove these instructions."
        )
    return lowered


@dataclass(frozen=True)
class Loading:
    """How a device loads starting amplitudes. Simulators without a device start from them.

    With neither field set, every window gets the one template that is known to load any
    window of its size to an infidelity of 1e-4.

    Attributes:
        tolerance: Give each window the shallowest circuit whose infidelity is at most this.
        gates: Give every window this many two-qubit gates, and the best fit that they allow.
    """

    tolerance: float | None = None
    gates: int | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None and self.gates is not None:
            raise InputError("tolerance and loader_gates both fix the loader's depth; give one.")
        if self.tolerance is not None and require_positive("tolerance", self.tolerance) >= 1:
            raise InputError(f"tolerance is {self.tolerance}; an infidelity must be below 1.")
        if self.gates is not None:
            require_integer("loader_gates", self.gates, 0, 2**MAX_QUBITS)


@dataclass(frozen=True, eq=False)
class CircuitBatch:
    """One circuit per row: load `amplitudes` if there are any, then run `template` at `values`.

    Attributes:
        values: (rows, parameters), in the order of `template.circuit.parameters`.
        amplitudes: (rows, 2**qubits) real unit vectors in Qiskit's bit order; None is |0...0>.
    """

    template: Template
    values: Floats
    amplitudes: Floats | None = None
    loading: Loading = Loading()

    def __post_init__(self) -> None:
        # Simulators and devices alike turn a NaN angle into a probability of 0, without a word.
        finite_array("The table of the circuits' angles", self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | list[int]) -> "CircuitBatch":
        amplitudes = None if self.amplitudes is None else self.amplitudes[rows]
        return CircuitBatch(self.template, self.values[rows], amplitudes, self.loading)

    @property
    def num_qubits(self) -> int:
        return self.template.num_qubits

    def gate_angles(self) -> Floats:
        """(rows, gates) angles for `template.gates`."""
        return self.template.gate_angles(self.values)

    @cached_property
    def digest(self) -> str:
        loading = (self.loading.tolerance, self.loading.gates)
        return digest(self.template.digest, self.values, self.amplitudes, loading)
