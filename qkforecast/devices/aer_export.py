"""Our noise as a real Aer model."""

from copy import copy

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Delay, Instruction
from qiskit.circuit.library import UnitaryGate
from qiskit.dagcircuit import DAGCircuit
from qiskit.quantum_info import PTM, Choi, Kraus
from qiskit.transpiler import TransformationPass
from qiskit_aer import AerJob, AerSimulator
from qiskit_aer.noise import LocalNoisePass, NoiseModel, QuantumError, ReadoutError, pauli_error

from qkforecast.arrays import Floats
from qkforecast.devices.crosstalk import Crosstalk, with_crosstalk
from qkforecast.devices.entanglers import ENTANGLERS, ROTATIONS, SELF_INVERSE
from qkforecast.devices.noise import Noise
from qkforecast.devices.steps import Step
from qkforecast.devices.targets import instruction_ticks

# The device gates that Aer's density matrices may not know.
_FOREIGN = ENTANGLERS.keys() - {*SELF_INVERSE, *ROTATIONS}


def export_noise(noise: Noise, line: tuple[int, ...]) -> NoiseModel:
    device = noise.device
    one_qubit = sorted({device.rz.name, *device.pulse_gates, "x"})  # Decoupling adds x.
    instructions = device.two_qubit_instructions(line)
    model = NoiseModel(basis_gates=[*one_qubit, *{name for name, _ in instructions}])
    instructions += [(name, (qubit,)) for qubit in line for name in (*one_qubit, "measure")]
    for name, qubits in instructions:
        if (error := _error(noise.gate(name, qubits))) is not None:
            model.add_quantum_error(error, name, qubits)
    for qubit in line:
        up, down = noise.readout(qubit)
        model.add_readout_error(ReadoutError([[1 - up, up], [down, 1 - down]]), [qubit])
    if noise.gathers_phase:
        model._custom_noise_passes.append(_CrosstalkPass(noise, line))
    model._custom_noise_passes.append(LocalNoisePass(_IdleErrors(noise, line), op_types=Delay))
    return ready_for_aer(model, noise, line)


def ready_for_aer(model: NoiseModel, noise: Noise, line: tuple[int, ...]) -> NoiseModel:
    """`model`, or a copy whose qubits start as `noise.excited` says and that knows every gate."""
    passes: list[TransformationPass] = []
    if (excited := noise.excited(line)).any():
        passes.append(_ResetErrors(dict(zip(line, excited.tolist(), strict=True))))
    if any(name in _FOREIGN for name, _ in noise.device.two_qubit_instructions(line)):
        passes.append(_AsMatrices())
    if not passes:
        return model
    model = copy(model)
    model._custom_noise_passes = [*model._custom_noise_passes, *passes]
    return model


class Simulator(AerSimulator):
    """Aer leaves out a model's passes unless a circuit has a delay. This one always runs them."""

    def run(self, circuits: QuantumCircuit | list[QuantumCircuit], **options: object) -> AerJob:
        given = [circuits] if isinstance(circuits, QuantumCircuit) else circuits
        return super().run(list(map(self._prepared, given)), **options)

    def _prepared(self, circuit: QuantumCircuit) -> QuantumCircuit:
        model = self.options.noise_model
        passes = model and model._pass_manager()
        return passes.run(circuit) if passes and "delay" not in circuit.count_ops() else circuit


def _error(channel: Floats) -> QuantumError | None:
    if np.array_equal(channel, np.eye(len(channel))):
        return None
    # Qiskit's own conversion drops weights under 1e-8, which adds up over a circuit.
    weights, vectors = np.linalg.eigh(Choi(PTM(channel)).data)
    size = round(len(channel) ** 0.5)
    kept = (vectors * np.sqrt(np.abs(weights))).T[weights > 1e-14]
    return QuantumError(Kraus([vector.reshape(size, size).T for vector in kept]))


class _IdleErrors:
    def __init__(self, noise: Noise, line: tuple[int, ...]) -> None:
        self.noise, self.line = noise, line
        self.known: dict[tuple[int, int], QuantumError | None] = {}

    def __call__(self, delay: Instruction, qubits: list[int]) -> QuantumError | None:
        if qubits[0] not in self.line:  # Scheduling pads the whole chip.
            return None
        key = (qubits[0], delay.duration)
        if key not in self.known:
            self.known[key] = _error(self.noise.idle(*key))
        return self.known[key]


class _AsMatrices(TransformationPass):
    """Aer finds the errors of a matrix by its label."""

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        for node in dag.named_nodes(*_FOREIGN):
            dag.substitute_node(node, UnitaryGate(node.matrix, label=node.name))
        return dag


class _ResetErrors(TransformationPass):
    def __init__(self, excited: dict[int, float]) -> None:
        super().__init__()
        self.excited = excited

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        for qubit, chance in self.excited.items():
            flip = pauli_error([("X", chance), ("I", 1 - chance)])
            dag.apply_operation_front(flip.to_instruction(), [dag.qubits[qubit]])
        return dag


class _CrosstalkPass(TransformationPass):
    """Adds the rotations of `with_crosstalk`."""

    def __init__(self, noise: Noise, line: tuple[int, ...]) -> None:
        super().__init__()
        self.noise, self.line = noise, line

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        result = dag.copy_empty_like()
        nodes, steps = [], []
        for node in dag.topological_op_nodes():
            qubits = [dag.find_bit(qubit).index for qubit in node.qargs]
            if own := [qubit for qubit in qubits if qubit in self.line]:
                nodes.append(node)
                places = tuple(map(self.line.index, own))
                # Phases after the last gate change no outcome, so a reading takes no time here.
                is_read = node.name == "measure"
                ticks = 0 if is_read else instruction_ticks(self.noise.device, node.op, own)
                steps.append(Step(node.name, places, ticks=ticks))
            elif node.name != "delay":
                result.apply_operation_back(node.op, node.qargs, node.cargs)
        for item in with_crosstalk(steps, self.noise, self.line):
            if isinstance(item, Crosstalk):
                on = [dag.qubits[self.line[place]] for place in item.places]
                # The label keeps the noise of a device's own rotations off it.
                result.apply_operation_back(item.gate("crosstalk"), on)
            else:
                node = nodes[item]
                result.apply_operation_back(node.op, node.qargs, node.cargs)
        return result
