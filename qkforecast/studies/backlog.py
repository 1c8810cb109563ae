"""The tasks that are still to run, shared out so that each group stays with one worker."""

import time
from collections import deque
from collections.abc import Hashable, Iterable
from threading import Lock

from qkforecast.studies.tasks import Task


class Backlog:
    """Safe to use from one thread for each worker."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        groups: dict[Hashable, deque[Task]] = {}
        for task in tasks:
            groups.setdefault(task if task.group is None else task.group, deque()).append(task)
        self._unclaimed = deque(groups.values())
        self._claimed: dict[Hashable, deque[Task]] = {}
        self._lock = Lock()
        self._start = time.monotonic()
        self.total = self.waiting = sum(map(len, groups.values()))

    def take(self, worker: Hashable, count: int = 1) -> list[Task]:
        """Up to `count` tasks of the worker's group. Empty when nothing is left to hand out."""
        with self._lock:
            group = self._claimed.get(worker) or self._next_group()
            self._claimed[worker] = group
            # Half is left at the least, so that the last tasks can still be shared.
            taken = [group.popleft() for _ in range(min(count, (len(group) + 1) // 2))]
            self.waiting -= len(taken)
            return taken

    def seconds_left(self) -> float:
        """A guess from the pace so far."""
        elapsed = time.monotonic() - self._start
        return elapsed * self.waiting / max(self.total - self.waiting, 1)

    def _next_group(self) -> deque[Task]:
        if self._unclaimed:
            return self._unclaimed.popleft()
        longest = max(self._claimed.values(), key=len, default=deque())
        later_half = [longest.pop() for _ in range((len(longest) + 1) // 2)]
        return deque(reversed(later_half))
