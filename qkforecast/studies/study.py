"""A comparison or sweep that has passed every check and is ready to run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qkforecast.arrays import Progress
from qkforecast.errors import InputError
from qkforecast.store import RunStore
from qkforecast.studies.cells import Plan
from qkforecast.studies.export import write_csv
from qkforecast.studies.results import Results
from qkforecast.studies.runner import check_workers, run_tasks
from qkforecast.studies.specs import CompareSpec


@dataclass(frozen=True)
class Study:
    """`facts` describe the data and the grid. `out` is the folder that a sweep file names."""

    kind: str
    title: str
    spec: CompareSpec
    plan: Plan
    facts: dict[str, Any]
    out: Path | None = None

    @property
    def notes(self) -> list[str]:
        return list(self.plan.notes)

    def run(
        self,
        out: str | Path | None = None,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> Results:
        """Compute what `out` lacks. Failed tasks raise nothing here; see `Results.failures`."""
        check_workers(jobs, scheduler)
        folder = self.out if out is None else Path(out)
        tables = [] if folder is None else self._tables(folder)
        about = {
            "title": self.title,
            "settings": self.spec.model_dump(mode="json"),
            "seeds": list(self.spec.seed_list),
            "grid": {},
            "notes": self.notes,
            **self.facts,
        }
        cells = self.plan.cells
        with RunStore(folder) as store:
            # Saved first, so that a run that is stopped can be reported as far as it got.
            store.save_study(self.kind, {**about, "cells": [cell.to_dict() for cell in cells]})
            tasks = self.plan.tasks.values()
            tally = run_tasks(tasks, store, jobs=jobs, scheduler=scheduler, progress=progress)
            results = Results(self.kind, about, cells, store, tally)
        if tables:
            results.to_csv(tables[0])
        if tables[1:]:
            write_csv(tables[1], results.break_even)
        return results

    def _tables(self, folder: Path) -> list[Path]:
        names = [self.kind, "break_even"] if self.kind == "sweep" else [self.kind]
        tables = [folder / f"{name}.csv" for name in names]
        if Path(self.spec.data).resolve() in [table.resolve() for table in tables]:
            raise InputError(
                f"The results would overwrite the data in {self.spec.data}. Choose another --out."
            )
        return tables
