"""A job's circuits on Aer, in the device's place.

IBM's client prepares them as it would for the service. Aer then gives each circuit's chances, and
the shots are drawn from those: its own sampler would write every shot as text.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Qubit
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveProbabilities

from qkforecast.arrays import Floats, Ints, in_chunks
from qkforecast.backends.ibm.chunks import Circuits, JobOptions
from qkforecast.backends.ibm.sampler import prepared_item
from qkforecast.devices.aer_export import scheduled
from qkforecast.devices.layout import Line
from qkforecast.devices.noise import Noise
from qkforecast.simulation.mps import GATES_PER_RUN, run_bound

# Gates times the entries of a density matrix that one call into Aer takes: about half a second.
_WORK_PER_RUN = 2**27


class LocalTile:
    """One tile of a device under a preset's noise. The whole chip is too wide to simulate."""

    def __init__(self, noise: Noise, target: Target, line: Line) -> None:
        self._noise = noise
        self._model = noise.aer_model(line)
        self._model.add_basis_gates(["x", "rzz"])  # Decoupling's pulses, and crosstalk.
        self._aer = AerSimulator(method="density_matrix", noise_model=self._model, target=target)

    def sample(self, part: Circuits, options: JobOptions, seed: int) -> Iterator[Ints]:
        """The (circuits, outcomes) counts of one tile's `part`, a few circuits at a time."""
        item, (qubits,) = prepared_item(self._aer, part, options), part.read_qubits
        circuit = item.circuit
        # Twirling drops the delays, and only decoupling writes new ones.
        if options.twirling and not options.decoupling:
            circuit = scheduled(circuit, self._aer.target)
        circuit = _saving_chances(self._model._pass_manager().run(circuit), qubits)
        gates = min(GATES_PER_RUN, _WORK_PER_RUN // 4 ** len(qubits))
        step, copies = max(1, gates // len(circuit)), options.randomizations
        generator = np.random.default_rng(seed)
        for rows in in_chunks(np.arange(len(part)), max(1, step // copies)):
            values, flips = part.values[rows], np.zeros(len(rows), dtype=np.int64)
            if options.twirling:
                values, flips = _twirled(item, rows, copies, generator)
            chances = np.vstack([self._chances(circuit, own) for own in in_chunks(values, step)])
            counts = generator.multinomial(
                options.executed_shots // copies, self._as_read(chances, qubits)
            )
            outcomes = np.arange(2 ** len(qubits)) ^ flips[:, np.newaxis]
            counts = np.take_along_axis(counts, outcomes, axis=1)
            yield counts.reshape(len(rows), copies, -1).sum(axis=1)

    def _chances(self, circuit: QuantumCircuit, values: Floats) -> Floats:
        results = run_bound(self._aer, circuit, values, shots=1, runtime_parameter_bind_enable=True)
        return np.array([result.data.probabilities for result in results])

    def _as_read(self, chances: Floats, qubits: Line) -> Floats:
        table = np.maximum(chances, 0.0)
        for bit, qubit in enumerate(qubits):
            up, down = self._noise.readout(qubit)
            table = np.array([[1 - up, down], [up, 1 - down]]) @ table.reshape(-1, 2, 2**bit)
        table = table.reshape(chances.shape)
        return table / table.sum(axis=1, keepdims=True)


def _saving_chances(circuit: QuantumCircuit, qubits: Line) -> QuantumCircuit:
    """The circuit up to its measurement of `qubits`. Its delays have left their errors already."""
    result = circuit.copy_empty_like()
    measured: set[Qubit] = set()
    for step in circuit.data:
        if step.name == "measure":
            measured.update(step.qubits)
        elif step.name not in ("delay", "barrier") and measured.isdisjoint(step.qubits):
            result.append(step, copy=False)
    result.append(SaveProbabilities(len(qubits)), qubits)
    return result


def _twirled(
    item: Any, rows: Ints, copies: int, generator: np.random.Generator
) -> tuple[Floats, Ints]:
    """The angles of each row's random copies, and the bits that each copy flips before reading."""
    (register,) = item.circuit.cregs
    arguments = item.samplex_arguments
    drawn = [
        item.samplex.sample(arguments[row] if arguments.ndim else arguments, copies, generator)
        for row in rows.tolist()
    ]
    flips = np.vstack([one[f"measurement_flips.{register.name}"][:, 0] for one in drawn])
    values = np.vstack([one["parameter_values"] for one in drawn]).astype(float)
    return values, flips @ 2 ** np.arange(register.size)
