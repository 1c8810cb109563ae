"""Split simulation: M noisy states and M noisy effects give all M² overlaps.

Noise acts on each half of an overlap circuit separately, so its all-zeros probability is
Tr(E_i ρ_j), where ρ_j is pushed through the first half and E_i is pulled back through the second.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache, cached

from qkforecast.arrays import Floats
from qkforecast.backends.aer import AerShots
from qkforecast.backends.drawing import draw, request_seed
from qkforecast.backends.requests import Estimate, Measurements, Overlaps, Request
from qkforecast.backends.simulated_device import SimulatedDevice, require_simulable
from qkforecast.circuits.template import CircuitBatch
from qkforecast.devices.compiler import compile_batch
from qkforecast.devices.device import DeviceLike
from qkforecast.devices.native import Role
from qkforecast.devices.noise import Noise
from qkforecast.devices.noisy_steps import channel_circuit, readout_effects
from qkforecast.errors import InputError
from qkforecast.simulation.channels import outcome_probabilities

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

_BLOCK_BYTES = 2**28
_CACHE_BYTES = 2**26


class Noisy(SimulatedDevice):
    """The native circuit under a device's noise. `shots=None` gives the probabilities.

    The arguments are those of `SimulatedDevice`. Noise that cannot be split runs through Aer.
    """

    def __init__(
        self,
        device: DeviceLike = "kingston",
        noise: "str | Path | NoiseModel" = "calibrated",
        strength: float = 1.0,
        shots: int | None = 1024,
        seed: int = 0,
        source: str | None = None,
        qubits: Sequence[int] | None = None,
    ) -> None:
        super().__init__(device, noise, strength, shots, seed, source, qubits)

    def overlaps(self, request: Overlaps) -> Estimate:
        noise = self.resolved_noise()
        if not noise.splits:
            return self._aer().overlaps(request)
        table = np.empty((len(request.outcomes), *request.shape))
        symmetric = request.right is None and not request.diagonal
        step = _block_rows(request.left, len(request.outcomes))
        for columns in _blocks(request.kets, step):
            states = _halves(noise, request.kets[columns], request.folds, None)
            for rows in [columns] if request.diagonal else _blocks(request.left, step):
                if symmetric and rows.start > columns.start:
                    break
                effects = _halves(noise, request.left[rows], request.folds, request.outcomes)
                if request.diagonal:
                    table[:, rows] = np.vecdot(effects, states)
                else:
                    table[:, rows, columns] = effects @ states[0].T
        if symmetric:
            below = np.tri(len(request.left), k=-1, dtype=bool)
            for out in table:
                out[below] = out.T[below]
        return self._sampled(request, table)

    def measurements(self, request: Measurements) -> Estimate:
        noise, batch = self.resolved_noise(), request.batch
        if not noise.splits:
            return self._aer().measurements(request)
        size = batch.num_qubits
        table = np.empty((len(batch), 2**size))
        for rows in _blocks(batch, _block_rows(batch)):
            for part in compile_batch(batch[rows], noise.device, Role.WHOLE, request.folds):
                states = channel_circuit(part, noise).push(part.angles, size)
                by_place = outcome_probabilities(states, readout_effects(part.line, noise))
                # Routing may have moved the qubits; bit k of an outcome is logical qubit k.
                bits = np.arange(2**size)[:, np.newaxis] >> np.arange(size) & 1
                table[rows][part.rows] = by_place[:, bits @ 2 ** np.array(part.readout_places)]
        return self._sampled(request, table)

    def _sampled(self, request: Request, probabilities: Floats) -> Estimate:
        np.clip(probabilities, 0.0, 1.0, out=probabilities)
        if self.shots is None:
            return Estimate(probabilities)
        return draw(request, probabilities, self.shots, request_seed(self, self.seed, request))

    def _aer(self) -> AerShots:
        if self.shots is None:
            raise InputError(
                "shots is None, but this NoiseModel has custom passes or errors on barriers, so "
                "Aer must sample each circuit. Give a number of shots."
            )
        return AerShots(**self.get_params(deep=False))


def _block_rows(batch: CircuitBatch, copies: int = 1) -> int:
    require_simulable(batch)
    return max(1, _BLOCK_BYTES // (8 * copies * 4**batch.num_qubits))


def _blocks(batch: CircuitBatch, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, len(batch), step)]


@cached(
    LRUCache(_CACHE_BYTES, getsizeof=lambda table: table.nbytes + 1000),
    key=lambda noise, batch, *rest: (noise.digest, batch.digest, *rest),
)
def _halves(
    noise: Noise, batch: CircuitBatch, folds: int, outcomes: tuple[int, ...] | None
) -> Floats:
    """(outcomes, rows, 4**qubits) effects, or without outcomes (1, rows, 4**qubits) states."""
    places = np.arange(batch.num_qubits)
    table = np.empty((len(outcomes or [0]), len(batch), 4 ** len(places)))
    for part in compile_batch(batch, noise.device, Role.BRA if outcomes else Role.KET, folds):
        circuit = channel_circuit(part, noise)
        if outcomes is None:
            table[0, part.rows] = circuit.push(part.angles, len(places))
        else:
            bits = np.array(outcomes)[:, np.newaxis] >> places & 1
            effects = readout_effects(part.line, noise)[places, bits]
            table[:, part.rows] = circuit.pull(part.angles, effects).swapaxes(0, 1)
    return table
