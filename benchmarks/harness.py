"""What every benchmark shares: how time and memory are taken, and the form of a result."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

T = TypeVar("T")

ROOT = Path(__file__).parents[1]
RELEASE = "c023aa4"


@dataclass(frozen=True)
class Row:
    """Our time and a peer's for the same work, after the answers were checked to agree."""

    work: str
    peer: str
    our_seconds: float
    peer_seconds: float
    target: float
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.our_seconds


def cpu_seconds(
    work: Callable[[], T], *, repeats: int = 5, before: Callable[[], object] | None = None
) -> tuple[float, T]:
    """The median CPU time of `work`, and its last result. `before` runs untimed each time."""
    times = []
    for _ in range(repeats):
        if before is not None:
            before()
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return median(times), result


def peak_bytes(work: Callable[[], object]) -> int:
    """The most memory that Python and NumPy held for `work` at any moment."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@dataclass(frozen=True)
class Usage:
    """What a process and its children took. The memory is that of the largest of them."""

    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str


def run_process(command: Sequence[str], folder: Path | None = None, **environment: str) -> Usage:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdout=output, stderr=log
        )
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()}")
        output.seek(0)
        printed = output.read()
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.perf_counter() - start, used.ru_utime + used.ru_stime, peak, printed)


@contextmanager
def released_source() -> Iterator[Path]:
    """A temporary folder with the release's source, which comes from this checkout's history."""
    with tempfile.TemporaryDirectory() as name:
        archive, source = Path(name, "release.tar"), Path(name, "release")
        try:
            run_process(["git", "archive", "--output", str(archive), RELEASE], ROOT)
        except (OSError, RuntimeError):
            raise RuntimeError(
                f"This row runs commit {RELEASE} beside today's code, so it needs git and a clone "
                "with its whole history. In a shallow clone, run `git fetch --unshallow`."
            ) from None
        shutil.unpack_archive(archive, source)
        compileall.compile_dir(source / "qkforecast", quiet=1)
        yield source


def run_python(
    source: Path, arguments: Sequence[str], folder: Path | None = None, **environment: str
) -> Usage:
    """Python, with the qkforecast of `source`: `ROOT`, or the folder from `released_source`."""
    command = [sys.executable, "-P", *arguments]
    return run_process(command, folder, PYTHONPATH=str(source), **environment)
