import gc
import os
import signal
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from qkforecast.errors import InputError, RunError
from qkforecast.store import Record, RunStore
from qkforecast.studies import processes, workers
from qkforecast.studies.runner import Tally, TaskQueue, run_tasks
from qkforecast.studies.tasks import Resolved, Task
from tests.studies import toy_tasks as toy
from tests.studies.cluster import cluster, spawn

CHILD = """
import resource, signal, sys
from qkforecast.store import RunStore
from qkforecast.studies.runner import run_tasks
from tests.studies.toy_tasks import squares
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
folder, jobs, limit = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
tasks = squares(40, pause=0.05, padding=2000)
print(run_tasks(tasks, RunStore(folder), jobs=jobs).computed)
"""


def start_child(folder, jobs=1, file_limit=-1):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return spawn("-c", CHILD, folder, jobs, file_limit, start_new_session=True, **pipes)


def finished(store):
    return store.query("SELECT count(*) FROM tasks")[0][0]


def assert_resumes(store):
    kept = finished(store)
    tasks = toy.squares(40, pause=0.05, padding=2000)
    assert run_tasks(tasks, store, jobs=1) == Tally(40 - kept, kept)
    assert [store.values(task.hash)["square"] for task in tasks] == [x * x for x in range(40)]
    assert store.query("PRAGMA integrity_check") == [("ok",)]


def meetings(folder, count=6, **settings):
    fixed = {"folder": str(folder), "caller": os.getpid(), **settings}
    return [Task(toy.meet, {"x": x, **fixed}) for x in range(count)]


@pytest.fixture
def store():
    with RunStore() as opened:
        yield opened


def test_only_missing_tasks_are_computed_and_twins_once(store, watching):
    seen = []
    assert run_tasks(toy.squares(4), store) == Tally(4, 0)
    tasks = toy.squares(7) + toy.squares(7)
    with watching("Tasks", lambda *step: seen.append(step)):
        assert run_tasks(tasks, store) == Tally(3, 4)
    assert seen == [(1, 3), (2, 3), (3, 3)]
    np.testing.assert_array_equal(store.arrays(tasks[6].hash)["range"], np.arange(6))


def test_the_hash_follows_content_and_not_scheduling():
    def name(x, **extra):
        return Task(toy.square, {"x": x}, **extra).hash

    assert name(1) == name(1, group=3, label="other")
    assert name(1) != name(2)
    assert name(np.arange(3)) != name(np.arange(1, 4))
    assert name(Resolved(object(), "a")) == name(Resolved(object(), "a")) != name(Resolved(1, "b"))
    assert name(1) != Task(toy.fail_while, {"x": 1}).hash


@pytest.mark.parametrize(("mistake", "kind"), [(False, RunError), (True, InputError)])
def test_a_failure_is_recorded_the_rest_go_on_and_a_rerun_retries(store, tmp_path, mistake, kind):
    flag = tmp_path / "flag"
    flag.touch()
    flaky = Task(toy.fail_while, {"flag": str(flag), "mistake": mistake}, label="the flaky one")
    tally = run_tasks([flaky, *toy.squares(3)], store)
    assert (tally.computed, len(tally.failures)) == (3, 1)
    assert "flag" in store.error(flaky.hash)
    with pytest.raises(kind, match=r"1 of 4 tasks failed.*the flaky one") as raised:
        tally.raise_for_failures()
    assert "Traceback" not in str(raised.value)

    flag.unlink()
    assert run_tasks([flaky, *toy.squares(3)], store) == Tally(1, 3)
    assert store.error(flaky.hash) is None


def test_a_nan_is_a_failure(store):
    assert len(run_tasks([Task(toy.not_a_number, {})], store).failures) == 1


@given(st.lists(st.integers(0, 4), max_size=40), st.randoms())
def test_the_queue_hands_out_every_task_once(groups, random):
    queue = TaskQueue([Task(toy.square, {"x": x}, group=group) for x, group in enumerate(groups)])
    taken = []
    while batch := queue.take(random.randrange(3), random.randint(1, 6)):
        assert len({task.group for task in batch}) == 1
        taken += [task.settings["x"] for task in batch]
    assert sorted(taken) == list(range(len(groups)))
    assert queue.waiting == 0


def test_a_group_stays_with_its_worker_while_others_are_free():
    queue = TaskQueue([Task(toy.square, {"x": x}, group=x % 2) for x in range(8)])
    groups = {(worker, queue.take(worker)[0].group) for worker in "abababab"}
    assert groups == {("a", 0), ("b", 1)}


def test_without_a_number_of_jobs_a_long_run_gains_a_worker(store, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "cpu_count", lambda: 2)
    monkeypatch.setattr(workers.WorkClock, "seconds", lambda _: (100.0, 0.0))
    tasks = meetings(tmp_path)
    assert run_tasks(tasks, store) == Tally(6, 0)
    assert len({store.values(task.hash)["pid"] for task in tasks} - {os.getpid()}) == 1


def test_two_jobs_share_the_work_on_one_thread_each(store, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    tasks = meetings(tmp_path)
    with threadpool_limits(2):
        assert run_tasks(tasks, store, jobs=2) == Tally(6, 0)
    results = [store.values(task.hash) for task in tasks]
    assert {result["threads"] for result in results} == {1}
    (worker,) = {result["pid"] for result in results} - {os.getpid()}
    assert not psutil.pid_exists(worker)


def test_a_dead_workers_task_is_run_again(store, tmp_path):
    assert run_tasks(meetings(tmp_path, deaths=1), store, jobs=2) == Tally(6, 0)


def test_a_task_that_kills_two_workers_fails_alone(store, tmp_path):
    tally = run_tasks(meetings(tmp_path, deaths=2), store, jobs=2)
    assert tally.computed == 5
    assert "died twice" in tally.failures[0].error


def test_a_short_run_starts_no_process(store, monkeypatch):
    monkeypatch.setattr(workers.WorkClock, "seconds", lambda _: (0.5, 0.0))
    monkeypatch.setattr(workers, "Process", None)
    assert run_tasks(toy.squares(10, pause=0.03), store) == Tally(10, 0)


def test_a_worker_is_fed_while_the_caller_is_busy(store, tmp_path):
    settings = {"folder": str(tmp_path), "caller": os.getpid(), "others": 11}
    tasks = [Task(toy.outlast, {"x": x, **settings}) for x in range(12)]
    assert run_tasks(tasks, store, jobs=2) == Tally(12, 0)


def test_workers_that_die_while_starting_end_the_run(store, monkeypatch):
    monkeypatch.setattr(processes, "_start", lambda *_: os._exit(1))
    with pytest.raises(RunError, match="died 3 times while starting"):
        run_tasks(toy.squares(2000, pause=0.05), store, jobs=2)
    assert finished(store) > 0


def test_a_damaged_record_is_computed_again(tmp_path, caplog):
    tasks = toy.squares(3)
    with RunStore(tmp_path) as store:
        run_tasks(tasks, store)
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as file, file:
        file.execute("UPDATE tasks SET result = '{}' WHERE hash = ?", [tasks[2].hash])
    with RunStore(tmp_path) as store:
        assert run_tasks(tasks, store) == Tally(1, 2)
        assert store.values(tasks[2].hash)["square"] == 4
    assert "1 damaged result" in caplog.text


def test_results_are_not_kept_in_memory(tmp_path, watching):
    tasks = toy.squares(300, pause=0.01)
    with RunStore(tmp_path) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr("qkforecast.studies.runner._SAVE_SECONDS", 0)
        patch.setattr("qkforecast.studies.runner._MAX_BATCH", 2)
        held = []

        def count_records(done, total):
            if done == total:
                held.append(sum(type(one) is Record for one in gc.get_objects()))

        gc.collect()
        before = sum(type(one) is Record for one in gc.get_objects())
        with watching("Tasks", count_records):
            assert run_tasks(tasks, store, jobs=2) == Tally(300, 0)
    assert held[0] - before < 10


@pytest.mark.parametrize("stop", ["ctrl-c", "sigkill"])
def test_a_stopped_run_resumes_and_leaves_no_process(tmp_path, stop):
    with RunStore(tmp_path) as store:
        child = start_child(tmp_path, jobs=2)
        toy.wait_until(lambda: finished(store) and psutil.Process(child.pid).children())
        if stop == "ctrl-c":
            os.killpg(child.pid, signal.SIGINT)
        else:
            child.kill()
        # The pipes close only once every worker has gone too.
        child.communicate(timeout=120)
        assert child.returncode != 0
        assert_resumes(store)


def test_a_full_disk_keeps_what_was_written(tmp_path):
    child = start_child(tmp_path, file_limit=100_000)
    assert "free some disk space" in child.communicate(timeout=120)[1]
    with RunStore(tmp_path) as store:
        assert 0 < finished(store) < 40
        assert_resumes(store)


def test_two_runs_on_one_folder_compute_each_task_once(tmp_path):
    children = [start_child(tmp_path / "new") for _ in range(2)]
    assert sorted(int(child.communicate(timeout=120)[0]) for child in children) == [0, 40]


def test_dask_survives_a_dead_worker_and_reports_other_faults(
    store, tmp_path, monkeypatch, watching
):
    with cluster(tmp_path / "cluster", workers=2) as running:
        (tmp_path / "met").mkdir()
        tasks = meetings(tmp_path / "met", deaths=1)
        assert run_tasks(tasks, store, scheduler=running.address) == Tally(6, 0)
        (survivor,) = [worker.pid for worker in running.workers if worker.poll() is None]
        assert {store.values(task.hash)["pid"] for task in tasks} == {survivor}

        with monkeypatch.context() as patch, pytest.raises(RunError, match="same versions"):
            patch.setattr("qkforecast.studies.tasks.RESULT_VERSION", -1)
            run_tasks(toy.squares(1), store, scheduler=running.address)

        kill = watching("Tasks", lambda done, _: done and running.scheduler.kill())
        with pytest.raises(RunError, match="Lost the Dask scheduler"), kill:
            run_tasks(toy.squares(200, pause=0.05), store, scheduler=running.address)
        assert finished(store) > 6


def test_workers_may_join_a_run_that_has_begun(store, tmp_path, caplog, watching):
    with cluster(tmp_path / "cluster", workers=0) as running:

        def join_late(*_):
            if "Waiting for workers" in caplog.text and not running.workers:
                running.workers.append(running.add_worker())

        tasks = toy.squares(6)
        with watching("Tasks", join_late):
            assert run_tasks(tasks, store, scheduler=running.address) == Tally(6, 0)
        assert {store.values(task.hash)["pid"] for task in tasks} == {running.workers[0].pid}


def test_a_cluster_without_workers_or_scheduler_is_reported(store, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "SECONDS_WITHOUT_WORKERS", 0.3)
    with cluster(tmp_path / "cluster", workers=0) as running:
        address = running.address
        with pytest.raises(RunError, match="no workers"):
            run_tasks(toy.squares(2), store, scheduler=address)
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        run_tasks(toy.squares(2), store, scheduler=address)


def test_jobs_and_a_scheduler_together_are_refused(store):
    with pytest.raises(InputError, match="Leave one of them out"):
        run_tasks([], store, jobs=2, scheduler="tcp://127.0.0.1:1")


def test_a_worker_that_started_early_is_used_and_tells_how_far_it_is(store, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "Process", None)
    settings = {"folder": str(tmp_path), "caller": os.getpid()}
    tasks = [Task(toy.report_rows, {"x": x, **settings}) for x in range(2)]
    with processes.head_start("tabnanny", 2, None):
        assert run_tasks(tasks, store, jobs=2) == Tally(2, 0)
    assert (tmp_path / "seen").read_text() == "Rows: 1 of 3"
