"""How large a circuit's gradients are, and how many directions they span."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.diagnostics.capacity.subject import Circuit, Subject
from qkforecast.errors import InputError, require_integer
from qkforecast.memory import require_memory
from qkforecast.progress import track, track_blocks
from qkforecast.simulation.derivatives import jacobian

DEAD_VARIANCE = 1e-28
RANK_THRESHOLD = 1e-6
_ROWS_AT_ONCE = 256


def haar_variance(qubits: int) -> float:
    """The gradient variance of (1 − ⟨Z⟩)/2 for a rotation between two Haar-random circuits."""
    d = 2**qubits
    return d**2 / (8 * (d + 1) * (d**2 - 1))


@dataclass(frozen=True, eq=False)
class GradientVariance:
    """The variance over random weights of ∂C/∂θ, with C = (1 − ⟨Z₀⟩)/2 at a fixed time.

    Attributes:
        cells: (times, weights). A cell is dead where the gradient is zero for every draw.
    """

    cells: Floats

    @property
    def dead_fraction(self) -> float:
        return float((self.cells < DEAD_VARIANCE).mean())

    @property
    def live(self) -> float:
        live = self.cells[self.cells >= DEAD_VARIANCE]
        return float(live.mean()) if live.size else 0.0

    @property
    def pooled(self) -> float:
        return float(self.cells.mean())


def gradient_variance(circuit: Circuit, *, seeds: int = 100, times: int = 24) -> GradientVariance:
    subject = Subject.of(circuit)
    grid, count = subject.times(times), require_integer("seeds", seeds, 2)
    _require_room(subject, len(grid), 8)
    total, squares = np.zeros((2, len(grid), subject.num_weights))
    for some in track_blocks(count, _ROWS_AT_ONCE // len(grid), "Draws for the variance"):
        batch = subject.batch(range(count)[some], grid)
        slopes = jacobian(batch, subject.diagonals[:1] / -2)[:, 0, subject.is_weight]
        slopes = slopes.reshape(-1, *total.shape)
        total += slopes.sum(axis=0)
        squares += (slopes**2).sum(axis=0)
    return GradientVariance(np.maximum(squares / count - (total / count) ** 2, 0.0))


@dataclass(frozen=True, eq=False)
class JacobianRank:
    """The singular values, for each seed, of the outputs at all times against the weights."""

    singular_values: Floats

    @property
    def ranks(self) -> Floats:
        # The floor keeps rounding errors from counting where every derivative is zero.
        least = np.maximum(RANK_THRESHOLD * self.singular_values[:, :1], 1e-12)
        return (self.singular_values > least).sum(axis=1)

    @property
    def rank(self) -> float:
        return float(self.ranks.mean())

    @property
    def participation_ratio(self) -> float:
        """(Σs²)² / Σs⁴: how many directions carry weight."""
        if not self.ranks.all():
            return 0.0
        squares = self.singular_values**2
        return float((squares.sum(axis=1) ** 2 / (squares**2).sum(axis=1)).mean())


def jacobian_rank(circuit: Circuit, *, seeds: int = 6, times: int = 50) -> JacobianRank:
    subject = Subject.of(circuit)
    grid, values = subject.times(times), []
    _require_room(subject, len(grid), 1 + 4 * subject.outputs)
    for seed in track(range(require_integer("seeds", seeds, 1)), "Draws for the rank"):
        slopes = jacobian(subject.batch([seed], grid), subject.diagonals)
        stacked = slopes[:, :, subject.is_weight].reshape(-1, subject.num_weights)
        values.append(np.linalg.svd(stacked, compute_uv=False))
    return JacobianRank(np.array(values))


@dataclass(frozen=True)
class VarianceDecay:
    """Live gradient variance against the number of qubits."""

    qubits: list[int]
    live_variance: list[float]

    @property
    def factor_per_qubit(self) -> float:
        """The fitted ratio between neighbouring sizes. Haar-random circuits approach 1/2."""
        logs = np.log(np.maximum(self.live_variance, DEAD_VARIANCE))
        return float(np.exp(np.polyfit(self.qubits, logs, 1)[0]))

    @property
    def vanishes(self) -> bool:
        """Whether the variance falls nearly as fast as on a barren plateau."""
        return self.factor_per_qubit < 0.7


def variance_by_qubits(
    family: Callable[[int], Circuit],
    qubits: Iterable[int] = (2, 4, 6, 8, 10),
    *,
    seeds: int = 50,
    times: int = 4,
) -> VarianceDecay:
    """`gradient_variance` of `family(n)` for each n. A plateau is a statement about this trend."""
    counts = sorted(set(qubits))
    if len(counts) < 2:
        raise InputError(f"qubits is {counts}; a trend needs at least two sizes.")
    subjects, found = [Subject.of(family(count)) for count in counts], []
    costs = [len(subject.template.gates) * 2**subject.qubits for subject in subjects]
    for subject in track(subjects, "Widths", costs):
        found.append(gradient_variance(subject, seeds=seeds, times=times).live)
    return VarianceDecay(counts, found)


def _require_room(subject: Subject, times: int, tables: int) -> None:
    """For so many tables with a row for each time and a column for each weight."""
    what = f"The derivatives by {subject.num_weights:,} weights at {times:,} times"
    require_memory(8 * tables * times * subject.num_weights, what, "Use fewer of either.")
