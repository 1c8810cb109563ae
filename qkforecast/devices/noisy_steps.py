"""Compiled steps together with their noise, in the form that the channel simulator runs."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from cachetools import LRUCache, cached
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator

from qkforecast.arrays import Floats
from qkforecast.circuits.lowering import BASIS
from qkforecast.devices.crosstalk import Crosstalk, with_crosstalk
from qkforecast.devices.entanglers import ROTATIONS, rotation_frame
from qkforecast.devices.native import Role
from qkforecast.devices.noise import Noise, PauliError
from qkforecast.devices.steps import Part, Step, ideal_channel, standard_gate
from qkforecast.devices.suppression import as_executed
from qkforecast.devices.twirling import twirled
from qkforecast.simulation.channels import (
    ONE_QUBIT,
    TWO_QUBIT,
    Z_ROTATION,
    ChannelCircuit,
    sparse_factors,
    swapped,
    unitary_channel,
)

_Item = Step | Crosstalk | PauliError


@cached(
    LRUCache(2**19, getsizeof=lambda circuit: len(circuit.ops) + 1000),
    key=lambda part, noise, role=Role.WHOLE: (part.steps, part.line, noise.digest, role),
)
def channel_circuit(part: Part, noise: Noise, role: Role = Role.WHOLE) -> ChannelCircuit:
    noise.require_applicable(part.line)
    tables: tuple[list[Floats], list[Floats]] = ([], [])
    # For each instruction, the ops before and after its Z rotation by a column, if it has one.
    known: dict[_Item, list[list[tuple[int, ...]]]] = {}

    def entered(places: tuple[int, ...], channel: Floats) -> list[tuple[int, ...]]:
        if len(places) == 1:
            return tabled(places, channel)
        core, first, second = sparse_factors(channel)
        return tabled(places, core) + tabled(places[:1], first) + tabled(places[1:], second)

    def tabled(places: tuple[int, ...], channel: Floats) -> list[tuple[int, ...]]:
        if np.array_equal(channel, np.eye(len(channel))):
            return []
        kind = ONE_QUBIT if len(places) == 1 else TWO_QUBIT
        tables[kind].append(swapped(channel) if places[0] > places[-1] else channel)
        return [(kind, min(places), len(tables[kind]) - 1, max(places))]

    ops: list[tuple[int, ...]] = []
    for item in _items(part, noise, role):
        column = item.column if isinstance(item, Step) else None
        if isinstance(item, Step) and column is not None:
            item = item._replace(column=0)  # Its fixed channels are the same at any angle.
        if item not in known:
            known[item] = [entered(item.places, c) for c in _channels(item, part.line, noise)]
        if column is not None:
            ops += [*known[item][0], (Z_ROTATION, item.places[-1], column, 0)]
        ops += known[item][-1]
    return ChannelCircuit(
        np.array(ops, dtype=np.int64).reshape(-1, 4),
        np.array(tables[ONE_QUBIT]).reshape(-1, 4, 4),
        np.array(tables[TWO_QUBIT]).reshape(-1, 16, 16),
    )


def readout_effects(line: Sequence[int], noise: Noise) -> Floats:
    """(places, 2, 4): the effects of reading 0 and reading 1."""
    effects = []
    for qubit in line:
        up, down = noise.readout(qubit)
        zero = np.array([1 - up + down, 0, 0, 1 - up - down]) / 2 @ noise.gate("measure", (qubit,))
        if noise.execution.twirling:
            zero = np.array([0.5, 0, 0, zero[3]])
        effects.append([zero, [1, 0, 0, 0] - zero])
    return np.array(effects)


def _items(part: Part, noise: Noise, role: Role) -> Iterable[_Item]:
    steps = as_executed(part, noise, role)
    order = with_crosstalk(steps, noise, part.line) if noise.gathers_phase else range(len(steps))
    items = [item if isinstance(item, Crosstalk) else steps[item] for item in order]
    return twirled(items, noise, part.line, role) if noise.execution.twirling else items


def _channels(item: _Item, line: Sequence[int], noise: Noise) -> list[Floats]:
    """The channel of an instruction with its noise, or the two around its Z rotation."""
    if isinstance(item, Crosstalk):
        return [item.channel()]
    if isinstance(item, PauliError):
        return [np.diag(item.diagonal)]
    is_ideal = noise.execution.twirling  # Its errors are then items of their own.
    if item.column is None:
        return [
            ideal_channel(item.name, item.params) if is_ideal else noise.step_channel(item, line)
        ]
    before = _onto_z(item.name)
    if is_ideal:
        return [before, before.T]
    return [before, noise.gate(item.name, tuple(line[place] for place in item.places)) @ before.T]


@cache
def _onto_z(name: str) -> Floats:
    """The channel after which a rotation by any angle is a Z rotation of its last qubit."""
    if name not in ROTATIONS:
        return ideal_channel("h") if name == "rx" else np.eye(4)
    circuit = QuantumCircuit(2)
    for side, axis, angle in rotation_frame(name)[1]:
        circuit.append(standard_gate(BASIS[axis], [angle]), [side])
    circuit.cx(0, 1)
    return unitary_channel(Operator(circuit).data)
