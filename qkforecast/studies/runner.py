"""Runs the tasks that a store lacks, on every core or on a cluster, with one writer."""

import logging
import time
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from threading import Lock

from qkforecast.errors import InputError, require_integer
from qkforecast.store import Record, RunStore
from qkforecast.studies.task_progress import TaskProgress
from qkforecast.studies.tasks import CannotTravel, Failure, Tally, Task, kind_of, submit
from qkforecast.studies.workers import DaskPool, LocalPool
from qkforecast.wording import counted

MAX_JOBS = 512
# How much work a worker is sent at once, and so about how much a kill can lose. Between batches
# it idles, since the loop that feeds it waits for the interpreter while the caller computes.
_BATCH_SECONDS, _MAX_BATCH = 2.0, 64
_SAVE_SECONDS = 0.5
_POLL_SECONDS = 0.2

_log = logging.getLogger(__name__)


def run_tasks(
    tasks: Iterable[Task],
    store: RunStore,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Tally:
    """Compute each task that has no result in `store`. Read them with `store.result(task.hash)`.

    A task that fails is recorded and the others go on; see `Tally.raise_for_failures`.

    Args:
        jobs: Processes to compute in, this one included. None uses up to one for each core,
            as far as the work left and the memory allow.
        scheduler: The address of a Dask scheduler, whose workers then do all the computing.
    """
    check_workers(jobs, scheduler)
    distinct = {task.hash: task for task in tasks}
    with store.exclusive(lambda: _log.warning("Waiting for another run in %s.", store.folder)):
        missing = [task for task in distinct.values() if not store.is_sound(task.hash)]
        if damaged := [task.hash for task in missing if store.has(task.hash)]:
            _log.warning("Computing %s again.", counted(len(damaged), "damaged result"))
            store.forget(damaged)
        reused = len(distinct) - len(missing)
        errors: dict[str, str] = {}
        if missing:
            pool = LocalPool(jobs, missing) if scheduler is None else DaskPool(scheduler)
            with closing(pool), TaskProgress(missing) as progress:
                errors = _Run(missing, pool, progress).finish(store)
    failures = tuple(Failure(t.name, errors[t.hash]) for t in missing if t.hash in errors)
    return Tally(len(missing) - len(failures), reused, failures)


def check_workers(jobs: int | None, scheduler: str | None) -> None:
    if jobs is not None:
        require_integer("jobs", jobs, 1, MAX_JOBS)
        if scheduler is not None:
            raise InputError(
                "Both jobs and a scheduler are given, but a cluster's size is set by its "
                "workers. Leave one of them out."
            )


class TaskQueue:
    """The tasks that are still to run, shared out so that each group stays with one worker."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        groups: dict[Hashable, deque[Task]] = {}
        for task in tasks:
            groups.setdefault(task if task.group is None else task.group, deque()).append(task)
        # One group of each kind goes first, so that the time of the whole is known early.
        firsts = {kind_of(group[0].name): key for key, group in reversed(groups.items())}
        leading = set(firsts.values())
        self._unclaimed = deque(
            groups[key] for key in sorted(groups, key=lambda k: k not in leading)
        )
        self._claimed: dict[Hashable, deque[Task]] = {}
        self._lock = Lock()
        self.total = self.waiting = len(tasks)

    def take(self, worker: Hashable, count: int = 1) -> list[Task]:
        """Up to `count` tasks of the worker's group. Empty when nothing is left to hand out."""
        with self._lock:
            group = self._claimed[worker] = self._claimed.get(worker) or self._next_group()
            # Towards the end half is left, so that the last tasks can still be shared.
            count = min(count, len(group) if self._unclaimed else (len(group) + 1) // 2)
            self.waiting -= count
            return [group.popleft() for _ in range(count)]

    def _next_group(self) -> deque[Task]:
        if self._unclaimed:
            return self._unclaimed.popleft()
        longest = max(self._claimed.values(), key=len, default=deque())
        return deque(reversed([longest.pop() for _ in range((len(longest) + 1) // 2)]))


class _Run:
    """The caller's thread writes, and in a local pool computes, where Ctrl-C can stop it.

    The submit loop has a thread of its own, so that no worker waits for the caller's task to end.
    """

    def __init__(
        self, tasks: Sequence[Task], pool: LocalPool | DaskPool, progress: TaskProgress
    ) -> None:
        self._queue, self._pool, self._progress = TaskQueue(tasks), pool, progress
        self._finished: SimpleQueue[list[Record]] = SimpleQueue()
        self._stop: Future[list[Record]] = Future()
        self._taken_by_caller = 0
        self._for_caller: deque[Task] = deque()
        self._suspects: deque[Task] = deque()
        self._suspected: set[Task] = set()

    def finish(self, store: RunStore) -> dict[str, str]:
        """Write every task's record, and return the errors by hash."""
        errors: dict[str, str] = {}
        unsaved: list[Record] = []
        save_at = 0.0
        with ThreadPoolExecutor(1) as thread:
            try:
                loop = thread.submit(self._submit_loop)
                while self._progress.done < self._queue.total:
                    if loop.done() and self._finished.empty():
                        loop.result()
                    records = self._next_records()
                    unsaved += records
                    errors |= {r.hash: r.error.partition("\n\n")[0] for r in records if r.error}
                    # Each transaction waits for the disk, so quick tasks share one.
                    if unsaved and time.monotonic() >= save_at:
                        batch, unsaved = unsaved, []
                        store.put(batch)
                        save_at = time.monotonic() + _SAVE_SECONDS
                    self._progress.count(records)
            finally:
                self._stop.set_result([])
                if unsaved:
                    store.put(unsaved)
        return errors

    def _next_records(self) -> list[Record]:
        if isinstance(self._pool, LocalPool) and self._finished.empty():
            own = [self._for_caller.popleft()] if self._for_caller else self._queue.take("caller")
            if own:
                self._taken_by_caller += 1
                return self._progress.attempt(own)
        with suppress(Empty):
            return self._finished.get(timeout=_POLL_SECONDS)
        return []

    def _submit_loop(self) -> None:
        """Keep one batch on each worker. Its first is empty, so no task waits for it to start."""
        running: dict[Executor, tuple[Future[list[Record]], list[Task], float]] = {}
        sizes: dict[Executor, int] = {}
        while not self._stop.done():
            for worker in self._pool.workers(self._taken_by_caller, self._queue.waiting):
                if worker not in running:
                    tasks = self._next_batch(worker, sizes[worker]) if worker in sizes else []
                    if tasks or worker not in sizes:
                        running[worker] = submit(worker, tasks), tasks, time.monotonic()
            self._progress.workers = max(1, len(running) + isinstance(self._pool, LocalPool))
            self._progress.elsewhere = self._pool.glimpses()
            futures = [future for future, _, _ in running.values()]
            wait([self._stop, *futures], _POLL_SECONDS, FIRST_COMPLETED)
            for worker, (future, tasks, start) in list(running.items()):
                if future.done():
                    del running[worker]
                    self._collect(worker, future, tasks)
                    in_time = int(_BATCH_SECONDS * len(tasks) / (time.monotonic() - start + 1e-9))
                    sizes[worker] = max(1, min(2 * sizes.get(worker, 0), in_time, _MAX_BATCH))

    def _next_batch(self, worker: Executor, size: int) -> list[Task]:
        return [self._suspects.popleft()] if self._suspects else self._queue.take(worker, size)

    def _collect(self, worker: Executor, future: Future[list[Record]], tasks: list[Task]) -> None:
        try:
            self._finished.put(future.result())
        except CannotTravel as error:
            if isinstance(self._pool, LocalPool):
                self._for_caller += tasks
            else:
                self._finished.put([task.failure(f"InputError: {error}") for task in tasks])
        except Exception as error:
            self._pool.survive(worker, error, starting=not tasks)
            # Each task gets one more try, alone, which finds any that caused the death.
            if self._suspected.isdisjoint(tasks):
                self._suspected.update(tasks)
                self._suspects += tasks
            else:
                reason = "Its worker died twice, most likely for lack of memory. Use fewer jobs."
                self._finished.put([tasks[0].failure(reason)])
