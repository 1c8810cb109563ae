"""Noise written as a TOML file: one table for each source."""

from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat

from qkforecast.devices.preset import Chance
from qkforecast.errors import InputError, unknown_name
from qkforecast.settings import Settings, presets


class Source(Settings):
    strength: NonNegativeFloat = 1.0


class Depolarising(Source):
    one_qubit: Chance | None = None
    two_qubit: Chance | None = None


class Relaxation(Source):
    t1_us: PositiveFloat | None = None
    t2_us: PositiveFloat | None = None


class Readout(Source):
    zero_to_one: Chance | None = None
    one_to_zero: Chance | None = None


class Overrotation(Source):
    fraction: float


class Crosstalk(Source):
    zz_khz: float


class NoisePreset(Settings):
    """A source without a table is off. A value left out comes from the device's calibration."""

    depolarising: Depolarising | None = None
    relaxation: Relaxation | None = None
    readout: Readout | None = None
    overrotation: Overrotation | None = None
    crosstalk: Crosstalk | None = None

    def sources(self) -> dict[str, Any]:
        return {name: source for name, source in self if source is not None}

    def scaled(self, strength: float, only: str | None) -> "NoisePreset":
        """The preset with every source, or the one named, `strength` times as strong."""
        sources = self.sources()
        if only is not None and _spelled(only) not in sources:
            raise unknown_name("source for this noise,", only, sources)
        scaled = {
            name: source.model_copy(update={"strength": source.strength * strength})
            for name, source in sources.items()
            if only is None or name == _spelled(only)
        }
        return self.model_copy(update=scaled)


def read_noise_preset(noise: str | Path) -> NoisePreset:
    """A preset's name, a TOML path, or several of these joined by +, where later ones win."""
    items = [str(noise)] if Path(noise).is_file() else str(noise).split("+")
    shipped = presets("noise_models")
    sources: dict[str, Any] = {}
    for item in map(str.strip, items):
        path = Path(item) if item.lower().endswith(".toml") else shipped.get(_spelled(item))
        if path is None:
            raise unknown_name("noise", item, shipped)
        found = NoisePreset.from_toml(path).sources()
        if not found:
            tables = ", ".join(f"[{name}]" for name in NoisePreset.model_fields)
            raise InputError(f"{path} names no source of noise. Add one of {tables}.")
        sources |= found
    return NoisePreset(**sources)


def _spelled(name: str) -> str:
    return name.lower().replace("izing", "ising").replace("-", "")
