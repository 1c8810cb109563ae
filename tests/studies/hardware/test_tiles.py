"""Plans on the whole chip: the wide circuit, its rehearsal, and tiles that go bad."""

import numpy as np
import pytest

from qkforecast import DataSpec, JointAeRot, PlanOptions, load_results, make_plan, rehearse
from qkforecast.backends.ibm.journal import Journal
from qkforecast.backends.tile_counts import decode
from qkforecast.store import RunStore
from qkforecast.studies.hardware import jobs
from qkforecast.studies.hardware.frozen import Frozen
from qkforecast.studies.hardware.scoring import replay_of
from tests.backends.ibm.fixtures import mock  # noqa: F401
from tests.backends.ibm.mock_device import active_qubits

# ruff: noqa: F811

SETTINGS = {"decay": 0.1, "scale": 0.22}


def small_plan(folder, **options):
    fixed = {"model": JointAeRot(qubits=3), "params": SETTINGS, "shots": 2000, "tiles": 3}
    data = DataSpec(train=5, test=2, window=8, horizons=(2,))
    return make_plan(data, PlanOptions(**fixed | options), out=folder)


def replayed(folder):
    """The first request of the plan, the stored counts as a back end, and the plan."""
    with RunStore(folder) as store:
        frozen = Frozen.load(store)
        replay, _ = replay_of(frozen, Journal(store))
    return frozen.requests(replay)[0], replay, frozen


def spoiled(monkeypatch, tiles):
    """As if these tiles had given uniform noise."""
    stored = Journal.counts

    def counts(journal, keys):
        found = stored(journal, keys)
        rows, _, outcomes = found[:, tiles].shape
        size = rows, found[:, tiles].shape[1]
        chances = np.full(outcomes, 1 / outcomes)
        found[:, tiles] = np.random.default_rng(0).multinomial(found[0, 0].sum(), chances, size)
        return found

    monkeypatch.setattr(Journal, "counts", counts)


def test_the_papers_experiment_takes_six_seconds_and_survives_a_bad_tile(
    cli, mock, tmp_path, monkeypatch
):
    options = ("--model", "joint", "--horizons", 10, "--params", "decay=0.1,scale=0.22")
    plan = cli("ibm", "plan", *options, "--max-seconds", 6, "--out", tmp_path, "--json").json
    assert (plan["estimator"], plan["circuits"]) == ("states", 110)
    assert plan["tiles"] >= 24
    assert cli("ibm", "submit", tmp_path, "--yes").code == 0
    (job,) = mock.jobs.values()
    assert job.executions == plan["executions"]
    assert job.seconds < plan["seconds"] < job.request["cost"] <= 6
    assert active_qubits(job.program.items[0].circuit) == sorted(np.ravel(plan["lines"]))

    sound = jobs.collect(tmp_path)
    measured, noisy = sound["results"][:2]
    assert min(measured["r2"], noisy["r2"]) > 0.93
    assert measured["estimator"] == sound["estimator"] == "states"
    # The mock has no noise, and the simulator has the device's, which estimation filters out.
    assert measured["raw_fidelity"] == pytest.approx(1, abs=0.02)
    assert noisy["raw_fidelity"] < 0.95 < 0.97 < noisy["estimated_fidelity"]
    assert sound["gram"][1]["self_fidelity"] == noisy["raw_fidelity"]
    assert [tile["qubits"] for tile in sound["tile_agreement"] if tile["kept"]] == plan["lines"]

    spoiled(monkeypatch, [5])
    outcome = jobs.collect(tmp_path)
    (bad,) = (tile for tile in outcome["tile_agreement"] if not tile["kept"])
    assert (bad["qubits"], bad["agreement"] < 0.2) == (plan["lines"][5], True)
    assert outcome["results"][0]["r2"] > measured["r2"] - 0.01
    qubits = ", ".join(map(str, bad["qubits"]))
    assert any(qubits in line and "left out" in line for line in outcome["verdict"])
    (row,) = (line for line in repr(load_results(tmp_path)).splitlines() if line.startswith(qubits))
    assert "left out" in row

    spoiled(monkeypatch, slice(None))
    assert jobs.collect(tmp_path)["results"][0]["r2"] < 0.05


@pytest.mark.parametrize("estimator", ["pairs", "states"])
def test_the_service_gets_the_right_values_and_the_delay(mock, tmp_path, estimator):
    plan = small_plan(tmp_path, estimator=estimator, rep_delay=50, twirling=True)
    jobs.submit(tmp_path, lambda quote: True)
    (job,) = mock.jobs.values()
    assert job.request["params"]["options"]["rep_delay"] == pytest.approx(50e-6)
    assert job.seconds < plan.seconds < 3.2 + 32 * 3e-3 * plan.circuits + 75e-6 * plan.executions
    jobs.collect(tmp_path, mitigation="none")
    entries = load_results(tmp_path).gram_entries
    exact = entries["exact"]["mitigated"]
    assert exact.std() > 0.1
    assert entries[plan.label]["mitigated"] == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize(("estimator", "noise"), [("pairs", "calibrated"), ("states", "all")])
def test_a_rehearsal_agrees_with_the_noisy_simulator(tmp_path, estimator, noise):
    # A twirled job's few random copies would scatter by more than its shots.
    small_plan(tmp_path, estimator=estimator, rep_delay=20, shots=20_000, twirling=False)
    assert rehearse(tmp_path, noise=noise)["simulated"]
    request, replay, frozen = replayed(tmp_path / "rehearsal")
    counted = decode(request, replay.run(request))

    def deviations(noise):
        chances = frozen.simulator(noise).set_params(shots=None).answer(request).value
        spread = np.sqrt(chances * (1 - chances) / counted.shots) + 1 / counted.shots
        return np.abs(counted.value - chances) / spread

    assert deviations(noise).max() < 4.5
    assert deviations("readout").max() > 6


def test_a_rehearsal_under_other_noise_is_simulated_again(cli, tmp_path):
    small_plan(tmp_path, estimator="pairs", tiles=2, decoupling=True)
    first, second = (
        cli("ibm", "rehearse", tmp_path, "--json", *more).json["gram"]
        for more in (("--noise", "all"), ("--noise", "relaxation"))
    )
    for before, after in zip(first, second, strict=True):
        assert before["self_fidelity"] + 0.01 < after["self_fidelity"]
    assert "'relaxation'" in cli("ibm", "collect", tmp_path / "rehearsal").out
    assert "Unknown noise" in cli("ibm", "rehearse", tmp_path, "--noise", "fog").err


def test_a_rehearsal_keeps_the_noise_of_its_file(tmp_path):
    file, folder = tmp_path / "misreads.toml", tmp_path / "rehearsal"
    file.write_text("[readout]\nzero_to_one = 0.1\none_to_zero = 0.2\n")
    small_plan(tmp_path, estimator="pairs", tiles=2)
    first = rehearse(tmp_path, noise=str(file))["gram"]

    file.write_text("[readout]\nzero_to_one = 0.0\none_to_zero = 0.0\n")
    assert jobs.collect(folder)["gram"] == first
    counted, simulated = jobs.collect(folder, noise=str(file))["gram"]
    assert counted == first[0]
    assert simulated["self_fidelity"] > 0.99 > 0.8 > first[1]["self_fidelity"]

    file.unlink()
    assert jobs.collect(folder)["gram"] == first
