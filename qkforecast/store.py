"""The run folder: studies, task results and hardware jobs in one SQLite file."""

import io
import json
import platform
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from qkforecast.errors import InputError, RunError
from qkforecast.files import write_error

FILE_NAME = "run.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"qkfc")
_BUSY_SECONDS = 60
_PACKAGES = (
    "qkforecast",
    "numba",
    "numpy",
    "qiskit",
    "qiskit-aer",
    "qiskit-ibm-runtime",
    "scikit-learn",
    "scipy",
)
_SCHEMA = (
    "CREATE TABLE metadata (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE studies (kind TEXT PRIMARY KEY, description TEXT NOT NULL,"
    " versions TEXT NOT NULL, written TEXT NOT NULL)",
    # The arrays come last, so that reading a result's values never pages through them.
    "CREATE TABLE tasks (hash TEXT PRIMARY KEY, label TEXT NOT NULL, seconds REAL NOT NULL,"
    " error TEXT, result TEXT, arrays BLOB)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


@dataclass(frozen=True, eq=False)
class Result:
    """What a task returns: JSON values, and numeric arrays by name."""

    values: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Record:
    """One row of the `tasks` table: an encoded result, or the error that took its place."""

    hash: str
    label: str
    seconds: float = 0.0
    error: str | None = None
    result: str | None = None
    arrays: bytes | None = None

    @classmethod
    def of(cls, task_hash: str, label: str, result: Result, seconds: float = 0.0) -> Self:
        arrays = None
        if result.arrays:
            buffer = io.BytesIO()
            np.savez(buffer, allow_pickle=False, **result.arrays)
            arrays = buffer.getvalue()
        return cls(task_hash, label, seconds, None, to_json(result.values), arrays)


class RunStore:
    """A run folder, or with `folder=None` its twin in memory.

    Every write is a transaction, so a killed process leaves the last complete state behind.
    With `create=False`, a folder that holds no run is an error.
    """

    def __init__(self, folder: str | Path | None = None, *, create: bool = True) -> None:
        self.folder = None if folder is None else Path(folder)
        self.path = None if self.folder is None else self.folder / FILE_NAME
        if self.path is not None:
            _prepare_folder(self.path, create)
        with self._explained():
            self._connection = sqlite3.connect(
                self.path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None
            )
        try:
            self._check_format()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on disk when the block ends. An inner one joins the outer."""
        if self._connection.in_transaction:
            yield self._connection
            return
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """The rows of a SELECT. It takes no write lock, so it works in a read-only folder."""
        with self._explained():
            return self._connection.execute(statement, parameters).fetchall()

    @contextmanager
    def exclusive(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Take turns with other processes. The system frees the lock of one that is killed."""
        if self.folder is None:
            yield
            return
        lock = FileLock(self.folder / "run.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait()
            lock.acquire()
        except OSError as error:
            raise write_error(self.folder, error) from None
        try:
            yield
        finally:
            lock.release()

    def get(self, key: str, default: Any = None) -> Any:
        """The JSON value kept under `key`."""
        rows = self.query("SELECT value FROM metadata WHERE key = ?", (key,))
        return json.loads(rows[0][0]) if rows else default

    def set(self, key: str, value: Any) -> None:
        with self.transaction() as connection:
            connection.execute("REPLACE INTO metadata VALUES (?, ?)", (key, to_json(value)))

    def save_study(self, kind: str, description: Mapping[str, Any]) -> None:
        """Keep what a report needs to draw this kind of study, in place of any earlier one."""
        written = datetime.now(UTC).isoformat(timespec="seconds")
        row = (kind, to_json(description), to_json(package_versions()), written)
        with self.transaction() as connection:
            connection.execute("REPLACE INTO studies VALUES (?, ?, ?, ?)", row)

    def kinds(self) -> list[str]:
        """The kinds of study that the folder holds, the latest first."""
        return [kind for (kind,) in self.query("SELECT kind FROM studies ORDER BY rowid DESC")]

    def study(self, kind: str) -> dict[str, Any]:
        """The description given to `save_study`."""
        return json.loads(self._study_row(kind)[0])

    def provenance(self, kind: str) -> dict[str, str]:
        """When a study was saved, and by which versions of the packages."""
        _, versions, written = self._study_row(kind)
        return {"written": written, **json.loads(versions)}

    def put(self, records: Iterable[Record]) -> None:
        """Keep results and failures. A finished result is never replaced."""
        rows = ((r.hash, r.label, r.seconds, r.error, r.result, r.arrays) for r in records)
        with self.transaction() as connection:
            connection.executemany(
                "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (hash) DO UPDATE"
                " SET seconds = ?3, error = ?4, result = ?5, arrays = ?6 WHERE error IS NOT NULL",
                rows,
            )

    def has(self, task_hash: str) -> bool:
        """Whether the task has finished without an error."""
        return bool(
            self.query("SELECT 1 FROM tasks WHERE hash = ? AND error IS NULL", (task_hash,))
        )

    def values(self, task_hash: str) -> dict[str, Any] | None:
        """A task's JSON values, or None if it failed or has not run."""
        text = self._cell("result", task_hash)
        return None if text is None else json.loads(text)

    def arrays(self, task_hash: str) -> dict[str, np.ndarray]:
        blob = self._cell("arrays", task_hash)
        if blob is None:
            return {}
        with np.load(io.BytesIO(blob), allow_pickle=False) as archive:
            return dict(archive)

    def result(self, task_hash: str) -> Result | None:
        values = self.values(task_hash)
        return None if values is None else Result(values, self.arrays(task_hash))

    def error(self, task_hash: str) -> str | None:
        """Why the task's last attempt failed, if it did."""
        return self._cell("error", task_hash)

    def failures(self) -> list[tuple[str, str, str]]:
        """The hash, label and error of every task whose last attempt failed."""
        return self.query("SELECT hash, label, error FROM tasks WHERE error IS NOT NULL")

    def _cell(self, column: str, task_hash: str) -> Any:
        rows = self.query(f"SELECT {column} FROM tasks WHERE hash = ?", (task_hash,))
        return rows[0][0] if rows else None

    def _study_row(self, kind: str) -> tuple[str, str, str]:
        rows = self.query(
            "SELECT description, versions, written FROM studies WHERE kind = ?", (kind,)
        )
        if not rows:
            held = ", ".join(self.kinds()) or "none"
            raise InputError(
                f"{self.folder} holds no {kind} study (it holds: {held}). Give the folder that "
                "was passed to --out."
            )
        return rows[0]

    def _check_format(self) -> None:
        count_tables = "SELECT count(*) FROM sqlite_master"
        if self.query(count_tables) == [(0,)]:
            with self.transaction() as connection:
                # Another process may have made the tables since the first look.
                if self.query(count_tables) == [(0,)]:
                    for statement in _SCHEMA:
                        connection.execute(statement)
        if self.query("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise InputError(f"{self.path} belongs to another program. Choose another folder.")
        ((found,),) = self.query("PRAGMA user_version")
        if found != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {found}, and this qkforecast reads format "
                f"{FORMAT_VERSION}. Use the version that wrote it, or choose another folder."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns SQLite's complaints about the file into errors with a remedy."""
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise RunError(
                    f"Cannot write {self.path}: {error}. Finished work is kept; free some disk "
                    "space and run the same command again."
                ) from None
            if code == sqlite3.SQLITE_BUSY:
                raise RunError(
                    f"Another program has kept {self.path} locked for {_BUSY_SECONDS} s. Close "
                    "it and run the same command again."
                ) from None
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise InputError(
                    f"{self.path} is damaged or is no run file: {error}. Choose another folder."
                ) from None
            if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                raise InputError(
                    f"Cannot use {self.path}: {error}. Choose a folder that you can write to."
                ) from None
            raise


def to_json(value: Any) -> str:
    """Strict JSON, in which NumPy values become plain ones and a NaN raises."""
    return json.dumps(value, allow_nan=False, default=lambda array: array.tolist())


@cache
def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            versions[name] = "not installed"
    return versions


def _prepare_folder(path: Path, create: bool) -> None:
    try:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise InputError(
                f"{path.parent} holds no {FILE_NAME}. Give the folder that was passed to --out."
            )
    except OSError as error:
        raise InputError(
            f"Cannot use {path.parent} as a run folder: {error.strerror}. Choose another path."
        ) from None
