"""A user's own Aer noise model, read as channels. Aer has no public way to look inside one."""

from functools import cached_property

import numpy as np
from qiskit.circuit import Delay
from qiskit.quantum_info import PTM
from qiskit_aer.noise import NoiseModel, RelaxationNoisePass

from qkforecast.arrays import Floats
from qkforecast.devices.calibration import Device
from qkforecast.devices.noise import Noise
from qkforecast.errors import InputError
from qkforecast.hashing import digest
from qkforecast.simulation.channels import relaxation_channel


class AerNoise(Noise):
    """`strength` repeats each error: 2.5 applies it twice, and a third time half of the time."""

    def __init__(self, device: Device, model: NoiseModel, strength: float) -> None:
        super().__init__(device)
        self.model, self.strength = model, strength
        self._passes = model._custom_noise_passes
        self.splits = "barrier" not in model.noise_instructions and all(
            type(each) is RelaxationNoisePass and each._ops == (Delay,) for each in self._passes
        )
        if not self.splits and strength != 1:
            raise InputError(
                f"strength is {strength}, but this NoiseModel has custom passes or errors on "
                "barriers, which cannot be scaled. Leave strength at 1 and scale the model itself."
            )
        self._channels: dict[int, Floats] = {}

    @cached_property
    def digest(self) -> str:
        errors = self.model.to_dict(serializable=True)["errors"]
        content = [{key: value for key, value in e.items() if key != "id"} for e in errors]
        passes = [
            [p._t1s, p._t2s, p._p1s, p._dt] if self.splits else type(p).__name__
            for p in self._passes
        ]
        return digest(self.device.digest, content, passes, self.strength)

    def gate(self, name: str, qubits: tuple[int, ...]) -> Floats:
        local = self.model._local_quantum_errors.get(name, {})
        error = local.get(qubits, self.model._default_quantum_errors.get(name))
        if error is None:
            return np.eye(4 ** len(qubits))
        if id(error) not in self._channels:
            self._channels[id(error)] = self._repeated(PTM(error.to_quantumchannel()).data.real)
        return self._channels[id(error)]

    def idle(self, qubit: int, ticks: int) -> Floats:
        channel = self.gate("delay", (qubit,))
        # Each pass puts its error straight after the delay, so the last pass acts first.
        for each in reversed(self._passes):
            time = self.strength * ticks * (each._dt or self.device.dt)
            t1, t2, excited = each._t1s[qubit], each._t2s[qubit], each._p1s[qubit]
            channel = relaxation_channel(time / t1, time / t2, excited) @ channel
        return channel

    def readout(self, qubit: int) -> Floats:
        error = self.model._local_readout_errors.get((qubit,), self.model._default_readout_error)
        if error is None:
            return np.zeros(2)
        confusion = self._repeated(np.asarray(error.probabilities))
        return np.array([confusion[0, 1], confusion[1, 0]])

    def aer_model(self, line: tuple[int, ...]) -> NoiseModel:
        return self.model if self.strength == 1 else super().aer_model(line)

    def _repeated(self, matrix: Floats) -> Floats:
        whole, part = divmod(self.strength, 1)
        sometimes = part * matrix + (1 - part) * np.eye(len(matrix))
        return np.linalg.matrix_power(matrix, int(whole)) @ sometimes
