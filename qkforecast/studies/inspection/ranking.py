"""Devices in order of what the whole chip gives of one circuit in a QPU second."""

from collections.abc import Sequence
from math import exp
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.devices.calibration import Device
from qkforecast.devices.device import FRACTIONAL, DeviceLike, load_device
from qkforecast.devices.layout import NoLineError
from qkforecast.devices.snapshots import snapshot_names
from qkforecast.devices.tiles import pack_together
from qkforecast.errors import InputError
from qkforecast.progress import Stage, track
from qkforecast.report.sections import Block, Findings, Plot, Section, Table
from qkforecast.report.style import GREY, PALETTE, new_figure, plain
from qkforecast.settings import takes_options
from qkforecast.studies.inspection.costing import Costing, chance_text, cost_values
from qkforecast.studies.inspection.output import SavedReport
from qkforecast.studies.inspection.spec import RankSpec
from qkforecast.studies.inspection.subject import CircuitLike, Subject, make_subject
from qkforecast.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Beyond this, transpiling for every device would take most of a minute.
MAX_STOCK_QUBITS = 7
# qiskit-ibm-runtime says of this snapshot that its figures are typical of no real chip.
_ILLUSTRATIVE = "nighthawk"


@takes_options(RankSpec)
def rank_devices(
    circuit: CircuitLike = "aerot",
    windows: ArrayLike | None = None,
    *,
    devices: DeviceLike | Sequence[DeviceLike] = "all",
    pairs: bool | None = None,
    **options: object,
) -> "Ranking":
    """Devices by what the whole chip gives of a circuit in a QPU second.

    By default they are every Heron, Nighthawk and Eagle snapshot. The other arguments are those of
    `inspect_circuit`.
    """
    spec = RankSpec.checked(options, "devices")
    subject = make_subject(circuit, windows, spec, pairs)
    return Ranking(subject, load_devices(devices), spec.tolerance)


class Unusable(NamedTuple):
    device: Device
    reason: str


def load_devices(devices: DeviceLike | Sequence[DeviceLike]) -> list[Device]:
    """Each device once. "all" stands for every Heron, Nighthawk and Eagle snapshot."""
    names = devices if isinstance(devices, list | tuple) else [devices]
    if not names:
        raise InputError('devices is empty; name at least one, or give "all".')
    every = [each for name in names for each in (snapshot_names() if name == "all" else [name])]
    with Stage():
        loaded = map(load_device, track(every, "Reading calibrations"))
        return list({(device.name, device.digest): device for device in loaded}.values())


def device_label(device: Device) -> str:
    """The name that --device takes."""
    return device.short_name + (FRACTIONAL if device.rzz_is_bounded else "")


class Ranking(SavedReport):
    """Devices by the clean shots of one circuit that a QPU second is worth, best first.

    Attributes:
        ranked: One costing for each device that can run the circuit, best first.
        unusable: The other devices.
    """

    page_name = "devices.html"

    def __init__(
        self,
        subject: Subject,
        devices: Sequence[Device],
        tolerance: float | str | None = None,
    ) -> None:
        self.subject = subject
        self.with_stock = subject.batch.num_qubits <= MAX_STOCK_QUBITS
        self.unusable: list[Unusable] = []
        costings: list[Costing] = []
        with Stage(total=8) as stage:
            with stage.part():
                for device in track(devices, "Costing devices"):
                    try:
                        costings.append(Costing(subject, device, tolerance))
                    except NoLineError as error:
                        self.unusable.append(Unusable(device, str(error)))
            with stage.part(6):
                pack_together([(costing.device, costing.shown) for costing in costings])
            with stage.part():
                done = [(one, self._row(one)) for one in track(costings, "Scoring devices")]
        done.sort(key=lambda item: -item[1]["clean_shots_per_second"])
        self.ranked = [costing for costing, _ in done]
        self.rows = [{"rank": rank, **row} for rank, (_, row) in enumerate(done, 1)]

    def _row(self, costing: Costing) -> dict[str, Any]:
        device, error = costing.device, costing.cost.budget.total + costing.loader_error
        # A corrected value's variance falls with the shots and with the square of the signal.
        worth = costing.tiling.gain * exp(-2 * error)
        return {
            "device": device_label(device),
            "family": device.family,
            "clean_shots_per_second": worth / costing.seconds_per_shot,
            **costing.tile_values(),
            "expected_error": error,
            **cost_values(costing.cost),
            "self_fidelity": costing.self_fidelity,
            "seconds_per_shot": costing.seconds_per_shot,
            "tolerance": costing.tolerance,
            **costing.approximation(),
            "stock": cost_values(costing.stock) if self.with_stock else None,
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "circuit": self.subject.name,
            "qubits": self.subject.batch.num_qubits,
            "results": self.rows,
            "unusable": [
                {"device": device_label(device), "family": device.family, "reason": reason}
                for device, reason in self.unusable
            ],
        }

    @property
    def title(self) -> str:
        qubits = counted(self.subject.batch.num_qubits, "qubit")
        return f"Devices for {self.subject.name} on {qubits}"

    def sections(self) -> list[Section]:
        blocks: list[Block] = [self._table()] if self.rows else ["No device can run this circuit."]
        if any(row["device"] == _ILLUSTRATIVE for row in self.rows):
            blocks.append(f"The snapshot named {_ILLUSTRATIVE} describes no real chip.")
        if self.rows:
            blocks.append(Plot("devices", self._figure))
        sections = [Section("Ranking", blocks)]
        if self.unusable:
            reasons = Findings([reason for _, reason in self.unusable])
            sections.append(Section("Cannot run it", [reasons]))
        return sections

    def _table(self) -> Table:
        unit = "kernel entry" if self.subject.pairs else "circuit"
        header = ["device", "clean\nshots/s", "tiles", "gain", "ms per\nshot", "2q\ngates"]
        header += ["error", "stock\nerror", "self-\nfidelity" if self.subject.pairs else "fidelity"]
        rows = [
            [
                row["device"],
                f"{row['clean_shots_per_second']:,.0f}",
                row["tiles"],
                f"{row['gain']:.1f}",
                f"{row['seconds_per_shot'] * 1e3:.2f}",
                f"{row['two_qubit_gates']:,}",
                f"{row['expected_error']:.3f}",
                f"{row['stock']['error_budget']['total']:.3f}" if row["stock"] else "-",
                chance_text(row["self_fidelity"]),
                *([f"{row['tolerance']:g}"] if row["tolerance"] else []),
            ]
            for row in self.rows
        ]
        loading = ", plus the infidelity of loading" if self.ranked[0].fits else ""
        caption = (
            "A QPU second on all tiles is worth so many clean shots, on one tile without faults. "
            f"The error is that of one {unit} on the best qubits: the expected faults per shot"
            f"{loading}. The fidelity is simulated, and a shot includes the wait before the next. "
            "A snapshot is one day's calibration."
        )
        if self.rows[0]["tolerance"]:
            header.append("toler-\nance")
        return Table(header, rows, caption=caption)

    def _figure(self) -> "Figure":
        figure, (worth, axes) = new_figure(1, 2, height=1.4 + 0.24 * len(self.rows), sharey=True)
        parts = np.array([[*c.cost.budget, c.loader_error] for c in self.ranked])
        places, starts = np.arange(len(parts)), np.cumsum(parts, axis=1) - parts
        for index, name in enumerate(["gates", "idle", "readout", "loader"]):
            if index < 3 or self.ranked[0].fits:
                bars = {"left": starts[:, index], "color": PALETTE[index], "label": name}
                axes.barh(places, parts[:, index], **bars)
        worth.barh(places, [row["clean_shots_per_second"] for row in self.rows], color=GREY)
        worth.set(xlabel="clean shots in a QPU second, on all tiles")
        worth.xaxis.set_major_formatter("{x:,.0f}")
        worth.locator_params(axis="x", nbins=5)
        worth.grid(axis="y", visible=False)
        worth.set_yticks(places, [plain(row["device"]) for row in self.rows])
        axes.set(xlabel="expected error on the best qubits", ylim=(len(places) - 0.4, -0.6))
        axes.grid(axis="y", visible=False)
        figure.legend(loc="outside upper right", ncols=4)
        return figure
