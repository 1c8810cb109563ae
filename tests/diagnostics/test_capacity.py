import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2
from scipy.optimize import minimize

from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.diagnostics import capacity
from qkforecast.diagnostics.capacity import Subject, Target
from qkforecast.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

T = Parameter("t")


@pytest.fixture(scope="module")
def lorenz():
    return Target.of_system()


def one_qubit(*angles):
    circuit, weights = QuantumCircuit(1), iter(ParameterVector("w", 2 * len(angles) + 2))
    for angle in (*angles, 0.0):
        circuit.ry(next(weights), 0)
        circuit.rz(next(weights), 0)
        circuit.rx(angle, 0)
    return circuit


def test_a_single_rotation_has_the_variance_of_a_sine():
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("a"), 0)
    circuit.ry(Parameter("b"), 1)
    circuit.measure_all()
    found = capacity.gradient_variance(circuit, seeds=2000)
    assert found.dead_fraction == 0.5
    assert found.live == pytest.approx(1 / 8, rel=0.05)


def test_only_deep_circuits_have_a_plateau():
    shallow = capacity.variance_by_qubits(lambda n: TimeAnsatz(2, qubits=n), (3, 5, 7), times=2)
    deep = capacity.variance_by_qubits(lambda n: TimeAnsatz(4 * n, qubits=n), (3, 5, 7), times=2)
    assert deep.vanishes and not shallow.vanishes
    haar = [capacity.haar_variance(n) for n in deep.qubits]
    np.testing.assert_allclose(deep.live_variance, haar, rtol=0.25)


def test_an_inert_gate_is_told_from_one_outside_the_light_cone():
    band = capacity.encoding_band(TimeAnsatz(1))
    states = [(gate.inert, gate.seen) for gate in band.gates]
    assert states == [(False, True), (True, False), (False, True), (False, False)]
    assert (band.f_max, band.period, band.functions) == pytest.approx((2.5 / 3, 6, 11))
    assert capacity.measured_spectrum(TimeAnsatz(1)).f_reached == pytest.approx(2 / 3)


def test_analysis_and_fft_agree_on_a_band_with_gaps():
    circuit = one_qubit(2 * np.pi * T, -10 * np.pi * T + 1)
    band, spectrum = capacity.encoding_band(circuit), capacity.measured_spectrum(circuit)
    np.testing.assert_allclose(band.frequencies, [0, 1, 4, 5, 6])
    np.testing.assert_allclose(spectrum.frequencies[spectrum.power > 1e-20], band.frequencies)


@pytest.mark.parametrize(
    ("angles", "f_max"),
    [
        ((T, 2**0.5 * T), (1 + 2**0.5) / (2 * np.pi)),
        ((T * T,), None),
        ((T * Parameter("f"),), None),
    ],
)
def test_encodings_without_a_period(angles, f_max):
    found = capacity.diagnose(one_qubit(*angles), np.sin(np.linspace(0, 30, 100)), seeds=10)
    row = found.to_dict()
    assert (row["f_max"], row["f_reached"]) == (pytest.approx(f_max), None)
    assert found.verdict == "capacity"


def test_best_fit_in_the_band_matches_a_general_solver(lorenz):
    frequencies, (centre, scale) = np.arange(6) / 6, lorenz.output_range

    def waves(times):
        phases = 2 * np.pi * np.outer(times, frequencies)
        return np.hstack([np.cos(phases), np.sin(phases[:, 1:])])

    design, checks = waves(lorenz.times), waves(np.linspace(0, 6, 600))
    z = (lorenz.values[:, 2] - centre[2]) / scale[2]
    bound = {"type": "ineq", "fun": lambda c: 1 - (checks @ c) ** 2}
    least = minimize(lambda c: ((design @ c - z) ** 2).mean(), np.zeros(11), constraints=bound)
    errors = ((capacity.best_in_band(lorenz, frequencies, period=6) - lorenz.values) ** 2).mean(0)
    assert errors[2] == pytest.approx(least.fun * scale[2] ** 2, rel=1e-2)
    assert errors.mean() == pytest.approx(16.5, abs=0.05)


def test_each_verdict(lorenz):
    def reason(circuit, target=None, **options):
        found = capacity.diagnose(circuit, target, seeds=10, **options)
        return f"{found.verdict}: {found.reason}"

    assert reason(TimeAnsatz(5), lorenz).startswith("capacity")
    assert "repeat the encoding" in reason(TimeAnsatz(5))
    assert "Add layers" in reason(TimeAnsatz(6, "repeated"), lorenz)
    assert reason(TimeAnsatz(12, "repeated"), lorenz).startswith("optimiser")
    assert reason(efficient_su2(8, reps=12), shots=100).startswith("plateau")
    assert reason(efficient_su2(8, reps=1), shots=100).startswith("optimiser")


def test_a_bare_circuit_takes_its_outputs_and_span_from_the_target():
    x, times = Parameter("x"), np.linspace(0, 1, 100)
    circuit = one_qubit(2 * np.pi * x).tensor(QuantumCircuit(1)).reverse_bits()
    slow, fast = (np.sin(2 * np.pi * f * times) for f in (1, 5))
    assert capacity.diagnose(circuit, slow, time=x, t_max=1, seeds=10).best_mse < 1e-20
    assert capacity.diagnose(circuit, Target(fast, 1), time="x", seeds=10).best_mse > 0.4


def test_weights_that_reach_no_output():
    circuit = QuantumCircuit(1)
    circuit.rz(Parameter("w"), 0)
    row = capacity.diagnose(circuit).to_dict()
    assert (row["rank"], row["participation_ratio"], row["verdict"]) == (0, 0, "capacity")


def test_mistakes_are_refused(lorenz, tmp_path):
    (tmp_path / "notes.qpy").write_text("not a circuit")
    for mistake, message in [
        (lambda: Subject(QuantumCircuit(2)), "no parameter to train"),
        (lambda: Subject(one_qubit(T), time="x"), "Unknown time parameter"),
        (lambda: capacity.diagnose(one_qubit(T), lorenz), "3 outputs"),
        (lambda: capacity.diagnose(Subject(one_qubit(T), t_max=1), lorenz), "in its Subject"),
        (lambda: capacity.diagnose(efficient_su2(3), lorenz), "no parameter named t"),
        (lambda: Target(np.full(20, np.nan), 3), "finite"),
    ]:
        with pytest.raises(InputError, match=message):
            mistake()


def test_derivatives_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr("qkforecast.memory.total_memory", lambda: 2**30)
    with pytest.raises(InputError, match="150 weights at 100,000 times would need"):
        capacity.jacobian_rank(TimeAnsatz(10), times=100_000)
