"""The tables of any study that scores forecasts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qkforecast.diagnostics.interval import Interval
from qkforecast.report.labels import model_name, point_name
from qkforecast.report.sections import Table
from qkforecast.studies.scoring.entries import TUNED, VERDICTS, Entry
from qkforecast.studies.scoring.layout import Cell, Point, describe_point
from qkforecast.studies.scoring.verdict import figure
from qkforecast.wording import listed, rounded, shown

_REACHES_ONE = "≥"
# A longer one, such as a circuit's trained weights, would crowd out a table's other columns.
_WIDEST_SETTING = 30
_COSTS = {
    "circuit_qubits": "qubits",
    "two_qubit_gates": "two-qubit gates",
    "depth": "depth",
    "duration_us": "time, µs",
}
_OUTLOOK = {
    "entry_variance": "variance",
    "random_variance": "of random states",
    "shots_to_resolve": "shots to resolve",
    "alignment": "alignment",
    "classical_alignment": "classical",
    "geometric_difference": "geometric difference",
}


def scores_by_horizon(entries: Sequence[Entry]) -> Table:
    cells = {entry: figure(entry.r2) for entry in entries}
    return _by_horizon(cells, "R² at each horizon, in samples.")


def compact_scores(entries: Sequence[Entry], caption: str) -> Table:
    """The same scores, so that five horizons fit beside the names in a terminal."""
    cells = {entry: _short(entry.r2) for entry in entries}
    if any(_REACHES_ONE in text for text in cells.values()):
        caption += f" {_REACHES_ONE} gives the lower end of an interval that reaches 1."
    return _by_horizon(cells, caption)


def leads_by_horizon(entries: Sequence[Entry]) -> Table:
    cells = {}
    for entry in entries:
        if entry.best:
            lead = entry.leads[entry.best]
            cells[entry] = f"{figure(lead, signed=True)}\n{VERDICTS[entry.standing]}"
    table = _by_horizon(
        cells, "R² less that of the best classical model, paired. Ahead means ahead of all."
    )
    best = {entry.horizon: entry.best for entry in cells}
    names = ["best classical", *(best[horizon] for horizon in sorted(best))]
    return replace(table, rows=[names, *table.rows])


def _circuits(entries: Sequence[Entry]) -> list[tuple[Point, list[Entry]]]:
    """The entries of each distinct circuit, with the keys of the grid that change its size."""
    costed = [entry for entry in entries if "two_qubit_gates" in entry.figures]
    points = (entry.cell.point for entry in costed)
    keys = [key for key in next(points, {}) if _shapes_circuit(costed, key)]
    alike: dict[object, tuple[Point, list[Entry]]] = {}
    for entry in costed:
        where = {key: entry.cell.point[key] for key in keys}
        alike.setdefault((name_of(entry.cell), *where.values()), (where, []))[1].append(entry)
    return list(alike.values())


def circuit_names(entries: Sequence[Entry]) -> list[str]:
    """The rows of `circuit_costs`, as a figure names them."""
    return [
        ", ".join(
            filter(None, [model_name(own[0].cell.model, own[0].cell.backend), point_name(where)])
        )
        for where, own in _circuits(entries)
    ]


def circuit_costs(entries: Sequence[Entry]) -> Table:
    """One row for each distinct circuit."""
    alike = {
        ", ".join(filter(None, [name_of(own[0].cell), describe_point(where)])): own
        for where, own in _circuits(entries)
    }
    costed = [entry for own in alike.values() for entry in own]
    header, rows = ["circuit", *_COSTS.values()], []
    for label, group in alike.items():
        cost = max(tuple(entry.figures[name] for name in _COSTS) for entry in group)
        rows.append([label, *cost[:3], f"{cost[3]:.1f}"])
    caption = "The largest native circuit that ran: two windows' for pairs, otherwise one's."
    if any("raw_fidelity" in entry.figures for entry in costed):
        header.append("fidelity")
        rows = [[*row, _fidelity(group)] for row, group in zip(rows, alike.values(), strict=True)]
        caption += " The fidelity is the lowest, as counted → as the estimator leaves it."
    if bound := max((entry.figures.get("approximation_bound", 0) for entry in costed), default=0):
        caption += f" Product formulas move an entry by at most {bound:.2g}."
    return Table(header, rows, 1, caption)


def tuned_settings(entries: Sequence[Entry]) -> list[Table]:
    """A table for each model that tunes anything. A fit that several points share stands once."""
    fits: dict[str, dict[object, Entry]] = {}
    for entry in entries:
        if any(name.startswith(TUNED) for name in entry.figures):
            key = entry.cell.backend, entry.horizon, *entry.cell.tasks
            fits.setdefault(entry.cell.model, {}).setdefault(key, entry)
    return [_tuned_table(model, list(own.values())) for model, own in fits.items()]


def _tuned_table(model: str, own: Sequence[Entry]) -> Table:
    points = [{"back end": e.cell.backend, **e.cell.point, "horizon": e.horizon} for e in own]
    keys = [key for key in points[0] if key == "horizon" or len({p[key] for p in points}) > 1]
    if "device" in keys and "back end" in keys:
        keys.remove("device")  # The back end's name has it.
    names = list(dict.fromkeys(name for e in own for name in e.figures if name.startswith(TUNED)))
    caption = f"The settings of {model}."
    if long := [
        n for n in names if any(len(shown(e.figures.get(n))) > _WIDEST_SETTING for e in own)
    ]:
        names = [name for name in names if name not in long]
        caption += f" The CSV file also has {listed(long)}."
    rows = [
        [*(shown(point[key]) for key in keys), *(shown(e.figures.get(n, "")) for n in names)]
        for point, e in zip(points, own, strict=True)
    ]
    header = [*keys, *(name.removeprefix(TUNED).replace("_", " ") for name in names)]
    return Table(header, rows, len(keys), caption)


def qubits_used(results: Iterable[tuple[Cell, Mapping[str, Any]]]) -> Table:
    """Each distinct line of qubits that a model had on a back end, from each result's figures."""
    rows = dict.fromkeys(
        (name_of(cell), figures.get("calibration_date", "undated"), line)
        for cell, figures in results
        for line in figures.get("physical_qubits", "").split(" | ")
        if line
    )
    caption = "Where the widest circuit ran, in the order of its qubits. A semicolon ends a tile."
    return Table(["model", "calibration", "physical qubits"], list(rows), 3, caption)


def kernel_outlooks(entries: Sequence[Entry]) -> Table:
    """Each quantum kernel at the longest horizon, unless its results were stored without these."""
    horizon = max(entry.horizon for entry in entries)
    known = [one for one in entries if one.horizon == horizon and "entry_variance" in one.figures]
    rows = [
        [name_of(one.cell), *(rounded(one.figures.get(name)) for name in _OUTLOOK)] for one in known
    ]
    caption = (
        f"The exact matrix at the settings that each back end chose for horizon {horizon}: the "
        "variance of its entries, the noiseless shots that bring their error to a tenth of their "
        "spread, and its centred alignment and geometric difference from a tuned classical kernel."
    )
    return Table(["kernel", *_OUTLOOK.values()], rows, 1, caption)


def _fidelity(entries: Sequence[Entry]) -> str:
    """The estimator's name, then "0.907 → 0.998"."""
    known = [entry.figures for entry in entries if "raw_fidelity" in entry.figures]
    if not known:
        return ""
    worst = min(known, key=lambda figures: figures["raw_fidelity"])
    shown = (worst[name] for name in ("raw_fidelity", "estimated_fidelity") if name in worst)
    return f"{worst['estimator']} " + " → ".join(f"{value:.3f}" for value in shown)


def _shapes_circuit(costed: Sequence[Entry], key: str) -> bool:
    """Whether this key alone changes a circuit's qubits or gates anywhere."""
    sizes: dict[object, dict[object, tuple[int, int]]] = {}
    for entry in costed:
        rest = name_of(entry.cell), *(v for k, v in entry.cell.point.items() if k != key)
        size = entry.figures["circuit_qubits"], entry.figures["two_qubit_gates"]
        along = sizes.setdefault(rest, {})
        along[entry.cell.point[key]] = max(size, along.get(entry.cell.point[key], size))
    return any(len(set(along.values())) > 1 for along in sizes.values())


def _by_horizon(cells: dict[Entry, str], caption: str) -> Table:
    horizons = sorted({entry.horizon for entry in cells})
    lines: dict[Cell, dict[int, str]] = {}
    for entry, text in cells.items():
        lines.setdefault(entry.cell, {})[entry.horizon] = text
    rows = [[name_of(cell), *(line.get(h, "") for h in horizons)] for cell, line in lines.items()]
    header = ["model", *(f"h = {horizon}" for horizon in horizons)]
    return Table(header, rows, 1, caption, kept=range(len(header)))


def _short(interval: Interval) -> str:
    """0.722±.031, or 0.997≥.992 if it reaches 1."""
    digits = 2 if interval.mean < 0 or (interval.margin or 0) >= 1 else 3
    if interval.margin is None:
        return f"{interval.mean:.{digits}f}"
    if interval.is_cut(digits):
        low = f"{interval.low:.{digits}f}".removeprefix("0")
        return f"{interval.mean:.{digits}f}{_REACHES_ONE}{low}"
    return f"{interval.mean:.{digits}f}±" + f"{interval.margin:.{digits}f}".removeprefix("0")


def name_of(cell: Cell) -> str:
    return cell.model if cell.backend is None else f"{cell.model} {cell.backend}"
