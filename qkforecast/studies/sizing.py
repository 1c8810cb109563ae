"""How many worker processes a run is worth, when the user has not said."""

import os
import time
from math import ceil

from joblib import cpu_count
from numba.core import event

# A process takes seconds to start and much memory, so there must be work left to pay for it:
# this much for the first, and this much more for each further one.
FIRST_PROCESS_SECONDS, FURTHER_PROCESS_SECONDS = 4.0, 30.0
PROCESS_BYTES = 500 * 2**20
# The first few tasks say little about the rest, so they may start one process at most.
_SAMPLE_SECONDS = 5.0
_COMPILING = "numba:compiler_lock"


def processes_worth_starting(spent: float, compiling: float, taken: int, waiting: int) -> int:
    """Besides the caller, which has spent this many seconds on `taken` tasks and on compiling."""
    # While Numba's cache is being filled, a new process would compile the same code again.
    price = FIRST_PROCESS_SECONDS + compiling
    if spent < price / 4:
        return 0
    useful = ceil((spent * waiting / max(taken, 1) - price) / FURTHER_PROCESS_SECONDS)
    if spent < _SAMPLE_SECONDS:
        useful = min(useful, 1)
    return max(0, min(useful, cpu_count() - 1, _processes_that_fit() - 1))


def _processes_that_fit() -> int:
    """In three quarters of the memory. Windows does not tell, so there the cores decide."""
    if not hasattr(os, "sysconf"):
        return cpu_count()
    return 3 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // (4 * PROCESS_BYTES)


class WorkClock(event.Listener):
    """This process's CPU time from now until `close`, split into work and Numba's compiling.

    Compiling happens once and cannot be shared out, yet on a first run it outlasts the work.
    """

    def __init__(self) -> None:
        self._compiling = 0.0
        self._depth = 0
        self._origin = self._paused_at = time.process_time()
        event.register(_COMPILING, self)

    def seconds(self) -> tuple[float, float]:
        """Of work, and of compiling that has finished."""
        now = self._paused_at if self._depth else time.process_time()
        return now - self._origin - self._compiling, self._compiling

    def close(self) -> None:
        event.unregister(_COMPILING, self)

    def on_start(self, _: event.Event) -> None:
        if not self._depth:
            self._paused_at = time.process_time()
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        if self._depth == 1:
            self._compiling += time.process_time() - self._paused_at
        self._depth = max(self._depth - 1, 0)
