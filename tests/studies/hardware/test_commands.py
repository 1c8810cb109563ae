"""`qkforecast ibm` from plan to comparison, with the real client and a mock service."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from qkforecast import AeRot, FidelityKernel
from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.journal import Journal
from qkforecast.devices.native import NativeTemplate
from qkforecast.errors import RunError
from qkforecast.store import RunStore
from qkforecast.studies.hardware.frozen import Frozen
from qkforecast.studies.hardware.jobs import submit
from qkforecast.studies.hardware.replay import Replay
from tests.backends.ibm.fixtures import mock  # noqa: F401
from tests.backends.ibm.mock_device import active_qubits
from tests.backends.ibm.mock_service import KEY, LIVE, drop, snapshot
from tests.backends.ibm.test_backend import assert_within_sampling_error, overlaps
from tests.backends.ibm.test_damage import damage
from tests.studies.hardware.fixtures import PAIRS, SMALL, plan  # noqa: F401

# ruff: noqa: F811


def assert_noiseless_counts_give_the_exact_gram(folder):
    """Every planned pair, training and test, against the states of the logical circuits."""
    with RunStore(folder) as store:
        frozen = Frozen.load(store)
        counts = Journal(store).counts(frozen.keys)
    design = frozen.plan.design
    spans = frozen.split.train, frozen.split.test
    inputs = [span.inputs[:, np.argmax(design.weights)] for span in spans]
    feature_map = AeRot(design.params["feature_map__scale"], loader_gates=3)
    centres = inputs[0][list(design.landmark_rows) or slice(None)]
    replay = Replay(frozen.device, frozen.plan.lines, frozen.index, counts, np.zeros((1, 3, 2)))
    kernel = FidelityKernel(feature_map, replay)
    assert overlaps(feature_map, centres, centres).std() > 0.1
    assert_within_sampling_error(kernel.estimate(centres), overlaps(feature_map, centres, centres))
    exact = overlaps(feature_map, inputs[1], centres)
    assert_within_sampling_error(kernel.estimate(inputs[1], centres), exact)


def test_plan_submit_and_collect_in_separate_processes(mock, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "qkforecast", "ibm", *map(str, arguments), "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        assert KEY not in done.stdout + done.stderr
        assert "Warning" not in done.stderr
        return json.loads(done.stdout)

    folder, mock.hold = tmp_path / "run", True
    options = ("--max-seconds", 30, "--loader-gates", 3, "--pin", "153,154,155", "--twirling")
    planned = run("plan", *SMALL, *PAIRS, *options, "--out", folder)
    assert not mock.requests
    assert run("submit", folder, "--yes")["jobs"] == planned["jobs"] == 1
    mock.finish()
    outcome = run("collect", folder, "--wait")

    (job,) = mock.jobs.values()
    assert job.executions == planned["circuits"] * planned["shots"]
    assert [active_qubits(item.circuit) for item in job.program.items] == [[153, 154, 155]]
    assert job.seconds == outcome["seconds"] < planned["seconds"] < job.request["cost"] <= 30
    assert_noiseless_counts_give_the_exact_gram(folder)
    assert [(row["model"], row["backend"]) for row in outcome["results"][::2]] == [
        ("aerot", "ibm:ibm_kingston"),
        ("aerot", "noisy:kingston"),
        ("aerot", "exact"),
        ("rbf", None),
        ("matern", None),
        ("recency", None),
    ]
    assert outcome["calibration"]["qubits"].keys() == {"153", "154", "155"}
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert folder / "report.html" in files
    assert not any(KEY.encode() in path.read_bytes() for path in files)


def test_collect_works_again_offline_with_another_mitigation(
    cli, mock, plan, tmp_path, monkeypatch
):
    data = tmp_path / "wave.csv"
    data.write_text("level\n" + "\n".join(map(str, np.sin(0.4 * np.arange(200)))))
    assert plan(data, "--landmarks", 4, "--mitigation", "none").json["circuits"] == 10 + 8 * 5
    data.unlink()
    cli("ibm", "submit", plan.folder, "--yes")
    first = cli("ibm", "collect", plan.folder, "--json").json
    assert_noiseless_counts_give_the_exact_gram(plan.folder)

    mock.requests.clear()
    moved = shutil.move(plan.folder, tmp_path / "moved")
    # As if a later release compiled the same windows to other angles, and chose other landmarks.
    monkeypatch.setattr("qkforecast.models.expansion.spaced_rows", lambda _, most: np.arange(most))
    angles = NativeTemplate.angles
    monkeypatch.setattr(NativeTemplate, "angles", lambda *given: 0.5 * angles(*given))
    with RunStore(moved) as store:
        store.forget(store.study("hardware")["cells"][0]["tasks"])
    again = cli("ibm", "collect", moved, "--json").json["results"][:2]
    assert [row["r2"] for row in again] == [row["r2"] for row in first["results"][:2]]
    other = cli("ibm", "collect", moved, "--mitigation", "readout+shift", "--json").json
    assert other["gram"][0]["raw_error"] == first["gram"][0]["raw_error"]
    assert other["gram"][0]["error"] != first["gram"][0]["error"]
    refused = cli("ibm", "collect", moved, "--mitigation", "zne")
    assert (refused.code, "3 copies of each gate" in refused.err) == (2, True)
    assert not mock.requests


@pytest.mark.parametrize("step", ["collect", "rehearse"])
def test_readout_correction_knows_that_a_plan_twirls(cli, mock, plan, step):
    """Twirled, a 0 is misread 11% of the time. The gates are perfect."""
    mock.misread(0.02, 0.2)
    fixed = ("--device", "ibm_manila", "--shots", 2048, "--landmarks", 4, "--mitigation", "readout")
    # The draw of the flips is noise too, and these shots take the most draws.
    plan(*fixed, "--twirling", seconds=60)
    cli("ibm", "submit", plan.folder, "--yes")
    measured, simulated = cli("ibm", step, plan.folder, "--json").json["gram"]
    for row in (measured, simulated):
        assert row["self_fidelity"] == pytest.approx(0.89**3, abs=0.03)
        assert row["error"] < 0.06


def test_damaged_counts_are_fetched_again_and_paid_for_only_when_given_up(cli, mock, plan):
    plan()
    cli("ibm", "submit", plan.folder, "--yes")
    first = cli("ibm", "collect", plan.folder, "--json").json
    damage(plan.folder, "ibm_counts", "counts")
    assert cli("ibm", "collect", plan.folder, "--json").json == first

    damage(plan.folder, "ibm_counts", "counts")
    mock.jobs["j"].result = ""
    assert "--give-up j" in cli("ibm", "collect", plan.folder).err
    again = ("ibm", "submit", plan.folder, "--yes", "--max-seconds", 60, "--json")
    assert cli(*again).json["jobs"] == 0
    assert cli(*again, "--give-up", "j").json["jobs"] == 1
    assert cli("ibm", "collect", plan.folder, "--json").json["seconds"] == mock.seconds


def test_a_rehearsal_simulates_damaged_counts_again(cli, plan):
    plan("--shots", 64, "--landmarks", 4)
    first = cli("ibm", "rehearse", plan.folder, "--json").json
    damage(plan.folder / "rehearsal", "ibm_counts", "counts")
    assert cli("ibm", "rehearse", plan.folder, "--json").json == first


def test_a_tilde_means_home_in_every_command(cli, plan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan.folder = "~/run"
    plan("--shots", 64, "--landmarks", 4)
    for command in (["rehearse"], ["submit", "--yes"], ["status"], ["cancel"], ["collect"]):
        assert cli("ibm", *command, "~/run").code == 0
    pages = {page.parent for page in tmp_path.rglob("report.html")}
    assert pages == {tmp_path / "home" / "run", tmp_path / "home" / "run" / "rehearsal"}


def test_a_plan_with_extrapolation_runs_every_pair_twice(cli, plan):
    assert plan("--mitigation", "default+zne").json["circuits"] == 2 * (36 + 4 * 9)
    cli("ibm", "submit", plan.folder, "--yes")
    shown = cli("ibm", "collect", plan.folder)
    assert_noiseless_counts_give_the_exact_gram(plan.folder)
    assert "QPU seconds" in shown.out
    assert max(len(line) for line in shown.out.splitlines() if "  " in line) <= 80


@pytest.mark.parametrize(
    ("answer", "jobs"), [(None, 0), ("", 0), ("n\n", 0), ("\n", 0), ("y\n", 1)]
)
def test_submit_shows_the_cost_and_asks(cli, mock, plan, monkeypatch, answer, jobs):
    plan("--shots", 1260)
    monkeypatch.setattr("sys.stdin", None if answer is None else io.StringIO(answer))
    outcome = cli("ibm", "submit", plan.folder, "--json")
    assert "at most 30" in outcome.err
    assert (len(mock.jobs), outcome.code) == (jobs, 0 if jobs else 2)
    assert outcome.json["jobs"] == 1 if jobs else outcome.out == ""


def test_a_billed_failure_names_the_command_that_finishes_the_run(cli, mock, plan):
    plan("--shots", 1260)
    mock.hold = True
    cli("ibm", "submit", plan.folder, "--yes")
    (job,) = mock.jobs.values()
    job.status, job.seconds, mock.hold = "Failed", 7.0, False
    refused = cli("ibm", "submit", plan.folder, "--yes")
    assert (refused.code, "--max-seconds 37" in refused.err) == (2, True)
    assert cli("ibm", "submit", plan.folder, "--yes", "--max-seconds", 37).code == 0
    assert cli("ibm", "collect", plan.folder, "--json").json["seconds"] == mock.seconds


def test_collect_cancels_a_copy_that_appears_after_the_counts(cli, mock, plan):
    plan("--shots", 1260)
    mock.hold, mock.tag_delay = True, 1000
    mock.fail("POST /jobs", drop, after=True)
    assert cli("ibm", "submit", plan.folder, "--yes").code == 1
    (hidden,) = mock.jobs.values()
    mock.hold = False
    cli("ibm", "submit", plan.folder, "--yes")
    assert cli("ibm", "collect", plan.folder).code == 0
    hidden.visible_from = 0
    assert cli("ibm", "collect", plan.folder).code == 0
    assert hidden.status == "Cancelled"


def test_a_plan_replaced_during_the_question_keeps_its_own_budget(cli, mock, plan):
    plan(seconds=40)
    with pytest.raises(RunError, match="withdrawn"):
        # So many shots that a second try passes the new budget, but not the old one.
        submit(plan.folder, lambda quote: plan("--shots", 400, seconds=20).code == 0)
    assert not mock.jobs
    mock.hold = True
    cli("ibm", "submit", plan.folder, "--yes")
    mock.time_out(*mock.jobs.values())
    assert "budget of 20" in cli("ibm", "submit", plan.folder, "--yes").err


def test_the_baselines_are_those_of_compare(cli, plan, monkeypatch):
    monkeypatch.setattr("qkforecast.models.bounds.MARGIN", -0.4)
    plan()
    cli("ibm", "submit", plan.folder, "--yes")
    collected = cli("ibm", "collect", plan.folder, "--json").json["results"][-6:]
    models = ("--models", "rbf,matern,recency", "--seeds", 1)
    compared = cli("compare", *SMALL[:-2], *models, "--json").json["results"]
    scores = [{(r["model"], r["horizon"]): r["r2"] for r in rows} for rows in (collected, compared)]
    assert scores[0] == pytest.approx(scores[1])


def test_status_cancel_and_resume(cli, mock, plan, monkeypatch):
    def states():
        return [job["state"] for job in cli("ibm", "status", plan.folder, "--json").json["jobs"]]

    monkeypatch.setattr(limits, "PREFERRED_JOB_SECONDS", 15)
    plan("--shots", 1000)
    assert states() == ["not sent"] * 2
    assert cli("ibm", "collect", plan.folder).code == 2
    mock.hold = True
    cli("ibm", "submit", plan.folder, "--yes", "--mode", "batch")
    mock.run(mock.having(*LIVE)[0])
    assert states() == ["collected", "queued"]
    assert "--wait" in cli("ibm", "collect", plan.folder).err
    assert cli("ibm", "cancel", plan.folder, "--json").json["cancelled"] == 1
    assert "ibm submit" in cli("ibm", "collect", plan.folder, "--wait").err
    mock.hold = False
    assert cli("ibm", "submit", plan.folder, "--yes", "--json").json["jobs"] == 1
    assert cli("ibm", "collect", plan.folder, "--wait", "--json").json["seconds"] == mock.seconds
    assert_noiseless_counts_give_the_exact_gram(plan.folder)


def test_a_plan_is_replaced_only_until_it_is_sent(cli, mock, plan):
    plan(seconds=20)
    second = plan().json
    cli("ibm", "submit", plan.folder, "--yes")
    assert [job.executions for job in mock.jobs.values()] == [72 * second["shots"]]
    assert len(cli("ibm", "status", plan.folder, "--json").json["jobs"]) == 1
    assert plan().json == second
    assert "holds another plan" in plan(seconds=20).err


def test_a_qubit_that_died_since_the_snapshot_is_refused_then_avoided(cli, mock, plan):
    victim = next(qubit for qubit in plan().json["qubits"] if qubit != 2)
    properties = mock.properties["ibm_manila"] = json.loads(snapshot("ibm_manila", "props"))
    for figure in properties["qubits"][victim]:
        if figure["name"].startswith(("readout_error", "prob_meas")):
            figure["value"] = 0.5
    refused = cli("ibm", "submit", plan.folder, "--yes")
    assert (refused.code, len(mock.jobs)) == (2, 0)
    assert f"dead on qubit {victim}" in refused.err
    assert victim not in plan("--device", "ibm_manila").json["qubits"]
    assert cli("ibm", "submit", plan.folder, "--yes").code == 0


def test_without_an_account_ibms_name_falls_back_on_the_snapshot(plan, monkeypatch):
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    assert "snapshot of ibm_manila" in plan("--device", "ibm_manila").err
    assert "QISKIT_IBM_TOKEN" in plan("--device", "best").err


def test_ibms_name_with_fractional_gates_asks_for_the_days_calibration(plan, mock):
    assert "ibm_manila offers no fractional gates" in plan("--device", "ibm_manila+fractional").err
    assert mock.requests


@pytest.mark.parametrize("extras", [(), ("--twirling", "--decoupling")])
def test_a_rehearsal_is_labelled_and_kept_apart(cli, mock, plan, extras):
    plan("--shots", 128, "--landmarks", 5, *extras)
    outcome = cli("ibm", "rehearse", plan.folder, "--json").json
    assert not mock.requests
    assert (outcome["simulated"], outcome["seconds"]) == (True, 0)
    assert outcome["results"][0]["backend"] == "simulated:rehearsal-manila"
    rehearsed, noisy = outcome["gram"]
    assert rehearsed["self_fidelity"] == pytest.approx(noisy["self_fidelity"], abs=0.1)
    assert rehearsed["self_fidelity"] < 0.95
    assert rehearsed["error"] < 0.08
    copy = plan.folder / "rehearsal"
    assert "SIMULATED" in (copy / "report.html").read_text()
    assert "SIMULATED" in cli("ibm", "collect", copy).out
    assert cli("ibm", "submit", copy, "--yes").code == 2
    assert cli("ibm", "collect", plan.folder).code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--max-seconds", 2), "Raise --max-seconds to 5"),
        (("--max-seconds", "nan"), "max_seconds"),
        (("--model", "rbf"), "not a quantum kernel"),
        (("--device", "atlantis"), "Unknown device"),
        (("--device", "custom"), "not one of IBM's"),
        (("--pin", "0,2,4"), "not neighbours"),
        (("--window", 12), "power of two"),
        (("--mitigation", "magic"), "Unknown mitigation"),
    ],
)
def test_a_bad_plan_is_refused_and_leaves_nothing(plan, arguments, message):
    outcome = plan(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
    assert not plan.folder.exists()


@pytest.mark.parametrize("command", ["submit", "status", "collect", "cancel", "rehearse"])
def test_a_folder_without_a_run(cli, mock, tmp_path, command):
    assert cli("ibm", command, tmp_path / "nothing").code == 2
