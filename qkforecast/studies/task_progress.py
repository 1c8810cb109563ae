"""How far a study's tasks have got, and how long the rest will take.

Tasks differ a thousandfold in cost, so each is judged by the others of its kind.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from qkforecast.progress import Glimpse, Stage, Wait
from qkforecast.store import Record
from qkforecast.studies.tasks import Task, attempt, kind_of


class TaskProgress(Stage):
    """Counts finished tasks.

    Attributes:
        workers: How many processes compute at once.
        elsewhere: What the other processes are doing, where they tell.
    """

    def __init__(self, tasks: Sequence[Task]) -> None:
        super().__init__("Tasks", len(tasks))
        self.workers = 1
        self.elsewhere: list[Glimpse] = []
        self._all = Counter(kind_of(task.name) for task in tasks)
        self._finished: Counter[str] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._own_wall = self._own_cpu = 0.0

    def attempt(self, tasks: Sequence[Task]) -> list[Record]:
        """Runs tasks here, which also shows how far a busy machine stretches a CPU second."""
        start = self.seconds_spent()
        records = attempt(tasks)
        self._own_wall += self.seconds_spent() - start
        self._own_cpu += sum(record.seconds for record in records)
        return records

    def count(self, records: Iterable[Record]) -> None:
        for record in records:
            self._seconds[kind_of(record.label)] += record.seconds
            self._finished[kind_of(record.label)] += 1
        self.reach(self._finished.total())

    def wait(self) -> Wait | None:
        running = [(kind_of(one.label), one) for one in self._under_way()]
        stretch = (self._own_wall + 1) / (self._own_cpu + 1)
        finished = self._finished.copy()  # Another thread counts.
        each = {kind: stretch * self._seconds[kind] / count for kind, count in finished.items()}
        typical = median(each.values()) if each else 0.0
        for kind, one in running:
            if not finished[kind]:
                own = one.seconds + (one.wait.seconds if one.wait else 0)
                each[kind] = max(each.get(kind, 0), own)
        if not self.done and not any(one.wait for _, one in running):
            return None
        ends = [
            max(each[kind] - one.seconds, one.wait.seconds if one.wait else 0)
            for kind, one in running
        ]
        waiting = self._all - finished - Counter(kind for kind, _ in running)
        rest = sum(count * each.get(kind, typical) for kind, count in waiting.items())
        seconds = max([(rest + sum(ends)) / self.workers, *ends])
        return Wait(seconds, or_more=len(finished) < len(self._all))

    def inner_places(self) -> list[str]:
        return max((one.places for one in self._under_way()), key=bool, default=[])

    def _under_way(self) -> list[Glimpse]:
        own = self.inner
        return [own.glimpse(), *self.elsewhere] if own else self.elsewhere
