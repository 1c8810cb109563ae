"""AeRot with one design rule broken at a time. Each is a real circuit, fit for any back end.

All take `AeRot`'s arguments and search its grid of scales. Amplitude encoding alone is
`AmplitudeMap`, and the qubit count follows the window's length.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from math import ceil

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkforecast.circuits.aerot import AeRot, Blocks, add_rotations, block_layer, time_blocks
from qkforecast.circuits.feature_map import window_rows
from qkforecast.circuits.template import CircuitBatch, Template
from qkforecast.errors import require_integer, require_positive


class RotationsOnly(AeRot):
    """The rotation layer on |0...0⟩: a product state, with nothing to load."""

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        return replace(super().encode(windows), amplitudes=None)


class Unnormalised(AeRot):
    """Angles x_j / (R √N), which keep the window's size. The amplitudes are still x / ‖x‖.

    A z-scored window has a length near √N, so one grid of scales suits this map and `AeRot`.
    """

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        rows = window_rows(windows)
        return replace(super().encode(rows), values=rows / (self.scale * np.sqrt(rows.shape[1])))


class _Reassigned(AeRot):
    """The same amplitudes, with other samples turning each qubit."""

    @abstractmethod
    def _blocks(self, qubits: int) -> Blocks: ...

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        batch = super().encode(windows)
        return replace(batch, template=block_layer(self._blocks(batch.num_qubits)))


class ReversedBits(_Reassigned):
    """The first block turns the least significant bit of the amplitude's index."""

    def _blocks(self, qubits: int) -> Blocks:
        return time_blocks(qubits)[::-1]


class Interleaved(_Reassigned):
    """Samples are dealt out in turn: block b of n holds samples b, b + n, b + 2n, ..."""

    def _blocks(self, qubits: int) -> Blocks:
        return tuple(tuple(range(block, 2**qubits, qubits)) for block in range(qubits))


class Shuffled(_Reassigned):
    """The blocks are cut from one random order of the samples, which `seed` draws."""

    def __init__(
        self,
        scale: float = 0.3,
        tolerance: float | None = None,
        loader_gates: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(scale, tolerance, loader_gates)
        self.seed = seed

    def _blocks(self, qubits: int) -> Blocks:
        rng = np.random.default_rng(require_integer("seed", self.seed, 0))
        order = rng.permutation(2**qubits).tolist()
        return tuple(tuple(order[sample] for sample in block) for block in time_blocks(qubits))


class Entangled(AeRot):
    """RZZ(θ) on each pair of neighbouring qubits, halfway through the rotations.

    A layer at the end would cancel out of the kernel. θ = 0 gives AeRot's kernel, and θ = π/2
    entangles most.
    """

    def __init__(
        self,
        scale: float = 0.3,
        tolerance: float | None = None,
        loader_gates: int | None = None,
        theta: float = np.pi / 2,
    ) -> None:
        super().__init__(scale, tolerance, loader_gates)
        self.theta = theta

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        batch = super().encode(windows)
        theta = require_positive("theta", self.theta, or_zero=True)
        return replace(batch, template=_entangled_layer(batch.num_qubits, theta))


@lru_cache(maxsize=64)
def _entangled_layer(qubits: int, theta: float) -> Template:
    circuit, angles = QuantumCircuit(qubits), ParameterVector("a", 2**qubits)
    blocks = time_blocks(qubits)
    half = ceil(len(blocks[0]) / 2)
    add_rotations(circuit, angles, blocks, slice(half))
    pairs = list(pairwise(range(qubits)))
    # The gates commute, and in this order they fit in two layers.
    for pair in pairs[::2] + pairs[1::2]:
        circuit.rzz(theta, *pair)
    add_rotations(circuit, angles, blocks, slice(half, None))
    return Template(circuit)
