"""The accuracy tables of docs/models.md: python -m benchmarks.accuracy [lorenz|noise|series]

The measured series that do not ship with qkforecast come from sktime and statsmodels.
"""

import sys
from collections.abc import Iterator
from importlib.resources import files

import numpy as np
import pandas as pd

from qkforecast.backends.resolve import resolve_backend
from qkforecast.data.series import Series
from qkforecast.data.splits import DataSpec, Split, make_split
from qkforecast.data.systems import SYSTEMS
from qkforecast.models.catalog import fit_predict
from qkforecast.models.metrics import r2

SEEDS = 100
SYSTEM_SEEDS = 20
RIVALS = ("joint", "aerot", "rbf", "recency", "linear")


def scores(name: str, splits: list[Split], backend: str = "exact", shots: int = 1024) -> np.ndarray:
    """(seeds, horizons) R² on the test windows."""
    table = []
    for seed, split in enumerate(splits):
        runner = resolve_backend(backend, shots=shots, seed=seed)
        predicted = fit_predict(name, split, backend=runner, seed=seed).predictions
        pairs = zip(split.test.targets.swapaxes(0, 1), predicted.swapaxes(0, 1), strict=True)
        table.append([r2(*pair) for pair in pairs])
    return np.array(table)


def show(label: str, values: np.ndarray, note: str = "") -> None:
    print(f"| {label} | {' | '.join(f'{value:.3f}' for value in values)}{note} |", flush=True)


def show_horizons(label: str, table: np.ndarray) -> None:
    """The means, and the standard error at the last horizon."""
    show(label, table.mean(axis=0), f" ± {table[:, -1].std(ddof=1) / np.sqrt(len(table)):.3f}")


def lorenz() -> None:
    splits = [make_split(DataSpec(), seed) for seed in range(SEEDS)]
    tables = {}
    for name in (*RIVALS, "amplitude", "qrc", "matern", "persistence", "ngrc", "esn"):
        tables[name] = scores(name, splits)
        show_horizons(f"`{name}`", tables[name])
    show_horizons("`aerot` − `rbf`", tables["aerot"] - tables["rbf"])


def noise() -> None:
    splits = [make_split(DataSpec(), seed) for seed in range(SEEDS)]
    for name, backend, shots in [
        ("joint", "shots", 1024),
        ("joint", "noisy:kingston", 1024),
        ("joint", "noisy:kingston", 280),
        ("aerot", "noisy:kingston", 1024),
        ("qrc", "noisy:kingston", 1024),
    ]:
        show_horizons(f"`{name}` | `{backend}` | {shots}", scores(name, splits, backend, shots))


def unseen_series() -> Iterator[tuple[str, Split]]:
    """Measured series that played no part in the design of `joint`."""
    from sktime import datasets as sktime
    from statsmodels.datasets import elnino, macrodata, nile

    yield "CO₂", make_split(DataSpec(data="co2"))
    for name, data in {
        "Lynx": sktime.load_lynx(),
        "Road casualties": pd.read_csv(files(sktime) / "data/seatbelts/seatbelts.csv")["KSI"],
        "Sea temperature": elnino.load().data.iloc[:, 1:].to_numpy().ravel(),
        "Nile": nile.load().data["volume"],
        "US economy": macrodata.load().data[["tbilrate", "unemp", "infl"]],
    }.items():
        values = np.asarray(data, dtype=float).reshape(len(data), -1)
        columns = tuple(map(str, range(values.shape[1])))
        yield name, make_split(DataSpec(), 0, Series(values, columns))


def series() -> None:
    print(f"| Data | {' | '.join(RIVALS)} |")
    systems = {
        name: [make_split(DataSpec(data=name), seed) for seed in range(SYSTEM_SEEDS)]
        for name in SYSTEMS
    }
    for group in systems, {name: [split] for name, split in unseen_series()}:
        table = np.array([[scores(m, splits).mean() for m in RIVALS] for splits in group.values()])
        for name, row in zip(group, table, strict=True):
            show(name, row)
        show("Mean", table.mean(axis=0))
    splits = [make_split(DataSpec(data="sunspots"))]
    show("Sunspots", np.array([scores(name, splits).mean() for name in RIVALS]))


if __name__ == "__main__":
    tables = {"lorenz": lorenz, "noise": noise, "series": series}
    for wanted in sys.argv[1:] or tables:
        tables[wanted]()
