"""The commands that compare models, list them, and draw a run folder."""

from pathlib import Path
from typing import Annotated

import typer

from qkforecast.cli import output
from qkforecast.cli.options import (
    Data,
    Jobs,
    Json,
    Out,
    Scheduler,
    options_from,
    out_option,
    split_list,
)
from qkforecast.cli.running import draw, run_study, with_workers
from qkforecast.errors import InputError
from qkforecast.studies.scoring.spec import CompareSpec, FitOptions


@options_from(CompareSpec)
@with_workers("compare")
def compare(
    data: Data = "lorenz63",
    *,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    out: Out = None,
    as_json: Json = False,
    **options: object,
) -> None:
    """Score quantum and tuned classical models on the same data.

    Example: qkforecast compare my.csv --models ring.qpy,rbf --horizons 1,6 --out runs/my
    """
    from qkforecast.studies.compare import plan_comparison

    if options.get("keep_grams") and out is None:
        raise InputError("--keep-grams keeps the matrices in a run folder. Give one with --out.")
    study = plan_comparison(data=data, **options)
    run_study(study, out, jobs=jobs, scheduler=scheduler, as_json=as_json)


@options_from(FitOptions)
@with_workers("sweep.planning")
def sweep(
    spec: Annotated[Path, typer.Argument(metavar="SPEC.toml", help="The sweep file.")],
    *,
    out: Annotated[
        Path | None, out_option("The run folder, to resume from. Default: runs/SPEC.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    **options: object,
) -> None:
    """Compare models over a grid of devices, noise, shots and more.

    The file takes compare's options as keys, and sweeps the product of the lists under [grid]:

    \b
        data = "lorenz63"
        models = ["aerot", "rbf"]
        [grid]
        device = ["kingston", "fez"]
        shots = [256, 1024]
        params.scale = [0.1, 0.3]
    """
    from qkforecast.studies.sweep.planning import plan_sweep

    planned = plan_sweep(spec, **options)
    out = out or planned.out or planned.default_folder(Path("runs"))
    planned.claim(out)
    run_study(planned.study, out, jobs=jobs, scheduler=scheduler, as_json=as_json, with_page=False)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder given to --out.")],
    formats: Annotated[
        str | None, typer.Option(metavar="pdf,svg", help="Figure formats besides PNG.")
    ] = None,
    earlier: Annotated[
        int | None,
        typer.Option(metavar="NUMBER", help="Draw this earlier study. The page lists them."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw a run folder's results as one HTML page, figure files and LaTeX tables."""
    path = draw(folder, split_list("--formats", formats, str) or (), earlier)
    if as_json:
        output.print_json({"path": str(path)})
    else:
        output.say(f"Wrote {path}")


def models(as_json: Json = False) -> None:
    """List the built-in models, and the settings that each one tunes."""
    from qkforecast.studies.listing import ModelList

    output.show(ModelList(), as_json)


def register(app: typer.Typer) -> None:
    for command in (compare, sweep, report, models):
        app.command()(command)
