"""Turning windows into circuits for a line of qubits."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import StatePreparation
from qiskit.quantum_info import Operator, Statevector
from qiskit.transpiler import CouplingMap, PassManager, generate_preset_pass_manager

from benchmarks.harness import Row, cpu_seconds
from benchmarks.peers import lorenz_windows, unit
from qkforecast.circuits.loaders.choose import clear_cache, load
from qkforecast.circuits.template import Loading


def with_qiskit(windows: np.ndarray, passes: PassManager) -> list[QuantumCircuit]:
    circuits = []
    for window in windows:
        circuit = QuantumCircuit(5)
        circuit.append(StatePreparation(window), circuit.qubits)
        circuits.append(passes.run(circuit))
    return circuits


def rows() -> Iterator[Row]:
    windows = unit(lorenz_windows(80))
    load(windows[:1], Loading())
    seconds, (ours,) = cpu_seconds(partial(load, windows, Loading()), before=clear_cache)
    passes = generate_preset_pass_manager(
        3, coupling_map=CouplingMap.from_line(5), basis_gates=["cz", "rz", "sx"], seed_transpiler=0
    )
    peer_seconds, theirs = cpu_seconds(partial(with_qiskit, windows, passes), repeats=3)
    template = ours.circuits.template.circuit
    for window, values, circuit in zip(windows, ours.circuits.values, theirs, strict=True):
        assert abs(Statevector(template.assign_parameters(values)).data @ window) ** 2 > 1 - 1e-4
        assert abs(Operator.from_circuit(circuit).data[:, 0] @ window) ** 2 > 1 - 1e-4
    stock = np.median([circuit.num_nonlocal_gates() for circuit in theirs])
    note = f"{template.num_nonlocal_gates()} CZ against {stock:.0f}"
    peer = "`StatePreparation`, level 3"
    yield Row("Loaders for 80 windows", peer, seconds, peer_seconds, 2, note)
