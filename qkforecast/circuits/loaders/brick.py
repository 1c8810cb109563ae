"""The brick loader: a fixed pattern of CZ on neighbours, with rotations fitted to each window."""

from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.loaders.patterns import Pattern
from qkforecast.circuits.loaders.solver import run_steps, solve
from qkforecast.circuits.template import CZ, RX, RY, Template

# Real rotations cannot reach every real state with so few gates, so some starts are complex.
# Those take four to eight times as long, and large bricks do without them.
_COMPLEX_EVERY = 6
_MAX_COMPLEX_QUBITS = 7


class Fit(NamedTuple):
    """A brick's template values for one window, and the infidelity that they were checked at."""

    pattern: Pattern
    values: Floats
    infidelity: float


class _Steps(NamedTuple):
    """Gates as the solver takes them. Template value `columns[k]` is `factors[k]` × angle k."""

    table: Ints
    columns: Ints
    factors: Ints


class Brick:
    """RY and RX on every qubit, then for each edge a CZ, and RX and RY on both its qubits.

    RZ commutes with CZ, so two rotations are as general as any one-qubit gate. A real fit leaves
    every RX at zero and shares the template with the complex ones.
    """

    def __init__(self, qubits: int, pattern: Pattern) -> None:
        self.qubits = qubits
        self.pattern = pattern
        self._gates = [(kind, qubit) for qubit in range(qubits) for kind in (RY, RX)]
        for edge in pattern:
            self._gates += [(CZ, edge), (RX, edge), (RY, edge), (RX, edge + 1), (RY, edge + 1)]
        self._parameters = len(self._gates) - len(pattern)
        self._halves = cache(self._cut)

    @cached_property
    def template(self) -> Template:
        circuit = QuantumCircuit(self.qubits)
        angles = iter(ParameterVector("load", self._parameters))
        for kind, qubit in self._gates:
            if kind == CZ:
                circuit.cz(qubit, qubit + 1)
            else:
                (circuit.rx if kind == RX else circuit.ry)(next(angles), qubit)
        return Template(circuit)

    def fit(self, window: Floats, tolerance: float, starts: range) -> Fit:
        """The first fit from these numbered starts that meets `tolerance`, or else the best."""
        fits = []
        for start in starts:
            values = self._descend(window, tolerance, start)
            fits.append(Fit(self.pattern, values, self._infidelity(window, values)))
            if fits[-1].infidelity <= tolerance:
                break
        return min(fits, key=lambda fit: fit.infidelity)

    def _descend(self, window: Floats, tolerance: float, start: int) -> Floats:
        real = (start + 1) % _COMPLEX_EVERY > 0 or self.qubits > _MAX_COMPLEX_QUBITS
        first, second = self._halves(real)
        target = np.zeros(len(window) * (1 if real else 2))
        target[: len(window)] = window
        split = len(first.columns)
        angles = _starting_angles(split + len(second.columns), start).copy()
        solve(first.table, second.table, target, angles, tolerance)
        values = np.zeros(self._parameters + 1)
        values[first.columns] = first.factors * angles[:split]
        values[second.columns] = second.factors * angles[split:]
        return values[:-1]

    def _infidelity(self, window: Floats, values: Floats) -> float:
        """Run the whole circuit at the values that will be handed out, trusting no solver."""
        steps = self._whole
        state = np.zeros(2 * len(window))
        state[0] = 1.0
        run_steps(steps.table, values / steps.factors, state, np.empty((0, 0)), 1.0)
        parts = state.reshape(2, -1)
        # What lies outside the window keeps its digits where 1 - |overlap|² would lose them.
        outside = (parts - (parts @ window)[:, np.newaxis] * window).ravel()
        return float(outside @ outside)

    @cached_property
    def _whole(self) -> _Steps:
        return _steps(self._rows(real=False))

    def _cut(self, real: bool) -> tuple[_Steps, _Steps]:
        """The first half of the circuit, and the inverse of the second."""
        rows = self._rows(real)
        if not real:
            # The global phase is fitted too, into a column that is then dropped.
            rows = np.vstack([[1 << self.qubits, 1 << self.qubits, self._parameters, 0], rows])
        middle = len(rows) // 2
        return _steps(rows[:middle]), _steps(rows[middle:][::-1] * [1, 1, 1, -1])

    def _rows(self, real: bool) -> Ints:
        """(pivot, flip, column, factor) of each gate. A complex state's top bit marks its i."""
        imaginary = 1 << self.qubits
        columns = iter(range(self._parameters))
        rows = []
        for kind, qubit in self._gates:
            bit = 1 << qubit
            if kind == CZ:
                rows.append((bit | bit << 1, 0, 0, 0))
                continue
            column = next(columns)
            if kind == RY:
                rows.append((bit, bit, column, 2))
            elif not real:
                rows.append((imaginary, imaginary | bit, column, -2))
        return np.array(rows, dtype=np.int64)


@lru_cache(maxsize=256)
def brick(qubits: int, pattern: Pattern) -> Brick:
    """The shared `Brick`, so that its template is built once."""
    return Brick(qubits, pattern)


def _steps(rows: Ints) -> _Steps:
    turns = rows[rows[:, 1] > 0]
    return _Steps(rows[:, :2].copy(), turns[:, 2].copy(), turns[:, 3].copy())


@lru_cache(maxsize=1024)
def _starting_angles(count: int, start: int) -> Floats:
    """The same for every window, so that a fit depends on its window alone."""
    return np.random.default_rng(start).uniform(-np.pi, np.pi, count)
