"""Writes the files that we hand to the user, and explains a failure to read or write one."""

import os
from contextlib import suppress
from pathlib import Path

from qkforecast.errors import InputError, RunError


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that no reader or kill ever meets half of it."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise write_error(path, error) from None


def write_error(path: Path, error: OSError) -> RunError:
    return RunError(
        f"Cannot write {path}: {error.strerror}. Free some disk space or correct the folder's "
        "permissions, and run the same command again."
    )


def read_error(path: str | Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}. Check the path.")
