"""Giving each window a loader: the default brick, the shallowest that will do, or the tree."""

from bisect import bisect_left
from functools import cache, lru_cache
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from qkforecast.arrays import Floats, Ints, Progress
from qkforecast.circuits.loaders.brick import Brick
from qkforecast.circuits.loaders.patterns import MAX_FITTED_QUBITS, brick_gates, edges
from qkforecast.circuits.loaders.tree import load_exactly, tree_template
from qkforecast.circuits.template import CircuitBatch, Loading, Template

DEFAULT_TOLERANCE = 1e-4
_CACHE_BYTES = 2**26


class Loaded(NamedTuple):
    """The windows that share one loader, their circuits, and each one's 1 - |<window|state>|²."""

    rows: Ints
    circuits: CircuitBatch
    infidelity: Floats


class _Fit(NamedTuple):
    gates: int
    values: Floats
    infidelity: float


def load(amplitudes: Floats, loading: Loading, progress: Progress | None = None) -> list[Loaded]:
    """Loaders for (windows, 2**qubits) real unit vectors, grouped by template, shallowest first."""
    qubits = amplitudes.shape[1].bit_length() - 1
    fits: dict[int, dict[int, _Fit]] = {}
    exact = []
    for row, window in enumerate(np.asarray(amplitudes, dtype=np.float64)):
        if fit := _fit(window.tobytes(), loading):
            fits.setdefault(fit.gates, {})[row] = fit
        else:
            exact.append(row)
        if progress:
            progress(row + 1, len(amplitudes))
    groups = []
    for gates, members in sorted(fits.items()):
        _, values, infidelity = map(np.array, zip(*members.values(), strict=True))
        circuits = CircuitBatch(_brick(qubits, gates).template, values)
        groups.append(Loaded(np.array(list(members)), circuits, infidelity))
    if exact:
        groups.append(
            Loaded(np.array(exact), load_exactly(amplitudes[exact]), np.zeros(len(exact)))
        )
    return groups


def nominal_template(qubits: int, loading: Loading) -> Template:
    """The loader to plan for before any window is known."""
    if loading.gates is not None:
        return _brick(qubits, loading.gates).template
    if qubits > MAX_FITTED_QUBITS:
        return tree_template(qubits)
    return _brick(qubits, brick_gates(qubits)).template


def clear_cache() -> None:
    """Forget every window's fit."""
    _fit.cache_clear()


@lru_cache(maxsize=256)
def _brick(qubits: int, gates: int) -> Brick:
    return Brick(qubits, edges(qubits, gates))


def _entry_bytes(fit: _Fit | None) -> int:
    return 2**15 if fit is None else 2**10 + 2 * fit.values.nbytes


@cached(LRUCache(_CACHE_BYTES, _entry_bytes), lock=Lock())
def _fit(samples: bytes, loading: Loading) -> _Fit | None:
    """One window's brick, or None if it needs the tree."""
    window = np.frombuffer(samples)
    qubits = len(window).bit_length() - 1
    tolerance = loading.tolerance or DEFAULT_TOLERANCE

    @cache
    def fit(gates: int) -> _Fit:
        return _Fit(gates, *_brick(qubits, gates).fit(window, tolerance, 12))

    if loading.gates is not None:
        return fit(loading.gates)
    if qubits > MAX_FITTED_QUBITS:
        return None
    gates = brick_gates(qubits)
    if loading.tolerance is not None:
        gates = bisect_left(range(gates), True, key=lambda k: fit(k).infidelity <= tolerance)
    return fit(gates) if fit(gates).infidelity <= tolerance else None
