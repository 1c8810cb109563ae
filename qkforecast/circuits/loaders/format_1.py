"""Bricks as format 1 fitted them, for IBM run folders that hold its counts.

A circuit that has been paid for is known by every bit of its angles, and a fit magnifies any
change of rounding into other angles. Never change what this gives. The method and the steps are
those of `solver`, with one start at a time and no bend.
"""

from functools import cache, lru_cache

import numpy as np
import scipy.linalg  # noqa: F401  (Numba multiplies with SciPy's BLAS, which `_blas` must find.)
from numba import uint64
from threadpoolctl import ThreadpoolController

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.loaders.brick import Brick, Fit, Steps
from qkforecast.circuits.loaders.patterns import Pattern
from qkforecast.compiled import compiled

# Derivatives travel side by side in blocks of this many, which stay in cache at ten qubits.
_LANES = 32
_SWEEPS = 2
_MAX_ITERATIONS = 400
# A fit has stalled when this many iterations leave more than this share of its error.
_PATIENCE, _STALLED = 6, 0.9

_compiled = compiled(fastmath={"contract", "reassoc"}, error_model="numpy")


class _Format1Brick(Brick):
    start_share = 1

    def _fit_steps(self, steps: Steps, target: Floats, tolerance: float, start: int) -> Fit:
        angles = np.random.default_rng(start).uniform(-np.pi, np.pi, len(steps.columns))
        # BLAS rounds differently on more threads.
        with _blas().limit(limits=1):
            values = self._values(steps, _solve(np.array(steps.table), target, angles, tolerance))
        return Fit(self.pattern, values, self._infidelity(target[: 2**self.qubits], values))

    def _infidelity(self, window: Floats, values: Floats) -> float:
        steps = self._steps(False)
        table, state = np.array(steps.table[:-1]), np.eye(1, 2 * len(window))[0]
        _run_steps(table, values / steps.factors[:-1], state, np.empty((0, 0)), 1.0)
        parts = state.reshape(2, -1)
        outside = (parts - (parts @ window)[:, np.newaxis] * window).ravel()
        return float(outside @ outside)


@lru_cache(maxsize=256)
def brick(qubits: int, pattern: Pattern) -> Brick:
    return _Format1Brick(qubits, pattern)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _solve(steps: Ints, target: Floats, angles: Floats, tolerance: float) -> Floats:
    """The angles, found by descent from `angles`, with which `steps` come nearest to `target`."""
    for _ in range(_SWEEPS):
        _sweep(steps, angles, np.eye(1, len(target))[0], target.copy())
    middle = len(steps) // 2
    late = slice(np.count_nonzero(steps[:middle, 1]), None)
    angles[late] = -angles[late][::-1]
    _descend(steps[:middle], steps[middle:][::-1].copy(), target, angles, tolerance)
    angles[late] = -angles[late][::-1]
    return angles


@_compiled
def _descend(first: Ints, second: Ints, target: Floats, angles: Floats, tolerance: float) -> None:
    """Improve `angles` in place, lowering the squared distance between the halves' states.

    The last digits take an iteration or two, so the search goes on well below `tolerance` for
    as long as it is fast.
    """
    goal = min(1e-12, tolerance / 100)
    size, count = len(target), len(angles)
    jacobian = np.empty((count, size))
    gap, trial_gap = np.empty(size), np.empty(size)
    trial, step = np.empty(count), np.empty(count)
    history = np.empty(_MAX_ITERATIONS)
    damping = 1.0
    error = _meet(first, second, target, angles, gap, jacobian)
    for iteration in range(_MAX_ITERATIONS):
        history[iteration] = error
        if error <= goal:
            break
        if iteration and error < tolerance / 10 and error > history[iteration - 1] / 2:
            break
        if iteration >= _PATIENCE and error > _STALLED * history[iteration - _PATIENCE]:
            break
        if iteration:
            _meet(first, second, target, angles, gap, jacobian)
        gram = np.dot(jacobian, jacobian.T) if count < size else np.dot(jacobian.T, jacobian)
        while True:
            _damped_step(jacobian, _cholesky(gram, damping * error + 1e-13), gap, step)
            for k in range(count):
                trial[k] = angles[k] - step[k]
            trial_error = _meet(first, second, target, trial, trial_gap, jacobian[:0])
            if trial_error < error:
                break
            damping *= 2
            if damping * error > 1e3:
                return
        damping /= 1.5
        error = trial_error
        for k in range(count):
            angles[k] = trial[k]


@_compiled
def _sweep(steps: Ints, angles: Floats, start: Floats, goal: Floats) -> None:
    """Set each angle in turn to the best for taking `start` to `goal`, overwriting both states.

    Random angles on many qubits leave the overlap and its gradient near zero, where the
    main search would stall. This step does not mind how small they are.
    """
    size, turn = len(start), len(angles)
    for s in range(len(steps) - 1, -1, -1):
        turn -= steps[s, 1] > 0
        angle = angles[turn] if steps[s, 1] else 0.0
        _apply(goal, size, steps[s, 0], steps[s, 1], np.cos(angle), -np.sin(angle))
    for s in range(len(steps)):
        pivot, flip = steps[s, 0], steps[s, 1]
        old = new = 0.0
        if flip:
            along = across = 0.0
            for low in range(size):
                if not low & pivot:
                    high = low ^ flip
                    along += goal[low] * start[low] + goal[high] * start[high]
                    across += goal[high] * start[low] - goal[low] * start[high]
            old = angles[turn]
            angles[turn] = new = old + np.arctan2(across, along)
            turn += 1
        _apply(goal, size, pivot, flip, np.cos(old), np.sin(old))
        _apply(start, size, pivot, flip, np.cos(new), np.sin(new))


@_compiled
def _meet(
    first: Ints, second: Ints, target: Floats, angles: Floats, gap: Floats, jacobian: Floats
) -> float:
    """Fill `gap` and, unless it is empty, `jacobian`. Return the squared length of the gap."""
    state = np.empty(len(gap))
    for i in range(len(gap)):
        gap[i], state[i] = i == 0, target[i]
    split = _run_steps(first, angles, gap, jacobian, 1.0)
    _run_steps(second, angles[split:], state, jacobian[split:], -1.0)
    error = 0.0
    for i in range(len(gap)):
        gap[i] -= state[i]
        error += gap[i] * gap[i]
    return error


@_compiled
def _run_steps(steps: Ints, angles: Floats, state: Floats, jacobian: Floats, sign: float) -> int:
    """Run `steps` on `state` in place, and return the number of angles that they took.

    Unless `jacobian` is empty, its rows get `sign` times the state's derivative by each angle.
    """
    size = len(state)
    cos, sin = np.empty(len(steps)), np.empty(len(steps))
    block = np.empty(size * _LANES if len(jacobian) else 0)
    used = 0
    for s in range(len(steps)):
        if steps[s, 1]:
            cos[s], sin[s] = np.cos(angles[used]), np.sin(angles[used])
            used += 1
    done = lane = 0
    for s in range(len(steps)):
        pivot, flip = steps[s, 0], steps[s, 1]
        _apply(state, size, pivot, flip, cos[s], sin[s])
        if not len(jacobian):
            continue
        if lane:
            _apply(block, size, pivot, flip, cos[s], sin[s])
        elif not done:
            for i in range(len(block)):
                block[i] = 0.0
        if not flip:
            continue
        for low in range(size):
            if not low & pivot:
                block[uint64(low * _LANES + lane)] = -state[uint64(low ^ flip)]
                block[uint64((low ^ flip) * _LANES + lane)] = state[uint64(low)]
        lane += 1
        if lane == _LANES or done + lane == used:
            for later in range(s + 1, len(steps)):
                _apply(block, size, steps[later, 0], steps[later, 1], cos[later], sin[later])
            for k in range(lane):
                for i in range(size):
                    jacobian[uint64(done + k), uint64(i)] = sign * block[uint64(i * _LANES + k)]
            done += lane
            lane = 0
    return used


@_compiled
def _apply(states: Floats, size: int, pivot: int, flip: int, cos: float, sin: float) -> None:
    """One step on flattened (size, lanes) states. Unsigned indices let the loops vectorise."""
    lanes = len(states) // size
    run = (pivot | flip) & -(pivot | flip)
    length = uint64(run * lanes)
    for low in range(0, size, run):
        x, y = uint64(low * lanes), uint64((low ^ flip) * lanes)
        if not flip:
            if low & pivot == pivot:
                for k in range(length):
                    states[x + k] = -states[x + k]
        elif not low & pivot:
            for k in range(length):
                a, b = states[x + k], states[y + k]
                states[x + k], states[y + k] = cos * a - sin * b, sin * a + cos * b


@_compiled
def _cholesky(gram: Floats, shift: float) -> Floats:
    """The lower factor of `gram + shift * I`, with its diagonal inverted."""
    factor = np.empty(gram.shape)
    for j in range(len(gram)):
        for i in range(j, len(gram)):
            rest = gram[uint64(j), uint64(i)]
            for k in range(uint64(j)):
                rest -= factor[uint64(i), k] * factor[uint64(j), k]
            if i == j:
                factor[j, j] = 1 / np.sqrt(max(rest, 0.0) + shift)
            else:
                factor[uint64(i), uint64(j)] = rest * factor[uint64(j), uint64(j)]
    return factor


@_compiled
def _damped_step(jacobian: Floats, factor: Floats, gap: Floats, step: Floats) -> None:
    """Solve the normal equations on whichever side of the Jacobian is shorter."""
    count, size = jacobian.shape
    if count < size:
        _multiply(jacobian, gap, step)
        _substitute(factor, step)
    else:
        weights = np.empty(size)
        for i in range(size):
            weights[i] = gap[i]
        _substitute(factor, weights)
        _multiply(jacobian, weights, step)


@_compiled
def _multiply(matrix: Floats, vector: Floats, out: Floats) -> None:
    for i in range(len(out)):
        total = 0.0
        for k in range(len(vector)):
            total += matrix[i, k] * vector[k]
        out[i] = total


@_compiled
def _substitute(factor: Floats, x: Floats) -> None:
    for i in range(len(x)):
        rest = x[i]
        for k in range(i):
            rest -= factor[i, k] * x[k]
        x[i] = rest * factor[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] = solved = x[i] * factor[i, i]
        for k in range(i):
            x[k] -= factor[i, k] * solved
