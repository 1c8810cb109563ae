"""What every back end offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from qiskit import QuantumCircuit

from qkforecast.arrays import Floats
from qkforecast.backends.pubs import build_pubs
from qkforecast.backends.requests import Estimate, Measurements, Overlaps, Request, for_settings
from qkforecast.circuits.template import CircuitBatch
from qkforecast.devices.calibration import Device
from qkforecast.devices.compiler import readout_qubits
from qkforecast.devices.cost import pair_cost
from qkforecast.devices.layout import Line
from qkforecast.devices.tiles import tile_lines
from qkforecast.hashing import digest
from qkforecast.parameters import Estimator


class Workload(NamedTuple):
    """The rows of parameters that a request runs, and the executions of the chip."""

    rows: int
    executions: int


class Backend(Estimator, ABC):
    """Runs batches of circuits and returns raw frequencies. Mitigation belongs to the model."""

    # True where running costs money, so that nothing may run only to tune a setting.
    spends: ClassVar[bool] = False
    # With tiles, a shot is one execution of the whole chip.
    shots: int | None = None
    tiles: int | str = 1

    @abstractmethod
    def overlaps(self, request: Overlaps) -> Estimate: ...

    @abstractmethod
    def measurements(self, request: Measurements) -> Estimate: ...

    def answer(self, request: Request) -> Estimate:
        """The frequencies of either request, with all that correcting them takes."""
        run = self.overlaps if isinstance(request, Overlaps) else self.measurements
        estimate = run(request)  # type: ignore[arg-type]
        if not self.has_device:
            return estimate
        return replace(estimate, readout=self.readout_errors_during(request))

    def check(self, request: Request) -> None:
        """Raise now if it could not run circuits like these. Nothing runs, and nobody is asked."""

    def resolved_device(self) -> Device | None:
        """The device whose native circuits run, or None where the logical ones do."""
        return None

    @property
    def has_device(self) -> bool:
        return self.resolved_device() is not None

    @property
    def keeps_idle_qubits(self) -> bool:
        """Whether it holds paid counts of circuits whose idle qubits were not left out."""
        return False

    def pair_circuit(self, left: CircuitBatch, right: CircuitBatch) -> QuantumCircuit:
        """The bound, measured circuit behind the overlap of two batches of one row."""
        return build_pubs(Overlaps(left, right), self.resolved_device(), self.tiles)[0].bound()

    def lines(self, batch: CircuitBatch, *, pairs: bool) -> tuple[Line, ...]:
        """Each tile's physical qubits, or none without a device.

        `pairs` selects the qubits that overlaps use, rather than those of measurements.
        """
        device = self.resolved_device()
        return () if device is None else tile_lines(device, batch, self.tiles, pairs=pairs)

    def tile_count(self, batch: CircuitBatch) -> int:
        """How many circuits like these run side by side in each shot."""
        return 1 if self.tiles == 1 else max(len(self.lines(batch, pairs=True)), 1)

    def workload(self, request: Request) -> Workload:
        """What `request` takes here, for pricing. Nothing runs."""
        rows = request.row_count(self.tile_count(request.batch))
        return Workload(rows, rows * (self.shots or 0))

    def readout_errors(self, batch: CircuitBatch, *, pairs: bool) -> Floats:
        """(qubits, 2): the chance that each bit of an outcome is wrong, given 0 and given 1.

        It is the mean over the tiles, whose shots are pooled. `pairs` is as in `lines`.
        """
        return self.tile_readout_errors(batch, pairs=pairs).mean(axis=0)

    def tile_readout_errors(self, batch: CircuitBatch, *, pairs: bool) -> Floats:
        """(tiles, qubits, 2): each tile's own `readout_errors`."""
        device = self.resolved_device()
        if device is None:
            return np.zeros((1, batch.num_qubits, 2))
        read = [
            readout_qubits(device, batch, on, pairs=pairs) for on in self.lines(batch, pairs=pairs)
        ]
        return np.array([self.qubit_readout_errors(device, qubits) for qubits in read])

    def readout_errors_during(self, request: Request) -> Floats:
        """The `Estimate.readout` of `request`."""
        if isinstance(request, Measurements) and request.bases:
            return for_settings(request, self.tile_readout_errors(request.batch, pairs=False))
        return self.readout_errors(request.batch, pairs=isinstance(request, Overlaps))

    def qubit_readout_errors(self, device: Device, qubits: Sequence[int]) -> Floats:
        return device.readout[list(qubits)]

    def expected_signal(self, batch: CircuitBatch) -> float:
        """The self-fidelity to expect, all tiles pooled, found without spending anything."""
        device = self.resolved_device()
        if device is None:
            return 1.0
        lines = self.lines(batch, pairs=True)
        return float(
            np.mean([pair_cost(device, batch[:1], line=on).budget.fidelity for on in lines])
        )

    def fingerprint(self) -> str:
        """A hash of all that decides the answers, with the presets' contents resolved."""
        return digest(type(self).__name__, self.get_params())

    def with_seed(self, seed: int) -> Self:
        """A copy that draws its shots from `seed`, or itself if it has no seed."""
        if not hasattr(self, "seed"):
            return self
        seeded = copy(self)
        seeded.seed = seed
        return seeded

    def __sklearn_clone__(self) -> Self:
        # Settings are only ever replaced, so clones share them rather than copy a whole device.
        return copy(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and _settings(self) == _settings(other)

    __hash__ = None  # type: ignore[assignment]


def _settings(backend: Backend) -> dict[str, object]:
    settings = backend.get_params()
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in settings.items()}
