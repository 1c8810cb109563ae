"""The tables of a sweep."""

from collections.abc import Sequence
from typing import Any

from qkforecast.diagnostics.interval import Interval
from qkforecast.report.sections import Table
from qkforecast.studies.scoring.entries import Entry
from qkforecast.studies.scoring.tables import name_of
from qkforecast.studies.scoring.verdict import figure
from qkforecast.studies.sweep.break_even import ALWAYS, NEVER
from qkforecast.studies.sweep.depth import Depth
from qkforecast.studies.sweep.findings import place
from qkforecast.wording import shown

# "Ahead" is the verdict's word, for a lead that its interval confirms.
_WITHOUT_END = {ALWAYS: "leads throughout", NEVER: "never leads"}


def grid_scores(entries: Sequence[Entry]) -> Table:
    """A classical model's row stands once, unless the grid changes its data."""
    keys = [key for key in (entries[0].cell.point if entries else ()) if _varies(entries, key)]
    alike: dict[tuple[Any, ...], list[Entry]] = {}
    for entry in sorted(
        entries, key=lambda entry: (entry.cell.backend is not None, entry.cell.model)
    ):
        alike.setdefault((name_of(entry.cell), entry.horizon, *entry.cell.tasks), []).append(entry)
    if "device" in keys:
        keys.remove("device")  # The back end's name has it.
    several = len({entry.horizon for entry in entries}) > 1
    rows = []
    for group in alike.values():
        entry, error = group[0], group[0].figures.get("gram_error")
        labels = ["any" if _varies(group, key) else shown(entry.cell.point[key]) for key in keys]
        if several:
            labels.append(str(entry.horizon))
        rows.append(
            [
                name_of(entry.cell),
                *labels,
                figure(entry.r2),
                "" if error is None else f"{error:.3f}",
            ]
        )
    header = ["model", *keys, *(["horizon"] if several else []), "R²", "Gram error"]
    labelled = len(header) - 2
    if not any(row[-1] for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    at = "" if several or not entries else f" at horizon {entries[0].horizon}"
    return Table(header, rows, labelled, f"Scores{at}.")


def break_even_table(crossings: Sequence[dict[str, Any]], axis: str) -> Table:
    """A column for each baseline."""
    own = [row for row in crossings if row["axis"] == axis]
    fixed = [place(row) | {"horizon": row["horizon"]} for row in own]
    keys = [k for k in (fixed[0] if own else ()) if len({one[k] for one in fixed}) > 1]
    keys = [key for key in keys if key != "device"]
    baselines = list(dict.fromkeys(row["baseline"] for row in own))
    lines: dict[tuple[str, ...], dict[str, str]] = {}
    for row in own:
        labels = f"{row['model']} {row['backend']}", *(shown(row[key]) for key in keys)
        lines.setdefault(labels, {})[row["baseline"]] = _crossing(row)
    rows = [[*labels, *(found.get(b, "") for b in baselines)] for labels, found in lines.items()]
    what = "The noise strength above" if axis == "strength" else "The number of shots below"
    caption = f"{what} which the mean lead is gone, with its 95% range where the grid holds it."
    if any(row["status"] == ALWAYS for row in own):
        caption += " A mean that leads throughout may still be undecided."
    header = ["model", *keys, *(f"against {baseline}" for baseline in baselines)]
    return Table(header, rows, 1 + len(keys), caption)


def depth_scores(depths: Sequence[Depth]) -> Table:
    keys = [key for key in (depths[0].cell.point if depths else ()) if key != "device"]
    rows = [
        [
            name_of(one.cell),
            *(shown(one.cell.point[key]) for key in keys),
            _error(one.mse),
            f"{one.figures['exact_mse']:.3g}",
            one.figures.get("two_qubit_gates", ""),
        ]
        for one in depths
    ]
    header = ["model", *keys, "MSE", "exact", "2q gates"]
    return Table(header, rows, 1 + len(keys), "Mean squared error against the true solution.")


def _crossing(row: dict[str, Any]) -> str:
    if row["value"] is None:
        return _WITHOUT_END.get(row["status"], row["status"])
    digits = ".3g" if row["axis"] == "strength" else ",.0f"
    low, high = ("" if row[end] is None else format(row[end], digits) for end in ("low", "high"))
    if low and high:
        reach = f"{low} to {high}"
    else:
        reach = f"over {low}" if low else f"under {high}" if high else "unsure"
    return f"{row['value']:{digits}} ({reach})"


def _error(mse: Interval) -> str:
    if not mse.margin:
        return f"{mse.mean:.3g}"
    if mse.margin > mse.mean:
        return f"{mse.mean:.3g} (0 to {mse.high:.3g})"
    return f"{mse.mean:.3g} ± {mse.margin:.2g}"


def _varies(entries: Sequence[Entry], key: str) -> bool:
    return len({entry.cell.point.get(key) for entry in entries}) > 1
