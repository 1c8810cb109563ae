"""Command-line options: those that several commands share, and those made from a spec's fields."""

import tomllib
from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from tempfile import TemporaryFile
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Argument, Option

from qkforecast.errors import InputError
from qkforecast.files import user_path
from qkforecast.settings import Settings, Shown, bare_type

T = TypeVar("T")
Command = Callable[..., None]

SYSTEMS = "lorenz63, lorenz96, rossler, mackey_glass, ks"


def writable_folder(folder: Path | None) -> Path | None:
    """Refuse a folder that cannot take the results, before any work is spent on them."""
    if folder is not None:
        folder = user_path(folder)
        try:
            nearest = next(path for path in (folder, *folder.parents) if path.exists())
            if not nearest.is_dir():
                raise InputError(f"Cannot write to {folder}: {nearest} is a file. Give a folder.")
            TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(
                f"Cannot write to {folder}: {error.strerror}. Give another folder."
            ) from None
    return folder


def out_option(text: str) -> Any:
    return Option(metavar="DIR", callback=writable_folder, help=text)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, Excel, Parquet or NPY file, - for standard input, sunspots, co2, or a system: "
        f"{SYSTEMS}.",
    ),
]
Jobs = Annotated[int | None, Option(min=1, help="Processes. Default: up to every core.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Compute on the Dask cluster at this address.")
]
Out = Annotated[Path | None, out_option("A folder to keep the results in.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


def options_from(*specs: type[Settings], omit: Iterable[str] = ()) -> Callable[[Command], Command]:
    """Give a command an option for each field of `specs` that it does not name itself.

    Its `**options` then receive those that the user set, so that defaults stand in the spec alone.
    """

    def decorate(command: Command) -> Command:
        own = [p for p in signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        taken = {*omit, *(parameter.name for parameter in own)}
        fields = {
            name: _FieldOption(name, field)
            for spec in specs
            for name, field in spec.fields_own_first().items()
            if name not in taken
        }

        @wraps(command)
        def run(**values: Any) -> None:
            parsed = {name: field.parse(values.pop(name)) for name, field in fields.items()}
            command(**values, **{name: v for name, v in parsed.items() if v is not None})

        leading = [p for p in own if p.kind is not p.KEYWORD_ONLY]
        derived = [field.parameter() for field in fields.values()]
        parameters = [*leading, *derived, *own[len(leading) :]]
        vars(run)["__signature__"] = signature(command).replace(parameters=parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def split_list(option: str, text: str | None, kind: Callable[[str], T]) -> list[T] | None:
    """The items of a comma-separated option, or None where it was not given."""
    if text is None:
        return None
    try:
        items = [kind(item.strip()) for item in text.split(",") if item.strip()]
    except ValueError:
        items = []
    if not items:
        what = "whole numbers" if kind is int else "numbers" if kind is float else "names"
        raise InputError(f"{option} is {text!r}; give {what} separated by commas.")
    return items


class _FieldOption:
    """A list is written A,B or by repeating the option, and a dictionary as NAME=VALUE."""

    def __init__(self, name: str, field: FieldInfo) -> None:
        self._name, self._field = name, field
        self._shown = next((one for one in field.metadata if isinstance(one, Shown)), Shown())
        self._flag = "--" + (self._shown.name or name).replace("_", "-")
        self._type = _one_type(field.annotation)
        self._container = get_origin(self._type)

    def parameter(self) -> Parameter:
        kind, metavar, flag = self._type, self._shown.metavar, self._flag
        if self._container is Literal:
            kind, metavar = str, "|".join(get_args(self._type))
        elif self._container is dict:
            kind, metavar = list[str], "NAME=VALUE"
        elif self._container is tuple:
            kind, metavar = list[str], metavar or "A,B"
        elif kind is bool and self._field.default is not False and "/" not in flag:
            flag += f"/--no-{flag[2:]}"
        option = Option(flag, metavar=metavar, help=self._help(), show_default=False)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        return Parameter(self._name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def parse(self, value: Any) -> Any:
        if value is None or value == []:
            return None
        if self._container is dict:
            pairs = split_list(self._flag, ",".join(value), str) or []
            return dict(map(self._assignment, pairs))
        if self._container is tuple and self._shown.commas:
            return split_list(self._flag, ",".join(value), get_args(self._type)[0])
        return value

    def _assignment(self, text: str) -> tuple[str, object]:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise InputError(f"{self._flag} is {text!r}; write it as NAME=VALUE.")
        for read in (int, float, lambda word: tomllib.loads(f"v={word.lower()}")["v"]):
            try:
                return name, read(value)
            except ValueError:
                continue
        return name, value

    def _help(self) -> str:
        text, default = " ".join((self._field.description or "").split()), self._field.default
        if isinstance(default, tuple) and default:
            return f"{text} Default: {','.join(map(str, default))}."
        is_plain = isinstance(default, str | int | float) and not isinstance(default, bool)
        return f"{text} Default: {default}." if is_plain else text


def _one_type(annotation: Any) -> Any:
    """The type without None. Of several, the command line takes text."""
    if get_origin(annotation := bare_type(annotation)) in (Union, UnionType):
        kinds = [kind for kind in get_args(annotation) if kind is not NoneType]
        return kinds[0] if len(kinds) == 1 else str
    return annotation
