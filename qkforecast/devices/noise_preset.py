"""The channels that a preset's sources give on a device."""

from collections.abc import Sequence
from functools import cache, cached_property
from math import exp, pi, prod, sqrt
from typing import TYPE_CHECKING

import numpy as np
from qiskit.circuit.library import CPhaseGate, CRXGate, RXGate, RZXGate
from scipy.linalg import fractional_matrix_power

from qkforecast.arrays import Complexes, Floats
from qkforecast.devices.benchmarked import PULSES_PER_CLIFFORD, couplings_hz, layered_ratios
from qkforecast.devices.budget import pulse_faults
from qkforecast.devices.calibration import DEAD_GATE_ERROR, Device, Link
from qkforecast.devices.entanglers import ENTANGLERS
from qkforecast.devices.noise import PLAIN, Execution, Noise
from qkforecast.devices.noise_sources import NoisePreset, Overrotation
from qkforecast.devices.steps import standard_gate
from qkforecast.hashing import derived_seed, digest
from qkforecast.simulation.channels import (
    IDENTITIES,
    depolarising_channel,
    relaxation_channel,
    side_by_side,
    unitary_channel,
)

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

# The rotation that each native gate drives, and its angle, which a miscalibration stretches.
_DRIVES = {
    "x": (RXGate, pi),
    "cz": (CPhaseGate, pi),
    "cx": (CRXGate, pi),
    "ecr": (RZXGate, -pi / 2),
}
# Far past the point where an error rate is unrelated to its calibration.
_MAX_SPREAD = 20.0
# A digest names these sources even when they are off, so stored results keep theirs.
_ALWAYS_HASHED = {"depolarising", "relaxation", "readout", "overrotation", "crosstalk"}


class PresetNoise(Noise):
    """The sources of a preset, with whatever it leaves open taken from the calibration."""

    def __init__(self, device: Device, preset: NoisePreset, execution: Execution = PLAIN) -> None:
        super().__init__(device, execution)
        self.preset = preset
        if preset.crosstalk:
            self.zz_hz = 1e3 * preset.crosstalk.zz_khz * preset.crosstalk.strength
        self.has_couplings = bool(preset.coupling and preset.coupling.strength)
        self.has_detunings = bool(preset.dephasing and preset.dephasing.strength) or bool(
            preset.neighbours and self.has_couplings
        )

    @cached_property
    def digest(self) -> str:
        others = self.preset.sources().keys() - _ALWAYS_HASHED
        tables = self.preset.model_dump(include=_ALWAYS_HASHED | others)
        measured = [self.device.benchmarks_digest] if others else []
        return digest(self.device.digest, tables, *self._how, *measured)

    def gate(self, name: str, qubits: tuple[int, ...]) -> Floats:
        if len(qubits) == 2:
            _, _, error, ticks = self.device.gate_on(name, qubits)
        elif name in (*self.device.pulse_gates, "x"):
            error, ticks = self.device.sx_error.item(qubits), self.device.sx_ticks.item(qubits)
        else:
            return IDENTITIES[4]
        channel = self._relaxation(qubits, ticks) @ self._depolarising(qubits, error, ticks)
        if source := self.preset.overrotation:
            channel = channel @ unitary_channel(_overshoot(name, source))
        return channel

    def idle(self, qubit: int, ticks: int) -> Floats:
        return self._relaxation((qubit,), ticks)

    def readout(self, qubit: int) -> Floats:
        known = self.known_readout(qubit)
        if self.preset.drift is None:
            return known
        drifted = known * [self._drift("readout", qubit, bit) for bit in (0, 1)]
        return np.minimum(drifted, np.maximum(known, 0.5))

    def known_readout(self, qubit: int) -> Floats:
        source = self.preset.readout
        if source is None:
            return np.zeros(2)
        given = source.zero_to_one, source.one_to_zero
        chances = map(_given_or, given, self.device.readout[qubit].tolist())
        # Strength stops at a coin toss, past which more "noise" would be information again.
        return np.array([min(source.strength * own, max(own, 0.5)) for own in chances])

    def coupling_hz(self, a: int, b: int) -> float:
        return self._couplings.get((min(a, b), max(a, b)), 0.0)

    def detuning_hz(self, qubit: int, line: Sequence[int]) -> float:
        """What changes more slowly than a shot lasts is drawn once, and held for the whole run."""
        offset = 0.0
        if slow := self.preset.dephasing:
            # Offsets of this spread bring a Ramsey fringe to 1/e at T2*, beside T2's own decay.
            t1, t2 = self._lifetimes(qubit)
            t2_star = slow.t2_star * min(t2, 2 * t1)
            spread = sqrt(2 * (1 - slow.t2_star)) / (2 * pi * t2_star)
            offset += slow.strength * spread * _normal("dephasing", slow.seed, qubit)
        if idle := self.preset.neighbours:
            spread = idle.strength * sqrt(idle.excited * (1 - idle.excited))
            for edge, hz in self._couplings.items():
                if qubit in edge and sum(edge) - qubit not in line:
                    offset += spread * hz * _normal("neighbours", idle.seed, qubit, *edge)
        return offset

    def aer_model(self, line: tuple[int, ...]) -> "NoiseModel":
        from qkforecast.devices.aer_export import export_noise

        return export_noise(self, line)

    def _relaxation(self, qubits: tuple[int, ...], ticks: int) -> Floats:
        source = self.preset.relaxation
        if source is None:
            return IDENTITIES[4 ** len(qubits)]
        time = ticks * self.device.dt * source.strength
        channels = []
        for qubit in qubits:
            t1, t2 = self._lifetimes(qubit)
            t1, t2 = (
                t1 / self._drift("lifetimes", qubit, 0),
                t2 / self._drift("lifetimes", qubit, 1),
            )
            channels.append(relaxation_channel(time / t1, time / min(t2, 2 * t1)))
        return channels[0] if len(qubits) == 1 else side_by_side(*channels)

    def _relaxed_fidelity(self, qubits: tuple[int, ...], ticks: int) -> float:
        """The average fidelity that relaxation alone leaves, as calibrated."""
        time, size = ticks * self.device.dt if self.preset.relaxation else 0.0, 2 ** len(qubits)
        trace = prod(
            1 + 2 * exp(-time / min(t2, 2 * t1)) + exp(-time / t1)
            for t1, t2 in map(self._lifetimes, qubits)
        )
        return (trace / size + 1) / (size + 1)

    def _lifetimes(self, qubit: int) -> tuple[float, float]:
        source = self.preset.relaxation
        t1 = source.t1_us * 1e-6 if source and source.t1_us else self.device.t1.item(qubit)
        t2 = source.t2_us * 1e-6 if source and source.t2_us else self.device.t2.item(qubit)
        return t1, t2

    def _depolarising(self, qubits: tuple[int, ...], calibrated: float, ticks: int) -> Floats:
        """The part of a gate's average infidelity that relaxation does not already explain."""
        source, size = self.preset.depolarising, 2 ** len(qubits)
        if source is None:
            return IDENTITIES[size**2]
        error = _given_or(source.one_qubit if size == 2 else source.two_qubit, calibrated)
        if size == 4:
            error = self._in_a_layer(qubits, error)
        relaxed = self._relaxed_fidelity(qubits, ticks)
        weight = size * (error - 1 + relaxed) / max(size * relaxed - 1, 1e-12)
        weight *= source.strength * self._drift("gates", *sorted(qubits))
        return depolarising_channel(min(max(weight, 0.0), 1.0), len(qubits))

    def _in_a_layer(self, qubits: tuple[int, ...], listed: float) -> float:
        """A two-qubit gate's own error while all others run."""
        source = self.preset.simultaneous
        if source is None:
            return listed
        ratios = layered_ratios(self.device)
        ratio = ratios[min(qubits), max(qubits)] if ratios else source.ratio
        error = min(listed * (1 + source.strength * (ratio - 1)), DEAD_GATE_ERROR)
        # Its benchmark includes one-qubit gates, whose errors a circuit pays for each pulse.
        return error - 0.8 * PULSES_PER_CLIFFORD * self._pulse_faults[list(qubits)].sum()

    def _drift(self, quantity: str, *where: int) -> float:
        """An error rate now, over what was calibrated. It is as likely to halve as to double."""
        source = self.preset.drift
        if source is None:
            return 1.0
        spread = source.strength * getattr(source, quantity)
        return exp(min(spread, _MAX_SPREAD) * _normal(quantity, source.seed, *where))

    @cached_property
    def _pulse_faults(self) -> Floats:
        return pulse_faults(self.device)

    @cached_property
    def _couplings(self) -> dict[Link, float]:
        source = self.preset.coupling
        if source is None:
            return {}
        measured = couplings_hz(self.device, 1e3 * source.zz_khz)
        return {edge: source.strength * hz for edge, hz in measured.items()}


@cache
def _normal(*name: str | int) -> float:
    """A draw that belongs to its name, so that a qubit's is the same in every circuit."""
    return float(np.random.default_rng(derived_seed(*name)).normal())


def _overshoot(name: str, source: Overrotation) -> Complexes:
    """The unwanted share of a gate. One that takes any angle gets that of a quarter turn."""
    if name in ENTANGLERS and name not in _DRIVES:
        matrix = standard_gate(name, ENTANGLERS[name]).to_matrix()
        return fractional_matrix_power(matrix, source.fraction * source.strength)
    drive, angle = _DRIVES.get(name, (RXGate, pi / 2))
    return drive(angle * source.fraction * source.strength).to_matrix()


def _given_or(given: float | None, calibrated: float) -> float:
    return calibrated if given is None else given
