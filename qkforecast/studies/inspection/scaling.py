"""How a circuit's cost grows: with its qubits if it loads amplitudes, or else with its layers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from math import ceil, exp, log, log2, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qkforecast.backends.drawing import MAX_SHOTS
from qkforecast.circuits.loaders.choose import nominal_template
from qkforecast.circuits.loaders.patterns import default_gates, floor_gates
from qkforecast.circuits.loaders.tree import tree_template
from qkforecast.circuits.template import MAX_QUBITS, CircuitBatch, Loading
from qkforecast.devices.budget import ErrorBudget
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import Cost, circuit_cost, template_cost
from qkforecast.devices.device import DeviceLike, load_device
from qkforecast.devices.layout import NoLineError
from qkforecast.errors import InputError, require_integer
from qkforecast.progress import Stage
from qkforecast.report.sections import Block, Findings, Plot, Section, Table
from qkforecast.report.style import PALETTE, new_figure
from qkforecast.settings import takes_options
from qkforecast.studies.inspection.costing import chance_text
from qkforecast.studies.inspection.output import SavedReport
from qkforecast.studies.inspection.ranking import device_label, load_devices
from qkforecast.studies.inspection.spec import DEFAULT_DEVICE, ScalingSpec, ShapeSpec
from qkforecast.studies.inspection.stock import plain_gates, stock_cost
from qkforecast.studies.inspection.subject import CircuitLike, Subject, make_subject
from qkforecast.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

QUBITS = range(2, 11)
LAYERS = range(1, 11)
MEASURES = ("two_qubit_gates", "depth")
# Smaller circuits are mostly overhead, and would steepen the fit.
FIT_FROM_QUBITS = 4
_PROBE_QUBITS = 6
# By about this factor, each further qubit lengthens the compiling.
_STOCK_GROWTH = 2.2
# Two generations of Heron, Nighthawk and Eagle.
COMMON_DEVICES = ("boston", "kingston", "fez", "torino", "berlin", "brisbane")
_TITLES = {"two_qubit_gates": "two-qubit gates", "depth": "depth"}
_LINES = {
    "brick": ("brick loader (ours)", "o-", 0),
    "ours": ("ours", "o-", 0),
    "tree": ("exact tree", "^-", 2),
    "stock": ("stock Qiskit", "s--", 1),
    "floor": ("counting floor", ":", 6),
}


@takes_options(ShapeSpec, ScalingSpec)
def circuit_scaling(
    circuit: CircuitLike = "aerot",
    *,
    device: DeviceLike = DEFAULT_DEVICE,
    devices: DeviceLike | Sequence[DeviceLike] | None = None,
    **options: Any,
) -> "Scaling":
    """Gates and depth on `device` for 2 to 10 qubits, or else for 1 to 10 layers.

    Args:
        circuit, device: As for `inspect_circuit`.
        devices: Where to find the size at which the signal falls under the noise of `shots`
            shots. "all" is every snapshot. Default: `device` and six common ones.
    """
    limits = {name: options.pop(name) for name in ScalingSpec.model_fields if name in options}
    subject = make_subject(circuit, None, ShapeSpec.checked(options, "circuit_scaling"))
    return plan_scaling(subject, load_device(device), devices, **limits)()


def plan_scaling(
    subject: Subject,
    device: Device,
    devices: DeviceLike | Sequence[DeviceLike] | None = None,
    **options: object,
) -> Callable[[], "Scaling"]:
    """Refuse any mistake now, and return the function that does the work."""
    shots = require_integer("shots", ScalingSpec.checked(options, "scaling").shots, 1, MAX_SHOTS)
    if (resized := subject.by_qubits or subject.by_layers) is None:
        raise InputError(
            f"{subject.name} has one size only. Scaling needs a kernel that loads amplitudes, "
            "such as aerot or joint, or a circuit with layers that runs alone, such as qpinn."
        )
    device = replace(device, pinned=None)
    others = load_devices([device, *COMMON_DEVICES] if devices is None else devices)
    batch = cache(lambda size: resized(size).batch[[0, -1]])
    return partial(Scaling, subject, batch, device, others, shots)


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


class Scaling(SavedReport):
    """A circuit's gates and depth at each size, and the size at which devices lose its signal.

    Attributes:
        unit: "qubits" or "layers".
        rows: For each size, each method's gates and depth.
        growth: For each method and measure, the fitted factor per qubit or increase per layer.
        limits: One for each of `devices`, the largest first.
        stopped: Why the rows end early, if they do.
    """

    page_name = "scaling.html"

    def __init__(
        self,
        subject: Subject,
        batch: Callable[[int], CircuitBatch],
        device: Device,
        devices: Sequence[Device],
        shots: int,
    ) -> None:
        self.subject, self._batch, self.device, self.shots = subject, batch, device, shots
        self.by_layers = subject.by_qubits is None
        self.unit, sizes = ("layers", LAYERS) if self.by_layers else ("qubits", QUBITS)
        self.rows: list[dict[str, Any]] = []
        self.stopped = ""
        self.limits: list[Limit] = []
        weights = [size if self.by_layers else _STOCK_GROWTH**size for size in sizes]
        each_limit = weights[-1] if self.by_layers else _STOCK_GROWTH ** (_PROBE_QUBITS + 1)
        with Stage("Scaling", sum(weights) + each_limit * len(devices), counts=False) as stage:
            for size, weight in zip(sizes, weights, strict=True):
                try:
                    with stage.part(weight), Stage(counted(size, self.unit[:-1])):
                        self.rows.append({self.unit: size, **self._methods(size)})
                except NoLineError as error:
                    if not self.rows:
                        raise
                    self.stopped = str(error)
                    break
            stage.reach(sum(weights))
            for other in devices:
                with stage.part(each_limit), Stage(device_label(other)):
                    self.limits.append(self._limit(replace(other, pinned=None)))
        self.limits.sort(key=lambda limit: -(limit.size or 0))
        self.methods = [key for key in self.rows[0] if key != self.unit]
        self.growth = {m: {key: self._growth(m, key) for key in MEASURES} for m in self.methods}

    def _ours(self, device: Device, size: int) -> Cost:
        if self.by_layers:
            return circuit_cost(device, self._batch(size))
        loader = nominal_template(size, Loading())
        return template_cost(device, loader, plain_gates(self._batch(size)))

    def _methods(self, size: int) -> dict[str, dict[str, float]]:
        batch, ours = self._batch(size), self._ours(self.device, size)
        stock = stock_cost(self.device, batch, pairs=not self.by_layers)
        if self.by_layers:
            return {"ours": _values(ours), "stock": _values(stock)}
        tree = template_cost(self.device.pin(ours.qubits), tree_template(size), plain_gates(batch))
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
            return limit._replace(note=f"{device.short_name} keeps its signal at every size.")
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

    @property
    def title(self) -> str:
        return f"How {self.subject.name} grows with its {self.unit} on {device_label(self.device)}"

    def sections(self) -> list[Section]:
        blocks: list[Block] = [
            Findings(self._findings()),
            self._table(),
            Plot("scaling", self._figure),
        ]
        return [Section("Growth", blocks), self._limits()]

    def _findings(self) -> list[str]:
        gates, depth = (self._rate(self.methods[0], measure) for measure in MEASURES)
        if self.by_layers:
            findings = [f"The cost is linear in the layers: {gates} gates and {depth} depth each."]
        else:
            findings = [
                "Amplitude encoding takes O(2^n) gates and O(2^n) depth on n qubits. There are "
                "2^n amplitudes and a gate sets only a few, so no compiler avoids the exponential. "
                "Running gates side by side saves at most a factor of n in depth."
            ]
            if len(self.rows) > FIT_FROM_QUBITS - 1:
                findings.append(
                    f"Fitted from {FIT_FROM_QUBITS} qubits up, each further qubit multiplies our "
                    f"two-qubit gates by {gates[1:]} and our depth by {depth[1:]}."
                )
        return [*findings, *filter(None, [self.stopped])]

    def _rate(self, method: str, measure: str) -> str:
        rate = self.growth[method][measure]
        return "-" if rate is None else f"{rate:+.1f}" if self.by_layers else f"×{rate:.2f}"

    def _table(self) -> Table:
        columns = [(method, measure) for measure in MEASURES for method in self.methods]
        header = [f"{'depth' if key == 'depth' else 'gates'}\n{method}" for method, key in columns]
        rows = [
            [
                row[self.unit],
                *(f"{row[method][measure]:,}" for method, measure in columns),
                chance_text(row[self.methods[0]]["fault_free"]),
            ]
            for row in self.rows
        ]
        rows.append(["growth", *(self._rate(*column) for column in columns), ""])
        caption = "Two-qubit gates and depth of one circuit, and our chance of no fault."
        if not self.by_layers:
            caption = (
                "Two-qubit gates and depth of one kernel entry, and the brick's chance of no "
                "fault. Brick is our default loader, tree our exact one, and stock is Qiskit at "
                "level 3 on Lorenz-63 windows. The floor has as many angles as a window has "
                "freedoms; its depth counts two-qubit layers only."
            )
        return Table([self.unit, *header, "no\nfault"], rows, caption=caption)

    def _limits(self) -> Section:
        rows = [
            [limit.device, limit.family, f"{limit.size:,}" + ("*" if limit.extrapolated else " ")]
            for limit in self.limits
            if limit.size is not None
        ]
        signal = "⟨Z⟩" if self.by_layers else "the self-fidelity above a random outcome's"
        caption = (
            f"The first size at which the signal, {signal}, is below its standard error at "
            f"{self.shots:,} shots. The signal is the error budget's, which errs low."
        )
        if any(limit.extrapolated for limit in self.limits):
            caption += " A * is extrapolated from the largest size compiled."
        blocks: list[Block] = [Table(["device", "family", self.unit], rows, 2, caption)]
        blocks += [limit.note for limit in self.limits if limit.note]
        return Section("Where the signal falls under the shot noise", blocks)

    def _figure(self) -> "Figure":
        figure, panels = new_figure(1, 2, height=3.6)
        sizes = [row[self.unit] for row in self.rows]
        per = "circuit" if self.by_layers else "kernel entry"
        for axes, measure in zip(panels, MEASURES, strict=True):
            for method in self.methods:
                name, form, colour = _LINES[method]
                values = [row[method][measure] for row in self.rows]
                label = f"{name}, {self._rate(method, measure)}"
                axes.plot(sizes, values, form, color=PALETTE[colour], label=label)
            axes.set(title=f"{_TITLES[measure]} per {per}".capitalize(), xticks=sizes)
            axes.set(xlabel=self.unit, yscale="linear" if self.by_layers else "log")
            axes.legend(
                title=f"growth per {self.unit[:-1]}",
                loc="upper left",
                alignment="left",
                fontsize=8.5,
            )
        return figure


def _values(cost: Cost) -> dict[str, float]:
    return {
        "two_qubit_gates": cost.two_qubit_gates,
        "depth": cost.depth,
        "two_qubit_depth": cost.two_qubit_depth,
        "fault_free": cost.budget.fidelity,
    }
