"""A plan for an IBM device and, once it is collected or rehearsed, its comparison."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qkforecast.report.page import Block, Findings, Plot, Section, Table
from qkforecast.report.style import GREY, LINE_STYLES, MARKERS, PALETTE, colour, new_figure, plain
from qkforecast.store import RunStore
from qkforecast.studies.hardware import summary
from qkforecast.studies.hardware.plan import KIND, Plan, read_plan


def sections(store: RunStore) -> list[Section]:
    plan, study = read_plan(store), store.study(KIND)
    if "outcome" not in study:
        return [_plan(plan, "No counts have been collected yet.")]
    outcome, entries = study["outcome"], store.arrays(study["entries"])
    prefix = "Simulated rehearsal: " if plan.rehearsal else ""
    found = [
        Section(f"{prefix}Forecasts", _forecasts(plan, outcome)),
        Section(f"{prefix}Gram entries", _gram(plan, outcome, entries)),
    ]
    if calibration := outcome["calibration"]:
        caption = f"The calibration of {calibration['date']}, under which the last job ran."
        table = Table(*summary.calibration_table(plan, calibration), caption=caption)
        found.append(Section("Calibration", [table]))
    return [*found, _plan(plan)]


def _plan(plan: Plan, *remarks: str) -> Section:
    expected = Table(
        ["horizon", *map(str, plan.horizons)],
        [["expected R²", *(f"{score:.3f}" for score in plan.expected)]],
        caption="From the noisy simulator, cross-validated on the training windows alone.",
    )
    facts = Table(["", plan.data], plan.facts(), labels=2)
    return Section("The plan", [*remarks, " ".join(plan.notes), facts, expected])


def _forecasts(plan: Plan, outcome: Mapping[str, Any]) -> list[Block]:
    scores = summary.r2_by_model(outcome)
    order = np.argsort(plan.horizons)
    figure, axes = new_figure(height=3.8)
    for index, ((model, backend), values) in enumerate(scores.items()):
        axes.plot(
            np.array(plan.horizons)[order],
            np.array(values)[order],
            color=colour(model),
            linestyle=LINE_STYLES[index] if backend else "-",
            marker=MARKERS[index],
            linewidth=2.4 if backend == plan.label else 1.3,
            label=plain(f"{model}, {backend}" if backend else model),
        )
    axes.set(xlabel="Horizon, samples", ylabel="Test R²", xticks=plan.horizons)
    figure.legend(loc="outside right upper")
    longest = {key: values[order[-1]] for key, values in scores.items()}
    model = plan.design.model
    rival = max((key for key in longest if key[1] is None), key=longest.__getitem__)
    findings = [
        summary.source_line(plan, outcome),
        f"At horizon {max(plan.horizons)}, {model} scores R² {longest[model, plan.label]:.3f} on "
        f"{plan.label} and {longest[model, 'exact']:.3f} without noise. The best classical model "
        f"here, {rival[0]}, scores {longest[rival]:.3f}.",
    ]
    caption = (
        f"Test R² on the same {plan.test} windows, with the mitigation {outcome['mitigation']!r}. "
        "It is one split and one draw of the shots, so small differences mean little. The quantum "
        "kernel keeps the plan's settings on every back end; the classical ones are tuned freely."
    )
    table = Table(*summary.r2_table(plan, outcome), labels=2, caption=caption)
    return [Findings(findings), Plot(f"{KIND}-r2", figure), table]


def _gram(plan: Plan, outcome: Mapping[str, Any], entries: Mapping[str, np.ndarray]) -> list[Block]:
    noisy = outcome["gram"][1]["backend"]
    figure, (raw, mitigated) = new_figure(1, 2, height=4.0)
    panels = (
        (raw, f"{noisy} raw", f"{plan.label} raw", "All-zeros frequency", noisy),
        (mitigated, "exact", plan.label, "Mitigated entry", "exact"),
    )
    for axes, across, up, title, xlabel in panels:
        top = 1.05 * max(entries[across].max(), entries[up].max(), 0.01)
        axes.plot([0, top], [0, top], color=GREY, linewidth=1)
        dots = {"s": 5, "alpha": 0.35} if len(entries[up]) > 500 else {"s": 16, "alpha": 0.7}
        axes.scatter(entries[across], entries[up], color=PALETTE[0], linewidth=0, **dots)
        axes.set(title=title, xlabel=plain(xlabel), ylabel=plain(plan.label))
    caption = (
        "Pairs of training windows, for the channel with most weight. Points off the left diagonal "
        "by more than shot noise are what the calibration does not explain. Both axes there "
        f"count {plan.design.shots:,} shots, so the points lie on a lattice."
    )
    table = Table(*summary.gram_table(outcome), caption="Root mean square errors against exact.")
    return [Plot(f"{KIND}-gram", figure, caption), table]
