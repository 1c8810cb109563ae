"""A sweep on two workers against the same on one. It needs two idle cores."""

import json
from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.sweep_growth import run_sweep

SPEC = """
seeds = 18
horizons = [10]
models = ["aerot", "rbf"]

[grid]
strength = [0.5, 1, 2, 3, 4, 6, 8, 12]
shots = [256, 1024, 4096]
"""
WARM_UP = 'seeds = 1\nhorizons = [10]\nmodels = ["aerot", "rbf"]\nstrength = 1'


def rows() -> Iterator[Row]:
    run_sweep(WARM_UP, jobs=1)
    one, two = (run_sweep(SPEC, jobs) for jobs in (1, 2))
    assert json.loads(one.output)["results"] == json.loads(two.output)["results"]
    note = (
        f"wall time, start-up included; CPU {two.cpu_seconds:.1f} s against {one.cpu_seconds:.1f}"
    )
    yield Row("Sweep on two workers", "One worker", two.wall_seconds, one.wall_seconds, 1.7, note)
