"""Compiled circuits as plain lists of instructions, whose angles come one row per window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Gate, ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping

from qkforecast.arrays import Floats, Ints

_GATES = get_standard_gate_name_mapping()


class Step(NamedTuple):
    """One instruction, on places along the line. A `column` supplies its last parameter."""

    name: str
    places: tuple[int, ...]
    params: tuple[float, ...] = ()
    column: int | None = None
    ticks: int = 0


@dataclass(frozen=True, eq=False)
class Part:
    """The rows of a batch that share one compiled circuit.

    Attributes:
        rows: Their indices in the batch.
        angles: (rows, columns) values for the steps that have a column.
        line: The physical qubit at each place.
        readout_places: The place of each logical qubit once the steps have run.
    """

    rows: Ints
    steps: tuple[Step, ...]
    angles: Floats
    line: tuple[int, ...]
    readout_places: tuple[int, ...]


def standard_gate(name: str, params: Sequence[object]) -> Gate:
    return _GATES[name].base_class(*params)


def measured_template(parts: Sequence[Part], width: int) -> QuantumCircuit:
    """The parts in turn, a barrier after each, then a measurement into the register `meas`.

    The parameters are the parts' columns side by side. Bit k is always logical qubit k.
    """
    last = parts[-1]
    circuit = QuantumCircuit(QuantumRegister(width, "q"), ClassicalRegister(len(last.line), "meas"))
    parameters = list(ParameterVector("θ", sum(part.angles.shape[1] for part in parts)))
    for part in parts:
        for step in part.steps:
            qubits = [part.line[place] for place in step.places]
            if step.name == "delay":
                circuit.delay(step.ticks, qubits[0], unit="dt")
            else:
                free = [] if step.column is None else [parameters[step.column]]
                circuit.append(standard_gate(step.name, [*step.params, *free]), qubits, copy=False)
        parameters = parameters[part.angles.shape[1] :]
        circuit.barrier(part.line)
    circuit.measure([last.line[place] for place in last.readout_places], circuit.clbits)
    return circuit


def timed(steps: Sequence[Step], size: int) -> tuple[list[int], int]:
    """Each step's earliest start on a line of `size` qubits, and the end of the last."""
    clocks = [0] * size
    starts = []
    for step in steps:
        start = max(clocks[place] for place in step.places)
        starts.append(start)
        for place in step.places:
            clocks[place] = start + step.ticks
    return starts, max(clocks)


def with_delays(steps: Sequence[Step], size: int, shortest: int, *, late: bool) -> list[Step]:
    """The steps as early or as late as they can run, with every wait written as a delay."""
    order = steps[::-1] if late else steps
    starts, end = timed(order, size)
    clocks = [0] * size
    padded = []

    def wait(place: int, until: int) -> None:
        if until - clocks[place] >= max(shortest, 1):
            padded.append(Step("delay", (place,), ticks=until - clocks[place]))

    for step, start in zip(order, starts, strict=True):
        for place in step.places:
            wait(place, start)
            clocks[place] = start + step.ticks
        padded.append(step)
    for place in range(size):
        wait(place, end)
    return padded[::-1] if late else padded
