"""Training on the whole span at once, on the paper's form of the loss."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.qpinn import ranges
from qkforecast.qpinn.classical import Classical
from qkforecast.qpinn.curve import Piece
from qkforecast.qpinn.loss import PhysicsLoss
from qkforecast.qpinn.marquardt import minimise
from qkforecast.qpinn.measured_loss import Measure, MeasuredLoss
from qkforecast.qpinn.problem import PAPER_RANGE, Problem
from qkforecast.qpinn.recipe import Recipe
from qkforecast.qpinn.staging import ROUND_STEPS, Staged, draft, record
from qkforecast.qpinn.training import State, Trainer

_STEPS_AT_ONCE = 10


class _WholeSpan(Trainer):
    """Its output range is fixed from the start: the paper's, or else one from a draft."""

    def start(self) -> State:
        problem, recipe = self.problem, self.recipe
        room = PAPER_RANGE
        if not recipe.paper_range:
            pieces = draft(problem, recipe.seed).pieces
            states = [piece.states(np.linspace(piece.start, piece.end, 101)) for piece in pieces]
            room = ranges.holding(np.vstack(states), Staged.margin)
        piece = Piece.untrained(recipe.ansatz, room, 0.0, problem.t_max, recipe.seed)
        return State([piece.to_dict()])

    def loss(self, state: State) -> PhysicsLoss:
        piece, problem = self.current(state), self.problem
        return PhysicsLoss.plain(problem.system, piece, problem.initial_state, self.times(piece))


class Unstaged(_WholeSpan):
    """Levenberg-Marquardt."""

    def advance(self, state: State) -> None:
        loss = self.loss(state)
        if self.recipe.trainable_frequencies:
            loss = replace(loss, frequency_unit=1 / self.problem.t_max)
        steps = min(ROUND_STEPS, self.recipe.steps - state.steps)
        damping = state.memory.get("damping", 100.0)
        found = minimise(
            loss, damping, steps, after_step=lambda n: self.stage.reach(state.steps + n)
        )
        record(state, loss, found)
        state.finished = found.steps < steps or state.steps == self.recipe.steps


class _FirstOrder(_WholeSpan):
    """Its history holds the exact loss at every tenth step, which training never reads."""

    exact: PhysicsLoss
    measured: MeasuredLoss

    def __init__(self, problem: Problem, recipe: Recipe, measure: Measure | None) -> None:
        super().__init__(problem, recipe)
        self._measure = measure
        self.total = recipe.steps

    def advance(self, state: State) -> None:
        self.exact = self.loss(state)
        self.measured = MeasuredLoss(self.exact, self._measure, self.recipe.time_step)
        weights = self.exact.parameters
        if not state.history:
            state.history.append((0, self.exact.evaluate(weights).loss))
        self.measured.evaluations = state.evaluations
        steps = range(state.steps + 1, min(state.steps + _STEPS_AT_ONCE, self.total) + 1)
        for step in steps:
            weights = weights - self._move(weights, step, state.memory)
            self.stage.reach(step)
        if steps:
            state.history.append((steps[-1], self.exact.evaluate(weights).loss))
        state.pieces[0]["weights"] = weights.tolist()
        state.steps += len(steps)
        state.evaluations = self.measured.evaluations
        state.finished = state.steps == self.total

    @abstractmethod
    def _move(self, weights: Floats, step: int, memory: dict) -> Floats:
        """What to subtract from the weights at this step, which counts from 1."""


class Adam(_FirstOrder):
    """Layer-wise, it gives `recipe.steps` to each layer in turn, and its moments carry over."""

    def __init__(self, problem: Problem, recipe: Recipe, measure: Measure | None) -> None:
        super().__init__(problem, recipe, measure)
        turns = (recipe.ansatz.layers or 1) if recipe.optimizer == "layer-wise" else 1
        self._groups = np.arange(recipe.ansatz.num_weights).reshape(turns, -1)
        self.total = self.stage.total = turns * recipe.steps

    def _move(self, weights: Floats, step: int, memory: dict) -> Floats:
        free = self._groups[(step - 1) // self.recipe.steps]
        gradient = np.zeros_like(weights)
        gradient[free] = self._gradient(weights, free)
        mean = 0.9 * np.array(memory.get("mean", 0.0)) + 0.1 * gradient
        square = 0.999 * np.array(memory.get("square", 0.0)) + 0.001 * gradient**2
        memory.update(mean=mean.tolist(), square=square.tolist())
        rate = 1e-3 * 0.995**step
        return rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)

    def _gradient(self, weights: Floats, free: Ints) -> Floats:
        optimizer = self.recipe.optimizer
        if optimizer == "adam":
            self.measured.evaluations += 1
            return self.exact.gradient(self.exact.evaluate(weights))
        if optimizer == "parameter-shift" or (optimizer == "layer-wise" and self.recipe.on_backend):
            return self.measured.shift_gradient(weights, free)
        return self.measured.difference_gradient(weights, free)


class Spsa(_FirstOrder):
    """Spall's gains, scaled so that the first step moves a weight by about 0.05."""

    def _move(self, weights: Floats, step: int, memory: dict) -> Floats:
        signs = np.random.default_rng(self.recipe.seed + 10_000)
        if step == 1:
            probes = np.random.default_rng(self.recipe.seed + 20_000)
            sizes = [np.abs(self._estimate(weights, 0.1, probes)).max() for _ in range(5)]
            memory["typical"] = float(np.median(sizes)) or 1.0
        else:
            signs.bit_generator.state = memory["signs"]
        gradient = self._estimate(weights, 0.1 / step**0.101, signs)
        memory["signs"] = signs.bit_generator.state
        delay = 0.1 * self.total
        return 0.05 * ((delay + 1) / (delay + step)) ** 0.602 / memory["typical"] * gradient

    def _estimate(self, weights: Floats, size: float, generator: np.random.Generator) -> Floats:
        signs = generator.choice([-1.0, 1.0], len(weights))
        probes = np.array([weights + size * signs, weights - size * signs])
        if isinstance(self.recipe.ansatz, Classical):
            up, down = (self.exact.evaluate(probe).loss for probe in probes)
        else:
            up, down = self.measured.losses(probes)
        return (up - down) / (2 * size) * signs
