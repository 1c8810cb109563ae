"""From a batch of circuits to the steps that run: loaded, placed, native and scheduled."""

from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache, cached

from qkforecast.arrays import Ints
from qkforecast.circuits.loaders.choose import load, nominal_template
from qkforecast.circuits.loaders.tree import load_exactly
from qkforecast.circuits.template import BASIS, CX, CircuitBatch, Template
from qkforecast.devices.calibration import Device
from qkforecast.devices.layout import Line, choose_line
from qkforecast.devices.native import NativeTemplate, Role, compile_native
from qkforecast.devices.routing import route
from qkforecast.devices.steps import Part, Step

_PAIR = (Role.KET, Role.BRA)


def line_for(device: Device, batch: CircuitBatch, *, pairs: bool) -> Line:
    """The qubits for this kind of circuit. They never depend on the windows in the batch."""
    stages = [route(batch.template).template]
    if batch.amplitudes is not None:
        stages.insert(0, nominal_template(batch.num_qubits, batch.loading))
    return _line(device, stages, _PAIR if pairs else (Role.WHOLE,))


def readout_qubits(device: Device, batch: CircuitBatch, *, pairs: bool) -> Line:
    """The physical qubit behind each bit of an outcome."""
    line = line_for(device, batch, pairs=pairs)
    return line if pairs else tuple(line[place] for place in route(batch.template).final_places)


def compile_batch(
    batch: CircuitBatch, device: Device | None, role: Role, folds: int = 1
) -> list[Part]:
    """One part per loader depth in the batch. Without a device: logical gates, loaded exactly.

    Each window is compiled alone. Simplifying a pair would put the answer into the circuit.
    """
    if device is None:
        return [_logical_part(batch, role)]
    line = line_for(device, batch, pairs=role is not Role.WHOLE)
    routed = route(batch.template)
    angles = routed.gate_angles(batch.values)
    rows: Ints = np.arange(len(batch))
    groups = [(rows, [routed.template], angles)]
    if batch.amplitudes is not None:
        groups = [
            (
                loaded.rows,
                [loaded.circuits.template, routed.template],
                np.hstack([loaded.circuits.gate_angles(), angles[loaded.rows]]),
            )
            for loaded in load(batch.amplitudes, batch.loading)
        ]
    places = tuple(range(len(line))) if role is Role.BRA else routed.final_places
    parts = []
    for rows, stages, gate_angles in groups:
        native = _native(device, stages, line, role, folds)
        parts.append(Part(rows, native.steps, native.angles(gate_angles), line, places))
    return parts


def clear_cache() -> None:
    """Forget every chosen line and compiled template, as a benchmark of the first call must."""
    _line.cache_clear()
    _native.cache_clear()


def _logical_part(batch: CircuitBatch, role: Role) -> Part:
    stages = [batch] if batch.amplitudes is None else [load_exactly(batch.amplitudes), batch]
    gates = np.concatenate([stage.template.gates for stage in stages])
    angles = np.hstack([stage.gate_angles() for stage in stages])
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
    return Part(np.arange(len(batch)), tuple(steps), angles[:, rotations], qubits, qubits)


def _by_content(device: Device, stages: Sequence[Template], *rest: object) -> tuple[object, ...]:
    return device.digest, *(stage.digest for stage in stages), *rest


@cached(LRUCache(256), key=_by_content)
def _line(device: Device, stages: Sequence[Template], roles: tuple[Role, ...]) -> Line:
    def steps_on(line: Line) -> list[Step]:
        return [step for role in roles for step in _native(device, stages, line, role, 1).steps]

    return choose_line(device, stages[0].num_qubits, steps_on)


@cached(LRUCache(2**18, getsizeof=lambda native: len(native.steps) + 100), key=_by_content)
def _native(
    device: Device, stages: Sequence[Template], line: Line, role: Role, folds: int
) -> NativeTemplate:
    generic = np.random.default_rng(0)
    probe = [stage.generic_angles(generic, 3) for stage in stages]
    gates = np.concatenate([stage.gates for stage in stages])
    return compile_native(gates, np.hstack(probe), device, line, role, folds)
