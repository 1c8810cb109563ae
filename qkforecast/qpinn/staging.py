"""Levenberg-Marquardt over a span that grows stage by stage, and is cut where it must be."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from math import ceil, sqrt

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.hashing import derived_seed
from qkforecast.progress import Stage
from qkforecast.qpinn import ranges
from qkforecast.qpinn.collocation import Collocation
from qkforecast.qpinn.curve import Curve, Piece
from qkforecast.qpinn.loss import PhysicsLoss, Pull
from qkforecast.qpinn.marquardt import PLAIN_CORRECTIONS, Descent, minimise
from qkforecast.qpinn.problem import OutputRange, Problem, at_parameters
from qkforecast.qpinn.recipe import MARQUARDT, Recipe
from qkforecast.qpinn.training import State, Trainer, train

# Losses are in the units of `Collocation`. A stage aims for the first and must reach the second.
_STAGE_TARGET, _STAGE_LIMIT = 1e-4, 5e-4
# A stage's range and units follow its curve after each round.
_STAGE_ROUNDS, _MORE_ROUNDS, _STAGE_STEPS = 4, 4, 10
# Below the first the outputs are right to about six digits. A piece must end below the second.
_FINAL_TARGET, _FINAL_LIMIT = 1e-8, 4e-5
ROUND_STEPS = 25
_LEAST_STAGE_DAMPING, _STAGE_DAMPING = 0.005, 20.0
_MOST_RESTARTS = 6
# No piece is so short that the rest could not reach the end by growing this much each.
_PIECE_GROWTH = 1.25
# A wide range is easier to fit but magnifies noise. Widening it by e must gain this many times the
# loss: little where the stages are met, and more where the circuit is too small for them.
_PULL, _FIRM_PULL, _LEAST_STAGE_PULL = 1.0, 3.0, 0.005
# A variable that outgrows its range this many times has been at rest, and its piece starts again.
_WAKING = 100.0
# Trainable frequencies start at this multiple of the ansatz's own, at this depth or more. With
# fewer points for each layer they start lower, or the curve would swing between the points.
_TEMPO, _FULL_TEMPO_LAYERS, _FULL_TEMPO_POINTS = 1.4, 24, 10
# For estimates: the steps that the first stages usually take, the last figure for all later ones,
# and how much more one of the last steps costs, with its corrections.
_USUAL_STEPS, _POLISH_COST = (30, 15, 5), 1.3


class Staged(Trainer):
    """Solves the early times first, since the later ones depend on them.

    The output range is trained too, and drawn towards the extent of the circuit's own curve.
    Where a stage cannot be fitted, the piece ends before it and a new one starts from the
    circuit's own last state. If that leaves little of the piece, it starts again, shorter.

    Args:
        is_wrong: Judges a finished piece. Training stops at a wrong one, as later ones inherit it.
    """

    margin = 1.2
    # The last steps follow a narrow valley, where a correction gains more than a new Jacobian.
    _POLISH_CORRECTIONS = 6

    def __init__(
        self, problem: Problem, recipe: Recipe, is_wrong: Callable[[Piece], bool] = lambda _: False
    ) -> None:
        super().__init__(problem, recipe)
        self._is_wrong, self.stage = is_wrong, Stage(counts=False)
        per_stage = ceil(recipe.points / recipe.stages)
        self._grid = Collocation(problem, recipe.stages, per_stage, recipe.trainable_frequencies)

    def start(self) -> State:
        state = State([])
        self._open(state, self.problem.t_max, restarts=0)
        return state

    def times(self, piece: Piece) -> Floats:
        return self._grid.times(piece, self.recipe.stages)

    def advance(self, state: State) -> None:
        self.stage.step = self._costs[state.memory["solved"]]
        self.stage.total = self.stage.done + self._work_left(state, 0)
        if state.memory["solved"] < self.recipe.stages:
            before = self.current(state)
            if self._wakes(state):
                return
            if self._fit_stage(state) or not self._cut(state, before):
                state.memory["solved"] += 1
        elif state.memory["steps_left"] > 0:
            self._polish(state)
        elif not self._try_again(state):
            self._close(state)

    def _report(self, state: State, taken: int) -> None:
        """Count a step, the last of `taken` in its stage or its round of polishing."""
        done = self.stage.done + self.stage.step
        self.stage.reach(done, done + self._work_left(state, taken))

    @cached_property
    def _costs(self) -> list[float]:
        """Of a step in each stage, which follows its points, and of one after the stages."""
        stages = self.recipe.stages
        return [*((stage + 1) / stages for stage in range(stages)), _POLISH_COST]

    def _work_left(self, state: State, taken: int) -> float:
        """The cost of the steps that will probably follow.

        Nobody knows how many there are. This assumes the usual number in each stage, and that the
        rest of the span takes pieces like this one. It grows where that proves wrong.
        """
        piece, solved, stages = state.pieces[-1], state.memory["solved"], self.recipe.stages
        costs = self._costs
        steps = [_USUAL_STEPS[min(stage, len(_USUAL_STEPS) - 1)] for stage in range(stages)]
        whole = np.dot(costs, [*steps, self.recipe.steps])
        steps.append(state.memory["steps_left"])
        steps[solved] = max(steps[solved] - taken, solved < stages)
        further = (self.problem.t_max - piece["end"]) / (piece["end"] - piece["start"])
        pieces = min(ceil(further - 1e-9), self.recipe.max_pieces - len(state.pieces))
        return float(np.dot(costs[solved:], steps[solved:]) + pieces * whole)

    def _wakes(self, state: State) -> bool:
        """Start the piece again with room for the next stage, if no training could widen it so."""
        piece, memory = self.current(state), state.memory
        states = self._guessed(state, memory["solved"])
        outgrown = ranges.holding(states).scale > _WAKING * piece.scale
        if not (outgrown.any() and memory["solved"]) or memory["restarts"] >= _MOST_RESTARTS:
            return False
        state.pieces.pop()
        self._open(state, piece.end - piece.start, memory["restarts"] + 1, states[-1:])
        state.memory["tried"] = memory.get("tried", [])
        return True

    def _fit_stage(self, state: State) -> bool:
        memory = state.memory
        solved, target = (
            memory["solved"],
            _STAGE_TARGET * (memory["solved"] + 1) / self.recipe.stages,
        )
        damping = max(_STAGE_DAMPING * memory["damping"], _LEAST_STAGE_DAMPING)
        before = state.steps

        def report(taken: int) -> None:
            self._report(state, state.steps - before + taken)

        for rounds in range(1, _STAGE_ROUNDS + _MORE_ROUNDS + 1):
            states = self._states(state, solved) if rounds > 1 else self._guessed(state, solved)
            states = np.vstack([states, *memory.get("ahead", [])])
            room, piece = ranges.holding(states, self.margin), self.current(state)
            unit, pull = self._unit(state, states), max(self._pull(state), _LEAST_STAGE_PULL)
            loss = self._grid.loss(piece, self._initial_state(state), unit, solved, new=1)
            loss = replace(loss, pull=Pull(room, pull))
            found = minimise(loss, damping, _STAGE_STEPS, target, PLAIN_CORRECTIONS, report)
            record(state, loss, found)
            damping = found.damping
            if found.steps < _STAGE_STEPS or (
                rounds >= _STAGE_ROUNDS and found.physics <= _STAGE_LIMIT
            ):
                break
        memory["level"] = found.physics
        return found.physics <= _STAGE_LIMIT

    def _cut(self, state: State, before: Piece) -> bool:
        """End the piece before its newest stage or start it again, if there are pieces to spare."""
        memory, stages = state.memory, self.recipe.stages
        length = (before.end - before.start) / stages
        span = memory["solved"] * length
        if 2 * memory["solved"] >= stages and span >= self._shortest(
            before.start, len(state.pieces) - 1
        ):
            state.pieces[-1] = replace(before, end=before.start + span).to_dict()
            memory.update(solved=stages, level=_STAGE_TARGET)
            return True
        return self._restart(state, min(memory["solved"] + 2, stages - 1) * length)

    def _restart(self, state: State, span: float) -> bool:
        piece, restarts = self.current(state), state.memory["restarts"]
        span = max(span, self._shortest(piece.start, len(state.pieces) - 1))
        if restarts >= _MOST_RESTARTS or span > 0.95 * (piece.end - piece.start):
            return False
        state.pieces.pop()
        self._open(state, span, restarts + 1)
        return True

    def _polish(self, state: State, end_weight: float = 1.0) -> None:
        memory, stages = state.memory, self.recipe.stages
        states = self._states(state, stages - 1)
        start, unit = self._initial_state(state), self._unit(state, states)
        loss = self._grid.loss(self.current(state), start, unit, stages, 0, end_weight)
        loss = replace(loss, pull=Pull(ranges.holding(states, self.margin), self._pull(state)))
        steps = min(ROUND_STEPS, memory["steps_left"])
        corrections, report = self._POLISH_CORRECTIONS, partial(self._report, state)
        found = minimise(loss, memory["damping"], steps, _FINAL_TARGET, corrections, report)
        record(state, loss, found)
        memory["steps_left"] = memory["steps_left"] - steps if found.steps == steps else 0
        memory["level"] = found.physics

    def _try_again(self, state: State) -> bool:
        """A shallow circuit can pass every stage and then gain nothing from the last steps."""
        piece = self.current(state)
        is_rough = self.recipe.steps >= ROUND_STEPS and state.memory.get("level", 0) > _FINAL_LIMIT
        return is_rough and self._restart(state, (piece.end - piece.start) / 2)

    def _close(self, state: State) -> None:
        piece = self.current(state)
        state.finished = piece.end >= self.problem.t_max or self._is_wrong(piece)
        if not state.finished:
            self._open(state, self._next_span(state), restarts=0)

    def _next_span(self, state: State) -> float:
        piece = self.current(state)
        # The further a piece got, the more room it had. Equal spans leave no sliver at the end.
        level = state.history[-1][1]
        longest = (8 if level <= _FINAL_TARGET else 2.5 if level <= 1e-6 else 1.3) * (
            piece.end - piece.start
        )
        left = self.problem.t_max - piece.end
        return max(left / ceil(left / longest), self._shortest(piece.end, len(state.pieces)))

    def _shortest(self, start: float, finished: int) -> float:
        shares = (_PIECE_GROWTH ** (self.recipe.max_pieces - finished) - 1) / (_PIECE_GROWTH - 1)
        return (self.problem.t_max - start) / shares

    def _open(self, state: State, span: float, restarts: int, ahead: Floats | None = None) -> None:
        """Start a piece after the last. `ahead` holds states for which its range must have room."""
        problem, recipe = self.problem, self.recipe
        start, first = 0.0, problem.initial_state
        if state.pieces:
            start, first = state.pieces[-1]["end"], self.current(state).last_state
        end = problem.t_max if start + span * (1 + 1e-9) >= problem.t_max else start + span
        move = ranges.first_move(problem.system, first, start, (end - start) / recipe.stages)
        further = [] if ahead is None else ahead.tolist()
        room = ranges.holding(np.array([first, first + move, *further]), self.margin)
        is_first = not (state.pieces or restarts)
        seed = recipe.seed if is_first else derived_seed(recipe.seed, len(state.pieces), restarts)
        piece = Piece.untrained(recipe.ansatz, room, start, end, seed)
        frequencies = piece.frequencies * self._tempo(end - start)
        piece = replace(piece, frequencies=frequencies, parameters=problem.unknown)
        state.pieces.append(piece.to_dict())
        state.memory = {
            "solved": 0,
            "steps_left": recipe.steps,
            "damping": 1.0,
            "restarts": restarts,
            "ahead": further,
        }

    def _tempo(self, span: float) -> float:
        """On a short piece a shallow circuit has a slow curve to draw, so it starts slower."""
        ansatz = self.recipe.ansatz
        if not (self.recipe.trainable_frequencies and isinstance(ansatz, TimeAnsatz)):
            return 1.0
        tempo = _TEMPO * min(self.recipe.points / ansatz.layers / _FULL_TEMPO_POINTS, 1.0)
        if span >= self.problem.t_max:
            return tempo
        return min(tempo, _TEMPO * ansatz.layers / _FULL_TEMPO_LAYERS)

    def _pull(self, state: State) -> float:
        level = min(state.memory.get("level", 0.0), 1.0)
        return (_PULL if level <= _STAGE_LIMIT else _FIRM_PULL) * sqrt(level)

    def _states(self, state: State, stage: int) -> Floats:
        """The piece's first state, and its own curve to the end of this stage."""
        piece = self.current(state)
        curve = piece.states(self._grid.times(piece, stage + 1))
        return np.vstack([self._initial_state(state), curve])

    def _guessed(self, state: State, stage: int) -> Floats:
        """The same for a stage that is not yet drawn, whose end is a guess."""
        piece, states = self.current(state), self._states(state, stage - 1)
        length = (piece.end - piece.start) / self.recipe.stages
        system = at_parameters(self.problem.system, piece.parameters)
        move = ranges.first_move(system, states[-1], piece.start + stage * length, length)
        return np.vstack([states, states[-1] + move])

    def _unit(self, state: State, states: Floats) -> Floats:
        """The size of all the curve so far. In its own range a short piece would be no easier."""
        earlier = ranges.ends(_ranges(state)[:-1], self.margin)
        return ranges.holding(np.vstack([states, *earlier]), self.margin).scale

    def _initial_state(self, state: State) -> Floats:
        if len(state.pieces) == 1:
            return self.problem.initial_state
        return Piece.from_dict(self.recipe.ansatz, state.pieces[-2]).last_state


class ShallowPieces(Staged):
    """A few shallow pieces for a device, with ranges as narrow as they can be.

    Noise grows with the range, so that is held tight, and a draft shows where cuts make it least.
    A shallow circuit has poor minima, so a piece may take several starts, and the best is kept.
    """

    margin = 1.09
    _POLISH_CORRECTIONS = PLAIN_CORRECTIONS
    _STARTS, _GOOD_ENOUGH = 6, 1e-3
    # The next piece starts from this one's end, and chaos multiplies whatever is wrong there.
    _END_WEIGHT = 30.0
    _TIGHT_PULL = 0.3

    def start(self) -> State:
        state = State([])
        self._open(state, self._next_span(state), restarts=0)
        return state

    def _cut(self, state: State, before: Piece) -> bool:
        return False

    def _next_span(self, state: State) -> float:
        return float(self._spans[len(state.pieces)])

    @cached_property
    def _spans(self) -> Floats:
        count, t_max = self.recipe.max_pieces, self.problem.t_max
        if count == 1:
            return np.array([t_max])
        return t_max * ranges.narrowest_cut(
            draft(self.problem, self.recipe.seed).states, t_max, count
        )

    def _pull(self, state: State) -> float:
        is_staged = state.memory["solved"] == self.recipe.stages
        return max(super()._pull(state), self._TIGHT_PULL if is_staged else 0.0)

    def _polish(self, state: State, end_weight: float = 1.0) -> None:
        is_late = 2 * state.memory["steps_left"] <= self.recipe.steps
        super()._polish(state, self._END_WEIGHT if is_late else end_weight)

    def _try_again(self, state: State) -> bool:
        memory = state.memory
        tried = [*memory.get("tried", []), (memory["level"], state.pieces.pop())]
        level, best = min(tried, key=lambda one: one[0])
        if level > self._GOOD_ENOUGH and len(tried) < self._STARTS:
            self._open(state, self._next_span(state), restarts=len(tried))
            state.memory["tried"] = tried
            return True
        state.pieces.append(best)
        return False


def draft(problem: Problem, seed: int) -> Curve:
    """A small circuit's rough solution, for what must be settled before training starts."""
    ansatz = TimeAnsatz(8, "repeated", max(problem.size, 3))
    trainer = Staged(problem, Recipe(ansatz, MARQUARDT, True, 0, 60, 5, 32, None, False, seed))
    with Stage("Drafting a rough solution", aside=True):
        state = train(trainer)
    return Curve([Piece.from_dict(ansatz, piece) for piece in state.pieces])


def record(state: State, loss: PhysicsLoss, found: Descent) -> None:
    state.pieces[-1] = loss.piece_at(found.parameters).to_dict()
    state.memory["damping"] = found.damping
    state.steps += found.steps
    state.evaluations += found.evaluations
    state.history.append((state.steps, found.physics))


def _ranges(state: State) -> list[OutputRange]:
    return [OutputRange(np.array(p["centre"]), np.array(p["scale"])) for p in state.pieces]
