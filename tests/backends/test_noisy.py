import tracemalloc

import numpy as np
import pytest
from qiskit.circuit import Delay
from qiskit.circuit.library import RXGate, SXGate, zz_feature_map
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer.noise import (
    LocalNoisePass,
    NoiseModel,
    ReadoutError,
    RelaxationNoisePass,
    amplitude_damping_error,
    depolarizing_error,
    pauli_error,
)

from qkforecast import AeRot, AerShots, FidelityKernel, InputError, Noisy
from qkforecast.backends import split
from qkforecast.backends.pubs import build_pubs
from qkforecast.backends.requests import Measurements, Overlaps
from qkforecast.circuits.circuit_map import CircuitMap
from qkforecast.settings import presets
from tests.oracles import aer_distribution, smooth_windows

X = smooth_windows(4, 8)
ONLY_BESIDE_OTHERS = {"drift", "neighbours", "simultaneous"}


def assert_matches_aer(backend, batch, model, folds=1):
    outcomes = (0, 1, 6)
    request = Overlaps(batch[:1], batch[1:3], folds=folds, outcomes=outcomes)
    (pub,) = build_pubs(request, backend.resolved_device())
    expected = np.array([aer_distribution(pub.bound(k), model) for k in range(2)])
    np.testing.assert_allclose(
        backend.overlaps(request).value[:, 0], expected.T[[*outcomes]], atol=1e-7
    )


def lopsided_model():
    """Errors on every kind of instruction, none of them the same on both qubits of a gate."""
    model = NoiseModel()
    lopsided = amplitude_damping_error(0.03).tensor(pauli_error([("Y", 0.01), ("I", 0.99)]))
    model.add_all_qubit_quantum_error(lopsided, ["cz", "ecr"])
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.004), ["sx", "delay"])
    model.add_all_qubit_quantum_error(pauli_error([("X", 0.002), ("I", 0.998)]), "rz")
    model.add_all_qubit_readout_error(ReadoutError([[0.99, 0.01], [0.06, 0.94]]))
    t1s = np.linspace(2e-5, 6e-5, 156).tolist()
    model._custom_noise_passes.append(RelaxationNoisePass(t1s, t1s, 1e-9, op_types=Delay))
    return model


@pytest.mark.parametrize("device", ["kingston", "brisbane"])
@pytest.mark.parametrize("noise", sorted(presets("noise_models").keys() - ONLY_BESIDE_OTHERS))
def test_each_preset_equals_aer(device, noise):
    backend, batch = Noisy(device, noise, strength=2.0, shots=None), AeRot().encode(X)
    assert_matches_aer(backend, batch, backend.noise_model(batch))


@pytest.mark.parametrize(("device", "folds"), [("fez", 1), ("sherbrooke", 1), ("fez", 3)])
def test_five_qubits_equal_aer(device, folds):
    backend, batch = Noisy(device, shots=None), AeRot().encode(smooth_windows(3, 32))
    assert_matches_aer(backend, batch, backend.noise_model(batch), folds)


@pytest.mark.parametrize("device", ["kingston", "brisbane"])
def test_a_users_own_model_equals_aer(device):
    model = lopsided_model()
    assert_matches_aer(Noisy(device, model, shots=None), AeRot().encode(X), model)


@pytest.mark.parametrize("gate", ["cz", "ecr", "cx"])
def test_calibrated_noise_is_aers_device_model(gate):
    basis, line = [gate, "id", "rz", "sx", "x"], [[0, 1], [2, 1], [2, 3]]
    device = GenericBackendV2(4, basis, coupling_map=line, seed=1)
    assert_matches_aer(
        Noisy(device, shots=None), AeRot().encode(X), NoiseModel.from_backend(device)
    )


def test_measurements_of_a_routed_circuit_equal_aer():
    backend = Noisy("brisbane", "all", strength=3.0, shots=None)
    request = Measurements(CircuitMap(zz_feature_map(4, reps=1)).encode(X[:1, :4]))
    (pub,) = build_pubs(request, backend.resolved_device())
    expected = aer_distribution(pub.bound(), backend.noise_model(request.batch, pairs=False))
    np.testing.assert_allclose(backend.measurements(request).value[0], expected, atol=1e-7)


def with_error_before_measurement():
    model = lopsided_model()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.2), "measure")
    return model


@pytest.mark.parametrize(
    ("noise", "strength"),
    [("all", 4.0), (with_error_before_measurement(), 1.0), (with_error_before_measurement(), 1.5)],
)
def test_aer_samples_the_same_distribution(noise, strength):
    request = Overlaps(AeRot().encode(X), outcomes=(0, 1, 2, 4))
    expected = Noisy("fez", noise, strength, shots=None).overlaps(request).value
    for kind in (AerShots, Noisy):
        sampled = kind("fez", noise, strength, shots=20_000).overlaps(request)
        assert np.all(np.abs(sampled.value - expected) < 4.5 * sampled.stderr)


def test_counting_more_outcomes_leaves_the_zeros_as_they_were():
    batch = AeRot().encode(X)
    alone, among = (Noisy().overlaps(Overlaps(batch, outcomes=o)).value for o in [(0,), (0, 1, 2)])
    np.testing.assert_array_equal(alone[0], among[0])


def test_noise_that_cannot_be_split_runs_through_aer():
    model = NoiseModel()
    model._custom_noise_passes.append(LocalNoisePass(lambda op, qubits: RXGate(0.2), SXGate))
    kernel = FidelityKernel(AeRot(), Noisy("fez", model, shots=20_000))
    expected = aer_distribution(kernel.circuit(X[0], X[0]), model)[0]
    assert expected < 0.9
    assert kernel.estimate(X[:1]).value[0, 0] == pytest.approx(expected, abs=0.015)
    with pytest.raises(InputError, match="number of shots"):
        kernel.set_params(backend__shots=None).estimate(X)


def test_strength_repeats_a_users_errors():
    def diagonal(weight, strength):
        model = NoiseModel()
        model.add_all_qubit_quantum_error(depolarizing_error(weight, 2), "cz")
        return FidelityKernel(AeRot(), Noisy("fez", model, strength, None)).estimate(X).value

    np.testing.assert_allclose(diagonal(0.1, 2), diagonal(0.19, 1))
    np.testing.assert_allclose(diagonal(0.1, 0.5), diagonal(0.05, 1))


def test_strength_can_scale_one_source():
    def gram(*arguments, **settings):
        return FidelityKernel(AeRot(), Noisy("fez", *arguments, **settings)).estimate(X).value

    without_readout = gram("calibrated", 0.0, shots=None, source="readout")
    np.testing.assert_allclose(without_readout, gram("depolarising+relaxation", shots=None))
    with pytest.raises(InputError, match=r"'crosstalk'.*depolarising, relaxation, readout"):
        gram(source="crosstalk")


def test_blocks_give_the_same_matrix(monkeypatch):
    batch = AeRot().encode(smooth_windows(21, 8))
    requests = [Overlaps(batch), Overlaps(batch[:11], batch), Overlaps(batch, diagonal=True)]
    noise = Noisy().resolved_noise
    whole = [split.overlap_probabilities(noise, request) for request in requests]
    monkeypatch.setattr(split, "_BLOCK_BYTES", 9 * 8 * 64)
    monkeypatch.setattr(split, "_EFFECTS_DIVISOR", 2)
    monkeypatch.setattr(split, "_STRIP_ROWS", 3)
    for request, expected in zip(requests, whole, strict=True):
        np.testing.assert_allclose(split.overlap_probabilities(noise, request), expected)


@pytest.mark.parametrize("switches", [{}, {"twirling": True, "rep_delay": 20}, {"tiles": 2}])
def test_the_diagonal_alone_is_that_of_the_matrix(switches):
    batch = AeRot(tolerance=0.01).encode(smooth_windows(11, 16))
    backend, outcomes = Noisy(noise="all", shots=None, **switches), (0, 2, 9)
    whole = backend.overlaps(Overlaps(batch, outcomes=outcomes)).value
    alone = backend.overlaps(Overlaps(batch, diagonal=True, outcomes=outcomes)).value
    np.testing.assert_allclose(alone, np.diagonal(whole, axis1=1, axis2=2), atol=1e-13)


def test_another_seed_simulates_nothing_again_and_finds_the_chances_untouched(monkeypatch):
    request = Overlaps(AeRot().encode(smooth_windows(5, 8)))
    chances = split.overlap_probabilities(Noisy().resolved_noise, request)
    first = Noisy(seed=1).overlaps(request).value
    monkeypatch.setattr("qkforecast.backends.noisy.overlap_probabilities", None)
    assert (Noisy(seed=2).overlaps(request).value != first).any()
    np.testing.assert_array_equal(Noisy(shots=None).overlaps(request).value, chances)


def test_progress_moves_through_the_blocks(monkeypatch, watching):
    monkeypatch.setattr(split, "_BLOCK_BYTES", 8 * 8 * 64)
    request, seen = Overlaps(AeRot(0.123).encode(smooth_windows(12, 8))), []
    with watching("Simulating noise", lambda *call: seen.append(call)):
        Noisy().overlaps(request)
    assert seen == [(8, 32), (16, 32), (20, 32), (28, 32), (32, 32)]


def test_a_machine_too_small_for_the_density_matrices_refuses_them(monkeypatch):
    monkeypatch.setattr("qkforecast.memory.total_memory", lambda: 2**29)
    with pytest.raises(InputError, match="Noisy simulation of 10 qubits would need about"):
        Noisy().check(Overlaps(AeRot().encode(np.ones((1, 1024)))))


def test_effects_are_simulated_once_while_the_states_fit_one_block(monkeypatch):
    batch, rows, halves = AeRot().encode(smooth_windows(12, 8)), [], split._halves

    def counted(noise, batch, line, folds, outcomes):
        rows.append(len(batch))
        return halves(noise, batch, line, folds, outcomes)

    monkeypatch.setattr(split, "_BLOCK_BYTES", 12 * 8 * 64)
    monkeypatch.setattr(split, "_halves", counted)
    split.clear_cache()
    Noisy(shots=None).overlaps(Overlaps(batch, outcomes=(0, 1, 2, 4)))
    assert sum(rows) == 2 * len(batch)


def test_a_large_request_needs_little_more_memory_than_its_answer():
    batch, backend = AeRot().encode(smooth_windows(600, 4)), Noisy(shots=None)
    backend.overlaps(Overlaps(batch[:2]))
    tracemalloc.start()
    answer = backend.overlaps(Overlaps(batch, batch, outcomes=(0, 1, 2))).value
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * answer.nbytes


def test_the_size_limit_counts_every_outcome():
    batch = AeRot().encode(np.ones((12_000, 4)))
    assert Overlaps(batch).shape == (12_000, 12_000)
    with pytest.raises(InputError, match="133,333,333 entries with readout correction"):
        Overlaps(batch, outcomes=(0, 1, 2))


def model_with(add, *arguments):
    model = NoiseModel()
    getattr(model, add)(*arguments)
    return model


@pytest.mark.parametrize("kind", [Noisy, AerShots])
@pytest.mark.parametrize(
    ("model", "missed"),
    [
        (model_with("add_all_qubit_quantum_error", depolarizing_error(0.1, 2), "cx"), "cx errors"),
        (model_with("add_all_qubit_quantum_error", depolarizing_error(0.1, 1), "u3"), "u3 errors"),
        (model_with("add_quantum_error", depolarizing_error(0.1, 2), "cz", [0, 1]), "cz errors"),
        (model_with("add_readout_error", [[0.9, 0.1], [0.1, 0.9]], [0]), "readout errors"),
        (NoiseModel.from_backend(GenericBackendV2(3, seed=0)), "idle errors"),
    ],
)
def test_a_model_that_would_not_act_is_refused(kind, model, missed):
    with pytest.raises(InputError, match=rf"{missed} would have no effect.*rz, sx, cz on qubits"):
        FidelityKernel(AeRot(), kind("fez", model))(X)


def test_errors_added_to_a_model_after_its_first_use_count():
    model = model_with("add_all_qubit_quantum_error", depolarizing_error(0.05, 2), "cz")
    backend, batch = Noisy("fez", model, shots=None), AeRot().encode(X)
    assert_matches_aer(backend, batch, model)
    model.add_all_qubit_quantum_error(depolarizing_error(0.05, 1), "sx")
    assert_matches_aer(backend, batch, model)


def test_pinned_qubits_may_be_an_array_but_not_a_number():
    assert Noisy(qubits=np.arange(3)) == Noisy(qubits=np.arange(3))
    with pytest.raises(InputError, match="list them"):
        FidelityKernel(AeRot(), Noisy(qubits=3))(X)


def test_an_edited_preset_is_read_again(monkeypatch, tmp_path):
    path = tmp_path / "readout.toml"
    monkeypatch.setitem(presets("noise_models"), "readout", path)
    for chance in (0.1, 0.2):
        path.write_text(f"[readout]\nzero_to_one = {chance}\n")
        assert Noisy(noise="readout").resolved_noise.readout(0)[0] == chance
