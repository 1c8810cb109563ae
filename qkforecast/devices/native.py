"""Gates between neighbours, as a device's own. A run of one-qubit gates takes at most two sx."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from math import pi
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.circuits.template import CX, RX, RY, RZ
from qkforecast.compiled import compiled
from qkforecast.devices.calibration import Device
from qkforecast.devices.entanglers import (
    ENTANGLERS,
    SELF_INVERSE,
    H,
    Turn,
    cz_layers,
    rotation_frame,
)
from qkforecast.devices.shortening import RZZ
from qkforecast.devices.steps import Step, with_delays

# A Z rotation passes through these.
_DIAGONAL = ("cz", "rzz")


class Role(Enum):
    """What a compiled circuit is for."""

    KET = "the first half of an overlap"
    BRA = "the second half of an overlap, which runs inverted"
    WHOLE = "a circuit that is measured as it is"


@dataclass(frozen=True, eq=False)
class NativeTemplate:
    """Native steps, and the map from a window's gate angles to their columns.

    A run is the one-qubit gates of one qubit between two of its two-qubit gates.
    """

    steps: tuple[Step, ...]
    rotations: Ints  # (rotations, 3): run, axis, and the source gate or -1
    fixed_angles: Floats  # where there is no source gate
    sign: float
    mixer: csr_array  # columns from the runs' Euler angles
    offsets: Floats
    rzz: "_RzzAngles"
    rzz_columns: Ints  # (rotations, 2): a column, and the source of its angle

    def angles(self, gate_angles: Floats) -> Floats:
        runs = self.mixer.shape[1] // 3
        sources = self.rzz.appended_to(self.sign * gate_angles)
        euler = _euler_angles(self.rotations, self.fixed_angles, sources, runs)
        columns = (self.mixer @ euler.reshape(len(euler), -1).T).T + self.offsets
        columns = np.ascontiguousarray((columns + pi) % (2 * pi) - pi)
        columns[:, self.rzz_columns[:, 0]] = sources[:, self.rzz_columns[:, 1]]
        return columns


class _RzzAngles(NamedTuple):
    """Three more source angles for each of these RZZ gates, which bring it into a device's range.

    Whole half turns are a Z on both qubits, and an X on one qubit before and after changes the
    sign. So the angles are that of the X, that of the Z, and the rest, shared among the folds.
    """

    gates: Ints
    is_bounded: bool
    folds: int

    def appended_to(self, gate_angles: Floats) -> Floats:
        if not len(self.gates):
            return gate_angles
        rest = gate_angles[:, self.gates]
        flips = half_turns = np.zeros_like(rest)
        if self.is_bounded:
            half_turns = pi * np.rint(rest / pi)
            rest = rest - half_turns
            flips, rest = pi * (rest < 0), np.minimum(np.abs(rest), pi / 2)
        extra = np.stack([flips, half_turns, rest / self.folds], axis=2)
        return np.hstack([gate_angles, extra.reshape(len(rest), -1)])

    def probe(self, gate_angles: Floats) -> Floats:
        """As `appended_to`, but generic for any angle that varies: a window may flip that one."""
        sources = self.appended_to(gate_angles)
        if self.is_bounded:
            varies = np.repeat(np.ptp(gate_angles[:, self.gates], axis=0) > 0, 3)
            extra = sources[:, gate_angles.shape[1] :]
            # Outside the range of the gates' generic angles, so that none can cancel these.
            extra[:, varies] = np.random.default_rng(1).uniform(1.0, 1.4, extra[:, varies].shape)
        return sources


def compile_native(
    gates: Ints, probe: Floats, device: Device, line: tuple[int, ...], role: Role, folds: int = 1
) -> NativeTemplate:
    """The scheduled native form of `gates`.

    `probe` holds their angles at a few generic parameter values. It shows which runs need
    fewer than two sx whatever the data, so that the steps never depend on a window.
    """
    sign = -1.0 if role is Role.BRA else 1.0
    rzz = _RzzAngles(np.flatnonzero(gates[:, 0] == RZZ), device.rzz_is_bounded, folds)
    rotations: list[tuple[int, int, int]] = []
    fixed: list[float] = []
    events: list[tuple[int, int] | Step] = []  # a finished run and its place, or a native gate
    open_run = list(range(len(line)))
    runs = len(line)
    for item in _native_gates(gates, rzz, device, line, backward=role is Role.BRA):
        if isinstance(item, Step):
            for place in item.places:
                events.append((open_run[place], place))
                open_run[place] = runs
                runs += 1
            events += [item] * (folds if item.name in SELF_INVERSE else 1)
        else:
            place, axis, source, angle = item
            rotations.append((open_run[place], axis, source))
            fixed.append(angle)
    events += [(run, place) for place, run in enumerate(open_run)]
    table, fixed_angles = np.array(rotations, dtype=np.int64).reshape(-1, 3), np.array(fixed)
    tilts = _euler_angles(table, fixed_angles, rzz.probe(sign * probe), runs)[:, :, 0]

    writer = _StepWriter(device, line, from_zero=role is not Role.BRA)
    flat, upright = (np.abs(tilts - tilt).max(axis=0) < 1e-12 for tilt in (0, pi / 2))
    for event in events:
        if isinstance(event, Step):
            writer.two_qubit_gate(event)
        else:
            run, place = event
            writer.run(run, place, pulses=0 if flat[run] else 1 if upright[run] else 2)
    if role is Role.KET:
        for place in range(len(line)):
            writer.flush(place)
    steps = writer.steps
    if device.min_delay_ticks is not None:
        # Either way qubits wait where they are nearest |0>, which idling does not harm.
        steps = with_delays(steps, len(line), device.min_delay_ticks, late=role is not Role.BRA)
    shape = (len(writer.offsets), 3 * runs)
    cells = np.array(writer.cells, dtype=np.int64).reshape(-1, 2).T
    mixer = csr_array((np.ones(cells.shape[1]), tuple(cells)), shape=shape)
    offsets, rzz_columns = np.array(writer.offsets), np.array(writer.rzz, np.int64).reshape(-1, 2)
    return NativeTemplate(tuple(steps), table, fixed_angles, sign, mixer, offsets, rzz, rzz_columns)


# A native two-qubit gate, whose column is still a source, or a rotation as (place, axis, source,
# fixed angle).
_Item = Step | tuple[int, int, int, float]


def _native_gates(
    gates: Ints, rzz: _RzzAngles, device: Device, line: tuple[int, ...], *, backward: bool
) -> Iterator[_Item]:
    numbered = list(enumerate(gates.tolist()))
    for source, (kind, first, second) in reversed(numbered) if backward else numbered:
        if kind < CX:
            yield first, kind, source, 0.0
            continue
        a, b = line[first], line[second]
        if kind == RZZ and (rotation := device.rzz.get((min(a, b), max(a, b)))):
            places = (first, second) if rotation.qubits[0] == a else (second, first)
            flip = len(gates) + 3 * int(np.searchsorted(rzz.gates, source))
            yield from _rzz(Step(rotation.gate, places, (), flip + 2, rotation.ticks), rzz.folds)
            continue
        coupler = device.coupler(a, b)
        places = (first, second) if device.gate_order(a, b)[0] == a else (second, first)
        step = Step(coupler.gate, places, ENTANGLERS[coupler.gate], ticks=coupler.ticks)
        cz = _cz(step) * (1 if coupler.gate in SELF_INVERSE else rzz.folds)
        as_cx: list[_Item] = [(second, axis, -1, angle) for axis, angle in H if kind in (CX, RZZ)]
        yield from as_cx + cz + as_cx
        if kind == RZZ:
            yield second, RZ, source, 0.0
            yield from as_cx + cz + as_cx


def two_qubit_steps(gates: Ints, device: Device, line: tuple[int, ...]) -> int:
    """How many of the device's two-qubit gates `gates` take."""
    rzz = _RzzAngles(np.flatnonzero(gates[:, 0] == RZZ), device.rzz_is_bounded, 1)
    items = _native_gates(gates, rzz, device, line, backward=False)
    return sum(isinstance(item, Step) for item in items)


def _placed(turns: list[Turn], step: Step) -> list[_Item]:
    return [(step.places[side], axis, -1, angle) for side, axis, angle in turns]


def _cz(step: Step) -> list[_Item]:
    first, *others = cz_layers(step.name)
    items = _placed(first, step)
    for layer in others:
        items += [step, *_placed(layer, step)]
    return items


def _rzz(step: Step, folds: int) -> list[_Item]:
    """`step.column` is the last of the gate's three angles in `_RzzAngles`."""
    assert step.column is not None
    flip = step.places[0], RX, step.column - 2, 0.0
    half_turns = [(place, RZ, step.column - 1, 0.0) for place in step.places]
    before, after = (_placed(turns, step) for turns in rotation_frame(step.name))
    return [flip, *before, *[step] * folds, *after, flip, *half_turns]


class _StepWriter:
    """Writes runs as rz and sx, holding each Z rotation back until a gate needs it."""

    def __init__(self, device: Device, line: tuple[int, ...], *, from_zero: bool) -> None:
        self.device, self.line = device, line
        self.steps: list[Step] = []
        self.cells: list[tuple[int, int]] = []  # a column, and an Euler angle that adds to it
        self.offsets: list[float] = []
        self.rzz: list[tuple[int, int]] = []  # a column, and the source that fills it
        self._held: list[list[tuple[int, float]]] = [[] for _ in line]
        self._still_zero = [from_zero] * len(line)

    def run(self, run: int, place: int, pulses: int) -> None:
        theta, phi, lam = range(3 * run, 3 * run + 3)
        ticks = int(self.device.sx_ticks[self.line[place]])
        if pulses == 2 and self.device.has_rx:
            self._held[place].append((lam, -pi / 2))
            self.flush(place)
            self.steps.append(Step("rx", (place,), (), self._column([(theta, 0.0)]), ticks))
            self._held[place] = [(phi, pi / 2)]
            return
        first, *others = {
            0: [[(lam, 0.0), (phi, 0.0)]],
            1: [[(lam, -pi / 2)], [(phi, pi / 2)]],
            2: [[(lam, 0.0)], [(theta, pi)], [(phi, pi)]],
        }[pulses]
        self._held[place] += first
        name, params = self.device.sx
        for terms in others:
            self.flush(place)
            self.steps.append(Step(name, (place,), params, ticks=ticks))
            self._held[place] = terms

    def two_qubit_gate(self, step: Step) -> None:
        if step.name not in _DIAGONAL:
            for place in step.places:
                self.flush(place)
        if step.column is not None:
            self.rzz.append((column := self._column([]), step.column))
            step = step._replace(column=column)
        self.steps.append(step)

    def flush(self, place: int) -> None:
        terms, self._held[place] = self._held[place], []
        if terms and not self._still_zero[place]:
            name, params = self.device.rz
            self.steps.append(Step(name, (place,), params, self._column(terms)))
        self._still_zero[place] = False

    def _column(self, terms: list[tuple[int, float]]) -> int:
        """A new column: the sum of these Euler angles and their offsets."""
        column = len(self.offsets)
        self.cells += [(column, angle) for angle, _ in terms]
        self.offsets.append(sum(offset for _, offset in terms))
        return column


def _euler_angles(rotations: Ints, fixed: Floats, gate_angles: Floats, runs: int) -> Floats:
    """(rows, runs, 3) angles θ, φ, λ such that a run is Rz(φ) Ry(θ) Rz(λ)."""
    euler = np.empty((len(gate_angles), runs, 3))
    a, b = np.empty((2, runs), np.complex128)
    _fill_euler(rotations, fixed, np.ascontiguousarray(gate_angles), a, b, euler)
    return euler


@compiled(error_model="numpy", _nrt=False)
def _fill_euler(
    rotations: Ints, fixed: Floats, gate_angles: Floats, a: Complexes, b: Complexes, euler: Floats
) -> None:
    """The first column (a, b) of a run's matrix in SU(2) fixes all of it."""
    runs = len(a)
    for row in range(len(gate_angles)):
        for run in range(runs):
            a[run], b[run] = 1, 0
        for k in range(len(rotations)):
            run, axis, source = rotations[k, 0], rotations[k, 1], rotations[k, 2]
            half = (fixed[k] if source < 0 else gate_angles[row, source]) / 2
            cos, sin = np.cos(half), np.sin(half)
            top, bottom = a[run], b[run]
            if axis == RX:
                top, bottom = cos * top - 1j * sin * bottom, cos * bottom - 1j * sin * top
            elif axis == RY:
                top, bottom = cos * top - sin * bottom, cos * bottom + sin * top
            else:
                top, bottom = complex(cos, -sin) * top, complex(cos, sin) * bottom
            a[run], b[run] = top, bottom
        for run in range(runs):
            top, bottom = a[run], b[run]
            upper, lower = np.arctan2(top.imag, top.real), np.arctan2(bottom.imag, bottom.real)
            euler[row, run, 0] = 2 * np.arctan2(abs(bottom), abs(top))
            euler[row, run, 1] = lower - upper
            euler[row, run, 2] = -lower - upper
