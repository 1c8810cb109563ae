"""The two questions that models ask of a back end, and the form of the answer."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import NDArray

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.template import CircuitBatch
from qkforecast.errors import InputError, require_integer
from qkforecast.hashing import digest
from qkforecast.memory import require_memory
from qkforecast.simulation.bases import AXES
from qkforecast.simulation.ideal import ideal_fidelities

MAX_ENTRIES = 20_000**2
# The frequencies, and what is made of them while they are read.
_TABLE_COPIES = 2


@dataclass(frozen=True, eq=False)
class Estimate:
    """Raw frequencies, and the shots behind each. Without shots they are probabilities.

    Attributes:
        shots: The samples behind each value, those of all pooled tiles together.
        readout: (qubits, 2) chances that each bit was misread, given 0 and given 1, if known.
            With bases, (settings, qubits, 2).
        usable: With bases, a (settings,) mask without those of a tile gone bad. None is all.
        truncation: A bound on what the simulator's own truncation has moved any probability.
    """

    value: Floats
    shots: int | None = None
    readout: Floats | None = None
    usable: NDArray[np.bool_] | None = None
    truncation: float = 0.0

    @cached_property
    def stderr(self) -> Floats:
        if self.shots is None:
            return np.zeros_like(self.value)
        return np.sqrt(self.value * (1 - self.value) / self.shots)


@dataclass(frozen=True, eq=False)
class Overlaps:
    """Entry [i, j] runs U(right[j]), a barrier and U(left[i])†, then measures every qubit.

    The answer has the shape (outcomes, *shape).

    Attributes:
        right: None pairs `left` with itself. Only i <= j runs then, and [j, i] repeats [i, j].
        diagonal: Run only i == j.
        folds: An odd number of copies of each two-qubit gate, to amplify its noise.
        outcomes: The bit strings to count, as integers. The frequency of 0 is the fidelity.
    """

    left: CircuitBatch
    right: CircuitBatch | None = None
    diagonal: bool = False
    folds: int = 1
    outcomes: tuple[int, ...] = (0,)

    def __post_init__(self) -> None:
        _require_odd(self.folds)
        if self.right is not None and self.right.num_qubits != self.left.num_qubits:
            raise InputError(
                f"One set of windows takes {self.left.num_qubits} qubits and the other "
                f"{self.right.num_qubits}. Give both the same length."
            )
        if prod(self.shape) > (most := MAX_ENTRIES // len(self.outcomes)):
            reason = " with readout correction" if len(self.outcomes) > 1 else ""
            raise InputError(
                f"A kernel matrix of shape {self.shape} is past the limit of {most:,} "
                f"entries{reason}. Use fewer windows, or landmarks."
            )

    @property
    def batch(self) -> CircuitBatch:
        """Circuits of the kind that run, for questions that do not depend on the rows."""
        return self.left

    @property
    def kets(self) -> CircuitBatch:
        """The circuits that run first."""
        return self.left if self.right is None else self.right

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.left),) if self.diagonal else (len(self.left), len(self.kets))

    @cached_property
    def digest(self) -> str:
        """Names the circuits. Counting other outcomes of the same shots is the same work."""
        right = None if self.right is None else self.right.digest
        return digest("overlaps", self.left.digest, right, self.diagonal, self.folds)

    def floor(self) -> Floats | float:
        """What the fidelities tend to as the noise of two-qubit gates grows.

        That is 2**-qubits, except that a qubit without any such gate keeps its own overlap.
        """
        bras, kets = self.left.lone_part, self.kets.lone_part
        if bras is None or kets is None:
            return 0.5**self.left.num_qubits
        own = ideal_fidelities(bras, kets, diagonal=self.diagonal).value
        return own * 0.5 ** (self.left.num_qubits - bras.num_qubits)

    @property
    def own_floor(self) -> float:
        """The `floor` of any window against itself."""
        lone = None if self.left.amplitudes is not None else self.left.template.lone_part
        return 0.5 ** (self.left.num_qubits - (lone.num_qubits if lone else 0))

    def row_count(self, tiles: int = 1) -> int:
        """How many rows of parameters run. Each pair runs on all tiles at once."""
        if self.right is None and not self.diagonal:
            return len(self.left) * (len(self.left) + 1) // 2
        return prod(self.shape)

    def pairs(self) -> tuple[Ints, Ints]:
        """The i and j of every circuit that runs."""
        if self.diagonal:
            return np.arange(len(self.left)), np.arange(len(self.left))
        if self.right is None:
            rows, columns = np.triu_indices(len(self.left))
        else:
            rows, columns = np.indices(self.shape).reshape(2, -1)
        return rows, columns

    def arrange(self, per_pair: Floats) -> Floats:
        """The answer, from (outcomes, pairs) values in the order of `pairs`."""
        if self.diagonal or self.right is not None:
            return per_pair.reshape(-1, *self.shape)
        rows, columns = self.pairs()
        matrix = np.empty((len(per_pair), *self.shape))
        matrix[:, rows, columns] = matrix[:, columns, rows] = per_pair
        return matrix


@dataclass(frozen=True, eq=False)
class Measurements:
    """Run each circuit and measure every qubit. The answer has the shape (rows, 2**qubits).

    Attributes:
        folds: An odd number of copies of each two-qubit gate, to amplify its noise.
        bases: Pauli settings such as "XZYZ", whose character k is logical qubit k. Each circuit is
            measured in each, and the answer has the shape (rows, settings, 2**qubits). A bit of 0
            is the eigenvalue +1. On T tiles, setting k runs on tile k mod T, and may be a repeat.
        marginals: Answer for each qubit alone, with the shape (rows, settings, qubits, 2). The
            same circuits run, and no table of all bit strings is made. It needs `bases`.
    """

    batch: CircuitBatch
    folds: int = 1
    bases: tuple[str, ...] = ()
    marginals: bool = False

    def __post_init__(self) -> None:
        _require_odd(self.folds)
        size = self.batch.num_qubits
        for setting in self.bases:
            if not isinstance(setting, str) or len(setting) != size or set(setting) - set(AXES):
                raise InputError(
                    f"A setting in bases is {setting!r}; give one of X, Y and Z for each of the "
                    f"{size} qubits, as in bases=({'Z' * size!r},)."
                )
        if self.marginals and not self.bases:
            raise InputError(f"marginals needs settings. Give bases, as in ({'Z' * size!r},).")
        settings = len(self.bases) or 1
        entries = len(self.batch) * settings * (2 * size if self.marginals else 2**size)
        remedy = (
            "Use fewer of them." if self.marginals else "Use fewer of them, or ask for marginals."
        )
        circuits = f"{len(self.batch):,} circuits of {size} qubits in {settings:,} settings"
        if entries > MAX_ENTRIES:
            raise InputError(
                f"{circuits} have more frequencies than the limit of {MAX_ENTRIES:,}. {remedy}"
            )
        require_memory(8 * entries * _TABLE_COPIES, f"The frequencies of {circuits}", remedy)

    @cached_property
    def digest(self) -> str:
        """Names the circuits. Their marginals are the same work."""
        return digest("measurements", self.batch.digest, self.folds, *self.bases)

    @cached_property
    def axes(self) -> Ints:
        """(settings, qubits): the bases, with 0 for X, 1 for Y and 2 for Z."""
        return np.array([[AXES.index(letter) for letter in setting] for setting in self.bases])

    def rounds(self, tiles: int) -> int:
        """The rows of parameters that one circuit takes."""
        return max(1, -(-len(self.bases) // tiles))

    def row_count(self, tiles: int = 1) -> int:
        """How many rows of parameters run: each circuit's rounds, one circuit after another."""
        return len(self.batch) * self.rounds(tiles)

    def tile_axes(self, tiles: int) -> Ints:
        """(rounds, tiles, qubits) settings. Tiles left over in the last round start again."""
        return np.resize(self.axes, (self.rounds(tiles), tiles, self.batch.num_qubits))


Request = Overlaps | Measurements


def for_settings(request: Measurements, per_tile: np.ndarray) -> np.ndarray:
    """For each of the request's settings, the entry of the tile that measures it."""
    return per_tile[np.arange(len(request.bases)) % len(per_tile)]


def _require_odd(folds: int) -> None:
    if require_integer("folds", folds, 1) % 2 == 0:
        raise InputError(f"folds is {folds}; only an odd number of copies leaves a gate unchanged.")
