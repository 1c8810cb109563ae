"""How this package uses Numba."""

from functools import partial
from typing import Any

from numba import njit
from numba.core import event

from qkforecast.progress import Stage

# A type checker takes the wrong one of `njit`'s overloads through `partial`.
_njit: Any = njit
# Without the interpreter's lock, progress is shown and workers are fed during a long loop.
compiled = partial(_njit, cache=True, nogil=True, no_cfunc_wrapper=True)
# For a function that only compiled code calls, and that neither makes nor returns an array. With
# no entry for Python and no reference counts, it takes a fraction of the time to compile.
inner = partial(
    _njit, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False
)


class _Announcer(event.Listener):
    """Names the wait on a first run, and keeps it out of the estimates."""

    def __init__(self) -> None:
        self._stages: list[Stage] = []

    def on_start(self, started: event.Event) -> None:
        if _is_ours(started):
            label = "" if self._stages else "Compiling the simulators (first run only)"
            self._stages.append(Stage(label, aside=True).__enter__())

    def on_end(self, ended: event.Event) -> None:
        if _is_ours(ended):
            self._stages.pop().__exit__()


def _is_ours(compilation: event.Event) -> bool:
    return compilation.data["dispatcher"].py_func.__module__.startswith("qkforecast.")


event.register("numba:compile", _Announcer())
