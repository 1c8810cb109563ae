"""Stored forecast results as scores with intervals, each paired with the baselines beside it."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from statistics import fmean, median_low, mode
from typing import Any, NamedTuple

import numpy as np

from qkforecast.diagnostics.interval import Interval
from qkforecast.models.side import Side
from qkforecast.progress import track
from qkforecast.store import RunStore
from qkforecast.studies.scoring.layout import Cell
from qkforecast.studies.scoring.scores import Score
from qkforecast.wording import short_name, shown

KIND = "forecast"
TUNED = "tuned_"
VERDICTS = {1: "ahead", 0: "undecided", -1: "behind"}
_SUMMARIES: dict[str, Callable[[list[Any]], Any]] = {
    **dict.fromkeys(("circuit_qubits", "two_qubit_gates", "depth", "duration_us"), max),
    **dict.fromkeys(("approximation_bound", "truncation_bound"), max),
    "winner": mode,
    "estimator": mode,
    "calibration_date": mode,
    "physical_qubits": lambda lines: " | ".join(dict.fromkeys(lines)),
}


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    """One cell at one horizon.

    Attributes:
        seeds: How many seeds have a result.
        figures: The other measures, as means over seeds; the circuit's cost is the largest.
        leads: A quantum model's R² less each classical model's, paired.
        best: The classical model with the highest R² at this point and horizon.
        exact_r2: The same model on the exact back end, and `change` the paired step from it.
        blocks: As in `Score`.
    """

    cell: Cell
    horizon: int
    r2: Interval
    seeds: int
    figures: dict[str, Any]
    leads: dict[str, Interval]
    best: str | None = None
    exact_r2: float | None = None
    change: Interval | None = None
    blocks: float | None = None

    @property
    def standing(self) -> int:
        """1 if clearly ahead of every classical model, -1 if clearly behind the best, else 0."""
        if self.best is None:
            return 0
        if self.leads[self.best].sign < 0:
            return -1
        return int(all(lead.sign > 0 for lead in self.leads.values()))

    def row(self) -> dict[str, Any]:
        cell, lead = self.cell, self.leads.get(self.best or "")
        row = {"model": cell.model, "backend": cell.backend, **cell.point, "horizon": self.horizon}
        row |= {"r2": self.r2.mean, "r2_low": self.r2.low, "r2_high": self.r2.high}
        row |= {**self.figures, **cell.point, "seeds": self.seeds}
        if self.exact_r2 is not None:
            row["exact_r2"] = self.exact_r2
        if lead is not None:
            row |= {"best_classical": self.best, "verdict": VERDICTS[self.standing]}
            row |= {"lead": lead.mean, "lead_low": lead.low, "lead_high": lead.high}
        return row


class _Scored(NamedTuple):
    score: Score
    r2: Interval
    figures: dict[str, Any]


def read_entries(
    cells: Sequence[Cell], store: RunStore, horizons: list[int], missing: Set[str], *, seeded: bool
) -> Iterator[Entry]:
    """The entries of the cells that have any result. A point's cells must be neighbours."""

    # Every point of a grid meets the same few baselines again.
    @lru_cache(maxsize=64)
    def read(tasks: tuple[str, ...]) -> list[_Scored]:
        return _read(tasks, store, missing, one_span=not seeded or len(tasks) == 1)

    for _, neighbours in groupby(track(cells, "Scoring"), key=lambda cell: cell.point):
        scored = {cell: found for cell in neighbours if (found := read(tuple(cell.tasks)))}
        baselines = {
            cell.model: found for cell, found in scored.items() if cell.side == Side.CLASSICAL
        }
        for cell, found in scored.items():
            exact = read(tuple(cell.exact)) if cell.exact else []
            for index, (horizon, own) in enumerate(zip(horizons, found, strict=True)):
                rivals = {name: other[index] for name, other in baselines.items() if cell.backend}
                leads = {
                    name: lead
                    for name, rival in rivals.items()
                    if (lead := (own.score - rival.score).interval())
                }
                yield Entry(
                    cell,
                    horizon,
                    own.r2,
                    own.score.seeds,
                    own.figures,
                    leads,
                    best=max(leads, key=lambda name: rivals[name].r2.mean, default=None),
                    exact_r2=exact[index].r2.mean if exact else None,
                    change=(own.score - exact[index].score).interval() if exact else None,
                    blocks=own.score.blocks,
                )


def _read(
    tasks: tuple[str, ...], store: RunStore, missing: Set[str], *, one_span: bool
) -> list[_Scored]:
    """Each horizon's score, or nothing if no task has a result."""
    sound = [task for task in dict.fromkeys(tasks) if task not in missing]
    done = {task: values for task in sound if (values := store.values(task))}
    if not done:
        return []
    if one_span:
        errors = np.zeros(())
        for task in done:
            arrays = store.arrays(task)
            errors = errors + arrays["errors"] / len(done)
    scored = []
    for index, block in enumerate(next(iter(done.values()))["blocks"]):
        figures = {
            task: values["figures"][index] | tuned_figures(values["settings"][index])
            for task, values in done.items()
        }
        per_seed = np.array([figures[task]["r2"] if task in done else np.nan for task in tasks])
        if one_span:
            score = Score.of_r2(per_seed, errors[:, index], arrays["spreads"][:, index], block)
        else:
            score = Score(per_seed)
        if interval := score.interval():
            others = over_seeds(list(figures.values()), omit="r2")
            scored.append(_Scored(score, interval.within(ceiling=1.0), others))
    return scored


def over_seeds(figures: list[dict[str, Any]], omit: str) -> dict[str, Any]:
    """Each figure's mean, but the largest of a circuit's costs and the commonest of names."""
    # A seed that was stored by an earlier version lacks the newer figures.
    names = dict.fromkeys(name for one in figures for name in one if name != omit)
    columns = {name: [one[name] for one in figures if name in one] for name in names}
    return {
        name: _SUMMARIES.get(name, _typical if name.startswith(TUNED) else fmean)(values)
        for name, values in columns.items()
    }


def tuned_figures(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What a fit chose for one horizon, as keys of a row."""
    params = settings.get("params", {})
    taken = [*map(short_name, params), "alpha", "weights"]
    chosen = {
        short_name(path) if taken.count(short_name(path)) == 1 else f"kernel__{path}": value
        for path, value in params.items()
    }
    if len(settings.get("weights", ())) > 1:
        chosen["weights"] = " ".join(map(shown, settings["weights"]))
    if "alpha" in settings:
        chosen["alpha"] = settings["alpha"]
    if "others" in settings:
        chosen["averaged"] = 1 + len(settings["others"])
    return {
        TUNED + name: value if isinstance(value, int | float) else str(value)
        for name, value in chosen.items()
    }


def _typical(values: list[Any]) -> Any:
    """A value that some seed did choose, which a mean would not be."""
    return mode(values) if any(isinstance(value, str) for value in values) else median_low(values)
