"""Loaders for a batch of windows. Each window is fitted alone, and once."""

from dataclasses import astuple
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.loaders import patterns
from qkforecast.circuits.loaders.brick import Fit, brick
from qkforecast.circuits.loaders.search import fit_windows
from qkforecast.circuits.loaders.tree import load_exactly, tree_template
from qkforecast.circuits.template import CircuitBatch, Loading, Template, require_unit_rows

_CACHE_BYTES = 2**26
_ENTRY_OVERHEAD_BYTES = 2**10


class Loaded(NamedTuple):
    """The windows that share one loader, their circuits, and each one's 1 - |<window|state>|²."""

    rows: Ints
    circuits: CircuitBatch
    infidelity: Floats


class _Entry(NamedTuple):
    fit: Fit | None
    size: int


_remembered = LRUCache[object, _Entry](_CACHE_BYTES, getsizeof=lambda entry: entry.size)
_lock = Lock()


def load(amplitudes: Floats, loading: Loading, *, as_format_1: bool = False) -> list[Loaded]:
    """Loaders for (windows, 2**qubits) real unit vectors, grouped by template, shallowest first.

    Each circuit prepares its window up to a global phase. There is one group, unless a tolerance
    is set or a window needs more gates than the default. `as_format_1` is for a device that is
    `from_format_1`.
    """
    require_unit_rows(amplitudes)
    qubits = amplitudes.shape[1].bit_length() - 1
    fits: dict[patterns.Pattern, dict[int, Fit]] = {}
    exact = []
    for row, fit in enumerate(_fits(np.asarray(amplitudes, np.float64), loading, as_format_1)):
        if fit:
            fits.setdefault(fit.pattern, {})[row] = fit
        else:
            exact.append(row)
    groups = []
    for pattern in sorted(fits, key=lambda pattern: (len(pattern), pattern)):
        _, values, infidelity = zip(*fits[pattern].values(), strict=True)
        circuits = CircuitBatch(brick(qubits, pattern).template, np.array(values))
        groups.append(Loaded(np.array(list(fits[pattern])), circuits, np.array(infidelity)))
    if exact:
        circuits = load_exactly(amplitudes[exact])
        groups.append(Loaded(np.array(exact), circuits, np.zeros(len(exact))))
    return groups


def nominal_template(qubits: int, loading: Loading, *, as_format_1: bool = False) -> Template:
    """The loader to plan for before any window is known.

    Under a tolerance, it is the one that a fixed smooth window gets.
    """
    if loading.tolerance is not None:
        time = np.linspace(0, 1, 2**qubits)[np.newaxis]
        chirp = np.sin(3 * np.pi * time**2 + 1) * np.exp(time) + 0.3
        (group,) = load(chirp / np.linalg.norm(chirp), loading, as_format_1=as_format_1)
        return group.circuits.template
    if loading.gates is None and qubits > patterns.MAX_FITTED_QUBITS:
        return tree_template(qubits)
    gates = patterns.default_gates(qubits) if loading.gates is None else loading.gates
    return brick(qubits, patterns.pattern(qubits, gates)).template


def clear_cache() -> None:
    """Forget every window's fit."""
    with _lock:
        _remembered.clear()


def _fits(windows: Floats, loading: Loading, as_format_1: bool) -> list[Fit | None]:
    how = *astuple(loading), as_format_1
    keys = [(window.tobytes(), how) for window in windows]
    with _lock:
        known = {key: _remembered[key].fit for key in keys if key in _remembered}
    if new := {key: row for row, key in enumerate(keys) if key not in known}:
        fits = fit_windows(windows[list(new.values())], loading, as_format_1)
        size = _ENTRY_OVERHEAD_BYTES + windows[0].nbytes
        with _lock:
            for key, fit in zip(new, fits, strict=True):
                known[key] = fit
                _remembered[key] = _Entry(fit, size + (fit.values.nbytes if fit else 0))
    return [known[key] for key in keys]
