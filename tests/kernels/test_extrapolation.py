import numpy as np
import pytest

from qkforecast import AeRot, FidelityKernel, InputError, Noisy
from qkforecast.kernels.extrapolation import Extrapolation
from qkforecast.kernels.mitigation import Mitigation, measure_probabilities
from tests.oracles import smooth_windows

X = smooth_windows(4, 8)


@pytest.mark.parametrize(
    ("step", "degree"),
    [("zne", 1), ("zne:1-3-7", 1), ("zne:quadratic", 2), ("zne:1-3-5-9:richardson", 3)],
)
def test_polynomials_are_numpys(step, degree):
    line = Extrapolation.parse(step)
    values = np.random.default_rng(0).uniform(size=(len(line.factors), 5))
    expected = np.polyfit(line.factors, values, degree)[-1]
    np.testing.assert_allclose(line.at_zero(list(values), 0.25), expected, atol=1e-10)
    assert Mitigation.parse(str(Mitigation.parse(f"default+{step}"))).curve == line


def test_an_exponential_is_recovered_and_what_does_not_decay_gets_a_line():
    line, starts = Extrapolation.parse("zne:1-3-5:exponential"), np.array([0.9, 0.05])
    values = [0.25 + (starts - 0.25) * 0.8**factor for factor in line.factors]
    np.testing.assert_allclose(line.at_zero(values, 0.25), starts)
    crossing = np.array([[0.26, 0.25], [0.24, 0.25], [0.27, 0.25]])
    expected = np.polyfit(line.factors, crossing, 1)[-1]
    np.testing.assert_allclose(line.at_zero(list(crossing), 0.25), expected)


def test_an_exponentials_variance_is_that_of_its_draws():
    line, means = Extrapolation.parse("zne:exponential"), np.array([[0.7], [0.45]])
    draws = means + np.random.default_rng(0).normal(0, 0.005, (2, 20_000))
    stated = line.variance(list(means), [np.array([0.005**2])] * 2, 0.25)
    assert line.at_zero(list(draws), 0.25).var() == pytest.approx(stated[0], rel=0.05)


@pytest.mark.parametrize("estimator", ["pairs", "states"])
def test_curves_come_nearer_under_strong_gate_noise(estimator, tmp_path):
    (tmp_path / "gates.toml").write_text("[depolarising]\none_qubit = 0\ntwo_qubit = 0.02\n")
    backend = Noisy("manila", tmp_path / "gates.toml", shots=None)
    batch, exact = AeRot().encode(X), FidelityKernel(AeRot())(X)
    ideal = measure_probabilities(Noisy("manila", strength=0, shots=None), batch).value

    def errors(mitigation):
        kernel = FidelityKernel(AeRot(), backend, mitigation, estimator=estimator)
        chances = measure_probabilities(backend, batch, mitigation).value
        # An exponential through a chance that lies near its floor can miss by more than a line.
        return np.abs(kernel.measure(X).matrix - exact).max(), np.abs(chances - ideal).mean()

    # Tomography undoes most of this noise by itself, which leaves the curves nothing over a line.
    rival = errors("zne" if estimator == "pairs" else "none")
    for curve in ("zne:quadratic", "zne:exponential"):
        assert np.less(errors(curve), rival).all()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("zne:1-2", "rising odd numbers"),
        ("zne:3-5", "rising odd numbers"),
        ("zne:1", "needs 2 factors"),
        ("zne:1-3:quadratic", "needs 3 factors"),
        ("zne:cubic", "cubic"),
        ("zne+zne:1-5", "zne once"),
    ],
)
def test_mistakes_are_named(step, message):
    with pytest.raises(InputError, match=message):
        Mitigation.parse(step)
