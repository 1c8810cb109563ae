"""A parameterised circuit, lowered once to the five gates that the simulators know."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Barrier, Parameter, ParameterExpression

from qkforecast.arrays import Floats, Ints, finite_array
from qkforecast.circuits import lowering
from qkforecast.circuits.angles import Angle, free_parameters
from qkforecast.circuits.blocks import Block
from qkforecast.circuits.formulas import Formulas
from qkforecast.circuits.lowering import BASIS, MAX_QUBITS, Item
from qkforecast.errors import InputError, require_integer, require_positive
from qkforecast.hashing import digest
from qkforecast.progress import Stage

RX, RY, RZ, CX, CZ = range(len(BASIS))
# The infidelity that a device's gates may have against a window's exact state.
DEFAULT_TOLERANCE = 1e-4
# Wider than any chip. Each simulator has a limit of its own.
MAX_WIDTH = 2000


class PlacedBlock(NamedTuple):
    """A block, its qubits, and the rows of `Template.gates` that only approximate it."""

    block: Block
    qubits: tuple[int, ...]
    gates: slice


class _AngleSources(NamedTuple):
    """Each gate's angle is a constant, a parameter's column, or one of the distinct formulas."""

    constants: Floats
    bare_gates: Ints
    columns: Ints
    formula_gates: Ints
    formula_columns: Ints
    formulas: Formulas


class Template:
    """An unmeasured Qiskit circuit whose parameters take one row of values per input.

    Args:
        circuit: Any unitary circuit. A qubit may start with `reset` or `initialize`.
        trim: Leave out the qubits whose state no parameter can reach. They add nothing to a
            fidelity but noise.
        verbatim: Have a device run every gate, as if a barrier stood before each.

    Attributes:
        circuit: The circuit as its author wrote it, unless qubits were left out.
        qubits: Which of the author's `width` qubits remain.
        gates: (gates, 3) rows of kind, qubit and second qubit. A rotation repeats its qubit;
            the second qubit of a CX is its target.
        expressions: The angle of each gate.
        barriers: How many gates stand before each barrier. A device cancels none across it.
        blocks: The operations that `gates` only approximates, such as an evolution under terms
            that do not commute. Most circuits have none.
    """

    barriers: list[int]

    def __init__(
        self, circuit: QuantumCircuit, *, trim: bool = False, verbatim: bool = False
    ) -> None:
        self.width: int = circuit.num_qubits
        if not trim or not self.width:
            _require_size(self.width)
        self.circuit = self._whole_circuit = circuit.copy()
        self.parameters: list[Parameter] = list(circuit.parameters)
        with Stage("Reading the circuit", 5, counts=False) as stage:
            with stage.part(1):
                self._read(trim=trim)
            with stage.part(4):
                self._lower()
        if verbatim:
            self.barriers = list(range(len(self.gates)))

    def _read(self, *, trim: bool) -> None:
        self._written = lowering.flatten(self.circuit)
        self._items = lowering.without_resets(self._written)
        self.needs_zeros = len(self._items) < len(self._written)
        self.qubits = list(range(self.width))
        if trim:
            self.qubits = lowering.qubits_with_data(self._items) or self.qubits
        self.num_qubits = _require_size(len(self.qubits))
        if self.num_qubits < self.width:
            self._items = lowering.restricted(self._items, self.qubits)
            self.circuit = lowering.assemble(self._items, self.num_qubits, self.parameters)

    def _lower(self) -> None:
        gates: list[tuple[int, int, int]] = []
        self.expressions: list[Angle] = []
        self.barriers = []
        self.blocks: list[PlacedBlock] = []
        runs = groupby(self._items, lambda item: isinstance(item.operation, Block))
        for are_blocks, run in runs:
            for items in [[item] for item in run] if are_blocks else [list(run)]:
                start = len(gates)
                lowered = lowering.in_basis(self._standard(items, 1))
                position = {qubit: index for index, qubit in enumerate(lowered.qubits)}
                for step in lowered.data:
                    if step.name == "barrier":
                        self.barriers.append(len(gates))
                    else:
                        first, last = position[step.qubits[0]], position[step.qubits[-1]]
                        gates.append((BASIS.index(step.name), first, last))
                        self.expressions.append(step.params[0] if step.params else 0.0)
                if are_blocks:
                    self.blocks.append(PlacedBlock(*items[0], slice(start, len(gates))))
        self.gates: Ints = np.array(gates, dtype=np.int64).reshape(-1, 3)

    def _standard(self, items: Sequence[Item], steps: int) -> QuantumCircuit:
        circuit = lowering.assemble(lowering.as_gates(items, steps), self.num_qubits)
        if hidden := set(circuit.parameters).difference(self.parameters):
            raise InputError(
                f"A gate's definition uses {min(map(str, hidden))}, which is not among the gate's "
                "parameters, so it cannot be bound. Build the gate with to_gate()."
            )
        return circuit

    def standard_circuit(self, steps: int = 1) -> QuantumCircuit:
        """The circuit in Qiskit's standard gates, with `steps` steps for each evolution."""
        gates = lowering.as_gates(self._items, steps)
        return lowering.assemble(gates, self.num_qubits, self.parameters)

    @cached_property
    def source_digest(self) -> str:
        """A hash of the circuit as written, whatever its gates and registers are called."""
        names = [parameter.name for parameter in self.parameters]
        return digest(self.width, names, lowering.items_digest(self._written))

    @cached_property
    def digest(self) -> str:
        """A hash of what the circuit does. Seeds and the keys of paid jobs come from it."""
        names = [parameter.name for parameter in self.parameters]
        parts = [self.num_qubits, self.gates, names, [str(e) for e in self.expressions]]
        if self.blocks or self.num_qubits < self.width:
            parts.append(self.source_digest)
        return digest(*parts)

    @cached_property
    def cache_key(self) -> str:
        """Names all that decides what a device runs."""
        return f"{self.digest}{self.barriers}"

    @cached_property
    def trimmed(self) -> "Template":
        """The template as `trim` makes it."""
        if len(lowering.qubits_with_data(self._items)) in (0, self.num_qubits):
            return self
        return Template(self.circuit, trim=True)

    @cached_property
    def untrimmed(self) -> "Template":
        """The template on every qubit of the circuit as it was written."""
        return Template(self._whole_circuit)

    @cached_property
    def lone_part(self) -> "Template | None":
        """The circuit on the qubits that no gate joins to another, if it has others too."""
        gates = [item for item in self._items if not isinstance(item.operation, Barrier)]
        joined = {qubit for item in gates if len(item.qubits) > 1 for qubit in item.qubits}
        lone = sorted(set(range(self.num_qubits)) - joined)
        if not (joined and lone):
            return None
        items = lowering.restricted(gates, lone)
        return Template(lowering.assemble(items, len(lone), self.parameters))

    def require_plain_gates(self) -> None:
        """Refuse a template that `gates` only approximates, for work that reads those alone."""
        if self.blocks:
            raise InputError(
                "Derivatives need a circuit of gates, but this one holds an evolution under terms "
                "that do not commute, or a gate that only a matrix describes. Write it as gates: "
                "decompose() turns an evolution into its product formula."
            )

    @cached_property
    def _sources(self) -> _AngleSources:
        column = {parameter: index for index, parameter in enumerate(self.parameters)}
        distinct: dict[str, tuple[int, ParameterExpression]] = {}

        def formula_column(formula: ParameterExpression) -> int:
            return distinct.setdefault(str(formula), (len(distinct), formula))[0]

        # The angles as written come first, so that a message names those.
        for angle in (angle for item in self._items if item.qubits for angle in item.angles):
            if free_parameters(angle) and not isinstance(angle, Parameter):
                formula_column(angle)
        bare, computed = [], []
        constants = np.zeros(len(self.expressions))
        for gate, angle in enumerate(self.expressions):
            if isinstance(angle, Parameter):
                bare.append((gate, column[angle]))
            elif free_parameters(angle):
                computed.append((gate, formula_column(angle)))
            else:
                constants[gate] = float(angle)
        if not np.isfinite(constants).all():
            raise InputError("The circuit holds an angle that is NaN or infinite. Correct it.")
        bare_gates, columns = np.array(bare, dtype=np.int64).reshape(-1, 2).T
        gates, formula_columns = np.array(computed, dtype=np.int64).reshape(-1, 2).T
        formulas = Formulas([formula for _, formula in distinct.values()], self.parameters)
        return _AngleSources(constants, bare_gates, columns, gates, formula_columns, formulas)

    def formula_angles(self, values: Floats) -> Floats:
        """(rows, distinct formulas): the slow part of `gate_angles`, and the part that can fail."""
        return self._sources.formulas.angles(values)

    def gate_angles(self, values: Floats, formula_angles: Floats | None = None) -> Floats:
        """(rows, gates) angles from (rows, parameters) values in `circuit.parameters` order."""
        if formula_angles is None:
            formula_angles = self.formula_angles(values)
        sources = self._sources
        angles = sources.constants[np.newaxis].repeat(len(values), axis=0)
        angles[:, sources.bare_gates] = values[:, sources.columns]
        angles[:, sources.formula_gates] = formula_angles[:, sources.formula_columns]
        return angles

    def generic_angles(self, generator: np.random.Generator, rows: int) -> Floats:
        """(rows, gates) angles that show which ones can vary.

        A formula gets an angle of its own, since it may be flat or undefined where it is tried.
        """
        sources = self._sources
        angles = np.tile(sources.constants, (rows, 1))
        values = generator.uniform(0.1, 0.9, (rows, len(self.parameters)))
        angles[:, sources.bare_gates] = values[:, sources.columns]
        formulas = sources.formula_gates
        angles[:, formulas] = generator.uniform(0.1, 0.9, (rows, len(formulas)))
        return angles


def _require_size(qubits: int) -> int:
    if not 1 <= qubits <= MAX_WIDTH:
        raise InputError(f"The circuit has {qubits:,} qubits; use 1 to {MAX_WIDTH:,}.")
    return qubits


def require_unit_rows(amplitudes: Floats) -> None:
    """Refuse amplitudes that are no states, which a simulator would run without a word."""
    rows = finite_array("The table of amplitudes", amplitudes)
    if rows.ndim != 2 or rows.shape[1] < 2 or rows.shape[1].bit_count() != 1:
        raise InputError(f"The amplitudes have shape {rows.shape}; give (rows, 2**qubits).")
    lengths = np.sqrt(np.vecdot(rows, rows))
    if (wrong := (abs(lengths - 1) > 1e-6).nonzero()[0]).size:
        raise InputError(
            f"The amplitudes of row {wrong[0]} have length {lengths[wrong[0]]:g}; a state has "
            "length 1. Divide each row by its length."
        )


@dataclass(frozen=True)
class Loading:
    """How a device loads starting amplitudes. Simulators without a device start from them.

    With neither field set, every window gets the one template that is known to load any
    window of its size to an infidelity of 1e-4.

    Attributes:
        tolerance: Give each window the shallowest circuit whose infidelity is at most this. It
            bounds the gates that stand in for a template's blocks too.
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
    _formula_angles: Floats = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # Simulators and devices alike turn a NaN angle into a probability of 0, without a word.
        finite_array("The table of the circuits' angles", self.values)
        if self.values.shape[1:] != (len(self.template.parameters),):
            raise InputError(
                f"The values have shape {self.values.shape}, but the circuit has "
                f"{len(self.template.parameters)} parameters. Give a column for each."
            )
        if self.amplitudes is not None:
            self._check_amplitudes(self.amplitudes)
        # Found here, where a row still has the number that the caller knows it by.
        object.__setattr__(self, "_formula_angles", self.template.formula_angles(self.values))

    def _check_amplitudes(self, amplitudes: Floats) -> None:
        require_unit_rows(amplitudes)
        if self.num_qubits > MAX_QUBITS:
            raise InputError(
                f"The circuit loads amplitudes on {self.num_qubits} qubits; the limit is "
                f"{MAX_QUBITS}. Use a window of at most {2**MAX_QUBITS}, or encode it in angles."
            )
        if amplitudes.shape != (shape := (len(self), 2**self.num_qubits)):
            raise InputError(f"The amplitudes have shape {amplitudes.shape}; give {shape}.")
        if self.template.needs_zeros:
            raise InputError(
                "The circuit resets or initializes qubits that hold amplitudes; it must be "
                "unitary. Remove that instruction."
            )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints | list[int]) -> "CircuitBatch":
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        # Not by the constructor, since these rows have passed every check.
        part = object.__new__(CircuitBatch)
        vars(part).update(
            template=self.template,
            loading=self.loading,
            values=self.values[rows],
            amplitudes=None if self.amplitudes is None else self.amplitudes[rows],
            _formula_angles=self._formula_angles[rows],
        )
        return part

    @property
    def num_qubits(self) -> int:
        return self.template.num_qubits

    def gate_angles(self) -> Floats:
        """(rows, gates) angles for `template.gates`."""
        return self.template.gate_angles(self.values, self._formula_angles)

    def without_idle_qubits(self) -> "CircuitBatch":
        """A batch with the same overlaps, on the qubits that data can reach."""
        if self.amplitudes is not None or self.template.trimmed is self.template:
            return self
        return replace(self, template=self.template.trimmed)

    @property
    def lone_part(self) -> "CircuitBatch | None":
        """The circuits of `Template.lone_part`. Loading amplitudes joins all qubits."""
        if self.amplitudes is not None or self.template.lone_part is None:
            return None
        return replace(self, template=self.template.lone_part)

    @property
    def cache_key(self) -> tuple[str, str]:
        """As `Template.cache_key`."""
        return self.digest, self.template.cache_key

    @property
    def tolerance(self) -> float:
        """The infidelity that the gates which stand in for the template's blocks may have."""
        return self.loading.tolerance or DEFAULT_TOLERANCE

    @property
    def approximation_bound(self) -> float:
        """The most that those gates can move a kernel entry on a device. 0 without blocks.

        Each state is within √`tolerance` of the exact one in trace distance, and those add.
        """
        return min(2 * self.tolerance**0.5, 1.0) if self.template.blocks else 0.0

    @cached_property
    def digest(self) -> str:
        loading = (self.loading.tolerance, self.loading.gates)
        return digest(self.template.digest, self.values, self.amplitudes, loading)
