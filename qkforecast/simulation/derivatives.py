"""Exact derivatives of observables and of states, for any template, by adjoint sweeps."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression
from scipy.sparse import csr_array

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.circuits.formulas import Formulas
from qkforecast.circuits.template import CircuitBatch, Template
from qkforecast.progress import track_blocks
from qkforecast.simulation.adjoint import Motion, fuse, sweep_back, sweep_out
from qkforecast.simulation.lanes import LANES

# `expectations` and `jacobian` work through a batch in parts of about this many numbers.
_PART_NUMBERS = 2**19
# A compiled call ends after about this many vector updates, so that progress moves.
_STRETCH_NUMBERS = 2**25


def z_diagonals(qubits: int, measured: int | None = None) -> Floats:
    """(measured, 2**qubits): the diagonal of Z on each of the first `measured` qubits."""
    bits = np.arange(2**qubits) >> np.arange(qubits)[:measured, np.newaxis] & 1
    return 1.0 - 2.0 * bits


def expectations(batch: CircuitBatch, diagonals: Floats) -> Floats:
    """(rows, observables) expectation values of the observables with these diagonals."""
    found = np.empty((len(batch), len(diagonals)))
    for rows in _parts(batch, 1):
        found[rows] = Simulation(batch[rows], diagonals).values
    return found


def jacobian(batch: CircuitBatch, diagonals: Floats) -> Floats:
    """(rows, observables, parameters) derivatives of `expectations`."""
    found = np.empty((len(batch), len(diagonals), batch.values.shape[1]))
    for rows in _parts(batch, len(diagonals)):
        found[rows] = Simulation(batch[rows], diagonals).jacobian().T
    return found


def shift_changes(batch: CircuitBatch, diagonals: Floats, columns: Ints, shift: float) -> Floats:
    """(rows, observables, columns): how `expectations` change if one parameter grows by `shift`.

    Each of those parameters must be the whole angle of one gate. The state then becomes
    cos(shift / 2) ψ + 2 sin(shift / 2) ψ′, so one sweep back stands for a circuit for each.
    """
    weights = np.repeat(diagonals, 2, axis=1)
    found = np.empty((len(batch), len(diagonals), len(columns)))
    for rows in _parts(batch, weights.shape[1]):
        run = Simulation(batch[rows], diagonals)
        moved = run.state_jacobian()
        moved += run.states().view(np.float64).T / (2 * np.tan(shift / 2))
        means = (2 * np.sin(shift / 2)) ** 2 * weights @ np.square(moved, out=moved)
        found[rows] = (means[columns] - run.values.T).T
    return found


def _parts(batch: CircuitBatch, tracks: int) -> Iterator[slice]:
    per_row = (tracks + 1) * (4 * 2**batch.num_qubits + len(batch.template.gates))
    step = LANES * max(1, _PART_NUMBERS // per_row // LANES)
    return track_blocks(len(batch), step, "Simulating circuits")


class Simulation:
    """A batch, simulated while its parameters move at `velocity`, and ready to differentiate.

    Args:
        diagonals: (observables, 2**qubits).
        velocity: (parameters,), the same for every row. None is at rest.
        clock: With this the batch has one row, and row i is what that has become by `clock[i]`.
        with_rates: Without, `rates` are 0 and the work is a third.

    Attributes:
        values: (rows, observables) expectation values.
        rates: (rows, observables): how fast they change.
    """

    def __init__(
        self,
        batch: CircuitBatch,
        diagonals: Floats,
        velocity: Floats | None = None,
        clock: Floats | None = None,
        *,
        with_rates: bool = True,
    ) -> None:
        plan = self._plan = _plan(batch.template)
        self._velocity = np.zeros(len(plan.columns)) if velocity is None else velocity
        self._rows = len(batch if clock is None else clock)
        if plan.curved and clock is not None:
            moved = batch.values + np.outer(clock, self._velocity)
            batch, clock = CircuitBatch(batch.template, moved), None
        self._batch = batch
        speeds = plan.slopes @ np.concatenate([self._velocity, np.zeros(len(plan.curved))])
        speeds = speeds[np.newaxis]
        if plan.curved:
            speeds = speeds.repeat(self._rows, axis=0)
            self._curved_slopes = plan.curved_slopes.at(batch.values).T
            for (rotation, column, _), slope in zip(plan.curved, self._curved_slopes, strict=True):
                if self._velocity[column]:
                    speeds[:, rotation] += slope * self._velocity[column]
        self._motion = Motion(
            _in_lanes(batch.gate_angles()[:, plan.rotations]),
            _in_lanes(speeds),
            _in_lanes(np.zeros(self._rows) if clock is None else clock),
            with_rates and velocity is not None,
        )

        blocks = len(self._motion.clock)
        self._states = np.zeros((blocks, len(plan.slots), 2, LANES))
        if batch.amplitudes is None:
            self._states[:, 0, 0] = 1.0
        else:
            self._states[:, ::2, 0] = _in_lanes(batch.amplitudes)
        self._diagonals = diagonals.take(plan.part_at // 2, axis=1)
        means = np.empty((2, len(diagonals), blocks, LANES))
        for some in self._stretches("Simulating circuits", 1):
            sweep_out(some, self._states, plan.runs, self._motion, self._diagonals, means)
        self.values, self.rates = self._from_lanes(means).mT

    def pull_back(self, on_values: Floats, on_rates: Floats) -> tuple[Floats, Floats]:
        """Differentiate the sums `on_values @ values + on_rates @ rates`, row by row.

        Args:
            on_values, on_rates: (rows, sums, observables) coefficients.

        Returns:
            The derivatives by the parameters and by their velocities, each of the shape
            (parameters, sums, rows).
        """
        coefficients = np.array([_in_lanes(on_values), _in_lanes(on_rates)])
        by_value, by_velocity = self._sweep_back(coefficients, self._diagonals, applied=False)
        return by_value, by_velocity

    def jacobian(self) -> Floats:
        """(parameters, observables, rows) derivatives of `values`."""
        return self._sweep_back(self._each(len(self._diagonals)), self._diagonals, applied=False)[0]

    def states(self) -> Complexes:
        """(rows, 2**qubits) amplitudes in Qiskit's bit order, up to a phase for each row."""
        kept = self._states[:, :, 0].mT.reshape(-1, self._states.shape[1])[: self._rows]
        return (kept.take(self._plan.slots, axis=1) * self._plan.signs).view(np.complex128)

    def state_jacobian(self) -> Floats:
        """(parameters, 2 * 2**qubits, rows) derivatives of each real and imaginary part."""
        halves = np.diag(self._plan.signs / 2)[:, self._plan.part_at]
        return self._sweep_back(self._each(len(halves)), halves, applied=True)[0]

    def pull_back_states(self, images: Complexes) -> Floats:
        """(rows, parameters) derivatives of ⟨ψ|A|ψ⟩, from each row's own Aψ."""
        parts = np.ascontiguousarray(images, dtype=np.complex128).view(np.float64)
        kept = (parts * self._plan.signs).take(self._plan.part_at, axis=1)
        seeds = _in_lanes(kept[:, np.newaxis])[np.newaxis]
        return self._sweep_back(seeds, None, applied=True)[0, :, 0].T

    def _sweep_back(self, amounts: Floats, basis: Floats | None, *, applied: bool) -> Floats:
        """(orders, parameters, sums, rows) derivatives.

        Args:
            amounts: (orders, blocks, sums, terms, LANES). The seeds are these multiples of the
                (terms, slots) `basis`, or with None of each slot.
        """
        plan, (orders, blocks, sums) = self._plan, amounts.shape[:3]
        found = np.zeros((orders, plan.slopes.shape[1], sums, blocks, LANES))
        slopes = (plan.slopes.indptr, plan.slopes.indices, plan.slopes.data)
        motion = self._motion._replace(has_rates=orders == 2)
        for some in self._stretches("Differentiating circuits", 1 + 2 * sums):
            seeds = amounts.take(some, axis=1)
            seeds = seeds if basis is None else basis.T @ seeds
            sweep_back(some, self._states, plan.runs, motion, seeds, applied, slopes, found)

        found, count = self._from_lanes(found), len(plan.columns)
        for extra, (_, column, slope) in enumerate(plan.curved, count):
            found[:, column] += self._curved_slopes[extra - count] * found[:, extra]
            for other in slope.parameters if motion.has_rates else ():
                if moving := self._velocity[plan.columns[other]]:
                    bend = moving * self._at_rows(slope.gradient(other))
                    found[0, column] += bend * found[1, extra]
        return found[:, :count]

    def _stretches(self, label: str, passes: int) -> Iterator[Ints]:
        """The blocks, a few at a time if all would take long."""
        step = max(1, _STRETCH_NUMBERS // max(passes * self._plan.runs.quads.size, 1))
        for rows in track_blocks(self._rows, LANES * step, label):
            yield np.arange(rows.start, rows.stop, LANES) // LANES

    def _each(self, terms: int) -> Floats:
        """The amounts that make a sum of each term alone."""
        shape = (1, len(self._states), terms, terms, LANES)
        return np.broadcast_to(np.eye(terms)[..., np.newaxis], shape)

    def _from_lanes(self, blocks: Floats) -> Floats:
        """(..., blocks, LANES) as (..., rows)."""
        return blocks.reshape(*blocks.shape[:-2], len(self._states) * LANES)[..., : self._rows]

    def _at_rows(self, expression: float | ParameterExpression) -> Floats:
        if not isinstance(expression, ParameterExpression):
            return np.full(len(self._batch), expression)
        return Formulas([expression], self._batch.template.parameters).at(self._batch.values)[:, 0]


def _in_lanes(rows: Floats) -> Floats:
    """(rows, ...) as (blocks, ..., LANES). The last row fills the last block."""
    if len(rows) == 1:
        return rows[..., np.newaxis].repeat(LANES, axis=-1)
    blocks = -(-len(rows) // LANES)
    filled = rows.take(np.arange(blocks * LANES), axis=0, mode="clip")
    filled = filled.reshape(blocks, LANES, *rows.shape[1:])
    return np.ascontiguousarray(filled.transpose(0, *range(2, filled.ndim), 1))


class _Plan:
    """What the sweeps need to know of a template.

    Attributes:
        rotations, slots, signs: As `fuse` gives them. `part_at` is the inverse of `slots`.
        curved: (rotation, parameter, derivative) wherever an angle's derivative is not constant.
        slopes: (rotations, parameters + curved) constant derivatives of the angles. Each curved
            entry has a column of its own, which passes its rotation's derivative through.
    """

    def __init__(self, template: Template) -> None:
        template.require_plain_gates()
        self.runs, self.rotations, self.slots, self.signs = fuse(
            template.gates, template.num_qubits
        )
        self.part_at = np.argsort(self.slots)
        self.columns = {name: index for index, name in enumerate(template.parameters)}
        self.curved: list[tuple[int, int, ParameterExpression]] = []
        constant = []
        for rotation, gate in enumerate(self.rotations):
            angle = template.expressions[gate]
            for name in getattr(angle, "parameters", ()):
                slope = 1.0 if isinstance(angle, Parameter) else angle.gradient(name)
                if getattr(slope, "parameters", None):
                    constant.append((rotation, len(self.columns) + len(self.curved), 1.0))
                    self.curved.append((rotation, self.columns[name], slope))
                else:
                    constant.append((rotation, self.columns[name], float(slope)))
        self.curved_slopes = Formulas([one[2] for one in self.curved], template.parameters)
        rotations, columns, slopes = np.reshape(constant, (-1, 3)).T
        self.slopes = csr_array(
            (slopes, (rotations.astype(int), columns.astype(int))),
            shape=(len(self.rotations), len(self.columns) + len(self.curved)),
        )


_plan = lru_cache(maxsize=16)(_Plan)
