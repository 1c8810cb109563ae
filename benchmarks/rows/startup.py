"""How soon the command answers."""

import sys
from collections.abc import Iterator
from statistics import median

from benchmarks.harness import Row, run_process


def rows() -> Iterator[Row]:
    ours, theirs = (
        median(run_process([sys.executable, *arguments]).cpu_seconds for _ in range(7))
        for arguments in (["-m", "qkforecast", "--help"], ["-c", "import qiskit"])
    )
    yield Row("`qkforecast --help`", "`import qiskit`", ours, theirs, 1)
