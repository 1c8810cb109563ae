"""A task is a function and its settings, named by a hash of all that decides its result."""

import re
import time
import traceback
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import cache, cached_property
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import cloudpickle
from pydantic import BaseModel
from threadpoolctl import ThreadpoolController

from qkforecast.errors import InputError, RunError
from qkforecast.hashing import digest
from qkforecast.progress import Stage
from qkforecast.store import Record, Result
from qkforecast.studies import format_1

# Raise this with any change that alters a result, so that no run folder's old ones are reused.
# tests/test_result_version.py fails until you do.
RESULT_VERSION = 3

# A Dask worker has several threads, and the caches that tasks share are not made for that.
_ONE_AT_A_TIME = Lock()
_From = TypeVar("_From")
_To = TypeVar("_To")


class Resolved(NamedTuple):
    """A setting that reaches the function as `value` and the hash as `fingerprint`."""

    value: Any
    fingerprint: str


@dataclass(frozen=True, eq=False)
class Task:
    """The call `function(**settings)`, which may run on another machine.

    Attributes:
        function: A module-level function, whose name is hashed. It reads no file of the user's.
        settings: JSON values, arrays, `Settings`, back ends, or anything inside `Resolved`.
        group: Tasks of one group run in order in one process, and so share its caches, unless
            another worker would otherwise be idle. None stands alone.
        label: Names the task in the status line, and when it fails. See `kind_of`.
        former_hash: The hash that format 1 gave the same work, which it keeps while results agree.
        memory: About how many bytes it needs at its peak, which limits how many run at once.
    """

    function: Callable[..., Result]
    settings: Mapping[str, Any]
    group: Hashable = None
    label: str = ""
    former_hash: str | None = None
    memory: float = 0.0

    @cached_property
    def hash(self) -> str:
        name = self.function.__name__
        settings = {key: _identity(value) for key, value in self.settings.items()}
        former = self.former_hash or format_1.hash_by_path(name, settings)
        if former and RESULT_VERSION == format_1.AGREES_WITH_VERSION:
            return former
        return digest(RESULT_VERSION, name, settings)

    @property
    def name(self) -> str:
        return self.label or self.function.__name__

    def run(self) -> Result:
        return self.function(
            **{k: v.value if isinstance(v, Resolved) else v for k, v in self.settings.items()}
        )

    def failure(self, error: str) -> Record:
        return Record(self.hash, self.name, error=error)


def kind_of(name: str) -> str:
    """What tasks of about one cost share: their name, up to a comma or a bracket."""
    return re.split(r" ?[,(]", name, maxsplit=1)[0]


class CannotTravel(Exception):
    """Tasks hold something that cannot be pickled here, or unpickled on the worker."""

    def __str__(self) -> str:
        return (
            f"It cannot be sent to a worker ({self.args[0]}). Keep locks, open files and the like "
            "out of the model and install what it imports on every worker, or use no scheduler."
        )


def submit(worker: Executor, tasks: Sequence[Task]) -> Future[list[Record]]:
    """`attempt` on a worker. Whatever goes wrong is raised by the future.

    The tasks go as bytes, since an executor would take a failure to unpickle for a broken worker.
    """
    try:
        return worker.submit(_attempt_pickled, _convert(cloudpickle.dumps, tasks), RESULT_VERSION)
    except Exception as error:
        failed: Future[list[Record]] = Future()
        failed.set_exception(error)
        return failed


def _attempt_pickled(tasks: bytes, version: int) -> list[Record]:
    if version != RESULT_VERSION:
        raise RunError(f"its results have version {RESULT_VERSION}, not {version}")
    return attempt(_convert(cloudpickle.loads, tasks))


def _convert(pickler: Callable[[_From], _To], value: _From) -> _To:
    try:
        return pickler(value)
    except Exception as error:  # Pickling runs the user's code, which may raise anything.
        raise CannotTravel(f"{type(error).__name__}: {error}") from None


def attempt(tasks: Sequence[Task]) -> list[Record]:
    """Run each task on one thread, which also makes its rounding the same on every worker."""
    modules = frozenset(task.function.__module__ for task in tasks)
    with _ONE_AT_A_TIME, _thread_pools(modules).limit(limits=1):
        return [_attempt(task) for task in tasks]


@cache
def _thread_pools(modules: frozenset[str]) -> ThreadpoolController:
    """Finding the pools takes milliseconds, so look again only when new modules bring theirs."""
    return ThreadpoolController()


def _attempt(task: Task) -> Record:
    start = time.process_time()
    try:
        with Stage(task.name) as stage:
            result = task.run()
        seconds = max(time.process_time() - start - stage.seconds_aside, 0.0)
        return Record.of(task.hash, task.name, result, seconds)
    except (InputError, RunError) as error:
        return task.failure(f"{type(error).__name__}: {error}")
    except Exception as error:
        return task.failure(f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}")


def _identity(value: Any) -> Any:
    if isinstance(value, Resolved):
        return value.fingerprint
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    return value.fingerprint() if hasattr(value, "fingerprint") else value


@dataclass(frozen=True)
class Failure:
    task: str
    error: str


@dataclass(frozen=True)
class Tally:
    """How many distinct tasks were computed now or found in the store, and which failed."""

    computed: int
    reused: int
    failures: tuple[Failure, ...] = ()

    def __add__(self, other: "Tally") -> "Tally":
        failures = self.failures + other.failures
        return Tally(self.computed + other.computed, self.reused + other.reused, failures)

    def raise_for_failures(self) -> None:
        """An `InputError` if the input caused every failure, and otherwise a `RunError`."""
        if not self.failures:
            return
        first = self.failures[0]
        total = self.computed + self.reused + len(self.failures)
        mistake = f"{InputError.__name__}: "
        kind = InputError if all(f.error.startswith(mistake) for f in self.failures) else RunError
        raise kind(
            f"{len(self.failures):,} of {total:,} tasks failed; running again retries them. "
            f"The first was {first.task}: {first.error.removeprefix(mistake)}"
        )
