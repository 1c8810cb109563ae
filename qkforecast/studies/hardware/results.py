"""A plan and, once it is collected or rehearsed, its scores, Gram entries and calibration."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from qkforecast.arrays import Floats
from qkforecast.backends.ibm.journal import Journal
from qkforecast.backends.tile_counts import MIN_AGREEMENT
from qkforecast.diagnostics.interval import Interval
from qkforecast.models.metrics import rmse
from qkforecast.models.side import Side
from qkforecast.report.labels import backend_name
from qkforecast.report.sections import Block, Plot, Section, Table
from qkforecast.report.style import GREY, PALETTE, new_figure, plain
from qkforecast.store import RunStore
from qkforecast.studies import format_1
from qkforecast.studies.hardware.bill import Bill, job_calibrations
from qkforecast.studies.hardware.curve_results import CurveResults
from qkforecast.studies.hardware.plan import KIND, CurvePlan, KernelPlan, read_plan
from qkforecast.studies.hardware.status import JobStatus
from qkforecast.studies.runner import Tally
from qkforecast.studies.scoring import sections, tables, verdict
from qkforecast.studies.scoring.entries import KIND as FORECAST
from qkforecast.studies.scoring.entries import VERDICTS, Entry, tuned_figures
from qkforecast.studies.scoring.layout import Cell
from qkforecast.studies.scoring.results import Results
from qkforecast.studies.study import Description

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# By back end, the "mitigated" and "raw" entries above the diagonal, and the raw "diagonal".
GramEntries = Mapping[str, Mapping[str, Floats]]
_GRAM_NOTE = (
    "The fidelity of a window's circuit as it was counted, and as the estimator leaves it, which "
    "filters noise out. Errors are root mean squares against the exact entries, without and with "
    "mitigation."
)


class HardwareResults(Results):
    """
    Attributes:
        calibration: The one that the last job ran under, if the service gave it.
        tiles: Each one's `qubits`, its `agreement` with the rest, and whether it was `kept`.
        seconds: What the jobs cost; until `is_settled`, the most that they can cost.
    """

    kind = KIND

    def __init__(self, about: Description, store: RunStore, tally: Tally | None = None) -> None:
        self.plan = KernelPlan.checked(about["plan"], store.path)
        settings = self.plan.options.model_dump(mode="json")
        bare = {"settings": settings, "grid": {}, "notes": self.plan.notes}
        super().__init__(bare | about, store, tally)
        self.gram_entries: GramEntries = {
            cell.backend: store.arrays(cell.tasks[0])
            for cell in self.cells
            if cell.backend and cell.tasks[0] not in self.missing
        }
        if "outcome" in about:  # Format 1 kept the scores themselves.
            settings["mitigation"] = about["outcome"]["mitigation"]
            self.entries = list(map(_bare_entry, about["outcome"]["results"]))
            self.gram_entries = format_1.gram_entries(store.arrays(about["entries"]))
        self.tiles: list[dict[str, Any]] = about.get("tiles", [])
        self._bill = Bill.of(store, self.plan)
        _, self.seconds, self.is_settled, self.calibration = self._bill
        # The fits ran on stored circuits, and so know neither their settings nor the jobs' dates.
        planned = tuned_figures({"params": self.plan.design.params})
        dates = sorted({each["date"][:10] for each in job_calibrations(Journal(store), self.plan)})
        for entry in self.entries:
            if entry.cell.backend:
                entry.figures.update(planned)
            if entry.cell.backend == self.plan.label and dates:
                entry.figures["calibration_date"] = " | ".join(dates)
        for row in self.grams:
            row.update(planned)

    @classmethod
    def stored(cls, store: RunStore) -> "HardwareResults | CurveResults":  # type: ignore[override]
        is_curve = isinstance(read_plan(store), CurvePlan)
        return (CurveResults if is_curve else cls)(store.study(KIND), store)

    @property
    def caveat(self) -> str:
        if self.plan.rehearsal:
            return super().caveat
        if "exact" not in self._simulated:
            return (
                "Our simulators cannot follow these circuits, which does not show that no "
                "classical method can, so a lead is no sign of a quantum advantage."
            )
        return (
            "A classical computer simulates these circuits exactly, so a lead is no sign of a "
            "quantum advantage."
        )

    @property
    def scope(self) -> str:
        if self.entries or self.plan.rehearsal:
            return self._bill.scope(self._simulated)
        expected = " The expected R² is simulated." if self.plan.expected else ""
        return f"No counts have been scored yet.{expected}"

    @property
    def _simulated(self) -> list[str]:
        """The back ends that are scored beside the plan's own."""
        backends = dict.fromkeys(entry.cell.backend for entry in self.entries)
        return [name for name in backends if name and name != self.plan.label]

    def conclusions(self) -> list[str]:
        """The plan's own back end comes first, since a simulator may top the general verdict."""
        own = [entry for entry in self.entries if entry.cell.backend == self.plan.label]
        if not own:
            return super().conclusions()
        last = max(own, key=lambda entry: entry.horizon)
        score = f"At horizon {last.horizon}, {last.cell.label} scores R² {verdict.figure(last.r2)}"
        if last.best is None:
            return [f"{score}. For intervals and a verdict, run `qkforecast ibm collect` again."]
        lead = verdict.figure(last.leads[last.best], signed=True)
        standing = f"{score}, and differs from {last.best} by {lead}: {VERDICTS[last.standing]}."
        left_out = [
            f"The tile on qubits {_commas(one['qubits'])} disagrees with the rest, and is left out."
            for one in self.tiles
            if not one["kept"]
        ]
        return [standing, *left_out, *super().conclusions()]

    @property
    def gram(self) -> list[dict[str, Any]]:
        """Each noisy back end's training entries, as root mean square errors against the exact."""
        if "exact" not in self.gram_entries:
            return []
        exact = self.gram_entries["exact"]["mitigated"]
        return [
            {
                "backend": label,
                "self_fidelity": float(own["diagonal"].mean()) if len(own["diagonal"]) else None,
                "raw_error": rmse(exact, own["raw"]) if len(exact) else 0.0,
                "error": rmse(exact, own["mitigated"]) if len(exact) else 0.0,
            }
            for label, own in self.gram_entries.items()
            if label != "exact"
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "results": self.rows,
            "verdict": self.verdict,
            "simulated": self.plan.rehearsal,
            "mitigation": self._mitigation,
            "estimator": self.plan.design.estimator,
            "gram": self.gram,
            "tile_agreement": self.tiles,
            **self._bill.to_dict(),
        }

    def sections(self) -> list[Section]:
        if not self.entries:
            return [Section("", [self.scope]), self.verdict_section(), *self.plan.sections()]
        scores = tables.compact_scores(self.entries, f"R² on {self.plan.data}: {self._score_note}.")
        return [Section("", [self.scope, scores]), self.verdict_section(), *self._device_sections()]

    def page(self, store: RunStore) -> list[Section]:
        jobs = [] if self.plan.rehearsal else JobStatus.stored(store).page(store)
        return [*super().page(store), *jobs]

    def result_sections(self, store: RunStore) -> list[Section]:
        if not self.entries:
            return self.plan.sections()
        found = [sections.scores(self.kind, self.entries, self._score_note)]
        own = [entry for entry in self.entries if entry.cell.backend in (None, self.plan.label)]
        if self.cells and own:
            found += sections.forecasts(self.kind, own, self.about["columns"], store)
        found += self._device_sections()
        if self.plan.rehearsal:
            found = [Section(f"Simulated rehearsal: {one.title}", one.blocks) for one in found]
        return [*found, *self.plan.sections()]

    @property
    def _mitigation(self) -> str:
        return self.about["settings"]["mitigation"]

    @property
    def _score_note(self) -> str:
        return (
            f"{self.interval_note}, for one draw of the shots, the estimator "
            f"{self.plan.design.estimator!r} and the mitigation {self._mitigation!r}. The quantum "
            "kernel keeps the plan's settings on every back end; the classical ones are tuned "
            "freely"
        )

    def _device_sections(self) -> list[Section]:
        found = []
        if len(gram := self.gram) == 2:
            figures = {entry.cell.backend: entry.figures for entry in self.entries}
            rows = [
                [
                    row["backend"],
                    _shown(row["self_fidelity"]),
                    _shown(figures[row["backend"]].get("estimated_fidelity")),
                    *(_shown(row[key]) for key in ("raw_error", "error")),
                ]
                for row in gram
            ]
            header = ["back end", "raw fidelity", "estimated fidelity", "raw error", "error"]
            caption = (
                "Pairs of training windows, for the channel with most weight. Points off the left "
                "diagonal by more than shot noise are what the calibration does not explain. Both "
                f"axes there rest on {self.plan.design.shots:,} shots."
            )
            draw = partial(_gram_figure, self.gram_entries, *(row["backend"] for row in gram))
            blocks: list[Block] = [
                Plot(f"{KIND}-gram", draw, caption),
                Table(header, rows, caption=_GRAM_NOTE),
            ]
            found.append(Section("Gram entries", blocks))
        if self.tiles:
            found.append(Section("Tiles", [_tile_table(self.tiles)]))
        if self.calibration:
            found.append(Section("Calibration", [_calibration_table(self.plan, self.calibration)]))
        return found


def _bare_entry(row: Mapping[str, Any]) -> Entry:
    """A stored score that has no interval."""
    cell = _cell(row["model"], row["backend"])
    return Entry(cell, row["horizon"], Interval(row["r2"], None), 1, {"rmse": row["rmse"]}, {})


@cache  # Tables join the entries of one cell by its identity.
def _cell(model: str, backend: str | None) -> Cell:
    return Cell(FORECAST, model, Side.QUANTUM if backend else Side.CLASSICAL, backend, {}, [])


def _gram_figure(entries: GramEntries, own: str, noisy: str) -> "Figure":
    figure, panels = new_figure(1, 2, height=4.0)
    contents = ("raw", noisy, "Raw entry"), ("mitigated", "exact", "Mitigated entry")
    for axes, (key, reference, title) in zip(panels, contents, strict=True):
        across, up = entries[reference][key], entries[own][key]
        top = 1.05 * max(across.max(initial=0.01), up.max(initial=0.01))
        axes.plot([0, top], [0, top], color=GREY, linewidth=1)
        dots = {"s": 5, "alpha": 0.35} if len(up) > 500 else {"s": 16, "alpha": 0.7}
        axes.scatter(across, up, color=PALETTE[0], linewidth=0, **dots)
        axes.set(
            title=title, xlabel=plain(backend_name(reference)), ylabel=plain(backend_name(own))
        )
    return figure


def _commas(qubits: Sequence[int]) -> str:
    return ", ".join(map(str, qubits))


def _shown(value: float | None, unit: float = 1.0, digits: int = 3) -> str:
    return "" if value is None else f"{value * unit:.{digits}f}"


def _tile_table(tiles: Sequence[Mapping[str, Any]]) -> Table:
    rows = [
        [
            _commas(t["qubits"]),
            "used" if t["kept"] else "left out",
            _shown(t["agreement"], 1, 2),
        ]
        for t in tiles
    ]
    caption = (
        "Each tile's counts against those of the others: 1 is the same and 0 is noise. A blank "
        f"could not be judged. A tile is left out when it is clearly under {MIN_AGREEMENT}."
    )
    return Table(["qubits", "status", "agreement"], rows, 2, caption)


def _calibration_table(plan: KernelPlan, calibration: Mapping[str, Any]) -> Table:
    """One row per qubit of the best tile. A gate's error stands beside the first of its qubits."""
    rows, couplers = [], calibration["couplers"]
    for qubit, after in zip(plan.qubits, [*plan.qubits[1:], None], strict=True):
        figures = calibration["qubits"][str(qubit)]
        gate = couplers.get(f"{qubit}-{after}", couplers.get(f"{after}-{qubit}"))
        lifetimes = (_shown(figures[name], 1e6, 0) for name in ("t1", "t2"))
        misreads = (_shown(figures[f"wrong_given_{bit}"], 100, 2) for bit in (0, 1))
        rows.append([str(qubit), *lifetimes, *misreads, _shown(gate, 100, 2)])
    header = ["qubit", "T1 µs", "T2 µs", "0 read as 1 %", "1 read as 0 %", "gate to next %"]
    caption = f"The calibration of {calibration['date']}, under which the last job ran."
    if plan.other_tiles:
        caption += " These are the best tile's qubits; --json gives all."
    return Table(header, rows, caption=caption)
