"""Every circuit executed by Aer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from qkforecast.arrays import Ints
from qkforecast.backends.counts import count_outcomes, require_countable, row_length
from qkforecast.backends.drawing import request_seed
from qkforecast.backends.options import MAX_SHOTS
from qkforecast.backends.pubs import Pub
from qkforecast.backends.requests import Overlaps, Request
from qkforecast.backends.sampling import SamplingBackend
from qkforecast.backends.simulated_device import NoiseLike, SimulatedDevice
from qkforecast.backends.split import MAX_NOISY_QUBITS, require_simulable
from qkforecast.circuits.template import MAX_QUBITS
from qkforecast.devices.calibration import Device
from qkforecast.devices.device import DeviceLike
from qkforecast.errors import InputError, require_integer
from qkforecast.hashing import derived_seed
from qkforecast.memory import require_memory
from qkforecast.progress import Stage
from qkforecast.simulation.ideal import ideal_method, require_time
from qkforecast.simulation.mps import GATES_PER_RUN, chain_plan, chains, run_bound
from qkforecast.simulation.statevector import MAX_STATEVECTOR_QUBITS

if TYPE_CHECKING:
    from qiskit_aer import AerSimulator

MAX_AER_CIRCUITS = 1_000_000
# For each amplitude and each of a template's gates.
_GATE_SECONDS = 3e-9
# One call of Aer then takes about a second, so that progress moves.
_NUMBERS_PER_RUN, _SHOTS_PER_RUN = 2**28, 2**22
# Aer keeps every shot of a circuit until it has counted them.
_SHOT_BYTES = 100
# The counts, and their frequencies.
_COUNT_COPIES = 2


class AerShots(SimulatedDevice, SamplingBackend):
    """Aer samples each circuit: the logical one, or with a device the native one under noise.

    It has the distribution of `Shots` or `Noisy`, and the arguments of `SimulatedDevice`.
    """

    shots: int

    def __init__(
        self,
        device: DeviceLike | None = None,
        noise: NoiseLike = "calibrated",
        strength: float = 1.0,
        shots: int = 1024,
        seed: int = 0,
        source: str | None = None,
        qubits: Sequence[int] | None = None,
        tiles: int | str = 1,
        rep_delay: float | None = None,
        twirling: bool = False,
        decoupling: bool = False,
    ) -> None:
        execution = rep_delay, twirling, decoupling
        super().__init__(device, noise, strength, shots, seed, source, qubits, tiles, *execution)

    def resolved_device(self) -> Device | None:
        return None if self.device is None else super().resolved_device()

    def run(self, request: Request) -> Ints:
        shots = require_integer("shots", self.shots, 1, MAX_SHOTS)
        method, numbers = self._method(request)
        seed = request_seed(self, self.seed, request)
        pubs = self.build(request)
        tiles = len(pubs[0].tiles)
        length = row_length(request.batch.num_qubits)
        counts = np.zeros((request.row_count(tiles), tiles, length), dtype=np.int64)
        with Stage("Running circuits in Aer", tiles * len(counts)) as stage:
            # One tile after another, since the whole chip is too wide for a density matrix.
            for tile in range(tiles):
                own = [pub.tile(tile) for pub in pubs]
                simulator = self._simulator(own[0], method)
                own_seed = derived_seed(seed, "tile", tile) if tile else seed
                for pub in own:
                    step = _circuits_per_run(simulator, len(pub.circuit), numbers, shots)
                    for start in range(0, len(pub.entries), step):
                        chosen = slice(start, start + step)
                        with stage.part(len(pub.entries[chosen])):
                            _sample(simulator, pub, chosen, shots, own_seed, counts[:, tile])
        return counts if tiles > 1 else counts[:, 0]

    def check(self, request: Request) -> None:
        self._method(request)

    def _method(self, request: Request) -> tuple[str, int]:
        """Aer's name for a method that can run the request in time, and a gate's work in it."""
        require_countable(request)
        if self.twirling or self.decoupling:
            raise InputError(
                "The aer back end runs each circuit as compiled, without twirling or decoupling. "
                "Use the noisy back end, or `qkforecast ibm rehearse`, which runs both in Aer."
            )
        batch, tiles = request.batch, self.tile_count(request.batch)
        self.lines(batch, pairs=isinstance(request, Overlaps))
        if (circuits := tiles * request.row_count(tiles)) > MAX_AER_CIRCUITS:
            raise InputError(
                f"This takes {circuits:,} circuits; Aer is limited to "
                f"{MAX_AER_CIRCUITS:,}. The shots and noisy back ends give the same distribution."
            )
        shots = require_integer("shots", self.shots, 1, MAX_SHOTS)
        require_memory(
            8 * circuits * row_length(batch.num_qubits) * _COUNT_COPIES + _SHOT_BYTES * shots,
            f"Aer, with {circuits:,} circuits of {batch.num_qubits} qubits and {shots:,} shots,",
            "The shots and noisy back ends give the same distribution.",
        )
        if self.device is None and self != AerShots(shots=self.shots, seed=self.seed):
            raise InputError(
                f"{self!r} has settings for noise or tiles without a device. Give a device."
            )
        if self.device is not None and batch.num_qubits <= MAX_NOISY_QUBITS:
            return "density_matrix", 4**batch.num_qubits
        if self.device is None and batch.num_qubits <= MAX_QUBITS:
            return "statevector", 2**batch.num_qubits
        if self.device is None and ideal_method(batch).states is chains:
            plan = chain_plan(batch.template)
            # A pair is twice as deep, which may square the bonds.
            growth = 2 * plan.bond**3 if isinstance(request, Overlaps) else 1
            require_time(circuits * plan.seconds * growth, batch)
            return "matrix_product_state", growth * plan.bond**3
        if batch.amplitudes is not None or batch.num_qubits > MAX_STATEVECTOR_QUBITS:
            require_simulable(batch)
        # Under noise, each shot follows a statevector of its own.
        runs = circuits * (1 if self.device is None else self.shots)
        require_time(runs * len(batch.template.gates) * 2**batch.num_qubits * _GATE_SECONDS, batch)
        return "statevector", 2**batch.num_qubits

    def _simulator(self, pub: Pub, method: str) -> "AerSimulator":
        from qkforecast.devices.aer_export import Simulator

        model = None if self.device is None else self.resolved_noise.aer_model(pub.line)
        return Simulator(method=method, noise_model=model)


def _circuits_per_run(simulator: "AerSimulator", gates: int, numbers: int, shots: int) -> int:
    # Aer repeats a fixed seed in every run, and noisy statevectors of nearby seeds share shots.
    if simulator.options.method == "statevector" and simulator.options.noise_model is not None:
        return 1
    most_gates = min(GATES_PER_RUN, _NUMBERS_PER_RUN // numbers)
    return max(1, min(most_gates // gates, _SHOTS_PER_RUN // shots))


def _sample(
    simulator: "AerSimulator", pub: Pub, chosen: slice, shots: int, seed: int, counts: Ints
) -> None:
    """Fill in the rows of `counts` for the pub's `chosen` entries."""
    entries, values = pub.entries[chosen], pub.values(chosen)
    own_seed = derived_seed(seed, entries[0])
    results = run_bound(simulator, pub.circuit, values, shots=shots, seed_simulator=own_seed)
    for entry, experiment in zip(entries, results, strict=True):
        counts[entry] = count_outcomes(experiment.data.counts, pub.circuit.num_clbits)
