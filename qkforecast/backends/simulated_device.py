"""What the two simulators of a device share: its settings, and the noise that they describe."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.circuits.template import CircuitBatch
from qkforecast.devices.calibration import Device
from qkforecast.devices.compiler import line_for
from qkforecast.devices.device import DeviceLike, load_device
from qkforecast.devices.noise import Noise, PresetNoise
from qkforecast.devices.noise_preset import read_noise_preset
from qkforecast.errors import InputError, require_positive
from qkforecast.hashing import digest

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

# A density matrix has 4**n entries and its circuit about 2**n gates.
MAX_NOISY_QUBITS = 10


class SimulatedDevice(Backend):
    """
    Args:
        device: A preset's name, a snapshot's name, a TOML path or a Qiskit `BackendV2`.
        noise: A preset's name, several joined by +, a TOML path or an Aer `NoiseModel`.
        strength: Multiplies the noise.
        source: The one source that `strength` multiplies, such as "readout". None is all.
        qubits: The line of physical qubits to use. None chooses the best.
    """

    def __init__(
        self,
        device: DeviceLike | None,
        noise: "str | Path | NoiseModel",
        strength: float,
        shots: int | None,
        seed: int,
        source: str | None,
        qubits: Sequence[int] | None,
    ) -> None:
        self.device = device
        self.noise = noise
        self.strength = strength
        self.shots = shots
        self.seed = seed
        self.source = source
        self.qubits = qubits

    def resolved_device(self) -> Device | None:
        return self.resolved_noise().device

    def resolved_noise(self) -> Noise:
        """The noise that the settings describe, worked out again only when one is replaced."""
        settings = (self.device, self.noise, self.strength, self.source, self.qubits)
        before, noise = self.__dict__.get("_resolved", ((), None))
        if noise is None or any(old is not new for old, new in zip(before, settings, strict=True)):
            noise = self._resolve()
            self._resolved: tuple[tuple[Any, ...], Noise] = (settings, noise)
        return noise

    def _resolve(self) -> Noise:
        strength = require_positive("strength", self.strength, or_zero=True)
        device = load_device(self.device).pin(self.qubits)
        if isinstance(self.noise, str | Path):
            return PresetNoise(device, read_noise_preset(self.noise).scaled(strength, self.source))
        from qkforecast.devices.aer_import import AerNoise, NoiseModel

        if not isinstance(self.noise, NoiseModel):
            raise InputError(
                f"noise is {self.noise!r}; give a preset's name, a TOML path or an Aer NoiseModel."
            )
        if self.source is not None:
            raise InputError(
                f"source is {self.source!r}, but an Aer NoiseModel has no named sources. "
                "Leave it out, or describe the noise in a preset."
            )
        return AerNoise(device, self.noise, strength)

    def noise_model(self, batch: CircuitBatch, *, pairs: bool = True) -> "NoiseModel":
        """The Aer model of this noise, on the qubits that the batch's circuits use."""
        noise = self.resolved_noise()
        return noise.aer_model(line_for(noise.device, batch, pairs=pairs))

    def qubit_readout_errors(self, device: Device, qubits: Sequence[int]) -> Floats:
        return np.array([self.resolved_noise().readout(qubit) for qubit in qubits])

    def expected_signal(self, batch: CircuitBatch) -> float:
        return super().expected_signal(batch) ** self.strength

    def fingerprint(self) -> str:
        noise = self.resolved_noise().digest if self.has_device else None
        return digest(type(self).__name__, noise, self.shots, self.seed)


def require_simulable(batch: CircuitBatch) -> None:
    if batch.num_qubits > MAX_NOISY_QUBITS:
        raise InputError(
            f"The circuit has {batch.num_qubits} qubits; noisy simulation takes at most "
            f"{MAX_NOISY_QUBITS}. Use a shorter window, or the exact or shots back end."
        )
