"""The `qkforecast` command: gathers the subcommands and turns errors into exit codes."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from qkforecast.cli import output
from qkforecast.cli.commands import forecast, ibm, inspect, qpinn, reproduce, studies
from qkforecast.errors import InputError, RunError
from qkforecast.progress import Stage

app = typer.Typer(
    help="Quantum forecasting models from paper to IBM hardware, beside tuned classical ones.",
    epilog="Start with `qkforecast compare my.csv`. Every command has its own --help.",
    context_settings={"help_option_names": ["--help", "-h"]},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from qkforecast.store import package_versions

        output.say(f"qkforecast {package_versions()['qkforecast']}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


for module in (studies, forecast, inspect, ibm, qpinn, reproduce):
    module.register(app)


def main(arguments: list[str] | None = None) -> None:
    # Imports make half a million objects that stay. Searching them for garbage costs a tenth.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    output.allow_any_encoding()
    try:
        with Stage():
            app(arguments, prog_name="qkforecast")
    except (InputError, RunError) as error:
        output.note(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
