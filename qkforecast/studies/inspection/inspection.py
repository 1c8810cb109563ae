"""One circuit on one device, beside stock Qiskit: `inspect_circuit` and what it returns."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import Cost
from qkforecast.devices.device import DeviceLike, load_device
from qkforecast.progress import Stage
from qkforecast.report.sections import Block, Plot, Section, Table
from qkforecast.report.text import as_text
from qkforecast.settings import takes_options
from qkforecast.studies.inspection import circuits
from qkforecast.studies.inspection.chip import chip_figure, chip_text
from qkforecast.studies.inspection.costing import Costing, chance_text
from qkforecast.studies.inspection.output import SavedReport
from qkforecast.studies.inspection.prospects import Prospects
from qkforecast.studies.inspection.ranking import device_label
from qkforecast.studies.inspection.spec import DEFAULT_DEVICE, InspectSpec
from qkforecast.studies.inspection.subject import CircuitLike, Subject, make_subject
from qkforecast.studies.inspection.tolerance import loader_section
from qkforecast.wording import counted

_TEXT_LAYERS = 16
_FIGURE_LAYERS = 96
_DRAWN_WIRES = 12


@takes_options(InspectSpec)
def inspect_circuit(
    circuit: CircuitLike = "aerot",
    windows: ArrayLike | None = None,
    *,
    device: DeviceLike = DEFAULT_DEVICE,
    pairs: bool | None = None,
    **options: object,
) -> "Inspection":
    """What a circuit costs on a device and why, beside stock Qiskit.

    Args:
        circuit: A quantum model in any form that `compare` takes, a `QPINN`, a `TimeAnsatz`, or
            a Qiskit circuit without parameters.
        windows: (windows, samples) or (windows, channels, samples). Default: those of `data`.
        device: A preset, a snapshot's name, a TOML file, or a Qiskit back end or target.
        pairs: Cost a kernel entry, or one circuit alone. Default: whichever the model runs.
    """
    return Inspection(*plan_inspection(circuit, windows, device=device, pairs=pairs, **options))


def plan_inspection(
    circuit: CircuitLike,
    windows: ArrayLike | None = None,
    *,
    device: DeviceLike = DEFAULT_DEVICE,
    pairs: bool | None = None,
    **options: object,
) -> tuple[Subject, Device, float | str | None]:
    """The arguments of an `Inspection`. Nothing is fitted or compiled yet."""
    spec = InspectSpec.checked(options, "inspect")
    chip = load_device(device).pin(spec.pin)
    return make_subject(circuit, windows, spec, pairs, len(spec.pin or ())), chip, spec.tolerance


class Inspection(Costing, SavedReport):
    """A circuit's cost on a device beside stock Qiskit's, as `cost` and `stock`."""

    page_name = "inspect.html"
    companion_names = ("logical.txt", "native.txt")

    @property
    def title(self) -> str:
        family = f" ({self.device.family})" if self.device.family else ""
        qubits = counted(self.qubits, "qubit")
        return f"{self.subject.name} on {qubits} of {device_label(self.device)}{family}"

    def sections(self) -> list[Section]:
        loader = [loader_section(self, self.fits)] if self.fits else []
        kernel = [self.prospects.section()] if self.prospects else []
        return [self._summary(), *kernel, *loader, self._qubits(), self._drawings()]

    @cached_property
    def prospects(self) -> Prospects | None:
        """Whether the kernel can work. None without a kernel, or without three windows."""
        model, sample = self.subject.kernel_model, self.subject.sample_data
        if model is None or sample is None or len(sample.windows) < 3:
            return None
        signal = self.self_fidelity if self.subject.pairs else None
        # A circuit that runs alone is half of a pair's.
        budget = self.cost.budget.fidelity ** (1 if self.subject.pairs else 2)
        with Stage("Judging the kernel"):
            return Prospects(self.subject, model, sample, signal or budget)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"kernel": self.prospects and self.prospects.to_dict()}

    def summary(self) -> str:
        """The table of costs alone, as text."""
        return as_text(self.title, [self._summary()])

    def drawings(self) -> dict[str, str]:
        """The whole logical and native circuit as text."""
        return {
            "logical": circuits.circuit_text(circuits.logical_circuit(self)),
            "native": circuits.circuit_text(circuits.native_circuit(self.cost)),
        }

    def _companions(self) -> list[str]:
        return list(self.drawings().values())

    def _summary(self) -> Section:
        if self.subject.pairs:
            what = "One kernel entry: U(y), a barrier, then U(x)†"
            if self.approximates or (self.fits and len(self.fits.windows_by_gates) > 1):
                what += ", for the windows that take most gates"
        else:
            what = "One circuit, run and measured"
        loading = " with StatePreparation" if self.loads else ""
        blocks: list[Block] = [
            f"{what}. For {self.subject.rows}. Stock is Qiskit at optimisation level 3"
            f"{loading}, on the qubits that it picks.",
            Table(["", "ours", "stock"], self._cost_rows()),
        ]
        if self.self_fidelity is None:
            expected = (
                f"at least about {chance_text(self.cost.budget.fidelity)}, from the budget alone: "
                "a circuit this wide is costed and not simulated"
            )
        else:
            expected = f"{chance_text(self.self_fidelity)}, simulated under the calibration's noise"
            if len(self.batch) > 1:
                expected += " and averaged over a sample of the windows"
        name = "self-fidelity" if self.subject.pairs else "fidelity to the ideal distribution"
        blocks.append(
            f"The expected {name} is {expected}. The chance of no fault errs low, because some "
            "faults are harmless."
        )
        if self.approximates:
            moved = "a kernel entry" if self.subject.pairs else "an outcome's chance"
            blocks.append(
                "Plain gates stand in for part of this circuit, as a product formula does for an "
                "evolution, and stock Qiskit is given the same ones. The worst computed infidelity "
                f"is {self.cost.approximation_infidelity:.1e}. The tolerance of "
                f"{self.batch.tolerance:g} keeps {moved} within "
                f"{self.batch.approximation_bound:.2g} of the exact one, before noise."
            )
        if self.device.estimated:
            blocks.append(
                f"The calibration lacks {', '.join(self.device.estimated)} in places. A gap is "
                "filled from the rest of the chip, or counts as no error where nothing is known."
            )
        return Section("Cost", blocks)

    def _cost_rows(self) -> list[list[str]]:
        def row(label: str, value: Callable[[Cost], float], form: str = ",") -> list[str]:
            return [label, *(format(value(cost), form) for cost in (self.cost, self.stock))]

        names = sorted({*self.cost.gate_counts, *self.stock.gate_counts})
        loading = [["· loading alone", f"{self.loading_depth:,}", "-"]] if self.loads else []
        return [
            row("two-qubit gates", lambda cost: cost.two_qubit_gates),
            *(
                [f"· {stage}", f"{gates:,}", f"{self.stock_stages[stage]:,}"]
                for stage, gates in self.cost.stages.items()
            ),
            row("depth", lambda cost: cost.depth),
            *loading,
            row("two-qubit depth", lambda cost: cost.two_qubit_depth),
            row("instructions", lambda cost: sum(cost.gate_counts.values())),
            *(
                [f"· {name}", *(f"{c.gate_counts.get(name, 0):,}" for c in (self.cost, self.stock))]
                for name in names
            ),
            row("duration (µs)", lambda cost: cost.duration * 1e6, ",.2f"),
            row("expected faults per shot", lambda cost: cost.budget.total, ",.3f"),
            row("· gates", lambda cost: cost.budget.gates, ",.3f"),
            row("· idle", lambda cost: cost.budget.idle, ",.3f"),
            row("· readout", lambda cost: cost.budget.readout, ",.3f"),
            [
                "chance of no fault",
                *(chance_text(c.budget.fidelity) for c in (self.cost, self.stock)),
            ],
        ]

    def _qubits(self) -> Section:
        device, line = self.device, self.cost.qubits
        steps = (step for part in self.cost.schedule for step in part if len(step.places) == 2)
        errors = {
            (line[a], line[b]): f"{device.coupler(line[a], line[b]).error:.2%}"
            for a, b in sorted({tuple(sorted(step.places)) for step in steps})
        }
        links = [errors.pop(pair, "-") for pair in pairwise(line)]
        others = ", ".join(f"{a}–{b} {error}" for (a, b), error in errors.items())
        rows = [
            [
                qubit,
                *(f"{time[qubit] * 1e6:,.0f}" for time in (device.t1, device.t2)),
                f"{device.sx_error[qubit]:.3%}",
                *(f"{chance:.2%}" for chance in device.readout[qubit]),
                link,
            ]
            for qubit, link in zip(line, [*links, "-"], strict=True)
        ]
        header = ["qubit", "T1 (µs)", "T2 (µs)", "sx error", "0 read as 1", "1 read as 0"]
        tiles = self.tiling.lines if len(self.tiling.lines) > 1 else ()
        drawing = chip_text(device, line, tiles)
        key = "o is a tile's qubit and x an unusable one" if tiles else "x is an unusable qubit"
        how = "pinned" if device.pinned else "chosen for the least expected error"
        blocks: list[Block] = [
            f"Ours, {how}: {', '.join(map(str, line))}. "
            f"Stock: {', '.join(map(str, self.stock.qubits))}.",
            Table([*header, "gate to next"], rows),
            *([f"Its other gates: {others}."] if others else []),
            self._tiles(),
            Plot(
                "inspect-chip",
                lambda: chip_figure(device, line, self.stock.qubits, tiles),
                text=f"On the chip, where {key}:\n{drawing}" if drawing else "",
            ),
        ]
        return Section("Qubits", blocks)

    def _tiles(self) -> str:
        if (count := len(self.tiling.lines)) == 1:
            reason = "Its qubits are pinned" if self.device.pinned else "No second one fits"
            return f"{reason}, so the circuit runs on one tile."
        return (
            f"{count} tiles fit side by side, with idle qubits between them. Their gain is "
            f"{self.tiling.gain:.1f}: a shot of all is worth that many on the best qubits, if "
            "they do not disturb each other, which has not been measured on hardware."
        )

    def _drawings(self) -> Section:
        logical = "The logical circuit U(x)" if self.subject.pairs else "The logical circuit"
        native = "The native gates before the measurement"
        costs = {"ours": self.cost, "stock Qiskit": self.stock}
        blocks = [
            _circuit_plot("logical", logical, circuits.logical_circuit(self)),
            _circuit_plot("native", native, circuits.native_circuit(self.cost)),
            Plot(
                "inspect-timeline",
                lambda: circuits.timeline_figure(self.device, costs),
                "When each gate runs. White is idle.",
            ),
        ]
        return Section("Circuits", blocks)


def _circuit_plot(name: str, caption: str, circuit: QuantumCircuit) -> Plot:
    if circuit.num_qubits > _DRAWN_WIRES:
        caption += f", on its first {_DRAWN_WIRES} of {circuit.num_qubits} qubits"
        circuit = circuits.first_wires(circuit, _DRAWN_WIRES)
    is_whole = len(circuits.opening(circuit, _FIGURE_LAYERS)) == len(circuit)
    text = f"{caption}:\n{circuits.circuit_text(circuit, _TEXT_LAYERS)}"
    if "»" in text:
        text += "\nIt goes on after »: --draw or drawings() gives all of it."
    return Plot(
        f"inspect-{name}",
        lambda: circuits.circuit_figure(circuit, _FIGURE_LAYERS),
        f"{caption}." if is_whole else f"{caption}: its first {_FIGURE_LAYERS} layers.",
        text,
    )
