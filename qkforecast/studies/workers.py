"""Where tasks run besides this process: joblib's worker processes, or a Dask cluster.

Each worker is an executor of its own, so that a group of tasks can be sent to one process, and a
death costs no other worker's results.
"""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from math import ceil

from joblib import cpu_count
from numba.core import event

from qkforecast.errors import InputError, RunError
from qkforecast.memory import total_memory
from qkforecast.progress import Glimpse
from qkforecast.studies.processes import Process, early
from qkforecast.studies.tasks import Task

CONNECT_SECONDS, SECONDS_WITHOUT_WORKERS = 10.0, 60.0
# A process takes seconds to start and much memory, so there must be work left to pay for it:
# this much for the first, and this much more for each further one.
FIRST_PROCESS_SECONDS, FURTHER_PROCESS_SECONDS = 4.0, 30.0
PROCESS_BYTES = 500 * 2**20
# The first few tasks say little about the rest, so they may start one process at most.
_SAMPLE_SECONDS = 5.0
_COMPILING = "numba:compiler_lock"
_FAILED_STARTS_ALLOWED = 3
_LOOPBACK = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0"

_log = logging.getLogger(__name__)


class LocalPool:
    """Up to `jobs - 1` processes beside the caller. With `jobs=None`, as many as pay their way."""

    def __init__(self, jobs: int | None, tasks: Sequence[Task]) -> None:
        self._jobs, self._most, self._module = jobs, len(tasks) - 1, tasks[0].function.__module__
        self._processes: list[Process] = []
        self._fitting = total_memory() * 3 // 4 // (PROCESS_BYTES + max(t.memory for t in tasks))
        self._failed_starts = 0
        self._clock = WorkClock()

    def workers(self, taken: int, waiting: int) -> Sequence[Executor]:
        """Those to use now that the caller has `taken` so many tasks and so many are `waiting`."""
        if self._jobs is None:
            worth = processes_worth_starting(*self._clock.seconds(), taken, waiting)
            wanted = min(max(worth, len(early)), int(self._fitting) - 1)
        else:
            wanted = self._jobs - 1
        count = min(min(wanted, self._most) - len(self._processes), waiting)
        self._processes += [early.pop() if early else Process(self._module) for _ in range(count)]
        return self._processes

    def glimpses(self) -> list[Glimpse]:
        return [glimpse for process in self._processes if (glimpse := process.glimpse())]

    def survive(self, worker: Executor, error: Exception, *, starting: bool) -> None:
        """Replace a worker that has died. Any other error ends the run."""
        if not isinstance(error, BrokenExecutor):
            raise error
        self._failed_starts = self._failed_starts + 1 if starting else 0
        if self._failed_starts == _FAILED_STARTS_ALLOWED:
            raise RunError(
                f"A worker process died {_FAILED_STARTS_ALLOWED} times while starting. Finished "
                "work is kept; run again with one job."
            ) from None
        self._processes = [Process(self._module) if p is worker else p for p in self._processes]

    def close(self) -> None:
        self._clock.close()
        for process in self._processes:
            process.shutdown(kill_workers=True)


def processes_worth_starting(spent: float, compiling: float, taken: int, waiting: int) -> int:
    """Besides the caller, which has spent this many seconds on `taken` tasks and on compiling."""
    # While Numba's cache is being filled, a new process would compile the same code again.
    price = FIRST_PROCESS_SECONDS + compiling
    if spent < price / 4:
        return 0
    useful = ceil((spent * waiting / max(taken, 1) - price) / FURTHER_PROCESS_SECONDS)
    if spent < _SAMPLE_SECONDS:
        useful = min(useful, 1)
    return max(0, min(useful, cpu_count() - 1))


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


class DaskPool:
    """Each worker process of a cluster, including those that join while the study runs."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                "A scheduler needs Dask. Install it with: pip install 'dask[distributed]'"
            ) from None
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address!r}: {error}. Start one with `dask "
                f"scheduler {_LOOPBACK}` and give its address, such as tcp://127.0.0.1:8786."
            ) from None
        self._address = address
        self._executors: dict[str, Executor] = {}
        self._last_seen, self._waiting = time.monotonic(), False

    def workers(self, taken: int, waiting: int) -> Sequence[Executor]:
        """All that the cluster has now, however much work is left."""
        try:
            alive = self._client.nthreads()
        except Exception:
            raise self._lost() from None
        is_local = "127.0.0.1:" in self._address or "localhost:" in self._address
        command = f"dask worker {self._address}" + (f" {_LOOPBACK}" if is_local else "")
        if alive:
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > SECONDS_WITHOUT_WORKERS:
            raise RunError(
                f"The scheduler has had no workers for {SECONDS_WITHOUT_WORKERS:g} s. Finished "
                f"work is kept; start some with `{command}` and run again."
            )
        elif not self._waiting:
            _log.warning("Waiting for workers. Start one with: %s", command)
        self._waiting = not alive
        for name in alive.keys() - self._executors.keys():
            self._executors[name] = self._client.get_executor(
                pure=False, workers=[name], allow_other_workers=True
            )
        return [self._executors[name] for name in alive]

    def glimpses(self) -> list[Glimpse]:
        """None, since a cluster's workers report only finished tasks."""
        return []

    def survive(self, worker: Executor, error: Exception, *, starting: bool) -> None:
        """The cluster replaces its own dead workers. Any other error ends the run."""
        from distributed import KilledWorker

        if isinstance(error, CancelledError | OSError) or self._client.status != "running":
            raise self._lost() from None
        if not isinstance(error, KilledWorker):
            name = next(name for name, one in self._executors.items() if one is worker)
            raise RunError(
                f"The Dask worker at {name} cannot run our tasks ({error!r}). Install the same "
                "versions of Python and qkforecast on every machine."
            ) from None

    def close(self) -> None:
        self._client.close()

    def _lost(self) -> RunError:
        return RunError(
            f"Lost the Dask scheduler at {self._address}. Finished work is kept; start it again "
            "and run the same command."
        )
