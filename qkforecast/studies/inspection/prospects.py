"""The part of an inspection that says whether the kernel can work, at its width and at others."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from qkforecast.arrays import Floats
from qkforecast.circuits.feature_map import FeatureMap
from qkforecast.circuits.narrowing import Cuts, JointLastQubits, LastQubits
from qkforecast.circuits.template import CircuitBatch
from qkforecast.diagnostics.outlook import RESOLUTION, Outlook, Sample
from qkforecast.errors import InputError, TooCostlyError
from qkforecast.kernels.projected import ProjectedKernel
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.tunable import kernel_inputs, with_params
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.weight_search import untrained_parts
from qkforecast.progress import track
from qkforecast.report.sections import Block, Findings, Section, Table
from qkforecast.simulation.ideal import ideal_method
from qkforecast.studies.inspection.subject import Subject
from qkforecast.wording import counted, rounded, short_name, shown

# A circuit whose tuning is estimated to take longer is cut. Training costs about so many matrices.
_SECONDS, _CUT_QUBITS, _TRAINING_COST = 5, 10, 500
_CUT_WIDTHS, _RESIZED_WIDTHS = (2, 4, 6, 8, 10), (3, 5, 7)
# A kernel whose entries are above this on average varies little because its scale is small.
_APART = 0.5
_MANY_SHOTS = 100_000
# The share of √windows below which a geometric difference leaves no room.
_NO_ROOM = 0.25
_ROWS = {
    "entry_mean": "mean of the entries",
    "entry_variance": "variance of the entries",
    "random_variance": "· of random states",
    "shots_to_resolve": "shots to resolve them",
    "shots_on_device": "· under this noise",
    "alignment": "alignment with the targets",
    "classical_alignment": "· of the classical kernel",
    "geometric_difference": "geometric difference from it",
}


def _whole(kernel: QuantumKernel) -> FeatureMap:
    return found.whole if isinstance(found := kernel.resolved_map, LastQubits) else found


def _narrowed(kernel: QuantumKernel, qubits: int) -> QuantumKernel:
    whole = _whole(kernel)
    kind = JointLastQubits if whole.joint_channels else LastQubits
    return copy(kernel).set_params(feature_map=kind(whole, qubits, Cuts()))


class _Setting(NamedTuple):
    kernel: QuantumKernel
    weights: Sequence[float]
    params: dict[str, Any]


def _matrix_seconds(model: KernelForecaster, batch: CircuitBatch, windows: Floats) -> float:
    """An estimate for one setting's matrices."""
    is_paired = not isinstance(model.kernel, ProjectedKernel)
    try:
        method = ideal_method(batch)
    except TooCostlyError:
        return np.inf
    pairs = len(windows) ** 2 / 2 if is_paired else 0
    one = len(windows) * method.seconds + pairs * method.pair_seconds
    return one * len(kernel_inputs(model.kernel, windows))


def _tuned(model: KernelForecaster, sample: Sample) -> _Setting:
    changes = {"share_settings": True, "average": 1, "standardize": False}
    best = clone(model).set_params(**changes).fit(sample.windows, sample.targets).settings_[0]
    return _Setting(with_params(model.kernel, best["params"]), best["weights"], best["params"])


class Prospects:
    """A kernel as given, and as its forecaster would tune it on `sample` if that has targets.

    Args:
        signal: The self-fidelity that the device leaves the whole circuit.

    Attributes:
        qubits: Those that were simulated: the last few, where all would take too long.
        columns: The figures of each of the two, at the longest horizon.
        by_width: Some of those of the last column at several widths, by their qubits.
        refusal: Why a column is missing.
    """

    def __init__(
        self, subject: Subject, model: KernelForecaster, sample: Sample, signal: float
    ) -> None:
        self._subject, self._sample, model = subject, sample, clone(model)
        self.columns: dict[str, dict[str, float]] = {}
        self.by_width: dict[int, dict[str, float]] = {}
        self.params: dict[str, Any] = {}
        self._is_weighted = False
        self.refusal, self.qubits = "", subject.batch.num_qubits
        self._seconds = _matrix_seconds(model, subject.batch, sample.windows)
        grid = model.search_grid()
        self._is_untrained = bool(untrained_parts(model.kernel))
        matrices = len(ParameterGrid(grid)) + (_TRAINING_COST if self._is_untrained else 0)
        is_wide = self.qubits > _CUT_QUBITS and subject.batch.amplitudes is None
        self._is_cut = is_wide and matrices * self._seconds > _SECONDS
        kernel = cast(QuantumKernel, model.kernel)
        if self._is_cut:
            self.qubits = _CUT_QUBITS
            model.kernel = kernel = _narrowed(kernel, _CUT_QUBITS)
            model.grid = {k.replace("feature_map__", "feature_map__whole__"): grid[k] for k in grid}
        count, last = len(kernel_inputs(model.kernel, sample.windows)), None
        settings = {"as given": lambda: _Setting(kernel, [1 / count] * count, {})}
        if sample.targets is not None:
            settings["tuned"] = lambda: _tuned(model, sample)
        for name, make in track(settings.items(), weights=[1, matrices][: len(settings)]):
            try:
                self._add(name, setting := make(), signal)
                last = setting
            except InputError as error:
                self.refusal = f"The kernel {name} could not be simulated. {error}"
        for other in self._other_widths(last) if last else ():
            self.by_width[other.qubits] = other.concentration()
        self.by_width = dict(sorted(self.by_width.items()))

    def _add(self, name: str, setting: _Setting, signal: float) -> None:
        outlook = Outlook(setting.kernel, setting.weights, self._sample)
        self.params, self.by_width = setting.params, {outlook.qubits: outlook.concentration()}
        self._is_weighted = len(set(setting.weights)) > 1
        self.columns[name] = outlook.figures([-1])[0]
        if not self._is_cut and (shots := outlook.shots_to_resolve(signal)):
            self.columns[name]["shots_on_device"] = shots

    def _other_widths(self, setting: _Setting) -> Iterator[Outlook]:
        subject, (kernel, weights, _) = self._subject, setting
        if subject.by_qubits is not None and self._sample.targets is not None:
            for qubits in track(set(_RESIZED_WIDTHS) - self.by_width.keys(), "Other widths"):
                with suppress(InputError):  # The family lacks this size, or the data are too short.
                    other = subject.by_qubits(qubits, same_data=True)
                    if other.kernel_model and other.sample_data:
                        kernel, weights, _ = _tuned(other.kernel_model, other.sample_data)
                        yield Outlook(kernel, weights, other.sample_data)
        elif subject.batch.amplitudes is None:
            for qubits in [width for width in _CUT_WIDTHS if width < min(self.by_width)]:
                yield Outlook(_narrowed(kernel, qubits), weights, self._sample)
            if self._is_cut and self._seconds < _SECONDS:
                whole = copy(kernel).set_params(feature_map=_whole(kernel))
                yield Outlook(whole, weights, self._sample)

    def to_dict(self) -> dict[str, Any] | None:
        if not self.columns:
            return None
        columns = {name.replace(" ", "_"): figures for name, figures in self.columns.items()}
        widths = [{"qubits": qubits, **figures} for qubits, figures in self.by_width.items()]
        about = {"qubits": self.qubits, "windows": len(self._sample.windows)}
        return about | columns | {"params": self.params, "by_width": widths}

    def section(self) -> Section:
        title = "Can the kernel work?"
        if not self.columns:
            return Section(title, [self.refusal])
        names = [name for name in _ROWS if any(name in one for one in self.columns.values())]
        rows = [[_ROWS[n], *(rounded(one.get(n)) for one in self.columns.values())] for n in names]
        blocks: list[Block] = [self._scope(), Table(["", *self.columns], rows)]
        if self.refusal:
            blocks.append(self.refusal)
        if len(self.by_width) > 1:
            names = ["entry_variance", "random_variance", "shots_to_resolve"]
            rows = [
                [str(q), *(rounded(one.get(n)) for n in names)] for q, one in self.by_width.items()
            ]
            how = "The same settings on the circuit's last qubits, without gates that leave them."
            if self._subject.by_qubits is not None:
                how = "Each width has its own length of window, and is tuned again."
            blocks.append(Table(["qubits", "variance", "of random states", "shots"], rows, 0, how))
        return Section(title, [*blocks, Findings(self._findings())])

    def _scope(self) -> str:
        text = f"From exact states of {counted(len(self._sample.windows), 'window')}"
        if self._is_cut:
            text += f", on the last {self.qubits} qubits alone"
            if self._is_untrained:
                text += " and with untrained weights"
        text += f". The shots bring an entry's error down to {RESOLUTION:.0%} of their spread."
        if self._sample.targets is None:
            return f"{text} Your windows have no targets, so nothing is tuned or aligned."
        chosen = [
            f"{short_name(name)} {shown(value)}"
            if np.ndim(value) == 0
            else f"{short_name(name)} ({len(value)} values)"
            for name, value in self.params.items()
        ]
        if self._is_weighted:
            chosen.append("unequal weights for the channels")
        tuned = f" Tuning on these training windows chose {', '.join(chosen)}." if chosen else ""
        return f"{text}{tuned} Alignment is centred, at the longest horizon."

    def _findings(self) -> list[str]:
        name, figures = list(self.columns.items())[-1]
        kernel, found = f"The kernel, {name},", []
        is_random = figures["entry_variance"] < 2 * figures.get("random_variance", 0)
        if is_random and figures["entry_mean"] < _APART:
            found.append(f"{kernel} has concentrated: it varies as random states do.")
        if (shots := figures.get("shots_on_device")) is not None:
            remedy = " That is too many; try fewer qubits or a shallower circuit."
            about = "about" if self._subject.pairs else "up to"
            found.append(
                f"{kernel} needs {about} {rounded(shots)} shots a circuit on this device."
                f"{remedy if shots > _MANY_SHOTS else ''}"
            )
        if difference := figures.get("geometric_difference"):
            most = len(self._sample.windows) ** 0.5
            meaning = "the kernels differ, which allows a lead but does not show one"
            if difference < _NO_ROOM * most:
                meaning = "the tuned classical kernel can learn about whatever this kernel can"
            found.append(
                f"Its geometric difference is {difference:.2g} against √windows = {most:.2g}: "
                f"{meaning}."
            )
        return found or [
            f"{kernel} has entries of variance {rounded(figures.get('entry_variance'))}."
        ]
