"""The physics loss from measurements alone, as a device would find it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.template import CircuitBatch
from qkforecast.progress import track_blocks
from qkforecast.qpinn.loss import PhysicsLoss
from qkforecast.simulation.derivatives import expectations, jacobian, shift_changes

# Takes a batch and (observables, 2**qubits) diagonals, and returns (rows, observables) means.
Measure = Callable[[CircuitBatch, Floats], Floats]

_DIFFERENCE_STEP = 1e-4
_NUMBERS_AT_ONCE = 2**18


class MeasuredLoss:
    """Finds d⟨Z⟩/dt from circuits whose encoding angles are moved.

    With a `time_step` that is a central difference. Without, each encoding gate is shifted by
    ±π/2 in turn, which is exact and does not magnify shot noise. With no `measure`, circuits are
    simulated exactly, and the simulator gives that same derivative in one pass.

    Attributes:
        evaluations: The sets of weights measured so far.
    """

    def __init__(self, loss: PhysicsLoss, measure: Measure | None, time_step: float | None) -> None:
        self._loss, self._measure = loss, measure or expectations
        self._piece, self._is_exact = loss.piece, measure is None
        self._in_one_pass = measure is None and time_step is None
        self.evaluations = 0
        frequencies = loss.piece.frequencies
        moves: Floats
        if self._in_one_pass:
            moves, factors = np.empty((0, len(frequencies))), np.empty(0)
        elif time_step is None:
            moves, factors = np.pi / 2 * np.eye(len(frequencies)), frequencies / 2
        else:
            moves, factors = time_step * frequencies[np.newaxis], np.array([0.5 / time_step])
        self._factors = np.concatenate([[0.0], factors, -factors])
        moves = np.concatenate([np.zeros((1, len(frequencies))), moves, -moves])
        # The start is also the first collocation time, so it is measured once.
        times, self._rows = np.unique(loss.times - loss.piece.start, return_inverse=True)
        self._angles = moves[:, np.newaxis] + times[:, np.newaxis] * frequencies

    def losses(self, weights: Floats) -> Floats:
        """The loss for each row of `weights`."""
        self.evaluations += len(weights)
        return self._losses(*self._observe(weights))

    def difference_gradient(self, weights: Floats, free: Ints) -> Floats:
        """The derivative of the loss by the weights `free`, from forward differences."""
        self.evaluations += 1 + len(free)
        circuit, (values, rates) = self._piece.circuit, self._observe(weights[np.newaxis])
        # The sweep carries two states for each amplitude, in place of one for each weight.
        is_narrow = 2 * 2**circuit.qubits < len(free)
        if self._is_exact and not self._in_one_pass and circuit.is_shiftable and is_narrow:
            columns, diagonals = circuit.num_frequencies + free, self._piece.diagonals
            changes = shift_changes(
                self._batch(weights[np.newaxis]), diagonals, columns, _DIFFERENCE_STEP
            )
            by_value, by_rate = self._at_times(changes.transpose(2, 0, 1))
            moved = self._losses(values + by_value, rates + by_rate)
        else:
            moved = self._losses(*self._observe(_moved(weights, free, _DIFFERENCE_STEP)))
        return (moved - self._losses(values, rates)) / _DIFFERENCE_STEP

    def shift_gradient(self, weights: Floats, free: Ints) -> Floats:
        """The same by the parameter-shift rule, which applies to ⟨Z⟩ and not to the loss.

        The rule is exact, so without noise one adjoint sweep gives what its circuits would.
        """
        self.evaluations += 1 + 2 * len(free)
        if self._in_one_pass:
            return self._loss.gradient(self._loss.evaluate(weights))[free]
        if self._is_exact:
            (values,), (rates,) = self._observe(weights[np.newaxis])
            found = jacobian(self._batch(weights[np.newaxis]), self._piece.diagonals)
            columns = self._piece.circuit.num_frequencies + free
            twice = 2 * self._at_times(found.transpose(2, 0, 1)[columns])
        else:
            moved = [_moved(weights, free, shift) for shift in (np.pi / 2, -np.pi / 2)]
            observed = self._observe(np.vstack([weights, *moved]))
            (values, rates), (up, down) = observed[:, 0], np.split(observed[:, 1:], 2, axis=1)
            twice = up - down
        states = self._states(values)
        residuals = self._loss.residuals(self._piece, states, rates)
        gradient = np.zeros(len(free))
        for change, slopes in zip(twice, self._loss.slopes(self._piece, states), strict=True):
            gradient += np.tensordot(change, np.einsum("tr,trv->tv", residuals, slopes))
        return gradient

    def _losses(self, values: Floats, rates: Floats) -> Floats:
        residuals = self._loss.residuals(self._piece, self._states(values), rates)
        return (residuals**2).sum(axis=(1, 2))

    def _states(self, values: Floats) -> Floats:
        return self._piece.centre + self._piece.scale * values

    def _observe(self, weights: Floats) -> Floats:
        """(2, rows of weights, times, variables) values of ⟨Z⟩ and of d⟨Z⟩/dt."""
        piece, (moves, times, split) = self._piece, self._angles.shape
        step = max(1, _NUMBERS_AT_ONCE // (moves * times * (split + weights.shape[1])))
        found = []
        for rows in track_blocks(len(weights), step, "Measuring sets of weights"):
            part = weights[rows]
            if self._in_one_pass:
                runs = [replace(piece, weights=row).simulate(self._loss.times) for row in part]
                found.append(np.array([[r.values for r in runs], [r.rates for r in runs]]))
            else:
                means = self._measure(self._batch(part), piece.diagonals)
                found.append(self._at_times(means.reshape(len(part), moves * times, -1)))
        return np.concatenate(found, axis=1)

    def _batch(self, weights: Floats) -> CircuitBatch:
        """For each row of `weights`, a circuit for each move of the encoding and each time."""
        moves, times, split = self._angles.shape
        values = np.empty((len(weights), moves, times, split + weights.shape[1]))
        values[..., :split] = self._angles
        values[..., split:] = weights[:, np.newaxis, np.newaxis]
        return CircuitBatch(self._piece.circuit.template, values.reshape(-1, values.shape[-1]))

    def _at_times(self, means: Floats) -> Floats:
        """(rows of weights, circuits, variables) outputs in the form of `_observe`."""
        means = means.reshape(len(means), *self._angles.shape[:2], -1)
        return np.array([means[:, 0], np.tensordot(self._factors, means, (0, 1))])[:, :, self._rows]


def _moved(weights: Floats, free: Ints, shift: float) -> Floats:
    """A row for each weight in `free`, with that one moved."""
    rows = np.tile(weights, (len(free), 1))
    rows[np.arange(len(free)), free] += shift
    return rows
