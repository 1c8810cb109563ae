"""Results go to standard output; progress and notes go to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

    from qkforecast.arrays import Progress


def _console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    # Markup is off because column names and paths are the user's text.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(text: str = "") -> None:
    _console().print(text, soft_wrap=not sys.stdout.isatty())


def note(text: str) -> None:
    _console(stderr=True).print(text, soft_wrap=not sys.stderr.isatty())


def print_json(result: Mapping[str, Any]) -> None:
    """Print one JSON object. NumPy values become plain ones; a NaN is a bug and raises."""
    print(json.dumps(result, allow_nan=False, default=lambda value: value.tolist()))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> None:
    """Print a table whose first `labels` columns are text and whose others are numbers."""
    from rich.box import SIMPLE_HEAD
    from rich.table import Table

    table = Table(box=SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*(str(cell) for cell in row))
    _console().print(table)


@contextmanager
def progress(label: str) -> Iterator["Progress"]:
    """A bar on a terminal, and a line for each tenth of the work elsewhere."""
    from rich.progress import Progress as Bar

    console = _console(stderr=True)
    tenths_shown = 0
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=None)

        def advance(done: int, total: int) -> None:
            nonlocal tenths_shown
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and total and 10 * done // total > tenths_shown:
                tenths_shown = 10 * done // total
                note(f"{label}: {done} of {total}")

        yield advance
