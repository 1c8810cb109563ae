"""For a long call that holds the interpreter's lock, and so would freeze progress and Ctrl-C."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from multiprocessing import parent_process
from pickle import PicklingError
from typing import TypeVar

_Result = TypeVar("_Result")


def in_own_process(call: Callable[[], _Result]) -> _Result:
    """The result of `call`. It runs here if this is a worker, or if it cannot be sent."""
    if parent_process() is None:
        from joblib.externals.loky import ProcessPoolExecutor

        process = ProcessPoolExecutor(1)
        try:
            with suppress(PicklingError, BrokenExecutor):
                return process.submit(call).result()
        finally:
            process.shutdown(kill_workers=True)
    return call()
