"""What a loader tolerance costs and saves on given windows, and which one is best on a device."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qkforecast.arrays import Progress
from qkforecast.circuits.loaders.choose import load
from qkforecast.circuits.loaders.curve import Curve, infidelity_curve
from qkforecast.circuits.loaders.patterns import gate_ladder
from qkforecast.circuits.template import CircuitBatch, Loading
from qkforecast.data.placement import spread
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import circuit_cost, pair_cost, two_qubit_gates

TOLERANCES = (5e-2, 2e-2, 1e-2, 5e-3, 2e-3, 1e-3, 5e-4, 2e-4, 1e-4)
_CURVE_SIZES = 15
# Exhaustive fits of larger bricks take minutes.
_CURVE_MAX_GATES = 64


class Fits(NamedTuple):
    """How the windows of a batch load.

    Attributes:
        windows_by_gates: How many windows take each number of two-qubit gates.
        deepest: The rows of the two windows that take the most.
    """

    windows_by_gates: dict[int, int]
    mean_infidelity: float
    worst_infidelity: float
    deepest: list[int]

    @property
    def windows(self) -> int:
        return sum(self.windows_by_gates.values())


class Trial(NamedTuple):
    """One tolerance's means over the windows, for a whole circuit."""

    tolerance: float
    two_qubit_gates: float
    loader_error: float
    device_error: float

    @property
    def error(self) -> float:
        return self.loader_error + self.device_error


def fit_windows(batch: CircuitBatch, progress: Progress | None = None) -> Fits:
    """Fit the loaders of a batch that has amplitudes."""
    groups = load(np.asarray(batch.amplitudes), batch.loading, progress)
    counts: Counter[int] = Counter()
    for group in groups:
        counts[two_qubit_gates(group.circuits.template)] += len(group.rows)
    infidelity = np.concatenate([group.infidelity for group in groups])
    rows = groups[-1].rows
    deepest = [int(rows[0]), int(rows[-1])]
    return Fits(dict(counts), float(infidelity.mean()), float(infidelity.max()), deepest)


def try_tolerances(
    device: Device, batch: CircuitBatch, *, pairs: bool, progress: Progress | None = None
) -> list[Trial]:
    """Tolerances from loose to tight, until the device's error alone is past the best sum."""
    cost_of, loads = (pair_cost, 2) if pairs else (circuit_cost, 1)
    trials: list[Trial] = []
    for tolerance in TOLERANCES:
        loaded = replace(batch, loading=Loading(tolerance))
        sums = np.zeros(3)
        for group in load(np.asarray(batch.amplitudes), loaded.loading):
            cost = cost_of(device, loaded[group.rows[:1]])
            means = [cost.two_qubit_gates, loads * group.infidelity.mean(), cost.budget.total]
            sums += len(group.rows) * np.array(means)
        trials.append(Trial(tolerance, *(sums / len(batch)).tolist()))
        finished = trials[-1].device_error > best_trial(trials).error
        if progress:
            progress(len(TOLERANCES) if finished else len(trials), len(TOLERANCES))
        if finished:
            break
    return trials


def best_trial(trials: list[Trial]) -> Trial:
    """The least sum of loader and device error. A tie goes to the tighter tolerance."""
    return min(reversed(trials), key=lambda trial: trial.error)


def gates_curve(batch: CircuitBatch) -> Curve:
    """The best fit of each window at a spread of loader sizes."""
    ladder = np.array([g for g in gate_ladder(batch.num_qubits) if g <= _CURVE_MAX_GATES])
    return infidelity_curve(np.asarray(batch.amplitudes), spread(ladder, _CURVE_SIZES).tolist())
