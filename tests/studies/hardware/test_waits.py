"""What plans and jobs say while they take long, and what is refused before it starts."""

import threading
from types import SimpleNamespace

import pytest

from qkforecast import InputError, memory, progress, rehearse, status_line
from qkforecast.backends.ibm import tracker
from qkforecast.progress import Stage
from qkforecast.studies.hardware import jobs
from tests.backends.ibm.fixtures import mock  # noqa: F401
from tests.studies.hardware.fixtures import plan  # noqa: F401

# ruff: noqa: F811


def test_a_plans_progress_rises_to_its_end(plan, watching):
    shares = []
    with watching("Planning", lambda done, total: shares.append(done / total)):
        assert plan().code == 0
    assert len(shares) > 5 and shares == sorted(shares) and shares[-1] == pytest.approx(1)


def test_the_queue_is_named_once_and_promises_no_time(mock, plan, monkeypatch):
    plan()
    mock.hold = True
    jobs.submit(plan.folder, lambda quote: True)
    monkeypatch.setattr(progress, "_SETTLED_SECONDS", 0)
    notes, seen = [], []

    def sleep(_):
        seen.append((outer.places()[-1], outer.wait().or_more))
        if len(seen) == 3:
            mock.finish()

    monkeypatch.setattr(tracker, "time", SimpleNamespace(**vars(tracker.time) | {"sleep": sleep}))
    with Stage("Fitting", 2) as outer:
        outer.advance()
        jobs.collect(plan.folder, wait=True, notify=notes.append)
    assert seen == [("Jobs at IBM Quantum: 1 queued", True)] * 3
    assert notes == ["Waiting for IBM Quantum; it is safe to interrupt."]


def test_the_status_line_keeps_away_from_the_question(mock, plan):
    plan()
    could_write = []

    def refuse(quote):
        lock = status_line._line.lock
        other = threading.Thread(
            target=lambda: could_write.append(lock.acquire(blocking=False) and not lock.release())
        )
        other.start()
        other.join()
        return False

    with pytest.raises(InputError, match="Nothing was submitted"):
        jobs.submit(plan.folder, refuse)
    assert could_write == [False] and not mock.jobs


def test_a_rehearsal_that_cannot_fit_is_refused_before_it_writes(plan, monkeypatch):
    circuits = plan().json["circuits"]
    monkeypatch.setattr(memory, "total_memory", lambda: 10_000)
    with pytest.raises(InputError, match=f"counts of {circuits} circuits of 3 qubits.*--tiles"):
        rehearse(plan.folder)
    assert not (plan.folder / "rehearsal").exists()
