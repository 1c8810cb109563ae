"""Long work says where it is, and how long it expects to take.

A loop becomes a `Stage` through `track`. Stages nest by themselves, so no function passes progress
on. Quick work shows nothing, and costs a few microseconds.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self, TypeVar

from qkforecast import status_line
from qkforecast.wording import wait_text

_Item = TypeVar("_Item")
Watcher = Callable[["Stage"], None]

# A part that has only just begun would flicker past, and its pace says little.
_WORTH_NAMING_SECONDS = 0.5

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


class _Open(threading.local):
    innermost: "Stage | None" = None


_open = _Open()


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
        self._seconds_aside = self._stepped_at = 0.0
        self._first_step = (0.0, 0.0)

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        self.outer, _open.innermost = _open.innermost, self
        if self.outer is not None:
            self.outer.inner = self
        elif _watcher.get() is None:
            status_line.follow(self.status)
        return self

    def __exit__(self, *_: object) -> None:
        if self.outer is None:
            status_line.forget(self.status)
        elif self.outer.inner is self:
            self.outer.inner = None
        else:  # An abandoned generator, which is closed after the stages around it.
            return
        _open.innermost = outer = self.outer
        seconds = time.monotonic() - self._started - self._seconds_aside
        while self.aside and outer is not None:
            outer._seconds_aside += seconds
            outer = outer.outer

    def advance(self, amount: float = 1) -> None:
        self.reach(self.done + amount)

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
        return time.monotonic() - self._started - self._seconds_aside

    def seconds_left(self) -> float | None:
        """From the pace so far, and from what the part under way expects. None before either."""
        if self.parts()[-1].aside and not self.aside:
            return None
        inner_left = self.inner_seconds_left()
        if self.total is None:
            return inner_left
        if not self.done and inner_left is None:
            return None
        done, seconds = self.done, self._stepped_at
        if done > self._first_step[0]:  # The first step also pays for imports and cold caches.
            done, seconds = done - self._first_step[0], seconds - self._first_step[1]
        step = min(self.step, self.total - self.done)
        if step <= 0:
            return inner_left
        under_way = self.seconds_spent() - self._stepped_at
        this_step = max(under_way + (inner_left or 0), seconds / done * step if done else 0)
        pace = (seconds + this_step) / (done + step)
        return this_step - under_way + pace * (self.total - self.done - step)

    def inner_seconds_left(self) -> float | None:
        inner = self.inner
        if inner is None or inner.seconds_spent() < _WORTH_NAMING_SECONDS:
            return None
        return inner.seconds_left()

    def parts(self) -> list["Stage"]:
        """This stage, and those that are open inside it."""
        inner = self.inner
        return [self] if inner is None else [self, *inner.parts()]

    def place(self) -> str:
        if not self.total:
            return self.label
        if self.counts:
            return f"{self.label}: {self.done:,.0f} of {self.total:,.0f}"
        return f"{self.label}: {int(100 * self.done / self.total)}%"

    def status(self) -> str:
        """Such as "Fitting: 2 of 40, about 5 minutes left · Fitting loaders: 12 of 110"."""
        named = [p for p in self.parts() if p.label and p.seconds_spent() >= _WORTH_NAMING_SECONDS]
        places = [part.place() for part in named] or ["Working"]
        left = self.seconds_left()
        if left is not None and left >= 1:
            places[0] += f", about {wait_text(left)} left"
        elif not named or not named[-1].total:
            places[-1] += f", {wait_text((named or [self])[-1].seconds_spent())} so far"
        return " · ".join(places if len(places) < 4 else [*places[:2], places[-1]])


def track(
    items: Collection[_Item], label: str = "", weights: Sequence[float] | None = None
) -> Iterator[_Item]:
    """`items`, as a stage that advances when the loop asks for the next.

    Args:
        weights: The items' relative costs, where they differ.
    """
    total = len(items) if weights is None else sum(weights)
    with Stage(label, total, counts=weights is None) as stage:
        for index, item in enumerate(items):
            stage.step = 1 if weights is None else weights[index]
            yield item
            stage.advance(stage.step)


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
