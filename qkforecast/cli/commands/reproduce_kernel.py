from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from qkforecast.cli import claims_view, options, output, results_view
from qkforecast.cli.commands.reproduce import group


def kernel(
    seeds: Annotated[
        int, typer.Option(min=1, help="Trajectories in the main benchmark; the rest scale with it.")
    ] = 100,
    out: Annotated[
        Path, typer.Option(help="The folder of the report. A stopped run resumes from it.")
    ] = Path("runs/kernel"),
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """AeRot's benchmark, mechanism, diagnostics and ablations."""
    from qkforecast.report.build import write_report
    from qkforecast.studies.kernel_paper import reproduce_kernel

    with output.progress("Fitting") as progress:
        result = reproduce_kernel(seeds, out=out, jobs=jobs, progress=progress)
    if as_json:
        output.print_json(result.to_dict())
    else:
        # The report states every rule; here only those of the claims that fail are worth a line.
        claims_view.show_claims([replace(c, note="") if c.holds else c for c in result.claims])
        output.say("\nFindings")
        for line in result.findings:
            results_view.paragraph(line, "- ")
    output.note(f"The tables and figures are in {write_report(out)}")


def register(app: typer.Typer) -> None:
    group.command()(kernel)
