"""The variational circuit in a sweep: the depth at which noise costs more than capacity gains."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np

from qkforecast.diagnostics.interval import Interval
from qkforecast.progress import track
from qkforecast.store import RunStore
from qkforecast.studies.scoring.entries import over_seeds
from qkforecast.studies.scoring.layout import Cell, describe_point
from qkforecast.studies.scoring.scores import Score

KIND = "qpinn"
_MOST_SENTENCES = 6


@dataclass(frozen=True, eq=False)
class Depth:
    """One cell's mean squared error against the true solution, over its seeds."""

    cell: Cell
    mse: Interval
    seeds: int
    figures: dict[str, Any]

    def row(self) -> dict[str, Any]:
        cell = self.cell
        return {
            **{"model": cell.model, "backend": cell.backend, **cell.point},
            **{"horizon": None, "r2": None, "rmse": sqrt(self.mse.mean), "mse": self.mse.mean},
            **{"mse_low": self.mse.low, "mse_high": self.mse.high},
            **{**self.figures, "seeds": self.seeds},
        }


def read_depths(cells: Sequence[Cell], store: RunStore, missing: Set[str]) -> list[Depth]:
    depths = []
    for cell in track(cells, "Scoring"):
        sound = [task for task in cell.tasks if task not in missing]
        done = [values for task in sound if (values := store.values(task))]
        if mse := Score(np.array([values["mse"] for values in done])).interval():
            depths.append(
                Depth(cell, mse.within(floor=0.0), len(done), over_seeds(done, omit="mse"))
            )
    return depths


def curves(depths: Iterable[Depth]) -> list[tuple[dict[str, Any], list[Depth]]]:
    """Each setting of everything but `layers`, with its results from shallow to deep."""
    found = defaultdict(list)
    for one in depths:
        rest = {"backend": one.cell.backend, **one.cell.point}
        if rest.pop("layers", None):
            found[tuple(rest.items())].append(one)
    return [
        (dict(rest), sorted(curve, key=lambda one: one.cell.point["layers"]))
        for rest, curve in found.items()
        if len(curve) > 1
    ]


def best(depths: Iterable[Depth]) -> list[dict[str, Any]]:
    """For each curve, the depth with the least error, beside the best depth without noise."""
    rows = []
    for rest, curve in curves(depths):
        noisy = min(curve, key=lambda one: one.mse.mean)
        exact = min(curve, key=lambda one: one.figures["exact_mse"])
        rows.append(
            {
                **rest,
                "layers": noisy.cell.point["layers"],
                "mse": noisy.mse.mean,
                "exact_layers": exact.cell.point["layers"],
                "exact_mse": exact.figures["exact_mse"],
            }
        )
    return rows


def findings(depths: Sequence[Depth]) -> list[str]:
    rows = best(depths)
    lines = []
    for row in rows[:_MOST_SENTENCES]:
        rest = {k: v for k, v in row.items() if not k.endswith(("layers", "mse", "backend"))}
        where = f"On {row['backend']}" + (f" ({describe_point(rest)})" if rest else "")
        line = f"{where}, qpinn errs least with {row['layers']} layer(s): MSE {row['mse']:.3g}."
        if row["exact_layers"] > row["layers"]:
            line += (
                f" Deeper, noise costs more than capacity gains: without it {row['exact_layers']} "
                f"layers reach {row['exact_mse']:.3g}."
            )
        lines.append(line)
    if len(rows) > _MOST_SENTENCES:
        lines.append(f"The report has the best depth in all {len(rows):,} settings.")
    return lines + _against_rivals(depths)


def _against_rivals(depths: Sequence[Depth]) -> list[str]:
    """Results of format 1 have no rivals."""
    if not depths:
        return []
    # The rivals load the circuit code, which takes longer than a report takes to draw.
    from qkforecast.qpinn.rivals import NAMES

    judged = [one for one in depths if all(f"{name}_mse" in one.figures for name in NAMES)]
    if not judged:
        return []
    beaten = sum(min(one.figures[f"{name}_mse"] for name in NAMES) < one.mse.mean for one in judged)
    least = min(judged, key=lambda one: one.mse.mean)
    scores = ", ".join(f"{NAMES[name]} {least.figures[f'{name}_mse']:.3g}" for name in NAMES)
    return [
        f"A classical rival beats qpinn in {beaten:,} of {len(judged):,} settings. Beside its "
        f"least MSE, {least.mse.mean:.3g}, they score: {scores}."
    ]
