"""Statevectors of a whole batch at once."""

import numpy as np

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.circuits.template import CX, CZ, RX, RY, CircuitBatch, PlacedBlock
from qkforecast.compiled import compiled
from qkforecast.errors import TooCostlyError
from qkforecast.simulation.stages import run_in_stages
from qkforecast.wording import memory_text

MAX_STATEVECTOR_QUBITS = 24
_MAX_BYTES = 2**31
# Rows are simulated in blocks of about this many numbers, which stay in cache.
_BLOCK_NUMBERS = 2**15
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
    step = max(8, _BLOCK_NUMBERS // size)
    for start in range(0, len(batch), step):
        rows, own = batch[start : start + step], states[start : start + step]
        angles, done, fresh = rows.gate_angles(), 0, batch.amplitudes is None
        # Each exact block runs in place of the gates that approximate it.
        for placed in template.blocks:
            before = slice(done, placed.gates.start)
            _run(own, template.gates[before], angles[:, before], from_zeros=fresh)
            for row in range(0, len(own), few := max(1, _BLOCK_NUMBERS * 2**6 // size)):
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


def _run(states: Complexes, gates: Ints, angles: Floats, *, from_zeros: bool) -> None:
    if states.shape[1] >= 2**_FUSED_QUBITS:
        run_in_stages(states, gates, angles, from_zeros=from_zeros)
        return
    half_angles = np.ascontiguousarray(angles.T) / 2
    real, imag = states.real.T.copy(), states.imag.T.copy()
    apply_gates(real, imag, gates, np.cos(half_angles), np.sin(half_angles))
    states.real, states.imag = real.T, imag.T


def _after_block(states: Complexes, placed: PlacedBlock, batch: CircuitBatch) -> Complexes:
    size, own = batch.num_qubits, len(placed.qubits)
    # Qubit q is axis size - q, after the rows. The block's go last, its first qubit innermost.
    axes, last = [size - qubit for qubit in reversed(placed.qubits)], range(-own, 0)
    moved = np.moveaxis(states.reshape(-1, *[2] * size), axes, last)
    parameters = batch.template.parameters
    bindings = [dict(zip(parameters, row, strict=True)) for row in batch.values.tolist()]
    images = placed.block.apply(moved.reshape(len(states), -1, 2**own), bindings)
    return np.moveaxis(images.reshape(moved.shape), last, axes).reshape(states.shape)


@compiled
def apply_gates(real: Floats, imag: Floats, gates: Ints, cos: Floats, sin: Floats) -> None:
    """Run `gates` on (2**qubits, lanes) states; `cos` and `sin` are (gates, lanes), half angle."""
    for g in range(len(gates)):
        apply_gate(real, imag, gates[g, 0], gates[g, 1], gates[g, 2], cos[g], sin[g])


@compiled(fastmath={"contract"})
def apply_gate(
    real: Floats, imag: Floats, kind: int, qubit: int, target: int, cos: Floats, sin: Floats
) -> None:
    """Run one gate in place. Lanes are innermost so that the loops vectorise."""
    size, lanes = real.shape
    for low in range(size):
        if low >> target & 1 or (kind >= CX and not low >> qubit & 1):
            continue
        high = low | 1 << target
        re0, im0, re1, im1 = real[low], imag[low], real[high], imag[high]
        if kind == CZ:
            for k in range(lanes):
                re1[k], im1[k] = -re1[k], -im1[k]
        elif kind == CX:
            for k in range(lanes):
                re0[k], im0[k], re1[k], im1[k] = re1[k], im1[k], re0[k], im0[k]
        elif kind == RY:
            _turn(re0, re1, cos, sin)
            _turn(im0, im1, cos, sin)
        elif kind == RX:
            _turn(im1, re0, cos, sin)
            _turn(im0, re1, cos, sin)
        else:
            _turn(im0, re0, cos, sin)
            _turn(re1, im1, cos, sin)


@compiled(fastmath={"contract"}, inline="always")
def _turn(x: Floats, y: Floats, cos: Floats, sin: Floats) -> None:
    for k in range(len(x)):
        x[k], y[k] = cos[k] * x[k] - sin[k] * y[k], sin[k] * x[k] + cos[k] * y[k]
