"""Hardware run folders as format 1 wrote them, against the mock. They must keep opening.

Beside each run.sqlite, released.json holds what that release answered, and the jobs that it sent.
Never write these folders again with newer code.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkforecast import IBM, AeRot, AmplitudeMap, FidelityKernel, KernelForecaster, load_results
from qkforecast.kernels import pairs
from qkforecast.kernels.repair import repair_gram
from qkforecast.models.catalog import CATALOG, Row
from qkforecast.store import RunStore
from tests.backends.ibm.fixtures import mock  # noqa: F401

# ruff: noqa: F811

STORED = Path(__file__).parent / "format_1"


@pytest.fixture
def stored(mock, tmp_path):
    """A copy of a stored folder and its released.json. The mock has finished the folder's jobs."""
    mock.devices = ["ibm_manila"]

    def restore(name):
        folder = shutil.copytree(STORED / name, tmp_path / name)
        released = json.loads((folder / "released.json").read_text())
        for job in released.get("jobs", ()):
            mock.restore(job["request"], job["result"])
        return folder, released

    return restore


def scores(outcome, backend):
    rows = [row for row in outcome["results"] if row["backend"] == backend]
    assert len(rows) == 2
    return {row["horizon"]: row["r2"] for row in rows}


def assert_same_scores(outcome, released, measured):
    for backend in (measured, "exact"):
        assert scores(outcome, backend) == pytest.approx(scores(released, backend), abs=1e-6)


def kernel_in(folder):
    return FidelityKernel(AeRot(), IBM("ibm_manila", shots=256, max_seconds=60, run_dir=folder))


def test_a_frozen_plan_is_sent_as_it_was_priced(cli, mock, stored):
    folder, released = stored("ibm_planned")
    plan = released["plan"]
    sent = cli("ibm", "submit", folder, "--yes", "--json").json
    assert (sent["circuits"], sent["cap_seconds"]) == (plan["circuits"], plan["cap_seconds"])
    assert [job.executions for job in mock.jobs.values()] == [plan["circuits"] * plan["shots"]]
    outcome = cli("ibm", "collect", folder, "--json").json
    collected = json.loads((STORED / "ibm_collected" / "released.json").read_text())
    assert scores(outcome, "exact") == pytest.approx(scores(collected, "exact"), abs=1e-6)


def test_a_rehearsal_keeps_its_counts_and_its_plan_can_be_sent(cli, mock, stored):
    folder, released = stored("ibm_rehearsed")
    assert cli("report", folder / "rehearsal").code == 0
    outcome = cli("ibm", "rehearse", folder, "--json").json
    assert_same_scores(outcome, released, "simulated:rehearsal-manila")
    assert cli("ibm", "submit", folder / "rehearsal", "--yes").code == 2
    assert not mock.requests
    assert cli("ibm", "submit", folder, "--yes", "--json").json["jobs"] == 1


def test_jobs_in_flight_are_collected_and_not_sent_again(cli, mock, stored):
    folder, released = stored("ibm_in_flight")
    assert cli("ibm", "submit", folder, "--yes", "--json").json["jobs"] == 0
    assert_same_scores(cli("ibm", "collect", folder, "--json").json, released, "ibm:ibm_manila")
    assert "POST /jobs" not in mock.requests


def test_a_collected_run_is_reported_and_scored_offline(cli, mock, stored):
    folder, released = stored("ibm_collected")
    assert cli("report", folder).code == 0
    page = (folder / "report.html").read_text(encoding="utf-8").replace("−", "-")
    assert all(f"{r2:.3f}" in page for r2 in scores(released, "ibm:ibm_manila").values())
    outcome = cli("ibm", "collect", folder, "--json").json
    assert_same_scores(outcome, released, "ibm:ibm_manila")
    assert outcome["seconds"] == released["seconds"]
    assert not mock.requests


def test_a_kernel_call_in_flight_pays_nothing_again(mock, stored):
    folder, released = stored("ibm_kernel_in_flight")
    gram = kernel_in(folder)(np.array(released["X"]))
    assert "POST /jobs" not in mock.requests
    above = np.triu_indices(len(gram), k=1)
    assert gram[above] == pytest.approx(np.array(released["gram"])[above], abs=0.02)


@pytest.mark.pinned
def test_part_of_a_matrix_that_was_paid_for_is_not_paid_for_again(mock, stored):
    """Its circuits are known by their angles, so its loaders must be fitted as they were."""
    folder, released = stored("ibm_kernel_in_flight")
    X, kernel = np.array(released["X"]), kernel_in(folder)
    whole = kernel.estimate(X).value
    assert kernel.estimate(X[1:4]).value.tolist() == whole[1:4, 1:4].tolist()
    assert "POST /jobs" not in mock.requests
    kernel.estimate(np.vstack([X[:2], X[0] + 1]))
    assert list(mock.jobs.values())[-1].executions == 3 * 256


@pytest.mark.pinned
def test_a_forecast_in_flight_pays_nothing_again(mock, stored):
    """The training counts are on disk, and the job for the later windows is in flight."""
    folder, released = stored("ibm_forecaster_in_flight")
    X, y, later = (np.array(released[name]) for name in ("X", "y", "later"))
    forecast = KernelForecaster(kernel_in(folder)).fit(X, y).predict(later)
    assert "POST /jobs" not in mock.requests
    assert forecast == pytest.approx(released["forecast"], abs=0.1)


def test_a_plan_and_its_report_do_not_follow_the_catalog(cli, stored, monkeypatch):
    monkeypatch.setitem(CATALOG, "aerot", Row("Another map", AmplitudeMap))
    monkeypatch.setitem(CATALOG, "rbf", CATALOG["linear"])
    folder, released = stored("ibm_collected")
    with RunStore(folder) as store:
        gram = store.study("hardware")["outcome"]["gram"]
    opened = load_results(folder).to_dict()
    assert [row["r2"] for row in opened["results"]] == [row["r2"] for row in released["results"]]
    assert opened["gram"] == [pytest.approx(row) for row in gram]
    outcome = cli("ibm", "collect", folder, "--json").json
    assert_same_scores(outcome, released, "ibm:ibm_manila")
    assert outcome["gram"][0] == pytest.approx(gram[0])
    assert load_results(folder, earlier=1).rows == opened["results"]


def test_the_command_that_made_a_sent_plan_finds_it_again(cli, stored):
    folder, _ = stored("ibm_in_flight")
    data = ("--train", 12, "--test", 5, "--window", 8, "--horizons", "1,2", "--channels", 1)
    fixed = ("--device", "manila", "--max-seconds", 30, "--shots", 256, "--loader-gates", 3)
    assert cli("ibm", "plan", *data, *fixed, "--out", folder, "--json").json["circuits"] == 143


def test_a_collected_run_gives_its_matrices_settings_and_calibration(cli, stored):
    folder, _ = stored("ibm_collected")
    outcome = cli("ibm", "collect", folder, "--json").json
    results = load_results(folder)
    row = next(row for row in outcome["results"] if row["backend"] == "ibm:ibm_manila")
    assert row["calibration_date"] == outcome["calibration"]["date"][:10]
    assert sorted(map(int, row["physical_qubits"].split())) == sorted(results.plan.qubits)
    assert row["tuned_scale"] == results.plan.design.params["feature_map__scale"]
    wanted = {"backend": "ibm:ibm_manila", "part": "channel"}.items()
    kept = next(one for one in results.grams if wanted <= one.items())
    with np.load(folder / "hardware-grams.npz", allow_pickle=False) as archive:
        above = archive[kept["array"]][np.triu_indices(12, k=1)]
    assert above.tolist() == results.gram_entries["ibm:ibm_manila"]["mitigated"].tolist()


def test_a_forecast_on_a_users_ring_goes_on_with_the_circuits_that_it_began_with(
    mock, stored, monkeypatch
):
    """The later windows' entries are in flight, and their self-fidelities are yet to be sent."""
    folder, released = stored("ibm_ring_in_flight")
    ring, x = QuantumCircuit(4), ParameterVector("x", 4)
    for k in range(4):
        ring.ry(x[k], k)
    for k in range(4):
        ring.rzz(x[k] * x[(k + 1) % 4], k, (k + 1) % 4)
    X, y, later = (np.array(released[name]) for name in ("X", "y", "later"))
    kernel = kernel_in(folder).set_params(feature_map=ring)
    # Format 1 neither tuned the scale of a bare circuit nor bounded its forecasts, and its ridge
    # took no account of the noise in test rows.
    monkeypatch.setattr(pairs, "repair_gram", lambda matrix, method, _: repair_gram(matrix, method))
    forecast = KernelForecaster(kernel, grid={}, bounds=False).fit(X, y).predict(later)
    assert [job.executions for job in mock.jobs.values()][2:] == [len(later) * 256]
    gates = [job.program.items[0].circuit.count_ops() for job in mock.jobs.values()]
    assert gates[0] == gates[1] == gates[2]
    assert forecast == pytest.approx(released["forecast"], abs=0.1)


def test_a_circuit_with_an_idle_qubit_is_not_paid_for_again(mock, stored):
    folder, released = stored("ibm_idle_qubit_in_flight")
    circuit, x = QuantumCircuit(3), ParameterVector("x", 2)
    circuit.ry(x[0], 0)
    circuit.ry(x[1], 1)
    circuit.cz(0, 1)
    circuit.rx(x[0], 1)
    matrix = kernel_in(folder).set_params(feature_map=circuit)(released["X"])
    assert "POST /jobs" not in mock.requests
    above = np.triu_indices(3, k=1)
    assert matrix[above] == pytest.approx(np.array(released["value"])[above], abs=0.01)
