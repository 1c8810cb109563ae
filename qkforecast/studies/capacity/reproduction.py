"""The whole capacity study: run it, or read it back from a run folder."""

from itertools import chain
from pathlib import Path

from qkforecast.errors import require_integer
from qkforecast.report.sections import Section
from qkforecast.store import RunStore
from qkforecast.studies.capacity import claims, experiments, sections
from qkforecast.studies.capacity.runs import Runs
from qkforecast.studies.claims import Claim, PaperResults
from qkforecast.studies.scoring.spec import MAX_SEEDS
from qkforecast.studies.study import Description, Study
from qkforecast.studies.tasks import Tally

_TITLE = "A capacity ceiling, not a barren plateau: reproduced, corrected and cured"


class CapacityResults(PaperResults):
    """The capacity paper's claims, its corrections and its cure."""

    kind = "capacity"
    reading_guide = "L is the number of layers."

    def __init__(self, about: Description, store: RunStore, tally: Tally | None = None) -> None:
        super().__init__(about, store, tally)
        self.runs = Runs(about["tasks"], store)
        self.is_finished = self.runs.is_whole

    def judge(self) -> dict[str, list[Claim]]:
        return claims.judge(self.runs)

    def conclude(self) -> list[str]:
        return claims.findings(self.runs)

    def evidence(self) -> list[Section]:
        return sections.of_paper(self.runs)


def reproduce_capacity(
    seeds: int | None = None,
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> CapacityResults:
    """Run every experiment of the paper.

    Args:
        seeds: Train with at most this many seeds. Claims about a mean over more stay open.
        out, jobs, scheduler: As for `compare`.
    """
    return plan_reproduction(seeds).complete(out, jobs=jobs, scheduler=scheduler)


def plan_reproduction(seeds: int | None = None) -> Study[CapacityResults]:
    if seeds is not None:
        seeds = require_integer("seeds", seeds, 1, MAX_SEEDS)
    tasks = experiments.plan(seeds)
    hashes = {name: [task.hash for task in group] for name, group in tasks.items()}
    return Study(CapacityResults, {"title": _TITLE, "tasks": hashes}, [*chain(*tasks.values())])
