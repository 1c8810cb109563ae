"""A job's circuits on the channel simulator, in the device's place.

IBM's client prepares them as it would for the service, with its own pulses and random Paulis.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.transpiler import Target

from qkforecast.arrays import Floats, Ints, in_chunks
from qkforecast.backends.ibm.chunks import Circuits, JobOptions
from qkforecast.backends.ibm.sampler import prepared_item
from qkforecast.devices.calibration import Device
from qkforecast.devices.layout import Line
from qkforecast.devices.noise import Noise
from qkforecast.devices.noisy_steps import channel_circuit, readout_effects
from qkforecast.devices.steps import Part, Step, with_delays
from qkforecast.devices.targets import instruction_ticks
from qkforecast.simulation.channels import outcome_probabilities

# The numbers in the states that are simulated at once, and the most such states.
_BLOCK_NUMBERS, _BLOCK_STATES = 2**23, 1024


def sample_tile(
    part: Circuits, options: JobOptions, noise: Noise, target: Target, line: Line, seed: int
) -> Iterator[Ints]:
    """The (circuits, outcomes) counts of one tile's `part`, a few circuits at a time."""
    item, size, copies = prepared_item(target, part, options), len(line), options.randomizations
    places = tuple(map(line.index, part.read_qubits[0]))
    steps = _steps(item.circuit, noise.device, line)
    circuit = channel_circuit(Part(np.arange(len(part)), steps, part.values, line, places), noise)
    excited, effects = noise.excited(line), readout_effects(line, noise)
    outcomes = np.arange(2**size)
    on_places = (outcomes[:, np.newaxis] >> np.arange(size) & 1) @ 2 ** np.array(places)
    states = min(_BLOCK_STATES, _BLOCK_NUMBERS // 4**size)
    generator = np.random.default_rng(seed)
    for rows in in_chunks(np.arange(len(part)), max(1, states // copies)):
        if options.twirling:
            values, flips = _twirled(item, rows, copies, generator)
        else:
            values, flips = part.values[rows], np.zeros(len(rows), dtype=np.int64)
        pushed = (circuit.push(angles, excited) for angles in in_chunks(values, states))
        chances = np.vstack([outcome_probabilities(block, effects) for block in pushed]).clip(0)
        chances = np.take_along_axis(chances, on_places[outcomes ^ flips[:, np.newaxis]], axis=1)
        chances /= chances.sum(axis=1, keepdims=True)
        counts = generator.multinomial(options.executed_shots // copies, chances)
        yield counts.reshape(len(rows), copies, -1).sum(axis=1)


def _steps(circuit: QuantumCircuit, device: Device, line: Line) -> tuple[Step, ...]:
    """What runs on `line` until it is measured, with every wait, and as late as on the device."""
    place = {circuit.qubits[qubit]: index for index, qubit in enumerate(line)}
    column = {parameter: index for index, parameter in enumerate(circuit.parameters)}
    steps = []
    for item in circuit.data:
        if places := tuple(place[qubit] for qubit in item.qubits if qubit in place):
            ticks = instruction_ticks(device, item.operation, [line[k] for k in places])
            params = [] if item.name == "delay" else list(item.params)
            own = column[params.pop()] if params and isinstance(params[-1], Parameter) else None
            steps.append(Step(item.name, places, tuple(map(float, params)), own, ticks))
    kept: list[Step] = []
    measured: set[int] = set()
    for step in with_delays(steps, len(line), device.min_delay_ticks or 1, late=True):
        if step.name == "measure":
            measured.update(step.places)
        elif step.name != "barrier" and measured.isdisjoint(step.places):
            kept.append(step)
    return tuple(kept)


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
