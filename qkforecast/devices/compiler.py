"""From a batch of circuits to the steps that run: loaded, placed, native and scheduled."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.loaders.choose import load, nominal_template
from qkforecast.circuits.loaders.tree import load_exactly
from qkforecast.circuits.template import BASIS, CX, CircuitBatch, Template
from qkforecast.devices import format_1, routing
from qkforecast.devices.approximation import approximate
from qkforecast.devices.budget import Usage
from qkforecast.devices.calibration import Device
from qkforecast.devices.entanglers import ENTANGLERS
from qkforecast.devices.layout import (
    Line,
    NoLineError,
    best_line,
    chain,
    embedding,
    line_shape,
    regions,
)
from qkforecast.devices.native import NativeTemplate, Role, compile_native
from qkforecast.devices.routing import (
    Graph,
    Routed,
    as_written,
    needed_links,
    route,
    starting_places,
)
from qkforecast.devices.steps import Part, Step
from qkforecast.errors import InputError
from qkforecast.simulation.bases import basis_change

_PAIR = (Role.KET, Role.BRA)
# How many groups of qubits a circuit that needs swaps is routed on, and how many of them go on.
_REGIONS, _STARTS = 4, 3


class Shape(NamedTuple):
    """All of a batch that its qubits depend on: no window is part of it."""

    template: Template
    loader: Template | None

    @classmethod
    def of(cls, batch: CircuitBatch, device: Device) -> "Shape":
        if batch.amplitudes is None:
            return cls(batch.template, None)
        loader = nominal_template(batch.num_qubits, batch.loading, as_format_1=device.from_format_1)
        return cls(batch.template, loader)

    @property
    def key(self) -> tuple[str, str | None]:
        return self.template.cache_key, self.loader.digest if self.loader else None

    def stages(self, device: Device, line: Line) -> list[Routed]:
        own = _route(device, line, self.template, bool(self.template.blocks))
        return [own] if self.loader is None else [as_written(self.loader), own]


def line_for(device: Device, batch: CircuitBatch, *, pairs: bool) -> Line:
    """The qubits for this kind of circuit. They never depend on the windows in the batch."""
    template = batch.template
    if template.num_qubits < template.width == len(device.pinned or ()):
        device = _without_idle_pins(device, template.qubits)
    return _line(device, Shape.of(batch, device), _PAIR if pairs else (Role.WHOLE,))


def pair_usage(device: Device, batch: CircuitBatch, line: Line) -> Usage:
    """How hard a pair of this kind of circuit works `line`, whatever the windows."""
    return _usage(device, Shape.of(batch, device).stages(device, line), line, _PAIR)


def pair_steps(device: Device, shape: Shape) -> tuple[Line, list[tuple[Step, ...]]]:
    """The best qubits for a pair of this shape, and the steps of its halves."""
    line = _line(device, shape, _PAIR)
    return line, [
        _native(device, shape.stages(device, line), line, role, 1).steps for role in _PAIR
    ]


def _without_idle_pins(device: Device, used: Sequence[int]) -> Device:
    """A user may pin one qubit for each that they wrote, the idle ones included."""
    line = np.take(device.pinned or (), used).tolist()
    try:
        return device.pin(line)
    except InputError:
        raise NoLineError(
            f"Only the circuit's qubits {list(used)} take data, and their pins, {line}, are not a "
            f"line or a connected group. Pin exactly {len(used)}."
        ) from None


def routed(device: Device, line: Line, batch: CircuitBatch, template: Template) -> Routed:
    """One of the batch's templates on `line`. Blocks give it several, which must end alike."""
    return _route(device, line, template, bool(batch.template.blocks))


def _route(device: Device, line: Line, template: Template, back_home: bool) -> Routed:
    if not back_home and format_1.applies(device, template):
        return format_1.route_on_a_line(template)
    return route(template, _graph(device, line), back_home)


def readout_qubits(device: Device, batch: CircuitBatch, line: Line, *, pairs: bool) -> Line:
    """The physical qubit behind each bit of an outcome on `line`."""
    if pairs:
        return line
    return tuple(line[k] for k in routed(device, line, batch, batch.template).final_places)


def compile_tiles(
    batch: CircuitBatch,
    device: Device | None,
    lines: Sequence[Line],
    role: Role,
    folds: int = 1,
    *,
    in_bases: bool = False,
) -> list[list[Part]]:
    """For each line, one part per depth of circuit in the batch.

    Each window is compiled alone. Simplifying a pair would put the answer into the circuit.
    Without a device there is one list, of logical gates that load amplitudes exactly.
    `in_bases` ends the circuits in a change of basis, which merges into their last rotations.
    """
    if device is None:
        groups = approximate(batch)
        return [[_logical_part(rows, circuits, role, in_bases) for rows, circuits, _ in groups]]
    return _native_tiles(batch, device, tuple(lines), role, folds, in_bases)


def _size(tiles: list[list[Part]]) -> int:
    """Bytes, counting each part's angles as its own and as if it had those of three bases."""
    return sum(1000 + 3 * part.angles.nbytes for parts in tiles for part in parts)


@cached(
    LRUCache(2**26, getsizeof=_size),
    key=lambda batch, device, *rest: (batch.cache_key, device.digest, *rest),
)
def _native_tiles(
    batch: CircuitBatch,
    device: Device,
    lines: Sequence[Line],
    role: Role,
    folds: int,
    in_bases: bool,
) -> list[list[Part]]:
    """Kept, since every level of noise runs the same circuits."""
    tiles: list[list[Part]] = [[] for _ in lines]
    for rows, circuits, _ in approximate(batch):
        for chosen, loader, loader_angles in _loaders(circuits, device):
            by_shape: dict[object, Part] = {}
            for parts, line in zip(tiles, lines, strict=True):
                own = routed(device, line, batch, circuits.template)
                stages = [*loader, own]
                if (shape := _by_shape(device, stages, line)) not in by_shape:
                    angles = np.hstack([loader_angles, own.batch_angles(circuits[chosen])])
                    if in_bases:
                        stages, angles = _with_basis_change(stages, angles)
                    native = _native(device, stages, line, role, folds)
                    places = tuple(range(len(line))) if role is Role.BRA else own.final_places
                    part = Part(rows[chosen], native.steps, native.angles(angles), line, places)
                    by_shape[shape] = _by_basis(part) if in_bases else part
                parts.append(replace(by_shape[shape], line=line))
    return tiles


def _with_basis_change(stages: list[Routed], angles: Floats) -> tuple[list[Routed], Floats]:
    """Every row three times: with all qubits turned from X, from Y and from Z."""
    change, turns = basis_change(stages[0].template.num_qubits)
    tripled = np.hstack([np.tile(angles, (3, 1)), np.repeat(turns, len(angles), axis=0)])
    return [*stages, as_written(change)], tripled


def _by_basis(part: Part) -> Part:
    in_bases = part.angles.reshape(3, len(part.rows), -1)
    return replace(part, angles=in_bases[-1], in_bases=in_bases)


@cached(LRUCache(1), key=lambda batch, device: (batch.cache_key, device.from_format_1))
def _loaders(batch: CircuitBatch, device: Device) -> list[tuple[Ints, list[Routed], Floats]]:
    """The rows that share each loader, that loader if there is one, and its gates' angles.

    The latest are kept, for the second half of a pair.
    """
    if batch.amplitudes is None:
        return [(np.arange(len(batch)), [], np.empty((len(batch), 0)))]
    groups = load(batch.amplitudes, batch.loading, as_format_1=device.from_format_1)
    return [(rows, [as_written(own.template)], own.gate_angles()) for rows, own, _ in groups]


def clear_cache() -> None:
    """Forget every route, line and compiled template, as a benchmark of the first call must."""
    routing.clear_cache()
    _graph.cache_clear()
    _line.cache_clear()
    _usage.cache_clear()
    _loaders.cache_clear()
    _native.cache_clear()
    _native_tiles.cache_clear()


def _logical_part(rows: Ints, batch: CircuitBatch, role: Role, in_bases: bool) -> Part:
    loaded = [batch] if batch.amplitudes is None else [load_exactly(batch.amplitudes), batch]
    stages = [as_written(stage.template) for stage in loaded]
    angles = np.hstack([stage.gate_angles() for stage in loaded])
    if in_bases:
        stages, angles = _with_basis_change(stages, angles)
    gates = np.concatenate([stage.gates for stage in stages])
    if role is Role.BRA:
        gates, angles = gates[::-1], -angles[:, ::-1]
    rotations = gates[:, 0] < CX
    steps = [
        Step(BASIS[kind], (first,), column=column)
        if kind < CX
        else Step(BASIS[kind], (first, last))
        for (kind, first, last), column in zip(
            gates.tolist(), (np.cumsum(rotations) - 1).tolist(), strict=True
        )
    ]
    qubits = tuple(range(batch.num_qubits))
    part = Part(rows, tuple(steps), angles[:, rotations], qubits, qubits)
    return _by_basis(part) if in_bases else part


def _by_shape(
    device: Device, stages: Sequence[Routed], line: Line, *rest: object
) -> tuple[object, ...]:
    links = frozenset().union(*(stage.links for stage in stages))
    shape = line_shape(device, line, links)
    return device.digest, *(stage.digest for stage in stages), shape, *rest


@cached(LRUCache(1024), key=lambda device, line: (device.digest, line))
def _graph(device: Device, line: Line) -> Graph:
    return Graph(len(line), frozenset(device.links(line)), bool(device.rzz))


@cached(LRUCache(256), key=lambda device, shape, roles: (device.digest, shape.key, roles))
def _line(device: Device, shape: Shape, roles: tuple[Role, ...]) -> Line:
    size = shape.template.num_qubits
    if size > device.num_qubits:
        raise NoLineError(
            f"The circuit needs {size} qubits and {device.short_name} has {device.num_qubits}. "
            "Use a larger device or a shorter window."
        )
    if size > 1 and not device.couplers:
        raise NoLineError(
            f"The circuit needs {size} qubits, but {device.short_name} has none of the gates "
            f"{', '.join(ENTANGLERS)} to join them. Use a device with one of those."
        )
    if device.pinned is not None:
        return _checked_pins(device, device.pinned, shape)
    if not (starts := _starts(device, shape)):
        kind = "line" if shape.loader else "group"
        raise NoLineError(
            f"{device.short_name} has no usable {kind} of {size} qubits: only "
            f"{len(device.usable_edges)} of its {len(device.couplers)} edges work in its "
            "calibration. Use another device or fewer qubits."
        )
    return best_line(device, starts, lambda on: _usage(device, shape.stages(device, on), on, roles))


def _checked_pins(device: Device, pinned: Line, shape: Shape) -> Line:
    if len(pinned) != (size := shape.template.num_qubits):
        raise NoLineError(
            f"{len(pinned)} qubits are pinned, {list(pinned)}, but the circuit needs {size}. "
            f"Pin exactly {size}."
        )
    if shape.loader and (fault := device.line_fault(pinned)):
        raise NoLineError(
            f"Amplitudes are loaded on a line, and of the pinned qubits {list(pinned)}, {fault}. "
            "Pin a line, or pin none and let them be chosen."
        )
    return pinned


def _starts(device: Device, shape: Shape) -> list[Line]:
    """The arrangements worth trying: one that needs no swap, or else those with the fewest."""
    template, size = shape.template, shape.template.num_qubits
    if shape.loader or format_1.applies(device, template):
        return list(filter(None, [embedding(device, size, chain(size))]))
    needed, written = needed_links(template), as_written(template).links
    if exact := embedding(device, size, needed):
        return [exact]
    groups = list(islice(regions(device, size), _REGIONS))
    if not needed <= set(chain(size)):
        groups += filter(None, [embedding(device, size, chain(size))])
    found = []
    for group in groups:
        gates, places = starting_places(template, _graph(device, group), bool(template.blocks))
        found.append((gates, tuple(group[place] for place in places)))
    starts = [start for _, start in sorted(found)[:_STARTS]]
    # The circuit's own swaps may suit the chip better than any that are found.
    if written != needed and (own := embedding(device, size, written)):
        starts.append(own)
    return starts


@cached(LRUCache(1024), key=_by_shape)
def _usage(device: Device, stages: Sequence[Routed], line: Line, roles: tuple[Role, ...]) -> Usage:
    steps = [step for role in roles for step in _native(device, stages, line, role, 1).steps]
    return Usage.of(steps, len(line))


@cached(LRUCache(2**18, getsizeof=lambda native: len(native.steps) + 100), key=_by_shape)
def _native(
    device: Device, stages: Sequence[Routed], line: Line, role: Role, folds: int
) -> NativeTemplate:
    generic = np.random.default_rng(0)
    probe = [stage.generic_angles(generic, 3) for stage in stages]
    gates = np.concatenate([stage.gates for stage in stages])
    return compile_native(gates, np.hstack(probe), device, line, role, folds)
