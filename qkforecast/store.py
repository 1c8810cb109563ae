"""What a run folder holds: studies, task results and hardware jobs."""

import io
import json
import platform
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple, Self
from zipfile import BadZipFile, ZipFile

import numpy as np

from qkforecast.errors import DamagedRecord, InputError
from qkforecast.files import user_path
from qkforecast.run_file import FORMAT_VERSION, RunFile

FILE_NAME = "run.sqlite"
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
_STUDY_COLUMNS = "kind, description, versions, written"
_BROKEN_ZIP = (BadZipFile, EOFError, OSError, RuntimeError, ValueError, zlib.error)


class EarlierStudy(NamedTuple):
    """A study that a later one of its kind has succeeded."""

    number: int
    kind: str
    title: str
    written: str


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


class RunStore(RunFile):
    """A run folder, or with `folder=None` its twin in memory.

    Reading a record that has changed on disk raises `DamagedRecord`.

    Args:
        create: If false, a folder that holds no run is an error.
        earlier: Show this one of `earlier_studies` alone, in place of the latest of each kind.
    """

    def __init__(
        self, folder: str | Path | None = None, *, create: bool = True, earlier: int | None = None
    ) -> None:
        super().__init__(None if folder is None else user_path(folder) / FILE_NAME, create)
        self._studies = "studies"
        if earlier is not None:
            with self._closed_on_error():
                self._show_earlier(earlier)

    def get(self, key: str, default: Any = None) -> Any:
        """The JSON value kept under `key`."""
        with self._snapshot():
            rows = self.query("SELECT CAST(value AS BLOB) FROM metadata WHERE key = ?", (key,))
            return self._decoded(key, rows[0][0], f"metadata.{key}") if rows else default

    def set(self, key: str, value: Any) -> None:
        text = to_json(value)
        with self.transaction() as connection:
            connection.execute("REPLACE INTO metadata VALUES (?, ?)", (key, text))
            self._keep_checksum(f"metadata.{key}", text)

    def save_study(self, kind: str, description: Mapping[str, Any]) -> None:
        """Keep what a report needs to draw this kind of study, in place of any earlier one."""
        written = datetime.now(UTC).isoformat(timespec="seconds")
        row = (kind, to_json(description), to_json(package_versions()), written)
        with self.transaction() as connection:
            connection.execute("REPLACE INTO studies VALUES (?, ?, ?, ?)", row)
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def succeed_study(self, kind: str, description: Mapping[str, Any]) -> int | None:
        """As `save_study`, but a different study of this kind is kept, and its number returned."""
        number = None
        with self.transaction() as connection:
            other = "FROM studies WHERE kind = ? AND description != ?"
            if self.query(f"SELECT 1 {other}", arguments := (kind, to_json(description))):
                self._make_table("earlier_studies")
                connection.execute(
                    f"INSERT INTO earlier_studies ({_STUDY_COLUMNS}) SELECT * {other}"
                    " AND description NOT IN (SELECT description FROM earlier_studies)",
                    arguments,
                )
                ((number,),) = self.query(
                    "SELECT number FROM earlier_studies JOIN studies USING (kind, description)"
                    " WHERE kind = ?",
                    (kind,),
                )
            self.save_study(kind, description)
        return number

    def reinstate_study(self, number: int) -> None:
        """Make an earlier study the latest of its kind again."""
        with self.transaction() as connection:
            connection.execute(
                f"REPLACE INTO studies SELECT {_STUDY_COLUMNS} FROM earlier_studies"
                " WHERE number = ?",
                (number,),
            )

    def earlier_studies(self) -> list[EarlierStudy]:
        """The studies that others have succeeded, the oldest first."""
        if not self._has_table("earlier_studies"):
            return []
        rows = self.query(
            "SELECT number, kind, CAST(iif(json_valid(description),"
            " json_extract(description, '$.title'), 'damaged') AS BLOB), written"
            " FROM earlier_studies WHERE description NOT IN (SELECT description FROM studies)"
        )
        return [
            EarlierStudy(number, kind, (title or b"").decode(errors="replace"), written)
            for number, kind, title, written in rows
        ]

    def kinds(self) -> list[str]:
        """The kinds of study that the folder holds, the latest first."""
        rows = self.query(f"SELECT kind FROM {self._studies} ORDER BY rowid DESC")
        return [kind for (kind,) in rows]

    def study(self, kind: str) -> dict[str, Any]:
        """The description given to `save_study`."""
        return self._decoded(kind, self._study_row(kind)[0])

    def provenance(self, kind: str) -> dict[str, str]:
        """When a study was saved, and by which versions of the packages."""
        _, versions, written = self._study_row(kind)
        return {"written": written, **self._decoded(kind, versions)}

    def put(self, records: Iterable[Record]) -> None:
        """Keep results and failures. A finished result is never replaced."""
        with self.transaction() as connection:
            for r in records:
                written = connection.execute(
                    "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (hash) DO UPDATE"
                    " SET seconds = ?3, error = ?4, result = ?5, arrays = ?6"
                    " WHERE error IS NOT NULL",
                    (r.hash, r.label, r.seconds, r.error, r.result, r.arrays),
                )
                if written.rowcount and r.result is not None:
                    self._keep_checksum(f"tasks.{r.hash}", r.result)

    def forget(self, task_hashes: Iterable[str]) -> None:
        """Remove records, so that their tasks can be computed again."""
        with self.transaction() as connection:
            connection.executemany("DELETE FROM tasks WHERE hash = ?", zip(task_hashes))

    def is_sound(self, task_hash: str) -> bool:
        """Whether the task has a result, and all of it reads as it was written."""
        try:
            self._archive(task_hash)
            return self.has(task_hash) and self.values(task_hash) is not None
        except DamagedRecord:
            return False

    def has(self, task_hash: str) -> bool:
        """Whether the task has finished without an error."""
        return bool(
            self.query("SELECT 1 FROM tasks WHERE hash = ? AND error IS NULL", (task_hash,))
        )

    def values(self, task_hash: str) -> dict[str, Any] | None:
        """A task's JSON values, or None if it failed or has not run."""
        text = self._cell("result", task_hash)
        return None if text is None else self._decoded(task_hash, text, f"tasks.{task_hash}")

    def arrays(self, task_hash: str) -> dict[str, np.ndarray]:
        blob = self._archive(task_hash)
        if blob is None:
            return {}
        with np.load(io.BytesIO(blob), allow_pickle=False) as archive:
            return dict(archive)

    def result(self, task_hash: str) -> Result | None:
        values = self.values(task_hash)
        return None if values is None else Result(values, self.arrays(task_hash))

    def error(self, task_hash: str) -> str | None:
        """Why the task's last attempt failed, if it did."""
        text = self._cell("error", task_hash)
        return None if text is None else text.decode(errors="replace")

    def failures(self) -> list[tuple[str, str, str]]:
        """The hash, label and error of every task whose last attempt failed."""
        return self.query("SELECT hash, label, error FROM tasks WHERE error IS NOT NULL")

    def _cell(self, column: str, task_hash: str) -> bytes | None:
        rows = self.query(f"SELECT CAST({column} AS BLOB) FROM tasks WHERE hash = ?", (task_hash,))
        return rows[0][0] if rows else None

    def _archive(self, task_hash: str) -> bytes | None:
        if (blob := self._cell("arrays", task_hash)) is None:
            return None
        with suppress(*_BROKEN_ZIP), ZipFile(io.BytesIO(blob)) as archive:
            if archive.testzip() is None:
                return blob
        raise self._damaged(task_hash)

    def _decoded(self, key: str, text: bytes, checksum_key: str | None = None) -> Any:
        kept = []
        if checksum_key and self._has_table("checksums"):
            kept = self.query("SELECT crc FROM checksums WHERE key = ?", (checksum_key,))
        if kept in ([], [(zlib.crc32(text),)]):
            with suppress(ValueError):
                return json.loads(text)
        raise self._damaged(key)

    def _damaged(self, key: str) -> DamagedRecord:
        label = (self._cell("label", key) or b"").decode(errors="replace")
        return DamagedRecord(
            f"The record {label or key!r} in {self.path} is damaged. If it was simulated, the "
            "command that made it computes it again; otherwise restore the file from a copy.",
            key,
        )

    def _keep_checksum(self, key: str, text: str) -> None:
        self._make_table("checksums")
        self._connection.execute(
            "REPLACE INTO checksums VALUES (?, ?)", (key, zlib.crc32(text.encode()))
        )

    def _show_earlier(self, number: int) -> None:
        held = self.earlier_studies()
        if number not in [study.number for study in held]:
            choices = "; ".join(f"{study.number}, {study.title}" for study in held) or "none"
            raise InputError(f"{self.folder} has no earlier study {number!r}. It has: {choices}.")
        self._studies = (
            f"(SELECT number AS rowid, * FROM earlier_studies WHERE number = {int(number)})"
        )

    def _study_row(self, kind: str) -> tuple[bytes, bytes, str]:
        rows = self.query(
            "SELECT CAST(description AS BLOB), CAST(versions AS BLOB), written"
            f" FROM {self._studies} WHERE kind = ?",
            (kind,),
        )
        if not rows:
            held = ", ".join(self.kinds()) or "none"
            raise InputError(
                f"{self.folder} holds no {kind} study (it holds: {held}). Give the folder that "
                "was passed to --out."
            )
        return rows[0]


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
