"""The brick loader: a fixed pattern of CZ on neighbours, with rotations fitted to each window."""

from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.loaders.patterns import Pattern
from qkforecast.circuits.loaders.solver import Solver
from qkforecast.circuits.template import CZ, RX, RY, Template

# Real rotations cannot reach every real state with so few gates, so some starts are complex.
# Those take four to eight times as long, and large bricks do without them.
COMPLEX_EVERY = 6
_MAX_COMPLEX_QUBITS = 7


class Fit(NamedTuple):
    """A brick's template values for one window, and their infidelity."""

    pattern: Pattern
    values: Floats
    infidelity: float


class Steps(NamedTuple):
    """Gates as the solver takes them. Template value `columns[k]` is `factors[k]` × angle k."""

    table: tuple[tuple[int, int], ...]
    columns: Ints
    factors: Ints


class Brick:
    """RY and RX on every qubit, then for each edge a CZ, and RX and RY on both its qubits.

    RZ commutes with CZ, so two rotations are as general as any one-qubit gate. A real fit leaves
    every RX at zero and shares the template with the complex ones.
    """

    # With a set number of gates, it takes this many times the starts that a search would.
    start_share = 4 / 3

    def __init__(self, qubits: int, pattern: Pattern) -> None:
        self.qubits = qubits
        self.pattern = pattern
        self._gates = [(kind, qubit) for qubit in range(qubits) for kind in (RY, RX)]
        for edge in pattern:
            self._gates += [(CZ, edge), (RX, edge), (RY, edge), (RX, edge + 1), (RY, edge + 1)]
        self._parameters = len(self._gates) - len(pattern)
        self._steps = cache(self._build_steps)
        self._solvers: dict[int, Solver] = {}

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

    def fit(self, window: Floats, tolerance: float, starts: Iterable[int]) -> Fit:
        """The first fit from these numbered starts that meets `tolerance`, or else the best."""
        fits = []
        for start in starts:
            real = (start + 1) % COMPLEX_EVERY > 0 or self.qubits > _MAX_COMPLEX_QUBITS
            target = window if real else np.concatenate([window, np.zeros_like(window)])
            fits.append(self._fit_steps(self._steps(real), target, tolerance, start))
            if fits[-1].infidelity <= tolerance:
                break
        return min(fits, key=lambda fit: fit.infidelity)

    def first_fits(self, windows: Floats, tolerance: float) -> list[Fit]:
        """Each window's fit from the first start. Together they take much less Python."""
        return self._fit_all(self._steps(True), windows, tolerance, 0)

    def _fit_steps(self, steps: Steps, target: Floats, tolerance: float, start: int) -> Fit:
        return self._fit_all(steps, target[np.newaxis], tolerance, start)[0]

    def _fit_all(self, steps: Steps, targets: Floats, tolerance: float, start: int) -> list[Fit]:
        if (size := targets.shape[1]) not in self._solvers:
            self._solvers[size] = Solver(steps.table, size)
        angles, ends = self._solvers[size].solve(targets, start, tolerance)
        half = 2**self.qubits
        states = ends if size == half else ends[..., :half] + 1j * ends[..., half:]
        one, other = states.swapaxes(0, 1)
        # What lies outside the other keeps its digits where 1 - |overlap|² would lose them.
        outside = one - np.vecdot(other, one)[:, np.newaxis] * other
        infidelities = np.vecdot(outside, outside).real.tolist()
        return list(map(Fit, repeat(self.pattern), self._values(steps, angles), infidelities))

    def _values(self, steps: Steps, angles: Floats) -> Floats:
        values = np.zeros((*angles.shape[:-1], self._parameters + 1))
        values[..., steps.columns] = steps.factors * angles
        return values[..., :-1]

    def _build_steps(self, real: bool) -> Steps:
        """A complex state is stored as its real parts, then its imaginary parts."""
        imaginary = 1 << self.qubits
        columns = iter(range(self._parameters))
        table, turns = [], []
        for kind, qubit in self._gates:
            bit = 1 << qubit
            if kind == CZ:
                table.append((bit | bit << 1, 0))
                continue
            column = next(columns)
            if kind == RY:
                table.append((bit, bit))
                turns.append((column, 2))
            elif not real:
                table.append((imaginary, imaginary | bit))
                turns.append((column, -2))
        if not real:
            # The global phase is fitted too, into a last column that the template lacks.
            table.append((imaginary, imaginary))
            turns.append((self._parameters, 1))
        return Steps(tuple(table), *np.array(turns).T)


@lru_cache(maxsize=256)
def brick(qubits: int, pattern: Pattern) -> Brick:
    """The shared `Brick`, so that its template is built once."""
    return Brick(qubits, pattern)
