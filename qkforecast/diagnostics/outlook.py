"""Whether a quantum kernel can work: what its exact matrix says before any shot is spent."""

from collections.abc import Mapping, Sequence
from math import comb, expm1, log1p
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from scipy.special import xlogy
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import ParameterGrid

from qkforecast.arrays import Floats, Ints
from qkforecast.data.splits import Split
from qkforecast.diagnostics.gram import entry_variance, geometric_difference, target_alignment
from qkforecast.errors import TooCostlyError
from qkforecast.hashing import digest
from qkforecast.kernels.fidelity import FidelityKernel
from qkforecast.kernels.projected import ProjectedKernel
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.recency import RecencyKernel
from qkforecast.kernels.tunable import default_grid, kernel_inputs, with_params
from qkforecast.models.folds import gapped_folds, spaced_rows
from qkforecast.models.forecaster import ALPHAS, KernelForecaster
from qkforecast.models.kernel_search import Validation, best_params, narrowed
from qkforecast.models.tuning import Choice, alike
from qkforecast.models.units import in_units
from qkforecast.progress import track

WINDOWS = 64
# An entry is resolved once its standard error is this share of the entries' standard deviation.
RESOLUTION = 0.1
# Entries that differ by less than this differ by rounding.
_FLAT = 1e-13
_NO_SIGNAL = 1e-100


class Sample(NamedTuple):
    """Some training windows (M, C, N), with their (M, H, T) targets and folds if they have any."""

    windows: Floats
    targets: Floats | None = None
    folds: Ints | None = None

    @classmethod
    def of(cls, split: Split) -> "Sample":
        rows = spaced_rows(len(split.train), WINDOWS)
        folds = gapped_folds(rows, 5, split.gap)
        return cls(split.train.inputs[rows], split.train.targets[rows], folds)


class Outlook:
    """One setting of a kernel, simulated exactly on a sample.

    Args:
        weights: Of each channel's matrix.
    """

    def __init__(self, kernel: QuantumKernel, weights: Sequence[float], sample: Sample) -> None:
        self._kernel, self._sample = with_params(kernel, {"backend": "exact"}), sample
        self._inputs = kernel_inputs(kernel, sample.windows)
        self._terms: list[tuple[float, Floats]] = []
        for channel in track(np.flatnonzero(weights).tolist(), "Exact matrices"):
            self._terms.append((weights[channel], self._kernel(self._inputs[channel])))
        self._matrix = np.sum([weight * matrix for weight, matrix in self._terms], axis=0)
        self._apart = ~np.tri(len(self._matrix), dtype=bool)
        self._variance = entry_variance(self._matrix)
        self.qubits = self._kernel.encode(self._inputs[int(np.argmax(weights))][:1]).num_qubits

    def figures(self, horizons: Sequence[int]) -> list[dict[str, float]]:
        """For each of these places among the targets. A figure that has no value is absent."""
        shared, (windows, targets, folds) = self.concentration(), self._sample
        if targets is None or folds is None:
            return [dict(shared) for _ in horizons]
        reference = _classical_matrix(windows, targets, folds, self._kernel.joint_channels)
        shared["geometric_difference"] = geometric_difference(self._matrix, reference)
        centred = {"alignment": _centred(self._matrix), "classical_alignment": _centred(reference)}
        return [
            shared | _known({name: _alignment(one, targets[:, h]) for name, one in centred.items()})
            for h in horizons
        ]

    def concentration(self) -> dict[str, float]:
        """The figures that need no targets."""
        figures = {
            "entry_mean": self._matrix[self._apart].mean(),
            "entry_variance": self._variance,
            "random_variance": self.random_variance(),
            "shots_to_resolve": self.shots_to_resolve(),
        }
        return _known(figures)

    def random_variance(self) -> float | None:
        """The entries' variance if every window had a Haar-random state of this width."""
        kernel, share = self._kernel, sum(weight**2 for weight, _ in self._terms)
        if isinstance(kernel, FidelityKernel):
            size, power = 2**self.qubits, kernel.power or 1
            mean, square = (1 / comb(size + order - 1, order) for order in (power, 2 * power))
            return share * (square - mean**2)
        if isinstance(kernel, ProjectedKernel):
            # Its 3n means are taken as normal, each with the variance 1 / (2**n + 1).
            spread, half = 4 * kernel.gamma * (1 / (2**self.qubits + 1)), 1.5 * self.qubits
            excess = expm1(half * log1p(spread**2 / (1 + 2 * spread)))
            return share * excess * (1 + spread) ** (-2 * half)
        return None

    def shots_to_resolve(self, signal: float = 1.0) -> float | None:
        """The shots a circuit that bring an entry's standard error down to `RESOLUTION`.

        Args:
            signal: The self-fidelity that noise leaves, which correction then divides by.
        """
        if self._variance < _FLAT**2 or signal < _NO_SIGNAL:
            return None
        noise = 0.0
        for weight, matrix in self._terms:
            if (one_shot := self._shot_variance(matrix[self._apart], signal)) is None:
                return None
            noise += weight**2 * float(one_shot.mean())
        return max(noise / (RESOLUTION**2 * self._variance), 1.0)

    def _shot_variance(self, entries: Floats, signal: float) -> Floats | None:
        """Of each corrected entry from one shot, to first order."""
        kernel = self._kernel
        if isinstance(kernel, FidelityKernel):
            power = kernel.power or 1
            fidelity = entries ** (1 / power)
            counted = signal * fidelity + (1 - signal) * 0.5**self.qubits
            return (power * fidelity ** (power - 1) / signal) ** 2 * counted * (1 - counted)
        if isinstance(kernel, ProjectedKernel):
            # Each mean has a variance of at most 1, and γ‖x − y‖² is −log κ.
            return -8 * kernel.gamma * xlogy(entries**2, entries) / signal
        return None


def fitted_outlook(model: object, split: Split) -> list[dict[str, float]]:
    """Each horizon's figures for a model fitted on `split`, if it is a quantum kernel."""
    figures: list[dict[str, float]] = [{} for _ in split.horizons]
    if isinstance(model, KernelForecaster) and isinstance(model.kernel, QuantumKernel):
        sample = Sample.of(split)
        sample = sample._replace(windows=in_units(sample.windows, model.units_))
        for choice, places in track(alike([_choice(one) for one in model.settings_])):
            try:
                outlook = Outlook(with_params(model.kernel, choice.params), choice.weights, sample)
            except TooCostlyError:  # A device may run what no simulator can follow.
                continue
            for place, found in zip(places, outlook.figures(places), strict=True):
                figures[place] = found
    return figures


def _known(figures: dict[str, float | None]) -> dict[str, float]:
    return {name: float(value) for name, value in figures.items() if value is not None}


def _choice(settings: Mapping[str, Any]) -> Choice:
    return Choice(settings["params"], tuple(settings["weights"]))


def _centred(matrix: Floats) -> Floats | None:
    """As training takes it. None if that leaves only rounding."""
    centred = matrix - matrix.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return None if np.abs(centred).max() < _FLAT else centred


def _alignment(centred: Floats | None, targets: Floats) -> float | None:
    if centred is None or not np.ptp(targets, axis=0).any():
        return None
    return target_alignment(centred, targets - targets.mean(axis=0))


@cached(LRUCache(32), key=digest)
def _classical_matrix(windows: Floats, targets: Floats, folds: Ints, joint: bool) -> Floats:
    """That of the classical kernel which takes the same inputs, tuned for all horizons."""
    kernel = RecencyKernel() if joint else RBF()
    inputs = kernel_inputs(kernel, windows)
    validation = Validation(narrowed(targets), np.array(ALPHAS), folds)
    candidates = list(ParameterGrid(default_grid(kernel)))
    tuned = with_params(kernel, best_params(kernel, inputs, candidates, validation))
    return np.mean([tuned(rows) for rows in inputs], axis=0)
