"""The page of `qkforecast compare`."""

from qkforecast.report import forecast_figures, forecast_sections, tables
from qkforecast.report.page import Block, Plot, Section
from qkforecast.store import RunStore
from qkforecast.studies.results import Results


def sections(store: RunStore) -> list[Section]:
    results = Results.stored("compare", store)
    return [
        forecast_sections.conclusions(results),
        *(_results(results, store) if results.entries else []),
        *forecast_sections.method(results, store),
    ]


def _results(results: Results, store: RunStore) -> list[Section]:
    entries = results.entries
    caption = f"R² against the horizon: {results.interval_note}. {forecast_figures.HORIZON_KEY}"
    scores: list[Block] = [
        Plot("compare-horizon", forecast_figures.by_horizon(entries), caption),
        tables.scores_by_horizon(entries),
    ]
    if any(entry.best for entry in entries):
        scores.append(tables.leads_by_horizon(entries))
    shown = [
        one
        for cell in dict.fromkeys(entry.cell for entry in entries)
        for one in forecast_sections.first_result(cell, f"{cell.model}\n{cell.backend}", store)
    ]
    return [
        Section("Scores", scores),
        *forecast_sections.gram_matrices("compare", shown, max(results.about["horizons"])),
        *forecast_sections.forecasts(results, entries, store),
        *forecast_sections.costs(results),
    ]
