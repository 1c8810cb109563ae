"""A quantum kernel's measured matrices at full precision: taken from a fit, read, and exported."""

import io
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from qkforecast.data.splits import Split
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.models.centres import choose_centres
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.model import Model
from qkforecast.report.export import Row, csv_bytes
from qkforecast.store import Result, RunStore
from qkforecast.studies.scoring.entries import tuned_figures
from qkforecast.studies.scoring.layout import Cell

# A study's matrices are in memory together while their file is written.
MAX_BYTES = 10**9


def has_grams(model: Model) -> bool:
    estimator = model.estimator
    return isinstance(estimator, KernelForecaster) and isinstance(estimator.kernel, QuantumKernel)


def most_bytes(model: Model, split: Split) -> int:
    """What one fit's matrices take if every horizon has settings of its own and every channel."""
    centres = len(choose_centres(len(split.train), model.estimator.get_params()["landmarks"]))
    matrices = len(split.horizons) * (1 + split.train.inputs.shape[1])
    return 8 * centres * (matrices * centres + len(split.horizons) * len(split.test))


def measured_grams(fitted: KernelForecaster, split: Split) -> Result:
    """The arrays, each once, and under "grams" which horizon and part each stands for."""
    expansion, index = fitted.expansion_, []
    arrays: dict[str, np.ndarray] = {}
    test = expansion.rows(fitted.kernel_inputs(split.test.inputs))

    def add(matrix: np.ndarray, **place: object) -> None:
        same = (name for name, other in arrays.items() if np.array_equal(other, matrix))
        name = next(same, f"gram_{len(arrays)}")
        arrays[name] = matrix
        index.append({**place, "array": name})

    for place, horizon in enumerate(split.horizons):
        add(expansion.gram(place), horizon=horizon, part="train")
        add(test[place], horizon=horizon, part="test")
        channels = np.flatnonzero(fitted.settings_[place]["weights"]).tolist()
        for channel, (gram, _) in zip(channels, expansion.measured(place), strict=True):
            add(gram.matrix, horizon=horizon, part="channel", channel=channel)
        add(fitted.centres_, horizon=horizon, part="windows")
    return Result({"grams": index}, arrays)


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
