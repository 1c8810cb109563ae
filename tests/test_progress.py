"""Stages and their estimates, on a clock that the tests move."""

import numba
import pytest

from qkforecast import InputError, memory, progress, watch_progress
from qkforecast.compiled import compiled
from qkforecast.progress import Glimpse, Stage, Wait, track
from qkforecast.store import Record
from qkforecast.studies.runner import TaskQueue
from qkforecast.studies.task_progress import TaskProgress
from qkforecast.studies.tasks import Task


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(progress, "time", clock := Clock())
    return clock


def test_the_first_steps_of_an_inner_loop_tell_the_time_of_the_whole(clock):
    with Stage() as whole:
        for _ in track(range(10), "Seeds"):
            for row in track(range(100), "Rows"):
                if row == 3:
                    assert whole.wait().seconds == pytest.approx(2000 - clock.now)
                    if clock.now == 6:
                        line = "[0:06] Seeds: 0 of 10, about 33 minutes left · Rows: 3 of 100"
                        assert whole.status() == line
                clock.now += 2


def test_weights_share_out_the_time(clock):
    with Stage() as whole:
        for seconds in track([10, 90], "Phases", weights=[1, 9]):
            for tenth in track(range(10)):
                if tenth == 2:
                    assert whole.wait().seconds == pytest.approx(100 - clock.now)
                    assert whole.places() == ["Phases: 0%" if seconds == 10 else "Phases: 10%"]
                clock.now += seconds / 10


def test_a_slow_first_step_and_an_aside_do_not_set_the_pace(clock):
    with Stage("Rows", 12) as rows:
        for seconds in (30, 1):
            clock.now += seconds
            rows.advance()
        with Stage("Waiting", aside=True):
            clock.now += 500
            assert rows.status() == "[8:51] Rows: 2 of 12, about 10 s left · Waiting"
        assert rows.wait() == Wait(10)


def test_no_estimate_is_made_of_nothing(clock):
    with Stage("Rows", 12) as rows:
        clock.now += 9
        assert rows.status() == "[0:09] Rows: 0 of 12"


def test_a_loop_that_is_left_closes_its_stage():
    with Stage() as outer:
        with pytest.raises(KeyError):
            for _ in track(range(3)):
                raise KeyError
        assert outer.inner is None
        abandoned = track(range(3))
        next(abandoned)
    with Stage() as later:
        abandoned.close()
        with Stage() as part:
            assert (later.outer, part.outer) == (None, later)


def test_a_watcher_sees_each_step():
    seen = []
    with watch_progress(lambda stage: seen.append((stage.label, stage.done, stage.total))):
        assert list(track("ab", "Letters")) == ["a", "b"]
    assert seen == [("Letters", 1, 2), ("Letters", 2, 2)]


def test_compiling_is_named_and_set_aside(clock):
    def slow():
        raise NotImplementedError

    @numba.extending.overload(slow)
    def _():
        clock.now += 60
        seen.append(work.places())
        return lambda: 1

    def ours():
        return slow()

    seen, ours.__module__ = [], "qkforecast.wording"
    with Stage("Fitting") as work:
        assert compiled(cache=False)(ours)() == 1
        assert seen[0] == ["Fitting", "Compiling the simulators (first run only)"]
        assert work.seconds_spent() == 0


def study():
    return [Task(print, {}, label=f"{kind} (seed {seed})") for kind in "ab" for seed in range(10)]


def test_tasks_are_judged_by_their_own_kind(clock):
    with TaskProgress(study()) as tasks:
        tasks.count([Record("", f"a (seed {seed})", 1.0) for seed in range(2)])
        with Stage("b (seed 0)"), Stage("Rows", 100) as rows:
            clock.now += 5
            rows.reach(5)
            assert tasks.wait() == Wait(pytest.approx(8 + 95 + 900), or_more=True)
        tasks.count([Record("", "b (seed 0)", 100.0)])
        tasks.workers = 2
        assert tasks.wait() == Wait(pytest.approx((8 + 900) / 2))


def test_a_bound_too_low_to_tell_anything_is_not_shown(clock):
    with TaskProgress(study()) as tasks:
        clock.now += 1
        tasks.count([Record("", "a (seed 0)", 1.0)])
        assert tasks.status() == "[0:01] Tasks: 1 of 20"
        tasks.count([Record("", "a (seed 1)", 19.0)])
        assert tasks.status() == "[0:01] Tasks: 2 of 20, about 3 minutes or more left"


def test_a_busy_machine_stretches_the_estimate(clock, monkeypatch):
    def slowly(_):
        clock.now += 299
        return [Record("", "a (seed 0)", 99.0), Record("", "b (seed 0)", 0.0)]

    monkeypatch.setattr("qkforecast.studies.task_progress.attempt", slowly)
    with TaskProgress(study()) as tasks:
        tasks.count(tasks.attempt([]))
        assert tasks.wait() == Wait(pytest.approx(3 * 9 * 99))


def test_the_last_task_is_followed_in_its_worker(clock):
    with TaskProgress(study()) as tasks:
        tasks.count([Record("", task.name, 1.0) for task in study()[:-1]])
        tasks.workers = 8
        tasks.elsewhere = [Glimpse("b (seed 9)", 20, Wait(40), ["b (seed 9)", "Rows: 1 of 3"])]
        clock.now += 20
        line = "[0:20] Tasks: 19 of 20, about 40 s left · b (seed 9) · Rows: 1 of 3"
        assert tasks.status() == line


def test_one_task_of_each_kind_runs_first():
    queue = TaskQueue(study())
    names = [queue.take("one")[0].name for _ in range(3)]
    assert names == ["a (seed 0)", "b (seed 0)", "a (seed 1)"]


def test_a_containers_limit_refuses_what_the_machine_could_hold(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text("400000000\n")
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [tmp_path / n for n in ("none", "limit", "x")])
    monkeypatch.setattr(memory, "total_memory", memory.total_memory.__wrapped__)
    memory.require_memory(1e8, "A table", "Use fewer rows.")
    with pytest.raises(InputError, match=r"A table would need about 500 MB.* 400 MB.* fewer rows"):
        memory.require_memory(5e8, "A table", "Use fewer rows.")
