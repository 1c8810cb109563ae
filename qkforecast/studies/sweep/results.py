"""A sweep's results: those of a comparison at each point, and how they move along the grid."""

from collections.abc import Sequence
from functools import cached_property, partial
from textwrap import fill
from typing import Any

from qkforecast.report.export import Row
from qkforecast.report.labels import backend_name, model_name, point_name
from qkforecast.report.sections import Block, Plot, Section
from qkforecast.store import RunStore
from qkforecast.studies.scoring import sections
from qkforecast.studies.scoring.entries import Entry
from qkforecast.studies.scoring.figures import HORIZON_KEY, TaskArrays, by_horizon
from qkforecast.studies.scoring.layout import describe_point
from qkforecast.studies.scoring.results import Results
from qkforecast.studies.scoring.sections import PAGE_ROWS, first_result
from qkforecast.studies.scoring.tables import qubits_used
from qkforecast.studies.study import Description
from qkforecast.studies.sweep import break_even, depth, figures, findings, tables
from qkforecast.studies.sweep.figures import View, usual
from qkforecast.studies.tasks import Tally

_TERMINAL_ROWS = 40


class SweepResults(Results):
    """`depths` holds the results of the variational circuit, which forecasts no data."""

    kind = "sweep"
    further_tables = ("break_even.csv",)

    def __init__(self, about: Description, store: RunStore, tally: Tally | None = None) -> None:
        super().__init__(about, store, tally)
        cells = [cell for cell in self.cells if cell.kind == depth.KIND]
        self.depths = depth.read_depths(cells, store, self.missing)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return [entry.row() for entry in self.entries] + [one.row() for one in self.depths]

    @cached_property
    def break_even(self) -> list[dict[str, Any]]:
        """Where each quantum model's lead over each baseline ends, in strength and in shots."""
        return [row for axis in break_even.AXES for row in break_even.along(self.entries, axis)]

    def conclusions(self) -> list[str]:
        if len({tuple(entry.cell.point.items()) for entry in self.entries}) > 1:
            lines = findings.of_sweep(self.entries, self.break_even)
        else:
            lines = super().conclusions()
        return lines + depth.findings(self.depths)

    def to_dict(self) -> dict[str, Any]:
        further = {"break_even": self.break_even, "best_layers": depth.best(self.depths)}
        return super().to_dict() | further

    def tables(self) -> list[Sequence[Row]]:
        return [*super().tables(), self.break_even]

    def sections(self) -> list[Section]:
        """The tables keep to the longest horizon."""
        horizon = max((entry.horizon for entry in self.entries), default=0)
        crossings = [row for row in self.break_even if row["horizon"] == horizon]
        found = [
            tables.grid_scores([entry for entry in self.entries if entry.horizon == horizon]),
            *(tables.break_even_table(crossings, axis) for axis in break_even.AXES),
            tables.depth_scores(self.depths),
        ]
        blocks: list[Block] = [table.head(_TERMINAL_ROWS) for table in found if table.rows]
        if self.entries:
            blocks.insert(0, f"R² on {self.about['data']}: {self.interval_note}.")
        if self.entries and self.is_held:
            blocks.insert(1, sections.HELD)
        return [Section("", blocks), self.verdict_section()]

    def result_sections(self, store: RunStore) -> list[Section]:
        return [
            *(_forecasting(self, store) if self.entries else []),
            *(_depth(self) if self.depths else []),
        ]


def _forecasting(results: SweepResults, store: RunStore) -> list[Section]:
    kind, horizon = results.kind, max(results.about["horizons"])
    last = [entry for entry in results.entries if entry.horizon == horizon]
    point = _usual_point(results)
    typical = [entry for entry in results.entries if entry.cell.point == point]
    at_point = f" at {describe_point(point)}" if point else ""
    caption = f"R² against the horizon{at_point}. {HORIZON_KEY}"
    crossings = [tables.break_even_table(results.break_even, axis) for axis in break_even.AXES]
    return [
        Section("Break-even", [table.head(PAGE_ROWS) for table in crossings if table.rows]),
        Section("Scores across the grid", _along_each_key(results, last)),
        Section(
            "Scores by horizon", [Plot("sweep-horizon", partial(by_horizon, typical), caption)]
        ),
        *sections.gram_matrices(kind, _matrices(last, point, store), horizon),
        *sections.forecasts(kind, typical, results.about["columns"], store),
        *sections.costs(kind, results.entries),
        Section("Every point", [tables.grid_scores(results.entries).head(PAGE_ROWS)]),
    ]


def _usual_point(results: SweepResults) -> dict[str, Any]:
    """The point nearest the defaults, unless it has no results yet."""
    point = {key: usual(key, values) for key, values in results.about["grid"].items()}
    done = [entry.cell.point for entry in results.entries]
    return point if point in done else done[0]


def _along_each_key(results: SweepResults, last: Sequence[Entry]) -> list[Block]:
    classical = [entry for entry in last if entry.cell.backend is None]
    quantum = dict.fromkeys(entry.cell.model for entry in last if entry.cell.backend)
    blocks: list[Block] = []
    for model in quantum or dict.fromkeys(entry.cell.model for entry in last):
        own = [entry for entry in last if entry.cell.model == model]
        views = [
            View.along(key, [entry.cell for entry in own])
            for key, values in results.about["grid"].items()
            if len(values) > 1 and (key != "layers" or not results.depths)
        ]
        numeric = [view for view in views if view.is_numeric]
        covered = {key for view in numeric for key in view.lines[0] | view.panels[0]}
        for view in numeric + [v for v in views if not v.is_numeric and v.key not in covered]:
            figure = partial(figures.scores_along, view, own, classical if quantum else [])
            caption = f"{model} against {view.key}: {results.interval_note}.{view.caption}"
            if quantum:
                caption += " The black and grey lines are means alone."
            blocks.append(Plot(f"sweep-{model}-{view.key}", figure, caption))
    return blocks


def _matrices(last: Sequence[Entry], point: dict[str, Any], store: RunStore) -> list[TaskArrays]:
    """For each kernel: exact, at the usual point, and where its Gram error is largest."""
    shown = []
    for model in dict.fromkeys(e.cell.model for e in last if "gram_error" in e.figures):
        own = [entry for entry in last if entry.cell.model == model]
        worst = max(own, key=lambda entry: entry.figures["gram_error"]).cell
        typical = next((e.cell for e in reversed(own) if e.cell.point == point), worst)
        shown += first_result(typical, f"{model_name(model)}\nnoiseless", store, exact=True)
        for cell in dict.fromkeys([typical, worst]):
            point_text = point_name({k: v for k, v in cell.point.items() if k != "device"})
            place = fill(point_text, 28, max_lines=2)
            if cell.tasks != cell.exact:
                shown += first_result(
                    cell, f"{model_name(model)}\n{backend_name(cell.backend or '')}\n{place}", store
                )
    return shown


def _depth(results: SweepResults) -> list[Section]:
    blocks: list[Block] = []
    for key, values in results.about["grid"].items():
        if len(values) > 1 and key in ("layers", *break_even.AXES):
            view = View.along(key, [one.cell for one in results.depths])
            caption = f"The mean error of qpinn against {key}, without intervals.{view.caption}"
            figure = partial(figures.errors_by_depth, view, results.depths)
            blocks.append(Plot(f"sweep-qpinn-{key}", figure, caption))
    qubits = qubits_used((one.cell, one.figures) for one in results.depths)
    found = [
        table.head(PAGE_ROWS)
        for table in (tables.depth_scores(results.depths), qubits)
        if table.rows
    ]
    return [Section("Depth against noise", [*blocks, *found])]
