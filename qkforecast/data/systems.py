"""The built-in systems. Each is sampled so that 32 samples span at most a Lyapunov time."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats
from qkforecast.data import flows
from qkforecast.data.system import System
from qkforecast.errors import unknown_name
from qkforecast.progress import track

__all__ = ["SYSTEMS", "System", "get_system"]

_SAMPLES_AT_ONCE = 20_000
_NO_OPERATORS = np.empty((0, 0, 0))
_LORENZ63: dict[str, Any] = {"dt": 0.025, "columns": "xyz", "spread": 1.0, "lyapunov_time": 1.10}


class _Compiled(System):
    """A field of `flows`, integrated by `substeps` RK4 steps for each sample."""

    def __init__(
        self,
        name: str,
        flow: int,
        initial_state: ArrayLike,
        dt: float,
        *,
        substeps: int = 1,
        operators: Floats = _NO_OPERATORS,
        **options: Any,
    ) -> None:
        super().__init__(name, partial(_Compiled.field, self), initial_state, dt, **options)
        self._flow, self._operators, self._substeps = flow, operators, substeps

    @property
    def definition(self) -> object:
        return self._flow

    def _rates(self, states: Floats, times: Floats) -> Floats:
        return flows.rates(self._flow, self._operators, states.copy())

    def _integrate(self, start: Floats, samples: int) -> Floats:
        states = np.empty((samples, len(start)))
        states[0] = start
        firsts = range(0, samples - 1, _SAMPLES_AT_ONCE)
        for first in track(firsts, f"Integrating {self.name}", [1] * len(firsts)):
            self._continue(states[first : first + _SAMPLES_AT_ONCE + 1], self.dt / self._substeps)
        return states

    def _continue(self, states: Floats, step: float) -> None:
        """Fill `states` from its first row on."""
        flows.runge_kutta(self._flow, self._operators, states, step, self._substeps)


def _lorenz63(u: Floats, sigma: float = 10.0, rho: float = 28.0, beta: float = 8 / 3) -> ArrayLike:
    x, y, z = u
    return sigma * (y - x), x * (rho - z) - y, x * y - beta * z


class _Lorenz63(_Compiled):
    """Compiled at the usual parameters, and in plain Python at any others."""

    def __init__(self) -> None:
        super().__init__("lorenz63", flows.LORENZ63, (1, 1, 1), **_LORENZ63)
        self.parameters = self.with_parameters().parameters

    def with_parameters(self, **values: float) -> System:
        plain = System(self.name, _lorenz63, self.initial_state, **_LORENZ63)
        return plain.with_parameters(**values)

    def _continue(self, states: Floats, step: float) -> None:
        flows.lorenz63_steps(states, step)


class _KuramotoSivashinsky(_Compiled):
    """uₜ = −uuₓ − uₓₓ − uₓₓₓₓ on a ring, with spectral derivatives at equally spaced points."""

    def __init__(self, length: float, points: int, dt: float, substeps: int, **options: Any):
        wavenumbers = 2 * np.pi * np.fft.rfftfreq(points, length / points)
        growth = wavenumbers**2 - wavenumbers**4

        def matrix(symbol: np.ndarray) -> Floats:
            return np.fft.irfft(symbol[:, None] * np.fft.rfft(np.eye(points), axis=0), axis=0)

        super().__init__(
            "ks",
            flows.KURAMOTO_SIVASHINSKY,
            np.cos(4 * np.pi * np.arange(points) / points),
            dt,
            substeps=substeps,
            operators=np.array([matrix(1j * wavenumbers), matrix(growth)]),
            columns=[f"u{i}" for i in range(points)],
            **options,
        )
        self._half_step = np.ascontiguousarray(matrix(np.exp(growth * dt / substeps / 2)))

    def _start(self, noise: Floats) -> Floats:
        # The mean is conserved, and any other than zero would carry the pattern round the ring.
        return super()._start(noise - noise.mean())

    def _continue(self, states: Floats, step: float) -> None:
        flows.integrating_factor(self._operators[0], self._half_step, states, step, self._substeps)


def _mackey_glass(delay: float, nodes: int, **options: Any) -> System:
    """The delay equation as an ODE for its history at Chebyshev nodes, newest first."""
    lags = delay * (1 - np.cos(np.pi * np.arange(nodes) / (nodes - 1))) / 2
    weights = (-1.0) ** np.arange(nodes)
    weights[[0, -1]] /= 2
    derivative = weights / weights[:, None] / (lags - lags[:, None] + np.eye(nodes))
    derivative -= np.diag(derivative.sum(axis=1))
    return _Compiled(
        "mackey_glass",
        flows.MACKEY_GLASS,
        np.full(nodes, 1.2),
        operators=derivative[None],
        columns=["x", *(f"past{i}" for i in range(1, nodes))],
        observed=["x"],
        **options,
    )


SYSTEMS: dict[str, System] = {
    system.name: system
    for system in (
        _Lorenz63(),
        _Compiled(
            "lorenz96",
            flows.LORENZ96,
            np.full(5, 8.0),
            dt=0.05,
            substeps=4,
            spread=1.0,
            lyapunov_time=2.1,
        ),
        _Compiled(
            "rossler",
            flows.ROSSLER,
            (-5, 0, 0),
            dt=0.25,
            substeps=8,
            columns="xyz",
            spread=1.0,
            lyapunov_time=14.0,
        ),
        _mackey_glass(
            delay=17.0, nodes=20, dt=3.0, substeps=12, transient=1000, lyapunov_time=190.0
        ),
        _KuramotoSivashinsky(
            length=22.0,
            points=32,
            dt=0.5,
            substeps=12,
            observed=[f"u{i}" for i in range(0, 32, 4)],
            transient=500,
            lyapunov_time=21.0,
        ),
    )
}


def get_system(system: str | System) -> System:
    """The built-in system of this name. A `System` is returned as it is."""
    if isinstance(system, System):
        return system
    if system not in SYSTEMS:
        raise unknown_name("system", system, SYSTEMS)
    return SYSTEMS[system]
