"""The loop that every optimiser runs in: advance, show progress, and keep a checkpoint."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from qkforecast.arrays import Floats
from qkforecast.errors import DamagedRecord
from qkforecast.progress import Stage
from qkforecast.qpinn.curve import Piece
from qkforecast.qpinn.loss import PhysicsLoss
from qkforecast.qpinn.measured_loss import MeasuredLoss
from qkforecast.qpinn.problem import Problem
from qkforecast.qpinn.recipe import Recipe
from qkforecast.store import RunStore

_SAVE_SECONDS = 1.0


@dataclass
class State:
    """All that training needs to go on, as JSON values.

    Attributes:
        pieces: The finished pieces, then the one in training.
        history: Rows of step and loss.
        evaluations: Passes over the collocation points, each with one set of weights.
        memory: Whatever else the optimiser carries from one step to the next.
    """

    pieces: list[dict[str, Any]]
    memory: dict[str, Any] = field(default_factory=dict)
    history: list[tuple[int, float]] = field(default_factory=list)
    steps: int = 0
    evaluations: int = 0
    finished: bool = False


class Trainer(ABC):
    """
    Attributes:
        stage: What `advance` tells of each step that it takes.
    """

    def __init__(self, problem: Problem, recipe: Recipe) -> None:
        self.problem = problem
        self.recipe = recipe
        self.stage = Stage(total=recipe.steps)

    @abstractmethod
    def start(self) -> State: ...

    @abstractmethod
    def advance(self, state: State) -> None:
        """Do a short stretch of work, and record it in `state`."""

    def times(self, piece: Piece) -> Floats:
        """The points on which `piece` is trained."""
        return np.linspace(piece.start, piece.end, self.recipe.points)

    def plain_loss(self, piece: Piece, initial_state: Floats, times: Floats) -> float:
        """The paper's form of the loss, without noise and with the recipe's time derivative."""
        loss = PhysicsLoss.plain(self.problem.system, piece, initial_state, times)
        if self.recipe.time_step is None:
            return loss.evaluate(piece.weights).loss
        simulated = MeasuredLoss(loss, None, self.recipe.time_step)
        return float(simulated.losses(piece.weights[np.newaxis])[0])

    def current(self, state: State) -> Piece:
        return Piece.from_dict(self.recipe.ansatz, state.pieces[-1])


def train(
    trainer: Trainer,
    key: str = "",
    checkpoint: str | Path | None = None,
    label: str = "",
    former_key: Callable[[], str | None] = lambda: None,
) -> State:
    """Run to the end, from the state kept under `key` in the folder `checkpoint` if there is one.

    A resumed run gives the same numbers as an unbroken one.

    Args:
        label: Names the work while it is under way.
        former_key: Gives the key under which a folder of format 1 may hold the same training.
    """
    # Threads gain nothing on matrices this small, and would change the rounding.
    with (
        threadpool_limits(1),
        nullcontext() if checkpoint is None else RunStore(checkpoint) as store,
    ):
        kept = None
        # Training is never paid for, so a damaged checkpoint only costs starting again.
        with suppress(DamagedRecord):
            kept = store and store.get(key)
            if store and not kept and (former := former_key()) and (kept := store.get(former)):
                key = former
        state = State(**kept) if kept else trainer.start()
        saved, trainer.stage.label = -np.inf, label
        with trainer.stage:
            while not state.finished:
                trainer.advance(state)
                if store and (state.finished or time.monotonic() - saved > _SAVE_SECONDS):
                    store.set(key, vars(state))
                    saved = time.monotonic()
    return state
