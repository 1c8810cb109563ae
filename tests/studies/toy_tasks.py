"""Quick tasks for the runner's tests, importable by workers."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from qkforecast.errors import InputError
from qkforecast.progress import Stage
from qkforecast.store import Result
from qkforecast.studies.tasks import Task


def square(x, pause=0.0, padding=0):
    time.sleep(pause)
    return Result({"square": x * x, "pid": os.getpid()}, {"range": np.arange(x + padding)})


def squares(count, **settings):
    return [Task(square, {"x": x, **settings}, group=x // 5) for x in range(count)]


def fail_while(flag, mistake=False):
    if Path(flag).exists():
        raise InputError("Remove the flag.") if mistake else ZeroDivisionError("the flag is up")
    return Result({"ok": True})


def not_a_number():
    return Result({"value": float("nan")})


def meet(folder, caller, x, deaths=0):
    """The caller waits until a worker has had a task. Workers die on their first `deaths`."""
    if os.getpid() == caller:
        wait_until(lambda: any(Path(folder).iterdir()))
    else:
        (Path(folder) / str(os.getpid())).touch()
        if len(list(Path(folder).iterdir())) <= deaths:
            os.kill(os.getpid(), signal.SIGKILL)
    threads = max(pool["num_threads"] for pool in threadpool_info())
    return Result({"x": x, "pid": os.getpid(), "threads": threads})


def outlast(folder, caller, x, others):
    """The caller's task ends only once workers have run so many others."""
    if os.getpid() == caller:
        wait_until(lambda: len(list(Path(folder).iterdir())) >= others)
    else:
        (Path(folder) / str(x)).touch()
    return Result({"x": x})


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The condition never held.")
        time.sleep(0.02)


def report_rows(x, caller, folder):
    """A worker's task stands at a third until the caller has seen that."""
    with Stage("Rows", 3) as rows:
        rows.advance()
        deadline = time.monotonic() + 120
        while not Path(folder, "seen").exists() and time.monotonic() < deadline:
            others = rows.outer.outer.elsewhere if os.getpid() == caller else []
            if others and len(others[0].places) == 2:
                Path(folder, "seen").write_text(others[0].places[1])
            time.sleep(0.05)
    return Result({"x": x})
