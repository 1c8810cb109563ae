import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qkforecast.cli import options, output, results_view

if TYPE_CHECKING:
    from qkforecast.backends.ibm.sender import Quote

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder given to plan's --out.")]
Instance = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="An IBM instance's name or CRN. Default: the account's, or free."
    ),
]
_HORIZONS_PER_TABLE = 5


def _chosen(text: str) -> Any:
    return typer.Option(help=f"{text} Default: chosen for the budget.")


def plan(
    data: options.Data = "lorenz63",
    model: Annotated[
        str, typer.Option(metavar="NAME", help="A quantum kernel: aerot, joint or amplitude.")
    ] = "aerot",
    device: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="A snapshot (kingston), today's calibration (ibm_kingston), or best.",
        ),
    ] = "kingston",
    max_seconds: Annotated[float, typer.Option(help="The most QPU seconds to spend.")] = 600,
    out: Annotated[
        Path | None, options.out_option("The run folder, which the other ibm commands take.")
    ] = None,
    columns: options.Columns = None,
    window: options.Window = None,
    horizons: options.Horizons = None,
    stride: options.Stride = None,
    train: options.Train = None,
    test: options.Test = None,
    time: options.Time = None,
    date_order: options.DateOrder = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    fill: options.Fill = None,
    every: options.Every = None,
    observation_noise: options.ObservationNoise = None,
    seed: options.Seed = 0,
    shots: Annotated[int | None, _chosen("Shots for each circuit.")] = None,
    channels: Annotated[int | None, _chosen("The most channels to measure.")] = None,
    landmarks: Annotated[int | None, _chosen("Training windows to compare with.")] = None,
    loader_gates: Annotated[int | None, _chosen("Two-qubit gates that load a window.")] = None,
    pin: options.Pin = None,
    mitigation: options.Mitigation = None,
    twirling: Annotated[bool, typer.Option("--twirling", help="Twirl gates and readout.")] = False,
    decoupling: Annotated[
        bool, typer.Option("--decoupling", help="Fill idle time with dynamical decoupling.")
    ] = False,
    instance: Instance = None,
    as_json: options.Json = False,
) -> None:
    """Fit an experiment into a QPU budget and freeze it. Spends nothing.

    Example: qkforecast ibm plan my.csv --max-seconds 600 --out runs/ibm
    """
    from qkforecast.data.spec import DataSpec
    from qkforecast.studies.hardware.options import PlanOptions
    from qkforecast.studies.hardware.planning import make_plan

    reading = options.given(time=time, date_order=date_order, decimal=decimal, sheet=sheet)
    windows = options.given(
        columns=options.split_list("--columns", columns, str),
        horizons=options.split_list("--horizons", horizons, int),
        window=window,
        stride=stride,
        train=train,
        test=test,
        fill=fill,
        every=every,
        observation_noise=observation_noise,
    )
    settings = options.given(
        model=model,
        device=device,
        max_seconds=max_seconds,
        seed=seed,
        shots=shots,
        channels=channels,
        landmarks=landmarks,
        loader_gates=loader_gates,
        qubits=options.split_list("--pin", pin, int),
        mitigation=mitigation,
        twirling=twirling,
        decoupling=decoupling,
    )
    spec = DataSpec.checked({"data": data, **reading, **windows}, "ibm plan")
    wanted = PlanOptions.checked(settings, "ibm plan")
    with output.progress("Planning") as progress:
        made = make_plan(
            spec, wanted, out=out, instance=instance, progress=progress, notify=output.note
        )
    if as_json:
        output.print_json(made.summary())
    else:
        for name, fact in made.facts():
            output.paragraph(fact, f"{name:<13}")
        by_horizon = zip(made.horizons, made.expected, strict=True)
        output.paragraph(", ".join(f"{s:.2f} (h={h})" for h, s in by_horizon), "Expected R²  ")
        output.say(f"{'':<12} simulated with noise, and validated on training windows alone")
    if out is None:
        output.note("The plan was not kept. Give --out DIR to rehearse or submit it.")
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
    as_json: options.Json = False,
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


def status(folder: Folder, instance: Instance = None, as_json: options.Json = False) -> None:
    """Show where each job stands, and store the counts that are ready."""
    from qkforecast.studies.hardware import jobs

    _show_jobs(jobs.status(folder, instance=instance, notify=output.note), as_json)


def cancel(folder: Folder, instance: Instance = None, as_json: options.Json = False) -> None:
    """Cancel the jobs that have not ended. Counts are kept."""
    from qkforecast.studies.hardware import jobs

    standing = jobs.cancel(folder, instance=instance, notify=output.note)
    output.note(f"Jobs cancelled: {standing['cancelled']}.")
    _show_jobs(standing, as_json)


def _show_jobs(standing: dict[str, Any], as_json: bool) -> None:
    if as_json:
        output.print_json(standing)
        return
    jobs = standing["jobs"]
    if not jobs:
        output.say("This folder holds no job. Make a plan with `qkforecast ibm plan --out DIR`.")
        return
    rows = [
        [j["job_id"] or "", j["state"], f"{j['circuits']:,}", j["attempts"], f"{j['seconds']:.1f}"]
        for j in jobs
    ]
    output.print_table(["job", "state", "circuits", "attempts", "seconds"], rows, labels=2)
    for job in jobs:
        if job["reason"]:
            output.paragraph(f"{job['job_id']}: {job['reason']}")
    output.say(f"{standing['seconds']:,.1f} QPU seconds are used or reserved.")


def collect(
    folder: Folder,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until the jobs have ended.")] = False,
    mitigation: options.Mitigation = None,
    instance: Instance = None,
    as_json: options.Json = False,
) -> None:
    """Store the counts, and score them beside other models."""
    from qkforecast.studies.hardware import jobs

    with output.resumable(folder), output.progress("Collecting"):
        outcome = jobs.collect(
            folder, wait=wait, mitigation=mitigation, instance=instance, notify=output.note
        )
    _show_outcome(folder, outcome, as_json)


def rehearse(
    folder: Folder, mitigation: options.Mitigation = None, as_json: options.Json = False
) -> None:
    """Run a plan's jobs on a local noisy simulator. Needs no account."""
    from qkforecast.studies.hardware import rehearsal

    with output.resumable(folder), output.progress("Circuits simulated") as progress:
        outcome = rehearsal.rehearse(folder, mitigation=mitigation, progress=progress)
    _show_outcome(rehearsal.rehearsal_folder(folder), outcome, as_json)


def _show_outcome(folder: Path, outcome: dict[str, Any], as_json: bool) -> None:
    from qkforecast.studies.hardware import summary
    from qkforecast.studies.hardware.plan import load_plan

    path = results_view.draw(folder)
    if as_json:
        output.print_json({**outcome, "path": str(path)})
        return
    made = load_plan(folder)
    output.paragraph(summary.source_line(made, outcome))
    output.say(f"\nTest R², with the mitigation {outcome['mitigation']!r}")
    for first in range(0, len(made.horizons), _HORIZONS_PER_TABLE):
        shown = slice(first, first + _HORIZONS_PER_TABLE)
        output.print_table(*summary.r2_table(made, outcome, shown), labels=2)
    output.say("\nTraining Gram entries, against the exact ones")
    output.print_table(*summary.gram_table(outcome))
    if calibration := outcome["calibration"]:
        output.say(f"\nCalibration of {calibration['date']}")
        output.print_table(*summary.calibration_table(made, calibration))
    output.note(f"Wrote {path}.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Run on IBM Quantum inside a budget.",
        epilog="The order is plan, rehearse, submit, collect. Only submit spends QPU time.",
        no_args_is_help=True,
    )
    for command in (plan, rehearse, submit, status, collect, cancel):
        group.command()(command)
    app.add_typer(group, name="ibm")
