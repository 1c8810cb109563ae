"""A QPINN's settings, once a preset has filled the gaps and every value is checked."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact
from qkforecast.circuits.template import MAX_QUBITS
from qkforecast.circuits.time_ansatz import Ansatz, CircuitAnsatz, TimeAnsatz
from qkforecast.errors import InputError, require_integer, unknown_name
from qkforecast.hashing import digest
from qkforecast.memory import require_memory
from qkforecast.qpinn.classical import Classical
from qkforecast.qpinn.curve import Family
from qkforecast.qpinn.problem import PAPER_RANGE, Problem

# Raise this with any change to training, so that nothing trained under other rules is reused.
TRAINING_VERSION = 2
PRESETS = ("default", "device", "paper")
MARQUARDT = "levenberg-marquardt"
# These need only measurements, so they can train on any back end.
MEASURING = ("finite-difference", "parameter-shift", "layer-wise", "spsa")
OPTIMIZERS = (MARQUARDT, "adam", *MEASURING)
MAX_PIECES = 64
MAX_POINTS = 2000
MAX_STEPS = 10**6
PAPER_TIME_STEP = 1e-3


@dataclass(frozen=True)
class Recipe:
    """The fields are `QPINN`'s arguments of the same names.

    Attributes:
        time_step: The step of a central difference in time; None takes the exact derivative.
        on_backend: Whether training measures on the back end rather than simulating exactly.
        paper_range: Whether the outputs have the paper's range for Lorenz-63.
        for_device: Whether the span is cut into all of `max_pieces`, with tight ranges.
    """

    ansatz: Family
    optimizer: str
    trainable_frequencies: bool
    steps: int
    points: int
    stages: int
    max_pieces: int
    time_step: float | None
    on_backend: bool
    seed: int
    paper_range: bool = False
    for_device: bool = False

    @property
    def digest(self) -> str:
        ansatz = self.ansatz
        if isinstance(ansatz, Classical):
            family = [type(ansatz).__name__, ansatz.num_weights]
        else:
            family = [ansatz.template.digest, ansatz.frequencies(1.0).tolist()]
        return digest(TRAINING_VERSION, vars(self) | {"ansatz": family})

    @classmethod
    def resolve(cls, given: dict[str, Any], problem: Problem, backend: Backend, seed: int) -> Self:
        """`given` holds the estimator's parameters, with None for those left to the preset."""

        def pick(name: str, default: Any) -> Any:
            return default if given[name] is None else given[name]

        if given["preset"] not in PRESETS:
            raise unknown_name("preset", given["preset"], PRESETS)
        paper, device = given["preset"] == "paper", given["preset"] == "device"
        exact, variables = isinstance(backend, Exact), problem.size
        papers_choice = "finite-difference" if exact else "spsa"
        optimizer = _optimizer(pick("optimizer", papers_choice if paper else MARQUARDT))
        marquardt, on_backend = optimizer == MARQUARDT, optimizer in MEASURING and not exact
        if on_backend:
            _require_trainable_on(backend, optimizer)
        ansatz: CircuitAnsatz | TimeAnsatz
        if given["ansatz"] is None:
            qubits = default_qubits(variables)
            qubits = pick("qubits", max(variables, 3) if device else qubits)
            ansatz = TimeAnsatz(
                pick("layers", 3 if paper or on_backend else 6 if device else 24),
                pick("encoding", "once" if paper else "repeated"),
                require_integer("qubits", qubits, variables, MAX_QUBITS),
            )
        else:
            ansatz = _own_ansatz(given, problem, optimizer, on_backend)

        cured = marquardt and not paper
        stages = require_integer(
            "stages", pick("stages", (4 if device else 15) if cured else 0), 0, 100
        )
        trainable = bool(pick("trainable_frequencies", cured and given["ansatz"] is None))
        if (stages or trainable) and not marquardt:
            raise InputError(
                f"stages and trainable_frequencies need the optimizer {MARQUARDT!r}, not "
                f"{optimizer!r}. Leave them out, or change the optimizer."
            )
        # Someone who fixes the circuit asks what that one circuit can do.
        fixed = paper or any(given[name] is not None for name in ("layers", "encoding", "ansatz"))
        pieces = 4 if device else 1 if fixed or problem.unknown or not stages else MAX_PIECES
        pieces = require_integer("max_pieces", pick("max_pieces", pieces), 1, MAX_PIECES)
        if pieces > 1 and not stages:
            raise InputError(f"max_pieces is {pieces}, but only training in stages cuts the span.")
        if problem.unknown and (pieces > 1 or not stages):
            raise InputError(
                f"Fitting {', '.join(problem.unknown)} takes one piece that is trained in stages. "
                "Fit with the default method, then solve system.with_parameters(...) in any way."
            )

        # Stages get about two residuals for each weight, which leaves no room to overfit.
        per_stage = max(16, ansatz.num_weights // (8 * variables) + 1)
        points = min((4 if device else 15) * per_stage, MAX_POINTS) if stages else 50
        steps = (
            (150 if device else 50) if stages else 2000 if optimizer == "spsa" and exact else 200
        )
        recipe = cls(
            ansatz,
            optimizer,
            trainable,
            require_integer("steps", pick("steps", steps), 0, MAX_STEPS),
            require_integer("points", pick("points", points), 2, MAX_POINTS),
            stages,
            pieces,
            PAPER_TIME_STEP if paper and exact and optimizer in MEASURING else None,
            on_backend,
            seed,
            paper and not stages and _is_papers(problem),
            device and stages > 0,
        )
        require_memory(
            recipe.peak_bytes(problem),
            f"Training {ansatz.num_weights:,} weights on {ansatz.qubits} qubits at "
            f"{recipe.points:,} points",
            "Use fewer points, layers or qubits.",
        )
        return recipe

    def peak_bytes(self, problem: Problem) -> int:
        """About the most that training a circuit holds at once."""
        assert isinstance(self.ansatz, Ansatz)
        columns, variables = len(self.ansatz.template.parameters), problem.size
        times = self.points + len(problem.observed_times)
        states = times * 4 * 2**self.ansatz.qubits
        if self.optimizer != MARQUARDT:
            sets = 1 if self.optimizer in ("adam", "spsa") else 2 * self.ansatz.num_weights
            return 8 * (
                2 * states + 3 * times * columns + sets * (2 * columns + 4 * times * variables)
            )
        sums = self.stages * variables
        residuals = times * variables + sums
        # Two Jacobians, and the derivatives behind the newer; a Gram matrix, and two factors.
        matrices = 4 * columns * residuals + 3 * min(columns, residuals) ** 2
        return 8 * (matrices + 5 * states + 5 * residuals * sums)


def _is_papers(problem: Problem) -> bool:
    """Lorenz-63, from a state inside the paper's range. By name, since `clone` copies a System."""
    if (problem.system.name, problem.size) != ("lorenz63", 3):
        return False
    return bool((np.abs(problem.initial_state - PAPER_RANGE.centre) <= PAPER_RANGE.scale).all())


def _own_ansatz(
    given: dict[str, Any], problem: Problem, optimizer: str, on_backend: bool
) -> CircuitAnsatz:
    for name in ("layers", "encoding", "qubits"):
        if given[name] is not None:
            raise InputError(f"{name} shapes the built-in circuit. Leave it out with an ansatz.")
    ansatz = CircuitAnsatz(given["ansatz"], problem.t_max)
    if ansatz.qubits < problem.size:
        raise InputError(
            f"The ansatz has {ansatz.qubits} qubits, and each of the {problem.size} variables of "
            f"{problem.system.name} is read from one. Give it more."
        )
    if optimizer == "layer-wise":
        raise InputError("Your own ansatz has no layers to train in turn. Use another optimizer.")
    if (on_backend or optimizer == "parameter-shift") and not ansatz.is_shiftable:
        raise InputError(
            f"Here {optimizer} needs the shift rule, so each weight must be the whole angle of one "
            "gate, and t may only be multiplied by numbers. Change the ansatz, or train exactly."
        )
    return ansatz


def default_qubits(variables: int) -> int:
    if variables > MAX_QUBITS:
        raise InputError(
            f"The system has {variables} variables, and each takes a qubit. Use a system of "
            f"at most {MAX_QUBITS}."
        )
    return max(4, variables)


def _optimizer(name: object) -> str:
    spellings = {re.sub("-", "", known): known for known in OPTIMIZERS} | {"lm": MARQUARDT}
    if (known := spellings.get(re.sub("[-_ ]", "", str(name).lower()))) is None:
        raise unknown_name("optimizer", name, OPTIMIZERS)
    return known


def _require_trainable_on(backend: Backend, optimizer: str) -> None:
    if backend.spends:
        raise InputError(
            f"Training with {optimizer} sends a job at every step, and this back end spends QPU "
            "time. Train on noisy:DEVICE, then pass this back end to measure()."
        )
    if optimizer == "finite-difference" and backend.shots is not None:
        raise InputError(
            "A finite difference of 1e-4 is far smaller than shot noise. Use the optimizer "
            "parameter-shift or spsa on this back end."
        )
