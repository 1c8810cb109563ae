"""What `compare` and `sweep` return, read from a store and nothing else."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qkforecast.errors import InputError
from qkforecast.store import RunStore
from qkforecast.studies import break_even, depth, entries, findings, verdict
from qkforecast.studies.cells import Cell
from qkforecast.studies.export import write_csv
from qkforecast.studies.runner import Tally

if TYPE_CHECKING:
    import pandas as pd

KINDS = ("compare", "sweep")


class Results:
    """
    Attributes:
        kind: "compare" or "sweep".
        about: The resolved settings, the seeds, the grid and the notes on the data.
        entries: Each forecasting model's scores, and `depths` those of the model "qpinn".
        computed, reused, failures: What became of the tasks of the run that gave these results.
        missing: The tasks that have no result, because they failed or have not run.
    """

    def __init__(
        self,
        kind: str,
        about: dict[str, Any],
        cells: Sequence[Cell],
        store: RunStore,
        tally: Tally | None = None,
    ) -> None:
        self.kind = kind
        self.about = about
        self.folder = store.folder
        self.tally = tally or Tally(0, 0)
        self.computed, self.reused = self.tally.computed, self.tally.reused
        self.failures = self.tally.failures
        hashes = {task for cell in cells for task in (*cell.tasks, *(cell.exact or ()))}
        self.missing = {task for task in hashes if not store.has(task)}
        forecasts = (cell for cell in cells if cell.kind == entries.KIND)
        self.entries = list(
            entries.read_entries(
                forecasts, store, about.get("horizons", []), seeded=about.get("seeded", True)
            )
        )
        self.depths = depth.read_depths((cell for cell in cells if cell.kind == depth.KIND), store)

    @classmethod
    def stored(cls, kind: str, store: RunStore) -> "Results":
        about = store.study(kind)
        return cls(kind, about, [Cell(**cell) for cell in about.pop("cells")], store)

    def __repr__(self) -> str:
        return "\n".join([self.about["title"], *self.verdict])

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """One for each model, back end, point of the grid and horizon; means over seeds."""
        return [entry.row() for entry in self.entries] + [one.row() for one in self.depths]

    @cached_property
    def break_even(self) -> list[dict[str, Any]]:
        """Where each quantum model's lead over each baseline ends, in strength and in shots."""
        return [row for axis in break_even.AXES for row in break_even.along(self.entries, axis)]

    @cached_property
    def verdict(self) -> list[str]:
        """The conclusions, as sentences."""
        lines = []
        if self.missing:
            lines.append(
                f"Incomplete: {len(self.missing):,} task(s) failed or have not run, and the "
                "figures leave them out. Run the same command again."
            )
        if len({tuple(entry.cell.point.items()) for entry in self.entries}) > 1:
            lines += findings.of_sweep(self.entries, self.break_even)
        elif self.entries:
            lines += verdict.of_comparison(self.entries)
        return lines + depth.findings(self.depths)

    @property
    def interval_note(self) -> str:
        """What the intervals cover."""
        seeds = 1 if "seed" in self.about["grid"] else len(self.about["seeds"])
        if seeds > 1 and self.about.get("seeded", True):
            return f"means over {seeds} seeds with 95% intervals"
        draws = f" and {seeds} seeds" if seeds > 1 else ""
        return f"95% intervals from a block bootstrap of the test windows{draws}"

    def to_dict(self) -> dict[str, Any]:
        """What the command prints under --json."""
        summary = {"results": self.rows, "verdict": self.verdict}
        if self.kind == "sweep":
            summary |= {"break_even": self.break_even, "best_layers": depth.best(self.depths)}
        return {
            **summary,
            "computed": self.computed,
            "reused": self.reused,
            "failed": len(self.failures),
            "failures": [vars(failure) for failure in self.failures],
            **self.about,
        }

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._named_rows())

    def to_csv(self, path: str | Path) -> Path:
        return write_csv(path, self._named_rows())

    def _named_rows(self) -> list[dict[str, Any]]:
        """Rows that say which data they came from, so that tables can be joined."""
        if "data" not in self.about:
            return self.rows
        names = {"data": self.about["data"], "columns": ", ".join(self.about["columns"])}
        return [row if row["horizon"] is None else row | names for row in self.rows]


def load_results(folder: str | Path, kind: str | None = None) -> Results:
    """The latest comparison or sweep in a run folder, finished or not."""
    with RunStore(folder, create=False) as store:
        held = [name for name in store.kinds() if name in KINDS and kind in (None, name)]
        if not held:
            raise InputError(
                f"{folder} holds no {kind or 'comparison or sweep'}. Give the folder that was "
                "passed to --out."
            )
        return Results.stored(held[0], store)
