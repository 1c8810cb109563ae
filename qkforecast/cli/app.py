"""The `qkforecast` command: gathers the subcommands and turns errors into exit codes."""

import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from qkforecast.cli import commands
from qkforecast.errors import InputError, RunError

app = typer.Typer(
    help="Quantum forecasting models from paper to IBM hardware, beside tuned classical ones.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _root() -> None:
    pass


for module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{module.name}").register(app)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="qkforecast")
    except (InputError, RunError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
