import numpy as np
import pytest
from numba import njit

from qkforecast.circuits.loaders import patterns
from qkforecast.circuits.loaders.brick import Brick, brick
from qkforecast.circuits.loaders.normal_equations import System, factorise, least_squares
from qkforecast.circuits.loaders.solver import Solver
from qkforecast.circuits.template import RX, CircuitBatch
from qkforecast.errors import InputError
from qkforecast.traced import room, traced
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


@pytest.mark.parametrize("turns", [1, 7, 8, 9, 16, 33, 70, 300])
def test_a_state_that_the_steps_can_reach_is_reached(turns):
    """The numbers of angles lie around the ends of panels, and past what steers a circuit."""
    rng = np.random.default_rng(turns)
    kinds = [(1, 1), (2, 2), (4, 4), (8, 9), (8, 12), (8, 8)]
    steps = [s for k in rng.integers(6, size=turns) for s in [(3 << k % 2, 0), kinds[k]]] + [(3, 0)]

    def run(angles):
        state, index, angles = np.eye(16)[0], np.arange(16), iter(angles)
        for pivot, flip in steps:
            is_set = index & pivot == pivot
            if flip:
                angle, partner = next(angles), np.where(is_set, 1, -1) * state[index ^ flip]
                state = np.cos(angle) * state + np.sin(angle) * partner
            else:
                state = np.where(is_set, -state, state)
        return state

    target, solver = run(rng.normal(size=turns)), Solver(steps, 16)
    errors = []
    for start in range(4):
        (angles,), (ends,) = solver.solve(target[np.newaxis], start, 1e-14)
        assert ends[0] @ ends[1] == pytest.approx(run(angles) @ target, abs=1e-13)
        errors.append(np.abs(run(angles) - target).max())
    assert min(errors) < 1e-7


@pytest.mark.parametrize(("rows", "panels"), [(2, 1), (32, 5), (64, 3)])
def test_damped_least_squares_equal_numpys(rows, panels):
    rng = np.random.default_rng(rows)
    matrix, wanted = rng.normal(size=(rows, 8 * panels)), rng.normal(size=rows)
    *system, solution = room((panels, rows), (panels, 8 * panels), (panels,), (panels,))
    system[0][:] = matrix.reshape(rows, panels, 8).swapaxes(0, 1)
    solve_damped(System(*system), 0.3, wanted, solution)
    expected = np.linalg.solve(matrix.T @ matrix + 0.3 * np.eye(8 * panels), matrix.T @ wanted)
    np.testing.assert_allclose(solution.ravel(), expected, atol=1e-12)


traced_factorise, traced_least_squares = traced(factorise), traced(least_squares)


@njit
def solve_damped(system, shift, wanted, solution):
    traced_factorise(system, shift)
    traced_least_squares(system, wanted, solution)


def test_a_long_fit_shows_its_steps_and_gives_the_same_angles(monkeypatch, watching):
    window, loader, seen = awkward_windows(5, 1)[1], brick(5, patterns.pattern(5, 14)), []
    whole = loader.fit(window, 1e-4, [0])
    monkeypatch.setattr("qkforecast.circuits.loaders.solver._PRODUCTS_PER_CALL", 1)
    with watching("Steps of one fit", lambda done, total: seen.append(done)):
        assert loader.fit(window, 1e-4, [0]).values.tolist() == whole.values.tolist()
    assert seen[:3] == [1, 2, 3]


def test_a_fit_that_cannot_be_held_is_refused(monkeypatch):
    monkeypatch.setattr("qkforecast.memory.total_memory", lambda: 2**20)
    with pytest.raises(InputError, match=r"Fitting 410 angles .* fewer loader_gates"):
        Brick(10, patterns.pattern(10, 200)).fit(np.eye(1024)[0], 1e-4, [0])


@pytest.mark.parametrize("qubits", range(2, 13))
def test_every_pattern_has_its_size_and_stays_on_the_line(qubits):
    for gates in patterns.gate_ladder(qubits):
        for pattern in patterns.candidates(qubits, gates):
            assert len(pattern) == gates
            assert set(pattern) <= set(range(qubits - 1))


def test_the_floor_counts_parameters():
    assert [patterns.floor_gates(qubits) for qubits in range(3, 8)] == [2, 6, 13, 29, 60]
