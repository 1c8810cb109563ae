"""What `rank_devices` returns."""

from typing import TYPE_CHECKING

import numpy as np

from qkforecast.report.inspection.display import Displayed, share
from qkforecast.report.page import Block, Findings, Plot, Section, Table
from qkforecast.studies.inspection.ranking import Ranking

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# qiskit-ibm-runtime says of this snapshot that its figures are typical of no real chip.
_ILLUSTRATIVE = "nighthawk"


class RankingReport(Ranking, Displayed):
    """Devices by the expected error of one circuit, best first."""

    page_name = "devices.html"

    @property
    def title(self) -> str:
        return f"Devices for {self.subject.name} on {self.subject.batch.num_qubits} qubits"

    def sections(self, *, figures: bool) -> list[Section]:
        blocks: list[Block] = [self._table()] if self.rows else ["No device can run this circuit."]
        if any(row["device"] == _ILLUSTRATIVE for row in self.rows):
            blocks.append(f"The snapshot named {_ILLUSTRATIVE} describes no real chip.")
        if figures and self.rows:
            blocks.append(Plot("devices", self._figure()))
        sections = [Section("Ranking", blocks)]
        if self.unusable:
            reasons = Findings([reason for _, reason in self.unusable])
            sections.append(Section("Cannot run it", [reasons]))
        return sections

    def _table(self) -> Table:
        unit = "kernel entry" if self.subject.pairs else "circuit"
        header = ["device", "family", "2q\ngates", "depth", "expected\nerror", "stock\nerror"]
        header += ["self-\nfidelity" if self.subject.pairs else "fidelity", "ms per\nshot"]
        rows = [
            [
                row["device"],
                row["family"],
                f"{row['two_qubit_gates']:,}",
                f"{row['depth']:,}",
                f"{row['expected_error']:.3f}",
                f"{row['stock']['error_budget']['total']:.3f}" if row["stock"] else "-",
                share(row["self_fidelity"]),
                f"{row['seconds_per_shot'] * 1e3:.2f}",
                *([f"{row['tolerance']:g}"] if row["tolerance"] else []),
            ]
            for row in self.rows
        ]
        caption = (
            f"One {unit} on each device's best qubits. The error is the expected faults per shot"
            f"{', plus the infidelity of loading' * bool(self.ranked[0].fits)}. The fidelity is "
            "simulated, and a shot includes the wait before the next. A snapshot is one day's "
            "calibration."
        )
        if self.rows[0]["tolerance"]:
            header.append("toler-\nance")
        return Table(header, rows, 2, caption)

    def _figure(self) -> "Figure":
        from qkforecast.report.style import PALETTE, new_figure, plain

        figure, axes = new_figure(height=1.2 + 0.24 * len(self.rows))
        parts = np.array([[*c.cost.budget, c.loader_error] for c in self.ranked])
        places, starts = np.arange(len(parts)), np.cumsum(parts, axis=1) - parts
        for index, name in enumerate(["gates", "idle", "readout", "loader"]):
            if index < 3 or self.ranked[0].tolerance:
                bars = {"left": starts[:, index], "color": PALETTE[index], "label": name}
                axes.barh(places, parts[:, index], **bars)
        axes.set_yticks(places, [plain(row["device"]) for row in self.rows])
        axes.set(xlabel="expected error", ylim=(len(places) - 0.4, -0.6))
        axes.grid(axis="y", visible=False)
        figure.legend(loc="outside upper right", ncols=4)
        return figure
