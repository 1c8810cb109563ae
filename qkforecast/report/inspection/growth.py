"""What `circuit_scaling` returns."""

from typing import TYPE_CHECKING

from qkforecast.report.inspection.display import Displayed, share
from qkforecast.report.page import Block, Findings, Plot, Section, Table
from qkforecast.studies.inspection.ranking import device_label
from qkforecast.studies.inspection.scaling import FIT_FROM_QUBITS, MEASURES, Scaling

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLES = {"two_qubit_gates": "two-qubit gates", "depth": "depth"}
_LINES = {
    "brick": ("brick loader (ours)", "o-", 0),
    "ours": ("ours", "o-", 0),
    "tree": ("exact tree", "^-", 2),
    "stock": ("stock Qiskit", "s--", 1),
    "floor": ("counting floor", ":", 6),
}


class ScalingReport(Scaling, Displayed):
    """A circuit's gates and depth at each size, and the size at which devices lose its signal."""

    page_name = "scaling.html"

    @property
    def title(self) -> str:
        return f"How {self.subject.name} grows with its {self.unit} on {device_label(self.device)}"

    def sections(self, *, figures: bool) -> list[Section]:
        blocks: list[Block] = [Findings(self._findings()), self._table()]
        if figures:
            blocks.append(Plot("scaling", self._figure()))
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
                share(row[self.methods[0]]["fault_free"]),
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
        from qkforecast.report.style import PALETTE, new_figure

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
