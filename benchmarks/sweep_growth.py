"""Time and peak memory of `qkforecast sweep` as its grid grows: python -m benchmarks.sweep_growth

The circuit is small, so that ten thousand noisy points take minutes. What a point leaves in
memory does not depend on its circuit.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

SPEC = """
seeds = 1
horizons = [10]
models = ["amplitude", "rbf"]
columns = ["y"]
window = 8
train = 20
test = 10

[grid]
strength = {strengths}
shots = {shots}
"""


class Run(NamedTuple):
    rows: list[dict[str, Any]]
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def run_sweep(spec: str, jobs: int) -> Run:
    """The command in a process of its own, on an empty folder."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "sweep.toml")
        file.write_text(spec)
        command = ["sweep", str(file), "--out", folder, "--jobs", str(jobs), "--json"]
        start = time.monotonic()
        with subprocess.Popen(
            [sys.executable, "-m", "qkforecast", *command], stdout=subprocess.PIPE
        ) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
    assert status == 0
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Run(json.loads(printed)["results"], seconds, cpu_seconds, kilobytes / 1024)


def main() -> None:
    print("| Noisy points | CPU, s | Peak memory, MB |\n|--:|--:|--:|")
    shots = list(range(100, 5100, 100))
    for levels in (20, 200):
        strengths = [8 * (level + 1) / levels for level in range(levels)]
        run = run_sweep(SPEC.format(strengths=strengths, shots=shots), jobs=1)
        points = levels * len(shots)
        print(f"| {points:,} | {run.cpu_seconds:.0f} | {run.peak_megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
