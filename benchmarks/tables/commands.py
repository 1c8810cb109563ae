"""Every command at its usual size and at ten times that, imports included."""

import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import run_process

HEADER = ("Command", "N", "Seconds", "At 10 N", "MB", "At 10 N")
# Each with its usual N. They run in order, so that a later one can use an earlier one's folder.
COMMANDS = [
    ("compare --seed 7000 --seeds {n}", 10),
    ("compare --seed 7000 --seeds 2 --train {n}", 80),
    ("compare rows{n}.csv --seeds 2", 100_000),
    ("compare channels{n}.csv --seeds 2", 10),
    ("forecast rows{n}.csv", 100_000),
    ("forecast channels{n}.csv", 10),
    ("forecast co2 --steps {n}", 10),
    ("inspect qpinn --layers {n}", 3),
    ("devices qpinn --layers {n}", 3),
    ("sweep points{n}.toml --out sweep{n}", 40),
    ("report sweep{n}", 40),
    ("ibm plan --seed 7000 --train {n} --window 8 --horizons 2 --out plan{n}", 8),
    ("ibm rehearse plan{n}", 8),
    ("qpinn train --preset paper --layers {n}", 3),
    ("qpinn diagnose --layers {n}", 3),
    ("reproduce kernel --seeds {n} --out kernel{n}", 1),
    ("reproduce capacity --seeds {n} --out capacity{n}", 1),
]


def write_series(path: Path, rows: int, channels: int, generator: np.random.Generator) -> None:
    values = lfilter([1], [1, -1.8, 0.9], generator.normal(size=(rows, channels)), axis=0)
    pd.DataFrame(values.round(4)).add_prefix("c").to_csv(path, index=False)


def write_inputs(folder: Path) -> None:
    generator = np.random.default_rng(7000)
    shapes = {f"rows{n}": (n, 3) for n in (100_000, 1_000_000)}
    shapes |= {f"channels{n}": (5000, n) for n in (10, 100)}
    for name, shape in shapes.items():
        write_series(folder / f"{name}.csv", *shape, generator)
    for points in (40, 400):
        strengths = np.linspace(0.5, 8, points // 4).tolist()
        (folder / f"points{points}.toml").write_text(
            'seed = 7000\nseeds = 2\nhorizons = [10]\nmodels = ["aerot", "rbf"]\n'
            f"[grid]\nstrength = {strengths}\nshots = [128, 512, 2048, 8192]\n"
        )


def rows() -> Iterator[tuple[str, ...]]:
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name))
        for command, usual in COMMANDS:
            small, large = (
                run_process(
                    [sys.executable, "-m", "qkforecast", *shlex.split(command.format(n=n))],
                    Path(name),
                )
                for n in (usual, 10 * usual)
            )
            shown = command.format(n="N").replace(" --seed 7000", "").split(" --out")[0]
            seconds = (f"{usage.wall_seconds:.1f}" for usage in (small, large))
            memory = (f"{usage.peak_bytes / 1e6:,.0f}" for usage in (small, large))
            yield (f"`{shown}`", f"{usual:,}", *seconds, *memory)
