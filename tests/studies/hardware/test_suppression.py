import numpy as np
import pytest

from qkforecast import rehearse
from qkforecast.store import RunStore
from tests.studies.hardware.test_tiles import replayed, small_plan

CHIP = """
snapshot = "fez"
qubits = [0, 1, 2]
[calibration]
t1_us = {t1}
t2_us = {t2}
one_qubit_error = 1e-4
two_qubit_error = 1e-3
readout_zero_to_one = 0.002
readout_one_to_zero = 0.004
one_qubit_ns = 20
two_qubit_ns = {length}
readout_ns = 1000
"""


def planned(folder, t1, t2, length, **options):
    (folder / "chip.toml").write_text(CHIP.format(t1=t1, t2=t2, length=length))
    fixed = {"device": str(folder / "chip.toml"), "tiles": 1, "estimator": "pairs"}
    return small_plan(folder / "run", **fixed | options)


def test_switches_stay_off_where_they_gain_nothing(tmp_path):
    plan = planned(tmp_path, 300, 300, 60)
    assert (plan.to_dict()["twirling"], plan.to_dict()["decoupling"]) == (False, False)
    assert plan.expected_realistic != plan.expected
    assert f"{plan.expected_realistic[0]:.3f}" in str(plan).split("Under realistic noise")[1]


def test_the_planner_turns_on_what_pays_unless_it_is_told_otherwise(tmp_path):
    """Long gates and lifetimes leave the couplings as the main error."""
    options = planned(tmp_path, 50_000, 50_000, 10_000).options
    assert options.twirling or options.decoupling
    options = planned(tmp_path, 50_000, 50_000, 10_000, twirling=False, decoupling=False).options
    assert not (options.twirling or options.decoupling)


@pytest.mark.parametrize("decoupling", [False, True])
def test_a_twirled_rehearsal_keeps_the_noise_of_waiting(tmp_path, decoupling):
    (tmp_path / "decay.toml").write_text("[relaxation]\nt1_us = 8\nt2_us = 8\n")
    noise = f"coupling+{tmp_path / 'decay.toml'}"
    fixed = {"estimator": "pairs", "tiles": 1, "shots": 256, "device": "manila"}
    small_plan(tmp_path, twirling=True, decoupling=decoupling, **fixed)
    rehearse(tmp_path, noise=noise)
    request, replay, frozen = replayed(tmp_path / "rehearsal")
    expected = frozen.simulator(noise).set_params(shots=None).answer(request).value[0]
    assert np.mean(replay.answer(request).value[0] - expected) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("twirling", [False, True])
def test_only_twirled_counts_of_format_1_are_simulated_again(tmp_path, watching, twirling):
    fixed = {"estimator": "pairs", "tiles": 1, "shots": 64, "device": "manila"}
    small_plan(tmp_path, twirling=twirling, decoupling=False, **fixed)
    rehearse(tmp_path)
    with RunStore(tmp_path / "rehearsal") as store:
        study = store.study("hardware")
        del study["plan"]["noise_sources"]
        store.save_study("hardware", study)
    simulated = []
    for run in range(2):
        with watching("Simulating circuits", lambda *_, run=run: simulated.append(run)):
            rehearse(tmp_path)
    assert set(simulated) == ({0} if twirling else set())
