"""What a compiled circuit is expected to lose on a device, from the calibration alone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.devices.calibration import Device
from qkforecast.devices.steps import Step


class ErrorBudget(NamedTuple):
    """The expected number of faults in one shot, by source."""

    gates: float
    idle: float
    readout: float

    @property
    def total(self) -> float:
        return self.gates + self.idle + self.readout

    @property
    def fidelity(self) -> float:
        """The chance of a shot without a fault. Some faults are harmless, so it errs low."""
        return float(np.exp(-self.total))


def gate_faults(error: Floats | float, qubits: int) -> Floats:
    """Faults per gate. Calibrations give the average infidelity, which is d/(d+1) of that."""
    return -np.log1p(-np.minimum(np.multiply(error, 1 + 0.5**qubits), 0.999))


def idle_faults_per_tick(device: Device) -> Floats:
    return device.dt * (0.25 / device.t1 + 0.5 / device.t2)


def readout_faults(device: Device) -> Floats:
    return -np.log1p(-np.minimum(device.readout.mean(axis=1), 0.999))


class Usage(NamedTuple):
    """How hard a circuit works each place on its line, and each link between neighbours."""

    pulses: Floats
    idle_ticks: Floats
    link_gates: Floats

    @classmethod
    def of(cls, steps: Sequence[Step], size: int) -> "Usage":
        pulses, idle, links = [0] * size, [0] * size, [0] * (size - 1)
        for step in steps:
            place = min(step.places)
            if len(step.places) == 2:
                links[place] += 1
            elif step.name == "delay":
                idle[place] += step.ticks if pulses[place] else 0  # |0> does not decay
            elif step.column is None:
                pulses[place] += 1
        return cls(*(np.array(counts, dtype=float) for counts in (pulses, idle, links)))


def error_budget(steps: Sequence[Step], device: Device, line: Sequence[int]) -> ErrorBudget:
    usage, qubits = Usage.of(steps, len(line)), list(line)
    link_errors = np.array([device.coupler(a, b).error for a, b in pairwise(line)])
    return ErrorBudget(
        gates=float(
            usage.pulses @ gate_faults(device.sx_error[qubits], 1)
            + usage.link_gates @ gate_faults(link_errors, 2)
        ),
        idle=float(usage.idle_ticks @ idle_faults_per_tick(device)[qubits]),
        readout=float(readout_faults(device)[qubits].sum()),
    )
