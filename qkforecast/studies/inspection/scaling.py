"""How a circuit's cost grows: with its qubits if it loads amplitudes, or else with its layers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import ceil, exp, log, log2, sqrt
from typing import Any, NamedTuple

import numpy as np

from qkforecast.arrays import Progress
from qkforecast.backends.drawing import MAX_SHOTS
from qkforecast.circuits.loaders.choose import nominal_template
from qkforecast.circuits.loaders.patterns import default_gates, floor_gates
from qkforecast.circuits.loaders.tree import tree_template
from qkforecast.circuits.template import MAX_QUBITS, CircuitBatch, Loading
from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.devices.budget import ErrorBudget
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import Cost, circuit_cost, template_cost
from qkforecast.devices.layout import NoLineError
from qkforecast.errors import InputError, require_integer
from qkforecast.studies.inspection.ranking import device_label
from qkforecast.studies.inspection.stock import stock_cost
from qkforecast.studies.inspection.subject import Subject, make_subject

QUBITS = range(2, 11)
LAYERS = range(1, 11)
MEASURES = ("two_qubit_gates", "depth")
# Smaller circuits are mostly overhead, and would steepen the fit.
FIT_FROM_QUBITS = 4
_PROBE_QUBITS = 6


class Limit(NamedTuple):
    """The first size at which a device's signal is under the shot noise.

    Attributes:
        size: None where the device runs out of qubits first, or never loses the signal.
        extrapolated: Whether `size` lies beyond those that were compiled.
        note: Why there is no size.
    """

    device: str
    family: str
    size: int | None
    extrapolated: bool = False
    note: str = ""


class Scaling:
    """
    Attributes:
        unit: "qubits" or "layers".
        rows: For each size, each method's gates and depth.
        growth: For each method and measure, the fitted factor per qubit or increase per layer.
        limits: One for each of `devices`, the largest first.
        stopped: Why the rows end early, if they do.
    """

    def __init__(
        self,
        subject: Subject,
        device: Device,
        devices: Sequence[Device],
        shots: int = 1024,
        progress: Progress | None = None,
    ) -> None:
        family = subject.family
        self.by_layers = isinstance(family, TimeAnsatz)
        if family is None or (subject.batch.amplitudes is None and not self.by_layers):
            raise InputError(
                f"{subject.name} has one size only. Scaling needs qpinn, or a feature map that "
                "loads amplitudes, such as aerot or joint."
            )
        self.subject, self.device = subject, replace(device, pinned=None)
        self.shots = require_integer("shots", shots, 1, MAX_SHOTS)
        self.unit, sizes = ("layers", LAYERS) if self.by_layers else ("qubits", QUBITS)

        @cache
        def batch(size: int) -> CircuitBatch:
            options: dict[str, Any] = {self.unit: size}
            return make_subject(family, **options).batch[[0, -1]]

        self._batch = batch
        total = len(sizes) + len(devices)
        self.rows: list[dict[str, Any]] = []
        self.stopped = ""
        for size in sizes:
            try:
                self.rows.append({self.unit: size, **self._methods(size)})
            except NoLineError as error:
                if not self.rows:
                    raise
                self.stopped = str(error)
                break
            if progress:
                progress(len(self.rows), total)
        self.methods = [key for key in self.rows[0] if key != self.unit]
        self.growth = {m: {key: self._growth(m, key) for key in MEASURES} for m in self.methods}
        self.limits = []
        for done, other in enumerate(devices, len(sizes) + 1):
            self.limits.append(self._limit(replace(other, pinned=None)))
            if progress:
                progress(done, total)
        self.limits.sort(key=lambda limit: -(limit.size or 0))

    def _ours(self, device: Device, size: int) -> Cost:
        if self.by_layers:
            return circuit_cost(device, self._batch(size))
        return template_cost(device, nominal_template(size, Loading()), self._batch(size).template)

    def _methods(self, size: int) -> dict[str, dict[str, float]]:
        batch, ours = self._batch(size), self._ours(self.device, size)
        stock = stock_cost(self.device, batch, pairs=not self.by_layers)
        if self.by_layers:
            return {"ours": _values(ours), "stock": _values(stock)}
        tree = template_cost(self.device.pin(ours.qubits), tree_template(size), batch.template)
        # However they are arranged, at most size // 2 gates run at once.
        fewest = floor_gates(size)
        floor: dict[str, float] = {
            "two_qubit_gates": 2 * fewest,
            "depth": 2 * ceil(fewest / (size // 2)),
        }
        return {
            "brick": _values(ours),
            "tree": _values(tree),
            "stock": _values(stock),
            "floor": floor,
        }

    def _growth(self, method: str, measure: str) -> float | None:
        rows = [r for r in self.rows if self.by_layers or r[self.unit] >= FIT_FROM_QUBITS]
        sizes, values = [r[self.unit] for r in rows], [r[method][measure] for r in rows]
        if len(rows) < 2 or (min(values) == 0 and not self.by_layers):
            return None
        if self.by_layers:
            return float(np.polyfit(sizes, values, 1)[0])
        return exp(np.polyfit(sizes, np.log(values), 1)[0])

    def noise_floor(self, size: int) -> float:
        """The fault-free share of shots at which the signal equals its own standard error."""
        if self.by_layers:
            return 1 / sqrt(self.shots)  # of ⟨Z⟩ near 0
        # Faulty shots read all zeros by chance, so p = mixed + signal, and
        # signal² = p (1 - p) / shots is a quadratic.
        mixed, shots = 0.5**size, self.shots
        slope = 1 - 2 * mixed
        root = sqrt(slope**2 + 4 * (shots + 1) * mixed * (1 - mixed))
        return (slope + root) / (2 * (shots + 1)) / (1 - mixed)

    def _limit(self, device: Device) -> Limit:
        limit = Limit(device_label(device), device.family, None)
        try:
            size = (
                self._drowning_layers(device) if self.by_layers else self._drowning_qubits(device)
            )
        except NoLineError as error:
            return limit._replace(note=str(error))
        if size is None:
            return limit._replace(note=f"{device.name} keeps its signal at every size.")
        return limit._replace(
            size=size, extrapolated=size > (LAYERS if self.by_layers else QUBITS)[-1]
        )

    def _drowning_layers(self, device: Device) -> int | None:
        last = self._ours(device, LAYERS[-1])
        faults, allowed = last.budget.total, -log(self.noise_floor(LAYERS[-1]))
        if faults > allowed:
            return next(n for n in LAYERS if self._ours(device, n).budget.total > allowed)
        # The last line is kept, so that the difference is one layer's and not a change of qubits.
        per_layer = faults - self._ours(device.pin(last.qubits), LAYERS[-2]).budget.total
        return LAYERS[-1] + 1 + int((allowed - faults) / per_layer) if per_layer > 0 else None

    def _drowning_qubits(self, device: Device) -> int | None:
        @cache
        def budget(size: int) -> ErrorBudget | None:
            try:
                return self._ours(device, size).budget
            except NoLineError:
                return None

        def drowned(size: int) -> bool:
            """Whether the signal is lost, or the device has no line so long."""
            known = min(size, QUBITS[-1])
            if (faults := budget(known)) is None:
                return True
            # Past the compiled sizes, the faults are taken to grow as the gates do.
            growth = default_gates(size) / default_gates(known)
            total = faults.readout + (faults.gates + faults.idle) * growth
            return total > -log(self.noise_floor(size))

        # Large circuits are slow to compile, so the walk starts where a small one points.
        size = _PROBE_QUBITS
        if probe := budget(size):
            doublings = log2(log(self.shots + 1) / max(probe.total, 1e-9))
            size = int(np.clip(size + doublings, QUBITS[0], QUBITS[-1]))
        while size > QUBITS[0] and drowned(size):
            size -= 1
        while not drowned(size):
            if size == MAX_QUBITS:
                return None
            size += 1
        if budget(min(size, QUBITS[-1])) is None:
            self._ours(device, size)  # Raises, and says why there is no line.
        return size

    def to_dict(self) -> dict[str, Any]:
        return {
            "scaling": self.rows,
            "growth": self.growth,
            "shots": self.shots,
            "limits": [limit._asdict() for limit in self.limits],
        }


def _values(cost: Cost) -> dict[str, float]:
    return {
        "two_qubit_gates": cost.two_qubit_gates,
        "depth": cost.depth,
        "two_qubit_depth": cost.two_qubit_depth,
        "fault_free": cost.budget.fidelity,
    }
