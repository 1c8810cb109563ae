"""Which corrections a model applies to raw frequencies, and those for measured observables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.requests import Estimate, Measurements
from qkforecast.backends.tile_counts import MIN_READOUT_CONTRAST
from qkforecast.circuits.template import MAX_QUBITS, CircuitBatch
from qkforecast.errors import InputError, require_integer, unknown_name
from qkforecast.kernels.extrapolation import UNAMPLIFIED, Extrapolation

DEFAULT = "diagonal+readout+clip"
_SWITCHES = ("diagonal", "readout", "zne")
REPAIRS = ("clip", "shift", "lowrank")


@dataclass(frozen=True)
class Mitigation:
    """
    Attributes:
        diagonal: Divide out the loss that each window's measured self-fidelity shows.
        readout: Invert each qubit's calibrated readout error. It runs no extra circuits.
        zne: Run again with copies of every two-qubit gate, and extrapolate to no noise.
        repair: How a training matrix is made positive semidefinite, if at all.
        curve: The numbers of copies that `zne` runs, and its fit.
    """

    diagonal: bool = False
    readout: bool = False
    zne: bool = False
    repair: str | None = None
    curve: Extrapolation = field(default_factory=Extrapolation)

    @classmethod
    def parse(cls, mitigation: "str | Mitigation | None") -> "Mitigation":
        """Read "default", "none", or steps joined by +, such as "default+zne:1-3-5"."""
        if isinstance(mitigation, Mitigation):
            return mitigation
        return cls._read(str(mitigation).lower())

    @classmethod
    @lru_cache(maxsize=64)
    def _read(cls, text: str) -> "Mitigation":
        own = {word.strip() for word in text.split("+")}
        curves = {word for word in own if word.partition(":")[0].strip() == "zne"}
        if len(curves) > 1:
            raise InputError(f"mitigation is {text!r}; give zne once.")
        if curves:
            own = own - curves | {"zne"}
        for word in sorted(own - {"default", "none", *_SWITCHES, *REPAIRS}):
            raise unknown_name("mitigation", word, ["default", "none", *_SWITCHES, *REPAIRS])
        if len(own.intersection(REPAIRS)) > 1:
            raise InputError(f"mitigation is {text!r}; choose one of {', '.join(REPAIRS)}.")
        words = own.union(DEFAULT.split("+")) if "default" in own else own
        repairs = own.intersection(REPAIRS) or words.intersection(REPAIRS)
        switches = {switch: switch in words for switch in _SWITCHES}
        curve = Extrapolation.parse(next(iter(curves), "zne"))
        return cls(**switches, repair=next(iter(repairs), None), curve=curve)

    def __str__(self) -> str:
        """As `parse` reads it."""
        steps = {"diagonal": self.diagonal, "readout": self.readout, str(self.curve): self.zne}
        return "+".join(filter(None, [*filter(steps.get, steps), self.repair])) or "none"

    def extrapolation(self, backend: Backend) -> Extrapolation:
        """What runs on this back end, and how its results are joined."""
        return self.curve if self.zne and backend.has_device else UNAMPLIFIED

    def correctable(self, errors: Floats | None) -> Floats | None:
        """Those of the (..., 2) readout errors that are to be undone, or None if none is."""
        if not self.readout or errors is None:
            return None
        errors = errors * (1 - errors.sum(axis=-1, keepdims=True) >= MIN_READOUT_CONTRAST)
        return errors if errors.any() else None

    def inverse_readout(self, errors: Floats | None) -> Floats | None:
        """(qubits, 2, 2) weights that turn each read bit [column] into a true one [row]."""
        if (errors := self.correctable(errors)) is None:
            return None
        up, down = errors.T
        return (np.array([[1 - down, -down], [-up, 1 - up]]) / (1 - up - down)).transpose(2, 0, 1)


class Measured(NamedTuple):
    value: Floats
    stderr: Floats


def measurement_requests(
    backend: Backend, batch: CircuitBatch, mitigation: Mitigation
) -> list[Measurements]:
    """What must run for `observable_means`."""
    return [Measurements(batch, folds) for folds in mitigation.extrapolation(backend).factors]


def observable_means(
    backend: Backend, estimates: Sequence[Estimate], diagonals: Floats, mitigation: Mitigation
) -> Measured:
    """(rows, observables) means of observables given as (observables, 2**qubits) diagonals."""
    diagonals = np.asarray(diagonals, dtype=float)
    means, variances = np.zeros((2, len(estimates), len(estimates[0].value), len(diagonals)))
    for k, estimate in enumerate(estimates):
        weights = diagonals
        if (inverse := mitigation.inverse_readout(estimate.readout)) is not None:
            weights = _times_each_bit(weights, inverse)
        means[k] = estimate.value @ weights.T
        if estimate.shots is not None:
            variances[k] = (estimate.value @ weights.T**2 - means[k] ** 2) / estimate.shots
    curve, floor = mitigation.extrapolation(backend), diagonals.mean(axis=1)
    variance = curve.variance(list(means), list(variances), floor)
    return Measured(curve.at_zero(list(means), floor), np.sqrt(np.maximum(variance, 0.0)))


def _times_each_bit(rows: Floats, matrices: Floats) -> Floats:
    """`rows` times the Kronecker product of a matrix for each bit, which is never made."""
    for bit, matrix in enumerate(matrices):
        rows = (matrix.T @ rows.reshape(-1, 2, 2**bit)).reshape(rows.shape)
    return rows


def measure_observables(
    backend: Backend,
    batch: CircuitBatch,
    diagonals: Floats,
    mitigation: str | Mitigation = "default",
) -> Measured:
    """Run the batch, and give its `observable_means`."""
    mitigation = Mitigation.parse(mitigation)
    estimates = list(map(backend.answer, measurement_requests(backend, batch, mitigation)))
    return observable_means(backend, estimates, diagonals, mitigation)


def measure_probabilities(
    backend: Backend, batch: CircuitBatch, mitigation: str | Mitigation = "default"
) -> Measured:
    """(rows, 2**qubits) chances of each bit string. A corrected one may fall just below zero."""
    require_integer("The circuit's width", batch.num_qubits, 1, MAX_QUBITS)
    return measure_observables(backend, batch, np.eye(2**batch.num_qubits), mitigation)
