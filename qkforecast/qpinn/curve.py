"""What a QPINN is once its numbers are fixed: a circuit for every time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.template import CircuitBatch
from qkforecast.circuits.time_ansatz import Ansatz
from qkforecast.progress import track_blocks
from qkforecast.qpinn.classical import Classical
from qkforecast.qpinn.problem import OutputRange
from qkforecast.simulation.derivatives import Simulation, z_diagonals

_ARRAYS = ("weights", "frequencies", "centre", "scale")
_ROWS_AT_ONCE = 512

# What maps a piece's clock to its outputs: a circuit, or a rival that is trained in its place.
Family: TypeAlias = Ansatz | Classical


class Run(Protocol):
    """Outputs and their rates at some times, with derivatives as `Simulation` gives them."""

    values: Floats
    rates: Floats

    def pull_back(self, on_values: Floats, on_rates: Floats) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True, eq=False)
class Piece:
    """One set of weights, which serves from `start` to `end`. Its clock starts at `start`.

    Attributes:
        parameters: The fitted values of the equation's unknown parameters.
    """

    ansatz: Family
    start: float
    end: float
    weights: Floats
    frequencies: Floats
    centre: Floats
    scale: Floats
    parameters: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def untrained(
        cls, ansatz: Family, output_range: OutputRange, start: float, end: float, seed: int
    ) -> Self:
        numbers = ansatz.random_weights(seed), ansatz.frequencies(end - start)
        return cls(ansatz, start, end, *numbers, *output_range)

    @classmethod
    def from_dict(cls, ansatz: Family, values: dict[str, Any]) -> Self:
        arrays = {name: np.array(values[name]) for name in _ARRAYS}
        fitted = values.get("parameters", {})
        return cls(ansatz, values["start"], values["end"], **arrays, parameters=fitted)

    def to_dict(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in _ARRAYS}
        return {"start": self.start, "end": self.end, **arrays, "parameters": dict(self.parameters)}

    @property
    def circuit(self) -> Ansatz:
        assert isinstance(self.ansatz, Ansatz)
        return self.ansatz

    @property
    def diagonals(self) -> Floats:
        return z_diagonals(self.circuit.qubits, len(self.scale))

    @property
    def velocity(self) -> Floats:
        """How fast each of the template's parameters changes with time."""
        return np.concatenate([self.frequencies, np.zeros_like(self.weights)])

    @property
    def last_state(self) -> Floats:
        return self.states(np.array([self.end]))[0]

    def simulate(self, times: Floats, *, with_rates: bool = True) -> Run:
        """⟨Z⟩ and its time derivative."""
        if isinstance(self.ansatz, Classical):
            return self.ansatz.run(times - self.start, self.weights, self.frequencies[0])
        at_start = np.concatenate([np.zeros_like(self.frequencies), self.weights])
        batch = CircuitBatch(self.ansatz.template, at_start[np.newaxis])
        clock = times - self.start
        return Simulation(batch, self.diagonals, self.velocity, clock, with_rates=with_rates)

    def states(self, times: Floats) -> Floats:
        values = np.empty((len(times), len(self.scale)))
        for rows in track_blocks(len(times), _ROWS_AT_ONCE, "Simulating times"):
            values[rows] = self.simulate(times[rows], with_rates=False).values
        return self.centre + self.scale * values


class Curve:
    """Pieces that follow one another in time. They share one template."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = tuple(pieces)
        self.end = pieces[-1].end

    @property
    def diagonals(self) -> Floats:
        return self.pieces[0].diagonals

    def batch(self, times: Floats) -> CircuitBatch:
        starts, weights, frequencies = self._each(times, "start", "weights", "frequencies")
        return self.pieces[0].circuit.batch(times - starts, weights, frequencies)

    def output_range(self, times: Floats) -> OutputRange:
        """The (times, variables) centres and scales that apply at these times."""
        return OutputRange(*self._each(times, "centre", "scale"))

    def states(self, times: Floats) -> Floats:
        states, owners = np.empty((len(times), len(self.pieces[0].scale))), self._owners(times)
        for index, piece in enumerate(self.pieces):
            owned = owners == index
            states[owned] = piece.states(times[owned])
        return states

    def _owners(self, times: Floats) -> Ints:
        return np.searchsorted([piece.end for piece in self.pieces[:-1]], times)

    def _each(self, times: Floats, *names: str) -> list[Floats]:
        owners = self._owners(times)
        return [np.array([getattr(p, name) for p in self.pieces])[owners] for name in names]
