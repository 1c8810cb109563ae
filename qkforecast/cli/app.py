"""The `qkforecast` command: gathers the subcommands and turns errors into exit codes."""

import sys

import typer

from qkforecast.cli.commands import compare, forecast, ibm, inspect, qpinn, report, reproduce, sweep
from qkforecast.errors import InputError, RunError

app = typer.Typer(
    help="Quantum forecasting models from paper to IBM hardware, beside tuned classical ones.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


for module in (compare, forecast, inspect, sweep, report, ibm, qpinn, reproduce):
    module.register(app)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="qkforecast")
    except (InputError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
