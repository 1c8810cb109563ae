"""The settings of a comparison, and of a sweep, which is a comparison at each point of a grid."""

from itertools import product
from math import prod
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from qkforecast.backends.drawing import MAX_SHOTS
from qkforecast.circuits.template import MAX_QUBITS
from qkforecast.data.spec import DataSpec
from qkforecast.models.catalog import ModelOptions
from qkforecast.settings import Settings

DEFAULT_MODELS = ("aerot", "joint", "rbf", "matern", "recency", "persistence")
DEFAULT_BACKENDS = ("exact", "shots", "noisy:kingston")
MAX_SEEDS = 10_000

T = TypeVar("T")


def _plain(value: Any) -> Any:
    """NumPy's arrays and numbers as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _each_once(values: tuple[T, ...]) -> tuple[T, ...]:
    if not values:
        raise ValueError("Give at least one value")
    return tuple(dict.fromkeys(values))


def _as_list(values: Any) -> Any:
    if isinstance(values, str | int | float):
        raise ValueError(f"Give a list, such as [{values!r}]")
    return _plain(values)


Several = Annotated[tuple[T, ...], BeforeValidator(_as_list), AfterValidator(_each_once)]
Whole = Annotated[int, Field(strict=True), BeforeValidator(_plain)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0, lt=2**31)]
ShotCount = Annotated[Whole, Field(ge=1, le=MAX_SHOTS)]
Strength = Annotated[float, Field(strict=True, ge=0), BeforeValidator(_plain)]


class CompareSpec(DataSpec, ModelOptions):
    """`shots`, `noise` and `strength` apply to the back ends that have them."""

    seeds: Annotated[Count, Field(le=MAX_SEEDS)] = 10
    seed: Seed = 0
    models: Several[str] = DEFAULT_MODELS
    backends: Several[str] = DEFAULT_BACKENDS
    shots: ShotCount | None = None
    noise: str | None = None
    strength: Strength | None = None

    @property
    def data_spec(self) -> DataSpec:
        return DataSpec(**{name: getattr(self, name) for name in DataSpec.model_fields})

    @property
    def seed_list(self) -> range:
        return range(self.seed, self.seed + self.seeds)


class Grid(Settings):
    """The values to sweep. Later keys vary faster, so that neighbours share the costly work."""

    seed: Several[Seed] | None = None
    observation_noise: Several[Annotated[Strength, Field(le=100)]] | None = None
    train: Several[Annotated[Whole, Field(ge=5)]] | None = None
    window: Several[Count] | None = None
    qubits: Several[Annotated[Whole, Field(ge=2, le=MAX_QUBITS)]] | None = None
    layers: Several[Count] | None = None
    landmarks: Several[Count] | None = None
    tolerance: Several[Annotated[float, Field(gt=0, lt=1)]] | None = None
    loader_gates: Several[Annotated[Whole, Field(ge=0)]] | None = None
    device: Several[str] | None = None
    noise: Several[str] | None = None
    source: Several[str] | None = None
    strength: Several[Strength] | None = None
    shots: Several[ShotCount] | None = None
    mitigation: Several[str] | None = None
    horizon: Several[Count] | None = None

    @property
    def axes(self) -> dict[str, tuple[Any, ...]]:
        """The keys that are swept. One fit scores every horizon, so that is not among them."""
        return self.model_dump(exclude_none=True, exclude={"horizon"})

    @property
    def size(self) -> int:
        return prod(map(len, self.axes.values()))

    def points(self) -> list[dict[str, Any]]:
        axes = self.axes
        return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


# The further keys that decide the same thing as a key of the grid.
_RIVALS = {
    "horizon": ("horizons",),
    "seed": ("seeds",),
    "qubits": ("window", "grid.window"),
    "tolerance": ("loader_gates", "grid.loader_gates"),
    "loader_gates": ("tolerance",),
}


class SweepSpec(CompareSpec):
    """A sweep file.

    Attributes:
        device: The device of each back end that is written without one: "noisy" or "aer".
        source: The one source of noise that `strength` scales, or "all".
        layers: The depth of the model "qpinn", whose other settings are in the table `qpinn`.
    """

    device: str | None = None
    source: str = "all"
    layers: Count = 3
    qpinn: dict[str, Any] = Field(default_factory=dict)
    out: str | None = None
    grid: Grid = Grid()

    @model_validator(mode="after")
    def _each_setting_once(self) -> Self:
        swept = self.grid.model_dump(exclude_none=True)
        given = self.model_fields_set | {f"grid.{key}" for key in swept}
        for key in swept:
            for rival in given & {key, *_RIVALS.get(key, ())}:
                raise ValueError(f"'grid.{key}' and {rival!r} set the same thing. Remove one")
        return self

    def sets(self, key: str) -> bool:
        """Whether the file gives this key, in the grid or above it."""
        return key in self.model_fields_set or key in self.grid.axes

    def at(self, point: dict[str, Any]) -> Self:
        """The settings at one point of the grid."""
        changes = dict(point)
        if "qubits" in changes:
            changes["window"] = 2 ** changes.pop("qubits")
        if "seed" in changes:
            changes["seeds"] = 1
        if self.grid.horizon:
            changes["horizons"] = self.grid.horizon
        return self.model_copy(update=changes)
