"""The commands that train a QPINN, and find what limits one."""

from pathlib import Path
from typing import Annotated

import typer

from qkforecast.cli import output
from qkforecast.cli.options import Json, options_from, out_option
from qkforecast.qpinn.options import DiagnoseSpec, TrainSpec

group = typer.Typer(
    help="Solve an ODE with a circuit, or find why one cannot.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@group.command()
@options_from(TrainSpec)
def train(
    *,
    out: Annotated[Path | None, out_option("A folder for checkpoints and the report.")] = None,
    as_json: Json = False,
    **options: object,
) -> None:
    """Train on the physics loss, and check the result against an ODE solver."""
    from qkforecast.studies.qpinn.training import train_qpinn

    with output.resumable(out):
        run = train_qpinn(TrainSpec.checked(options, "qpinn train"), out)
    output.show(run, as_json)
    if out is not None:
        output.note(f"Draw it with: qkforecast report {out}")


@group.command()
@options_from(DiagnoseSpec)
def diagnose(*, as_json: Json = False, **options: object) -> None:
    """Tell a barren plateau from a lack of capacity and from a poor optimiser."""
    from qkforecast.studies.qpinn.diagnosis import diagnose_qpinn

    diagnoses = diagnose_qpinn(DiagnoseSpec.checked(options, "qpinn diagnose"))
    output.show(diagnoses, as_json)


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="qpinn")
