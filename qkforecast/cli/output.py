"""Results go to standard output; progress and notes go to standard error."""

import codecs
import io
import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from qkforecast import status_line
from qkforecast.report import text as layout

if TYPE_CHECKING:
    from rich.console import Console

    from qkforecast.report.base import Report

# One character for one, so that tables and drawings stay aligned.
_LOOKALIKES = dict(zip("²±≥µ×·»«†─│■═║░", "2~>ux.><'-|*=|:", strict=True)) | dict.fromkeys(
    "┌┐└┘├┤┬┴┼╥╫╩", "+"
)


def allow_any_encoding() -> None:
    """Print a lookalike, or ?, for each character that the terminal's encoding lacks."""

    def substitute(error: Any) -> tuple[str, int]:
        missing = error.object[error.start : error.end]
        return "".join(_LOOKALIKES.get(character, "?") for character in missing), error.end

    codecs.register_error("lookalike", substitute)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="lookalike")


@cache
def _console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    class Unstoppable(Console):
        def on_broken_pipe(self) -> None:
            _discard(self.file.fileno())

    # Markup is off because column names and paths are the user's text.
    return Unstoppable(stderr=stderr, markup=False, highlight=False, emoji=False)


def _discard(descriptor: int) -> None:
    """The reader has left, as `head` does, but the command may still have files to write."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def say(text: str = "") -> None:
    """Print text whose lines are laid out already."""
    with status_line.held():
        _console().print(text, soft_wrap=True)


def paragraph(text: str, lead: str = "") -> None:
    """Print prose within the width, hanging from `lead`."""
    say(layout.paragraph(text, lead, _width()))


def show(report: "Report", as_json: bool = False) -> None:
    """Print any result."""
    if as_json:
        print_json(report.to_dict())
    else:
        say(layout.as_text(report.title, report.sections(), _width()))


def _width() -> int:
    return min(layout.WIDTH, _console().width)


def note(text: str) -> None:
    """Wrapped on a terminal. In a log, each note is one line."""
    console = _console(stderr=True)
    with status_line.held():
        console.print(text, soft_wrap=not console.is_terminal)


def print_json(result: Mapping[str, Any]) -> None:
    """Print one JSON object. NumPy values become plain ones; a NaN is a bug and raises."""
    text = json.dumps(result, allow_nan=False, default=lambda value: value.tolist())
    try:
        with status_line.held():
            print(text, flush=True)
    except BrokenPipeError:
        _discard(sys.stdout.fileno())


@contextmanager
def resumable(folder: object) -> Iterator[None]:
    """After Ctrl-C, say that the work in `folder`, if there is one, is not lost."""
    try:
        yield
    except KeyboardInterrupt:
        if folder is not None:
            note(f"Stopped. Finished work is kept in {folder}; the same command resumes it.")
        raise
