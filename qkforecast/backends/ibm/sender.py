"""Sending the chunks that are missing, once each and inside the budget. Only this file spends."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.calls import ServiceError, reply_seconds
from qkforecast.backends.ibm.chunks import Chunk
from qkforecast.backends.ibm.journal import REFUSED, SENDING, Attempt
from qkforecast.backends.ibm.preflight import (
    check_budget,
    check_chunks,
    check_quota,
    check_rep_delay,
)
from qkforecast.backends.ibm.service import UnansweredError
from qkforecast.backends.ibm.tracker import Tracker
from qkforecast.backends.ibm.waiting import Waiting, pauses
from qkforecast.errors import InputError, RunError, require_integer, require_positive, unknown_name
from qkforecast.progress import track

MODES = ("job", "batch")


@dataclass(frozen=True)
class Quote:
    """What is about to be sent.

    Attributes:
        seconds: The estimate. `cap` is the most that it can cost.
        unanswered_cap: The caps of earlier submissions that got no answer and showed no job.
    """

    backend: Any
    instance: str
    jobs: int
    circuits: int
    shots: int
    seconds: float
    cap: int
    remaining_quota: float | None
    unanswered_cap: int

    def describe(self) -> str:
        quota = self.remaining_quota
        text = (
            f"{self.circuits:,} circuits of {self.shots:,} shots in {self.jobs} job(s) on "
            f"{self.backend.name} will take about {self.seconds:,.0f} QPU seconds, and at most "
            f"{self.cap:,}. They are charged to the instance {self.instance}"
            + ("." if quota is None else f", which has {quota:,.0f} s left.")
        )
        if self.unanswered_cap:
            text += (
                " An earlier submission got no answer. If IBM has stored it after all, it may "
                f"cost up to {self.unanswered_cap:,} s on top of the budget."
            )
        return text


class Sender:
    """
    Args:
        max_seconds: The most that all the jobs of the journal may cost together.
        mode: "job", or "batch" to queue the jobs of one call together.
        max_pending: Wait while this many of the journal's jobs are queued or running.
    """

    def __init__(
        self,
        tracker: Tracker,
        max_seconds: float,
        mode: str = "job",
        max_pending: int | None = None,
    ) -> None:
        if mode not in MODES:
            raise unknown_name("mode", mode, MODES)
        if max_pending is not None:
            require_integer("max_pending", max_pending, 1)
        self.tracker, self.journal = tracker, tracker.journal
        self.max_seconds = require_positive("max_seconds", max_seconds)
        self.mode, self.max_pending = mode, max_pending

    def send(self, names: Sequence[str], approve: Callable[[Quote], None]) -> Quote | None:
        """Send those of `names` that have neither counts nor a job, unless `approve` raises."""
        tracker = self.tracker
        if self.journal.collected().keys() >= set(names):
            return None
        tracker.catch_up(names)
        with self.journal.store.exclusive():
            chunks = [self.journal.chunk(name) for name in names if tracker.needs_sending(name)]
            if not chunks:
                return None
            for failure in filter(None, (tracker.last_failure(chunk.name) for chunk in chunks)):
                tracker.notify(failure)
            fractional = any(part.is_fractional for chunk in chunks for part in chunk.parts)
            backend = tracker.service.backend(chunks[0].options.device, fractional=fractional)
            quote = self._check(chunks, backend)
        approve(quote)
        with tracker.service.batch(backend) if self.mode == "batch" else nullcontext(backend) as to:
            doubtful = 0
            for index, chunk in enumerate(track(chunks, "Sending jobs")):
                self._await_free_slot()
                with self.journal.store.exclusive():
                    later = sum(map(self._cap, chunks[index + 1 :]))
                    doubtful += self._send_one(chunk, to, reserved=later + doubtful)
        return quote

    def _check(self, chunks: list[Chunk], backend: Any) -> Quote:
        service = self.tracker.service
        instance = service.instance.description
        if not service.instance.may_spend:
            raise InputError(
                f"This run is tied to the instance {instance}, and a paid one is charged only when "
                "you name it. Nothing was sent. Pass instance (--instance) to go on."
            )
        configuration = backend.configuration()
        rep_delay = getattr(configuration, "default_rep_delay", None) or 0.0
        allowed = getattr(configuration, "rep_delay_range", None) or (rep_delay, rep_delay)
        check_rep_delay(chunks, backend.name, allowed)
        check_chunks(chunks, backend.name, backend.target, rep_delay)
        if outage := service.outage(backend.name):
            raise RunError(f"{outage}. Nothing was sent; try again later.")
        cap = sum(map(self._cap, chunks))
        check_budget(cap, self.journal.attempts(), self.max_seconds)
        seconds, remaining = sum(chunk.seconds for chunk in chunks), service.remaining_seconds()
        # The quota does not yet show our own jobs in the queue.
        waiting = {attempt.chunk for attempt in self.journal.attempts() if attempt.is_live}
        queued = sum(self.journal.chunk(name).seconds for name in waiting)
        check_quota(seconds + queued, remaining, instance)
        circuits, shots = sum(len(c.keys) for c in chunks), chunks[0].options.executed_shots
        lost = sum(attempt.cap for attempt in self.journal.attempts() if attempt.is_watched)
        return Quote(backend, instance, len(chunks), circuits, shots, seconds, cap, remaining, lost)

    def _cap(self, chunk: Chunk) -> int:
        reached = [a.cap for a in self.journal.attempts(chunk.name) if a.reached_cap]
        if max(reached, default=0) >= limits.MAX_JOB_SECONDS:
            raise InputError(
                f"A job has used all the {limits.MAX_JOB_SECONDS:,} s that IBM allows, and would "
                "again, so it was not sent. Use fewer shots, in a new run folder."
            )
        return limits.time_cap(chunk.seconds * limits.CAP_GROWTH ** len(reached))

    def _await_free_slot(self) -> None:
        with Waiting("Waiting for room in the queue"):
            for poll, pause in enumerate(pauses()):
                pending = [attempt.chunk for attempt in self.journal.attempts() if attempt.is_live]
                if self.max_pending is None or len(pending) < self.max_pending:
                    return
                if poll == 0:
                    self.tracker.notify(f"Waiting for one of {len(pending)} pending jobs to end.")
                time.sleep(pause)
                self.tracker.collect(pending, wait=False)

    def _send_one(self, chunk: Chunk, to: Any, reserved: float) -> int:
        """Leave `chunk` with one job. The caller holds the folder's lock.

        A request without an answer may yet prove to be a job, so it is repeated only if the budget
        holds both copies beside what is `reserved`. Returns the caps of such requests.
        """
        tracker = self.tracker
        rate_pauses = iter(limits.RATE_LIMIT_PAUSES)
        doubtful: list[int] = []
        # Another process may have sent it, or died trying, since we looked.
        if any(attempt.state == SENDING for attempt in self.journal.attempts(chunk.name)):
            tracker.await_unanswered(chunk.name)
        while tracker.needs_sending(chunk.name):
            cap = self._cap(chunk)
            check_budget(cap, self.journal.attempts(), self.max_seconds)
            attempt = Attempt(chunk.name, tracker.service.instance.crn, cap)
            try:
                self._attempt(attempt, chunk, to)
            except UnansweredError as error:
                tracker.await_unanswered(chunk.name)
                if self._has_job(attempt):
                    break
                doubtful.append(cap)
                spare = self.max_seconds - self.journal.committed_seconds() - reserved
                exhausted = len(doubtful) == limits.UNANSWERED_ATTEMPTS
                if error.under_way or exhausted or sum(doubtful) + cap > spare:
                    raise
            except ServiceError as error:
                if error.status != 429 or (pause := next(rate_pauses, None)) is None:
                    raise
                tracker.notify(f"IBM Quantum asks us to slow down (HTTP 429). Waiting {pause:g} s.")
                with Waiting("Pausing"):
                    time.sleep(pause)
            else:
                tracker.notify(f"Submitted job {attempt.job_id}.")
                # A gateway on the way may have sent it twice.
                tracker.reconcile(chunk.name)
                break
        return sum(doubtful)

    def _has_job(self, attempt: Attempt) -> bool:
        return any(a.job_id for a in self.journal.attempts(attempt.chunk) if a.id == attempt.id)

    def _attempt(self, attempt: Attempt, chunk: Chunk, to: Any) -> None:
        """One request, with its intent on disk before it leaves and its outcome after."""
        attempt.expires = time.time() + reply_seconds(chunk.payload_bytes) + limits.TAG_SECONDS
        self.journal.save(attempt)
        tags = [self.journal.run_tag, self.journal.tag(chunk.name)]
        try:
            attempt.job_id = self.tracker.service.submit(to, chunk, tags, attempt.cap)
        except (InputError, ServiceError):
            attempt.state, attempt.seconds = REFUSED, 0.0
            self.journal.save(attempt)
            raise
        attempt.state = "queued"
        self.journal.save(attempt)
