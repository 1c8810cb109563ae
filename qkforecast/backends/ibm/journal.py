"""The record of every chunk, every attempt to run it and its counts. It is also the ledger."""

import io
import json
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from qiskit import qpy

from qkforecast.arrays import Ints
from qkforecast.backends.ibm.chunks import KEY_BYTES, Chunk, Circuits, JobOptions
from qkforecast.errors import RunError
from qkforecast.store import RunStore, to_json

_RUN_ID = "ibm.run"
_SCHEMA = (
    "CREATE TABLE ibm_chunks (name TEXT PRIMARY KEY, options TEXT NOT NULL, keys BLOB NOT NULL,"
    " templates BLOB NOT NULL, arrays BLOB NOT NULL)",
    "CREATE TABLE ibm_attempts (id INTEGER PRIMARY KEY, chunk TEXT NOT NULL, fields TEXT NOT NULL)",
    "CREATE TABLE ibm_counts (chunk TEXT PRIMARY KEY, job TEXT NOT NULL, calibration TEXT NOT NULL,"
    " counts BLOB NOT NULL)",
)

# An attempt starts as SENDING. The other states are the service's own, or these.
SENDING = "sending"
REFUSED = "refused"  # The service said no, so there is no job.
LOST = "lost"  # No answer came, and no job appeared in time.
GIVEN_UP = "given up"  # The user no longer waits for its result.
_ENDED = ("done", "failed", "cancelled", REFUSED, LOST, GIVEN_UP)


@dataclass
class Attempt:
    """One submission of a chunk, or one job that was found under its tag.

    Attributes:
        cap: The most that the job may cost, in seconds.
        seconds: What it did cost, once that is settled.
        expires: The time at which a job that has not appeared counts as lost.
    """

    chunk: str
    instance: str
    cap: int
    state: str = SENDING
    job_id: str | None = None
    seconds: float | None = None
    expires: float = 0.0
    reason: str = ""
    out_of_time: bool = False
    id: int | None = None

    @property
    def is_live(self) -> bool:
        return self.state not in _ENDED

    @property
    def committed_seconds(self) -> float:
        return self.cap if self.seconds is None else self.seconds


class Journal:
    """Each write is on disk when it returns."""

    def __init__(self, store: RunStore) -> None:
        self.store = store
        if store.get(_RUN_ID) is None:
            with store.transaction() as connection:
                if store.get(_RUN_ID) is None:
                    for statement in _SCHEMA:
                        connection.execute(statement)
                    # Random, so that repeating an experiment in a new folder measures anew.
                    store.set(_RUN_ID, secrets.token_hex(6))
        self.run_tag = f"qkforecast-{store.get(_RUN_ID)}"

    def tag(self, name: str) -> str:
        """What every job of the chunk `name` carries, and no other."""
        return f"{self.run_tag}-{name}"

    def add(self, chunks: Iterable[Chunk]) -> None:
        with self.store.transaction() as connection:
            for chunk in chunks:
                templates = io.BytesIO()
                qpy.dump([part.template for part in chunk.parts], templates)
                seconds = np.array([part.execution_seconds for part in chunk.parts])
                arrays = _pack([seconds, *(part.values for part in chunk.parts)])
                options, keys = chunk.options.model_dump_json(), b"".join(chunk.keys)
                connection.execute(
                    "INSERT OR IGNORE INTO ibm_chunks VALUES (?, ?, ?, ?, ?)",
                    (chunk.name, options, keys, templates.getvalue(), arrays),
                )

    def chunk(self, name: str) -> Chunk:
        options, keys, templates, arrays = self._row(name, "options, keys, templates, arrays")
        seconds, *values = _unpack(arrays)
        parts = map(Circuits, qpy.load(io.BytesIO(templates)), values, seconds.tolist())
        return Chunk(JobOptions.model_validate_json(options), tuple(parts), split_keys(keys))

    def _row(self, name: str, columns: str) -> Any:
        rows = self.store.query(f"SELECT {columns} FROM ibm_chunks WHERE name = ?", (name,))
        if not rows:
            raise RunError("Another process has withdrawn this work. Run the same command again.")
        return rows[0]

    def names(self) -> list[str]:
        return [name for (name,) in self.store.query("SELECT name FROM ibm_chunks ORDER BY rowid")]

    def tried(self) -> list[str]:
        """The chunks that have had an attempt."""
        return list(dict.fromkeys(attempt.chunk for attempt in self.attempts()))

    def places(self) -> dict[bytes, tuple[str, int]]:
        """The chunk of every circuit, and its position there."""
        return {
            key: (name, position)
            for name, keys in self.store.query("SELECT name, keys FROM ibm_chunks")
            for position, key in enumerate(split_keys(keys))
        }

    def forget_unsent(self, names: Collection[str]) -> None:
        """Drop those of the chunks `names` that were never tried, with any simulated counts."""
        with self.store.transaction() as connection:
            unsent = [(name,) for name in set(names).difference(self.tried())]
            connection.executemany("DELETE FROM ibm_chunks WHERE name = ?", unsent)
            connection.executemany("DELETE FROM ibm_counts WHERE chunk = ?", unsent)

    def attempts(self, name: str | None = None) -> list[Attempt]:
        """The attempts at one chunk, or at all, the oldest first."""
        rows = self.store.query(
            "SELECT id, fields FROM ibm_attempts WHERE chunk = coalesce(?, chunk) ORDER BY id",
            (name,),
        )
        return [Attempt(**{**json.loads(fields), "id": number}) for number, fields in rows]

    def save(self, attempt: Attempt) -> None:
        with self.store.transaction() as connection:
            # In one transaction with the intent, so that no job outlives the record of its pairs.
            self._row(attempt.chunk, "name")
            row = (attempt.id, attempt.chunk, to_json(asdict(attempt)))
            cursor = connection.execute("REPLACE INTO ibm_attempts VALUES (?, ?, ?)", row)
            attempt.id = cursor.lastrowid

    def committed_seconds(self) -> float:
        """The most that this folder has cost or can still cost: bills if settled, else caps."""
        return sum(attempt.committed_seconds for attempt in self.attempts())

    def collected(self) -> dict[str, str]:
        """The job behind each chunk whose counts are on disk."""
        return dict(self.store.query("SELECT chunk, job FROM ibm_counts"))

    def save_counts(
        self, name: str, job_id: str, counts: Sequence[Ints], calibration: Mapping[str, Any] | None
    ) -> None:
        row = (name, job_id, to_json(calibration), _pack([c.astype(np.int32) for c in counts]))
        with self.store.transaction() as connection:
            connection.execute("INSERT OR IGNORE INTO ibm_counts VALUES (?, ?, ?, ?)", row)

    def counts(self, keys: Sequence[bytes]) -> Ints:
        """(circuits, 2**bits) counts of circuits that have all been collected."""
        places = self.places()
        rows = {}
        for name in {places[key][0] for key in keys}:
            ((blob,),) = self.store.query("SELECT counts FROM ibm_counts WHERE chunk = ?", (name,))
            rows[name] = [row for part in _unpack(blob) for row in part]
        return np.array([rows[places[key][0]][places[key][1]] for key in keys])

    def calibrations(self) -> dict[str, dict[str, Any]]:
        """The calibration that each collected chunk ran under, where the service gave it."""
        rows = self.store.query("SELECT chunk, calibration FROM ibm_counts ORDER BY rowid")
        return {name: json.loads(text) for name, text in rows if text != "null"}


def key_array(keys: Iterable[bytes]) -> np.ndarray:
    """The keys as one array for a store, whose bytes `split_keys` takes apart again."""
    return np.frombuffer(b"".join(keys), dtype=np.uint8)


def split_keys(joined: bytes) -> tuple[bytes, ...]:
    return tuple(joined[start : start + KEY_BYTES] for start in range(0, len(joined), KEY_BYTES))


def _pack(arrays: Sequence[np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, *arrays)
    return buffer.getvalue()


def _unpack(blob: bytes) -> list[np.ndarray]:
    with np.load(io.BytesIO(blob), allow_pickle=False) as archive:
        return list(archive.values())
