"""Exact and finite-shot Gram matrices."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pennylane as qml
import qulacs
from qiskit_machine_learning.kernels import FidelityStatevectorKernel

from benchmarks.harness import ROOT, Row, cpu_seconds, peak_bytes, released_source, run_python
from benchmarks.peers import SCALE, lorenz_windows, qiskit_feature_map, rotations, unit
from qkforecast import AeRot, FidelityKernel
from qkforecast.simulation.statevector import statevectors

# It prints the seconds, and the root mean square error off the diagonal. Cholesky raises unless
# the matrix is positive semidefinite.
SHOTS_PROGRAM = """
import time
import numpy as np
from qkforecast import AeRot, FidelityKernel
X, kernel = np.load("windows.npy"), FidelityKernel(AeRot(), "shots")
kernel.measure(X[:9])
start = time.process_time()
matrix = {call}
seconds = time.process_time() - start
np.linalg.cholesky(matrix + 1e-8 * np.eye(len(X)))
errors = np.triu(matrix - FidelityKernel(AeRot())(X), 1)
print([seconds, float(np.linalg.norm(errors)) / (len(X) * (len(X) - 1) / 2) ** 0.5])
"""


def ours(windows: np.ndarray) -> np.ndarray:
    return FidelityKernel(AeRot(SCALE))(windows)


def plain_gram(states: np.ndarray) -> np.ndarray:
    return abs(states @ states.conj().T) ** 2


def with_qulacs(windows: np.ndarray) -> np.ndarray:
    gates, state = rotations(32), qulacs.QuantumState(5)
    circuit = qulacs.ParametricQuantumCircuit(5)
    for _, axis, qubit in gates:
        getattr(circuit, f"add_parametric_R{axis.upper()}_gate")(qubit, 0.0)
    states = []
    for window in unit(windows):
        for j, angle in enumerate((-window / SCALE).tolist()):
            circuit.set_parameter(j, angle)
        state.load(window)
        circuit.update_quantum_state(state)
        states.append(state.get_vector())
    return plain_gram(np.array(states))


@qml.qnode(qml.device("default.qubit", wires=5), diff_method=None)
def pennylane_states(windows: np.ndarray) -> np.ndarray:
    qml.StatePrep(windows, wires=range(5))
    for j, axis, qubit in rotations(32):
        getattr(qml, f"R{axis.upper()}")(windows[:, j] / SCALE, wires=4 - qubit)
    return qml.state()


def with_qiskit(windows: np.ndarray, shots: int | None = None) -> np.ndarray:
    # Its PSD repair uses a non-symmetric eigensolver, which can spoil a valid matrix.
    kernel = FidelityStatevectorKernel(
        feature_map=qiskit_feature_map(32), shots=shots, enforce_psd=False
    )
    return kernel.evaluate(unit(windows))


def beside_the_release() -> Iterator[Row]:
    """The release's `kernel(X)` is its `measure(X).matrix`, so one run of it serves both rows."""
    with released_source() as released, TemporaryDirectory() as folder:
        np.save(Path(folder, "windows.npy"), lorenz_windows(4000))

        def timed(source: Path, call: str) -> list[float]:
            program = SHOTS_PROGRAM.format(call=call)
            return json.loads(run_python(source, ["-c", program], Path(folder)).output)

        peer_seconds, peer_error = timed(released, "kernel(X)")
        seconds, error = timed(ROOT, "kernel(X)")
        # No entry is moved, so none is further off than 1,024 shots leave it.
        assert error < 0.5 / 32
        note = f"a noise term for the clipping; errors of {error:.4f} against {peer_error:.4f}"
        yield Row("Gram with shots, 4,000 windows", "Released", seconds, peer_seconds, 5, note)
        seconds, error = timed(ROOT, "kernel.measure(X).matrix")
        np.testing.assert_allclose(error, peer_error, rtol=0.02)
        yield Row("The same, clipped by `measure`", "Released", seconds, peer_seconds, 1)


def rows() -> Iterator[Row]:
    windows = lorenz_windows(80)
    exact = ours(windows)
    seconds, _ = cpu_seconds(partial(ours, windows), repeats=51)
    for peer, work, target in [
        ("qulacs", with_qulacs, 4),
        ("PennyLane", lambda w: plain_gram(pennylane_states(unit(w))), 2),
        ("`FidelityStatevectorKernel`", with_qiskit, 150),
    ]:
        peer_seconds, theirs = cpu_seconds(partial(work, windows), repeats=11)
        np.testing.assert_allclose(theirs, exact, atol=1e-9)
        yield Row("Exact Gram, 80 windows", peer, seconds, peer_seconds, target)

    def repaired() -> np.ndarray:
        """The peer makes its matrix positive semidefinite, and adds no noise term."""
        return FidelityKernel(AeRot(SCALE), "shots").measure(windows).matrix

    repaired()
    seconds, sampled = cpu_seconds(repaired, repeats=51)
    peer_seconds, theirs = cpu_seconds(partial(with_qiskit, windows, 1024))
    errors = [np.linalg.norm(matrix - exact) for matrix in (sampled, theirs)]
    assert errors[0] < 1.2 * errors[1] < 0.1 * np.linalg.norm(exact)
    yield Row("Gram, 1,024 shots", "`FidelityStatevectorKernel`", seconds, peer_seconds, 100)

    for count in (2000, 8000):
        windows = lorenz_windows(count)
        seconds, matrix = cpu_seconds(partial(ours, windows), repeats=7)
        peer_seconds, theirs = cpu_seconds(
            lambda windows=windows: plain_gram(statevectors(AeRot(SCALE).encode(windows))),
            repeats=7,
        )
        np.testing.assert_allclose(matrix[::37], theirs[::37], atol=1e-12)
        memory = f"{peak_bytes(partial(ours, windows)) / matrix.nbytes:.2f}× the result's memory"
        work = f"Exact Gram, {count:,} windows"
        yield Row(work, "Batched states and NumPy", seconds, peer_seconds, 2, memory)

    yield from beside_the_release()
