"""A study is its tasks and a description. Its results are read from those, in a store."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from qkforecast.earlier import reinstate, succeed
from qkforecast.files import Output, user_path
from qkforecast.report.base import Report
from qkforecast.report.export import Row, csv_bytes
from qkforecast.report.sections import Section
from qkforecast.store import RunStore
from qkforecast.studies.tasks import Tally, Task

# JSON values that say what a study is and which tasks stand behind it. It has a "title".
Description = dict[str, Any]


class StudyResults(Report):
    """What a study has found so far. A subclass that names a `kind` can be reported from a folder.

    Attributes:
        about: The study's description.
        tally: What became of the tasks of the run that gave these results.
    """

    kind: ClassVar[str]
    # The names of its CSV files, besides KIND.csv.
    further_tables: ClassVar[tuple[str, ...]] = ()
    kinds: ClassVar[dict[str, type["StudyResults"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls.kinds[cls.kind] = cls

    def __init__(self, about: Description, store: RunStore, tally: Tally | None = None) -> None:
        self.about, self.folder = about, store.folder
        self.tally = tally or Tally(0, 0)
        self.computed, self.reused = self.tally.computed, self.tally.reused
        self.failures = self.tally.failures

    @classmethod
    def stored(cls, store: RunStore) -> Self:
        return cls(store.study(cls.kind), store)

    @classmethod
    def csv_files(cls, folder: Path) -> Output:
        return Output(folder / f"{cls.kind}.csv", *cls.further_tables)

    @property
    def title(self) -> str:
        return self.about["title"]

    @abstractmethod
    def tables(self) -> list[Sequence[Row]]:
        """The tidy rows of KIND.csv, and then those of each of `further_tables`."""

    def further_files(self) -> dict[str, bytes]:
        """Files that only some runs have, by name. They are written and moved with the tables."""
        return {}

    def page(self, store: RunStore) -> list[Section]:
        """The sections of report.html, which may draw on the tasks' arrays."""
        return self.sections()

    def counts(self) -> dict[str, Any]:
        """The part of `to_dict` that says what became of the tasks."""
        return {
            "computed": self.computed,
            "reused": self.reused,
            "failed": len(self.failures),
            "failures": [vars(failure) for failure in self.failures],
        }

    def write_tables(self) -> None:
        """Keep the CSV files in the run folder. With no rows, those of an earlier run stay."""
        if self.folder is not None and (tables := self.tables())[0]:
            self.csv_files(self.folder).write(*map(csv_bytes, tables), extras=self.further_files())


R = TypeVar("R", bound=StudyResults)


@dataclass(frozen=True)
class Study(Generic[R]):
    """A study that has passed every check and is ready to run.

    Attributes:
        data: The file that it reads, which its results must not replace.
        later_tasks: Gives the tasks that start from the results of the others.
    """

    results: type[R]
    about: Description
    tasks: Sequence[Task]
    data: str | None = None
    later_tasks: Callable[[RunStore], Iterable[Task]] | None = None

    @property
    def notes(self) -> list[str]:
        return list(self.about.get("notes", ()))

    def check(self, out: str | Path) -> None:
        """Refuse a folder in which its tables would replace a file of the user's."""
        self.results.csv_files(user_path(out)).check(self.data)

    def run(
        self,
        out: str | Path | None = None,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> R:
        """Compute what `out` lacks. Failed tasks raise nothing here; see the results' `tally`."""
        # Reading a folder needs neither workers nor Numba.
        from qkforecast.studies.runner import check_workers, run_tasks

        check_workers(jobs, scheduler)
        kind = self.results.kind
        if out is not None:
            self.check(out)
        with RunStore(out) as store:
            # Saved first, so that a run that is stopped can be reported as far as it got.
            earlier = succeed(store, kind, self.about)
            try:
                tally = run_tasks(self.tasks, store, jobs=jobs, scheduler=scheduler)
                if self.later_tasks is not None and not tally.failures:
                    tally += run_tasks(
                        self.later_tasks(store), store, jobs=jobs, scheduler=scheduler
                    )
            finally:
                if earlier is not None and not any(store.has(task.hash) for task in self.tasks):
                    reinstate(store, kind, earlier)
            results = self.results(self.about, store, tally)
        results.write_tables()
        return results

    def complete(
        self,
        out: str | Path | None = None,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> R:
        """As `run`, but a task that fails raises once the others have finished."""
        results = self.run(out, jobs=jobs, scheduler=scheduler)
        results.tally.raise_for_failures()
        return results
