"""A user's own Aer noise model, read as channels. Aer has no public way to look inside one."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Delay
from qiskit.quantum_info import PTM
from qiskit.transpiler.basepasses import BasePass
from qiskit_aer.noise import NoiseModel, RelaxationNoisePass

from qkforecast.arrays import Floats
from qkforecast.devices.aer_export import export_noise, ready_for_aer
from qkforecast.devices.calibration import Device
from qkforecast.devices.entanglers import ENTANGLERS
from qkforecast.devices.noise import PLAIN, Execution, Noise
from qkforecast.devices.steps import standard_gate
from qkforecast.errors import InputError
from qkforecast.hashing import digest
from qkforecast.simulation.channels import relaxation_channel

_NOT_GATES = {"barrier", "delay", "measure", "reset"}
_TURNS = {"rz", "p", "u1", "z", "s", "sdg", "t", "tdg", "id"}


class AerNoise(Noise):
    """`strength` repeats each error: 2.5 applies it twice, and a third time half of the time."""

    def __init__(
        self, device: Device, model: NoiseModel, strength: float, execution: Execution = PLAIN
    ) -> None:
        super().__init__(_facing_its_errors(device, model), execution)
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
        if not self.splits and (execution.twirling or execution.decoupling):
            raise InputError(
                "This NoiseModel has custom passes or errors on barriers, so twirling and "
                "decoupling cannot be simulated under it. Turn them off, or take those out."
            )
        self._channels: dict[tuple[str, tuple[int, ...]], Floats] = {}
        self._contents = _contents(model)

    @property
    def is_outdated(self) -> bool:
        return list(map(id, _contents(self.model))) != list(map(id, self._contents))

    def require_applicable(self, line: tuple[int, ...]) -> None:
        device = self.device
        sizes = {name: error.num_qubits for name, error in _gate_errors(self.model)}
        one, two = ({n for n in sizes if sizes[n] == size} - _NOT_GATES for size in (1, 2))
        turns = [(device.rz.name, (qubit,)) for qubit in line]
        pulses = [(name, (qubit,)) for name in device.pulse_gates for qubit in line]
        links = device.two_qubit_instructions(line)
        missed = []
        # Errors on rz cannot stand for those on gates that take a pulse.
        singles = (one - _TURNS, pulses) if one - _TURNS else (one, turns + pulses)
        for names, gates in (singles, (two, links)):
            if names and gates and all(self._error(*gate) is None for gate in gates):
                missed.append(f"{'/'.join(sorted(names))} errors")
        for name, qubits in links:
            if self._error(name, qubits) is None and self._error(name, qubits[::-1]) is not None:
                missed.append(
                    f"{name} error on {list(qubits[::-1])}, against the gate's direction,"
                )
        if any(len(on) > 1 and set(on) <= set(line) for on in self.model._local_readout_errors):
            missed.append("joint readout errors")
        elif self.model._local_readout_errors and all(self._misreading(q) is None for q in line):
            missed.append("readout errors")
        if self.splits and any(len(each._t1s) <= max(line) for each in self._passes):
            missed.append("idle errors")
        if missed:
            native = dict.fromkeys(name for name, _ in turns + pulses + links)
            raise InputError(
                f"The NoiseModel's {', '.join(missed)} would have no effect: on "
                f"{device.short_name} this circuit runs {', '.join(native)} on qubits "
                f"{list(line)}, and reads each alone. Put the errors on those, pin other qubits "
                "with qubits=, or give the device that the model was made for."
            )

    @cached_property
    def digest(self) -> str:
        errors = self.model.to_dict(serializable=True)["errors"]
        content = [{key: value for key, value in e.items() if key != "id"} for e in errors]
        passes = [
            [p._t1s, p._t2s, p._p1s, p._dt] if self.splits else _effect(p, self.device)
            for p in self._passes
        ]
        return digest(self.device.digest, content, passes, self.strength, *self._how)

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
        if self.strength == 1:
            return ready_for_aer(self.model, self, line)
        return export_noise(self, line)

    def _error(self, name: str, qubits: tuple[int, ...]) -> Any:
        local = self.model._local_quantum_errors.get(name, {})
        return local.get(qubits, self.model._default_quantum_errors.get(name))

    def _misreading(self, qubit: int) -> Any:
        return self.model._local_readout_errors.get((qubit,), self.model._default_readout_error)

    def _repeated(self, matrix: Floats) -> Floats:
        whole, part = divmod(self.strength, 1)
        sometimes = part * matrix + (1 - part) * np.eye(len(matrix))
        return np.linalg.matrix_power(matrix, int(whole)) @ sometimes


def _facing_its_errors(device: Device, model: NoiseModel) -> Device:
    """The device with each gate in the order that the model has an error for, where it can be.

    Aer applies an error only to a gate in the very order of its qubits. Where both orders have
    one, each gate keeps the order that the circuit gave it.
    """
    couplers, two_way = dict(device.couplers), []
    for edge, coupler in device.couplers.items():
        target, backward = device.source_target, coupler.qubits[::-1]
        if coupler.gate != "cz" and not (
            target and target.instruction_supported(coupler.gate, backward)
        ):
            continue
        local = model._local_quantum_errors.get(coupler.gate, {})
        orders = [qubits for qubits in (coupler.qubits, backward) if qubits in local]
        general = coupler.gate in model._default_quantum_errors
        if len(orders) == 1 and (coupler.gate == "cz" or not general):
            couplers[edge] = coupler._replace(qubits=orders[0])
        elif orders or general:
            two_way.append(edge)
    rzz = dict(device.rzz)
    for edge, rotation in device.rzz.items():
        local, backward = model._local_quantum_errors.get(rotation.gate, {}), rotation.qubits[::-1]
        if rotation.gate != "rzx" and backward in local and rotation.qubits not in local:
            rzz[edge] = rotation._replace(qubits=backward)
    return replace(device, couplers=couplers, two_way=tuple(two_way), rzz=rzz)


def _effect(custom: BasePass, device: Device) -> object:
    """What a pass makes of one gate of each kind, since its code cannot be hashed."""
    line = device.pinned or next(iter(device.usable_edges), (0,))
    probe = QuantumCircuit(max(line) + 1)
    for qubit in line:
        probe.append(standard_gate(device.rz.name, [*device.rz.params, 1.0]), [qubit])
        probe.append(standard_gate(*device.sx), [qubit])
        probe.delay(160, qubit)
    for name, qubits in device.two_qubit_instructions(line):
        probe.append(standard_gate(name, ENTANGLERS[name]), qubits)
    try:
        steps = [step for step in custom(probe).data if step.name not in _NOT_GATES]
        return [PTM(step.operation).data.real.round(12) + 0.0 for step in steps]
    except (LookupError, ValueError):  # The pass was written for other qubits.
        return type(custom).__name__


def _gate_errors(model: NoiseModel) -> list[tuple[str, Any]]:
    local = model._local_quantum_errors
    placed = [(name, error) for name, errors in local.items() for error in errors.values()]
    return [*model._default_quantum_errors.items(), *placed]


def _contents(model: NoiseModel) -> list[object]:
    """Adding an error to a model always adds or replaces one of these objects."""
    readout = [model._default_readout_error, *model._local_readout_errors.values()]
    return [*(error for _, error in _gate_errors(model)), *readout, *model._custom_noise_passes]
