"""What a loader tolerance costs and saves on given windows, and which one is best on a device."""

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qkforecast.circuits.loaders.choose import load
from qkforecast.circuits.loaders.curve import Curve, infidelity_curve
from qkforecast.circuits.loaders.patterns import gate_ladder
from qkforecast.circuits.loaders.search import DEFAULT_TOLERANCE
from qkforecast.circuits.template import CircuitBatch, Loading
from qkforecast.data.placement import spread
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import circuit_cost, pair_cost, two_qubit_gates
from qkforecast.progress import track
from qkforecast.report.sections import Block, Plot, Section, Table
from qkforecast.report.style import GREY, PALETTE, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from qkforecast.studies.inspection.costing import Costing

TOLERANCES = (5e-2, 2e-2, 1e-2, 5e-3, 2e-3, 1e-3, 5e-4, 2e-4, 1e-4)
_CURVE_SIZES = 15
# Exhaustive fits of larger bricks take minutes.
_CURVE_MAX_GATES = 64
# Without a tolerance to judge, the figure of gates against infidelity is worth seconds at most.
_CURVE_MAX_QUBITS = 6
# Fits stop about here, and a logarithmic axis has no room for an exact zero.
_LEAST_SHOWN = 1e-8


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


class Tradeoff(NamedTuple):
    """One tolerance's means over the windows, for a whole circuit."""

    tolerance: float
    two_qubit_gates: float
    loader_error: float
    device_error: float

    @property
    def error(self) -> float:
        return self.loader_error + self.device_error


def fit_windows(batch: CircuitBatch) -> Fits:
    """Fit the loaders of a batch that has amplitudes."""
    groups = load(np.asarray(batch.amplitudes), batch.loading)
    counts: Counter[int] = Counter()
    for group in groups:
        counts[two_qubit_gates(group.circuits.template)] += len(group.rows)
    infidelity = np.concatenate([group.infidelity for group in groups])
    rows = groups[-1].rows
    deepest = [int(rows[0]), int(rows[-1])]
    return Fits(dict(counts), float(infidelity.mean()), float(infidelity.max()), deepest)


def try_tolerances(device: Device, batch: CircuitBatch, *, pairs: bool) -> list[Tradeoff]:
    """Tolerances from loose to tight, until the device's error alone is past the best sum."""
    cost_of, loads = (pair_cost, 2) if pairs else (circuit_cost, 1)
    trials: list[Tradeoff] = []
    for tolerance in track(TOLERANCES, "Trying tolerances"):
        loaded = replace(batch, loading=Loading(tolerance))
        sums = np.zeros(3)
        for group in load(np.asarray(batch.amplitudes), loaded.loading):
            cost = cost_of(device, loaded[group.rows[:1]])
            means = [cost.two_qubit_gates, loads * group.infidelity.mean(), cost.budget.total]
            sums += len(group.rows) * np.array(means)
        trials.append(Tradeoff(tolerance, *(sums / len(batch)).tolist()))
        if trials[-1].device_error > best_trial(trials).error:
            break
    return trials


def best_trial(trials: list[Tradeoff]) -> Tradeoff:
    """The least sum of loader and device error. A tie goes to the tighter tolerance."""
    return min(reversed(trials), key=lambda trial: trial.error)


def gates_curve(batch: CircuitBatch) -> Curve:
    """The best fit of each window at a spread of loader sizes."""
    ladder = np.array([g for g in gate_ladder(batch.num_qubits) if g <= _CURVE_MAX_GATES])
    return infidelity_curve(np.asarray(batch.amplitudes), spread(ladder, _CURVE_SIZES).tolist())


def loader_section(costing: "Costing", fits: Fits) -> Section:
    loads = 1 + costing.subject.pairs
    unit = "pair" if costing.subject.pairs else "circuit"
    sizes = ", ".join(f"{gates} ({count:,})" for gates, count in fits.windows_by_gates.items())
    blocks: list[Block] = [
        f"Fitted {fits.windows:,} of {costing.subject.rows}: the mean infidelity is "
        f"{fits.mean_infidelity:.1e} and the worst {fits.worst_infidelity:.1e}. Two-qubit gates "
        f"to load one (and how many windows take them): {sizes}."
    ]
    if costing.trials:
        rows = [
            [
                f"{trial.tolerance:g}{' (chosen)' if trial.tolerance == costing.tolerance else ''}",
                f"{trial.two_qubit_gates:.1f}",
                *(f"{e:.4f}" for e in (trial.loader_error, trial.device_error, trial.error)),
            ]
            for trial in costing.trials
        ]
        caption = (
            "The tolerance is the one with the least sum of the loaders' infidelity and the "
            f"device's error budget. Means for one {unit}:"
        )
        header = ["tolerance", "two-qubit gates", "loader", "device", "sum"]
        blocks.append(Table(header, rows, caption=caption))
    if costing.tolerance is not None or costing.qubits <= _CURVE_MAX_QUBITS:
        windows = len(costing.subject.sample(costing.curve_rows))
        caption = f"The best fit found at each size, on {windows} of the windows."
        blocks.append(Plot("inspect-tolerance", lambda: _figure(costing, loads, unit), caption))
    return Section("Loader", blocks)


def _figure(costing: "Costing", loads: int, unit: str) -> "Figure":
    from matplotlib.ticker import MaxNLocator

    figure, panels = new_figure(1, 1 + bool(costing.trials), height=3.4, squeeze=False)
    axes, gates = panels[0, 0], loads * costing.curve.gates
    infidelity = np.maximum(costing.curve.infidelity, _LEAST_SHOWN)
    low, middle, high = np.quantile(infidelity, [0, 0.5, 1], axis=1)
    axes.fill_between(gates, low, high, alpha=0.15, linewidth=0)
    axes.plot(gates, high, "s--", color=PALETTE[1], label="worst window")
    axes.plot(gates, middle, "o-", color=PALETTE[0], label="median window")
    tolerance = costing.tolerance or DEFAULT_TOLERANCE
    axes.axhline(tolerance, color=GREY, linestyle=":", label=f"tolerance {tolerance:g}")
    axes.set(yscale="log", ylabel=f"infidelity (floored at {_LEAST_SHOWN:g})")
    axes.set_title("Gates against infidelity")
    if costing.trials:
        axes = panels[0, 1]
        _, mean_gates, loader, device = np.array(costing.trials).T
        axes.plot(mean_gates, loader + device, "o-", color=PALETTE[6], label="sum")
        axes.plot(mean_gates, device, "s--", color=PALETTE[1], label="device")
        axes.plot(mean_gates, loader, "^--", color=PALETTE[0], label="loader")
        chosen = next(trial for trial in costing.trials if trial.tolerance == tolerance)
        axes.axvline(chosen.two_qubit_gates, color=GREY, linestyle=":", label="chosen")
        axes.set(title="Expected error at each tolerance", ylabel="mean error", ylim=(0, None))
    for axes, corner in zip(panels[0], ("lower left", "best"), strict=False):
        axes.set_xlabel(f"two-qubit gates per {unit}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc=corner)
    return figure
