"""The back end that runs on IBM Quantum."""

import platform
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from qiskit.providers import BackendV2

from qkforecast import status_line
from qkforecast.arrays import Floats, Ints
from qkforecast.backends.ibm.account import origin_of
from qkforecast.backends.ibm.calibration import (
    store_device,
    stored_device,
    stored_tile_counts,
)
from qkforecast.backends.ibm.chunks import JobOptions, compile_request, cut
from qkforecast.backends.ibm.devices import ibm_name, live_device
from qkforecast.backends.ibm.journal import Journal, key_array, split_keys
from qkforecast.backends.ibm.sender import Sender
from qkforecast.backends.ibm.tracker import Tracker
from qkforecast.backends.requests import Estimate, Request
from qkforecast.backends.sampling import SamplingBackend
from qkforecast.backends.tile_counts import TileCounts, compare_tiles
from qkforecast.devices.calibration import Device
from qkforecast.devices.device import FRACTIONAL, DeviceLike, load_device, split_fractional
from qkforecast.devices.noise import as_measured
from qkforecast.devices.targets import device_from_backend
from qkforecast.errors import InputError
from qkforecast.files import user_path
from qkforecast.hashing import digest
from qkforecast.store import FILE_NAME, Record, Result, RunStore

DEFAULT_RUN_DIR = "qkforecast-ibm"


class IBM(SamplingBackend):
    """Runtime sampler jobs, inside a budget that the run folder enforces.

    A call waits for its jobs. After any failure the same call resumes, and a circuit whose counts
    are in the folder is never run again. The folder keeps the calibration of its first use, so
    that training and test circuits run on the same qubits.

    Args:
        device: IBM's name for it, such as "ibm_kingston", or "best". A back end from a
            QiskitRuntimeService brings that service's account, and the instance if you named one.
            Only a name such as "ibm_kingston+fractional" runs the fractional rzz and rx.
        max_seconds: The most QPU time that all jobs in the folder may cost together, whichever
            object or process sent them. Without it nothing is sent.
        run_dir: The journal's folder; by default qkforecast-ibm in the working directory.
        qubits: The connected physical qubits on which the circuit starts. None chooses the best.
        tiles: How many lines run side by side, or "auto" for all that fit. `shots` then counts
            executions of the chip. A tile that clearly disagrees with the rest is left out.
        rep_delay: Microseconds between shots; by default the device's own. Less is cheaper, and
            leaves more qubits in |1>.
        twirling: Twirl gates and measurements. It may round the shots up.
        decoupling: Fill idle time with dynamical decoupling.
        mode: "job", or "batch" to queue the jobs of one call together.
        instance: The IBM instance's name or CRN. A paid one is used only if it is named: here,
            in QISKIT_IBM_INSTANCE or in the saved account, in that order.
        max_pending: Wait while this many jobs are queued or running.
    """

    spends: ClassVar[bool] = True
    shots: int

    def __init__(
        self,
        device: DeviceLike,
        shots: int = 1024,
        max_seconds: float | None = None,
        run_dir: str | Path | None = None,
        *,
        qubits: Sequence[int] | None = None,
        tiles: int | str = 1,
        rep_delay: float | None = None,
        twirling: bool = False,
        decoupling: bool = False,
        mode: str = "job",
        instance: str | None = None,
        max_pending: int | None = None,
    ) -> None:
        self.device = device
        self.shots = shots
        self.max_seconds = max_seconds
        self.run_dir = run_dir
        self.qubits = qubits
        self.tiles = tiles
        self.rep_delay = rep_delay
        self.twirling = twirling
        self.decoupling = decoupling
        self.mode = mode
        self.instance = instance
        self.max_pending = max_pending
        # Clones and pickles carry these, so that they all charge one ledger wherever they run.
        self._origin = Path.cwd()
        self._host = platform.node()

    def __getstate__(self) -> dict[str, Any]:
        """A signed-in back end holds the key, so a pickle only names it and its instance."""
        state = dict(super().__getstate__())
        runtime, instance = origin_of(self.device)
        if runtime is not None:
            state.update(device=ibm_name(self.device), instance=self.instance or instance)
        return state

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    @property
    def folder(self) -> Path:
        return self._origin / user_path(self.run_dir or DEFAULT_RUN_DIR)

    @property
    def seconds_used(self) -> float:
        """What the folder's jobs have cost. One without a settled bill counts as its cap."""
        if not self._has_journal():
            return 0.0
        with self._store() as store:
            return Journal(store).committed_seconds()

    @property
    def has_device(self) -> bool:
        return True

    @property
    def keeps_idle_qubits(self) -> bool:
        return self._has_journal() and self.resolved_device().from_format_1

    def resolved_device(self) -> Device:
        name = self._device_name
        if self.max_seconds is None and not self._has_journal():
            # Nothing can run, but circuits can be inspected, which needs no account.
            if isinstance(self.device, BackendV2):
                return device_from_backend(self.device, fractional=False).pin(self.qubits)
            try:
                return load_device(self.device).pin(self.qubits)
            except InputError:
                raise self._no_budget() from None
        # Runtime runs a fake back end locally, so whoever passes one expects to spend nothing.
        if (given := str(getattr(self.device, "name", self.device))).lower().startswith("fake"):
            raise InputError(
                f"The device is {given}, a local simulator, but IBM sends real jobs. Simulate it "
                f"with Noisy or AerShots, or write IBM({name!r}, ...) to spend QPU time."
            )
        with self._store() as store:
            if not store.has(key := f"ibm.device.{name}"):
                service = self._tracker(store).service
                store_device(store, key, live_device(service, self.device, tiles=self.tiles))
            # Format 1 knew no fractional gates, so its calibrations lack that key.
            is_format_1 = "rzz" not in (store.values(key) or {})
            return replace(stored_device(store, key), from_format_1=is_format_1).pin(self.qubits)

    def qubit_readout_errors(self, device: Device, qubits: Sequence[int]) -> Floats:
        return as_measured(device.readout[list(qubits)], self.twirling)

    def fingerprint(self) -> str:
        settings: list[object] = [
            self.shots,
            self.twirling,
            self.decoupling,
            list(self.qubits or ()),
        ]
        if (self.tiles, self.rep_delay) != (1, None):
            settings += [self.tiles, self.rep_delay]
        return digest("IBM", self._device_name, str(self.folder), settings)

    def answer(self, request: Request) -> Estimate:
        """Without any tile that has gone bad, and with the readout errors that its jobs met."""
        measured = self.tile_counts(request)
        scores, kept = compare_tiles([measured])
        for tile in np.flatnonzero(~kept):
            _say(
                f"Tile {tile} is left out: its agreement with the other tiles is "
                f"{scores[tile]:.2f}, where 1 is the same and 0 is noise."
            )
        return measured.estimate(kept)

    def tile_counts(self, request: Request) -> TileCounts:
        keys, device = self._collected_keys(request), self.resolved_device()
        with self._store() as store:
            return stored_tile_counts(Journal(store), request, keys, device)

    def run(self, request: Request) -> Ints:
        keys = self._collected_keys(request)
        with self._store() as store:
            return Journal(store).counts(keys)

    def _collected_keys(self, request: Request) -> Sequence[bytes]:
        """The keys of the request's circuits, once all of them have counts."""
        self.check(request)
        if self.max_seconds is None and not self._has_journal():
            raise self._no_budget()
        device = self.resolved_device()
        settings = {key: getattr(self, key) for key in JobOptions.model_fields}
        options = JobOptions.checked({**settings, "device": device.name}, "IBM")
        with self._store() as store:
            tracker = self._tracker(store)
            journal = tracker.journal
            keys, added = _enter(request, device, options, self.tiles, journal)
            try:
                names, trimmed = _chunks_for(keys, tracker)
                added += trimmed
                if self.max_seconds is not None or any(map(tracker.needs_sending, names)):
                    self._sender(tracker).send(names, lambda quote: _say(quote.describe()))
            finally:
                # Smaller requests must not come to depend on work that was refused.
                journal.forget_unsent(added)
            if not journal.collected().keys() >= set(names):
                tracker.collect(names, wait=True)
                again = "Make the same call again, and only what is missing is sent."
                tracker.require_counts(names, resend=again, retry=again)
            return keys

    @property
    def _device_name(self) -> str:
        """With its gates, since a folder keeps a calibration for each set of them."""
        name = ibm_name(self.device)
        return name + FRACTIONAL if split_fractional(self.device)[1] else name

    def _has_journal(self) -> bool:
        return (self.folder / FILE_NAME).is_file()

    def _store(self) -> RunStore:
        if platform.node() != self._host and not self._has_journal():
            raise InputError(
                f"This IBM back end was made on {self._host}, and its ledger {self.folder} is not "
                "on this machine, so the budget could not hold. Use a run_dir that both share."
            )
        return RunStore(self.folder)

    def _tracker(self, store: RunStore) -> Tracker:
        runtime, instance = origin_of(self.device)
        return Tracker(Journal(store), self.instance or instance, _say, runtime)

    def _sender(self, tracker: Tracker) -> Sender:
        if self.max_seconds is None:
            raise self._no_budget()
        return Sender(tracker, self.max_seconds, self.mode, self.max_pending)

    def _no_budget(self) -> InputError:
        return InputError(
            "IBM spends QPU time, so it needs a budget. Give max_seconds, as in "
            f"IBM({ibm_name(self.device)!r}, max_seconds=60), or simulate with Noisy."
        )


def _enter(
    request: Request, device: Device, options: JobOptions, tiles: int | str, journal: Journal
) -> tuple[Sequence[bytes], list[str]]:
    """The keys of the request's circuits, and the chunks that were added for the new ones."""
    store = journal.store
    # Remembered by request, since another release may compile the same pair differently.
    extras = [] if tiles == 1 else [tiles]
    if device.rzz:
        extras.append(FRACTIONAL)
    label = f"ibm.request.{digest(request.digest, options.model_dump(), device.pinned, *extras)}"
    if store.has(label):
        keys = split_keys(store.arrays(label)["keys"].tobytes())
        if journal.places().keys() >= set(keys):
            return keys, []
    work = compile_request(request, device, options, tiles)
    with store.transaction():
        journal.add(chunks := cut(work.circuits, options, frozenset(journal.places())))
        store.put([Record.of(label, "request", Result({}, {"keys": key_array(work.keys)}))])
    return work.keys, [chunk.name for chunk in chunks]


def _chunks_for(keys: Sequence[bytes], tracker: Tracker) -> tuple[list[str], list[str]]:
    """The chunks that bring these circuits' counts, and those of them that were just added.

    A failed or cancelled job may hold other circuits too, which this request must not pay for.
    """
    journal = tracker.journal
    places = journal.places()
    wanted = set(keys)
    names = list(dict.fromkeys(places[key][0] for key in keys))
    collected, tried = journal.collected(), journal.tried()
    unfinished = [name for name in names if name in tried and name not in collected]
    if unfinished:
        tracker.catch_up(unfinished)
    oversized = [
        chunk
        for chunk in map(journal.chunk, filter(tracker.needs_sending, unfinished))
        if any(key not in wanted or places[key][0] != chunk.name for key in chunk.keys)
    ]
    if not oversized:
        return names, []
    kept = set(names).difference(chunk.name for chunk in oversized)
    spare = frozenset(key for key in places if key not in wanted or places[key][0] in kept)
    parts = [part for chunk in oversized for part in chunk.parts]
    journal.add(trimmed := cut(parts, oversized[0].options, spare))
    added = [chunk.name for chunk in trimmed]
    return [name for name in names if name in kept] + added, added


def _say(text: str) -> None:
    with status_line.held():
        print(text, file=sys.stderr)
