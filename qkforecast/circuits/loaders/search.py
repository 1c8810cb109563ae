"""The brick for one window: the default one, the shallowest that will do, or one of a set size."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.circuits.loaders import patterns
from qkforecast.circuits.loaders.brick import COMPLEX_EVERY, Brick, Fit
from qkforecast.circuits.template import DEFAULT_TOLERANCE, Loading

# With a set number of gates, no restart is spent on improving a fit as good as this.
_AS_GOOD_AS_EXACT = 1e-10
# Bricks below this size are quick to fit, so each is tried in turn. Larger ones are bisected.
_SCANNED_GATES = 9
# A fit within this factor of the tolerance earns further restarts.
_NEAR_MISS = 3

_Bricks = Callable[[int, patterns.Pattern], Brick]


def fit_window(window: Floats, loading: Loading, brick: _Bricks) -> Fit | None:
    """The brick that `loading` gives this unit vector, or None if it needs the tree."""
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
