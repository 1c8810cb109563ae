import numpy as np
import pytest
from scipy.integrate import solve_ivp

from qkforecast.data.splits import DataSpec, make_split
from qkforecast.data.systems import SYSTEMS, System, get_system
from qkforecast.errors import InputError


def lorenz63(u):
    x, y, z = u
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


def lorenz96(u):
    return (np.roll(u, -1) - np.roll(u, 2)) * np.roll(u, 1) - u + 8


def rossler(u):
    x, y, z = u
    return np.array([-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)])


def ks(u):
    k = 2 * np.pi * np.fft.fftfreq(32, 22 / 32)
    return np.fft.ifft((k**2 - k**4) * np.fft.fft(u) - 0.5j * k * np.fft.fft(u * u)).real


@pytest.mark.parametrize(
    ("field", "tolerance"), [(lorenz63, 2e-2), (lorenz96, 1e-3), (rossler, 1e-3), (ks, 1e-3)]
)
def test_a_window_of_each_system_matches_scipy(field, tolerance):
    system = get_system(field.__name__)
    states = system.trajectory(32, seed=3)
    times = system.dt * np.arange(32)
    exact = solve_ivp(
        lambda _, u: field(u), (0, times[-1]), states[0], "LSODA", times, rtol=1e-9, atol=1e-10
    )
    assert np.abs(states - exact.y.T).max() < tolerance * states.std()
    assert system.field(states) == pytest.approx(np.array([field(u) for u in states]), abs=1e-9)


def test_mackey_glass_matches_the_method_of_steps():
    system = get_system("mackey_glass")
    history, now, expected = lambda t: [1.2], [1.2], []
    times = system.dt * np.arange(45)
    for start in np.arange(0, times[-1], 17):

        def rate(t, x, past=history):
            return 0.2 * past(t - 17)[0] / (1 + past(t - 17)[0] ** 10) - 0.1 * x

        piece = solve_ivp(rate, (start, start + 17), now, dense_output=True, rtol=1e-9, atol=1e-11)
        history, now = piece.sol, piece.y[:, -1]
        expected += [history(t)[0] for t in times if start <= t < start + 17]
    assert system.integrate(system.initial_state, 45)[:, 0] == pytest.approx(expected, abs=1e-3)


def test_lorenz63_is_rk4_from_the_seeded_start():
    system = get_system("lorenz63")
    u = start = 1 + np.random.default_rng(7).standard_normal(3)
    for _ in range(200):
        k1 = lorenz63(u)
        k2 = lorenz63(u + 0.0125 * k1)
        k3 = lorenz63(u + 0.0125 * k2)
        u = u + 0.025 / 6 * (k1 + 2 * k2 + 2 * k3 + lorenz63(u + 0.025 * k3))
    states = system.integrate(start, 2010)
    assert states[200] == pytest.approx(u, abs=1e-9)
    assert np.array_equal(system.trajectory(10, seed=7), states[2000:])


def leading_exponent(system, spans):
    """Benettin's method: the mean growth of a small separation that is rescaled after each span."""
    u = system.trajectory(1)[0]
    apart, growth = system.trajectory(1, seed=1)[0] - u, []
    for _ in range(spans):
        nearby = system.integrate(u + 1e-7 * apart / np.linalg.norm(apart), 33)[-1]
        u = system.integrate(u, 33)[-1]
        apart = nearby - u
        growth.append(np.log(np.linalg.norm(apart) / 1e-7))
    return np.mean(growth[10:]) / (32 * system.dt)


@pytest.mark.parametrize("system", SYSTEMS.values(), ids=SYSTEMS)
def test_the_default_window_spans_at_most_a_lyapunov_time(system):
    assert 1 / leading_exponent(system, 1500) == pytest.approx(system.lyapunov_time, rel=0.15)
    assert make_split(DataSpec(data=system.name)).window * system.dt <= system.lyapunov_time


def test_the_jacobian_has_the_known_eigenvalues_and_keeps_leading_axes():
    lobe = np.sqrt(8 / 3 * 27)
    jacobians = get_system("lorenz63").jacobian([[[0, 0, 0]], [[lobe, lobe, 27]]])
    assert jacobians.shape == (2, 1, 3, 3)
    assert jacobians[0, 0] == pytest.approx(np.array([[-10, 10, 0], [28, -1, 0], [0, 0, -8 / 3]]))
    largest = np.linalg.eigvals(jacobians).real.max(axis=-1).ravel()
    assert largest == pytest.approx([11.83, 0.09], abs=0.005)


def test_a_plain_python_field_is_integrated_and_never_cached():
    speed = [1.0]
    rotation = System("own", lambda u: [-speed[0] * u[1], speed[0] * u[0]], (1, 0), 0.1, spread=0)
    for speed[0] in (1.0, 0.5):
        split = make_split(DataSpec(train=10, test=3, window=4), source=rotation)
        times = 0.1 * (2000 + np.arange(len(split.series)))
        assert split.series.values[:, 0] == pytest.approx(np.cos(speed[0] * times), abs=1e-5)
    assert rotation.jacobian([3, 4]) == pytest.approx(np.array([[0, -0.5], [0.5, 0]]))


@pytest.mark.parametrize(
    ("field", "message"),
    [(lambda u: u * u, "does not stay finite"), (lambda u: u[:1], "one derivative for each")],
)
def test_a_bad_field_is_explained(field, message):
    with pytest.raises(InputError, match=message):
        System("own", field, (1, 2), 0.1).trajectory(10)


@pytest.mark.parametrize("name", SYSTEMS)
def test_a_long_trajectory_reports_progress_and_has_no_seams(name, monkeypatch, watching):
    system = get_system(name)
    whole, seen = system.integrate(system.initial_state, 50), []
    monkeypatch.setattr("qkforecast.data.systems._SAMPLES_AT_ONCE", 7)
    with watching(f"Integrating {name}", lambda done, total: seen.append(done / total)):
        assert np.array_equal(system.integrate(system.initial_state, 50), whole)
    assert seen == pytest.approx(np.arange(1, 8) / 7)


def test_a_users_field_reports_the_time_that_it_has_reached(watching):
    seen = []
    with watching("Integrating mine", lambda done, total: seen.append(done / total)):
        System("mine", lorenz63, (1, 1, 1), 0.025).integrate((1, 1, 1), 1000)
    assert 0 < seen[0] < 0.2 and 0.8 < seen[-1] <= 1


def test_a_trajectory_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match="samples of lorenz63 would need about"):
        get_system("lorenz63").trajectory(10**13)
