import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qkforecast.data.splits import DataSpec, make_split
from qkforecast.devices.device import load_device
from qkforecast.errors import InputError
from qkforecast.studies.hardware.options import PlanOptions
from qkforecast.studies.hardware.planning import find_kernel, freeze_plan
from qkforecast.studies.hardware.pricing import Pricing
from qkforecast.studies.hardware.scoring import plan_scoring

PAPER = {"estimator": "pairs", "tiles": 1}


def planned(split, device="kingston", **options):
    options = PlanOptions(device=device, **options)
    return freeze_plan(find_kernel(options), split, load_device(device), options)


@pytest.mark.parametrize(("model", "floor"), [("aerot", 0.5), ("joint", 0.88)])
def test_the_papers_windows_fit_the_free_allowance(model, floor):
    frozen, chunks = planned(make_split(DataSpec(horizons=(10,))), model=model, **PAPER)
    plan = frozen.plan
    executions = sum(chunk.executions for chunk in chunks)
    assert (plan.train, plan.test, executions) == (80, 30, plan.circuits * plan.design.shots)
    assert 540 < 3 * len(chunks) + 3e-3 * plan.circuits + 263e-6 * executions < plan.cap <= 600
    assert len(chunks) <= 5
    rows = plan_scoring(frozen, "default").complete(jobs=1).rows
    assert min(rows[0]["r2"], plan.expected_r2) > floor


def test_the_test_windows_decide_nothing():
    split = make_split(DataSpec(train=12, test=4, window=8, horizons=(2,)))
    noise = np.random.default_rng(0).normal
    inputs, targets = noise(size=split.test.inputs.shape), noise(size=split.test.targets.shape)
    other = replace(split, test=replace(split.test, inputs=inputs, targets=targets))
    first, second = (planned(each, "manila", max_seconds=20)[0].plan for each in (split, other))
    assert (first.design, first.expected) == (second.design, second.expected)
    assert first.chunks != second.chunks


def test_a_slow_device_gets_landmarks_where_all_pairs_do_not_fit():
    split = make_split(DataSpec(train=40, test=10, window=4, columns=("y",), horizons=(2,)))
    plan = planned(split, "berlin", max_seconds=100, **PAPER)[0].plan
    assert plan.design.landmarks < 40
    assert plan.circuits * plan.design.shots * 4e-3 < plan.seconds < plan.cap <= 100


def test_a_noisy_device_gets_a_shallower_loader():
    """The exact loader of five qubits has 14 two-qubit gates."""
    split = make_split(DataSpec(train=12, test=4, columns=("y",), horizons=(2,)))
    assert planned(split, "manila", max_seconds=30, **PAPER)[0].plan.design.loader_gates < 14


@given(st.integers(5, 150), st.floats(1, 20_000), st.booleans())
def test_the_shots_fit_the_budget_and_nearly_fill_it(train, budget, twirling):
    pricing = Pricing(0.35e-3, 200, 1, PlanOptions(max_seconds=budget, twirling=twirling))
    circuits = train * (train + 1) // 2 + 30 * (train + 1)
    shots = pricing.shots(circuits)
    if shots is None:
        assert pricing.price(circuits, 32).cap > budget
    else:
        assert pricing.price(circuits, shots).cap <= budget
        assert shots == 4096 or pricing.price(circuits, shots + 1).cap > budget


JOINT = {"model": "joint", "params": {"decay": 0.1, "scale": 0.22}}


def test_a_larger_budget_is_used_only_while_it_gains():
    split = make_split(DataSpec(horizons=(10,)))
    small, middle, large = (
        planned(split, max_seconds=seconds, **JOINT)[0].plan for seconds in (6, 20, 6000)
    )
    assert (small.cap, middle.cap) == (6, 20)
    assert 20 < large.seconds < 100
    assert 0.93 < small.expected_r2 < middle.expected_r2 < large.expected_r2 + 0.003

    table, plot = large.sections()[1].blocks
    (chosen,) = (row for row in table.rows if row[0] == "this plan")
    assert chosen[1:3] == [f"{large.design.shots:,}", f"{large.seconds:.1f}"]
    assert float(table.rows[-1][3]) - float(chosen[3]) <= 0.0025
    assert "gain nothing" in table.caption
    curve, marker, budget = plot.draw().axes[0].lines
    assert list(curve.get_ydata()) == pytest.approx([float(r[3]) for r in table.rows], abs=5e-4)
    assert (marker.get_xdata()[0], budget.get_xdata()[0]) == (pytest.approx(large.seconds), 6000)
    assert small.sections()[1].blocks[0].rows[-1][0] == "over budget"


def test_noise_is_not_worth_a_budget(tmp_path):
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).normal(size=3000))
    split = make_split(DataSpec(data=str(tmp_path / "noise.npy"), train=100, horizons=(1,)))
    assert planned(split, **JOINT)[0].plan.seconds < 20


@pytest.mark.parametrize(
    ("model", "train", "window", "estimator"),
    [
        ("aerot", 40, 8, "states"),
        ("aerot", 5, 8, "pairs"),
        ("aerot-projected", 12, 8, "projected"),
    ],
)
def test_the_estimator_suits_the_windows(model, train, window, estimator):
    split = make_split(DataSpec(train=train, test=2, window=window, columns=("y",), horizons=(2,)))
    frozen, chunks = planned(split, model=model, max_seconds=6, params={"scale": 0.5})
    plan = frozen.plan
    assert (plan.design.estimator, plan.design.tiles > 20) == (estimator, True)
    assert plan.executions == sum(chunk.executions for chunk in chunks)
    assert plan.seconds < plan.cap <= 6


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"max_seconds": 3}, "Raise --max-seconds to 4"),
        ({"max_seconds": 6, "tiles": 1}, r"has --tiles 2.\.$"),
        ({"max_seconds": 6, **PAPER}, r"has --estimator states --tiles 2.\.$"),
        ({"tiles": 40}, r"room for 2.*has --tiles 2.\.$"),
        ({"max_seconds": 3, "tiles": 40}, r"has --tiles 2. --max-seconds 4\.$"),
        ({"rep_delay": 5}, "IBM allows 20 to"),
    ],
)
def test_a_refusal_names_the_nearest_plan(options, said):
    with pytest.raises(InputError, match=said):
        planned(make_split(DataSpec(horizons=(10,))), **JOINT, **options)


@pytest.mark.parametrize("fixed", [{"shots": 5000}, {"shots": 5000, "tiles": 40}, PAPER])
def test_the_nearest_plan_works(fixed):
    split = make_split(DataSpec(train=12, test=4, window=8, horizons=(2,)))
    options = JOINT | {"max_seconds": 4, "twirling": False, "decoupling": False} | fixed
    with pytest.raises(InputError, match="nearest plan") as refusal:
        planned(split, **options)
    advice = dict(re.findall(r"--(\S+) (\w+)", str(refusal.value).split("nearest plan")[1]))
    assert advice.keys() <= fixed.keys()
    changes = {name: int(value) if value.isdigit() else value for name, value in advice.items()}
    assert planned(split, **options | changes)[0].plan.cap <= 4


def test_a_circuit_too_wide_for_states_falls_to_pairs(monkeypatch):
    monkeypatch.setattr("qkforecast.kernels.states.MAX_STATE_QUBITS", 2)
    split = make_split(DataSpec(train=40, test=2, window=8, columns=("y",), horizons=(2,)))
    fixed = {"device": "manila", "params": {"scale": 0.5}}
    assert planned(split, **fixed)[0].plan.design.estimator == "pairs"
    with pytest.raises(InputError, match=r"at most 2.*has --estimator pairs\.$"):
        planned(split, estimator="states", **fixed)


def test_windows_that_load_slowly_cost_shots_and_not_the_plan():
    split = make_split(DataSpec(train=12, test=4, window=16, columns=("y",), horizons=(2,)))
    rough = np.random.default_rng(0).normal(size=split.test.inputs.shape)
    split = replace(split, test=replace(split.test, inputs=rough))
    fixed = {"tolerance": 0.05, "max_seconds": 5, "params": {"scale": 0.3}, "rep_delay": 20}
    plan = planned(split, "manila", **fixed, **PAPER)[0].plan
    place = [(p.shots, p.seconds) for p in plan.curve].index((plan.design.shots, plan.seconds))
    priced = plan.curve[place + 1].shots // 2
    assert (plan.design.shots < priced, plan.cap) == (True, 5)


def test_a_budget_that_leaves_out_a_needed_channel_names_the_price_of_it(tmp_path):
    time = np.arange(3000)
    np.save(tmp_path / "two.npy", np.column_stack([np.sin(time / 3), np.sin(time / 4.7)]))
    split = make_split(DataSpec(data=tmp_path / "two.npy", window=4, horizons=(2,), train=40))
    options = {"model": "aerot", "estimator": "pairs", "tiles": 1, "shots": 64, "landmarks": 8}
    one = planned(split, channels=1, **options)[0].plan
    tight = planned(split, max_seconds=one.cap, **options)[0].plan
    more = tight.more_channels
    assert (one.more_channels, len(tight.channels), more.channels) == (None, 1, 2)
    assert f"plan again with --max-seconds {more.cap}" in " ".join(str(tight).split())
    wider = planned(split, max_seconds=more.cap, **options)[0].plan
    assert (wider.more_channels, len(wider.channels)) == (None, 2)
    assert tight.expected_r2 + 0.1 < wider.expected_r2 == pytest.approx(more.r2, abs=0.05)
