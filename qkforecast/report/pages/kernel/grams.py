"""The diagnostics of the fused training matrices."""

import numpy as np

from qkforecast.report.page import Section, Table
from qkforecast.report.pages.kernel.drawing import shown
from qkforecast.studies.kernel_paper.claims import PAIR, alignment_gaps
from qkforecast.studies.kernel_paper.design import MECHANISM_HORIZON
from qkforecast.studies.kernel_paper.outcome import Benchmark, interval
from qkforecast.studies.kernel_paper.tasks import FIXED_RIDGE

_NAMES = {
    "entry_variance": "variance of the entries off the diagonal",
    "leading_eigenvalue": "leading eigenvalue over the trace",
    "expressivity": "expressivity, the distance from Haar's moment",
    "target_alignment": "target alignment",
    "frobenius_distance": "Frobenius distance from RBF",
    "geometric_difference": "geometric difference, λ = RBF's tuned α",
    "geometric_difference_fixed": f"geometric difference, λ = {FIXED_RIDGE}",
}


def section(five: Benchmark, four: Benchmark) -> Section:
    return Section("Diagnostics", [_figures(five, four), _alignment(five, four)])


def _figures(five: Benchmark, four: Benchmark) -> Table:
    columns = {
        f"{model}, {qubits} qubits": part.diagnostics(model, horizon)
        for qubits, part, horizon in (
            (5, five, MECHANISM_HORIZON),
            (4, four, MECHANISM_HORIZON // 2),
        )
        for model in PAIR
    }
    rows = [
        [title, *(f"{np.median(one[name]):.3g}" if name in one else "" for one in columns.values())]
        for name, title in _NAMES.items()
    ]
    caption = "Medians over seeds, for the tuned and fused training matrix at 0.20 time units."
    return Table(["", *columns], rows, caption=caption)


def _alignment(five: Benchmark, four: Benchmark) -> Table:
    rows = [[f"{time:.2f}"] for time in five.times]
    for part in (five, four):
        for row, horizon in zip(rows, part.horizons, strict=True):
            gaps = alignment_gaps(part, horizon)
            row += [shown(interval(gaps), signed=True), f"{(gaps > 0).mean():.0%}"]
    header = ["time", "5 qubits", "seeds higher", "4 qubits", "seeds higher"]
    return Table(header, rows, caption="AeRot's target alignment less RBF's.")
