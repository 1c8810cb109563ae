"""Levenberg-Marquardt for the angles of a circuit that must reach a given state.

The circuit is cut in two. The first half runs on |0...0>, the inverse of the second runs on the
target, and the solver makes them meet: derivatives then travel half as far as they would to the
end of the circuit.

Eight states run side by side, which hardly takes longer than one. They hold eight starts, of which
the best goes on, then eight derivatives, or eight lengths of a step. A step is bent to follow the
valley that it is in (geodesic acceleration). Angles are held as their cosines and sines.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.circuits.loaders.normal_equations import System, factorise, least_squares
from qkforecast.compiled import compiled
from qkforecast.memory import require_memory
from qkforecast.progress import Stage
from qkforecast.traced import (
    LANES,
    Array,
    Value,
    lanes,
    registers,
    room,
    span,
    subsets,
    traced,
    when,
)

_SWEEPS = 2
_MAX_ITERATIONS = 400
# A fit has stalled when this many iterations leave more than this share of its error.
_PATIENCE, _STALLED = 8, 0.95
# The lengths at which a step's bend is measured, and the weights that give it.
_PROBES = (-0.1, 0, 0.1, 0, 0, 0, 0, 0)
_SECOND_DIFFERENCE = (100, -200, 100, 0, 0, 0, 0, 0)
# The lengths at which it is tried, and what the best of them does to the damping.
_LENGTHS = (0, 0.1, 0.25, 0.5, 0.75, 1, 1.4, 2)
_DAMPING_FACTORS = (8.0, 5.0, 3.0, 2.0, 1.3, 0.6, 0.3, 0.2)
# A circuit with more angles than this for each amplitude is steered by those in its middle.
_MAX_ANGLES_PER_AMPLITUDE = 8
# Progress moves after about this many multiplications.
_PRODUCTS_PER_CALL = 2**33


class _Program(NamedTuple):
    """The steps in the order in which they run: the first half, then the second backward.

    Attributes:
        steps: (steps, 4) rows of the bits that are free in a turned amplitude's index, those that
            are set, the flip to its partner, and the step's column in the Jacobian. A step with
            no column has the one after the last.
        halves: The first step of each half, and the end.
        panels: (panels, 2) rows of a panel's half and its first step.
        one_hot: Row k is 1 in lane k. A last row is all zeros.
    """

    steps: Any
    halves: Any
    panels: Any
    one_hot: Any


class _Work(NamedTuple):
    """
    Attributes:
        origins: (2, size) states that the halves start from.
        turns: (steps, 2) cosines and sines of the best angles yet.
        trials: The same for each lane.
        states: (2, size, 8) states where the halves end.
        errors: Each lane's squared distance between those.
        gap: (size,) what a step should cancel.
        moves: (2, panels + 1, 8) a step, and its bend.
    """

    origins: Any
    turns: Any
    trials: Any
    states: Any
    errors: Any
    gap: Any
    moves: Any


class Solver:
    """Fits one circuit on real vectors of `size` numbers.

    Args:
        steps: Each is a pair (pivot, flip) of bit masks. It turns every amplitude whose `pivot`
            bit is clear with the amplitude at `index ^ flip`. With `flip` 0 it takes no angle,
            and negates the amplitudes that have all the bits of `pivot`.
    """

    def __init__(self, steps: Sequence[tuple[int, int]], size: int) -> None:
        turning = [step for step, (_, flip) in enumerate(steps) if flip]
        # Whole panels in the first half leave only the very last one with empty lanes.
        early = LANES * round(len(turning) / (2 * LANES))
        middle, reach = turning[early], max(LANES, _MAX_ANGLES_PER_AMPLITUDE * size // 2)
        order = [*range(middle), *reversed(range(middle, len(steps)))]
        self._places = np.argsort(order)[turning]
        self._signs = np.where(self._places < middle, 1.0, -1.0)
        steered = np.sort(self._places[max(0, early - reach) : early + reach])
        panels = [(int(first >= middle), first) for first in steered[::LANES].tolist()]
        require_memory(
            8 * LANES * (len(panels) * (size + LANES * len(panels)) + 3 * size),
            f"Fitting {len(turning):,} angles to a window of {size:,} numbers",
            "Give fewer loader_gates, or a shorter window.",
        )
        columns = np.full(len(steps), LANES * len(panels))
        columns[steered] = np.arange(len(steered))
        masks = [(size - 1 ^ pivot, 0 if flip else pivot, flip) for pivot, flip in steps]
        self._program = _Program(
            np.column_stack([np.array(masks)[order], columns]),
            np.array([0, middle, len(steps)]),
            np.array(panels),
            np.eye(LANES + 1, LANES),
        )
        self._size = size
        self._starts = lru_cache(maxsize=32)(self._random_turns)

    def solve(self, targets: Floats, start: int, tolerance: float) -> tuple[Floats, Floats]:
        """For each row of `targets`, the angles that come nearest to it from this numbered start.

        The halves' (targets, 2, size) ends come second. They have the same overlap as the
        circuit's state and the target.
        """
        size, steps, panels = self._size, len(self._program.steps), len(self._program.panels)
        trials, states, errors, moves, *system = room(
            (steps, 2),
            (2, size),
            (1,),
            (2, panels + 1),
            (panels, size),
            (panels, LANES * panels),
            (panels,),
        )
        ends, turns = np.zeros((len(targets), 2, size)), np.empty((len(targets), steps, 2))
        ends[:, 0, 0], ends[:, 1] = 1, targets
        shared = trials, states, errors, np.empty(size), moves
        equations, history = System(*system), np.empty((_MAX_ITERATIONS, 2))
        step = max(1, _PRODUCTS_PER_CALL // (size * (LANES * panels) ** 2))
        for own in zip(ends, turns, strict=True):
            trials[:], work = self._starts(start), _Work(*own, *shared)
            descend = partial(_descend, self._program, work, equations, history, tolerance)
            if not descend(0, step):
                with Stage("Steps of one fit", step + _PATIENCE) as stage:
                    for done in count(step, step):
                        stage.reach(done, done + max(step, _PATIENCE))
                        if descend(done, done + step):
                            break
        angles = np.arctan2(turns[..., 1], turns[..., 0])[:, self._places]
        return self._signs * angles, ends

    def _random_turns(self, start: int) -> Floats:
        """The same for every window, so that a fit depends on its window alone."""
        angles = np.random.default_rng(start).uniform(-np.pi, np.pi, (len(self._places), LANES))
        turns = np.zeros((len(self._program.steps), 2, LANES))
        turns[:, 0] = -1
        turns[self._places] = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return turns


@compiled(error_model="numpy", _nrt=False)
def _descend(
    program: _Program,
    work: _Work,
    system: System,
    history: Floats,
    tolerance: float,
    first: int,
    end: int,
) -> bool:
    """Run these iterations, noting each one's error and damping. Say whether the fit has ended.

    If it has, the halves' ends take the place of their origins. The last digits take an iteration
    or two, so the search goes on well below `tolerance` for as long as it is fast.
    """
    if first == 0:
        _sweep(program, work)
    for iteration in range(first, end):
        _compare(program, work, system.jacobian)
        best = 0
        for lane in range(LANES):
            if work.errors[0, lane] < work.errors[0, best]:
                best = lane
        error = work.errors[0, best]
        damping = history[iteration - 1, 1] * _DAMPING_FACTORS[best] if iteration else 0.1
        history[iteration, 0], history[iteration, 1] = error, damping
        if (
            (error <= 1e-12 and error <= tolerance / 100)
            or (iteration > 0 and history[iteration - 1, 0] / 2 < error < tolerance / 10)
            or (iteration >= _PATIENCE and error > _STALLED * history[iteration - _PATIENCE, 0])
            or iteration + 1 == len(history)
        ):
            _finish(work, best)
            return True
        _propose(program, work, system, best, damping * error + 1e-13)
    return False


@traced
def _sweep(program: _Program, work: _Work) -> None:
    """Set each angle in turn to the best for taking its half to the other half's end.

    Random angles on many qubits leave the overlap and its gradient near zero, where the
    main search would stall. This step does not mind how small they are.
    """
    trials, goal = work.trials, work.states.part(1)
    _restart(work, 1)
    for step in span(program.halves[1], program.halves[2]):
        _turn(program, step, goal, trials[step, 0], trials[step, 1])
    for sweep in span(0, 2 * _SWEEPS):
        half = sweep & 1
        state, goal = work.states.part(half), work.states.part(half ^ 1)
        first, end = program.halves[half], program.halves[half + 1]
        for done in span(0, end - first):
            step = end - 1 - done
            _turn(program, step, goal, trials[step, 0], -1 * trials[step, 1])
        _restart(work, half)
        for step in span(first, end):
            _turn(program, step, goal, trials[step, 0], trials[step, 1])
            with when(program.steps[step, 2]):
                sums = registers(4)
                for low, high in _pairs(program, step):
                    sums[0] += goal[low] * state[low]
                    sums[1] += goal[high] * state[high]
                    sums[2] += goal[high] * state[low]
                    sums[3] += goal[low] * state[high]
                # Where every angle is as good as any other, this takes zero.
                along, across = sums[0] + sums[1] + 1e-100, sums[2] - sums[3]
                scale = (along * along + across * across).inverse_root()
                trials[step, 0], trials[step, 1] = along * scale, across * scale
            _turn(program, step, state, trials[step, 0], trials[step, 1])


def _run_trials(program: _Program, work: _Work, panels: Array | None = None) -> None:
    """Each of the `panels` is left with the states before its first step."""
    for half in span(0, 2):
        _restart(work, half)
        state = work.states.part(half)
        for step in span(program.halves[half], program.halves[half + 1]):
            if panels is not None:
                panel, lane = program.steps[step, 3] // LANES, program.steps[step, 3] % LANES
                with when((lane.at_most(1) ^ 1) * (panels.shape[0] - panel)):
                    for index in span(0, state.shape[0]):
                        panels[panel, index] = state[index]
            _turn(program, step, state, work.trials[step, 0], work.trials[step, 1])


@traced
def _compare(program: _Program, work: _Work, jacobian: Array) -> None:
    _run_trials(program, work, jacobian)
    error = registers(1)
    for index in span(0, work.states.shape[1]):
        gap = work.states[0, index] - work.states[1, index]
        error[0] += gap * gap
    work.errors[0] = error[0]


@traced
def _propose(program: _Program, work: _Work, system: System, best: Value, shift: Value) -> None:
    """Take the lane `best`, and fill the trials with lengths of a step from it."""
    _keep(work, best)
    for index in span(0, work.gap.shape[0]):
        work.gap[index] = work.states[0, index, best] - work.states[1, index, best]
    _differentiate(program, work, system.jacobian, best)
    factorise(system, shift)
    for is_bend in span(0, 2):
        least_squares(system, work.gap, work.moves.part(is_bend))
        lengths = lanes(_PROBES) + is_bend.as_number() * (lanes(_LENGTHS) - lanes(_PROBES))
        _move(program, work, lengths, is_bend.as_number() * lengths * lengths / 2)
        with when(is_bend ^ 1):
            _run_trials(program, work)
            for index in span(0, work.gap.shape[0]):
                gap = work.states[0, index] - work.states[1, index]
                work.gap[index] = (gap * lanes(_SECOND_DIFFERENCE)).sum()


@traced
def _finish(work: _Work, best: Value) -> None:
    _keep(work, best)
    for index in span(0, work.origins.shape[1]):
        for half in range(2):
            work.origins[half, index] = work.states[half, index, best]


def _keep(work: _Work, lane: Value) -> None:
    for step in span(0, work.turns.shape[0]):
        for part in range(2):
            work.turns[step, part] = work.trials[step, part, lane]


def _differentiate(program: _Program, work: _Work, jacobian: Array, best: Value) -> None:
    """By each angle, its half's end. That is the end itself, had the angle been π/2 larger.

    A panel goes on from the state that `_compare` left in its lane `best`.
    """
    used = registers(1)
    for panel in span(0, jacobian.shape[0]):
        half, first = (program.panels[panel, k] for k in range(2))
        columns = jacobian.part(panel)
        for index in span(0, columns.shape[0]):
            columns[index] = columns[index, best]
        used[0] = 0.0
        for step in span(first, program.halves[half + 1]):
            own = program.one_hot[(program.steps[step, 3] - panel * LANES).at_most(LANES)]
            cos, sin = work.turns[step, 0], work.turns[step, 1]
            _turn(program, step, columns, cos - own * (sin + cos), sin + own * (cos - sin))
            used[0] += own
    # Only the last panel can have lanes with no angle.
    for index in span(0, jacobian.shape[1]):
        jacobian[jacobian.shape[0] - 1, index] *= used[0]


def _move(program: _Program, work: _Work, lengths: Value, bends: Value) -> None:
    """The trials, so far along the step and its bend. Cayley's form needs no cosine or sine."""
    for half in span(0, 2):
        for step in span(program.halves[half], program.halves[half + 1]):
            column = program.steps[step, 3]
            parts = (work.moves[k, column // LANES, column % LANES] for k in range(2))
            # The lane of length 0 must stay where it is, even if the equations were singular.
            move, bend = (part.at_least(-1e6).at_most(1e6) for part in parts)
            tangent = (half.as_number() - 0.5) * (lengths * move + bends * bend)
            by_sin = 2 * tangent / (1 + tangent * tangent)
            by_cos = -1 * tangent * by_sin + 1
            cos, sin = work.turns[step, 0], work.turns[step, 1]
            work.trials[step, 0] = by_cos * cos - by_sin * sin
            work.trials[step, 1] = by_cos * sin + by_sin * cos


def _restart(work: _Work, half: Value | int) -> None:
    for index in span(0, work.origins.shape[1]):
        work.states[half, index] = work.origins[half, index]


def _pairs(program: _Program, step: Value) -> Iterator[tuple[Value, Value]]:
    free, fixed, flip = (program.steps[step, k] for k in range(3))
    for index in subsets(free):
        yield index | fixed, index ^ (fixed | flip)


def _turn(program: _Program, step: Value, state: Array, cos: Value, sin: Value) -> None:
    """A step with no angle pairs each amplitude with itself, and has the cosine -1."""
    for low, high in _pairs(program, step):
        a, b = state[low], state[high]
        state[low], state[high] = cos * a - sin * b, sin * a + cos * b
