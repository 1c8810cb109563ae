"""A sweep file: the settings of a comparison, and a grid of values for some of them."""

from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import Field, create_model, model_validator

from qkforecast.backends.options import BackendOptions
from qkforecast.circuits.template import MAX_QUBITS
from qkforecast.models.options import ModelOptions, Value
from qkforecast.qpinn.options import EquationSpec
from qkforecast.qpinn.recipe import MAX_PIECES, MAX_STEPS
from qkforecast.settings import Needs, Settings, Several, Whole
from qkforecast.studies.scoring.layout import Point
from qkforecast.studies.scoring.spec import CompareSpec

Count = Annotated[Whole, Field(ge=1)]


class QpinnOptions(EquationSpec):
    """A sweep file's [qpinn] table. `times` is how many are measured; the rest go to `QPINN`."""

    preset: Literal["default", "device"] = "default"
    ansatz: str | None = None
    encoding: Literal["once", "repeated"] | None = None
    trainable_frequencies: bool | None = None
    steps: int | None = Field(None, ge=0, le=MAX_STEPS)
    stages: int | None = Field(None, ge=0, le=100)
    max_pieces: int | None = Field(None, ge=1, le=MAX_PIECES)
    times: int = Field(61, ge=2, le=10_000)


def _list_of(*keys: str) -> dict[str, Any]:
    return {key: (Several[CompareSpec.value_type(key)] | None, None) for key in keys}  # type: ignore[misc]


# An option of the models or the back ends is a key of the grid by being declared. Later keys vary
# faster, so that neighbours share the costly work; what only reads the counts comes last.
_ON_COUNTS = [
    key for key in ModelOptions.model_fields if ModelOptions.needs(key) is Needs.MEASUREMENT
]
Grid: Any = create_model(
    "Grid",
    __base__=Settings,
    **_list_of("seed", "observation_noise", "train", "window"),
    qubits=(Several[Annotated[Whole, Field(ge=2, le=MAX_QUBITS)]] | None, None),
    layers=(Several[Count] | None, None),
    params=(dict[str, Several[Value]] | None, None),
    **_list_of(*(key for key in ModelOptions.model_fields if key not in _ON_COUNTS)),
    **_list_of(*BackendOptions.model_fields, *_ON_COUNTS),
    horizon=(Several[Count] | None, None),
)

# The further keys that decide the same thing as a key of the grid.
_RIVALS = {
    "horizon": ("horizons",),
    "seed": ("seeds",),
    "qubits": ("window", "grid.window"),
    "tolerance": ("loader_gates", "grid.loader_gates"),
    "loader_gates": ("tolerance",),
}
# A row's own keys, which a model's setting of the same name would overwrite.
_ROW_KEYS = ("model", "backend", "horizon", "r2", "rmse", "seeds", "depth", "data", "columns")


class SweepSpec(CompareSpec):
    """
    Attributes:
        layers: The depth of the model "qpinn", whose other settings are in the table `qpinn`.
        out: The run folder.
    """

    layers: Count = 3
    qpinn: dict[str, Any] = Field(default_factory=dict)
    out: str | None = None
    grid: Grid = Grid()

    @model_validator(mode="after")
    def _each_setting_once(self) -> Self:
        swept = self.grid.model_dump(exclude_none=True, exclude={"params"})
        given = self.model_fields_set | {f"grid.{key}" for key in swept}
        for key in swept:
            for rival in given & {key, *_RIVALS.get(key, ())}:
                raise ValueError(f"'grid.{key}' and {rival!r} set the same thing. Remove one")
        for name in self.swept_params:
            if name in self.params:
                raise ValueError(f"{name!r} is under both 'params' and 'grid.params'. Remove one")
            if name in (*swept, *_ROW_KEYS, *BackendOptions.model_fields):
                raise ValueError(
                    f"'grid.params.{name}' would be taken for the study's own {name!r}. Put its "
                    f"part before it, as in feature_map__{name}"
                )
        return self

    @property
    def swept_params(self) -> Mapping[str, tuple[Value, ...]]:
        return self.grid.params or {}

    @property
    def axes(self) -> dict[str, tuple[Any, ...]]:
        """The keys that are swept. One fit scores every horizon, so that is not among them."""
        axes: dict[str, tuple[Any, ...]] = {}
        for key, values in self.grid.model_dump(exclude_none=True, exclude={"horizon"}).items():
            axes |= values if key == "params" else {key: values}
        return axes

    @property
    def size(self) -> int:
        return prod(map(len, self.axes.values()))

    def points(self) -> list[Point]:
        axes = self.axes
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]

    def sets(self, key: str) -> bool:
        """Whether the file gives this key, in the grid or above it."""
        return key in self.model_fields_set or getattr(self.grid, key, None) is not None

    def at(self, point: Point) -> Self:
        """The settings at one point of the grid."""
        changes = dict(point)
        changes["params"] = self.params | {name: changes.pop(name) for name in self.swept_params}
        if "qubits" in changes:
            changes["window"] = 2 ** changes.pop("qubits")
        if "seed" in changes:
            changes["seeds"] = 1
        if self.grid.horizon:
            changes["horizons"] = self.grid.horizon
        return self.model_copy(update=changes)
