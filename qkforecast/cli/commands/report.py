from pathlib import Path
from typing import Annotated

import typer

from qkforecast.cli import options, output


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder given to --out.")],
    formats: Annotated[
        str | None, typer.Option(help="Figure formats besides PNG, as pdf,svg.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Draw a run folder's results as one HTML page and figure files."""
    from qkforecast.report.build import write_report

    path = write_report(folder, formats=options.split_list("--formats", formats, str) or ())
    if as_json:
        output.print_json({"path": str(path)})
    else:
        output.say(f"Wrote {path}")


def register(app: typer.Typer) -> None:
    app.command()(report)
