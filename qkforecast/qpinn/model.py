"""The estimator."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from qkforecast.arrays import Floats, finite_array
from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact
from qkforecast.backends.requests import Measurements
from qkforecast.backends.resolve import resolve_backend
from qkforecast.circuits.template import CircuitBatch
from qkforecast.circuits.time_ansatz import Ansatz
from qkforecast.data.system import System
from qkforecast.earlier import succeed
from qkforecast.errors import DamagedRecord, InputError, RunError, require_integer, require_positive
from qkforecast.hashing import digest
from qkforecast.kernels.mitigation import Measured, Mitigation, measure_observables
from qkforecast.progress import Stage
from qkforecast.qpinn import format_1
from qkforecast.qpinn.assessment import assess, relative_error
from qkforecast.qpinn.curve import Curve, Piece
from qkforecast.qpinn.descent import Adam, Spsa, Unstaged
from qkforecast.qpinn.measuring import FRAMES, Corrections, Experiment
from qkforecast.qpinn.problem import Problem
from qkforecast.qpinn.recipe import MARQUARDT, Recipe
from qkforecast.qpinn.rivals import Rival, find_rivals, trained_numbers
from qkforecast.qpinn.staging import ShallowPieces, Staged
from qkforecast.qpinn.training import Trainer, train
from qkforecast.store import RunStore

_TOLERANCE, _DEVICE_TOLERANCE = 1e-3, 3e-2
_DRAWN_PER_PIECE = 301
STUDY_KIND = "qpinn"


class QPINN(BaseEstimator):
    """A circuit whose ⟨Z⟩ values solve du/dt = F(t, u) on [0, `t_max`], trained on the equation.

    An argument left at None takes the preset's value.

    Args:
        initial_state: u(0). Default: the system's own.
        system: A built-in system's name, or a `System`.
        unknown: A first guess for each of the system's parameters that `fit` is to find.
        preset: "default" solves the equation in simulation. "device" does it with four shallow
            pieces that survive noise. "paper" is the circuit and training of "An architectural
            capacity ceiling, not a barren plateau", which cannot.
        layers, encoding, qubits: The `TimeAnsatz`.
        ansatz: Your own circuit in its place. Its parameter "t" is the time, the others are the
            weights, and variable i is read from qubit i.
        trainable_frequencies: Also train the ω of each encoding gate.
        optimizer: "levenberg-marquardt" or "adam", which simulate exactly, or one that measures
            on `backend`: "finite-difference", "parameter-shift", "layer-wise" or "spsa".
        steps: Steps of the optimiser: after the stages if there are any, and for each layer if
            it is layer-wise.
        points: Collocation points in a piece.
        stages: Grow the span in this many stages. With 0, fit all of it from the start.
        max_pieces: The span is cut into at most this many pieces, each with its own weights,
            where one set cannot hold the trajectory. Default: 1 if you choose the circuit.
        backend: Where `measure` runs, and where a measuring optimiser trains.
        mitigation: What `measure` corrects: "default", "none", or steps joined by +, from
            "readout", "zne", "twirl" and "rescale".
        tolerance: The largest error of a solution, in units of half of each variable's range.
            Default: 0.001, or 0.03 under the preset "device".
        require_solution: Raise `RunError` rather than hand out a curve that is no solution.
            Default: True, unless the preset is "paper".
        checkpoint: A folder in which training keeps its state, and from which it resumes.
            `write_report` draws the trained model from it.

    Attributes:
        assessment_: The loss, the error against an ODE solver, and the verdict.
        curve_: The trained pieces, each with its weights, frequencies and output range.
        parameters_: The fitted value of each unknown parameter.
        history_: (records, 2) steps, and the optimiser's own loss at each.
        steps_, evaluations_: Steps taken, and sets of weights at which the loss was found.
    """

    def __init__(
        self,
        initial_state: ArrayLike | None = None,
        t_max: float = 3.0,
        *,
        system: str | System = "lorenz63",
        unknown: Mapping[str, float] | None = None,
        preset: str = "default",
        layers: int | None = None,
        encoding: str | None = None,
        qubits: int | None = None,
        ansatz: QuantumCircuit | None = None,
        trainable_frequencies: bool | None = None,
        optimizer: str | None = None,
        steps: int | None = None,
        points: int | None = None,
        stages: int | None = None,
        max_pieces: int | None = None,
        backend: str | Backend = "exact",
        mitigation: str = "default",
        tolerance: float | None = None,
        require_solution: bool | None = None,
        checkpoint: str | Path | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.initial_state = initial_state
        self.t_max = t_max
        self.system = system
        self.unknown = unknown
        self.preset = preset
        self.layers = layers
        self.encoding = encoding
        self.qubits = qubits
        self.ansatz = ansatz
        self.trainable_frequencies = trainable_frequencies
        self.optimizer = optimizer
        self.steps = steps
        self.points = points
        self.stages = stages
        self.max_pieces = max_pieces
        self.backend = backend
        self.mitigation = mitigation
        self.tolerance = tolerance
        self.require_solution = require_solution
        self.checkpoint = checkpoint
        self.random_state = random_state

    def fit(self, X: ArrayLike | None = None, y: ArrayLike | None = None) -> Self:
        """Train on the equation. Only `unknown` parameters need data.

        Args:
            X: The times of the observations.
            y: (times, variables) observed values, with NaN for what was not observed.
        """
        if self.unknown and (X is None) != (y is None):
            raise InputError("Give both the times and the observed values: fit(times, values).")
        observations: Any = None if X is None and y is None else (X, y)
        problem = Problem(self.system, self.initial_state, self.t_max, self.unknown, observations)
        backend, given = resolve_backend(self.backend), self.get_params(deep=False)
        mitigation = Corrections.parse(self.mitigation, self.preset).counts
        recipe = Recipe.resolve(given, problem, backend, self._seed())
        assert isinstance(recipe.ansatz, Ansatz)
        backend.check(Measurements(recipe.ansatz.sample()))
        usual = _DEVICE_TOLERANCE if self.preset == "device" else _TOLERANCE
        tolerance = (
            usual if self.tolerance is None else require_positive("tolerance", self.tolerance)
        )
        problem.reference(problem.t_max)  # An equation that cannot be judged is refused now.

        give_up_above = tolerance if self._strict else np.inf
        trainer = _trainer(problem, recipe, backend, mitigation, give_up_above)
        measured_by = (backend.fingerprint(), asdict(mitigation)) if recipe.on_backend else None
        stop = str(give_up_above) if recipe.max_pieces > 1 else None
        state = train(
            trainer,
            _key(problem, recipe, measured_by, stop),
            self.checkpoint,
            "Training",
            lambda: format_1.checkpoint_key(problem, recipe, given, measured_by, stop),
        )
        curve = Curve([Piece.from_dict(recipe.ansatz, piece) for piece in state.pieces])
        fitted = problem.at(curve.pieces[0].parameters)
        with Stage("Checking against an ODE solver"):
            assessment = assess(trainer, fitted, curve, tolerance)

        self._posed, self.problem_, self.recipe_, self.curve_ = problem, fitted, recipe, curve
        self.parameters_, self.tolerance_ = dict(fitted.unknown), tolerance
        self.history_ = np.array(state.history)
        self.steps_, self.evaluations_ = state.steps, state.evaluations
        self.assessment_ = assessment
        self._rivals: list[Rival] | None = None
        if self.checkpoint is not None:
            self._keep(self.checkpoint)
        self._require_solution()
        return self

    def predict(self, times: ArrayLike) -> Floats:
        """(times, variables) states, by exact simulation whatever the back end."""
        checked = self._times(times)
        return self.curve_.states(checked)

    def measure(
        self, times: ArrayLike, backend: str | Backend | None = None, mitigation: str | None = None
    ) -> Measured:
        """The states as a back end measures them: `.value`, and its `.stderr`.

        The back end and the mitigation default to the model's.
        """
        return self.experiment(times, backend, mitigation).run()

    def experiment(
        self,
        times: ArrayLike,
        backend: str | Backend | None = None,
        mitigation: str | None = None,
        frames: int = FRAMES,
    ) -> Experiment:
        """What `measure` would run: its `requests`, and how to `assemble` their answers.

        Args:
            frames: Under twirling, how many circuits share the shots of one time.
        """
        checked = self._times(times)
        if not len(checked):
            raise InputError("times is empty; give at least one time to measure at.")
        return Experiment(
            self.curve_,
            checked,
            resolve_backend(self.backend if backend is None else backend),
            Corrections.parse(self.mitigation if mitigation is None else mitigation, self.preset),
            self.recipe_.seed,
            require_integer("frames", frames, 1),
        )

    def rivals(self) -> list[Rival]:
        """A network and a Fourier series trained in the circuit's place, and its ranges alone.

        They are trained on the first call.
        """
        check_is_fitted(self)

        def trained(recipe: Recipe) -> Curve:
            trainer = _trainer(self._posed, recipe, Exact(), Mitigation(), np.inf)
            state = train(trainer, _key(self._posed, recipe), self.checkpoint)
            return Curve([Piece.from_dict(recipe.ansatz, piece) for piece in state.pieces])

        if self._rivals is None:
            self._rivals = find_rivals(self.problem_, self.recipe_, self.curve_, trained)
        return self._rivals

    def circuit(self, t: float) -> QuantumCircuit:
        """The bound, unmeasured circuit at one time.

        Variable i is centre[i] + scale[i] ⟨Z_i⟩, with both arrays in the circuit's `metadata`.
        """
        time = self._times(t)
        if len(time) != 1:
            raise InputError(f"t holds {len(time)} times; give one.")
        batch = self.curve_.batch(time)
        circuit = batch.template.circuit.assign_parameters(batch.values[0])
        centre, scale = self.curve_.output_range(time)
        circuit.metadata = {"centre": centre[0].tolist(), "scale": scale[0].tolist()}
        return circuit

    def summary(self) -> dict[str, Any]:
        """The assessment, and what was trained, as JSON values."""
        check_is_fitted(self)
        recipe, problem, ansatz = self.recipe_, self.problem_, self.resolved_ansatz()
        return {
            **asdict(self.assessment_),
            "solved": self.assessment_.solved,
            "system": problem.system.name,
            "initial_state": problem.initial_state.tolist(),
            "t_max": problem.t_max,
            "layers": ansatz.layers,
            "encoding": ansatz.encoding,
            "qubits": ansatz.qubits,
            "pieces": len(self.curve_.pieces),
            "optimizer": recipe.optimizer,
            "seed": recipe.seed,
            "steps": self.steps_,
            "evaluations": self.evaluations_,
        }

    def description(self) -> dict[str, Any]:
        """The summary, and all that a report draws. A run folder keeps this."""
        times = np.linspace(0, self.curve_.end, _DRAWN_PER_PIECE * len(self.curve_.pieces))
        problem, seen = self.problem_, self.problem_.observed_values
        return {
            "title": "A QPINN's solution",
            **self.summary(),
            "measured": None,
            "weights": trained_numbers(self.recipe_),
            "rivals": [rival._asdict() for rival in self.rivals()],
            "tolerance": self.tolerance_,
            "half_range": problem.extent(0.0, problem.t_max).scale.tolist(),
            "observed_times": problem.observed_times.tolist(),
            "observed": np.where(np.isnan(seen), None, seen).tolist(),  # type: ignore[call-overload]
            "columns": list(self.problem_.system.columns),
            "times": times.tolist(),
            "states": self.curve_.states(times).tolist(),
            "reference": self.problem_.reference(times).tolist(),
            "history": self.history_.tolist(),
        }

    def resolved_ansatz(self) -> Ansatz:
        """The circuit that it has trained, or that `fit` would."""
        if self.__sklearn_is_fitted__():
            return self.curve_.pieces[0].circuit
        problem = Problem(self.system, self.initial_state, self.t_max)
        recipe = Recipe.resolve(
            self.get_params(deep=False), problem, resolve_backend(self.backend), 0
        )
        assert isinstance(recipe.ansatz, Ansatz)
        return recipe.ansatz

    def trained_sample(self) -> CircuitBatch | None:
        """The trained circuit at the middle of the span. None before `fit`."""
        if not self.__sklearn_is_fitted__():
            return None
        return self.curve_.batch(np.array([self.curve_.end / 2]))

    def __sklearn_tags__(self) -> Tags:
        """Its input is a list of times, never a table of features."""
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        tags.non_deterministic = self.random_state is None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "assessment_" in vars(self)

    def _keep(self, folder: str | Path) -> None:
        """Loading the folder's latest model again leaves what was measured of it in place."""
        with RunStore(folder) as store:
            latest = {}
            with suppress(DamagedRecord):
                latest = store.study(STUDY_KIND) if STUDY_KIND in store.kinds() else {}
            # An empty table of parameters is what format 1 left out.
            stated = {key: value for key, value in self.summary().items() if value != {}}
            is_new = not stated.items() <= latest.items()
            if is_new and os.access(str(store.path), os.W_OK):
                succeed(store, STUDY_KIND, self.description())

    @property
    def _strict(self) -> bool:
        return self.preset != "paper" if self.require_solution is None else self.require_solution

    def _seed(self) -> int:
        if self.random_state is None:
            return int(np.random.default_rng().integers(2**62))
        return require_integer("random_state", self.random_state, 0)

    def _require_solution(self) -> None:
        if self._strict and not self.assessment_.solved:
            raise RunError(
                f"{self.assessment_.verdict} To study this curve anyway, set "
                "require_solution=False."
            )

    def _times(self, times: ArrayLike) -> Floats:
        check_is_fitted(self)
        self._require_solution()
        array = finite_array("times", times)
        if array.ndim > 2 or array.shape[1:] not in ((), (1,)):
            raise InputError(f"times has shape {array.shape}; give a list of times.")
        end = self.curve_.end
        # A grid that is built by repeated addition may overshoot by a rounding error.
        outside = array[np.abs(array - end / 2) > end / 2 * (1 + 1e-12)]
        if outside.size:
            raise InputError(
                f"The time {outside[0]} is outside [0, {end:g}], the span that the model was "
                "trained on. It solves the equation there and does not forecast; train with a "
                "larger t_max."
            )
        return array.ravel()


def _key(problem: Problem, recipe: Recipe, *rest: object) -> str:
    return f"qpinn:{digest(problem.digest, recipe.digest, *rest)}"


def _trainer(
    problem: Problem, recipe: Recipe, backend: Backend, mitigation: Mitigation, give_up_above: float
) -> Trainer:
    def is_wrong(piece: Piece) -> bool:
        return give_up_above < np.inf and relative_error(problem, piece) > give_up_above

    if recipe.stages:
        return (ShallowPieces if recipe.for_device else Staged)(problem, recipe, is_wrong)
    if recipe.optimizer == MARQUARDT:
        return Unstaged(problem, recipe)

    def on_backend(batch: CircuitBatch, diagonals: Floats) -> Floats:
        return measure_observables(backend, batch, diagonals, mitigation).value

    kind = Spsa if recipe.optimizer == "spsa" else Adam
    return kind(problem, recipe, on_backend if recipe.on_backend else None)
