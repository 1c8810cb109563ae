"""What the loader's tolerance costs and buys."""

from typing import TYPE_CHECKING

import numpy as np

from qkforecast.circuits.loaders.search import DEFAULT_TOLERANCE
from qkforecast.report.page import Block, Plot, Section, Table
from qkforecast.studies.inspection.costing import Costing
from qkforecast.studies.inspection.tolerance import Fits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Fits stop about here, and a logarithmic axis has no room for an exact zero.
_LEAST_SHOWN = 1e-8


def loader_section(costing: Costing, fits: Fits, *, figures: bool) -> Section:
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
                f"{trial.tolerance:g}" + " (chosen)" * (trial.tolerance == costing.tolerance),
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
    if figures:
        windows = costing.curve.infidelity.shape[1]
        caption = f"The best fit found at each size, on {windows} of the windows."
        blocks.append(Plot("inspect-tolerance", _figure(costing, loads, unit), caption))
    return Section("Loader", blocks)


def _figure(costing: Costing, loads: int, unit: str) -> "Figure":
    from matplotlib.ticker import MaxNLocator

    from qkforecast.report.style import GREY, PALETTE, new_figure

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
    for axes, corner in zip(panels[0], ("lower left", "center right"), strict=False):
        axes.set_xlabel(f"two-qubit gates per {unit}")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc=corner)
    return figure
