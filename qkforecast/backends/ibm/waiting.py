"""Waiting for the service: how long between questions, and what is said meanwhile."""

from collections.abc import Iterator

from qkforecast.backends.ibm import limits
from qkforecast.progress import Stage, Wait


class Waiting(Stage):
    """A wait of unknown length, so that the work around it can only say "or more"."""

    def __init__(self, label: str) -> None:
        super().__init__(label, aside=True)

    def wait(self) -> Wait:
        return Wait(0.0, or_more=True)


def pauses() -> Iterator[float]:
    """Quick at first, for a job that ends at once; patient later, for a queue of hours."""
    pause = limits.FIRST_POLL_SECONDS
    while True:
        yield pause
        pause = min(1.3 * pause, limits.LONGEST_POLL_SECONDS)
