"""Training a circuit's weights by kernel-target alignment, on exact states."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import approx_fprime, minimize

from qkforecast.arrays import Complexes, Floats, finite_array
from qkforecast.circuits.circuit_map import CircuitMap
from qkforecast.circuits.feature_map import channel_windows
from qkforecast.data.placement import spread
from qkforecast.errors import DomainError, InputError, require_integer
from qkforecast.kernels.fidelity import FidelityKernel
from qkforecast.kernels.projected import ProjectedKernel
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.tunable import with_params
from qkforecast.memory import require_memory
from qkforecast.progress import Stage
from qkforecast.simulation.bases import state_bloch_vectors
from qkforecast.simulation.derivatives import Simulation

STEPS = 40
MAX_TRAINED_QUBITS = 14
TRAINING_WINDOWS = 200
# With many channels training takes fewer windows, so that a step's cost stays bounded.
_TRAINING_STATES, _FEWEST_WINDOWS = 1_000, 40
# The states with their rates, their images, and the seeds of the sweep back.
_STATE_COPIES = 8
WEIGHTS = "feature_map__weights"

Kernel = TypeVar("Kernel", bound=QuantumKernel)
# A matrix K, and what turns a symmetric S into each Aψ with ⟨S, dK⟩ = Σ d⟨ψ|A|ψ⟩.
_Compared = tuple[Floats, Callable[[Floats], Complexes]]


def train_kernel(kernel: Kernel, X: ArrayLike, y: ArrayLike, *, steps: int = STEPS) -> Kernel:
    """A copy of `kernel` whose weights maximise its centred alignment with the targets.

    Training is simulated exactly, whatever the kernel's back end, and keeps the scale.

    Args:
        kernel: A quantum kernel on a `CircuitMap` with `inputs`. Its weights are the start.
        X: Training windows, (windows, samples) or (windows, channels, samples). The channels
            share the weights, and the mean of their matrices is aligned.
        y: A number or an array of them for each window. Give two classes as −1 and 1.
        steps: The most iterations of L-BFGS.
    """
    weights = Alignment(kernel, X, y).ascent(require_integer("steps", steps, 1))[-1]
    return with_params(kernel, {WEIGHTS: weights})


class Alignment:
    """⟨HKH, HYYᵀH⟩ over their norms as a function of the weights, where H centres.

    Without H, a kernel near 1 everywhere would be judged by its constant part alone.
    """

    def __init__(self, kernel: QuantumKernel, X: ArrayLike, y: ArrayLike) -> None:
        if not isinstance(kernel, QuantumKernel) or not kernel.training_parameters:
            raise InputError(
                f"{kernel!r} has no weights to train. Give a quantum kernel on "
                "CircuitMap(circuit, inputs=...), whose other parameters are its weights."
            )
        windows, targets = channel_windows(X), finite_array("y", y)
        if targets.shape[:1] != (len(windows),):
            raise InputError(
                f"y has shape {targets.shape}, but X has {len(windows)} windows. Give a target "
                "for each."
            )
        most = np.clip(_TRAINING_STATES // windows.shape[1], _FEWEST_WINDOWS, TRAINING_WINDOWS)
        rows = spread(np.arange(len(windows)), int(most))
        self._channels = list(windows[rows].transpose(1, 0, 2))
        targets = targets[rows].reshape(len(rows), -1)
        targets = targets - targets[0]  # so that a constant becomes exactly 0
        targets = (targets - targets.mean(axis=0)) / (np.abs(targets).max(initial=0) or 1.0)
        self._ideal = targets @ targets.T
        self._ideal /= np.linalg.norm(self._ideal) or 1.0

        self._kernel = with_params(kernel, {"backend": "exact"})
        self._map: CircuitMap = self._kernel.circuit_map
        self.start = self._map.weight_values()
        batch = self._map.encode(self._channels[0][:1])
        require_trainable(batch.num_qubits)
        self._columns = self._map.weight_columns()
        is_plain = not batch.template.blocks and self._columns.min() >= 0
        self._compare = _COMPARISONS.get(type(kernel)) if is_plain else None
        if self._compare is not None:
            require_memory(
                (16 * _STATE_COPIES * len(rows) * len(self._channels)) << batch.num_qubits,
                f"Training {batch.num_qubits} qubits on {len(self._channels):,} channel(s)",
                "Use fewer qubits or channels, or give the weights.",
            )

    def ascent(self, steps: int = STEPS) -> list[list[float]]:
        """The weights after each step, or the start alone if no step gains."""

        path: list[Floats] = []
        # A step usually takes one evaluation, so those tell the time before any step is done.
        stage = Stage("Training the weights", steps + 1, counts=False)

        def loss(weights: Floats) -> tuple[float, Floats]:
            try:
                value, gradient = self.with_gradient(weights)
            except DomainError:
                if np.array_equal(weights, self.start):
                    raise
                # Worse than any alignment, so that the line search steps back.
                return 1.0, np.zeros_like(weights)
            stage.reach(stage.done + 1, stage.done + 1 + steps - len(path))
            return -value, -np.nan_to_num(gradient, posinf=0.0, neginf=0.0)

        with stage:
            options = {"maxiter": steps}
            minimize(
                loss, self.start, jac=True, method="L-BFGS-B", callback=path.append, options=options
            )
        # Rounded, so that a stored weight is short and is the very one that ran.
        return np.round(path or [self.start], 6).tolist()

    def value(self, weights: Floats) -> float:
        self._map.weights = weights
        return self._aligned([self._kernel(windows) for windows in self._channels])[0]

    def with_gradient(self, weights: Floats) -> tuple[float, Floats]:
        """By one adjoint sweep, or by differences for a matrix gate or a kernel of the user's."""
        if self._compare is None:
            return self._by_differences(weights)
        self._map.weights = weights
        batch = self._map.encode(np.concatenate(self._channels))
        simulation = Simulation(batch, np.empty((0, 2**batch.num_qubits)))
        states = np.split(simulation.states(), len(self._channels))
        compared = [self._compare(self._kernel, one) for one in states]
        value, slopes = self._aligned([matrix for matrix, _ in compared])
        images = np.concatenate([pull_back(slopes) for _, pull_back in compared])
        del states, compared  # The sweep needs their room.
        return value, simulation.pull_back_states(images).sum(axis=0)[self._columns]

    def _by_differences(self, weights: Floats) -> tuple[float, Floats]:
        with Stage("Varying each weight", len(weights) + 2) as stage:

            def value(at: Floats) -> float:
                with stage.part():
                    return self.value(at)

            return value(weights), approx_fprime(weights, value)

    def _aligned(self, matrices: list[Floats]) -> tuple[float, Floats]:
        """The alignment of their sum, and its derivative by each entry."""
        centred = np.sum(matrices, axis=0)
        centred -= centred.mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        if (norm := np.linalg.norm(centred)) < 1e-12:  # The data do not move the states.
            return 0.0, np.zeros_like(centred)
        value = float(np.vdot(centred, self._ideal) / norm)
        return value, (self._ideal - value / norm * centred) / norm


def require_trainable(qubits: int) -> None:
    if qubits > MAX_TRAINED_QUBITS:
        raise InputError(
            f"The circuit has weights and {qubits} qubits; training takes at most "
            f"{MAX_TRAINED_QUBITS}. Give their values, as in CircuitMap(circuit, inputs=..., "
            "weights=[...]), or use fewer qubits."
        )


def _fidelities(kernel: FidelityKernel, states: Complexes) -> _Compared:
    overlaps, power = states @ states.conj().T, kernel.checked_exponent(kernel.power or 1)
    matrix = overlaps.real**2 + overlaps.imag**2
    factor = 2.0 if power == 1 else 2 * power * matrix ** (power - 1)
    return matrix**power, lambda slopes: (factor * slopes * overlaps) @ states


def _projections(kernel: ProjectedKernel, states: Complexes) -> _Compared:
    means = state_bloch_vectors(states).reshape(len(states), -1)
    matrix = kernel.compare(means)

    def pull_back(slopes: Floats) -> Complexes:
        pulls = 4 * kernel.gamma * slopes * matrix
        by_means = pulls @ means - pulls.sum(axis=1, keepdims=True) * means
        images = np.zeros_like(states)
        # Each qubit adds (xX + yY + zZ)ψ.
        for qubit, (x, y, z) in enumerate(by_means.T.reshape(-1, 3, len(states), 1, 1)):
            own, out = (one.reshape(len(states), -1, 2, 2**qubit) for one in (states, images))
            out[:, :, 0] += z * own[:, :, 0] + (x - 1j * y) * own[:, :, 1]
            out[:, :, 1] += (x + 1j * y) * own[:, :, 0] - z * own[:, :, 1]
        return images

    return matrix, pull_back


_COMPARISONS: dict[type, Callable[..., _Compared]] = {
    FidelityKernel: _fidelities,
    ProjectedKernel: _projections,
}
