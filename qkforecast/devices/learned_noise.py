"""Noise as IBM's learner reports it: a Pauli-Lindblad map for each twirled layer of gates."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from qiskit.quantum_info import PauliLindbladMap

from qkforecast.arrays import Floats
from qkforecast.devices.calibration import Device, Link
from qkforecast.devices.noise import Execution, Noise, PauliError
from qkforecast.errors import InputError
from qkforecast.hashing import digest

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

Layer: TypeAlias = tuple[Link, ...]
Learned: TypeAlias = PauliLindbladMap | Mapping[Layer, PauliLindbladMap]
# Against I, X, Y and Z, whether each Pauli commutes (1) or not (-1).
_COMMUTES = {"X": [1, 1, -1, -1], "Y": [1, -1, 1, -1], "Z": [1, -1, -1, 1]}


class _Generator(NamedTuple):
    paulis: str
    qubits: tuple[int, ...]
    rate: float


def as_layer(gates: Iterable[Sequence[int]]) -> Layer:
    """The one spelling of a set of gates."""
    return tuple(sorted((int(min(gate)), int(max(gate))) for gate in gates))


class LearnedNoise(Noise):
    """A map holds all the errors of its layer and acts after it. Readout is the calibration's."""

    def __init__(
        self, device: Device, learned: Learned, strength: float, execution: Execution
    ) -> None:
        if execution.decoupling:
            raise InputError(
                "Decoupling cannot be simulated under a PauliLindbladMap, which already holds the "
                "errors of waiting. Learn the map with decoupling on, and turn it off here."
            )
        # The maps describe twirled layers alone.
        super().__init__(device, execution._replace(twirling=True))
        self.learned, self.strength = learned, strength
        self._layers = self._read()
        self._as_read = deepcopy(learned if isinstance(learned, PauliLindbladMap) else {**learned})

    @property
    def is_outdated(self) -> bool:
        return self.learned != self._as_read

    @cached_property
    def digest(self) -> str:
        return digest(self.device.digest, list(self._layers.items()), self.strength, *self._how)

    def gate(self, name: str, qubits: tuple[int, ...]) -> Floats:
        return np.eye(4 ** len(qubits))

    def idle(self, qubit: int, ticks: int) -> Floats:
        return np.eye(4)

    def readout(self, qubit: int) -> Floats:
        own = self.device.readout[qubit]
        return np.minimum(self.strength * own, np.maximum(own, 0.5))

    def after_layer(
        self, gates: Sequence[tuple[int, ...]], line: Sequence[int]
    ) -> list[PauliError]:
        """Of a generator that reaches past the line, only its Paulis on the line matter there."""
        place = {qubit: k for k, qubit in enumerate(line)}
        exponents: dict[tuple[int, ...], Floats] = defaultdict(lambda: np.zeros(1))
        for paulis, qubits, rate in self._generators(as_layer(gates), line):
            own = sorted((place[q], p) for p, q in zip(paulis, qubits, strict=True) if q in place)
            if len(own) > 2:
                raise InputError(
                    f"The PauliLindbladMap has the generator {paulis} on qubits {list(qubits)}, "
                    "but only those on one or two of a circuit's qubits can be simulated. Learn "
                    "a two-local map."
                )
            if own:
                signs = reduce(np.kron, [np.array(_COMMUTES[pauli]) for _, pauli in own[::-1]])
                places = tuple(k for k, _ in own)
                exponents[places] = exponents[places] + self.strength * rate * (signs - 1)
        return [PauliError.of(places, np.exp(total)) for places, total in exponents.items()]

    def require_applicable(self, line: tuple[int, ...]) -> None:
        touched = {q for layer in self._layers.values() for one in layer for q in one.qubits}
        if touched and touched.isdisjoint(line):
            raise InputError(
                f"The PauliLindbladMap would have no effect: it acts on none of the qubits "
                f"{list(line)} that this circuit runs on. Pin its own with qubits=."
            )

    def aer_model(self, line: tuple[int, ...]) -> "NoiseModel":
        raise InputError(
            "A PauliLindbladMap acts on whole twirled layers, which an Aer NoiseModel cannot "
            "express. Use the noisy back end."
        )

    def _generators(self, layer: Layer, line: Sequence[int]) -> list[_Generator]:
        if None in self._layers:
            return self._layers[None]
        # A layer learned across the chip also serves each tile that sees just these gates of it.
        for gates in sorted(filter(None, self._layers), key=len):
            if tuple(gate for gate in gates if set(gate) & set(line)) == layer:
                return self._layers[gates]
        raise InputError(
            f"No PauliLindbladMap was given for the layer {layer}. Learn one for each of "
            "backend.layers(request), or give a single map for all layers."
        )

    def _read(self) -> dict[Layer | None, list[_Generator]]:
        if isinstance(self.learned, PauliLindbladMap):
            return {None: self._on_device(self.learned)}
        layers: dict[Layer | None, list[_Generator]] = {}
        for gates, own in self.learned.items():
            try:
                layer = as_layer(gates)
            except (TypeError, ValueError):
                layer = ()
            is_layer = layer and set(layer) <= self.device.couplers.keys() and layer not in layers
            if not (is_layer and isinstance(own, PauliLindbladMap)):
                raise InputError(
                    f"noise has {type(own).__name__} under the key {gates!r}. Give a "
                    f"PauliLindbladMap for each layer, once, written as edges of "
                    f"{self.device.short_name} such as ((0, 1), (2, 3))."
                )
            layers[layer] = self._on_device(own)
        return layers

    def _on_device(self, own: PauliLindbladMap) -> list[_Generator]:
        device = self.device
        qubits: Sequence[int] = sorted(device.pinned or ())
        if own.num_qubits == device.num_qubits:
            qubits = range(device.num_qubits)
        elif own.num_qubits != len(qubits):
            raise InputError(
                f"The PauliLindbladMap has {own.num_qubits} qubits and {device.short_name} has "
                f"{device.num_qubits}. Give a map of the whole device, or pin its qubits with "
                "qubits=."
            )
        found = [
            _Generator(paulis, tuple(qubits[k] for k in on), rate)
            for paulis, on, rate in own.to_sparse_list()
        ]
        for paulis, on, rate in found:
            if not 0 <= rate < np.inf:
                raise InputError(
                    f"The PauliLindbladMap gives {paulis} on qubits {list(on)} the rate {rate}, "
                    "which no noise has. Give the learned map, and not its inverse."
                )
        return found
