"""The circuits behind a request, as templates with rows of parameters."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from qiskit import QuantumCircuit

from qkforecast.arrays import Floats, Ints
from qkforecast.backends.requests import Measurements, Overlaps, Request
from qkforecast.devices.calibration import Device
from qkforecast.devices.compiler import compile_batch
from qkforecast.devices.native import Role
from qkforecast.devices.steps import Part, measured_template


@dataclass(frozen=True, eq=False)
class Pub:
    """One measured template, and the entries of a request that it serves.

    Attributes:
        entries: Indices into `Overlaps.pairs()`, or the rows of `Measurements`.
        parts: The compiled halves, or the one whole circuit.
        part_rows: For each part, the row of its angles that each entry takes.
    """

    circuit: QuantumCircuit
    entries: Ints
    parts: tuple[Part, ...]
    part_rows: tuple[Ints, ...]

    @property
    def line(self) -> tuple[int, ...]:
        return self.parts[0].line

    def values(self, chosen: slice | Ints = slice(None)) -> Floats:
        """Parameter rows for `entries[chosen]`. Made on demand, as there are M² of them."""
        halves = zip(self.parts, self.part_rows, strict=True)
        return np.hstack([part.angles[rows[chosen]] for part, rows in halves])

    def bound(self, index: int = 0) -> QuantumCircuit:
        return self.circuit.assign_parameters(self.values(slice(index, index + 1))[0])


def build_pubs(request: Request, device: Device | None) -> list[Pub]:
    """Native circuits on the device's physical qubits, or logical ones without a device."""
    if isinstance(request, Overlaps):
        bra_rows, ket_rows = request.pairs()
        sides = [(request.kets, Role.KET, ket_rows), (request.left, Role.BRA, bra_rows)]
    else:
        sides = [(request.batch, Role.WHOLE, np.arange(len(request.batch)))]
    compiled = [compile_batch(batch, device, role, request.folds) for batch, role, _ in sides]
    width = device.num_qubits if device else sides[0][0].num_qubits
    pubs = []
    for parts in product(*compiled):
        positions = []
        for part, (batch, _, wanted) in zip(parts, sides, strict=True):
            position = np.full(len(batch), -1)
            position[part.rows] = np.arange(len(part.rows))
            positions.append(position[wanted])
        entries = np.flatnonzero(np.min(positions, axis=0) >= 0)
        if len(entries):
            part_rows = tuple(position[entries] for position in positions)
            pubs.append(Pub(measured_template(parts, width), entries, parts, part_rows))
    return pubs


def entry_count(request: Request) -> int:
    """How many circuits a request runs."""
    if isinstance(request, Measurements):
        return len(request.batch)
    if request.right is None and not request.diagonal:
        return len(request.left) * (len(request.left) + 1) // 2
    return int(np.prod(request.shape))
