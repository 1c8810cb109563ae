"""What to read, and how to cut it into windows."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from qkforecast.settings import Settings

Count = Annotated[int, Field(ge=1)]
Fill = Literal["linear", "previous"]


class ReadOptions(Settings):
    """Answers to what a file leaves open. None means: work it out, or refuse."""

    columns: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    time: str | None = None
    """The time column's name, or "none" to take the rows as equally spaced."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None

    @property
    def reading(self) -> "ReadOptions":
        """These options alone, without the fields of a subclass."""
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})


class DataSpec(ReadOptions):
    """A source and its windows. None means: choose from the source's length."""

    data: str = "lorenz63"
    window: Count | None = None
    horizons: Annotated[tuple[Count, ...], Field(min_length=1)] = (2, 4, 6, 8, 10)
    stride: Count | None = None
    train: Annotated[int, Field(ge=5)] | None = None
    test: Annotated[int, Field(ge=2)] | None = None
    observation_noise: Annotated[float, Field(ge=0, le=100)] = 0.0
    """For systems: the noise's deviation, as a fraction of each channel's."""
    every: Count | None = None
    """Keep each k-th sample."""
    fill: Fill | None = None

    @field_validator("data", mode="before")
    @classmethod
    def _path_as_text(cls, data: Any) -> Any:
        return data.__fspath__() if hasattr(data, "__fspath__") else data

    @field_validator("horizons")
    @classmethod
    def _each_once(cls, horizons: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(horizons))
