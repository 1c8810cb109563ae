"""The compiled climb behind `tomography`, with the settings as lanes.

A table has the shape (outcomes, groups, LANES). Spare lanes hold no counts, and so add nothing.
"""

from math import sqrt

import numpy as np

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.compiled import compiled, inner
from qkforecast.simulation.lanes import LANES, load, splat, store
from qkforecast.simulation.packing import in_lanes

# For each axis, c, x and y of the change of basis [[c, x + iy], [x - iy, -c]], its own inverse.
_TURNS = np.array([[0.5**0.5, 0.5**0.5, 0.0], [0.5**0.5, 0.0, -(0.5**0.5)], [1.0, 0.0, 0.0]])
_STEP, _MOMENTUM, _MAX_STEPS = 0.8, 0.3, 200
# The search ends when a step is this share of the sampling error, in squares.
_PRECISION = 1e-3
_FIRST_NOISE, _MOST_NOISE = 0.1, 0.9
# A least share of noise keeps one stray count from ruling a state out. It also biases the state
# by about as much, so it falls as the samples grow.
_LEAST_NOISE, _STRAY_COUNTS = 1e-3, 5
# Probabilities are taken for so many samples.
_ENDLESS_SAMPLES = 10**8


class Likelihood:
    """Of a pure state that is mixed with an unknown share of uniform noise, and then misread.

    The arguments are those of `estimate_states`.
    """

    def __init__(self, settings: Ints, readout: Floats, samples: int | None) -> None:
        count, size, samples = len(settings), 2 ** settings.shape[1], samples or _ENDLESS_SAMPLES
        self._turns = in_lanes(_TURNS[settings].reshape(count, -1))
        self._flips = in_lanes(readout.reshape(count, -1))
        self._precision = _PRECISION * size / (count * samples)
        self._least_noise = min(_LEAST_NOISE, _STRAY_COUNTS / samples)
        self._tables = np.empty((4, size, *self._turns.shape[1:]))
        self._sums = np.empty((2, LANES))

    def peak(self, start: Complexes, frequencies: Floats) -> Complexes:
        """The most likely state near `start`, for (settings, 2**qubits) frequencies."""
        # The state, its last step and the gradient.
        vectors = np.zeros((3, len(start)), dtype=complex)
        vectors[0] = start
        inputs = in_lanes(frequencies), self._turns, self._flips
        limits = self._precision, self._least_noise
        _climb(vectors.view(float), *inputs, *self._tables, self._sums, *limits)
        return vectors[0]


@compiled(_nrt=False, error_model="numpy")
def _climb(
    vectors: Floats,
    frequencies: Floats,
    turns: Floats,
    flips: Floats,
    real: Floats,
    imag: Floats,
    ratios: Floats,
    uniform: Floats,
    sums: Floats,
    precision: float,
    least_noise: float,
) -> None:
    size, groups, _ = frequencies.shape
    for k in range(size):
        for g in range(groups):
            store(uniform, (k, g), splat(1 / size))
    _misread(uniform, flips, 0.0)
    noise = _FIRST_NOISE
    for _ in range(_MAX_STEPS):
        for k in range(size):
            for g in range(groups):
                store(real, (k, g), splat(vectors[0, 2 * k]))
                store(imag, (k, g), splat(vectors[0, 2 * k + 1]))
        _change_bases(real, imag, turns)
        for k in range(size):
            for g in range(groups):
                x, y = load(real, (k, g)), load(imag, (k, g))
                store(ratios, (k, g), x * x + y * y)
        _misread(ratios, flips, 0.0)
        slope = curvature = splat(0.0)
        for k in range(size):
            for g in range(groups):
                toward_noise = load(uniform, (k, g)) - load(ratios, (k, g))
                inverse = splat(1.0) / (load(ratios, (k, g)) + splat(noise) * toward_noise)
                ratio = load(frequencies, (k, g)) * inverse
                store(ratios, (k, g), ratio)
                slope += ratio * toward_noise
                curvature += ratio * toward_noise * toward_noise * inverse
        _misread(ratios, flips, 1.0)
        for k in range(size):
            for g in range(groups):
                store(real, (k, g), load(real, (k, g)) * load(ratios, (k, g)))
                store(imag, (k, g), load(imag, (k, g)) * load(ratios, (k, g)))
        _change_bases(real, imag, turns)
        for k in range(size):
            x = y = splat(0.0)
            for g in range(groups):
                x, y = x + load(real, (k, g)), y + load(imag, (k, g))
            vectors[2, 2 * k], vectors[2, 2 * k + 1] = _totals(x, y, sums)
        if _take_step(vectors) < precision:
            break
        # Newton's step for the share of noise, kept within a factor of two.
        rise, bend = _totals(slope, curvature, sums)
        moved = _clipped(noise + rise / (bend + 1e-12), noise / 2, 2 * noise)
        noise = _clipped(moved, least_noise, _MOST_NOISE)


@inner
def _take_step(vectors: Floats) -> float:
    """Move the state toward the gradient, and give the step's squared length."""
    along = length = moved = 0.0
    for k in range(vectors.shape[1]):
        along += vectors[0, k] * vectors[2, k]
    for k in range(vectors.shape[1]):
        step = _MOMENTUM * vectors[1, k] + _STEP * (vectors[2, k] / along - vectors[0, k])
        vectors[0, k], vectors[1, k] = vectors[0, k] + step, step
        length, moved = length + vectors[0, k] * vectors[0, k], moved + step * step
    for k in range(vectors.shape[1]):
        vectors[0, k] /= sqrt(length)
    return moved


@inner
def _change_bases(real: Floats, imag: Floats, turns: Floats) -> None:
    for qubit in range(turns.shape[0] // 3):
        for g in range(turns.shape[1]):
            cos = load(turns, (3 * qubit, g))
            x, y = load(turns, (3 * qubit + 1, g)), load(turns, (3 * qubit + 2, g))
            for pair in range(real.shape[0] // 2):
                index = pair + (pair & -(1 << qubit))
                low, high = (index, g), (index + (1 << qubit), g)
                a, b, c, d = load(real, low), load(imag, low), load(real, high), load(imag, high)
                store(real, low, cos * a + x * c - y * d)
                store(imag, low, cos * b + x * d + y * c)
                store(real, high, x * a + y * b - cos * c)
                store(imag, high, x * b - y * a - cos * d)


@inner
def _misread(table: Floats, flips: Floats, transposed: float) -> None:
    """Apply each qubit's readout matrix, or with `transposed` 1 its transpose."""
    for qubit in range(flips.shape[0] // 2):
        for g in range(flips.shape[1]):
            up, down = load(flips, (2 * qubit, g)), load(flips, (2 * qubit + 1, g))
            to_zero, to_one = (up, down) if transposed else (down, up)
            for pair in range(table.shape[0] // 2):
                index = pair + (pair & -(1 << qubit))
                low, high = (index, g), (index + (1 << qubit), g)
                a, b = load(table, low), load(table, high)
                store(table, low, a - up * a + to_zero * b)
                store(table, high, b - down * b + to_one * a)


@inner
def _totals(first: Floats, second: Floats, sums: Floats) -> tuple[float, float]:
    """The sum of each one's lanes. `sums` is scratch."""
    store(sums, (0,), first)
    store(sums, (1,), second)
    x = y = 0.0
    for lane in range(LANES):
        x, y = x + sums[0, lane], y + sums[1, lane]
    return x, y


@inner
def _clipped(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value
