"""Submitting, following, collecting and cancelling a plan. Each call may be repeated safely."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from qkforecast import status_line
from qkforecast.backends.ibm.journal import Journal
from qkforecast.backends.ibm.sender import Quote, Sender
from qkforecast.backends.ibm.tracker import Notify, Tracker, quiet
from qkforecast.backends.requests import Overlaps
from qkforecast.devices.device import load_device
from qkforecast.devices.layout import Line
from qkforecast.devices.tiles import tile_lines
from qkforecast.errors import InputError, RunError
from qkforecast.store import RunStore
from qkforecast.studies.hardware.frozen import Frozen, FrozenJobs
from qkforecast.studies.hardware.plan import read_plan
from qkforecast.studies.hardware.pricing import request_cost
from qkforecast.studies.hardware.scoring import check_scoring, score_counts
from qkforecast.studies.hardware.status import JobStatus

_BUDGET = "ibm.max_seconds"
# Below this share of the best qubits' signal, planning again is worth a mention.
_WORTH_REPLANNING = 0.9


@contextmanager
def _tracking(folder: str | Path, instance: str | None, notify: Notify) -> Iterator[Tracker]:
    with RunStore(folder, create=False) as store:
        yield Tracker(Journal(store), instance, notify)


def submit(
    folder: str | Path,
    approve: Callable[[Quote], bool],
    *,
    mode: str = "job",
    max_seconds: float | None = None,
    max_pending: int | None = None,
    give_up: Sequence[str] = (),
    instance: str | None = None,
    notify: Notify = quiet,
) -> Quote | None:
    """Send what the plan still lacks. Returns what was sent, or None if nothing was missing.

    Args:
        approve: Sees the cost after every check has passed. Nothing is sent unless it agrees.
        max_seconds: A new budget for the whole folder, in place of the plan's.
        give_up: Jobs whose results cannot be had, and whose circuits are to be paid for again.
    """
    with _tracking(folder, instance, notify) as tracker:
        store = tracker.journal.store
        plan = read_plan(store)
        if plan.rehearsal:
            raise InputError(f"{folder} holds a rehearsal. Submit the folder of the plan itself.")
        budget_key = f"{_BUDGET}.{plan.request}"
        if max_seconds is None:
            max_seconds = store.get(budget_key, plan.options.max_seconds)
        sender = Sender(tracker, max_seconds, mode, max_pending)

        def consent(quote: Quote) -> None:
            if not tracker.journal.attempts():
                _compare_qubits(Frozen.load(store), quote.backend, notify)
            with status_line.held():  # It may ask the user.
                is_approved = approve(quote)
            if not is_approved:
                raise InputError("Nothing was submitted. Answer yes, or pass --yes, to spend.")
            store.set(budget_key, sender.max_seconds)

        with ExitStack() as stack:
            for job_id in give_up:
                stack.enter_context(tracker.giving_up(job_id))
            return sender.send(plan.chunks, consent)


def _compare_qubits(frozen: FrozenJobs, backend: Any, notify: Notify) -> None:
    """Say so if today's calibration has clearly better qubits than the plan's."""
    plan, today = frozen.plan, load_device(backend)
    request = frozen.sample_request()

    def signal(lines: Sequence[Line]) -> float:
        return fmean(request_cost(today, request, line).budget.fidelity for line in lines)

    tiles = "auto" if plan.other_tiles else 1
    lines = tile_lines(today, request.batch, tiles, pairs=isinstance(request, Overlaps))
    planned, best = signal(plan.lines), signal(lines[: len(plan.lines)])
    if planned < _WORTH_REPLANNING * best:
        others = "the best tiles" if plan.other_tiles else f"the qubits {list(lines[0])}"
        notify(
            f"Today the planned qubits should keep {planned:.0%} of the signal, and {others} "
            f"{best:.0%}. To use those, plan again with --device {plan.device}."
        )


def status(folder: str | Path, *, instance: str | None = None, notify: Notify = quiet) -> JobStatus:
    """Where each job stands. It cancels duplicates and stores the counts that are ready."""
    with _tracking(folder, instance, notify) as tracker:
        tracker.collect(tracker.journal.tried(), wait=False)
        return JobStatus.stored(tracker.journal.store)


def cancel(folder: str | Path, *, instance: str | None = None, notify: Notify = quiet) -> JobStatus:
    """Cancel the jobs that have not ended. Counts are kept, and `submit` can resume later."""
    with _tracking(folder, instance, notify) as tracker:
        tried = tracker.journal.tried()
        cancelled = tracker.cancel(tried)
        try:
            tracker.collect(tried, wait=False)
        except RunError as error:  # The jobs are cancelled all the same.
            notify(str(error))
        return JobStatus({"cancelled": cancelled}, tracker.journal.store)


def collect(
    folder: str | Path,
    *,
    wait: bool = False,
    mitigation: str | None = None,
    noise: str | None = None,
    instance: str | None = None,
    notify: Notify = quiet,
) -> dict[str, Any]:
    """Store the counts and return the comparison. Once all are stored it needs no network.

    It never submits. `mitigation` replaces the plan's, and `noise` is that of the simulation
    beside the counts.
    """
    with _tracking(folder, instance, notify) as tracker:
        journal = tracker.journal
        plan = read_plan(journal.store)
        mitigation = check_scoring(plan, folder, mitigation, noise)
        if not journal.collected().keys() >= set(plan.chunks):
            tried = [name for name in plan.chunks if journal.attempts(name)]
            if not tried:
                start = "rehearse" if plan.rehearsal else "submit"
                raise InputError(f"No job has been sent. Run `qkforecast ibm {start}` first.")
            tracker.collect(tried, wait=wait)
            tracker.require_counts(
                plan.chunks,
                resend=f"`qkforecast ibm submit {folder}` sends only what is missing.",
                retry="Collect again later, or pass --wait.",
            )
        else:
            try:
                tracker.refresh(list(filter(tracker.is_open, plan.chunks)))
            except (InputError, RunError):
                notify("A spare copy of a job may be queued. `ibm status` cancels it when online.")
    return score_counts(folder, mitigation, noise).to_dict()
