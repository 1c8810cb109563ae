"""Noiseless fidelities and Bloch vectors of any width, in bounded memory.

The method depends on the template alone, and its cost is known before anything runs.
"""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.circuits.template import MAX_QUBITS, CircuitBatch
from qkforecast.errors import InputError, TooCostlyError
from qkforecast.memory import require_memory
from qkforecast.progress import Stage, track_blocks
from qkforecast.simulation import mps
from qkforecast.simulation.bases import state_bloch_vectors
from qkforecast.simulation.cones import (
    MAX_CONE_QUBITS,
    light_cones,
    noiseless_channels,
    reduced_states,
)
from qkforecast.simulation.gram import fidelities
from qkforecast.simulation.statevector import MAX_STATEVECTOR_QUBITS, statevectors
from qkforecast.wording import memory_text, time_text

MAX_SECONDS = 3600
# Up to here statevectors are quick, and nothing else is weighed.
_ALWAYS_STATEVECTORS = 20
# So few take no time, and need no plan.
_FEW_AMPLITUDES = 2**18
_DIAGONAL_ROWS = 16
_BLOCH_BYTES = 2**25
_HELD_BYTES = 5 * 2**28
_PASSING_BYTES = 2**28
_SECONDS_PER_AMPLITUDE, _GATES_PER_PASS = 3e-9, 50
_SECONDS_PER_PRODUCT = 2e-10

States = TypeVar("States")


class Ideal(NamedTuple):
    """A table, and a bound on what truncation has moved any probability behind it."""

    value: Floats
    truncation: float


class Method(NamedTuple, Generic[States]):
    """A way to hold a template's states. The costs are estimates, for one circuit or one pair."""

    states: Callable[[CircuitBatch], States]
    fidelities: Callable[[States, States | None], Floats]
    bloch_vectors: Callable[[CircuitBatch], Floats]
    state_bytes: int
    seconds: float
    pair_seconds: float
    truncation: float = 0.0


class ConeMethod(NamedTuple):
    """Light cones, which give Bloch vectors and no states. The fields are those of `Method`."""

    state_bytes: int
    seconds: float
    truncation: float = 0.0

    def bloch_vectors(self, batch: CircuitBatch) -> Floats:
        channels, excited = noiseless_channels(batch.template), np.zeros(batch.num_qubits)
        return reduced_states(channels, batch.gate_angles(), excited)[..., 1:]


def ideal_method(batch: CircuitBatch) -> Method:
    """The cheapest way to hold these circuits' states, or a `TooCostlyError`."""
    qubits, template = batch.num_qubits, batch.template
    if qubits <= _ALWAYS_STATEVECTORS:
        return _by_statevectors(batch)
    methods = [_by_statevectors(batch)] if qubits <= MAX_STATEVECTOR_QUBITS else []
    if template.blocks:
        reason = "Its evolution or matrix needs one. Write that as gates, with decompose()"
    else:
        plan = mps.chain_plan(template)
        if plan.bond <= mps.MAX_BOND:
            methods.append(_by_chains(plan))
        reason = (
            f"A matrix product state may need bonds of 2**{plan.bond.bit_length() - 1} and "
            f"{memory_text(plan.state_bytes)}; the limit is bonds of {mps.MAX_BOND}. Use fewer "
            "qubits, fewer layers or gates between neighbours"
        )
    if not methods:
        raise TooCostlyError(
            f"This circuit of {qubits} qubits cannot be simulated. A statevector takes "
            f"{memory_text(16 * 2**qubits)}; the limit is {MAX_STATEVECTOR_QUBITS} qubits. "
            f"{reason}, or run it on a device."
        )
    return min(methods, key=lambda method: method.seconds)


def bloch_method(batch: CircuitBatch) -> Method | ConeMethod:
    """As `ideal_method`, or light cones where they are cheaper."""
    methods: list[Method | ConeMethod] = []
    if batch.num_qubits > MAX_QUBITS and not batch.template.blocks:
        cones = light_cones(noiseless_channels(batch.template), batch.num_qubits)
        if cones.width <= MAX_CONE_QUBITS:
            row_bytes = 8 * len(batch.template.gates) + 32 * batch.num_qubits
            methods.append(ConeMethod(row_bytes, cones.seconds))
    try:
        methods.append(ideal_method(batch))
    except TooCostlyError:
        if not methods:
            raise
    method = min(methods, key=lambda one: one.seconds)
    require_time(len(batch) * method.seconds, batch)
    return method


def _by_statevectors(batch: CircuitBatch) -> Method:
    size = 2**batch.num_qubits
    passes = 1 + len(batch.template.gates) / _GATES_PER_PASS
    return Method(
        statevectors,
        fidelities,
        lambda rows: state_bloch_vectors(statevectors(rows)),
        16 * size,
        _SECONDS_PER_AMPLITUDE * size * passes,
        _SECONDS_PER_PRODUCT * size,
    )


def _by_chains(plan: mps.ChainPlan) -> Method:
    return Method(
        mps.chains,
        mps.chain_fidelities,
        mps.chain_bloch_vectors,
        2 * plan.state_bytes,  # Aer's tensors, and their padded copy
        plan.seconds,
        _SECONDS_PER_PRODUCT * len(plan.sites) * (4 * plan.bond**3 + 1000),
        plan.truncation,
    )


def ideal_fidelities(
    left: CircuitBatch, right: CircuitBatch | None = None, *, diagonal: bool = False
) -> Ideal:
    """|⟨left_i|right_j⟩|², or those with i = j. States that do not fit are simulated again."""
    kets = left if right is None else right
    if max(len(left), len(kets)) << left.num_qubits <= _FEW_AMPLITUDES:
        bras, ends = statevectors(left), None if right is None else statevectors(right)
        if not diagonal:
            return Ideal(fidelities(bras, ends), 0.0)
        products = np.vecdot(bras, bras if ends is None else ends)
        return Ideal(np.minimum(np.abs(products) ** 2, 1.0), 0.0)
    method = fidelity_method(left, right, diagonal=diagonal)
    if not diagonal:
        return Ideal(_in_blocks(method, left, right), 2 * method.truncation)
    if right is None:
        return Ideal(np.ones(len(left)), 0.0)
    table = np.empty(len(left))
    step = min(_DIAGONAL_ROWS, _PASSING_BYTES // method.state_bytes)
    for rows in track_blocks(len(left), step, "Comparing states"):
        states = method.states(left[rows]), method.states(right[rows])
        table[rows] = method.fidelities(*states).diagonal()
    return Ideal(table, 2 * method.truncation)


def fidelity_method(left: CircuitBatch, right: CircuitBatch | None, *, diagonal: bool) -> Method:
    """The method of `ideal_fidelities`, once it is known to finish in time."""
    method, kets = ideal_method(left), left if right is None else right
    if kets.template.digest != left.template.digest:
        if left.num_qubits > MAX_STATEVECTOR_QUBITS:
            raise InputError(
                f"The two batches have different circuits, of {left.num_qubits} qubits; past "
                f"{MAX_STATEVECTOR_QUBITS} they must share one. Use one feature map for both."
            )
        method = _by_statevectors(left)
    require_time(_seconds(method, len(left), len(kets), right is None, diagonal), left)
    held = min(len(kets) * method.state_bytes, max(_HELD_BYTES, method.state_bytes))
    passing = min(len(left) * method.state_bytes, max(_PASSING_BYTES, method.state_bytes))
    require_memory(
        held * (1 + (left.num_qubits <= MAX_QUBITS)) + passing,  # Short states are packed again.
        f"The states of {len(kets):,} windows of {left.num_qubits} qubits",
        "Use fewer windows, landmarks, or a smaller circuit.",
    )
    return method


def _seconds(
    method: Method, rows: int, columns: int, mirror: bool, diagonal: bool = False
) -> float:
    if diagonal:
        return rows * (2 * method.seconds + method.pair_seconds)
    held = _blocks(columns, _HELD_BYTES // method.state_bytes)
    passing = sum(block.start if mirror else rows for block in held)
    pairs = rows * columns / (1 + mirror)
    return (columns + passing) * method.seconds + pairs * method.pair_seconds


def _in_blocks(method: Method, left: CircuitBatch, right: CircuitBatch | None) -> Floats:
    """As many kets as fit are held, while the bras pass by."""
    kets, mirror = left if right is None else right, right is None
    seconds = _seconds(method, len(left), len(kets), mirror)
    with Stage("Kernel matrix", seconds, counts=False) as stage:

        def simulated(batch: CircuitBatch) -> object:
            with stage.part(len(batch) * method.seconds):
                return method.states(batch)

        def compared(bras: object, ends: object | None, pairs: float) -> Floats:
            with stage.part(pairs * method.pair_seconds):
                return method.fidelities(bras, ends)

        held = list(_blocks(len(kets), _HELD_BYTES // method.state_bytes))
        if mirror and len(held) == 1:
            return compared(simulated(kets), None, len(kets) ** 2 / 2)
        table = np.empty((len(left), len(kets)))
        for columns in held:
            states, width = simulated(kets[columns]), columns.stop - columns.start
            if mirror:
                table[columns, columns] = compared(states, None, width**2 / 2)
            step = _PASSING_BYTES // max(method.state_bytes, 8 * width)
            for rows in _blocks(columns.start if mirror else len(left), step):
                pairs = (rows.stop - rows.start) * width
                table[rows, columns] = compared(simulated(left[rows]), states, pairs)
                if mirror:
                    table[columns, rows] = table[rows, columns].T
            del states  # before the next block is made
        return table


def ideal_bloch_vectors(batch: CircuitBatch) -> Ideal:
    """(rows, qubits, 3) means of X, Y and Z."""
    method = bloch_method(batch)
    vectors = np.empty((len(batch), batch.num_qubits, 3))
    for rows in track_blocks(len(batch), _BLOCH_BYTES // method.state_bytes, "Projecting windows"):
        vectors[rows] = method.bloch_vectors(batch[rows])
    return Ideal(vectors, method.truncation)


def require_time(seconds: float, batch: CircuitBatch) -> None:
    if seconds > MAX_SECONDS:
        raise TooCostlyError(
            f"Simulating {len(batch):,} windows of {batch.num_qubits} qubits would take about "
            f"{time_text(seconds)}; the limit is {time_text(MAX_SECONDS)} for one request. Use "
            "fewer windows, landmarks, or a smaller circuit."
        )


def _blocks(count: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
