"""The brick for one window: the default one, the shallowest that will do, or one of a set size."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache, cached_property

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.circuits.loaders import format_1, patterns
from qkforecast.circuits.loaders.brick import COMPLEX_EVERY, Brick, Fit, brick
from qkforecast.circuits.template import DEFAULT_TOLERANCE, Loading
from qkforecast.progress import track

# With a set number of gates, no restart is spent on improving a fit as good as this.
_AS_GOOD_AS_EXACT = 1e-10
# Bricks below this size are quick to fit, so each is tried in turn. Larger ones are bisected.
_SCANNED_GATES = 9
# A fit within this factor of the tolerance earns further restarts.
_NEAR_MISS = 3
# Up to this size the Python around a fit is a large part of it, so windows go in blocks.
_MAX_BLOCK_SAMPLES, _BLOCK_WINDOWS = 64, 128

_Bricks = Callable[[int, patterns.Pattern], Brick]


def fit_windows(windows: Floats, loading: Loading, as_format_1: bool) -> list[Fit | None]:
    """The brick that `loading` gives each unit vector, or None if it needs the tree."""
    bricks = format_1.brick if as_format_1 else brick
    in_blocks = not as_format_1 and loading == Loading() and windows.shape[1] <= _MAX_BLOCK_SAMPLES
    firsts = _first_fits(windows) if in_blocks else [None] * len(windows)
    fits = []
    for window, fit in zip(track(windows, "Fitting loaders"), firsts, strict=True):
        is_found = fit and fit.infidelity <= DEFAULT_TOLERANCE
        fits.append(fit if is_found else _fit_window(window, loading, bricks))
    return fits


def _first_fits(windows: Floats) -> Iterator[Fit]:
    """The default search begins with this brick and start, and nearly always ends there."""
    qubits = windows.shape[1].bit_length() - 1
    default = brick(qubits, patterns.pattern(qubits, patterns.default_gates(qubits)))
    for first in range(0, len(windows), _BLOCK_WINDOWS):
        yield from default.first_fits(windows[first : first + _BLOCK_WINDOWS], DEFAULT_TOLERANCE)


def _fit_window(window: Floats, loading: Loading, brick: _Bricks) -> Fit | None:
    qubits = len(window).bit_length() - 1
    if loading.gates is not None:
        chosen = brick(qubits, patterns.pattern(qubits, loading.gates))
        starts = range(int(chosen.start_share * _starts(qubits, loading.gates)))
        # The best shallow fit of a real window is often complex.
        complex_starts = (COMPLEX_EVERY * (start + 1) - 1 for start in starts)
        return chosen.fit(window, _AS_GOOD_AS_EXACT, sorted({*starts, *complex_starts}))
    search = _Search(window, float(loading.tolerance or DEFAULT_TOLERANCE), brick)
    if loading.tolerance is not None and (fit := search.shallowest()):
        return fit
    if qubits <= patterns.MAX_FITTED_QUBITS:
        for gates in [patterns.default_gates(qubits), *patterns.deeper_gates(qubits)]:
            if fit := search.within(gates):
                return fit
    return None


def _starts(qubits: int, gates: int) -> int:
    """Local minima grow rarer, and starts dearer, as bricks grow."""
    return 6 if qubits <= 6 or gates <= 16 else 2 if gates <= 128 else 1


class _Search:
    def __init__(self, window: Floats, tolerance: float, brick: _Bricks) -> None:
        self.brick = brick
        self.window = window
        self.tolerance = tolerance
        self.qubits = len(window).bit_length() - 1
        self._default_gates = patterns.default_gates(self.qubits)

    def shallowest(self) -> Fit | None:
        """The first brick on the ladder that meets the tolerance, short of the default one."""
        ladder = [g for g in patterns.gate_ladder(self.qubits) if g < self._default_gates]
        within = cache(self.within)
        for gates in ladder[:_SCANNED_GATES]:
            if fit := within(gates):
                return fit
        rest = ladder[_SCANNED_GATES:]
        rung = bisect_left(rest, True, key=lambda gates: within(gates) is not None)
        return within(rest[rung]) if rung < len(rest) else None

    def within(self, gates: int) -> Fit | None:
        """A fit with this many gates that meets the tolerance, if one is found."""
        full_size = gates >= self._default_gates
        starts = _starts(self.qubits, gates)
        for pattern in patterns.candidates(self.qubits, gates):
            if not full_size and self._least_infidelity(pattern) > self.tolerance:
                continue
            loader = self.brick(self.qubits, pattern)
            fit = loader.fit(self.window, self.tolerance, range(starts))
            missed = fit.infidelity / self.tolerance
            if missed > 1 and (full_size or missed < _NEAR_MISS):
                fit = loader.fit(self.window, self.tolerance, range(starts, 4 * starts))
            if fit.infidelity <= self.tolerance:
                return fit
        return None

    def _least_infidelity(self, pattern: patterns.Pattern) -> float:
        """A bound that spares hopeless fits: g gates across a cut keep 2**g Schmidt weights."""
        return max(
            weights[2 ** min(pattern.count(edge), self.qubits) :].sum()
            for edge, weights in enumerate(self._schmidt_weights)
        )

    @cached_property
    def _schmidt_weights(self) -> list[Floats]:
        cuts = (self.window.reshape(-1, 2 ** (edge + 1)) for edge in range(self.qubits - 1))
        return [np.linalg.svd(cut, compute_uv=False) ** 2 for cut in cuts]
