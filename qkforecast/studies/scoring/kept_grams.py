"""The matrices that a study kept: read from its folder, and exported."""

import io
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from qkforecast.report.export import Row, csv_bytes
from qkforecast.store import Result, RunStore
from qkforecast.studies.scoring.entries import tuned_figures
from qkforecast.studies.scoring.layout import Cell


def read_grams(
    cells: Iterable[Cell], store: RunStore, missing: Set[str], about: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """A row for each matrix. Seeds that share a task share its rows, under the first."""
    read: dict[str, Result] = {}
    for cell in cells:
        seeds = [cell.point["seed"]] if "seed" in cell.point else about["seeds"]
        for task in dict.fromkeys(cell.tasks):
            if task in missing or "grams" not in (values := store.values(task) or {}):
                continue
            if task not in read:
                read[task] = Result(values, store.arrays(task))
            fit = {"model": cell.model, "backend": cell.backend, **cell.point}
            fit["seed"] = seeds[cell.tasks.index(task)]
            for one in values["grams"]:
                tuned = tuned_figures(values["settings"][about["horizons"].index(one["horizon"])])
                named = {"array": f"{task}_{one['array']}"}
                yield fit | one | named | tuned | {"matrix": read[task].arrays[one["array"]]}


def gram_files(stem: str, grams: Sequence[Row]) -> dict[str, bytes]:
    """The matrices as NumPy's archive of plain arrays, and their index as a CSV file."""
    if not grams:
        return {}
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **{row["array"]: row["matrix"] for row in grams})
    index = [{key: value for key, value in row.items() if key != "matrix"} for row in grams]
    return {f"{stem}-grams.npz": archive.getvalue(), f"{stem}-grams.csv": csv_bytes(index)}
