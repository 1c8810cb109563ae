"""The whole study: run it, or read it back from a run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qkforecast.errors import require_integer
from qkforecast.progress import Stage, track
from qkforecast.report.export import Row
from qkforecast.report.sections import Section
from qkforecast.store import RunStore
from qkforecast.studies.claims import Claim, PaperResults
from qkforecast.studies.kernel_paper import beyond, sections
from qkforecast.studies.kernel_paper.claims import judge
from qkforecast.studies.kernel_paper.design import PAPER_SEEDS, design
from qkforecast.studies.kernel_paper.findings import findings
from qkforecast.studies.kernel_paper.results import Benchmark
from qkforecast.studies.scoring.spec import MAX_SEEDS
from qkforecast.studies.study import Description, Study
from qkforecast.studies.tasks import Tally, Task

_TITLE = "Structured Quantum Kernels for Chaotic Forecasting, reproduced"


class Reproduction(PaperResults):
    """The kernel paper's claims, and where AeRot beats RBF and where it does not.

    Attributes:
        parts: Each experiment's `Benchmark`, by name.
    """

    kind = "kernel"
    reading_guide = (
        "Times are in time units, on five qubits unless four are named. δ is AeRot's RMSE on a "
        "window less RBF's, at 0.20. Ablations are differences in R² at 0.25."
    )

    def __init__(self, about: Description, store: RunStore, tally: Tally | None = None) -> None:
        super().__init__(about, store, tally)
        self.seeds: int = about["seeds"]
        self.parts: dict[str, Benchmark] = {}
        for name, part in track(about.get("parts", ()), "Reading experiments"):
            self.parts[name] = Benchmark({"title": name, **part}, store)
        self.is_finished = bool(self.parts) and all(one.is_finished for one in self.parts.values())

    def judge(self) -> dict[str, list[Claim]]:
        return judge(self.parts)

    def conclude(self) -> list[str]:
        return findings(self.parts, self.seeds)

    def evidence(self) -> list[Section]:
        return [*sections.of_paper(self.parts, self.seeds), beyond.section(self.parts)]

    def rows(self) -> list[dict[str, Any]]:
        return [{"experiment": k, **row} for k, part in self.parts.items() for row in part.rows()]

    def tables(self) -> list[Sequence[Row]]:
        return [self.rows()]

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "results": self.rows(), "seeds": self.seeds}


def reproduce_kernel(
    seeds: int = PAPER_SEEDS,
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Reproduction:
    """Run every experiment of the paper and its open questions, all in exact simulation.

    Args:
        seeds: Trajectories in the main benchmark. The other experiments scale with it.
        out, jobs, scheduler: As for `compare`.
    """
    return plan_reproduction(seeds).complete(out, jobs=jobs, scheduler=scheduler)


def plan_reproduction(seeds: int = PAPER_SEEDS) -> Study[Reproduction]:
    seeds = require_integer("seeds", seeds, 1, MAX_SEEDS)
    with Stage("Planning the experiments"):
        experiments = design(seeds)

    def probes(store: RunStore) -> list[Task]:
        return [task for one in experiments.values() for task in one.probes(store)]

    parts = [(name, one.description()) for name, one in experiments.items()]
    tasks = [task for one in experiments.values() for task in one.tasks()]
    about = {"title": _TITLE, "seeds": seeds, "parts": parts}
    return Study(Reproduction, about, tasks, later_tasks=probes)
