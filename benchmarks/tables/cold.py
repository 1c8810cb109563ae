"""What a first call pays once: imports, loading a device, and Numba's compilation."""

import sys
import tempfile
from collections.abc import Iterator

from benchmarks.harness import run_process

HEADER = ("A new process", "First ever, s", "Later, s")
KERNEL = "from qkforecast import AeRot, FidelityKernel; "
CASES = {
    "Import `FidelityKernel`": ["-c", KERNEL],
    "Import, and one exact entry": ["-c", KERNEL + "FidelityKernel(AeRot())([range(32)])"],
    "Import, and load Kingston": ["-c", "from qkforecast import Noisy; Noisy().fingerprint()"],
    "Import, and one noisy entry": ["-c", KERNEL + "FidelityKernel(AeRot(), 'noisy')([range(32)])"],
    **{
        f"`{command}`": ["-m", "qkforecast", *command.split()]
        for command in (
            "compare",
            "compare sunspots",
            "forecast co2",
            "inspect aerot",
            "qpinn train",
        )
    },
}


def rows() -> Iterator[tuple[str, ...]]:
    for name, arguments in CASES.items():
        with tempfile.TemporaryDirectory() as cache:
            caches = {"NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": cache}
            runs = [run_process([sys.executable, *arguments], **caches) for _ in "12"]
        yield (name, *(f"{run.wall_seconds:.1f}" for run in runs))
