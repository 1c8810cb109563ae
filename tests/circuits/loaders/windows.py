"""Windows that are hard on a loader."""

import numpy as np
from scipy.integrate import solve_ivp

from qkforecast.circuits.feature_map import unit_rows


def awkward_windows(qubits, each, seed=0):
    """`each` unit vectors of every kind, kind after kind in turn."""
    rng = np.random.default_rng(seed)
    size = 2**qubits
    index = np.arange(size)
    weight = np.bitwise_count(index)

    def signs():
        return rng.choice([-1.0, 1.0], size)

    def few(count):
        return rng.permutation(size) < count

    def flipped():
        return index ^ rng.integers(size)

    kinds = [
        lambda: rng.normal(size=size),
        lambda: rng.normal(size=size).cumsum(),
        lambda: np.sin(rng.uniform(0, 30) * index / size + rng.uniform(0, 7)) + rng.normal(),
        lambda: few(1) * signs(),
        lambda: few(rng.integers(2, 7)) * rng.normal(size=size),
        lambda: few(rng.integers(2, size + 1)) * 1.0,
        lambda: (weight % qubits == 0)[flipped()] * signs(),
        lambda: (weight == 1)[flipped()] * signs(),
        lambda: (weight == rng.integers(qubits))[flipped()] * 1.0,
        lambda: signs() * 10 ** rng.uniform(-12, 0, size),
        lambda: signs() * 10 ** rng.uniform(-3, 0, size),
        lambda: signs(),
        lambda: 1 + rng.normal(size=size) * 10 ** rng.uniform(-3, -1),
        lambda: few(rng.integers(1, 4)) + rng.normal(size=size) * 10 ** rng.uniform(-3, -1),
        lambda: np.where(index < rng.integers(size), rng.normal(), 1.0),
    ]
    return unit_rows(np.array([kind() for _ in range(each) for kind in kinds], dtype=float))


def lorenz_windows(qubits, each, seed=0):
    """`each` windows of every z-scored Lorenz-63 channel, sampled at 0.025."""
    rng = np.random.default_rng(seed)

    def field(_, u):
        return [10 * (u[1] - u[0]), u[0] * (28 - u[2]) - u[1], u[0] * u[1] - 8 / 3 * u[2]]

    times = 10 + 0.025 * np.arange(max(2000, 4 * each))
    series = solve_ivp(field, (0, times[-1]), rng.normal(size=3), t_eval=times, rtol=1e-6).y
    series = (series - series.mean(axis=1, keepdims=True)) / series.std(axis=1, keepdims=True)
    starts = rng.choice(len(times) - 2**qubits, each, replace=False)
    return unit_rows(np.array([row[s : s + 2**qubits] for s in starts for row in series]))
