"""The commands that cost a circuit on one device, and on many."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from qkforecast.cli import output
from qkforecast.cli.options import Json, options_from, out_option, writable_folder
from qkforecast.errors import InputError
from qkforecast.studies.inspection.spec import InspectSpec, RankSpec, ScalingSpec

Circuit = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A quantum model (see `qkforecast models`), a .qpy or .qasm file, or FILE.py:NAME. "
        "Your own series goes in --data.",
    ),
]
Out = Annotated[Path | None, out_option("A folder for an HTML page, its figures and drawings.")]


@options_from(InspectSpec, ScalingSpec)
def inspect(
    circuit: Circuit = "aerot",
    *,
    scaling: Annotated[
        bool, Option("--scaling", help="Also cost 2 to 10 qubits, or 1 to 10 layers.")
    ] = False,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write the native circuit as .qasm or .qpy.")
    ] = None,
    draw: Annotated[bool, Option("--draw", help="Print the whole circuits.")] = False,
    out: Out = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Show what a circuit costs on a device, beside stock Qiskit.

    Example: qkforecast inspect aerot --qubits 5 --device fez
    """
    from qkforecast.studies.inspection.inspection import Inspection, plan_inspection
    from qkforecast.studies.inspection.output import export_file
    from qkforecast.studies.inspection.scaling import Scaling, plan_scaling

    limits = {name: options.pop(name) for name in ScalingSpec.model_fields if name in options}
    if limits and not scaling:
        raise InputError(f"--{next(iter(limits))} belongs to --scaling. Add that, or leave it out.")
    if export:
        writable_folder(export.parent)
        export_file(export).check()
    if out:
        Inspection.check_folder(out)
    if out and scaling:
        Scaling.check_folder(out)
    subject, device, tolerance = plan_inspection(circuit, **options)
    scale = plan_scaling(subject, device, **limits) if scaling else None
    for note in subject.notes:
        output.note(note)
    inspection = Inspection(subject, device, tolerance)
    reports: list[Inspection | Scaling] = [inspection]
    if scale:
        reports.append(growth := scale())
        if as_json:
            output.print_json(inspection.to_dict() | growth.to_dict())
        else:
            output.say(f"{inspection.summary()}\n\n{growth}")
    else:
        output.show(inspection, as_json)
    for name, drawing in inspection.drawings().items() if draw else ():
        (output.note if as_json else output.say)(f"\nThe whole {name} circuit:\n{drawing}")
    if export:
        output.note(f"Wrote {inspection.export(export)}.")
    if out:
        for report in reports:
            output.note(f"Wrote {report.save(out)}.")


@options_from(RankSpec)
def devices(
    circuit: Circuit = "aerot", *, out: Out = None, as_json: Json = False, **options: Any
) -> None:
    """Rank the Heron, Nighthawk and Eagle snapshots for a circuit."""
    from qkforecast.studies.inspection.ranking import Ranking, rank_devices

    if out:
        Ranking.check_folder(out)
    ranking = rank_devices(circuit, **options)
    for note in ranking.subject.notes:
        output.note(note)
    output.show(ranking, as_json)
    if out:
        output.note(f"Wrote {ranking.save(out)}.")


def register(app: typer.Typer) -> None:
    for command in (inspect, devices):
        app.command()(command)
