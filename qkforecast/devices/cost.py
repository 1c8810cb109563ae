"""What a circuit costs on a device."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from qkforecast.circuits.template import CX, CircuitBatch, Template
from qkforecast.devices.budget import ErrorBudget, error_budget
from qkforecast.devices.calibration import Device
from qkforecast.devices.compiler import compile_batch
from qkforecast.devices.native import Role
from qkforecast.devices.routing import route
from qkforecast.devices.steps import Part, timed


@dataclass(frozen=True)
class Cost:
    """The cost of the deepest circuit in a batch. Delays and barriers count as no gate or depth.

    Attributes:
        stages: Two-qubit gates by their purpose: loading, rotations and routing.
        duration: Seconds, the measurement included.
    """

    qubits: tuple[int, ...]
    gate_counts: dict[str, int]
    two_qubit_gates: int
    depth: int
    two_qubit_depth: int
    stages: dict[str, int]
    duration: float
    budget: ErrorBudget


def pair_cost(device: Device, batch: CircuitBatch, folds: int = 1) -> Cost:
    """The cost of one kernel entry: U(y), then U(x)†."""
    return _cost(device, batch, (Role.KET, Role.BRA), folds)


def circuit_cost(device: Device, batch: CircuitBatch, folds: int = 1) -> Cost:
    """The cost of running and measuring one circuit."""
    return _cost(device, batch, (Role.WHOLE,), folds)


def _cost(device: Device, batch: CircuitBatch, roles: Sequence[Role], folds: int) -> Cost:
    parts = [
        max(compile_batch(batch, device, role, folds), key=lambda part: part.angles.shape[1])
        for role in roles
    ]
    line = parts[0].line
    steps = [step for part in parts for step in part.steps]
    two_qubit_gates = sum(len(step.places) == 2 for step in steps)
    own, routed = (
        folds * len(parts) * _two_qubit_gates(template)
        for template in (batch.template, route(batch.template).template)
    )
    ticks = sum(timed(part.steps, len(line))[1] for part in parts)
    return Cost(
        qubits=line,
        gate_counts={**Counter(s.name for s in steps if s.name != "delay"), "measure": len(line)},
        two_qubit_gates=two_qubit_gates,
        depth=sum(_depth(part, 1) for part in parts) + 1,
        two_qubit_depth=sum(_depth(part, 2) for part in parts),
        stages={
            "loading": two_qubit_gates - routed,
            "rotations": min(own, routed),
            "routing": max(routed - own, 0),
        },
        duration=float(ticks + device.measure_ticks[list(line)].max()) * device.dt,
        budget=error_budget(steps, device, line),
    )


def _two_qubit_gates(template: Template) -> int:
    return int((template.gates[:, 0] >= CX).sum())


def _depth(part: Part, min_qubits: int) -> int:
    counted = [s for s in part.steps if s.name != "delay" and len(s.places) >= min_qubits]
    return timed([step._replace(ticks=1) for step in counted], len(part.line))[1]
