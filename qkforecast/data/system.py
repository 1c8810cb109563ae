"""An autonomous system du/dt = f(u), and how seeded trajectories are drawn from it."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats, finite_array
from qkforecast.data.series import column_places
from qkforecast.errors import InputError, require_integer, require_positive


class System:
    """A vector field, sampled every `dt`.

    `field` maps one state to its time derivative, in plain Python. A seed's trajectory starts
    at `initial_state` plus normal noise of deviation `spread`, and drops `transient` samples.
    `columns` name the state's variables, and `observed` are those forecast by default.
    Without `jacobian` (one state to its matrix), central differences are used.
    """

    def __init__(
        self,
        name: str,
        field: Callable[[Floats], ArrayLike],
        initial_state: ArrayLike,
        dt: float,
        *,
        columns: Sequence[str] | None = None,
        observed: Sequence[str] | None = None,
        jacobian: Callable[[Floats], ArrayLike] | None = None,
        lyapunov_time: float | None = None,
        spread: float = 0.1,
        transient: int = 2000,
    ) -> None:
        self.name = name
        self.initial_state = finite_array("initial_state", initial_state).ravel()
        self.dt = require_positive("dt", dt)
        size = len(self.initial_state)
        self.columns = tuple(columns or (f"x{i + 1}" for i in range(size)))
        if len(set(self.columns)) != size:
            raise InputError(
                f"columns is {self.columns}; give {size} different names, one for each "
                "variable of initial_state."
            )
        self.observed = tuple(observed or self.columns)
        column_places(self.observed, self.columns)
        self.lyapunov_time = lyapunov_time
        self.spread = require_positive("spread", spread, or_zero=True)
        self.transient = require_integer("transient", transient, 0)
        self._field = field
        self._jacobian = jacobian

    def __repr__(self) -> str:
        return f"System({self.name!r}, {len(self.columns)} variables, dt={self.dt})"

    def field(self, u: ArrayLike) -> Floats:
        """du/dt at states (..., D)."""
        states = self._states(u)
        return self._rates(states.reshape(-1, states.shape[-1])).reshape(states.shape)

    def jacobian(self, u: ArrayLike) -> Floats:
        """∂fᵢ/∂uⱼ at states (..., D), as (..., D, D)."""
        states = self._states(u)
        if self._jacobian is not None:
            return np.apply_along_axis(self._jacobian, -1, states).astype(np.float64)
        steps = 1e-5 * np.maximum(1.0, np.abs(states))
        columns = [
            (self.field(states + steps * axis) - self.field(states - steps * axis))
            / (2 * steps[..., j, None])
            for j, axis in enumerate(np.eye(states.shape[-1]))
        ]
        return np.stack(columns, axis=-1)

    def integrate(self, start: ArrayLike, samples: int) -> Floats:
        """`samples` states `dt` apart, of which the first is `start`."""
        states = self._integrate(self._states(start), require_integer("samples", samples, 1))
        if not np.isfinite(states).all():
            raise self._diverged()
        return states

    def trajectory(self, samples: int, seed: int = 0) -> Floats:
        """(samples, D) states after the transient. A longer one starts with the same states."""
        noise = np.random.default_rng(seed).standard_normal(len(self.columns))
        return self.integrate(self._start(noise), self.transient + samples)[self.transient :]

    def _start(self, noise: Floats) -> Floats:
        return self.initial_state + self.spread * noise

    def _states(self, u: ArrayLike) -> Floats:
        states = finite_array("The state", u)
        if states.shape[-1:] != self.initial_state.shape:
            raise InputError(
                f"The state has shape {states.shape}; {self.name} has {len(self.columns)} "
                "variables, which go on the last axis."
            )
        return states

    def _rates(self, states: Floats) -> Floats:
        rates = np.array(
            [finite_array(f"The field of {self.name}", self._field(u)) for u in states]
        )
        if rates.size != states.size:
            raise InputError(
                f"The field of {self.name} returns shape {rates.shape[1:]}; return one "
                f"derivative for each of the {len(self.columns)} variables."
            )
        return rates

    def _integrate(self, start: Floats, samples: int) -> Floats:
        # LSODA picks its own steps, so a stiff field or a long dt is safe.
        from scipy.integrate import ODEintWarning, odeint

        self.field(start)
        times = self.dt * np.arange(samples)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", ODEintWarning)
            try:
                return odeint(
                    lambda u, _: self._field(u), start, times, rtol=1e-9, atol=1e-11, mxstep=20_000
                )
            except (ODEintWarning, OverflowError):
                raise self._diverged() from None

    def _diverged(self) -> InputError:
        return InputError(
            f"The trajectory of {self.name} does not stay finite. Check the field's signs, "
            "or start nearer the attractor with initial_state and spread."
        )
