import numpy as np
import pytest

from qkforecast.circuits.loaders import patterns
from qkforecast.circuits.loaders.brick import brick
from qkforecast.circuits.loaders.solver import run_steps
from qkforecast.circuits.template import RX, CircuitBatch
from tests.circuits.loaders.oracle import infidelities
from tests.circuits.loaders.windows import awkward_windows


@pytest.mark.parametrize(("start", "is_complex"), [(0, False), (5, True)])
@pytest.mark.parametrize("gates", [3, 16])
def test_real_and_complex_fits_report_what_qiskit_finds(start, is_complex, gates):
    window = awkward_windows(5, 1)[0]
    loader = brick(5, patterns.pattern(5, gates))
    fit = loader.fit(window, 1e-10, range(start, start + 1))
    batch = CircuitBatch(loader.template, fit.values[np.newaxis])
    assert fit.infidelity == pytest.approx(infidelities(batch, window)[0], abs=1e-13)
    assert (fit.infidelity < 1e-10) == (gates == 16)
    angles = loader.template.gate_angles(batch.values)[0]
    assert angles[loader.template.gates[:, 0] == RX].any() == is_complex


@pytest.mark.parametrize("turns", [1, 31, 32, 33, 70])
def test_derivatives_match_finite_differences_across_block_ends(turns):
    rng = np.random.default_rng(turns)
    kinds = [(1, 1), (2, 2), (4, 4), (8, 9), (8, 12), (8, 8)]
    steps = np.array(
        [s for k in rng.integers(6, size=turns) for s in [(3 << k % 2, 0), kinds[k]]] + [(3, 0)]
    )
    angles, start = rng.normal(size=turns), rng.normal(size=16)

    def run(angles, jacobian):
        state = start.copy()
        assert run_steps(steps, angles, state, jacobian, 1.0) == turns
        return state

    jacobian, nothing = np.empty((turns, 16)), np.empty((0, 0))
    run(angles, jacobian)
    nudges = 1e-6 * np.eye(turns)
    slopes = [(run(angles + h, nothing) - run(angles - h, nothing)) / 2e-6 for h in nudges]
    np.testing.assert_allclose(jacobian, slopes, atol=1e-7)


@pytest.mark.parametrize("qubits", range(2, 13))
def test_every_pattern_has_its_size_and_stays_on_the_line(qubits):
    for gates in patterns.gate_ladder(qubits):
        for pattern in patterns.candidates(qubits, gates):
            assert len(pattern) == gates
            assert set(pattern) <= set(range(qubits - 1))


def test_the_floor_counts_parameters():
    assert [patterns.floor_gates(qubits) for qubits in range(3, 8)] == [2, 6, 13, 29, 60]
