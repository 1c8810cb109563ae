"""Tiles: copies of a circuit's qubits and edges that run side by side, with idle qubits between."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from joblib import cpu_count
from scipy.sparse import csr_array

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.template import CircuitBatch
from qkforecast.devices.budget import Usage
from qkforecast.devices.calibration import Device, Link
from qkforecast.devices.compiler import line_for, pair_usage
from qkforecast.devices.device import DeviceLike, load_device
from qkforecast.devices.layout import Line, NoLineError, ranked_lines, shape_of
from qkforecast.errors import InputError
from qkforecast.progress import Stage

# A tile with less than this share of the best one's fidelity adds more noise than signal.
_MIN_SHARE = 0.5
# Half of the errors at which IBM jobs are refused, so that a day's drift does not stop a run.
_MAX_READOUT_ERROR = 0.15
_MAX_GATE_ERROR = 0.1
# The solver's effort is bounded by counts, never by time, so that every machine packs alike.
_LINES_PER_QUBIT = 6
_SOLVER = {"mip_rel_gap": 0.01, "node_limit": 1}
_KEPT_PACKINGS = 64


class Tiling(NamedTuple):
    """The tiles of a device for one kind of circuit, the best first.

    Attributes:
        lines: Each tile's physical qubits.
        fidelities: Each tile's expected self-fidelity F, from the error budget of a pair.
        best_fidelity: That of the chip's best line, which need not be a tile.
    """

    lines: tuple[Line, ...]
    fidelities: tuple[float, ...]
    best_fidelity: float

    @property
    def gain(self) -> float:
        """How many shots of the chip's best line one shot of all tiles is worth: ΣF²/F²best."""
        if len(self.lines) == 1:
            return 1.0
        return float(np.sum(np.square(np.divide(self.fidelities, self.best_fidelity))))


def find_tiles(device: DeviceLike, batch: CircuitBatch, tiles: int | str = "auto") -> Tiling:
    """The best tiles for circuits like those of `batch`. They never depend on its windows.

    Args:
        device: Anything that names a device. One with pinned qubits has that single tile.
        batch: Circuits of the kind that will run, such as `feature_map.encode(windows)`.
        tiles: "auto" for all that fit, or how many.
    """
    device, wanted = load_device(device), _wanted(tiles)
    best = line_for(device, batch, pairs=True)
    usage = pair_usage(device, batch, best)
    faults = usage.budget(device, best, best).total
    alone = Tiling((best,), (float(np.exp(-faults)),), float(np.exp(-faults)))
    lines: tuple[Line, ...] = ()
    if wanted != 1 and _may_hold_several(device, best):
        with Stage("Packing tiles"):
            lines = _packed(device, usage, shape_of(device, best, usage))
    if wanted is not None and wanted > (fit := max(len(lines), 1)):
        reason = (
            "its qubits are pinned to one line"
            if device.pinned
            else "each needs idle qubits around it"
        )
        raise NoLineError(
            f"tiles is {wanted}, but {device.short_name} has room for {fit} of {len(best)} qubits: "
            f'{reason}. Ask for at most {fit}, or for "auto".'
        )
    if len(lines) < 2:
        return alone
    budgets = {line: pair_usage(device, batch, line).budget(device, line, line) for line in lines}
    chosen = tuple(sorted(lines, key=lambda line: budgets[line].total)[:wanted])
    fidelities = tuple(budgets[line].fidelity for line in chosen)
    return Tiling(chosen, fidelities, max(alone.best_fidelity, fidelities[0]))


def pack_together(circuits: Sequence[tuple[Device, CircuitBatch]]) -> None:
    """Solve on all cores the packings that `find_tiles` will need. One can take seconds."""
    pool, solving = ThreadPoolExecutor(cpu_count()), []
    try:
        for device, batch in circuits[:_KEPT_PACKINGS]:
            if _may_hold_several(device, best := line_for(device, batch, pairs=True)):
                usage = pair_usage(device, batch, best)
                solving.append(pool.submit(_packed, device, usage, shape_of(device, best, usage)))
        with Stage("Packing tiles", len(solving)) as stage:
            for packing in solving:
                packing.result()
                stage.advance()
    finally:
        pool.shutdown(cancel_futures=True)


def _may_hold_several(device: Device, line: Line) -> bool:
    return not device.pinned and 2 * len(line) < device.num_qubits


def tile_lines(
    device: Device, batch: CircuitBatch, tiles: int | str, *, pairs: bool
) -> tuple[Line, ...]:
    """The lines that run. A lone line is the best for its own request; tiles serve both kinds."""
    if _wanted(tiles) != 1 and len(lines := find_tiles(device, batch, tiles).lines) > 1:
        return lines
    return (line_for(device, batch, pairs=pairs),)


def _wanted(tiles: object) -> int | None:
    if isinstance(tiles, str) and tiles == "auto":
        return None
    if isinstance(tiles, bool) or not isinstance(tiles, int | np.integer) or tiles < 1:
        raise InputError(f'tiles is {tiles!r}; give "auto", or a whole number of at least 1.')
    return int(tiles)


def _by_content(device: Device, usage: Usage, links: list[Link]) -> tuple[object, ...]:
    gates = tuple(usage.link_gates.items()), tuple(usage.link_rzz.items())
    return device.digest, usage.pulses.tobytes(), usage.idle_ticks.tobytes(), gates, *links


@cached(LRUCache(_KEPT_PACKINGS), key=_by_content, lock=Lock())
def _packed(device: Device, usage: Usage, links: list[Link]) -> tuple[Line, ...]:
    """The lines with the greatest ΣF², of which at most one touches the ends of any coupler."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    lines, weights = _candidates(device, usage, links)
    if not len(lines):
        return ()
    uses = _incidence(lines, device.num_qubits)
    # Dead couplers count too, since their qubits are still neighbours.
    ends = _incidence(np.array(list(device.couplers), dtype=int).reshape(-1, 2), device.num_qubits)
    touches = (ends @ uses.T).minimum(1)
    solution = milp(
        -weights,
        integrality=np.ones(len(lines)),
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(touches, ub=1),
        options=dict(_SOLVER),
    )
    return () if solution.x is None else tuple(map(tuple, lines[solution.x > 0.5].tolist()))


def _candidates(device: Device, usage: Usage, links: list[Link]) -> tuple[Ints, Floats]:
    """The lines worth packing, best first, and each one's F² over the best's."""
    sound = device.readout.mean(axis=1) < _MAX_READOUT_ERROR
    sound &= device.sx_error < _MAX_GATE_ERROR
    couplers = {e: c for e, c in device.couplers.items() if c.error < _MAX_GATE_ERROR}
    lines, faults = ranked_lines(replace(device, couplers=couplers), usage, links)
    working = sound[lines].all(axis=1)
    lines, faults = lines[working], faults[working]
    shares = np.exp(faults[:1] - faults)
    # Of the lines through the same qubits, such as its two directions, only the best matters.
    kept = np.sort(np.unique(np.sort(lines), axis=0, return_index=True)[1])
    kept = kept[shares[kept] >= _MIN_SHARE]
    # A square lattice has thousands of lines, so each qubit names only its best.
    through = _incidence(lines[kept], device.num_qubits).toarray()
    kept = kept[((through > 0) & (through.cumsum(axis=0) <= _LINES_PER_QUBIT)).any(axis=1)]
    return lines[kept], shares[kept] ** 2


def _incidence(groups: Ints, qubits: int) -> csr_array:
    """(groups, qubits): ones where a group holds a qubit."""
    rows = np.repeat(np.arange(len(groups)), groups.shape[1])
    return csr_array((np.ones(groups.size), (rows, groups.ravel())), shape=(len(groups), qubits))


def clear_cache() -> None:
    """Forget every packing."""
    _packed.cache_clear()
