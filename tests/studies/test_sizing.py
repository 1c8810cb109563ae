import time
from contextlib import closing

import numba
import pytest

from qkforecast.studies import workers
from qkforecast.studies.tasks import Task


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(workers, "cpu_count", lambda: 64)


@pytest.mark.parametrize(
    ("spent", "taken", "waiting", "processes"),
    [
        (0.5, 1, 10_000, 0),
        (2.0, 50, 50, 0),
        (2.0, 1, 99, 1),
        (5.0, 25, 75, 1),
        (5.0, 25, 500, 4),
        (5.0, 25, 50_000, 63),
    ],
)
def test_processes_follow_the_work_left(many_cores, spent, taken, waiting, processes):
    assert workers.processes_worth_starting(spent, 0, taken, waiting) == processes


def test_a_first_run_that_mostly_compiles_stays_in_one_process(many_cores):
    assert workers.processes_worth_starting(1.0, 25, 3, 97) == 0
    assert workers.processes_worth_starting(8.0, 25, 40, 60) == 0
    assert workers.processes_worth_starting(8.0, 25, 40, 6000) > 30


@pytest.mark.parametrize(("each", "processes"), [(2e9, 3), (5e9, 1), (7e9, 0)])
def test_no_process_starts_without_the_memory_for_it(many_cores, monkeypatch, each, processes):
    monkeypatch.setattr(workers, "total_memory", lambda: 16e9)
    monkeypatch.setattr(workers.WorkClock, "seconds", lambda _: (5.0, 0.0))
    with closing(workers.LocalPool(None, [Task(print, {}, memory=each)] * 99)) as pool:
        assert len(pool.workers(25, 50_000)) == processes


def test_compiling_does_not_count_as_work(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "process_time", lambda: now[0])

    def typed():
        raise NotImplementedError

    @numba.extending.overload(typed)
    def _():
        now[0] += 60
        during.append(clock.seconds())
        return lambda: 1

    during = []
    with closing(workers.WorkClock()) as clock:
        now[0] += 2
        assert numba.njit(lambda: typed())() == 1
        now[0] += 1
        assert (set(during), clock.seconds()) == ({(2, 0)}, (3, 60 * len(during)))
