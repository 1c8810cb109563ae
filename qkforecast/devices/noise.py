"""Noise on a device, as the channels that follow each instruction."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import pi
from typing import TYPE_CHECKING

import numpy as np
from qiskit.circuit.library import CPhaseGate, CRXGate, RXGate, RZXGate

from qkforecast.arrays import Floats
from qkforecast.devices.calibration import Device
from qkforecast.devices.noise_preset import NoisePreset
from qkforecast.hashing import digest
from qkforecast.simulation.channels import depolarising_channel, relaxation_channel, unitary_channel

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

# The rotation that each native gate drives, and its angle, which a miscalibration stretches.
_DRIVES = {"cz": (CPhaseGate, pi), "cx": (CRXGate, pi), "ecr": (RZXGate, -pi / 2)}


class Noise(ABC):
    """Channels are Pauli transfer matrices on physical qubits, in the instruction's order."""

    # False where the noise of one half of a circuit may depend on the other half.
    splits = True
    zz_hz = 0.0

    def __init__(self, device: Device) -> None:
        self.device = device

    @property
    @abstractmethod
    def digest(self) -> str: ...

    @abstractmethod
    def gate(self, name: str, qubits: tuple[int, ...]) -> Floats:
        """The error after a gate, or before a measurement."""

    @abstractmethod
    def idle(self, qubit: int, ticks: int) -> Floats:
        """The error of a delay."""

    @abstractmethod
    def readout(self, qubit: int) -> Floats:
        """The chances of reading 1 for 0, and 0 for 1."""

    @property
    def is_outdated(self) -> bool:
        """Whether the user has since changed the object that this noise was read from."""
        return False

    def require_applicable(self, line: tuple[int, ...]) -> None:  # noqa: B027
        """Refuse a line of qubits on which some of the noise would silently not act."""

    def aer_model(self, line: tuple[int, ...]) -> "NoiseModel":
        """The same noise for Aer, on these qubits only: a whole chip's model takes seconds."""
        from qkforecast.devices.aer_export import export_noise

        return export_noise(self, line)


class PresetNoise(Noise):
    """The sources of a preset, with whatever it leaves open taken from the calibration."""

    def __init__(self, device: Device, preset: NoisePreset) -> None:
        super().__init__(device)
        self.preset = preset
        if preset.crosstalk:
            self.zz_hz = 1e3 * preset.crosstalk.zz_khz * preset.crosstalk.strength

    @cached_property
    def digest(self) -> str:
        return digest(self.device.digest, self.preset.model_dump())

    def gate(self, name: str, qubits: tuple[int, ...]) -> Floats:
        if len(qubits) == 2:
            _, _, error, ticks = self.device.coupler(*qubits)
        elif name == self.device.sx.name:
            error, ticks = self.device.sx_error[qubits[0]], int(self.device.sx_ticks[qubits[0]])
        else:
            return np.eye(4)
        channel = self._relaxation(qubits, ticks) @ self._depolarising(qubits, error, ticks)
        if source := self.preset.overrotation:
            drive, angle = _DRIVES.get(name, (RXGate, pi / 2))
            channel = channel @ unitary_channel(
                drive(angle * source.fraction * source.strength).to_matrix()
            )
        return channel

    def idle(self, qubit: int, ticks: int) -> Floats:
        return self._relaxation((qubit,), ticks)

    def readout(self, qubit: int) -> Floats:
        source = self.preset.readout
        if source is None:
            return np.zeros(2)
        chances = map(
            _given_or, (source.zero_to_one, source.one_to_zero), self.device.readout[qubit]
        )
        own = np.array(list(chances))
        # Strength stops at a coin toss, past which more "noise" would be information again.
        return np.minimum(source.strength * own, np.maximum(own, 0.5))

    def _relaxation(self, qubits: tuple[int, ...], ticks: int, *, scaled: bool = True) -> Floats:
        source = self.preset.relaxation
        if source is None:
            return np.eye(4 ** len(qubits))
        time = ticks * self.device.dt * (source.strength if scaled else 1.0)
        channels = []
        for qubit in qubits:
            t1 = source.t1_us * 1e-6 if source.t1_us else self.device.t1[qubit]
            t2 = source.t2_us * 1e-6 if source.t2_us else self.device.t2[qubit]
            channels.append(relaxation_channel(time / t1, time / min(t2, 2 * t1)))
        return channels[0] if len(qubits) == 1 else np.kron(channels[1], channels[0])

    def _depolarising(self, qubits: tuple[int, ...], calibrated: float, ticks: int) -> Floats:
        """The part of a gate's average infidelity that relaxation does not already explain."""
        source, size = self.preset.depolarising, 2 ** len(qubits)
        if source is None:
            return np.eye(size**2)
        error = _given_or(source.one_qubit if size == 2 else source.two_qubit, calibrated)
        relaxed = (np.trace(self._relaxation(qubits, ticks, scaled=False)) / size + 1) / (size + 1)
        weight = size * (error - 1 + relaxed) / max(size * relaxed - 1, 1e-12)
        return depolarising_channel(min(max(weight * source.strength, 0.0), 1.0), len(qubits))


def _given_or(given: float | None, calibrated: float) -> float:
    return calibrated if given is None else given
