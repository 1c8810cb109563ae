"""Options, declared once as fields that serve Python, the command line, TOML files and grids."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Flag, auto
from functools import cache, reduce
from inspect import Parameter, signature
from operator import or_
from pathlib import Path
from textwrap import fill
from types import UnionType
from typing import Annotated, Any, Self, TypeVar, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from qkforecast.errors import InputError
from qkforecast.files import read_error, user_path

T = TypeVar("T")
S = TypeVar("S", bound="Settings")
Function = TypeVar("Function", bound=Callable[..., Any])


def _plain(value: Any) -> Any:
    """NumPy's arrays and numbers as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _as_list(values: Any) -> Any:
    if isinstance(values, str | int | float):
        raise ValueError(f"Give a list, such as [{values!r}]")
    return _plain(values)


def _each_once(values: tuple[T, ...]) -> tuple[T, ...]:
    if not values:
        raise ValueError("Give at least one value")
    return tuple(dict.fromkeys(values))


Several = Annotated[tuple[T, ...], BeforeValidator(_as_list), AfterValidator(_each_once)]
Whole = Annotated[int, Field(strict=True), BeforeValidator(_plain)]
Number = Annotated[float, Field(strict=True), BeforeValidator(_plain)]
Plain = BeforeValidator(_plain)


class Needs(Flag):
    """Marks an option that changes nothing unless a back end has one of these."""

    DEVICE = auto()
    SHOTS = auto()
    MEASUREMENT = DEVICE | SHOTS


@dataclass(frozen=True)
class Shown:
    """Marks how an option is written on the command line.

    Attributes:
        name: In place of the field's own. A switch may name its opposite, as "on/--off".
        commas: Whether a comma separates the items of a list.
    """

    metavar: str | None = None
    name: str | None = None
    commas: bool = True


class Settings(BaseModel):
    """Immutable settings that refuse unknown keys and non-finite numbers.

    The string under a field is its help, on the command line and in Python.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def fields_own_first(cls) -> dict[str, FieldInfo]:
        """The fields as a reader wants them: this class's, and then those of each base."""
        names = (name for kind in cls.__mro__ for name in vars(kind).get("__annotations__", ()))
        return {name: cls.model_fields[name] for name in names if name in cls.model_fields}

    @classmethod
    def needs(cls, name: str) -> Needs | None:
        marks = cls.model_fields[name].metadata if name in cls.model_fields else ()
        return next((mark for mark in marks if isinstance(mark, Needs)), None)

    @classmethod
    def value_type(cls, name: str) -> Any:
        """A field's type with its constraints, but without None."""
        annotation = cls.model_fields[name].rebuild_annotation()
        own = cls.model_fields[name].annotation
        return get_args(own)[0] if type(None) in get_args(own) else annotation

    def given(self, base: type["Settings"]) -> dict[str, Any]:
        """Those of the fields of `base` that the user set to a value."""
        names = (name for name in base.model_fields if name in self.model_fields_set)
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def part(self, base: type[S]) -> S:
        """The fields of `base` alone."""
        return base(**self.given(base))

    @classmethod
    def checked(cls, values: Mapping[str, Any], source: object = "Settings") -> Self:
        """The settings in `values`, or an error that names `source` and the key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(str(part) for part in problem["loc"])
            rule = problem["msg"].removeprefix("Value error, ").rstrip(".")
            if problem["type"] == "extra_forbidden":
                top_level = len(problem["loc"]) == 1
                known = f" Choose from: {', '.join(cls.model_fields)}." if top_level else ""
                detail = f"unknown key {key!r}. Remove it or correct its spelling.{known}"
            elif problem["type"] == "missing":
                detail = f"the key {key!r} is missing. Add it."
            else:
                detail = f"{key!r} is {problem['input']!r}. {rule}." if key else f"{rule}."
            raise InputError(f"{source}: {detail}") from None

    @classmethod
    def from_toml(cls, path: str | Path) -> Self:
        return cls.checked(read_toml(path), path)


def takes_options(
    *specs: type[Settings], omit: tuple[str, ...] = ()
) -> Callable[[Function], Function]:
    """Show the fields of `specs` in a function's signature and help, in place of `**options`."""

    def decorate(function: Function) -> Function:
        own = [p for p in signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
        taken = {*omit, *(parameter.name for parameter in own)}
        fields = {
            k: v for spec in specs for k, v in spec.fields_own_first().items() if k not in taken
        }
        added = [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=field.get_default(call_default_factory=True),
                annotation=bare_type(field.annotation),
            )
            for name, field in fields.items()
        ]
        vars(function)["__signature__"] = signature(function).replace(parameters=[*own, *added])
        lines = (
            fill(
                f"{name}: {field.description}",
                100,
                initial_indent=" " * 8,
                subsequent_indent=" " * 12,
            )
            for name, field in fields.items()
        )
        function.__doc__ = "\n".join([function.__doc__ or "", "    Options:", *lines])
        return function

    return decorate


def bare_type(annotation: Any) -> Any:
    """The type without pydantic's constraints, at any depth."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return bare_type(arguments[0])
    if origin in (Union, UnionType):
        return reduce(or_, map(bare_type, arguments))
    return origin[tuple(map(bare_type, arguments))] if origin in (tuple, dict) else annotation


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(user_path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise read_error(path, error) from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}. Correct the file.") from None


@cache
def presets(folder: str) -> dict[str, Path]:
    """The shipped files of `backends` or `noise_models`, by name."""
    package = Path(__file__).parent
    installed = package / "_presets" / folder
    root = installed if installed.is_dir() else package.parent / folder
    return {path.stem: path for path in sorted(root.glob("*.toml"))}
