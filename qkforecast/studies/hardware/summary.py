"""A collected run in words and tables, shared by the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from qkforecast.studies.hardware.plan import Plan

Rows = tuple[list[str], list[list[str]]]


def source_line(plan: Plan, outcome: Mapping[str, Any]) -> str:
    """Where the counts came from, and what they cost."""
    if plan.rehearsal:
        return (
            f"SIMULATED: a rehearsal on a local model of {plan.device}. No quantum device ran "
            "these circuits, and no QPU time was used."
        )
    used = f"{outcome['seconds']:,.1f} QPU seconds"
    if not outcome["seconds_settled"]:
        used = f"at most {used} (the bill is not settled; `ibm status` updates it)"
    return f"The jobs on {plan.device} used {used}, against an estimate of {plan.seconds:,.1f}."


def r2_by_model(outcome: Mapping[str, Any]) -> dict[tuple[str, str | None], list[float]]:
    """Each model and back end's R², in the order of the plan's horizons."""
    scores: dict[tuple[str, str | None], list[float]] = {}
    for row in outcome["results"]:
        scores.setdefault((row["model"], row["backend"]), []).append(row["r2"])
    return scores


def r2_table(plan: Plan, outcome: Mapping[str, Any], horizons: slice = slice(None)) -> Rows:
    header = ["model", "back end", *(f"h={horizon}" for horizon in plan.horizons[horizons])]
    return header, [
        [model, backend or "classical", *(f"{score:.3f}" for score in scores[horizons])]
        for (model, backend), scores in r2_by_model(outcome).items()
    ]


def gram_table(outcome: Mapping[str, Any]) -> Rows:
    keys = ("self_fidelity", "raw_error", "error")
    rows = [[row["backend"], *(f"{row[key]:.3f}" for key in keys)] for row in outcome["gram"]]
    return ["back end", "self-fidelity", "raw error", "mitigated error"], rows


def calibration_table(plan: Plan, calibration: Mapping[str, Any]) -> Rows:
    """One row per qubit of the line. A gate's error stands beside the first of its qubits."""

    def cell(value: float | None, unit: float, digits: int) -> str:
        return "" if value is None else f"{value * unit:.{digits}f}"

    rows, couplers = [], calibration["couplers"]
    for qubit, after in zip(plan.qubits, [*plan.qubits[1:], None], strict=True):
        figures = calibration["qubits"][str(qubit)]
        gate = couplers.get(f"{qubit}-{after}", couplers.get(f"{after}-{qubit}"))
        lifetimes = (cell(figures[name], 1e6, 0) for name in ("t1", "t2"))
        misreads = (cell(figures[f"wrong_given_{bit}"], 100, 2) for bit in (0, 1))
        rows.append([str(qubit), *lifetimes, *misreads, cell(gate, 100, 2)])
    return ["qubit", "T1 µs", "T2 µs", "0 read as 1 %", "1 read as 0 %", "gate to next %"], rows
