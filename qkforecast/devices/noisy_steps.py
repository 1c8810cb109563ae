"""Compiled steps together with their noise, in the form that the channel simulator runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain

import numpy as np
from cachetools import LRUCache, cached
from cachetools.keys import hashkey
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.lowering import BASIS
from qkforecast.devices.crosstalk import Crosstalk, with_crosstalk
from qkforecast.devices.entanglers import ROTATIONS, rotation_frame
from qkforecast.devices.native import Role
from qkforecast.devices.noise import Noise, PauliError
from qkforecast.devices.steps import Part, Step, ideal_channel, standard_gate
from qkforecast.devices.suppression import as_executed
from qkforecast.devices.twirling import twirled
from qkforecast.simulation.channel_order import ONE_QUBIT, TWO_QUBIT, Z_ROTATION
from qkforecast.simulation.channels import (
    IDENTITIES,
    ChannelCircuit,
    sparse_factors,
    swapped,
    unitary_channel,
)

_Item = Step | Crosstalk | PauliError
# A channel on places in rising order, or with None the Z rotation by an instruction's column.
_Piece = tuple[tuple[int, ...], Floats | None]


@cached(
    LRUCache(2**19, getsizeof=lambda circuit: len(circuit.ops) + 1000),
    key=lambda part, noise, role=Role.WHOLE: hashkey(part.steps, part.line, noise.digest, role),
)
def channel_circuit(part: Part, noise: Noise, role: Role = Role.WHOLE) -> ChannelCircuit:
    noise.require_applicable(part.line)
    layout = _layout(tuple(_items(part, noise, role)))
    known = _known_pieces(part.line, noise.digest)
    tables: tuple[list[Floats], list[Floats]] = ([], [])
    ops = []
    for item in layout.distinct:
        if (pieces := known.get(item)) is None:
            pieces = known[item] = _pieces(item, part.line, noise)
        own = []
        for places, channel in pieces:
            if channel is None:
                own.append((Z_ROTATION, places[0], 0, 0))
            else:
                kind = ONE_QUBIT if len(places) == 1 else TWO_QUBIT
                own.append((kind, places[0], len(tables[kind]), places[-1]))
                tables[kind].append(channel)
        ops.append(tuple(own))
    singles, doubles = np.array(tables[ONE_QUBIT]), np.array(tables[TWO_QUBIT])
    table = _in_order(layout, tuple(ops))
    return ChannelCircuit(table, singles.reshape(-1, 4, 4), doubles.reshape(-1, 16, 16))


@dataclass(frozen=True, eq=False)
class _Layout:
    """Distinct instructions, the order in which they run, and the rotations' columns."""

    distinct: list[_Item]
    order: list[int]
    columns: list[int]


@lru_cache(maxsize=32)
def _layout(items: tuple[_Item, ...]) -> _Layout:
    """Kept with `_in_order`, since another level of noise mostly changes only the channels."""
    numbers: dict[_Item, int] = {}
    order, columns = [], []
    for item in items:
        # A rotation's ops are the same at any angle, but for the column.
        if isinstance(item, Step) and item.column is not None:
            columns.append(item.column)
            item = Step(item.name, item.places, item.params, 0, item.ticks)
        order.append(numbers.setdefault(item, len(numbers)))
    return _Layout(list(numbers), order, columns)


@lru_cache(maxsize=32)
def _in_order(layout: _Layout, ops: tuple[tuple[tuple[int, ...], ...], ...]) -> Ints:
    """The whole circuit's ops, from those of each distinct instruction."""
    flat = chain.from_iterable(op for number in layout.order for op in ops[number])
    table = np.fromiter(flat, np.int64).reshape(-1, 4)
    table[table[:, 0] == Z_ROTATION, 2] = layout.columns
    return table


def clear_cache() -> None:
    channel_circuit.cache_clear()
    _layout.cache_clear()
    _in_order.cache_clear()
    _known_pieces.cache_clear()


def readout_effects(line: Sequence[int], noise: Noise) -> Floats:
    """(places, 2, 4): the effects of reading 0 and reading 1."""
    up, down = np.array([noise.readout(qubit) for qubit in line]).T
    effects = np.zeros((len(line), 2, 4))
    zero = effects[:, 0]
    zero[:, 0], zero[:, 3] = (1 - up + down) / 2, (1 - up - down) / 2
    zero[:] = np.vecmat(zero, [noise.gate("measure", (qubit,)) for qubit in line])
    if noise.execution.twirling:
        zero[:, :3] = 0.5, 0, 0
    effects[:, 1] = (1, 0, 0, 0) - zero
    return effects


def _items(part: Part, noise: Noise, role: Role) -> Iterable[_Item]:
    steps = as_executed(part, noise, role)
    items: Sequence[Step | Crosstalk] = steps
    if noise.gathers_phase:
        order = with_crosstalk(steps, noise, part.line)
        items = [item if isinstance(item, Crosstalk) else steps[item] for item in order]
    return twirled(items, noise, part.line, role) if noise.execution.twirling else items


@lru_cache(maxsize=4)
def _known_pieces(line: Sequence[int], noise_digest: str) -> dict[_Item, list[_Piece]]:
    """Kept, since both halves of a pair and circuits of every depth share their instructions."""
    return {}


def _pieces(item: _Item, line: Sequence[int], noise: Noise) -> list[_Piece]:
    *before, last = (_sparse(item.places, channel) for channel in _channels(item, line, noise))
    return [*before[0], (item.places[-1:], None), *last] if before else last


def _sparse(places: tuple[int, ...], channel: Floats) -> list[_Piece]:
    pieces: list[tuple[tuple[int, ...], Floats]]
    if len(places) == 1:
        pieces = [(places, channel)]
    else:
        low, high = sorted(places)
        factors = sparse_factors(channel if places[0] == low else swapped(channel))
        pieces = list(zip([(low, high), (low,), (high,)], factors, strict=True))
    return [(on, own) for on, own in pieces if np.count_nonzero(own != IDENTITIES[len(own)])]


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
