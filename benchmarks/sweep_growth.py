"""Time and peak memory of `qkforecast sweep` as its grid grows: python -m benchmarks.sweep_growth

The circuit is small, so that ten thousand noisy points take minutes. What a point leaves in
memory does not depend on its circuit.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Usage, run_process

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


def run_sweep(spec: str, jobs: int) -> Usage:
    """The command in a process of its own, on an empty folder."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "sweep.toml")
        file.write_text(spec)
        command = ["sweep", str(file), "--out", folder, "--jobs", str(jobs), "--json"]
        return run_process([sys.executable, "-m", "qkforecast", *command])


def main() -> None:
    print("| Noisy points | CPU, s | Peak memory, MB |\n|--:|--:|--:|")
    shots = list(range(100, 5100, 100))
    for levels in (20, 200):
        strengths = [8 * (level + 1) / levels for level in range(levels)]
        run = run_sweep(SPEC.format(strengths=strengths, shots=shots), jobs=1)
        points = levels * len(shots)
        print(f"| {points:,} | {run.cpu_seconds:.0f} | {run.peak_bytes / 2**20:.0f} |", flush=True)


if __name__ == "__main__":
    main()
