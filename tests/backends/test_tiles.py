"""Pauli bases and tiles on the simulators, and the judging of tiles."""

from itertools import product

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector

from qkforecast import AeRot, AerShots, CircuitMap, Exact, FidelityKernel, InputError, Noisy, Shots
from qkforecast.backends.pubs import build_pubs
from qkforecast.backends.requests import Measurements, Overlaps
from qkforecast.backends.tile_counts import TileCounts, compare_tiles
from qkforecast.kernels.mitigation import measure_probabilities
from tests.oracles import smooth_windows

BASES = ("XYZ", "ZZX", "YXY", "ZZZ", "XXX", "XYZ", "YYZ")
WINDOWS = smooth_windows(3, 8)
BATCH = AeRot(0.7).encode(WINDOWS)
# The second needs routing, which moves its qubits.
MAPS = {"aerot": (AeRot(0.7, tolerance=1e-8), 8), "zz": (CircuitMap(zz_feature_map(3), 0.5), 3)}


def in_setting(state, setting):
    change = QuantumCircuit(len(setting))
    for qubit, letter in enumerate(setting):
        if letter == "Y":
            change.sdg(qubit)
        if letter != "Z":
            change.h(qubit)
    return state.evolve(change).probabilities()


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize(
    "backend",
    [
        Exact(),
        Shots(4000),
        AerShots(shots=4000),
        Noisy(strength=0, shots=None),
        Noisy(strength=0, shots=None, tiles="auto"),
        Noisy("brisbane", strength=0, shots=4000, tiles=3),
        AerShots("kingston", strength=0, shots=4000, tiles=3),
    ],
    ids=repr,
)
def test_settings_match_qiskit(backend, name):
    feature_map, samples = MAPS[name]
    windows = smooth_windows(3, samples)
    windows[0] = np.eye(samples)[1]
    states = [Statevector(feature_map.circuit(window)) for window in windows]
    expected = np.array([[in_setting(state, basis) for basis in BASES] for state in states])
    estimate = backend.answer(Measurements(feature_map.encode(windows), bases=BASES))
    assert estimate.shots == backend.shots
    np.testing.assert_allclose(estimate.value, expected, atol=0.035 if backend.shots else 3e-4)


def aer_probabilities(noise, pub):
    """Aer's density matrix for each row of one tile's share, read out by the literal formula."""
    from qiskit_aer import AerSimulator

    simulator = AerSimulator(method="density_matrix", noise_model=noise.aer_model(pub.line))
    qubits = [pub.line[place] for place in pub.parts[-1].readout_places]
    confusion = np.ones((1, 1))
    for up, down in map(noise.readout, qubits):
        confusion = np.kron([[1 - up, down], [up, 1 - down]], confusion)
    rows = []
    for index in range(len(pub.entries)):
        circuit = pub.bound(index)
        circuit.data = [step for step in circuit.data if step.name != "measure"]
        circuit.save_probabilities(qubits)
        rows.append(confusion @ simulator.run(circuit).result().data()["probabilities"])
    return np.array(rows)


@pytest.mark.parametrize(
    "settings",
    [{"device": "kingston", "noise": "all"}, {"device": "brisbane", "rep_delay": 20}],
    ids=str,
)
def test_noisy_equals_aer_on_every_tile(settings):
    backend, tiles = Noisy(**settings, shots=None, tiles=4), range(4)
    noise = backend.resolved_noise

    def by_aer(request):
        (pub,) = build_pubs(request, noise.device, 4)
        return np.stack([aer_probabilities(noise, pub.tile(tile)) for tile in tiles], axis=1)

    request = Measurements(BATCH[:2], folds=3, bases=BASES)
    expected = by_aer(request).reshape(2, 8, 8)[:, :7]
    np.testing.assert_allclose(backend.answer(request).value, expected, atol=1e-9)
    plain, pair = Measurements(BATCH[:1]), Overlaps(BATCH[:1], BATCH[1:2], outcomes=(0, 2))
    np.testing.assert_allclose(backend.answer(plain).value, by_aer(plain).mean(1), atol=1e-9)
    pooled = by_aer(pair).mean(1)[0, [0, 2]]
    np.testing.assert_allclose(backend.answer(pair).value.ravel(), pooled, atol=1e-9)


def test_every_tile_is_its_line_alone():
    backend = Noisy(shots=None, tiles="auto")
    lines = backend.lines(BATCH, pairs=False)
    estimate = backend.answer(Measurements(BATCH, bases=("XYZ",) * len(lines)))
    signals = []
    for tile, line in enumerate(lines):
        pinned = Noisy(shots=None, qubits=line)
        alone = pinned.answer(Measurements(BATCH, bases=("XYZ",)))
        np.testing.assert_allclose(estimate.value[:, tile], alone.value[:, 0], atol=1e-12)
        np.testing.assert_array_equal(estimate.readout[tile], alone.readout[0])
        signals.append(pinned.expected_signal(BATCH))
    assert backend.expected_signal(BATCH) == pytest.approx(np.mean(signals))


def test_readout_correction_is_right_for_the_pool():
    backend = Noisy(noise="readout", shots=None, tiles="auto")
    exact = Exact().answer(Measurements(BATCH)).value
    assert np.abs(backend.answer(Measurements(BATCH)).value - exact).max() > 0.01
    np.testing.assert_allclose(measure_probabilities(backend, BATCH).value, exact, atol=5e-4)
    corrected = FidelityKernel(AeRot(0.7), backend, "readout")(WINDOWS, WINDOWS)
    np.testing.assert_allclose(corrected, FidelityKernel(AeRot(0.7))(WINDOWS), atol=1e-3)


@pytest.mark.parametrize("kind", [Noisy, AerShots])
def test_pooled_shots_have_the_spread_that_they_claim(kind):
    same = AeRot(3.0).encode(np.tile([1.0, 2, 3, 4], (150, 1)))
    backend = kind("kingston", shots=50, tiles=4)
    estimate = backend.answer(Measurements(same))
    assert estimate.shots == 200
    assert estimate.value.std(axis=0) == pytest.approx(estimate.stderr.mean(axis=0), rel=0.2)
    assert backend.workload(Measurements(same)) == (150, 7500)
    assert backend.workload(Measurements(same, bases=("XX",) * 9)) == (450, 22_500)


def test_a_short_delay_costs_signal_and_a_long_one_gains_none():
    signals = [Noisy(rep_delay=d).expected_signal(BATCH) for d in (20, 100, 250, None, 1000)]
    assert signals[0] < signals[1] < signals[2] == signals[3] == signals[4]


@pytest.mark.parametrize("bases", [("XY",), ("XYI",), "XYZ", (3,)])
def test_bad_settings_are_refused(bases):
    with pytest.raises(InputError, match="one of X, Y and Z for each of the 3 qubits"):
        Measurements(BATCH, bases=bases)


def sampled(kind, shots, device="torino", seed=0):
    """Counts of 12 windows on all of an uneven chip's tiles, and a generator to spoil them with."""
    rng, backend = np.random.default_rng(seed), Noisy(device, "all", shots=None, tiles="auto")
    batch = AeRot(0.7).encode(smooth_windows(12, 16))
    lines = backend.lines(batch, pairs=True)
    if kind == "states":
        bases = rng.permutation(list(map("".join, product("XYZ", repeat=4))))[: len(lines)]
        request = Measurements(batch, bases=tuple(map(str, bases)))
        chances = backend.answer(request).value
    else:
        request = Overlaps(batch, outcomes=tuple(range(16)))
        rows, columns = request.pairs()
        tables = [Noisy(device, "all", shots=None, qubits=q).answer(request).value for q in lines]
        chances = np.array(tables)[:, :, rows, columns].transpose(2, 0, 1)
    counts = rng.multinomial(shots, chances / chances.sum(axis=-1, keepdims=True))
    return TileCounts(request, counts, backend.tile_readout_errors(batch, pairs=True)), rng


@pytest.mark.parametrize("kind", ["states", "pairs"])
@pytest.mark.parametrize("shots", [1, 3, 100, 100_000])
def test_healthy_but_uneven_tiles_are_all_kept(kind, shots):
    assert compare_tiles([sampled(kind, shots)[0]]).kept.all()


@pytest.mark.parametrize("kind", ["states", "pairs"])
@pytest.mark.parametrize("fault", ["noise", "stuck"])
def test_bad_tiles_are_found(kind, fault):
    measured, rng = sampled(kind, 300)
    chances = np.full(16, 1 / 16) if fault == "noise" else np.eye(16)[-1]
    measured.counts[:, [0, 7]] = rng.multinomial(300, chances, (len(measured.counts), 2))
    scores, kept = compare_tiles([measured])
    assert np.flatnonzero(~kept).tolist() == [0, 7]
    assert scores[~kept].max() < 0.15 and scores[kept].min() > 0.5


def test_the_score_is_the_share_of_signal_that_a_tile_keeps():
    rng = np.random.default_rng(0)
    chances = np.repeat(Exact().answer(Measurements(BATCH)).value[:, np.newaxis], 30, axis=1)
    chances[:, 4] = 0.7 * chances[:, 4] + 0.3 / 8
    counts = rng.multinomial(20_000, chances / chances.sum(axis=-1, keepdims=True))
    scores, kept = compare_tiles([TileCounts(Measurements(BATCH), counts, np.zeros((30, 3, 2)))])
    assert kept.all()
    np.testing.assert_allclose(scores, np.where(np.arange(30) == 4, 0.7, 1), atol=0.03)


@pytest.mark.parametrize("healthy", [0, 1, 4])
def test_noise_on_most_tiles_does_not_outvote_the_healthy_ones(healthy):
    measured, rng = sampled("pairs", 300)
    noise = measured.counts[:, healthy:]
    for _ in range(10):
        noise[:] = rng.multinomial(300, np.full(16, 1 / 16), noise.shape[:2])
        kept = compare_tiles([measured]).kept
        assert kept[:healthy].all()
        assert healthy or kept.all()


@pytest.mark.parametrize("fault", [np.full(8, 1 / 8), np.eye(8)[0]], ids=["noise", "stuck"])
@pytest.mark.parametrize("tiles", [6, 7, 9])
def test_a_sound_tile_is_not_left_out_for_its_only_partner(fault, tiles):
    """A projected kernel's tiles share means only with those along the same axis."""
    rng, batch = np.random.default_rng(0), AeRot(0.7).encode(smooth_windows(12, 8))
    request = Measurements(batch, bases=(("XXX", "YYY", "ZZZ") * 3)[:tiles])
    chances = Exact().answer(request).value
    for bad in range(tiles):
        counts = rng.multinomial(1000, chances / chances.sum(axis=-1, keepdims=True))
        counts[:, bad] = rng.multinomial(1000, fault, len(counts))
        kept = compare_tiles([TileCounts(request, counts, np.zeros((tiles, 3, 2)))]).kept
        assert np.flatnonzero(~kept).tolist() == [bad]
