"""Refuses work that cannot fit in this machine's memory, before it starts."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from qkforecast.errors import InputError
from qkforecast.wording import memory_text

# A container or a batch job is killed at its own limit, however much the machine has.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# The libraries, and the caches when full.
_RESERVED_BYTES = 2**30


@cache
def total_memory() -> int:
    """In bytes. Free memory is not asked, since a refusal must not depend on the moment."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if sys.platform == "linux" and (own := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(own)
    return min(limits)


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse `what`, such as "A Gram matrix of 60,000 windows", if its `size` bytes cannot fit."""
    if size > max(total_memory() - _RESERVED_BYTES, total_memory() / 2):
        raise InputError(
            f"{what} would need about {memory_text(size)} of memory, and this process can have "
            f"{memory_text(total_memory())} in all. {remedy}"
        )
