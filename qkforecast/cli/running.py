"""Runs any study from a command, and shows what it found."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from qkforecast.cli import output
from qkforecast.cli.options import Command
from qkforecast.progress import Stage
from qkforecast.wording import counted

if TYPE_CHECKING:
    from qkforecast.studies.study import Study, StudyResults

R = TypeVar("R", bound="StudyResults")

_MOST_FAILURES = 5


def with_workers(module: str) -> Callable[[Command], Command]:
    """For a command with --jobs and --scheduler, whose study is in qkforecast.studies.`module`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            from qkforecast.studies.processes import head_start

            with head_start(f"qkforecast.studies.{module}", values["jobs"], values["scheduler"]):
                command(**values)

        return run

    return decorate


def run_study(
    study: "Study[R]",
    out: Path | None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    as_json: bool = False,
    with_page: bool = True,
) -> None:
    """Failed tasks raise last, so that what did finish is shown and kept first."""
    from qkforecast.report.page import check_folder

    if out is not None and with_page:
        check_folder(out)
    for note in study.notes:
        output.note(note)
    with output.resumable(out):
        results = study.run(out, jobs=jobs, scheduler=scheduler)
    for failure in results.failures[:_MOST_FAILURES]:
        output.note(f"Failed: {failure.task}: {failure.error}")
    output.show(results, as_json)
    if out is not None and results.tables()[0]:
        table = results.csv_files(out).path
        output.note(f"Computed {counted(results.computed, 'task')} and reused {results.reused:,}.")
        if with_page:
            output.note(f"Wrote {draw(out)} and {table}.")
        else:
            output.note(f"The rows are in {table}; draw them with: qkforecast report {out}")
    results.tally.raise_for_failures()


def draw(folder: Path, formats: Sequence[str] = (), earlier: int | None = None) -> Path:
    with Stage("Drawing the report"):
        from qkforecast.studies.folders import write_report

        return write_report(folder, formats=formats, earlier=earlier)
