"""Long work says where it is, and how long it expects to take.

A loop becomes a `Stage` through `track`. Stages nest by themselves, so no function passes progress
on. Quick work shows nothing, and costs a few microseconds.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self, TypeVar

from qkforecast import status_line
from qkforecast.wording import wait_text

_Item = TypeVar("_Item")
Watcher = Callable[["Stage"], None]

# A part that has only just begun would flicker past, and its pace says little.
_SETTLED_SECONDS = 0.5
# "Ten seconds or more" reads as a promise, while the part not yet timed may take an hour.
_TELLING_BOUND_SECONDS = 60

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


class _Open(threading.local):
    innermost: "Stage | None" = None


_open = _Open()
_outermost: dict["Stage", None] = {}


class Wait(NamedTuple):
    """The time that work still needs. With `or_more`, some of it is of a kind not yet timed."""

    seconds: float
    or_more: bool = False


class Glimpse(NamedTuple):
    """A stage at one moment, as another process can be told of it."""

    label: str
    seconds: float
    wait: Wait | None
    places: list[str]


class Stage:
    """A piece of work, for a `with` block.

    Attributes:
        label: What is being done, such as "Fitting loaders". With none, it only informs estimates.
        total: How much there is to do, or None if that is unknown.
        done: How much of it is finished.
        step: How much the step under way will add.
        outer: The stage that this is a part of.
        counts: Whether `done` and `total` count things. If not, they are shown as a percentage.
        aside: Whether its time says nothing of the pace of the work around it, as with a wait.
    """

    def __init__(
        self,
        label: str = "",
        total: float | None = None,
        *,
        counts: bool = True,
        aside: bool = False,
    ) -> None:
        self.label, self.total, self.counts, self.aside = label, total, counts, aside
        self.done: float = 0
        self.step: float = 1
        self.outer: Stage | None = None
        self.inner: Stage | None = None
        self.seconds_aside = self._stepped_at = 0.0
        self._first_step = (0.0, 0.0)

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        self.outer, _open.innermost = _open.innermost, self
        if self.outer is not None:
            self.outer.inner = self
        else:
            _outermost[self] = None
            if _watcher.get() is None:
                status_line.follow(self.status)
        return self

    def __exit__(self, *_: object) -> None:
        if self.outer is None:
            del _outermost[self]
            status_line.forget(self.status)
        elif self.outer.inner is self:
            self.outer.inner = None
        else:  # An abandoned generator, which is closed after the stages around it.
            return
        _open.innermost = outer = self.outer
        part: Stage | None = self
        while part is not None:
            part.inner, part = None, part.inner
        seconds = self.seconds_spent()
        while self.aside and outer is not None:
            outer.seconds_aside += seconds
            outer = outer.outer

    def advance(self, amount: float = 1) -> None:
        self.reach(self.done + amount)

    @contextmanager
    def part(self, amount: float = 1) -> Iterator[None]:
        """The block is the next `amount` of the work."""
        self.step = amount
        yield
        self.advance(amount)

    def reach(self, done: float, total: float | None = None) -> None:
        """Say how much is finished, and perhaps what the total now seems to be."""
        if total is not None:
            self.total = total
        if done != self.done:
            self._stepped_at = self.seconds_spent()
            if not self.done:
                self._first_step = done, self._stepped_at
            self.done = done
        if watcher := _watcher.get():
            watcher(self)

    def seconds_spent(self) -> float:
        return time.monotonic() - self._started - self.seconds_aside

    def wait(self) -> Wait | None:
        """From the pace so far, and from what the part under way expects. None before either."""
        inner = self.inner
        part = inner.wait() if inner and inner._has_settled() else None
        step = min(self.step, (self.total or 0) - self.done)
        if step <= 0 or not (self.done or part):
            return part
        done, seconds = self.done, self._stepped_at
        if done > self._first_step[0]:  # The first step also pays for imports and cold caches.
            done, seconds = done - self._first_step[0], seconds - self._first_step[1]
        under_way = max(self.seconds_spent() - self._stepped_at - self._waiting_seconds(), 0)
        usual = seconds / done * step if done else 0
        this_step = under_way + (part.seconds if part else 0)
        # Like steps know their length. Weights are guesses, and yield to what the part has timed.
        if self.step == 1 or part is None:
            this_step = max(this_step, usual)
        later = (seconds + this_step) / (done + step) * ((self.total or 0) - self.done - step)
        return Wait(this_step - under_way + later, bool(part and part.or_more))

    def places(self) -> list[str]:
        """Where this stage has got to, and then each one inside it."""
        if not self._has_settled():
            return []
        if not self.total:
            place = self.label
        elif self.counts:
            place = f"{self.label}: {self.done:,.0f} of {self.total:,.0f}"
        else:
            place = f"{self.label}: {int(100 * self.done / self.total)}%"
        return [place, *self.inner_places()] if self.label else self.inner_places()

    def inner_places(self) -> list[str]:
        inner = self.inner
        return inner.places() if inner else []

    def glimpse(self) -> Glimpse:
        seconds = self.seconds_spent() - self._waiting_seconds()
        return Glimpse(self.label, seconds, self.wait(), self.places())

    def status(self) -> str:
        """Such as "[0:12] Tasks: 2 of 40, about 5 minutes left · Fitting loaders: 12 of 110"."""
        first, *inner = self.places() or ["Working"]
        wait = self.wait()
        if wait and wait.seconds >= (_TELLING_BOUND_SECONDS if wait.or_more else 1):
            first += f", about {wait_text(wait.seconds)}{' or more' if wait.or_more else ''} left"
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        return f"[{minutes}:{seconds:02}] " + " · ".join([first, *inner[:-1][:1], *inner[-1:]])

    def _has_settled(self) -> bool:
        return time.monotonic() - self._started >= _SETTLED_SECONDS

    def _waiting_seconds(self) -> float:
        """The time so far of the asides that are still open inside this stage."""
        inner = self.inner
        if inner is None:
            return 0.0
        return inner.seconds_spent() if inner.aside else inner._waiting_seconds()


def glimpse_of_process() -> Glimpse | None:
    """The oldest work under way in this process."""
    return next((stage.glimpse() for stage in list(_outermost)), None)


def track(
    items: Collection[_Item], label: str = "", weights: Sequence[float] | None = None
) -> Iterator[_Item]:
    """`items`, as a stage that advances when the loop asks for the next.

    Use it in a `for` statement. A comprehension that raises keeps its iterator, and so its stage,
    open for as long as a notebook keeps the traceback, unless it is inside a `with Stage()`.

    Args:
        weights: The items' relative costs, where they differ.
    """
    total = len(items) if weights is None else sum(weights)
    with Stage(label, total, counts=weights is None) as stage:
        for index, item in enumerate(items):
            stage.step = 1 if weights is None else weights[index]
            yield item
            stage.advance(stage.step)


def track_blocks(count: int, size: int, label: str = "") -> Iterator[slice]:
    """`count` rows in slices of `size` or at least one, as `track` gives items."""
    size = max(size, 1)
    if count <= size:  # The usual case, in which a stage would have nothing to tell.
        yield slice(0, count)
        return
    with Stage(label, count) as stage:
        stage.step = size
        for start in range(0, count, size):
            yield (block := slice(start, min(start + size, count)))
            stage.reach(block.stop)


@contextmanager
def watch_progress(watcher: Watcher | None) -> Iterator[None]:
    """Inside the block, work shows no progress of its own.

    Args:
        watcher: Called with the `Stage` each time that one advances. None keeps work silent.
    """
    token = _watcher.set(watcher or (lambda _: None))
    try:
        yield
    finally:
        _watcher.reset(token)
