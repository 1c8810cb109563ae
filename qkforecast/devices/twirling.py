"""The mean over all random Paulis, which leaves the diagonal of an error's transfer matrix."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import prod

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.devices.crosstalk import DIAGONAL, Crosstalk
from qkforecast.devices.native import Role
from qkforecast.devices.noise import Noise, PauliError
from qkforecast.devices.steps import Step, ideal_channel
from qkforecast.devices.suppression import PULSE, is_waiting
from qkforecast.errors import InputError


def twirled(
    items: Iterable[Step | Crosstalk], noise: Noise, line: Sequence[int], role: Role
) -> Iterator[Step | PauliError]:
    """Error-free steps and the Pauli errors between them, from the layers of `as_executed`."""
    layer = _LayerErrors(set() if role is Role.BRA else set(range(len(line))))
    gates: list[tuple[int, ...]] = []
    for item in items:
        if isinstance(item, Crosstalk):
            layer.add_phase(item)
            continue
        qubits = tuple(line[place] for place in item.places)
        if item.name == "barrier":
            if gates:
                yield from noise.after_layer(gates, line)
            gates = []
        elif is_waiting(item):
            layer.add_wait(item, noise.step_channel(item, line))
        elif len(qubits) == 2:
            _require_clifford(item, noise)
            if item.name not in DIAGONAL:
                yield from layer.release(item.places)
            yield item
            layer.held[item.places] = noise.gate(item.name, qubits)
            gates.append(qubits)
        else:
            yield from layer.release(item.places)
            layer.untouched.difference_update(item.places)
            yield _pulse_error(item, noise, qubits) if item.name == PULSE else item
    yield from layer.release(range(len(line)))


def _pulse_error(pulse: Step, noise: Noise, qubits: tuple[int, ...]) -> PauliError:
    """Two pulses come with three Z rotations, which a user's own noise may give errors."""
    own, turn = (
        np.diagonal(noise.gate(g.name, qubits)) for g in (noise.device.sx, noise.device.rz)
    )
    return PauliError.of(pulse.places, own * turn * np.sqrt(np.abs(turn)))


def _require_clifford(gate: Step, noise: Noise) -> None:
    # A Clifford gate turns each Pauli into a single other one.
    is_fixed = gate.column is None
    if not (is_fixed and np.allclose(np.abs(ideal_channel(gate.name, gate.params)).max(axis=0), 1)):
        raise InputError(
            f"Twirling needs Clifford gates, and this circuit runs {gate.name} on "
            f"{noise.device.short_name}. Turn twirling off, or use a device without that gate."
        )


class _LayerErrors:
    """The errors that share one choice of Paulis, and so add up before they are averaged.

    Phases on a gate's own qubits, or on a waiting one, join that error. Those between two such
    groups are averaged apart, which neglects products of three small angles.

    Attributes:
        untouched: The places still in |0>, where a ZZ rotation is a Z rotation of the other.
    """

    def __init__(self, untouched: set[int]) -> None:
        self.untouched = untouched
        self.held: dict[tuple[int, ...], Floats] = {}
        self._phases: dict[tuple[int, ...], float] = defaultdict(float)
        self._signs: dict[int, int] = defaultdict(lambda: 1)

    def add_phase(self, phase: Crosstalk) -> None:
        if places := tuple(place for place in phase.places if place not in self.untouched):
            self._phases[places] += phase.angle * prod(self._signs[place] for place in places)

    def add_wait(self, step: Step, channel: Floats) -> None:
        self.held[step.places] = channel @ self.held.get(step.places, np.eye(4))
        if step.name == "x":
            self._signs[step.places[0]] *= -1

    def release(self, places: Iterable[int]) -> Iterator[PauliError]:
        """The averages of all errors that touch these places."""
        touched = set(places)
        for group in sorted(filter(touched.intersection, self.held), key=len, reverse=True):
            channel = self.held.pop(group)
            for own in list(filter(set(group).issuperset, self._phases)):
                channel = Crosstalk(own, self._phases.pop(own)).channel(group) @ channel
            yield PauliError.of(group, np.diagonal(channel))
        for own in list(filter(touched.intersection, self._phases)):
            yield PauliError.of(own, np.diagonal(Crosstalk(own, self._phases.pop(own)).channel()))
