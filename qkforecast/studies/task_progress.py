"""How far a study's tasks have got, and how long the rest will take.

Tasks differ a thousandfold in cost, so each is judged by the others of its kind.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from qkforecast.progress import Glimpse, Stage, Wait
from qkforecast.store import Record
from qkforecast.studies.tasks import Task, kind_of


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

    def count(self, records: Iterable[Record]) -> None:
        for record in records:
            self._seconds[kind_of(record.label)] += record.seconds
            self._finished[kind_of(record.label)] += 1
        self.reach(self._finished.total())

    def wait(self) -> Wait | None:
        running = [(kind_of(one.label), one) for one in self._under_way()]
        each = {kind: self._seconds[kind] / count for kind, count in self._finished.copy().items()}
        typical = median(each.values()) if each else 0.0
        for kind, one in running:
            if not self._finished[kind]:
                own = one.seconds + (one.wait.seconds if one.wait else 0)
                each[kind] = max(each.get(kind, 0), own)
        if not self.done and not any(one.wait for _, one in running):
            return None
        ends = [
            max(each[kind] - one.seconds, one.wait.seconds if one.wait else 0)
            for kind, one in running
        ]
        waiting = self._all - self._finished.copy() - Counter(kind for kind, _ in running)
        rest = sum(count * each.get(kind, typical) for kind, count in waiting.items())
        seconds = max([(rest + sum(ends)) / self.workers, *ends])
        return Wait(seconds, or_more=len(self._finished) < len(self._all))

    def inner_places(self) -> list[str]:
        return max((one.places for one in self._under_way()), key=bool, default=[])

    def _under_way(self) -> list[Glimpse]:
        own = self.inner
        return [own.glimpse(), *self.elsewhere] if own else self.elsewhere
