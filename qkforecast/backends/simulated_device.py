"""What the two simulators of a device share: its settings, and the noise that they describe."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from cachetools import cached
from qiskit.providers import BackendV2
from qiskit.quantum_info import PauliLindbladMap

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.ibm.limits import rep_delay_seconds
from qkforecast.backends.pubs import build_pubs
from qkforecast.backends.requests import Overlaps, Request
from qkforecast.backends.split import MAX_NOISY_QUBITS, overlap_probabilities
from qkforecast.circuits.template import CircuitBatch
from qkforecast.devices.calibration import Device
from qkforecast.devices.compiler import line_for
from qkforecast.devices.device import DeviceLike, load_device
from qkforecast.devices.learned_noise import Layer, Learned, LearnedNoise, as_layer
from qkforecast.devices.noise import Execution, Noise, as_measured
from qkforecast.devices.noise_preset import PresetNoise
from qkforecast.devices.noise_sources import NoisePreset, read_noise_preset
from qkforecast.devices.suppression import gate_layers
from qkforecast.errors import InputError, require_positive
from qkforecast.hashing import digest
from qkforecast.settings import presets

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

NoiseLike: TypeAlias = "str | Path | NoisePreset | NoiseModel | Learned"
_Given = TypeVar("_Given")
_Read = TypeVar("_Read")


def _kept(read: Callable[[_Given], _Read], given: _Given, folder: str) -> _Read:
    """A shipped preset is parsed again only when its text changes, as "custom" is meant to."""
    path = presets(folder).get(given) if isinstance(given, str) else None
    return _read_once(read, given, path.read_bytes()) if path and path.is_file() else read(given)


@cached({})
def _read_once(read: Callable[[_Given], _Read], name: _Given, text: bytes) -> _Read:
    return read(name)


class SimulatedDevice(Backend):
    """
    Args:
        device: A preset's name, a snapshot's name, a TOML path or a Qiskit `BackendV2`.
        noise: A preset's name, several joined by +, a TOML path, an Aer `NoiseModel`, or a
            `PauliLindbladMap` for all layers of gates or, in a dictionary, for each of `layers`.
            For an `AerSimulator` that has a noise model, "calibrated" is that model.
        strength: Multiplies the noise.
        source: The one source that `strength` multiplies, such as "readout". None is all.
        qubits: The connected physical qubits on which the circuit starts. None chooses the best.
        tiles: How many lines run side by side, or "auto" for all that fit. `shots` then counts
            executions of the chip. Tiles are simulated as independent of each other.
        rep_delay: Microseconds between shots. Less than the device's own leaves some qubits in |1>.
        twirling: Twirl gates and measurements, as the mean over all random Paulis.
        decoupling: Fill idle time with dynamical decoupling.
    """

    _noise: Noise
    _model: "NoisePreset | NoiseModel | Learned | None"

    def __init__(
        self,
        device: DeviceLike | None,
        noise: NoiseLike,
        strength: float,
        shots: int | None,
        seed: int,
        source: str | None,
        qubits: Sequence[int] | None,
        tiles: int | str,
        rep_delay: float | None,
        twirling: bool,
        decoupling: bool,
    ) -> None:
        self.device = device
        self.noise = noise
        self.strength = strength
        self.shots = shots
        self.seed = seed
        self.source = source
        self.qubits = qubits
        self.tiles = tiles
        self.rep_delay = rep_delay
        self.twirling = twirling
        self.decoupling = decoupling

    def resolved_device(self) -> Device | None:
        return self.resolved_noise.device

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("shots", "seed"):
            self.__dict__.pop("_noise", None)
        super().__setattr__(name, value)

    @property
    def resolved_noise(self) -> Noise:
        """It travels with copies and pickles, so that a worker needs none of the user's files."""
        given = self._given_noise()
        model = None if isinstance(given, str | Path) else given
        if "_noise" not in self.__dict__ or self._noise.is_outdated or model is not self._model:
            self.__dict__.update(_noise=self._read_noise(given), _model=model)
        return self._noise

    def _given_noise(self) -> NoiseLike:
        """What an Aer simulator is calibrated to is its own noise model, if it has one."""
        if not (isinstance(self.device, BackendV2) and self.noise == "calibrated"):
            return self.noise
        from qiskit_aer.backends.aerbackend import AerBackend

        # A fake back end has this option too, but Qiskit fills it in on the first run.
        if not isinstance(self.device, AerBackend):
            return self.noise
        return self.device.options.get("noise_model") or self.noise

    def _read_noise(self, noise: NoiseLike) -> Noise:
        strength = require_positive("strength", self.strength, or_zero=True)
        device = _kept(load_device, self.device, "backends").pin(self.qubits)
        rest = rep_delay_seconds(self.rep_delay, device.rep_delay)
        for name, switch in {"twirling": self.twirling, "decoupling": self.decoupling}.items():
            if not isinstance(switch, bool | np.bool_):
                raise InputError(f"{name} is {switch!r}; give True or False.")
        execution = Execution(rest, self.twirling, self.decoupling)
        if isinstance(noise, str | Path):
            noise = _kept(read_noise_preset, noise, "noise_models")
        if isinstance(noise, NoisePreset):
            return PresetNoise(device, noise.scaled(strength, self.source), execution)
        if self.source is not None:
            raise InputError(
                f"source is {self.source!r}, but a {type(noise).__name__} has no named sources. "
                "Leave it out, or give presets as noise, such as 'depolarising+relaxation+readout'."
            )
        if isinstance(noise, PauliLindbladMap | Mapping):
            return LearnedNoise(device, noise, strength, execution)
        from qiskit_aer.noise import NoiseModel

        from qkforecast.devices.aer_import import AerNoise

        if not isinstance(noise, NoiseModel):
            raise InputError(
                f"noise is {noise!r}; give a preset's name, a TOML path, an Aer NoiseModel or a "
                "PauliLindbladMap."
            )
        return AerNoise(device, noise, strength, execution)

    def noise_model(self, batch: CircuitBatch, *, pairs: bool = True) -> "NoiseModel":
        """The Aer model of this noise, on the line that the batch's circuits use alone."""
        noise = self.resolved_noise
        return noise.aer_model(line_for(noise.device, batch, pairs=pairs))

    def layers(self, request: Request) -> list[Layer]:
        """The distinct layers that twirling makes of the request's gates, on physical qubits."""
        pubs = build_pubs(request, load_device(self.device).pin(self.qubits), self.tiles)
        found = {
            as_layer([part.line[place] for place in part.steps[k].places] for k in layer)
            for part in (part for pub in pubs for tile in pub.tiles for part in tile)
            for layer in gate_layers(part.steps)
        }
        return sorted(found)

    def qubit_readout_errors(self, device: Device, qubits: Sequence[int]) -> Floats:
        noise = self.resolved_noise
        known = np.array([noise.known_readout(qubit) for qubit in qubits])
        return as_measured(known, noise.execution.twirling)

    def expected_signal(self, batch: CircuitBatch) -> float:
        narrow = batch.num_qubits <= MAX_NOISY_QUBITS
        if not (narrow and self.has_device and self.resolved_noise.splits):
            return super().expected_signal(batch)
        return overlap_probabilities(self.resolved_noise, Overlaps(batch[:1]), self.tiles).item()

    def fingerprint(self) -> str:
        noise = self.resolved_noise.digest if self.has_device else None
        tiled = [] if self.tiles == 1 else [self.tiles]
        return digest(type(self).__name__, noise, self.shots, self.seed, *tiled)
