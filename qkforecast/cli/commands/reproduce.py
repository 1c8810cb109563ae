"""The commands that run a paper's experiments."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from qkforecast.cli.options import Jobs, Json, Scheduler, out_option
from qkforecast.cli.running import run_study, with_workers

group = typer.Typer(
    help="Run a paper's experiments, and set its figures beside ours.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Folder = Annotated[Path, out_option("The folder of the report. A stopped run resumes from it.")]


@group.command()
@with_workers("kernel_paper")
def kernel(
    seeds: Annotated[
        int, Option(min=1, help="Trajectories in the main benchmark; the rest scale with it.")
    ] = 100,
    out: Folder = Path("runs/kernel"),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """AeRot's benchmark, mechanism, diagnostics and ablations."""
    from qkforecast.studies.kernel_paper.reproduction import plan_reproduction

    run_study(plan_reproduction(seeds), out, jobs=jobs, scheduler=scheduler, as_json=as_json)


@group.command()
@with_workers("capacity")
def capacity(
    seeds: Annotated[
        int | None, Option(min=1, help="Train with at most so many seeds. Default: the paper's.")
    ] = None,
    out: Folder = Path("runs/capacity"),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """The variational circuit's capacity ceiling, and its cure."""
    from qkforecast.studies.capacity.reproduction import plan_reproduction

    run_study(plan_reproduction(seeds), out, jobs=jobs, scheduler=scheduler, as_json=as_json)


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="reproduce")
