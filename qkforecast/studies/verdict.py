"""A comparison's conclusions in plain words. Only an interval that excludes zero counts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from qkforecast.studies.entries import VERDICTS, Entry
from qkforecast.studies.scores import Interval

NO_ADVANTAGE = "Every circuit here was simulated, so a lead is no sign of a quantum advantage."
_FEW_BLOCKS = 6


def of_comparison(entries: Sequence[Entry]) -> list[str]:
    horizon = max(entry.horizon for entry in entries)
    last = [entry for entry in entries if entry.horizon == horizon]
    judged = [entry for entry in entries if entry.best]
    if judged:
        lines = [_overall(judged), *_at_last_horizon(last), *_against_others(judged)]
    else:
        top = max(last, key=lambda entry: entry.r2.mean)
        lines = [
            f"At horizon {horizon}, {top.cell.label} scores highest, with R² {figure(top.r2)}. "
            "A verdict needs a quantum model and a classical one."
        ]
    lines += _cost_of_noise(last) + _choices_of_auto(entries)
    if (blocks := last[0].blocks) and blocks < _FEW_BLOCKS:
        lines.append(
            f"The test span holds only about {blocks:.0f} independent stretches at horizon "
            f"{horizon}, which is why the intervals are wide."
        )
    useless = [h for h, top in _top_scores(entries).items() if top <= 0]
    if useless:
        lines.append(
            f"At {horizons(useless)}, no model does better than the test span's mean (R² of 0), "
            "so the ranking there means little."
        )
    if any(entry.leads[entry.best].sign > 0 for entry in judged if entry.best):
        lines.append(NO_ADVANTAGE)
    return lines


def figure(interval: Interval, *, signed: bool = False) -> str:
    """Three decimals, or as many more as a small difference needs to show."""
    digits, size = 3, max(abs(interval.mean), interval.margin or 0)
    while signed and digits < 6 and 0 < size < 2 * 10**-digits:
        digits += 1
    text = f"{interval.mean:{'+' if signed else ''}.{digits}f}"
    return text if interval.margin is None else f"{text} ± {interval.margin:.{digits}f}"


def horizons(values: Iterable[int]) -> str:
    ordered = sorted(set(values))
    return f"horizon{'s' if len(ordered) > 1 else ''} {listed(map(str, ordered))}"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def _overall(judged: Sequence[Entry]) -> str:
    signs: dict[int, dict[str, list[int]]] = {1: {}, 0: {}, -1: {}}
    for entry in judged:
        sign = entry.leads[entry.best or ""].sign
        signs[sign].setdefault(entry.cell.label, []).append(entry.horizon)
    if signs[1]:
        wins = "; ".join(f"{label} at {horizons(at)}" for label, at in signs[1].items())
        return f"Ahead of the best classical model: {wins}."
    if not signs[0]:
        return "Every quantum model is behind the best classical one, at every horizon."
    open_at = {horizon for at in signs[0].values() for horizon in at}
    lost = {entry.horizon for entry in judged} - open_at
    behind = f"All are behind at {horizons(lost)}. " if lost else ""
    return (
        f"No quantum model is clearly ahead of the best classical one. {behind}At "
        f"{horizons(open_at)}, at least one cannot be told apart from it."
    )


def _at_last_horizon(last: Sequence[Entry]) -> list[str]:
    judged = [entry for entry in last if entry.best]
    if not judged:
        return []
    top = max(judged, key=lambda entry: entry.r2.mean)
    (best,) = (entry for entry in last if entry.cell.model == top.best)
    lead = top.leads[best.cell.model]
    gap = figure(lead, signed=True)
    standing = f"is {VERDICTS[lead.sign]}: {gap}" if lead.sign else f"differs by {gap}: undecided"
    return [
        f"At horizon {top.horizon} the best classical model is {top.best}, with R² "
        f"{best.r2.mean:.3f}. The best quantum one, {top.cell.label}, {standing}."
    ]


def _against_others(judged: Sequence[Entry]) -> list[str]:
    """What each model does beat at the longest horizon, if that is not everything."""
    horizon = max(entry.horizon for entry in judged)
    backends = defaultdict(list)
    for entry in judged:
        beaten = tuple(name for name, lead in entry.leads.items() if lead.sign > 0)
        if entry.horizon == horizon and beaten and len(beaten) < len(entry.leads):
            backends[entry.cell.model, beaten].append(str(entry.cell.backend))
    return [
        f"At that horizon, {model} on {listed(names)} does beat {listed(beaten)}."
        for (model, beaten), names in backends.items()
    ]


def _cost_of_noise(last: Sequence[Entry]) -> list[str]:
    changes = defaultdict(list)
    for entry in last:
        if entry.change is not None and entry.cell.tasks != entry.cell.exact:
            text = f"{figure(entry.change, signed=True)} on {entry.cell.backend}"
            changes[entry.cell.model].append(text)
    return [
        f"Against exact simulation, the R² of {model} there changes by {listed(texts)}."
        for model, texts in changes.items()
    ]


def _choices_of_auto(entries: Sequence[Entry]) -> list[str]:
    won = defaultdict(list)
    for entry in entries:
        if "winner" in entry.figures:
            won[entry.figures["winner"]].append(entry.horizon)
    winners = "; ".join(f"{name} at {horizons(at)}" for name, at in won.items())
    return [f"In the backtests of auto, the usual winner is {winners}."] if won else []


def _top_scores(entries: Sequence[Entry]) -> dict[int, float]:
    top: dict[int, float] = {}
    for entry in entries:
        top[entry.horizon] = max(entry.r2.mean, top.get(entry.horizon, entry.r2.mean))
    return top
