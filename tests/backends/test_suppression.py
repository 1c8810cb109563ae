"""Twirling and decoupling in `Noisy`, against Aer on the circuits that IBM's client makes."""

from types import SimpleNamespace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import zz_feature_map
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay, TimeUnitConversion
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.executor_sampler.prepare import prepare
from qiskit_ibm_runtime.options_models.sampler import SamplerOptions

from qkforecast import AeRot, AerShots, CircuitMap, InputError, Measurements, Noisy, Overlaps, sweep
from qkforecast.backends.ibm.chunks import JobOptions
from qkforecast.backends.ibm.sampler import _without_delays, sampler_settings
from qkforecast.backends.pubs import build_pubs
from qkforecast.devices.device import load_device
from qkforecast.devices.targets import target_of
from tests.oracles import aer_distribution, measured_qubits, smooth_windows

BATCH = AeRot().encode(smooth_windows(2, 8))
PAIR = Overlaps(BATCH[:1], BATCH[1:], outcomes=tuple(range(8)))
CHIP = """
num_qubits = 3
two_qubit_gate = "{gate}"
[calibration]
t1_us = 40
t2_us = 30
one_qubit_error = 1e-3
two_qubit_error = 1e-2
readout_zero_to_one = 0.01
readout_one_to_zero = 0.08
one_qubit_ns = 32
two_qubit_ns = 200
readout_ns = 1000
"""
COHERENT = """
[coupling]
zz_khz = 100
[dephasing]
t2_star = 0.1
[overrotation]
fraction = {fraction}
"""


@pytest.fixture
def noisy(tmp_path):
    def make(gate="cz", fraction=0.01, **switches):
        (tmp_path / "chip.toml").write_text(CHIP.format(gate=gate))
        (tmp_path / "coherent.toml").write_text(COHERENT.format(fraction=fraction))
        noise = f"calibrated+{tmp_path / 'coherent.toml'}"
        return Noisy(tmp_path / "chip.toml", noise, shots=None, **switches)

    return make


def scheduled(circuit, target):
    """With every wait written as a delay, and gates as late as the service runs them."""
    passes = TimeUnitConversion, ALAPScheduleAnalysis, PadDelay
    return PassManager([make(target=target) for make in passes]).run(circuit)


def explicit(backend, request, draws=1):
    """(draws, outcomes): Aer's exact distribution for each circuit that the client would send."""
    (pub,) = build_pubs(request, device := backend.resolved_device())
    options = JobOptions(
        device="", shots=1, twirling=backend.twirling, decoupling=backend.decoupling
    )
    target = target_of(device)
    program, _ = prepare(
        [(_without_delays(pub.bound()),)],
        SamplerOptions(**sampler_settings(options)),
        shots=64,
        backend=SimpleNamespace(target=target),
    )
    item, model = program.items[0], backend.resolved_noise.aer_model(pub.line)
    if not backend.twirling:
        return aer_distribution(item.circuit, model)[np.newaxis]
    drawn = item.samplex.sample({}, num_randomizations=draws, rng=np.random.default_rng(0))
    template = item.circuit if backend.decoupling else scheduled(item.circuit, target)
    flips = drawn["measurement_flips.meas"][:, 0] @ 2 ** np.arange(3)
    read = _distributions(template, model, drawn["parameter_values"])
    return np.take_along_axis(read, np.arange(8) ^ flips[:, np.newaxis], axis=1)


def _distributions(template, model, values):
    qubits, circuit = measured_qubits(template), template.copy_empty_like()
    for step in template.data:
        if step.name == "measure":
            break
        circuit.append(step)
    circuit.save_probabilities(qubits)
    binds = [dict(zip(template.parameters, np.asarray(values, float).T, strict=True))]
    simulator = AerSimulator(method="density_matrix", noise_model=model)
    results = simulator.run(circuit, parameter_binds=binds, shots=1).result().results
    confusion = np.array([[0.99, 0.01], [0.08, 0.92]])
    chances = np.array([result.data.probabilities for result in results])
    return chances @ np.kron(confusion, np.kron(confusion, confusion))


def value(backend, request):
    return backend.answer(request).value.ravel()


@pytest.mark.parametrize("gate", ["cz", "ecr"])
def test_decoupling_equals_aer(noisy, gate):
    backend = noisy(gate, decoupling=True)
    np.testing.assert_allclose(value(backend, PAIR), explicit(backend, PAIR)[0], atol=1e-7)
    assert np.abs(value(backend, PAIR) - value(noisy(gate), PAIR)).max() > 0.01


@pytest.mark.parametrize(
    ("gate", "decoupling", "request_"),
    [("cz", False, PAIR), ("cz", True, PAIR), ("ecr", False, Measurements(BATCH[:1]))],
)
def test_twirling_equals_the_mean_of_aers_twirled_circuits(noisy, gate, decoupling, request_):
    """Without the pulses' overrotation, whose mean is only near, as the next test says."""
    backend = noisy(gate, 0, twirling=True, decoupling=decoupling)
    each = explicit(backend, request_, draws=200)
    mean, error = each.mean(axis=0), each.std(axis=0) / np.sqrt(len(each))
    assert (np.abs(value(backend, request_) - mean) < 4 * error).all()
    assert (np.abs(value(noisy(gate, 0, decoupling=decoupling), request_) - mean) > 8 * error).any()


def test_the_pulses_own_coherent_errors_are_averaged_only_nearly(noisy):
    """They share their random signs with the layers beside them, which the mean neglects."""
    backend = noisy(fraction=0.02, twirling=True, decoupling=True)
    assert np.abs(value(backend, PAIR) - explicit(backend, PAIR, 600).mean(axis=0)).max() < 0.01


@pytest.mark.parametrize("device", ["boston", "brisbane"])
def test_without_noise_they_change_nothing(device):
    both = Noisy(device, "realistic", 0, shots=None, twirling=True, decoupling=True)
    for request in (Overlaps(BATCH, folds=3), Measurements(BATCH, bases=("XYZ", "ZZX"))):
        plain = Noisy(device, strength=0, shots=None)
        np.testing.assert_allclose(value(both, request), value(plain, request), atol=1e-12)


def test_mitigation_inverts_the_symmetric_readout_error(noisy):
    np.testing.assert_allclose(noisy(twirling=True).answer(PAIR).readout, 0.045)


@pytest.mark.parametrize("switches", [{}, {"decoupling": True}, {"twirling": True}])
def test_light_cones_agree_with_the_whole_state(switches):
    feature_map = CircuitMap(zz_feature_map(4, reps=1, entanglement="pairwise"))
    batch = feature_map.encode(smooth_windows(2, 4))
    backend = Noisy("boston", "realistic", 10, shots=None, **switches)
    whole = backend.answer(Measurements(batch, bases=("XYZX",))).value
    ones = whole @ (np.arange(16)[:, np.newaxis] >> np.arange(4) & 1)
    marginals = backend.answer(Measurements(batch, bases=("XYZX",), marginals=True)).value
    np.testing.assert_allclose(marginals[..., 1], ones, atol=1e-12)


def test_what_cannot_be_simulated_is_refused_by_name():
    with pytest.raises(InputError, match="without twirling or decoupling"):
        AerShots("fez", decoupling=True).answer(PAIR)
    batch = CircuitMap(zz_feature_map(2)).encode(smooth_windows(1, 2))
    with pytest.raises(
        InputError, match="Twirling needs Clifford gates, and this circuit runs rzz"
    ):
        Noisy("kingston+fractional", twirling=True).answer(Overlaps(batch))
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.01, 3), "barrier")
    with pytest.raises(InputError, match="twirling and decoupling cannot be simulated"):
        Noisy("fez", model, twirling=True).answer(PAIR)
    with pytest.raises(InputError, match="twirling is 'no'"):
        Noisy("fez", twirling="no").answer(PAIR)


def test_aer_keeps_the_couplings_of_a_circuit_that_never_waits():
    circuit = QuantumCircuit(2)
    for _ in range(3):
        circuit.ry(Parameter("x") if not circuit.parameters else circuit.parameters[0], [0, 1])
        circuit.cz(0, 1)
    request = Measurements(CircuitMap(circuit).encode([[1.0]]))
    settings = {"device": "fez", "noise": "crosstalk", "strength": 300}
    assert "delay" not in build_pubs(request, load_device("fez"))[0].circuit.count_ops()
    exact = value(Noisy(**settings, shots=None), request)
    np.testing.assert_allclose(
        value(AerShots(**settings, shots=20_000), request), exact, atol=0.015
    )
    assert np.abs(exact - value(Noisy("fez", strength=0, shots=None), request)).max() > 0.05


def test_both_are_keys_of_a_grid():
    sizes = {"window": 8, "train": 20, "test": 8, "horizons": [1], "seeds": 1}
    grid = {"twirling": [False, True], "decoupling": [False, True]}
    rows = sweep({**sizes, "models": ["aerot"], "device": "lagos", "grid": grid}, jobs=1).rows
    found = {
        (r["twirling"], r["decoupling"]): r["gram_error"] for r in rows if "noisy" in r["backend"]
    }
    assert len(set(found.values())) == 4
