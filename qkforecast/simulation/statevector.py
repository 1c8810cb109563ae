"""Statevectors of a whole batch at once."""

import numpy as np

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.circuits.template import CX, CZ, RX, RZ, CircuitBatch, PlacedBlock
from qkforecast.compiled import compiled
from qkforecast.errors import TooCostlyError
from qkforecast.memory import require_memory
from qkforecast.progress import track_blocks
from qkforecast.simulation.lanes import load, splat, store
from qkforecast.simulation.packing import from_lanes, in_lanes
from qkforecast.simulation.stages import run_in_stages
from qkforecast.simulation.turns import half_angle_parts
from qkforecast.wording import memory_text

MAX_STATEVECTOR_QUBITS = 24
_MAX_BYTES = 2**31
# Rows are simulated in blocks of about this many numbers, which stay in cache.
_BLOCK_NUMBERS = 2**15
_LONG_NUMBERS = 2**21
# Short states run side by side, gate after gate. From here on, fusing the gates pays.
_FUSED_QUBITS = 8


def statevectors(batch: CircuitBatch) -> Complexes:
    """(rows, 2**qubits) amplitudes in Qiskit's bit order, up to a phase for each row."""
    require_statevectors(batch)
    size, template = 2**batch.num_qubits, batch.template
    states = np.zeros((len(batch), size), dtype=np.complex128)
    if batch.amplitudes is None:
        states[:, 0] = 1.0
    else:
        states[:] = batch.amplitudes
    # Few rows share the cost of a call, until one alone takes long enough to report on.
    step = max(_BLOCK_NUMBERS // size, min(8, _LONG_NUMBERS // size))
    for block in track_blocks(len(batch), step, "Simulating circuits"):
        rows, own = batch[block], states[block]
        angles, done, fresh = rows.gate_angles(), 0, batch.amplitudes is None
        # Each exact block runs in place of the gates that approximate it.
        for placed in template.blocks:
            before = slice(done, placed.gates.start)
            _run(own, template.gates[before], angles[:, before], from_zeros=fresh)
            for row in range(0, len(own), few := max(1, _LONG_NUMBERS // size)):
                part = slice(row, row + few)
                own[part] = _after_block(own[part], placed, rows[part])
            done, fresh = placed.gates.stop, False
        _run(own, template.gates[done:], angles[:, done:], from_zeros=fresh)
    return states


def require_statevectors(batch: CircuitBatch) -> None:
    size = 2**batch.num_qubits
    if batch.num_qubits > MAX_STATEVECTOR_QUBITS or 16 * size * len(batch) > _MAX_BYTES:
        raise TooCostlyError(
            f"This needs the statevectors of {len(batch):,} circuits of {batch.num_qubits} qubits, "
            f"{memory_text(16 * size * len(batch))}; the limits are {MAX_STATEVECTOR_QUBITS} "
            f"qubits and {memory_text(_MAX_BYTES)}. Use a narrower circuit, or fewer of them."
        )
    require_memory(
        16 * size * len(batch),
        f"The statevectors of {len(batch):,} circuits of {batch.num_qubits} qubits",
        "Use a narrower circuit, or fewer of them.",
    )


def _run(states: Complexes, gates: Ints, angles: Floats, *, from_zeros: bool) -> None:
    if states.shape[1] >= 2**_FUSED_QUBITS:
        run_in_stages(states, gates, angles, from_zeros=from_zeros)
        return
    lanes = in_lanes(states.view(float))
    apply_gates(lanes, gates, in_lanes(angles))
    states.view(float)[:] = from_lanes(lanes, len(states))


def _after_block(states: Complexes, placed: PlacedBlock, batch: CircuitBatch) -> Complexes:
    size, own = batch.num_qubits, len(placed.qubits)
    # Qubit q is axis size - q, after the rows. The block's go last, its first qubit innermost.
    axes, last = [size - qubit for qubit in reversed(placed.qubits)], range(-own, 0)
    moved = np.moveaxis(states.reshape(-1, *[2] * size), axes, last)
    parameters = batch.template.parameters
    bindings = [dict(zip(parameters, row, strict=True)) for row in batch.values.tolist()]
    images = placed.block.apply(moved.reshape(len(states), -1, 2**own), bindings)
    return np.moveaxis(images.reshape(moved.shape), last, axes).reshape(states.shape)


def apply_gates(states: Floats, gates: Ints, angles: Floats) -> None:
    """Run `gates` in place. The states' parts and the (rows, gates) angles are `in_lanes`."""
    _apply_gates(states, gates, *half_angle_parts(angles))


@compiled(_nrt=False, error_model="numpy")
def _apply_gates(states: Floats, gates: Ints, cos: Floats, sin: Floats) -> None:
    """Amplitude i has its real part in slot 2i, and its imaginary part in the next.

    A gate acts on pairs of slots. Most pair like parts of two amplitudes, but RX pairs unlike
    parts, and RZ the two parts of one.
    """
    for g in range(gates.shape[0]):
        kind, control, target = gates[g, 0], 2 << gates[g, 1], 2 << gates[g, 2]
        for low in range(states.shape[0]):
            if low & target or (kind >= CX and not low & control):
                continue
            x, y = low, low | target
            if kind == RX:
                x, y = (y, x ^ 1) if low & 1 else (x | 1, y)
            elif kind == RZ:
                x, y = (y ^ 1, y) if low & 1 else (x | 1, x)
            for group in range(states.shape[1]):
                a, b = load(states, (x, group)), load(states, (y, group))
                if kind == CX:
                    a, b = b, a
                elif kind == CZ:
                    b = splat(0.0) - b
                else:
                    c, s = load(cos, (g, group)), load(sin, (g, group))
                    a, b = c * a - s * b, s * a + c * b
                store(states, (x, group), a)
                store(states, (y, group), b)
