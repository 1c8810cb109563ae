"""A worker process on this machine. Nothing heavy is imported here, so one can start early."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from qkforecast.progress import Glimpse, glimpse_of_process

_THREADED = "MKL_NUM", "NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "RAYON_NUM", "VECLIB_MAXIMUM"
_WATCH_SECONDS = 0.25


class Process(ProcessPoolExecutor):
    """An executor of one process, which computes on one thread and tells what it is doing."""

    def __init__(self, module: str) -> None:
        self._news, writer = Pipe(duplex=False)
        self._glimpse: Glimpse | None = None
        super().__init__(
            1,
            initializer=_start,
            initargs=(os.getpid(), module, writer),
            env={f"{library}_THREADS": "1" for library in _THREADED},
        )

    def glimpse(self) -> Glimpse | None:
        """Its work under way, as it last told."""
        with suppress(Exception):  # It may have been killed in mid-sentence.
            while self._news.poll():
                self._glimpse = self._news.recv()
        return self._glimpse


early: list[Process] = []


@contextmanager
def head_start(module: str, jobs: int | None, scheduler: str | None) -> Iterator[None]:
    """Start a study's first worker now, so that it imports `module` while this process does."""
    if module not in sys.modules and scheduler is None and (jobs or cpu_count()) > 1:
        early.append(Process(module))
        early[-1].submit(int)  # An executor starts its process with its first job.
    try:
        yield
    finally:
        while early:
            early.pop().shutdown(kill_workers=True)


def _start(parent: int, module: str, news: Connection) -> None:
    """Leave Ctrl-C to the parent, end when it does, even if it was killed, and import `module`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    def tell() -> None:
        with suppress(OSError):
            while True:
                time.sleep(_WATCH_SECONDS)
                news.send(glimpse_of_process())

    for target in (watch, tell):
        threading.Thread(target=target, daemon=True).start()
    # What is imported stays for good. Searching it for garbage costs a sixth of the start.
    gc.disable()
    import_module(module)
    gc.freeze()
    gc.enable()
