"""Options that several commands share, so that each has one name and one meaning."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from qkforecast.errors import InputError

T = TypeVar("T")

Data = Annotated[str, Argument(help="A file, - for standard input, or a built-in system.")]
Columns = Annotated[str | None, Option(help="Channels to use, as a,b. Default: all.")]
Window = Annotated[int | None, Option(help="Samples in a window.")]
Horizons = Annotated[str | None, Option(help="Samples ahead to predict, as 2,4.")]
Stride = Annotated[int | None, Option(help="Samples between the starts of windows.")]
Train = Annotated[int | None, Option(help="Windows to train on.")]
Test = Annotated[int | None, Option(help="Windows to score on.")]
Time = Annotated[str | None, Option(help="The time column, or none for equally spaced rows.")]
DateOrder = Annotated[str | None, Option(help="dmy, mdy or ymd, where dates are ambiguous.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, . or , where it is ambiguous.")]
Sheet = Annotated[str | None, Option(help="The Excel sheet to read.")]
Fill = Annotated[
    str | None, Option(help="Fill gaps: linear or previous. Default: leave their windows out.")
]
Every = Annotated[int | None, Option(help="Keep each k-th sample.")]
ObservationNoise = Annotated[
    float | None, Option(help="Noise on a system, as a share of each channel's deviation.")
]
Mitigation = Annotated[
    str | None, Option(help="default, none, or steps such as diagonal+readout+zne+clip.")
]
Seeds = Annotated[int, Option(min=1, help="How many seeds to run.")]
Seed = Annotated[int, Option(min=0, help="The seed, or the first of several.")]
Shots = Annotated[int, Option(min=1, help="Shots for each circuit.")]
Backend = Annotated[str, Option(help="exact, shots, noisy:DEVICE, aer or aer:DEVICE.")]
Device = Annotated[str, Option(help="A preset, an IBM snapshot's name or a TOML file.")]
Tolerance = Annotated[float | None, Option(help="The infidelity allowed in loading a window.")]
Jobs = Annotated[int | None, Option(min=1, help="Processes. Default: up to every core.")]
Out = Annotated[Path | None, Option(help="A folder to keep the results in.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


def split_list(option: str, text: str | None, kind: Callable[[str], T]) -> list[T] | None:
    """The items of a comma-separated option, or None where it was not given."""
    if text is None:
        return None
    try:
        items = [kind(item.strip()) for item in text.split(",") if item.strip()]
    except ValueError:
        items = []
    if not items:
        what = {int: "whole numbers", float: "numbers"}.get(kind, "names")  # type: ignore[call-overload]
        raise InputError(f"{option} is {text!r}; give {what} separated by commas.")
    return items


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set, so that defaults stand in one place, behind the API."""
    return {name: value for name, value in options.items() if value is not None}
