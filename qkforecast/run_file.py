"""A run folder's SQLite file: its format, its transactions and its lock."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from qkforecast.errors import InputError, RunError
from qkforecast.files import write_error

# Format 2 adds keys to what format 1 held, so a file of either is read as it is.
FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"qkfc")
_BUSY_SECONDS = 60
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
# Made when first written to, so a file may lack them. Arrays carry the checksums of their ZIP.
_OPTIONAL_TABLES = {
    "checksums": "key TEXT PRIMARY KEY, crc INTEGER NOT NULL",
    "earlier_studies": "number INTEGER PRIMARY KEY, kind TEXT NOT NULL,"
    " description TEXT NOT NULL, versions TEXT NOT NULL, written TEXT NOT NULL",
}


class RunFile:
    """The file at `path`, or with None its twin in memory.

    Every write is a transaction, so a killed process leaves the last complete state behind.
    """

    def __init__(self, path: Path | None, create: bool) -> None:
        self.path, self.folder = path, None if path is None else path.parent
        if self.path is not None:
            _prepare_folder(self.path, create)
        with self._explained():
            self._connection = sqlite3.connect(
                self.path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None
            )
        with self._closed_on_error():
            self._check_format()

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

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        """Keeps another process's write from falling between a value and its checksum."""
        self.query("SAVEPOINT snapshot")
        try:
            yield
        finally:
            self.query("RELEASE snapshot")

    def _make_table(self, name: str) -> None:
        self._connection.execute(f"CREATE TABLE IF NOT EXISTS {name} ({_OPTIONAL_TABLES[name]})")

    def _has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)))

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
        if not 1 <= found <= FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {found}, and this qkforecast reads formats 1 to "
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


def _prepare_folder(path: Path, create: bool) -> None:
    try:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise InputError(
                f"{path.parent} holds no {path.name}. Give the folder that was passed to --out."
            )
    except OSError as error:
        raise InputError(
            f"Cannot use {path.parent} as a run folder: {error.strerror}. Choose another path."
        ) from None
