"""The brick loader: a fixed pattern of CZ on neighbours, with rotations fitted to each window."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.loaders.solver import solve
from qkforecast.circuits.template import CZ, RX, RY, Template


class _Halves(NamedTuple):
    """A brick as the solver sees it, and where the solver's angles go in the template."""

    first: Ints
    second: Ints
    size: int
    columns: Ints
    factors: Floats


class Brick:
    """RX and RY on every qubit, then for each edge e a CZ on (e, e + 1) and RX and RY on both.

    RZ commutes with CZ, so these two rotations are as general as any one-qubit gate.
    """

    def __init__(self, qubits: int, edges: tuple[int, ...]) -> None:
        self.qubits = qubits
        self.edges = edges
        self._gates = [(kind, qubit) for qubit in range(qubits) for kind in (RY, RX)]
        for edge in edges:
            self._gates += [(CZ, edge), (RX, edge), (RY, edge), (RX, edge + 1), (RY, edge + 1)]
        self.num_parameters = len(self._gates) - len(edges)

    @cached_property
    def template(self) -> Template:
        circuit = QuantumCircuit(self.qubits)
        angles = iter(ParameterVector("load", self.num_parameters))
        for kind, qubit in self._gates:
            if kind == CZ:
                circuit.cz(qubit, qubit + 1)
            else:
                (circuit.rx if kind == RX else circuit.ry)(next(angles), qubit)
        return Template(circuit)

    def fit(self, window: Floats, tolerance: float, attempts: int) -> tuple[Floats, float]:
        """The template's values for `window`, and their infidelity.

        Restarts end once one meets `tolerance`. They begin from fixed angles, so the result
        depends on the arguments alone.
        """
        fits = []
        for attempt in range(attempts):
            fits.append(
                self.attempt(
                    window, attempt % 4 != 3, attempt, tolerance, min(1e-12, tolerance / 100)
                )
            )
            if fits[-1][1] <= tolerance:
                break
        return min(fits, key=lambda fit: fit[1])

    def attempt(
        self, window: Floats, real: bool, seed: int, tolerance: float, goal: float
    ) -> tuple[Floats, float]:
        halves = self._real if real else self._complex
        target = np.zeros(halves.size)
        target[: len(window)] = window
        angles = np.random.default_rng(seed).uniform(-np.pi, np.pi, len(halves.columns))
        error = solve(halves.first, halves.second, target, angles, tolerance, goal)
        values = np.zeros(self.num_parameters + 1)
        values[halves.columns] = halves.factors * angles
        return values[:-1], error * (1 - error / 4)

    @cached_property
    def _real(self) -> _Halves:
        return self._halves(real=True)

    @cached_property
    def _complex(self) -> _Halves:
        return self._halves(real=False)

    def _halves(self, real: bool) -> _Halves:
        """A complex state is stored as its real parts, then its imaginary parts."""
        imaginary = 1 << self.qubits
        # The global phase is an angle too. Its column is one past the template's last.
        rows = [] if real else [(imaginary, imaginary, self.num_parameters, 0)]
        columns = iter(range(self.num_parameters))
        for kind, qubit in self._gates:
            bit = 1 << qubit
            if kind == CZ:
                rows.append((3 * bit, 0, 0, 0))
                continue
            column = next(columns)
            if kind == RY:
                rows.append((bit, bit, column, 2))
            elif not real:
                rows.append((imaginary, imaginary | bit, column, -2))
        table = np.array(rows, dtype=np.int64)
        first, second = table[: len(table) // 2], table[len(table) // 2 :][::-1] * [1, 1, 1, -1]
        turns = np.concatenate([first, second])
        turns = turns[turns[:, 1] > 0]
        size = imaginary if real else 2 * imaginary
        return _Halves(first[:, :2].copy(), second[:, :2].copy(), size, turns[:, 2], turns[:, 3])
