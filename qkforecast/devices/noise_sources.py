"""Noise written as a TOML file, with one table for each source."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from qkforecast.devices.preset import Chance, Lifetimes
from qkforecast.errors import InputError, unknown_name
from qkforecast.files import user_path
from qkforecast.settings import Settings, presets

Spread = Annotated[float, Field(ge=0, le=3)]


class Source(Settings):
    # Sources of which it needs one, since it only changes those. Their strength is then its own.
    changes: ClassVar[tuple[str, ...]] = ()

    strength: NonNegativeFloat = 1.0


class Depolarising(Source):
    one_qubit: Chance | None = None
    two_qubit: Chance | None = None


class Relaxation(Lifetimes, Source):
    pass


class Readout(Source):
    zero_to_one: Chance | None = None
    one_to_zero: Chance | None = None


class Overrotation(Source):
    fraction: float


class Crosstalk(Source):
    zz_khz: float


class Simultaneous(Source):
    """Two-qubit errors with all gates running. `ratio` is for a device without layer fidelities."""

    changes = ("depolarising",)

    ratio: PositiveFloat = 1.3


class Coupling(Source):
    """Each edge's measured ZZ coupling. `zz_khz` is for a device that reports none."""

    zz_khz: float = 4.0


class Dephasing(Source):
    """The frequency offsets that an echo hides from T2. `t2_star` is a share of T2."""

    t2_star: Annotated[float, Field(gt=0, le=1)] = 0.5
    seed: NonNegativeInt = 0


class Neighbours(Source):
    """The frequency offsets from idle neighbours, each of which is in |1> with this chance."""

    changes = ("coupling",)

    excited: Chance = 0.01
    seed: NonNegativeInt = 0


class Drift(Source):
    """How far the device has moved from its calibration, as spreads of logarithms."""

    changes = ("depolarising", "relaxation", "readout")

    gates: Spread = 0.2
    lifetimes: Spread = 0.2
    readout: Spread = 0.3
    seed: NonNegativeInt = 0


class NoisePreset(Settings):
    """A source without a table is off. A value left out comes from the device's calibration."""

    depolarising: Depolarising | None = None
    relaxation: Relaxation | None = None
    readout: Readout | None = None
    overrotation: Overrotation | None = None
    crosstalk: Crosstalk | None = None
    simultaneous: Simultaneous | None = None
    coupling: Coupling | None = None
    dephasing: Dephasing | None = None
    neighbours: Neighbours | None = None
    drift: Drift | None = None

    def sources(self) -> dict[str, Any]:
        return {name: source for name, source in vars(self).items() if source is not None}

    def scaled(self, strength: float, only: str | None) -> "NoisePreset":
        """The preset with every source, or the one named, `strength` times as strong."""
        sources = self.sources()
        if only and _spelled(only) not in sources:
            raise unknown_name("source for this noise,", only, sources)
        scaled = {
            name: source.model_copy(update={"strength": source.strength * strength})
            for name, source in sources.items()
            if (name == _spelled(only) if only else not source.changes)
        }
        return self.model_copy(update=scaled)


def read_noise_preset(noise: str | Path) -> NoisePreset:
    """A preset's name, a TOML path, or several of these joined by +, where later ones win."""
    is_one_file = isinstance(noise, Path) or user_path(noise).is_file()
    items = [str(noise)] if is_one_file else str(noise).split("+")
    shipped = presets("noise_models")
    sources: dict[str, Any] = {}
    for item in map(str.strip, items):
        is_path = isinstance(noise, Path) or item.lower().endswith(".toml")
        path = user_path(item) if is_path else shipped.get(_spelled(item))
        if path is None:
            raise unknown_name("noise", item, shipped)
        found = NoisePreset.from_toml(path).sources()
        if not found:
            tables = ", ".join(f"[{name}]" for name in NoisePreset.model_fields)
            raise InputError(f"{path} names no source of noise. Add one of {tables}.")
        sources |= found
    for name, source in sources.items():
        if source.changes and sources.keys().isdisjoint(source.changes):
            raise InputError(
                f"The noise {str(noise)!r} has [{name}], which would have no effect: it changes "
                f"{' or '.join(source.changes)}. Add that, as in {source.changes[0]}+{name}."
            )
    return NoisePreset(**sources)


def _spelled(name: str) -> str:
    return name.lower().replace("izing", "ising").replace("-", "")
