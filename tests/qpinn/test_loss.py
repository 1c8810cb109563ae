from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.qpinn.classical import FourierSeries, Network
from qkforecast.qpinn.collocation import Collocation
from qkforecast.qpinn.curve import Piece
from qkforecast.qpinn.loss import PhysicsLoss, Pull
from qkforecast.qpinn.measured_loss import MeasuredLoss
from qkforecast.qpinn.problem import PAPER_RANGE, OutputRange, Problem
from qkforecast.simulation.derivatives import expectations

PROBLEM = Problem()


@pytest.fixture(scope="module")
def papers_loss():
    piece = Piece.untrained(TimeAnsatz(3), PAPER_RANGE, 0.0, 3.0, seed=0)
    return PhysicsLoss.plain(PROBLEM.system, piece, PROBLEM.initial_state, np.linspace(0, 3, 50))


def test_loss_is_the_papers(papers_loss):
    weights = papers_loss.parameters
    assert papers_loss.evaluate(weights).loss == pytest.approx(25249.894937, abs=1e-6)
    differenced = MeasuredLoss(papers_loss, None, time_step=1e-3)
    assert differenced.losses(weights[np.newaxis])[0] == pytest.approx(25249.891250, abs=1e-6)


def test_adjoint_gradient_is_parameter_shift(papers_loss):
    weights = papers_loss.parameters
    shifted = MeasuredLoss(papers_loss, expectations, None).shift_gradient(weights, np.arange(45))
    at = papers_loss.evaluate(weights)
    assert np.abs(shifted).max() > 1000
    np.testing.assert_allclose(papers_loss.gradient(at), shifted, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "family", [TimeAnsatz(2, "repeated"), Network(3, 20), FourierSeries(3, 12)]
)
def test_staged_loss_has_the_right_derivatives(family):
    seen = [0.1, 0.2, 0.9], [[1, np.nan, 3], [4, 5, 6], [7, 8, 9]]
    problem = Problem(unknown={"rho": 20, "beta": 3}, observations=seen)
    piece = replace(
        Piece.untrained(family, PAPER_RANGE, 0.0, 0.5, seed=1), parameters=problem.unknown
    )
    grid = Collocation(problem, 3, 4, isinstance(family, TimeAnsatz))
    loss = grid.loss(piece, np.ones(3), 0.7 * piece.scale, solved=2, new=1)
    loss = replace(loss, pull=Pull(OutputRange(np.ones(3), np.array([9.0, 40, 30])), 0.3))
    assert len(loss.known) == 3
    at, steps = loss.evaluate(loss.parameters), 1e-6 * np.eye(len(loss.parameters))
    moved = [[loss.evaluate(loss.parameters + s * h).residuals for h in steps] for s in (1, -1)]
    np.testing.assert_allclose(loss.jacobian(at), np.subtract(*moved) / 2e-6, atol=1e-5)


def test_the_weighted_sums_measure_what_the_residuals_grow_into():
    piece = Piece.untrained(TimeAnsatz(1), PAPER_RANGE, 0.0, 3.0, seed=2)
    piece = replace(piece, end=0.3)
    system, ends = PROBLEM.system, [0.15, 0.3]

    def linearised(time, error):
        run = piece.simulate(np.array([time]))
        state = piece.centre + piece.scale * run.values[0]
        return system.jacobian(state) @ error + piece.scale * run.rates[0] - system.field(state)

    first = piece.states(np.zeros(1))[0] - PROBLEM.initial_state
    grown = solve_ivp(linearised, (0, 0.3), first, t_eval=ends, rtol=1e-7).y.T / piece.scale
    loss = Collocation(PROBLEM, 2, 16, False).loss(piece, np.ones(3), piece.scale, solved=2, new=0)
    sums = loss.evaluate(loss.parameters).residuals[loss.weights.size :]
    assert np.linalg.norm(sums) == pytest.approx(3 * np.linalg.norm(grown), rel=1e-3)


@pytest.mark.parametrize("encoding", ["once", "repeated"])
@pytest.mark.parametrize("time_step", [1e-3, None])
@pytest.mark.parametrize("method", ["difference_gradient", "shift_gradient"])
def test_exact_gradients_are_those_of_a_circuit_for_each_weight(encoding, time_step, method):
    problem, free = Problem(), np.arange(3, 45)
    piece = Piece.untrained(TimeAnsatz(3, encoding), PAPER_RANGE, 0.0, 3.0, seed=2)
    loss = PhysicsLoss.plain(problem.system, piece, problem.initial_state, np.linspace(0, 3, 7))
    swept, one_by_one = (MeasuredLoss(loss, m, time_step) for m in (None, expectations))
    found, expected = (getattr(one, method)(piece.weights, free) for one in (swept, one_by_one))
    # A forward difference and the true derivative differ by 1e-4 of this.
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8 * np.abs(expected).max())
    assert swept.evaluations == one_by_one.evaluations
