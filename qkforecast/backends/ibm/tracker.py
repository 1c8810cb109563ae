"""Bringing the journal up to date with the service. Nothing here can spend."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.account import InstanceRequest
from qkforecast.backends.ibm.calls import ServiceError
from qkforecast.backends.ibm.journal import GIVEN_UP, LOST, SENDING, Attempt, Journal
from qkforecast.backends.ibm.service import DamagedResultError, Job, Service
from qkforecast.backends.ibm.waiting import Waiting, pauses
from qkforecast.errors import DamagedRecord, InputError, RunError
from qkforecast.progress import track

Notify = Callable[[str], None]

COLLECTED, UNSENT = "collected", "not sent"
_EXPECTED = (SENDING, "queued", "running")


def quiet(_: str) -> None:
    """The `Notify` that says nothing."""


def best_attempt(attempts: Sequence[Attempt]) -> Attempt | None:
    """The attempt most likely to bring the counts soon, if any can."""
    usable = [attempt for attempt in attempts if attempt.can_deliver]
    rank = {"done": 0, "running": 1, SENDING: 3}
    return min(usable, key=lambda attempt: rank.get(attempt.state, 2), default=None)


class Tracker:
    """Follows the jobs of a journal. It signs in only when the disk cannot answer.

    Args:
        like: A QiskitRuntimeService, whose account replaces the user's default one.
    """

    def __init__(
        self,
        journal: Journal,
        instance: str | None = None,
        notify: Notify = quiet,
        like: Any = None,
    ) -> None:
        self.journal = journal
        self.notify = notify
        self._instance, self._like = instance, like

    @cached_property
    def service(self) -> Service:
        # Another instance cannot see our jobs, and would take them for lost.
        collected = self.journal.collected()
        holding = {
            attempt.instance
            for attempt in self.journal.attempts()
            if attempt.is_live or (attempt.state == "done" and attempt.chunk not in collected)
        }
        in_use, earlier = min(holding, default=None), self.journal.last_instance()
        service = Service(InstanceRequest(self._instance, in_use, earlier), self._like)
        if others := holding - {service.instance.crn}:
            raise InputError(
                f"This run has jobs under way on the instance {min(others)}. Collect or cancel "
                "them before you name another."
            )
        return service

    def state(self, name: str) -> str:
        """Where the chunk `name` stands, by the journal alone."""
        if name in self.journal.collected():
            return COLLECTED
        attempt = self.current(name)
        return attempt.state if attempt else UNSENT

    def current(self, name: str) -> Attempt | None:
        attempts = self.journal.attempts(name)
        return (best_attempt(attempts) or attempts[-1]) if attempts else None

    def needs_sending(self, name: str) -> bool:
        return name not in self.journal.collected() and not best_attempt(
            self.journal.attempts(name)
        )

    def is_settled(self, name: str) -> bool:
        """Whether the service can have no news of this chunk."""
        return name in self.journal.collected() and not any(
            attempt.seconds is None or attempt.is_watched for attempt in self.journal.attempts(name)
        )

    def is_open(self, name: str) -> bool:
        """Whether a job of this chunk may still be queued or running."""
        return any(a.is_live or a.is_watched for a in self.journal.attempts(name))

    def refresh(self, names: Sequence[str]) -> None:
        """Find each chunk's jobs, cancel all but one of them, and enter their bills."""
        for name in names:
            if not self.is_settled(name):
                with self.journal.store.exclusive():
                    self.reconcile(name)

    def catch_up(self, names: Sequence[str]) -> None:
        """Learn all that decides whether `names` need sending, and what the budget has left."""
        # Every chunk that was ever tried, since any of them may have a bill or a stray copy.
        for name in dict.fromkeys([*self.journal.tried(), *names]):
            if not self.is_settled(name):
                with self._naming_damage(names), self.journal.store.exclusive():
                    self.await_unanswered(name)

    def reconcile(self, name: str) -> None:
        """`refresh` for one chunk. The caller holds the folder's lock."""
        attempts = self.journal.attempts(name)
        asked = time.time()
        searching = any(attempt.state == SENDING or attempt.is_watched for attempt in attempts)
        known = {attempt.job_id for attempt in attempts}
        for job in self.service.find(self.journal.tag(name), among_latest=searching):
            if job.id not in known:
                self._record_found(job, name, attempts)
        for attempt in attempts:
            if attempt.state == SENDING:
                # We hold the lock, so whoever wrote this intent has stopped sending.
                attempt.expires = min(attempt.expires, asked + limits.TAG_SECONDS)
                if asked >= attempt.expires:
                    attempt.state, attempt.seconds = LOST, 0.0
                self.journal.save(attempt)
            elif attempt.is_live:
                self._update(attempt)
        kept = None if name in self.journal.collected() else best_attempt(attempts)
        for attempt in attempts:
            if attempt.is_live and attempt.job_id and attempt is not kept:
                self.notify(f"Cancelling job {attempt.job_id}, a second copy of the same work.")
                self._cancel(attempt)
            if attempt.job_id and not attempt.is_live and attempt.seconds is None:
                attempt.seconds = self.service.charged_seconds(Job(attempt.job_id, attempt.state))
                self.journal.save(attempt)

    def await_unanswered(self, name: str) -> None:
        """Wait until each submission without an answer has appeared or is lost. Needs the lock."""
        for poll, pause in enumerate(pauses()):
            self.reconcile(name)
            waiting = [a.expires for a in self.journal.attempts(name) if a.state == SENDING]
            if not waiting:
                return
            if poll == 0:
                self.notify(
                    "A submission got no answer. Looking for its job for up to "
                    f"{limits.TAG_SECONDS:.0f} s, so as not to pay twice."
                )
            with Waiting("Looking for a job"):
                time.sleep(max(min(pause, max(waiting) - time.time()), 0))

    def download(self, names: Sequence[str]) -> None:
        """Store the counts of every finished job. One bad result does not hold up the others."""
        failures = []
        missing = [name for name in names if name not in self.journal.collected()]
        done = [a for name in missing for a in self.journal.attempts(name) if a.state == "done"]
        for attempt in track(done, "Fetching results"):
            name, job_id = attempt.chunk, str(attempt.job_id)
            if name in self.journal.collected():
                continue
            chunk = self.journal.chunk(name)
            calibration = self.service.calibration(job_id, chunk)
            try:
                counts = self.service.counts(job_id, chunk)
            except DamagedResultError as error:
                failures.append((name, error))
            else:
                self.journal.save_counts(name, job_id, counts, calibration)
        for name, failure in failures:
            if name not in self.journal.collected():
                raise failure

    def collect(self, names: Sequence[str], *, wait: bool) -> None:
        """Store what has finished. With `wait`, return only when no job is queued or running."""
        if damage := self._damage(names):
            self.notify(f"{damage} Fetching them again from IBM Quantum, which costs nothing.")
        with self._naming_damage(names), Waiting("Asking IBM Quantum") as stage:
            self._poll(names, wait, stage)

    def _damage(self, names: Sequence[str]) -> str | None:
        jobs = [job for name, job in self.journal.damaged().items() if name in names]
        return f"The stored counts of job {', '.join(jobs)} are damaged." if jobs else None

    @contextmanager
    def _naming_damage(self, names: Sequence[str]) -> Iterator[None]:
        """Says why finished work needed the service, if that fails."""
        try:
            yield
        except (InputError, RunError) as error:
            if damage := self._damage(names):
                raise DamagedRecord(f"{damage} {error}") from None
            raise

    def _poll(self, names: Sequence[str], wait: bool, stage: Waiting) -> None:
        healthy = time.monotonic()
        shown = None
        for pause in pauses():
            try:
                self.refresh([name for name in names if shown is None or self.is_open(name)])
                self.download(names)
                states = [self.state(name) for name in names]
                live = [a for name in names for a in self.journal.attempts(name) if a.is_live]
                if wait and live and states != shown:
                    tally = ", ".join(f"{n} {state}" for state, n in Counter(states).items())
                    stage.label = f"Jobs at IBM Quantum: {tally}"
                    if shown is None:
                        self.notify("Waiting for IBM Quantum; it is safe to interrupt.")
                    device = self.journal.chunk(live[0].chunk).options.device
                    if outage := self.service.outage(device):
                        self.notify(f"{outage}. Its jobs wait until it is back, or `ibm cancel`.")
                shown = states
                if not (wait and live):
                    return
                self._require_progress(live)
                healthy = time.monotonic() + pause
            except ServiceError:
                if not wait or time.monotonic() - healthy >= limits.OUTAGE_SECONDS:
                    raise
            time.sleep(pause)

    def cancel(self, names: Sequence[str]) -> int:
        """Cancel every job of these chunks that has not ended, and say how many there were."""
        cancelled = 0
        with self.journal.store.exclusive():
            # The known jobs go first: they may be running while we look for the others.
            for search in (False, True):
                for name in names:
                    if search and not self.is_settled(name):
                        self.await_unanswered(name)
                    for attempt in self.journal.attempts(name):
                        if attempt.is_live and attempt.job_id:
                            self._cancel(attempt)
                            cancelled += attempt.state != "done"
        return cancelled

    @contextmanager
    def giving_up(self, job_id: str) -> Iterator[None]:
        """Let a job whose result cannot be had be replaced. If it is not, it still counts."""
        with self.journal.store.exclusive():
            attempts = {attempt.job_id: attempt for attempt in self.journal.attempts()}
            if job_id not in attempts:
                raise InputError(f"This run has no job {job_id!r}. `ibm status` lists its jobs.")
            attempt = attempts[job_id]
            if attempt.state in _EXPECTED:
                self._update(attempt)
            if attempt.state in _EXPECTED:
                raise InputError(
                    f"Job {job_id} is still {attempt.state}. Collect it, or use `ibm cancel`."
                )
            if attempt.is_live:
                self.service.cancel(job_id)
            self.journal.save(replace(attempt, state=GIVEN_UP))
        try:
            yield
        finally:
            with self.journal.store.exclusive():
                if self.needs_sending(attempt.chunk):
                    self.journal.save(attempt)

    def require_counts(self, names: Sequence[str], *, resend: str, retry: str) -> None:
        """Raise RunError unless all `names` are collected. The remedies are the caller's."""
        missing = [name for name in names if name not in self.journal.collected()]
        if not missing:
            return
        kept = f"The counts of {len(names) - len(missing)} of {len(names)} jobs are on disk."
        for name in filter(self.needs_sending, missing):
            raise RunError(
                f"{self.last_failure(name) or 'A job has not been sent.'} {kept} {resend}"
            )
        for name in missing:
            if (attempt := self.current(name)) and attempt.state not in _EXPECTED:
                raise _unknown_status(attempt)
        raise RunError(f"{kept} The others are queued or running. {retry}")

    def last_failure(self, name: str) -> str | None:
        """What became of the latest job of a chunk that needs sending, in IBM's words."""
        tried = [attempt for attempt in self.journal.attempts(name) if attempt.job_id]
        if not tried:
            return None
        last = tried[-1]
        why = f" ({last.reason.rstrip('.')})" if last.reason else ""
        if last.reached_cap:
            return f"Job {last.job_id} has reached its cap of {last.cap} s{why}."
        return f"Job {last.job_id} {'has' if last.state == 'failed' else 'was'} {last.state}{why}."

    def _require_progress(self, live: Sequence[Attempt]) -> None:
        """Raise where waiting for these jobs could last for ever."""
        states = {attempt.state for attempt in live}
        if states.isdisjoint(_EXPECTED):
            raise _unknown_status(live[0])
        if states == {"queued"} and self.service.remaining_seconds() == 0:
            raise ServiceError(
                f"The usage quota of the instance {self.service.instance.description} is spent, so "
                "the queued jobs cannot run. Collect them once it has renewed, or cancel them."
            )

    def _record_found(self, job: Job, name: str, attempts: list[Attempt]) -> None:
        """Enter a job that we did not know of, against the intent that best explains it."""
        unanswered = [a for state in (LOST, SENDING) for a in attempts if a.state == state]
        if unanswered:
            attempt = unanswered[-1]
        else:
            cap = (
                attempts[-1].cap if attempts else limits.time_cap(self.journal.chunk(name).seconds)
            )
            attempts.append(attempt := Attempt(name, self.service.instance.crn, cap))
        # The search can lag, so the state is left for the job's own record to correct.
        attempt.job_id, attempt.state, attempt.seconds = job.id, "queued", None
        self.journal.save(attempt)

    def _update(self, attempt: Attempt) -> None:
        job = self.service.job(str(attempt.job_id))
        if job.state != attempt.state:
            attempt.state, attempt.reason = job.state, job.reason
            if job.state == "failed" and not job.reason:
                attempt.reason = self.service.failure_log(job.id)
            attempt.out_of_time = job.out_of_time
            self.journal.save(attempt)

    def _cancel(self, attempt: Attempt) -> None:
        self.service.cancel(str(attempt.job_id))
        self._update(attempt)


def _unknown_status(attempt: Attempt) -> ServiceError:
    return ServiceError(
        f"IBM Quantum gives job {attempt.job_id} the status {attempt.state!r}. Look at it on the "
        f"dashboard and collect again. If it is gone, `submit --give-up {attempt.job_id}` pays for "
        "its circuits again."
    )
