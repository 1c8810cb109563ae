"""Scores with intervals and a verdict, read from a store and nothing else."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qkforecast.progress import track
from qkforecast.report.export import Row, write_csv
from qkforecast.report.sections import Findings, Section
from qkforecast.store import RunStore
from qkforecast.studies import format_1
from qkforecast.studies.scoring import entries, figures, kept_grams, sections, tables, verdict
from qkforecast.studies.scoring.layout import Cell
from qkforecast.studies.study import Description, StudyResults
from qkforecast.studies.tasks import Tally
from qkforecast.wording import counted

if TYPE_CHECKING:
    import pandas as pd

_log = logging.getLogger(__name__)


class Results(StudyResults):
    """Models on the same windows, as `compare` gives them. Sweeps and hardware runs extend it.

    Attributes:
        about: The resolved settings, the seeds, the grid and the notes on the data.
        entries: Each forecasting model's scores, on each back end and at each horizon.
        computed, reused, failures: What became of the tasks of the run that gave these results.
        grams: With `keep_grams`, a row for each measured `matrix` that says what it is.
        is_held: Whether quantum models kept the settings of the exact back end.
        missing: The tasks that have no result, because they failed, have not run or are damaged.
    """

    def __init__(self, about: Description, store: RunStore, tally: Tally | None = None) -> None:
        super().__init__({k: v for k, v in about.items() if k != "cells"}, store, tally)
        self.cells = [Cell(**format_1.cell(cell)) for cell in about.get("cells", ())]
        hashes = {task for cell in self.cells for task in (*cell.tasks, *(cell.exact or ()))}
        self.missing: set[str] = set()
        for task in track(hashes, "Checking the results"):
            if not store.is_sound(task):
                self.missing.add(task)
        if damaged := sum(map(store.has, self.missing)):
            _log.warning(
                "Leaving out %s in %s. Run the study again to replace what is damaged.",
                counted(damaged, "damaged result"),
                store.folder,
            )
        forecasts = [cell for cell in self.cells if cell.kind == entries.KIND]
        horizons, seeded = about.get("horizons", []), about.get("seeded", True)
        self.entries = list(
            entries.read_entries(forecasts, store, horizons, self.missing, seeded=seeded)
        )
        settings = about.get("settings", {})
        self.is_held = settings.get("hold_settings", False)
        kept = self.cells if settings.get("keep_grams") else ()
        self.grams = list(kept_grams.read_grams(kept, store, self.missing, about))

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """One for each model, back end, point of the grid and horizon; means over seeds."""
        return [entry.row() for entry in self.entries]

    @cached_property
    def verdict(self) -> list[str]:
        """The conclusions, as sentences."""
        if not self.missing:
            return self.conclusions()
        incomplete = (
            f"Incomplete: {len(self.missing):,} task(s) failed, have not run or are damaged, and "
            "the figures leave them out. Run the same command again."
        )
        return [incomplete, *self.conclusions()]

    def conclusions(self) -> list[str]:
        return verdict.of_comparison(self.entries, self.caveat) if self.entries else []

    @property
    def caveat(self) -> str:
        """What follows any quantum model's lead."""
        return verdict.NO_ADVANTAGE

    @property
    def scope(self) -> str:
        """What was forecast and how, for the head of a page."""
        sentences = []
        if self.entries:
            data, columns = self.about["data"], ", ".join(self.about["columns"])
            sentences.append(f"Forecasts of {data} ({columns}); {self.interval_note}.")
        if any(cell.backend for cell in self.cells):
            sentences.append("Every circuit was simulated.")
        return " ".join(sentences)

    @property
    def interval_note(self) -> str:
        """What the intervals cover."""
        counts = sorted({entry.seeds for entry in self.entries})
        seeds = " to ".join(map(str, dict.fromkeys(counts[:1] + counts[-1:])))
        bare = [entry.r2.margin is None for entry in self.entries]
        if all(bare):
            return "one seed's scores, without intervals"
        if self.entries[0].blocks is None:
            where = " where there are several" if any(bare) else ""
            return f"means over {seeds} seeds with 95% intervals{where}"
        draws = f" and {seeds} seeds" if counts[-1] > 1 else ""
        return f"95% intervals from a block bootstrap of the test windows{draws}"

    def sections(self) -> list[Section]:
        blocks = []
        if self.entries:
            caption = f"R² on {self.about['data']}: {self.interval_note}."
            if self.is_held:
                caption += f" {sections.HELD}"
            blocks.append(tables.compact_scores(self.entries, caption))
        if (costs := tables.circuit_costs(self.entries)).rows:
            blocks.append(costs)
        return [Section("", blocks), self.verdict_section()]

    def verdict_section(self) -> Section:
        return Section("Verdict", [Findings(self.verdict)] if self.verdict else [])

    def page(self, store: RunStore) -> list[Section]:
        return [
            Section("Conclusions", [*self.verdict_section().blocks, self.scope]),
            *self.result_sections(store),
            *sections.fits(self.entries, held=self.is_held),
            *sections.method(self.about, store, self.missing),
        ]

    def result_sections(self, store: RunStore) -> list[Section]:
        """The page between its conclusions and its settings."""
        if not self.entries:
            return []
        cells = dict.fromkeys(entry.cell for entry in self.entries)
        shown = [
            one
            for cell in cells
            for one in sections.first_result(
                cell, figures.named(cell).replace(", ", "\n", 1), store
            )
        ]
        return [
            sections.scores(self.kind, self.entries, self.interval_note),
            *sections.gram_matrices(self.kind, shown, max(self.about["horizons"])),
            *sections.outlooks(self.entries),
            *sections.forecasts(self.kind, self.entries, self.about["columns"], store),
            *sections.costs(self.kind, self.entries),
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"results": self.rows, "verdict": self.verdict, **self.counts(), **self.about}

    def tables(self) -> list[Sequence[Row]]:
        """Rows that say which data they came from, so that tables can be joined."""
        if "data" not in self.about:
            return [self.rows]
        names = {"data": self.about["data"], "columns": ", ".join(self.about["columns"])}
        return [[row if row["horizon"] is None else row | names for row in self.rows]]

    def further_files(self) -> dict[str, bytes]:
        return kept_grams.gram_files(self.kind, self.grams)

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.tables()[0])

    def to_csv(self, path: str | Path) -> Path:
        """Write the rows. A file at `path` is replaced only if it is as qkforecast wrote it."""
        return write_csv(path, self.tables()[0])


class CompareResults(Results):
    kind = "compare"
