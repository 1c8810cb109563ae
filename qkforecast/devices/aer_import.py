"""A user's own Aer noise model, read as channels. Aer has no public way to look inside one."""

from functools import cached_property
from itertools import pairwise
from typing import Any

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

_NOT_GATES = {"barrier", "delay", "measure", "reset"}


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
        self._channels: dict[tuple[str, tuple[int, ...]], Floats] = {}
        self._contents = _contents(model)

    @property
    def is_outdated(self) -> bool:
        return list(map(id, _contents(self.model))) != list(map(id, self._contents))

    def require_applicable(self, line: tuple[int, ...]) -> None:
        device = self.device
        offered = _gate_errors(self.model)
        used: dict[int, list[tuple[str, tuple[int, ...]]]] = {
            1: [(name, (qubit,)) for qubit in line for name in (device.rz.name, device.sx.name)],
            2: [device.coupler(a, b)[:2] for a, b in pairwise(line)],
        }
        missed = []
        for size, gates in used.items():
            names = {name for name, error in offered if error.num_qubits == size} - _NOT_GATES
            if names and gates and all(self._error(*gate) is None for gate in gates):
                missed.append(f"{'/'.join(sorted(names))} errors")
        if self.model._local_readout_errors and all(self._misreading(q) is None for q in line):
            missed.append("readout errors")
        if self.splits and any(len(each._t1s) <= max(line) for each in self._passes):
            missed.append("idle errors")
        if missed:
            native = dict.fromkeys(name for gates in used.values() for name, _ in gates)
            raise InputError(
                f"The NoiseModel's {', '.join(missed)} would have no effect: on {device.name} "
                f"this circuit runs {', '.join(native)} on qubits {list(line)}, and reads each "
                "alone. Put the errors on those, pin other qubits with qubits=, or give the "
                "device that the model was made for."
            )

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
        if (error := self._error(name, qubits)) is None:
            return np.eye(4 ** len(qubits))
        if (name, qubits) not in self._channels:
            self._channels[name, qubits] = self._repeated(PTM(error.to_quantumchannel()).data.real)
        return self._channels[name, qubits]

    def idle(self, qubit: int, ticks: int) -> Floats:
        channel = self.gate("delay", (qubit,))
        # Each pass puts its error straight after the delay, so the last pass acts first.
        for each in reversed(self._passes):
            time = self.strength * ticks * (each._dt or self.device.dt)
            t1, t2, excited = each._t1s[qubit], each._t2s[qubit], each._p1s[qubit]
            channel = relaxation_channel(time / t1, time / t2, excited) @ channel
        return channel

    def readout(self, qubit: int) -> Floats:
        if (error := self._misreading(qubit)) is None:
            return np.zeros(2)
        confusion = self._repeated(np.asarray(error.probabilities))
        return np.array([confusion[0, 1], confusion[1, 0]])

    def aer_model(self, line: tuple[int, ...]) -> NoiseModel:
        self.require_applicable(line)
        return self.model if self.strength == 1 else super().aer_model(line)

    def _error(self, name: str, qubits: tuple[int, ...]) -> Any:
        local = self.model._local_quantum_errors.get(name, {})
        return local.get(qubits, self.model._default_quantum_errors.get(name))

    def _misreading(self, qubit: int) -> Any:
        return self.model._local_readout_errors.get((qubit,), self.model._default_readout_error)

    def _repeated(self, matrix: Floats) -> Floats:
        whole, part = divmod(self.strength, 1)
        sometimes = part * matrix + (1 - part) * np.eye(len(matrix))
        return np.linalg.matrix_power(matrix, int(whole)) @ sometimes


def _gate_errors(model: NoiseModel) -> list[tuple[str, Any]]:
    local = model._local_quantum_errors
    placed = [(name, error) for name, errors in local.items() for error in errors.values()]
    return [*model._default_quantum_errors.items(), *placed]


def _contents(model: NoiseModel) -> list[object]:
    """Adding an error to a model always adds or replaces one of these objects."""
    readout = [model._default_readout_error, *model._local_readout_errors.values()]
    return [*(error for _, error in _gate_errors(model)), *readout, *model._custom_noise_passes]
