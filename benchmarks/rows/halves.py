"""A noisy Gram matrix against the strongest outside route: our 2M half circuits on Aer.

The peer is handed the compiled halves, so it pays for no loader fit and no compilation. It runs
each half as one template with a row of angles for each window, the second half backward with
every channel's adjoint, and multiplies the density matrices. It gets whichever of Aer's settings
is fastest on a sample. Both sides give the chances of all zeros, with no shots and no mitigation.
"""

from collections.abc import Iterator
from functools import cache
from itertools import count

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, ParameterVector
from qiskit.quantum_info import PTM, SuperOp
from qiskit_aer import AerSimulator

from benchmarks.harness import Row, cpu_seconds
from benchmarks.peers import SCALE
from benchmarks.rows.noisy import WINDOWS
from qkforecast import AeRot, FidelityKernel, Noisy
from qkforecast.backends.pubs import build_pubs
from qkforecast.backends.requests import Overlaps
from qkforecast.data.splits import DataSpec, make_split
from qkforecast.devices.noise import Noise
from qkforecast.devices.steps import Part, Step

# For each number of qubits, the targets for a first matrix and for the next noise level.
TARGETS = {5: (18, 110), 8: (7, 22)}
SETTINGS = [
    {**fusion, "runtime_parameter_bind_enable": late}
    for fusion in ({"fusion_enable": False}, {"fusion_threshold": 1, "fusion_max_qubit": 2})
    for late in (False, True)
]
SAMPLES = {5: WINDOWS, 8: 2}


def windows_on(qubits: int, seed: int) -> np.ndarray:
    spec = DataSpec(window=2**qubits, train=WINDOWS, test=2)
    return make_split(spec, seed).train.inputs[:, 1].copy()


def half_on_aer(part: Part, noise: Noise, settings: dict, *, backward: bool) -> np.ndarray:
    """(windows, 4**qubits) states, or the effects of reading all zeros."""
    circuit, angles = QuantumCircuit(len(part.line)), ParameterVector("a", part.angles.shape[1])

    @cache
    def with_noise(step: Step) -> Instruction:
        channel = SuperOp(PTM(noise.step_channel(step, part.line)))
        return Instruction(
            "superop", len(step.places), 0, [(channel.adjoint() if backward else channel).data]
        )

    for place, qubit in enumerate(part.line if backward else ()):
        up, down = noise.readout(qubit)
        to_effect = np.outer([1 - up, 0, 0, down], [1, 0, 0, 0]).astype(complex)
        circuit.append(Instruction("superop", 1, 0, [to_effect]), [place])
    for step in part.steps[:: -1 if backward else 1]:
        if step.column is None:
            circuit.append(with_noise(step), step.places, copy=False)
        else:
            circuit.rz(angles[step.column], step.places)
    circuit.save_density_matrix()
    binds = dict(zip(angles, (-part.angles if backward else part.angles).T.tolist(), strict=True))
    simulator = AerSimulator(method="density_matrix", **settings)
    result = simulator.run(circuit, parameter_binds=[binds], shots=1).result()
    return np.array([each.data.density_matrix.data.ravel() for each in result.results])


def on_aer(windows: np.ndarray, settings: dict) -> tuple[float, np.ndarray]:
    noise = Noisy().resolved_noise
    (pub,) = build_pubs(Overlaps(AeRot(SCALE).encode(windows)), noise.device)
    ket, bra = pub.parts

    def gram() -> np.ndarray:
        states = half_on_aer(ket, noise, settings, backward=False)
        effects = half_on_aer(bra, noise, settings, backward=True)
        return effects.view(float) @ states.view(float).T

    return cpu_seconds(gram, repeats=3 if windows.shape[1] <= 32 else 1)


def chances(windows: np.ndarray, strength: float = 1.0) -> np.ndarray:
    return (
        FidelityKernel(AeRot(SCALE), Noisy(strength=strength, shots=None)).estimate(windows).value
    )


def ours(qubits: int) -> tuple[float, float]:
    """The seconds of a matrix of new windows under new noise, and of the next noise level."""
    chances(windows_on(qubits, 1)[:2])
    unseen = [windows_on(qubits, seed) for seed in range(5000, 5005)]
    windows, levels = unseen[0], count(1.5, 0.5)
    first, _ = cpu_seconds(lambda: chances(unseen.pop(), next(levels)))
    further, _ = cpu_seconds(lambda: chances(windows, next(levels)))
    return first, further


def rows() -> Iterator[Row]:
    peer = "Aer's density matrices of our 2M halves"
    for qubits, (first_target, next_target) in TARGETS.items():
        first, further = ours(qubits)
        windows = windows_on(qubits, 5000)
        best = min(SETTINGS, key=lambda settings: on_aer(windows[: SAMPLES[qubits]], settings)[0])
        seconds, theirs = on_aer(windows, best)
        assert np.abs(np.triu(theirs - chances(windows))).max() < 1e-10
        yield Row(f"Noisy Gram, first, {qubits} qubits", peer, first, seconds, first_target)
        work = f"Noisy Gram, next noise level, {qubits} qubits"
        yield Row(work, peer, further, seconds, next_target)
