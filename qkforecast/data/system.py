"""A system du/dt = f(u) or f(t, u), and how seeded trajectories are drawn from it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from inspect import Parameter, signature
from itertools import count
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats, finite_array
from qkforecast.data.series import column_places
from qkforecast.errors import InputError, require_integer, require_positive, unknown_name
from qkforecast.memory import require_memory
from qkforecast.progress import Stage

_CALLS_A_REPORT = 1000


class System:
    """A vector field, sampled every `dt`.

    Args:
        field: `field(u)` or `field(t, u)`, in plain Python: the time derivative of one state.
            Further arguments with numbers as defaults, as in `field(u, rho=28.0)`, are the
            system's `parameters`.
        initial_state, spread, transient: A seed's trajectory starts at time 0 from `initial_state`
            plus normal noise of deviation `spread`, and drops `transient` samples.
        columns, observed: The names of the state's variables, and those forecast by default.
        jacobian: The matrix ∂fᵢ/∂uⱼ, from the same arguments. Default: central differences.
        parameters: Values for the field's further arguments, by name.
    """

    def __init__(
        self,
        name: str,
        field: Callable[..., ArrayLike],
        initial_state: ArrayLike,
        dt: float,
        *,
        columns: Sequence[str] | None = None,
        observed: Sequence[str] | None = None,
        jacobian: Callable[..., ArrayLike] | None = None,
        parameters: Mapping[str, float] | None = None,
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
        given = _numbers(parameters or {})
        self._field = _Formula(f"The field of {name}", field, given, self.initial_state.shape)
        self.parameters: dict[str, float] = self._field.defaults | given
        self.depends_on_time = self._field.takes_time
        self._require_parameters(given, self._field.names)
        self._jacobian = jacobian and _Formula(
            f"The Jacobian of {name}", jacobian, self.parameters, (size, size)
        )

    def __repr__(self) -> str:
        return f"System({self.name!r}, {len(self.columns)} variables, dt={self.dt})"

    @property
    def definition(self) -> object:
        """The code behind the field, for a hash that follows it."""
        return self._field.function, self._jacobian and self._jacobian.function

    def with_parameters(self, **values: float) -> "System":
        """The same system with other values for some of its `parameters`."""
        self._require_parameters(values, list(self.parameters))
        changed = copy(self)
        changed.parameters = self.parameters | _numbers(values)
        return changed

    def field(self, u: ArrayLike, t: ArrayLike | None = None) -> Floats:
        """du/dt at states (..., D) and, if it depends on them, at times (...)."""
        states = self._states(u)
        rates = self.rates(states, self._times(t))
        if not np.isfinite(rates).all():
            *row, _ = np.argwhere(~np.isfinite(rates))[0]
            time = np.broadcast_to(self._times(t), states.shape[:-1])[tuple(row)]
            raise self.undefined_at(states[tuple(row)], time)
        return rates

    def jacobian(self, u: ArrayLike, t: ArrayLike | None = None) -> Floats:
        """∂fᵢ/∂uⱼ at states (..., D) and times (...), as (..., D, D)."""
        states = self._states(u)
        return self.slopes(states, self._times(t), np.maximum(1.0, np.abs(states)))

    def rates(self, states: Floats, times: Floats | float) -> Floats:
        """`field` for a search that may stray: NaN where the field has no value."""
        each = np.broadcast_to(times, states.shape[:-1]).ravel()
        return self._rates(states.reshape(-1, states.shape[-1]), each).reshape(states.shape)

    def slopes(self, states: Floats, times: Floats | float, sizes: Floats) -> Floats:
        """`jacobian` likewise, with differences that are small beside each variable's size."""
        size = states.shape[-1]
        if self._jacobian is not None:
            each = np.broadcast_to(times, states.shape[:-1]).ravel()
            found = self._jacobian.at_rows(states.reshape(-1, size), each, self.parameters)
            return found.reshape(*states.shape, size)
        steps = 1e-5 * sizes
        with np.errstate(invalid="ignore"):
            columns = [
                (
                    self.rates(states + steps * unit, times)
                    - self.rates(states - steps * unit, times)
                )
                / (2 * steps[..., j, None])
                for j, unit in enumerate(np.eye(size))
            ]
        return np.stack(columns, axis=-1)

    def undefined_at(self, state: Floats, time: float) -> InputError:
        """The error for a state at which the field has no finite value."""
        try:
            with np.errstate(all="ignore"):
                rates = np.ravel(self._field(state, time, self.parameters))
            place = int(np.argmin(np.isfinite(rates) & np.isreal(rates)))
            value = "NaN" if np.isnan(rates[place]) else rates[place]
            outcome = f"returns {value} for d{self.columns[place]}/dt"
        except (ValueError, ArithmeticError) as error:
            outcome = f"raises {type(error).__name__} ({error})"
        when = f"t = {time:.6g}, " if self.depends_on_time else ""
        return InputError(
            f"The field of {self.name} {outcome} at {when}u = "
            f"({', '.join(f'{x:.6g}' for x in state)}). It must be finite along the trajectory: "
            "check its roots, logarithms and divisions, or start elsewhere."
        )

    def integrate(self, start: ArrayLike, samples: int) -> Floats:
        """`samples` states `dt` apart, of which the first is `start`."""
        samples = require_integer("samples", samples, 1)
        require_memory(
            9 * samples * len(self.columns), f"{samples:,} samples of {self.name}", "Ask for fewer."
        )
        states = self._integrate(self._states(start), samples)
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

    def _times(self, t: ArrayLike | None) -> Floats:
        if t is None and self.depends_on_time:
            raise InputError(f"The field of {self.name} depends on the time. Give t too.")
        return finite_array("t", 0.0 if t is None else t)

    def _rates(self, states: Floats, times: Floats) -> Floats:
        return self._field.at_rows(states, times, self.parameters)

    def _require_parameters(self, given: Mapping[str, float], known: Sequence[str]) -> None:
        for name in given:
            if not known:
                raise InputError(
                    f"{self.name} has no parameter {name!r}, nor any other. Give its field an "
                    f"argument with a default, as in field(u, {name}=1.0)."
                )
            if name not in known:
                raise unknown_name(f"parameter of {self.name}", name, known)

    def _integrate(self, start: Floats, samples: int) -> Floats:
        # LSODA picks its own steps, so a stiff field or a long dt is safe.
        from scipy.integrate import ODEintWarning, odeint

        self.field(start, 0.0)
        times = self.dt * np.arange(samples)
        stage, calls = Stage(f"Integrating {self.name}", times[-1], counts=False), count(1)
        field = self._field.bound(self.parameters)

        def rate(u: Floats, t: float) -> ArrayLike:
            if not next(calls) % _CALLS_A_REPORT:
                stage.reach(min(t, times[-1]))
            return field(t, u) if self.depends_on_time else field(u)

        with stage, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", ODEintWarning)
            try:
                return odeint(rate, start, times, rtol=1e-9, atol=1e-11, mxstep=20_000)
            except (ODEintWarning, OverflowError):
                raise self._diverged() from None

    def _diverged(self) -> InputError:
        return InputError(
            f"The trajectory of {self.name} does not stay finite. Check the field's signs, "
            "or start nearer the attractor with initial_state and spread."
        )


class _Formula:
    """A user's function of the state, and perhaps of the time and of named parameters."""

    def __init__(
        self,
        title: str,
        function: Callable[..., ArrayLike],
        given: Mapping[str, float],
        shape: tuple[int, ...],
    ) -> None:
        if not callable(function):
            raise InputError(f"{title} is {function!r}; give a function of u, or of t and u.")
        self._title, self.function, self._shape = title, function, shape
        try:
            arguments = list(signature(function).parameters.values())
        except ValueError:  # A compiled function, which does not tell.
            arguments = []
        named = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
        needed = [a.name for a in named if a.default is Parameter.empty and a.name not in given]
        if len(needed) > 2 or needed[1:] in (["t"], ["time"]):
            raise InputError(
                f"{title} takes ({', '.join(needed)}). Write it for (u) or (t, u), in that order, "
                "and give each further argument a number as its default."
            )
        self.takes_time = len(needed) == 2
        further = [a for a in named[1 + self.takes_time :] if a.kind is not a.POSITIONAL_ONLY]
        self.defaults: dict[str, Any] = {
            a.name: a.default
            for a in further
            if isinstance(a.default, Real) and not isinstance(a.default, bool)
        }
        self.names = [a.name for a in further]
        if any(a.kind is a.VAR_KEYWORD for a in arguments):
            self.names += [name for name in given if name not in self.names]

    def __call__(self, u: Floats, t: float, parameters: Mapping[str, float]) -> ArrayLike:
        return self.bound(parameters)(*((t, u) if self.takes_time else (u,)))

    def at_rows(self, states: Floats, times: Floats, parameters: Mapping[str, float]) -> Floats:
        """One value for each row, with NaN where there is no real one."""
        function, values = self.bound(parameters), []
        # The function gets copies, since it may write into its argument.
        columns = (times, states.copy()) if self.takes_time else (states.copy(),)
        with np.errstate(all="ignore"):
            for arguments in zip(*columns, strict=True):
                try:
                    values.append(copy(function(*arguments)))
                except (ValueError, ArithmeticError):
                    values.append(np.full(self._shape, np.nan))
                except (TypeError, LookupError) as error:
                    raise InputError(
                        f"{self._title} raised {type(error).__name__} ({error}) when it was called "
                        f"with {'a time and ' if self.takes_time else ''}a state of "
                        f"{self._shape[0]} variables. Match it to initial_state, and give each "
                        "further argument a default."
                    ) from error
        return self._table(values)

    def bound(self, parameters: Mapping[str, float]) -> Callable[..., ArrayLike]:
        own = {name: parameters[name] for name in self.names if name in parameters}
        return partial(self.function, **own) if own else self.function

    def _table(self, values: list[ArrayLike]) -> Floats:
        try:
            table = np.array(values)
        except ValueError:
            table = np.array([None])
        if table.dtype.kind not in "biufc":
            raise InputError(f"{self._title} returns {values[0]!r}; return a list of numbers.")
        if table.size != len(values) * np.prod(self._shape):
            wanted = (
                "one derivative for each"
                if len(self._shape) == 1
                else "a row and a column for each"
            )
            raise InputError(
                f"{self._title} returns shape {table.shape[1:]}; return {wanted} of the "
                f"{self._shape[0]} variables."
            )
        return np.where(table.imag, np.nan, table.real).reshape(-1, *self._shape)


def _numbers(values: Mapping[str, float]) -> dict[str, float]:
    for name, value in values.items():
        if not isinstance(value, Real) or not np.isfinite(value):
            raise InputError(f"The parameter {name} is {value!r}; give a finite number.")
    return {name: float(value) for name, value in values.items()}
