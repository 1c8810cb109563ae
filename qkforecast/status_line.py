"""The one line that shows work under way: in a terminal, a log or a notebook.

A thread of its own writes it, so it moves while the work is inside one long call.
"""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

QUIET_SECONDS = 2.0
LOG_SECONDS = 4.0
# After so long a log has made its point, and a night's run should not fill it.
_LONG_RUN_SECONDS, _LONG_RUN_LOG_SECONDS = 600.0, 60.0
_TICK_SECONDS = 0.25


class _Log:
    def __init__(self) -> None:
        self._opened = time.monotonic()

    def pause(self) -> float:
        """The time between one line and the next."""
        is_long = time.monotonic() - self._opened > _LONG_RUN_SECONDS
        return _LONG_RUN_LOG_SECONDS if is_long else LOG_SECONDS

    def write(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def clear(self) -> None:
        pass


class _Terminal(_Log):
    def pause(self) -> float:
        return 0.0

    def write(self, text: str) -> None:
        # The whole width is written, over any key that the terminal has echoed. The cursor goes
        # back, so that whatever else is printed starts at the margin.
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(f"\r{text:{width - 1}.{width - 1}}\r", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        self.write("")


class _Notebook(_Log):
    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)

    def pause(self) -> float:
        return 1.0

    def write(self, text: str) -> None:
        self._handle.update({"text/plain": text}, raw=True)

    def clear(self) -> None:
        self._handle.update({}, raw=True)


def _screen() -> _Log:
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return _Notebook()
    return _Terminal() if sys.stderr.isatty() else _Log()


class _Line:
    """Shows the oldest of the work that it follows. Its thread ends when there is none."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.statuses: dict[Callable[[], str], None] = {}
        self.due = 0.0
        self._screen: _Log | None = None
        self._running = False

    def follow(self, status: Callable[[], str]) -> None:
        with self.lock:
            if not self.statuses:
                self.due = time.monotonic() + QUIET_SECONDS
            self.statuses[status] = None
            if not self._running and _is_wanted():
                self._running = True
                threading.Thread(target=self._run, name="qkforecast progress", daemon=True).start()

    def forget(self, status: Callable[[], str]) -> None:
        with self.lock:
            self.statuses.pop(status, None)
            if not self.statuses:
                self.clear()

    def clear(self) -> None:
        screen, self._screen = self._screen, None
        if screen is not None:
            with suppress(OSError, ValueError):
                screen.clear()

    def _run(self) -> None:
        while self._running:
            time.sleep(_TICK_SECONDS)
            # A reader that has left, or a closed stream, must not stop the work.
            with self.lock, suppress(OSError, ValueError):
                self._running = bool(self.statuses)
                if not self._running:
                    return
                if time.monotonic() >= self.due and _is_wanted():
                    self._screen = self._screen or _screen()
                    self.due = time.monotonic() + self._screen.pause()
                    self._screen.write(next(iter(self.statuses))())


def _is_wanted() -> bool:
    """Worker processes leave the talking to the one that started them."""
    is_off = os.environ.get("QKFORECAST_PROGRESS") == "0"
    return not is_off and sys.stderr is not None and multiprocessing.parent_process() is None


_line = _Line()
follow, forget = _line.follow, _line.forget
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_line.__init__)  # type: ignore[misc]


@contextmanager
def held() -> Iterator[None]:
    """Keep the line away while something else is printed or asked."""
    with _line.lock:
        _line.clear()
        try:
            yield
        finally:
            _line.due = time.monotonic() + QUIET_SECONDS
