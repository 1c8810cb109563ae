"""AeRot with one design rule broken at a time, and on other numbers of qubits."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from qkforecast.diagnostics.instability import most_qubits
from qkforecast.report.page import Plot, Section, Table
from qkforecast.report.pages.kernel.drawing import line, shown
from qkforecast.report.style import GREY, colour, new_figure
from qkforecast.studies.kernel_paper import design
from qkforecast.studies.kernel_paper.claims import PAIR
from qkforecast.studies.kernel_paper.design import HEADLINE_HORIZON as HORIZON
from qkforecast.studies.kernel_paper.outcome import Benchmark


def section(parts: Mapping[str, Benchmark]) -> Section:
    sizes = {qubits: parts[name] for name, qubits in design.QUBITS.items()}
    part = parts[design.ABLATIONS]
    return Section(
        "Ablations",
        [
            "Each variant is a circuit of its own, tuned on AeRot's grid and folds and scored 0.25 "
            "time units ahead. θ is the angle of one RZZ layer, halfway through the rotations.",
            Plot("kernel-ablations", _figure(part, sizes), "R² at 0.25 time units."),
            _variants(part),
            _sizes(sizes),
        ],
    )


def _figure(part: Benchmark, sizes: Mapping[int, Benchmark]) -> Figure:
    figure, (variants, counts) = new_figure(1, 2, width=9.5, height=4.0)
    for row, model in enumerate(part.models):
        score = part.score(model, HORIZON)
        shade = colour(model) if model in PAIR else GREY
        variants.errorbar(score.mean, row, xerr=score.margin, marker="o", color=shade, capsize=2)
        if model in PAIR:
            variants.axvline(score.mean, color=shade, linewidth=0.8)
    variants.set_yticks(range(len(part.models)), part.models)
    variants.set(title="One rule broken", xlabel="R²", ylim=(len(part.models) - 0.5, -0.5))
    for model in PAIR:
        line(counts, list(sizes), [one.score(model, HORIZON) for one in sizes.values()], model)
    if part.lyapunov_time:
        past = most_qubits(part.dt, part.lyapunov_time) + 0.5, max(sizes) + 0.3
        counts.axvspan(*past, color=GREY, alpha=0.12, linewidth=0, label="past a Lyapunov time")
    counts.set(title="The window's length", xlabel="qubits", ylabel="R²")
    counts.legend()
    return figure


def _variants(part: Benchmark) -> Table:
    rows = [
        [
            model,
            shown(part.score(model, HORIZON)),
            *(
                "" if model == to else shown(part.gap(model, to, HORIZON), signed=True)
                for to in PAIR
            ),
        ]
        for model in part.models
    ]
    return Table(["model", "R²", "less aerot's", "less rbf's"], rows)


def _sizes(sizes: Mapping[int, Benchmark]) -> Table:
    rows = [
        [
            qubits,
            part.window,
            f"{part.window * part.dt:g}",
            *(shown(part.score(model, HORIZON)) for model in PAIR),
            shown(part.gap(*PAIR, HORIZON), signed=True),
        ]
        for qubits, part in sizes.items()
    ]
    caption = "Samples are 0.025 apart throughout, and both kernels get the same window."
    return Table(["qubits", "samples", "span", *PAIR, "aerot − rbf"], rows, caption=caption)
