"""Wide circuits of little entanglement, as Aer's matrix product states.

The gates alone bound every bond, so the cost and the truncation are known before anything runs.
Aer is given no cap on the bonds, and drops only Schmidt weights below `_DROPPED`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import sqrt
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache, cached
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.circuits.template import BASIS, CircuitBatch, Template
from qkforecast.errors import RunError
from qkforecast.progress import Stage, track_blocks
from qkforecast.simulation.bases import bloch_vectors
from qkforecast.simulation.fusion import Flip, Fused, Run, fuse, qubit_orders, qubits_of
from qkforecast.simulation.gram import compared_rows

if TYPE_CHECKING:
    from qiskit.result.models import ExperimentResult
    from qiskit_aer import AerSimulator

MAX_BOND = 64
_DROPPED = 1e-16
# Aer copies the circuit for each row of parameters, so memory grows with rows times gates.
GATES_PER_RUN = 100_000
_SECONDS_PER_RUN = 1.0
_ENVIRONMENT_NUMBERS = 2**21

# For each site, (rows, left bond, 2, right bond) tensors in right-canonical form.
Chains = list[Complexes]


@dataclass(frozen=True, eq=False)
class ChainPlan:
    """A template's qubits as sites on a chain.

    Attributes:
        sites: The site of each qubit.
        bond: A bound on every bond at every moment.
        splits: How many singular value decompositions a circuit takes.
    """

    template: Template
    operations: list[Fused]
    sites: Ints
    bond: int
    splits: int

    @classmethod
    def along(cls, template: Template, operations: list[Fused], sites: Ints) -> "ChainPlan":
        size, places = len(sites), sites.tolist()
        # Each operation at most doubles the Schmidt rank of every cut that it crosses.
        crossings, splits, moved = np.zeros(size, dtype=np.int64), 0, 0
        for operation in operations:
            own = sorted(places[qubit] for qubit in qubits_of(operation.mask))
            crossings[own[0] : own[-1]] += 1
            span = own[-1] - own[0]
            # It swaps a qubit over and back, and a longer parity is first gathered by CXs.
            splits += max(2 * span - len(own) + 1, 0) * (2 if len(own) > 2 else 1)
            moved |= span > 1
        halves = np.minimum(np.arange(1, size + 1), np.arange(size)[::-1])
        doublings = int(np.minimum(crossings + moved, halves).max())
        return cls(template, operations, sites, 2**doublings, splits)

    @property
    def state_bytes(self) -> int:
        return 32 * len(self.sites) * self.bond**2

    @property
    def seconds(self) -> float:
        """About what one circuit takes."""
        return 5e-6 * len(self.template.gates) + 4e-9 * self.splits * min(self.bond, 2**99) ** 3

    @property
    def truncation(self) -> float:
        """A bound on the trace distance of a state from the exact one.

        A split has at most twice the bond in weights, and the angles that it loses add.
        """
        return self.splits * sqrt(2 * self.bond * _DROPPED)

    @cached_property
    def circuit(self) -> tuple[QuantumCircuit, Ints, Floats]:
        """Gates between neighbours, and the gate and offset behind each of their parameters."""
        circuit = QuantumCircuit(len(self.sites))
        angles = iter(ParameterVector("a", len(self.template.gates) + len(self.operations)))
        sources = []
        for operation in self.operations:
            own = sorted(self.sites[qubits_of(operation.mask)].tolist())
            if isinstance(operation, Run):
                for gate in operation.gates:
                    getattr(circuit, BASIS[self.template.gates[gate, 0]])(next(angles), own[0])
                    sources.append((gate, 0.0))
            elif isinstance(operation, Flip):
                _join(circuit, "cx", *self.sites[[operation.control, operation.target]].tolist())
            else:
                _add_phase(circuit, own, next(angles))
                sources.append((operation.gate, operation.offset))
        gates, offsets = np.array(sources).reshape(-1, 2).T
        return circuit, gates.astype(np.int64), offsets


def _add_phase(circuit: QuantumCircuit, sites: list[int], angle: object) -> None:
    if len(sites) == 1:
        circuit.rz(angle, sites[0])
        return
    *ladder, last = pairwise(sites)
    for pair in ladder:
        _join(circuit, "cx", *pair)
    _join(circuit, "rzz", *last, angle)
    for pair in reversed(ladder):
        _join(circuit, "cx", *pair)


def _join(circuit: QuantumCircuit, name: str, first: int, second: int, *angle: object) -> None:
    """Aer would leave its qubits where its own swaps take them, and the bonds unbounded."""
    path = range(first, second, 1 if second > first else -1)
    for pair in pairwise(path):
        circuit.swap(*pair)
    getattr(circuit, name)(*angle, path[-1], second)
    for pair in pairwise(path[::-1]):
        circuit.swap(*pair)


@cached(LRUCache(16), key=lambda template: template.digest)
def chain_plan(template: Template) -> ChainPlan:
    """The cheapest order of the qubits that was found."""
    _, first, second = template.gates.T
    operations, orders = fuse(template.gates), qubit_orders(first, second, template.num_qubits)
    plans = (ChainPlan.along(template, operations, np.argsort(order)) for order in orders)
    with Stage("Ordering the qubits"):
        return min(plans, key=lambda plan: plan.seconds)


def chains(batch: CircuitBatch) -> Chains:
    """The batch's states, on the sites of its `chain_plan`."""
    states = list(_states(batch))
    sites = []
    for tensors in zip(*states, strict=True):
        site = np.zeros((len(tensors), *np.max([one.shape for one in tensors], axis=0)), complex)
        for padded, tensor in zip(site, tensors, strict=True):
            padded[: tensor.shape[0], :, : tensor.shape[2]] = tensor
        sites.append(site)
    return sites


def _states(batch: CircuitBatch) -> Iterator[list[Complexes]]:
    from qiskit_aer import AerSimulator

    plan = chain_plan(batch.template)
    gates, sources, offsets = plan.circuit
    circuit = gates.copy()
    circuit.save_matrix_product_state("state")
    # Aer's own decomposition: with `mps_lapack`, large bonds can crash the process.
    simulator = AerSimulator(
        method="matrix_product_state",
        matrix_product_state_truncation_threshold=_DROPPED,
    )
    step = min(GATES_PER_RUN // len(circuit), int(_SECONDS_PER_RUN / (plan.seconds or 1)))
    for rows in track_blocks(len(batch), step, "Simulating circuits"):
        values = batch[rows].gate_angles()[:, sources] + offsets
        for experiment in run_bound(simulator, circuit, values, shots=1):
            gammas, weights = experiment.data.state
            yield [
                np.stack(gamma, axis=1) * weight
                for gamma, weight in zip(gammas, [*weights, 1.0], strict=True)
            ]


def run_bound(
    simulator: "AerSimulator", circuit: QuantumCircuit, values: Floats, **options: int
) -> list["ExperimentResult"]:
    """Aer's result for each row of `values`."""
    binds = dict(zip(circuit.parameters, values.T.tolist(), strict=True))
    result = simulator.run(
        circuit if binds else [circuit] * len(values),
        parameter_binds=[binds] if binds else None,
        **options,
    ).result()
    if not result.success:
        raise RunError(f"Aer failed: {result.status}")
    return list(result.results)


def chain_fidelities(left: Chains, right: Chains | None = None) -> Floats:
    """As `gram.fidelities`."""
    kets = left if right is None else right
    bond = max(site.shape[1] for site in (*left, *kets))
    result = np.zeros((len(left[0]), len(kets[0])))
    step = max(1, min(16, _ENVIRONMENT_NUMBERS // (len(kets[0]) * bond**2)))
    for rows in compared_rows(result, step, right is None):
        columns = slice(rows.start if right is None else 0, None)
        own = result[rows, columns]
        # (bras, kets, the bra's bond, the ket's bond)
        environment = np.ones((*own.shape, 1, 1), dtype=complex)
        for bra, ket in zip(left, kets, strict=True):
            half = np.einsum("ijab,jbsd->ijasd", environment, ket[columns], optimize=True)
            environment = np.einsum("iasc,ijasd->ijcd", bra[rows].conj(), half, optimize=True)
        own[:] = np.minimum(np.abs(environment[:, :, 0, 0]) ** 2, 1.0)
        if right is None:
            upper = np.triu(result[rows, rows], 1)
            result[columns, rows] = own.T
            result[rows, rows] = upper + upper.T + np.eye(len(upper))
    return result


def chain_bloch_vectors(batch: CircuitBatch) -> Floats:
    """(rows, qubits, 3) means of X, Y and Z."""
    reduced = np.empty((len(batch), batch.num_qubits, 2, 2), dtype=complex)
    for row, state in zip(reduced, _states(batch), strict=True):
        weights = np.ones(1)
        for site, tensor in enumerate(state):
            weighted = tensor.conj() * weights[:, np.newaxis, np.newaxis]
            row[site] = np.einsum("asb,atb->st", tensor, weighted)
            weights = (tensor * weighted).real.sum(axis=(0, 1))
    return bloch_vectors(reduced[:, chain_plan(batch.template).sites])
