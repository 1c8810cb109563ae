from typing import Annotated

import typer

from qkforecast.cli import claims_view, options, output

group = typer.Typer(
    help="Run a paper's experiments, and set its figures beside ours.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@group.command()
def capacity(
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Seeds for each training run. Default: the paper's.")
    ] = None,
    out: options.Out = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """The variational circuit's capacity ceiling, and its cure."""
    from qkforecast.report.build import write_report
    from qkforecast.studies.capacity import reproduce_capacity

    with output.progress("Experiments") as progress:
        result = reproduce_capacity(seeds=seeds, out=out, jobs=jobs, progress=progress)
    if as_json:
        output.print_json(result.to_dict())
    else:
        claims_view.show_claims(result.claims)
        for line in result.findings:
            output.say(f"\n{line}")
    if out is not None:
        output.note(f"The tables and figures are in {write_report(out)}")


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="reproduce")
