"""The commands that run on IBM Quantum."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qkforecast.cli import output
from qkforecast.cli.options import Data, Json, options_from, out_option
from qkforecast.cli.running import draw
from qkforecast.data.spec import DataSpec
from qkforecast.files import user_path
from qkforecast.report.page import check_folder
from qkforecast.studies.hardware.options import PlanOptions

if TYPE_CHECKING:
    from qkforecast.backends.ibm.sender import Quote

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder given to plan's --out.")]
Instance = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="An IBM instance's name or CRN. Default: the account's, or free."
    ),
]
Mitigation = Annotated[
    str | None, typer.Option(metavar="STEPS", help="Score with this mitigation, not the plan's.")
]
Noise = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The simulation's noise: a preset or TOML file. Default: calibrated."
    ),
]


@options_from(PlanOptions, DataSpec)
def plan(
    data: Data = "lorenz63",
    *,
    out: Annotated[
        Path | None, out_option("The run folder, which the other ibm commands take.")
    ] = None,
    instance: Instance = None,
    as_json: Json = False,
    **options: object,
) -> None:
    """Fit an experiment into a QPU budget and freeze it. Spends nothing.

    Example: qkforecast ibm plan my.csv --model ring.qpy --max-seconds 30 --out runs/ibm
    """
    from qkforecast.studies.hardware.planning import make_plan

    windows = {name: options.pop(name) for name in DataSpec.model_fields if name in options}
    spec = DataSpec.checked({"data": data, **windows}, "ibm plan")
    wanted = PlanOptions.checked(options, "ibm plan")
    made = make_plan(spec, wanted, out=out, instance=instance, notify=output.note)
    output.show(made, as_json)
    if out is None:
        output.note("The plan was not kept. Give --out DIR to rehearse or submit it.")
    elif not made.can_be_rehearsed:
        output.note(f"Next: `qkforecast ibm submit {out}`. It is too wide to rehearse.")
    else:
        output.note(f"Next: `qkforecast ibm rehearse {out}`, or `qkforecast ibm submit {out}`.")


def submit(
    folder: Folder,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Spend without asking.")] = False,
    mode: Annotated[
        str, typer.Option(metavar="job|batch", help="job, or batch to queue the jobs together.")
    ] = "job",
    max_seconds: Annotated[
        float | None, typer.Option(help="A new budget for the whole run, retries included.")
    ] = None,
    max_pending: Annotated[
        int | None, typer.Option(help="Wait while this many jobs are queued or running.")
    ] = None,
    give_up: Annotated[
        list[str] | None, typer.Option(metavar="JOB", help="Pay again for this job's circuits.")
    ] = None,
    instance: Instance = None,
    as_json: Json = False,
) -> None:
    """Check a plan, show its cost, and send the jobs that it lacks."""
    from qkforecast.studies.hardware import jobs

    def approve(quote: "Quote") -> bool:
        output.note(quote.describe())
        if yes:
            return True
        # Typer's own prompt writes to standard output, which --json keeps for itself.
        typer.echo("Submit? [y/N] ", nl=False, err=True)
        return sys.stdin is not None and sys.stdin.readline().strip().lower() in ("y", "yes")

    sent = jobs.submit(
        folder,
        approve,
        mode=mode,
        max_seconds=max_seconds,
        max_pending=max_pending,
        give_up=give_up or (),
        instance=instance,
        notify=output.note,
    )
    if as_json:
        figures = {
            "jobs": "jobs",
            "circuits": "circuits",
            "seconds": "seconds",
            "cap_seconds": "cap",
        }
        output.print_json({key: getattr(sent, name, 0) for key, name in figures.items()})
    else:
        done = "Every job is with IBM." if sent else "Nothing is missing, so nothing was sent."
        output.paragraph(f"{done} Next: `qkforecast ibm collect {folder} --wait`.")


def status(folder: Folder, instance: Instance = None, as_json: Json = False) -> None:
    """Show where each job stands, and store the counts that are ready."""
    from qkforecast.studies.hardware import jobs

    output.show(jobs.status(folder, instance=instance, notify=output.note), as_json)


def cancel(folder: Folder, instance: Instance = None, as_json: Json = False) -> None:
    """Cancel the jobs that have not ended. Counts are kept."""
    from qkforecast.studies.hardware import jobs

    output.show(jobs.cancel(folder, instance=instance, notify=output.note), as_json)


def collect(
    folder: Folder,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until the jobs have ended.")] = False,
    mitigation: Mitigation = None,
    noise: Noise = None,
    instance: Instance = None,
    as_json: Json = False,
) -> None:
    """Store the counts, and score them beside other models."""
    from qkforecast.studies.hardware import jobs

    check_folder(user_path(folder))
    with output.resumable(folder):
        jobs.collect(
            folder,
            wait=wait,
            mitigation=mitigation,
            noise=noise,
            instance=instance,
            notify=output.note,
        )
    _show_results(user_path(folder), as_json)


def rehearse(
    folder: Folder, mitigation: Mitigation = None, noise: Noise = None, as_json: Json = False
) -> None:
    """Run a plan's jobs on a local noisy simulator. Needs no account."""
    from qkforecast.studies.hardware import rehearsal

    check_folder(rehearsal.rehearsal_folder(folder))
    with output.resumable(folder):
        rehearsal.rehearse(folder, mitigation=mitigation, noise=noise or "calibrated")
    _show_results(rehearsal.rehearsal_folder(folder), as_json)


def fit_noise(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A collected run, or its folder 'rehearsal'.")
    ],
    noise: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The sources to fit. Default: realistic+overrotation."),
    ] = None,
    preset: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write. Default: DIR/fitted.toml.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit the strengths of noise to a run's counts, and write a preset."""
    from qkforecast.studies.hardware import noise_fit

    fitted = noise_fit.fit_noise(folder, noise=noise or noise_fit.DEFAULT_BASE, preset=preset)
    output.show(fitted, as_json)
    output.note(f"Wrote {fitted.path}. Give it as --noise, or as `noise` in a sweep.")


def _show_results(folder: Path, as_json: bool) -> None:
    from qkforecast.studies.folders import load_results

    results, page = load_results(folder, "hardware"), draw(folder)
    if as_json:
        output.print_json({**results.to_dict(), "path": str(page)})
    else:
        output.show(results)
        output.note(f"Wrote {page} and {results.csv_files(folder).path}.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Run on IBM Quantum inside a budget.",
        epilog="The order is plan, rehearse, submit, collect. Only submit spends QPU time.",
        no_args_is_help=True,
    )
    for command in (plan, rehearse, submit, status, collect, cancel, fit_noise):
        group.command()(command)
    app.add_typer(group, name="ibm")
