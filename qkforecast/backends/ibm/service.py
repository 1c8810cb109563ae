"""IBM's service, reduced to the calls that we need and made safe to retry.

Only this file, account.py and sampler.py reach below the client's public interface. Here it is to
stop the client from resending a job, to mend what it sends, and to page through jobs without
trusting the server's count.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from qkforecast.arrays import Ints
from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.account import InstanceRequest, open_runtime
from qkforecast.backends.ibm.calibration import job_calibration
from qkforecast.backends.ibm.calls import ServiceError, SilenceError, call, explained, one_line
from qkforecast.backends.ibm.chunks import Chunk
from qkforecast.backends.ibm.sampler import acceptable_params, read_counts, run_sampler
from qkforecast.devices.device import FRACTIONAL
from qkforecast.errors import InputError, RunError, unknown_name

_PAGE, _MAX_PAGES = 50, 20
_STATES = {"completed": "done", "cancelled - ran too long": "failed"}


class UnansweredError(RunError):
    """A submission that may or may not have become a job."""

    def __init__(self, failure: ServiceError) -> None:
        super().__init__(str(failure))
        self.under_way = isinstance(failure, SilenceError)


class DamagedResultError(RunError):
    """A finished job whose counts did not arrive whole."""


@dataclass(frozen=True)
class Job:
    """`state` is queued, running, done, failed, cancelled, not found, or a word new to us."""

    id: str
    state: str
    reason: str = ""
    out_of_time: bool = False

    @classmethod
    def parse(cls, reply: dict[str, Any]) -> "Job":
        state = reply["state"]
        status = one_line(str(state["status"])).lower()
        code = state.get("reason_code") or state.get("reasonCode")
        out_of_time = str(code) in limits.OUT_OF_TIME_CODES or "too long" in status
        name = "failed" if out_of_time else _STATES.get(status, status)
        reason = explained(state.get("reason"), code, state.get("reason_solution"))
        return cls(reply["id"], name, one_line(reason), out_of_time)


class _Transport(HTTPAdapter):
    """Retries reads only, and lets a job out only with a permit that is good for one request."""

    def __init__(self) -> None:
        statuses = (429, 500, 502, 503, 504)
        retry = Retry(total=3, backoff_factor=0.5, status_forcelist=statuses, raise_on_status=False)
        super().__init__(max_retries=retry)
        self.permits: set[threading.Thread] = set()

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        if request.method == "POST" and str(request.url).endswith("/jobs"):
            # A KeyError here stops a thread that wakes after its deadline.
            self.permits.remove(threading.current_thread())
        return super().send(request, *args, **kwargs)


class Service:
    """A connection to one instance. Every method ends in time, with a result or a clear error."""

    def __init__(self, request: InstanceRequest, like: Any = None) -> None:
        self._runtime, self.instance = open_runtime(request, like)
        self._api = self._runtime._get_api_client(self.instance.crn)
        self._min_delays: dict[str, int] = {}
        self._post_job, self._api.program_run = self._api.program_run, self._post_acceptable_job
        self._transport = _Transport()
        for scheme in ("http://", "https://"):
            self._api._session.mount(scheme, self._transport)

    def _post_acceptable_job(self, *, backend_name: str, params: Any, **settings: object) -> Any:
        params = acceptable_params(params, self._min_delays[backend_name])
        return self._post_job(backend_name=backend_name, params=params, **settings)

    def devices(self) -> dict[str, dict[str, Any]]:
        """The real devices of this instance, by name."""
        listed = call("listing devices", self._api.list_backends)
        return {each["name"]: each for each in listed if each.get("class") != "mock"}

    def backend(self, name: str, *, fractional: bool = False) -> Any:
        """The device `name` with today's calibration, and with `fractional` its rzz and rx."""
        from qiskit_ibm_runtime.exceptions import IBMInputValueError

        if name not in (names := self.devices()):
            raise unknown_name(f"device of the instance {self.instance.description}:", name, names)

        def load() -> Any:
            try:
                backend = self._runtime.backend(name, use_fractional_gates=fractional)
            except IBMInputValueError:
                if not fractional:
                    raise
                raise InputError(
                    f"{name} offers no fractional gates. Leave {FRACTIONAL} out of its name."
                ) from None
            self._min_delays[name] = backend.target.min_length
            return backend

        return call(f"reading the calibration of {name}", load)

    def outage(self, name: str) -> str | None:
        """Why the device `name` runs no jobs now, if so. In maintenance it still accepts them."""
        status = call(f"asking for the status of {name}", lambda: self._api.backend_status(name))
        if not status["operational"]:
            return f"{name} is offline"
        if status["status_msg"] != "active":
            return f"{name} is not active (its status is {one_line(status['status_msg'])!r})"
        return None

    def remaining_seconds(self) -> float | None:
        """What is left of the instance's quota. None where it has no limit in seconds."""
        usage = call("reading the quota", self._runtime.usage)
        return 0.0 if usage.get("usage_limit_reached") else usage.get("usage_remaining_seconds")

    @contextmanager
    def batch(self, backend: Any) -> Iterator[Any]:
        from qiskit_ibm_runtime import Batch

        batch = call("opening a batch", lambda: Batch(backend))
        try:
            yield batch
        finally:
            # An idle batch costs nothing and closes by itself.
            with suppress(ServiceError):
                call("closing the batch", batch.close)

    def submit(self, mode: Any, chunk: Chunk, tags: list[str], cap: int) -> str:
        """Send `chunk` exactly once. Any error but UnansweredError means that no job exists."""
        permits, threads, abandoned = self._transport.permits, [], threading.Event()

        def send() -> str:
            threads.append(threading.current_thread())
            if not abandoned.is_set():
                permits.add(threads[0])
            job = run_sampler(mode, chunk, max_execution_time=cap, environment={"job_tags": tags})
            return job.job_id()

        try:
            return call("submitting a job", send, transfer_bytes=chunk.payload_bytes)
        except ServiceError as error:
            failure = error
        finally:
            abandoned.set()
            posted = bool(threads) and threads[0] not in permits
            permits.clear()
        status = failure.status or 0
        if not posted:
            raise failure
        if not 400 <= status < 500 or status == 408:
            raise UnansweredError(failure)
        message = (
            f"IBM Quantum refused a job (HTTP {status}: {failure.reply}), which cost nothing. Once "
            "the cause has passed, run the same command again."
        )
        if status in (409, 429):
            message += " If too many jobs are pending, max_pending (--max-pending) waits for room."
        raise ServiceError(message, status)

    def find(self, tag: str, *, among_latest: bool = False) -> list[Job]:
        """The jobs that carry `tag`. The latest jobs can show one that the search has not seen."""

        def search() -> list[Job]:
            replies: dict[str, Any] = {}
            for _ in range(_MAX_PAGES):
                page = self._api.jobs_get(limit=_PAGE, skip=len(replies), job_tags=[tag])
                before = len(replies)
                replies.update((reply["id"], reply) for reply in page["jobs"])
                if len(replies) == before or len(replies) >= page["count"]:
                    break
            if among_latest:
                replies.update((r["id"], r) for r in self._api.jobs_get(limit=_PAGE)["jobs"])
            return [Job.parse(r) for r in replies.values() if tag in (r.get("tags") or ())]

        return call("looking for jobs", search)

    def job(self, job_id: str) -> Job:
        try:
            return call(f"asking for job {job_id}", lambda: Job.parse(self._api.job_get(job_id)))
        except ServiceError as error:
            if error.status != 404:
                raise
        # It may yet appear, so it does not count as ended.
        return Job(job_id, "not found")

    def failure_log(self, job_id: str) -> str:
        """The end of a failed job's output, which is where IBM explains some failures."""
        try:
            log = call(f"reading the log of {job_id}", lambda: self._api.job_results(job_id))
        except ServiceError:
            return ""
        return one_line(log.strip().rpartition("\n")[2])

    def cancel(self, job_id: str) -> None:
        try:
            call(f"cancelling job {job_id}", lambda: self._api.job_cancel(job_id))
        except ServiceError as error:
            if error.status not in (404, 409):  # It is gone, or has ended already.
                raise

    def charged_seconds(self, job: Job) -> float | None:
        """What an ended job cost, or None until its bill is settled."""
        try:
            metrics = call(f"reading the bill of {job.id}", lambda: self._api.job_metadata(job.id))
        except ServiceError:
            return None
        usage, times = metrics.get("usage") or {}, metrics.get("timestamps") or {}
        charge = usage.get("qpu_charge_time_seconds")
        if usage.get("status", "pending") != "pending":
            # A job that has run is never free, whatever the status calls its bill.
            return None if job.state == "done" and not charge else charge
        never_ran = job.state != "done" and times.get("created") and not times.get("running")
        return 0.0 if never_ran and not charge else None

    def counts(self, job_id: str, chunk: Chunk) -> list[Ints]:
        def download() -> list[Ints]:
            return read_counts(self._runtime.job(job_id).result(), chunk.parts, chunk.options)

        for pause in (0, *limits.DOWNLOAD_PAUSES):
            time.sleep(pause)
            try:
                return call("fetching a result", download, transfer_bytes=chunk.result_bytes)
            except SilenceError:
                raise
            except ServiceError as error:
                failure = error
        raise DamagedResultError(
            f"Job {job_id} has finished, but its result is empty, cut short or out of reach "
            f"({failure.reply}). Nothing is lost or sent again: run the same command later. If the "
            f"result never arrives, `submit --give-up {job_id}` pays for its circuits again."
        )

    def calibration(self, job_id: str, chunk: Chunk) -> dict[str, Any] | None:
        """The calibration that a job ran under, or None if the service cannot say."""

        def read() -> dict[str, Any]:
            return job_calibration(self._runtime.job(job_id).properties(), chunk)

        try:
            return call("reading a calibration", read)
        except ServiceError:
            return None
