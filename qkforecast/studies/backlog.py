"""The tasks that are still to run, shared out so that each group stays with one worker."""

from collections import Counter, deque
from collections.abc import Hashable, Iterable
from threading import Lock

from qkforecast.studies.tasks import Task

# The worker that stands for the calling process.
CALLER = "caller"


class Backlog:
    """Safe to use from one thread for each worker."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        groups: dict[Hashable, deque[Task]] = {}
        for task in tasks:
            groups.setdefault(task if task.group is None else task.group, deque()).append(task)
        self._unclaimed = deque(groups.values())
        self._claimed: dict[Hashable, deque[Task]] = {}
        self._lock = Lock()
        self.taken: Counter[Hashable] = Counter()
        self.total = self.waiting = sum(map(len, groups.values()))

    def take(self, worker: Hashable, count: int = 1) -> list[Task]:
        """Up to `count` tasks of the worker's group. Empty when nothing is left to hand out."""
        with self._lock:
            group = self._claimed.get(worker) or self._next_group()
            self._claimed[worker] = group
            # Towards the end half is left, so that the last tasks can still be shared.
            most = len(group) if self._unclaimed else (len(group) + 1) // 2
            taken = [group.popleft() for _ in range(min(count, most))]
            self.taken[worker] += len(taken)
            self.waiting -= len(taken)
            return taken

    def _next_group(self) -> deque[Task]:
        if self._unclaimed:
            return self._unclaimed.popleft()
        longest = max(self._claimed.values(), key=len, default=deque())
        later_half = [longest.pop() for _ in range((len(longest) + 1) // 2)]
        return deque(reversed(later_half))
