"""How fast a flow pulls neighbouring states apart at a window's end. No model enters into it."""

from math import floor, log2

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats, finite_array
from qkforecast.data.splits import Split
from qkforecast.data.system import System
from qkforecast.data.systems import get_system
from qkforecast.errors import InputError, require_integer, require_positive
from qkforecast.progress import track_blocks

# Jacobians are taken about this many numbers at a time.
_CHUNK_NUMBERS = 2**20


def local_instability(system: System | str, states: ArrayLike) -> Floats:
    """The largest real part among the Jacobian's eigenvalues, at raw (..., D) states."""
    system = get_system(system)
    points = np.atleast_1d(finite_array("The states", states))
    if points.size == 0:
        raise InputError(f"The states have shape {points.shape}; give at least one state.")
    flat = points.reshape(-1, points.shape[-1])
    step = max(1, _CHUNK_NUMBERS // flat.shape[1] ** 2)
    rates = np.empty(len(flat))
    for rows in track_blocks(len(flat), step, "Jacobians"):
        rates[rows] = _largest_rates(system, flat[rows])
    return rates.reshape(points.shape[:-1])


def tail_states(split: Split, tail: int) -> Floats:
    """(test windows, tail, D): the last whole, noise-free states of each, oldest first."""
    if split.states is None:
        raise InputError(
            f"{split.series.name} is measured data, which has no Jacobian. Tail instability "
            "needs a built-in system or a System of your own."
        )
    tail = require_integer("tail", tail, 1, split.window)
    return split.states[split.test.ends[:, None] + np.arange(1 - tail, 1)]


def tail_instability(split: Split, tail: int = 8) -> Floats:
    """λ̄ of each test window: the mean local instability of its last `tail` states."""
    return tail_sweep(split, tail)[:, -1]


def tail_sweep(split: Split, longest: int) -> Floats:
    """(test windows, longest): column k is λ̄ for a tail of k + 1 states."""
    states = tail_states(split, longest)
    assert split.system is not None  # Only a system gives states.
    newest_first = local_instability(split.system, states)[:, ::-1]
    return newest_first.cumsum(axis=1) / np.arange(1, longest + 1)


def most_qubits(dt: float, lyapunov_time: float) -> int:
    """The window rule: the largest n whose 2**n samples, `dt` apart, fit in a Lyapunov time."""
    samples = require_positive("lyapunov_time", lyapunov_time) / require_positive("dt", dt)
    if samples < 4:
        raise InputError(
            f"A Lyapunov time of {lyapunov_time:g} holds fewer than the 4 samples of the shortest "
            f"window when dt is {dt:g}. Sample more often."
        )
    return floor(log2(samples) + 1e-9)


def _largest_rates(system: System, states: Floats) -> Floats:
    jacobians = finite_array(f"The Jacobian of {system.name}", system.jacobian(states))
    size = states.shape[1]
    if jacobians.shape[1:] != (size, size):
        raise InputError(
            f"The Jacobian of {system.name} has shape {jacobians.shape[1:]}; return a "
            f"{size} by {size} matrix."
        )
    return np.linalg.eigvals(jacobians).real.max(axis=1)
