"""Choosing the design that validates best inside the budget. It sees no test window."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import ceil
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import ParameterGrid

from qkforecast.arrays import Floats
from qkforecast.backends.exact import Exact
from qkforecast.circuits.loaders.choose import nominal_template
from qkforecast.circuits.template import CircuitBatch, Loading
from qkforecast.data.windows import Windows
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import two_qubit_gates
from qkforecast.errors import DomainError, InputError, TooCostlyError
from qkforecast.hashing import derived_seed
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.tunable import kernel_inputs, with_params
from qkforecast.models.folds import spaced_rows
from qkforecast.models.forecaster import TUNING_WINDOWS
from qkforecast.models.kernel_search import WEIGHT_STEPS
from qkforecast.models.metrics import rmse
from qkforecast.models.model import Model
from qkforecast.parameters import Grid
from qkforecast.progress import Stage, track
from qkforecast.studies.hardware.effort import Effort, fit_seconds, simulation_seconds
from qkforecast.studies.hardware.method import LOADER_GATES, Method
from qkforecast.studies.hardware.options import SWITCHES, PlanOptions, subsets
from qkforecast.studies.hardware.plan import Design, MoreChannels
from qkforecast.studies.hardware.refusal import budget_refusal
from qkforecast.studies.hardware.spending import Spend, enough
from qkforecast.wording import listed, short_name

# Scores are means over this many draws of the shots, so that luck picks no design.
_DRAWS = 3
# Of a grid's points, this many get more draws than the first.
_FINALISTS = 5
# What a larger or less precise design must add to the score, since a smaller lead is usually luck.
_CLEAR_GAIN = 0.02
_FEW_WINDOWS, _FOLDS_FOR_FEW = 160, 20
# Density matrices with more entries than this, all windows together, are simulated only once.
_QUICK_ENTRIES = 100_000
_LOADER_SHARES = (0.75, 0.5, 0.375, 0.25)
_GRAM_WINDOWS = 24
# Pairs assume nothing about the states, so they take what is nearly a tie in squared error.
_PAIRS_CREDIT = 0.7
# Twirling and decoupling must each leave this share of the squared error, or less.
_SWITCH_CREDIT = 0.8
_REALISTIC = "realistic"


class Chosen(NamedTuple):
    """
    Attributes:
        expected: Each horizon's R², cross-validated in the noisy simulator, if that can follow.
        realistic: The same under the realistic noise.
        paying: Those of twirling and decoupling that were left open, and that should be on.
        curve: What fewer and more shots would give.
    """

    design: Design
    kernel: QuantumKernel
    expected: tuple[float, ...]
    realistic: tuple[float, ...]
    paying: tuple[str, ...]
    curve: tuple[Spend, ...]
    more_channels: MoreChannels | None = None


class DesignSearch:
    """The estimator, tiles and loader are ranked by the error of their Gram matrix, which few
    windows show well. The rest is cross-validated with as much shot noise as those leave.

    Args:
        model: A `KernelForecaster` on a quantum kernel, with the user's options set.
    """

    def __init__(
        self,
        model: Model,
        train: Windows,
        test_windows: int,
        device: Device,
        options: PlanOptions,
    ) -> None:
        self._model, self._train, self._options = model, train, options
        self._method = Method(model, train, test_windows, device, options)
        self._own = model.build().kernel
        self._inputs = kernel_inputs(self._own, train.inputs)
        self._grid = model.estimator.search_grid()
        self._seeds = range(_DRAWS * options.seed, _DRAWS * (options.seed + 1))

    def best(self, label: str) -> Chosen:
        with self._model.blamed(), Stage(label):
            points = self._defined(self._grid)
            blank = Design(
                model=self._model.label,
                params={} if self._defined({}) else points[0],
                weights=self._equal_weights(1),
                loader_gates=self._own.get_params().get(LOADER_GATES),
            )
            methods = self._method.variants()
            if obstacle := methods[0].obstacle(blank):
                self._require_fixed(obstacle)
                channels = min(self._options.channels or len(self._inputs), len(self._inputs))
                blank = blank.changed(params=points[0], weights=self._equal_weights(channels))
            starts = [(m, start) for m in methods if (start := next(m.sizes(blank), None))]
        if not starts:
            raise budget_refusal(self._model, self._method, self._options, blank)
        if obstacle:
            method, design = max(starts, key=lambda one: one[1].landmarks or len(self._train))
            return Chosen(design, method.kernel(design, Exact()), (), (), (), ())
        with Stage(label):
            (method, start), *rivals = self._ranked(starts)
        effort = self._effort(method, start, len(points))
        with effort.stage(label) as stage:
            with stage.part(effort.first_loader):
                start = self._with_best_loader(method, start)
            with stage.part(effort.tuning):
                method, design = self._tuned(method, start, [rival for rival, _ in rivals], points)
            with stage.part(effort.last_loader):
                design = self._with_best_loader(method, design)
            with stage.part(effort.curve):
                curve = self._curve(method, design)
            spend = enough(curve, design.shots)
            design = design.changed(shots=spend.shots)
            with stage.part(effort.expected):
                expected = self._expected(method, design, None)
            try:
                with stage.part(effort.realistic):
                    realistic = self._expected(method, design, _REALISTIC)
                with stage.part(effort.switches):
                    paying = self._paying(method, design)
            except TooCostlyError:  # Couplings widen the light cones of a wide circuit.
                realistic, paying = (), ()
        kernel, more = method.kernel(design, Exact()), self._more_channels(method, design, spend)
        return Chosen(design, kernel, expected, realistic, paying, curve, more)

    def _more_channels(self, method: Method, design: Design, own: Spend) -> MoreChannels | None:
        """The curve adds only shots, and would hide that more seconds also buy channels."""
        used = np.count_nonzero(design.weights)
        if used == self._most_channels:
            return None
        wider = design.changed(weights=self._best_weights(method, design, self._most_channels))
        channels = int(np.count_nonzero(wider.weights))
        if channels <= used or method.price(wider).cap <= self._options.max_seconds:
            return None
        other = self._spend(method, wider, design.shots)
        if np.mean(other.r2) <= np.mean(own.r2) + _CLEAR_GAIN:
            return None
        return MoreChannels(channels=channels, cap=other.cap, r2=float(np.mean(other.r2)))

    def _effort(self, method: Method, design: Design, points: int) -> Effort:
        probe, windows = method.probe(design), len(self._train)
        simulation = partial(simulation_seconds, probe, pairs=method.runs_pairs(design))
        loader = 3 * simulation(_GRAM_WINDOWS, design.tiles) if self._chooses_loader(probe) else 0
        fit = fit_seconds(min(windows, TUNING_WINDOWS))
        tuning = fit * self._most_channels * (points + _FINALISTS * _DRAWS)
        expected = simulation(windows, design.tiles) + fit_seconds(windows)
        is_open = any(getattr(self._options, name) is None for name in SWITCHES)
        switches = 8 * simulation(_GRAM_WINDOWS, min(design.tiles, 3)) + 30 * fit if is_open else 0
        return Effort(loader, tuning, loader, 30 * fit, expected, 1.5 * expected, switches)

    def _tuned(
        self, method: Method, start: Design, rivals: list[Method], points: list[dict[str, Any]]
    ) -> tuple[Method, Design]:
        with Stage("Tuning", self._most_channels + 1, counts=False) as stage:
            with stage.part(self._most_channels):
                score, design = self._best_shape(method, start, points)
            for rival in rivals:
                for other in rival.sizes(design):
                    if (found := self._score(rival, other, self._seeds)) > score + _CLEAR_GAIN:
                        method, score, design = rival, found, other
            near = {name: _around(v, list(self._grid[name])) for name, v in design.params.items()}
            return method, self._best_params(method, design, self._defined(near))[1]

    def _curve(self, method: Method, design: Design) -> tuple[Spend, ...]:
        ladder = method.pricing(design).ladder(design.shots)
        rungs = track(ladder, "Trying numbers of shots")
        with Stage():
            return tuple(self._spend(method, design, shots) for shots in rungs)

    def _expected(self, method: Method, design: Design, noise: str | None) -> tuple[float, ...]:
        # New draws, since the winner of a search owes some of its score to the old ones.
        is_quick = len(self._train) * 4 ** method.probe(design).num_qubits <= _QUICK_ENTRIES
        draws = range(_DRAWS if is_quick else 1)
        seeds = (derived_seed("expected", self._options.seed, draw) for draw in draws)
        noisy = [method.kernel(design, method.simulator(design, seed, noise)) for seed in seeds]
        with Stage(f"Validating under {noise or 'calibrated'} noise"):
            scores = self._validate(method, design, noisy, len(self._train))
        return tuple(scores.mean(axis=0).tolist())

    def _paying(self, method: Method, design: Design) -> tuple[str, ...]:
        """The switches that clearly lower the Gram error under realistic noise, at the same price.

        Each twirled copy of a circuit is a row to pay for, which leaves fewer shots.
        """
        options = self._options
        unset = [name for name in SWITCHES if getattr(options, name) is None]
        if not unset:
            return ()
        seconds = options.max_seconds if options.shots else method.price(design).cap
        errors = {}
        for names in track(subsets(unset), f"Trying {listed(unset)}"):
            other = method.with_options(max_seconds=seconds, **dict.fromkeys(names, True))
            with suppress(InputError):  # The device's gates may not allow it.
                if found := other.afforded(design):
                    shots = min(found.shots, other.pricing(found).executed(design.shots))
                    kernel = other.on_few_tiles(found.changed(shots=shots), _REALISTIC)
                    backends = map(kernel.resolved_backend.with_seed, range(2 * self._gram_draws))
                    noisy = [with_params(kernel, {"backend": backend}) for backend in backends]
                    error = self._gram_error(other, found, noisy)
                    errors[names] = error / _SWITCH_CREDIT ** len(names)
        return min(errors, key=errors.__getitem__, default=())

    def _require_fixed(self, obstacle: TooCostlyError) -> None:
        """Without a simulation nothing can be tuned, so the user must have chosen it all."""
        names = [short_name(name) for name, values in self._grid.items() if len(values) > 1]
        flags = [f"--params {name}=VALUE" for name in names]
        flags += [] if self._options.shots else ["--shots"]
        if flags:
            raise TooCostlyError(
                f"{obstacle} To plan it with no simulation and no expected R², fix what would be "
                f"tuned: give {listed(flags)}."
            )

    @property
    def _gram_draws(self) -> int:
        """Few windows have few entries, so they take more draws."""
        return max(_DRAWS, _GRAM_WINDOWS**2 // len(self._train) ** 2)

    @property
    def _most_channels(self) -> int:
        return min(self._options.channels or WEIGHT_STEPS, len(self._inputs))

    def _equal_weights(self, channels: int) -> tuple[float, ...]:
        return tuple(1 / channels if c < channels else 0.0 for c in range(len(self._inputs)))

    def _defined(self, grid: Grid) -> list[dict[str, Any]]:
        """The points of `grid` that keep every angle of the training windows in its domain."""
        points = []
        for params in ParameterGrid(grid):
            with suppress(DomainError):
                for windows in self._inputs:
                    with_params(self._own, params).encode(windows)
                points.append(params)
        return points

    def _ranked(self, starts: list[tuple[Method, Design]]) -> list[tuple[Method, Design]]:
        """Each estimator on its best tiles. The one with most precision for the time is first."""

        def rank(start: tuple[Method, Design]) -> tuple[int, float]:
            method, design = start
            error = self._gram_error(
                method, design, method.stand_ins(design, range(self._gram_draws))
            )
            if design.estimator == "pairs":
                error *= _PAIRS_CREDIT
            return -(design.landmarks or len(self._train)), error * method.price(design).seconds

        distinct = {(design.estimator, design.tiles): (m, design) for m, design in starts[::-1]}
        best: dict[str, tuple[Method, Design]] = {}
        with Stage("Comparing estimators"):
            ranked = sorted(distinct.values(), key=rank)
        for method, design in ranked:
            best.setdefault(design.estimator, (method, design))
        return list(best.values())

    def _gram_error(
        self, method: Method, design: Design, kernels: Sequence[QuantumKernel]
    ) -> float:
        """The squared error of some training entries, summed over `kernels`."""
        used = np.concatenate([x for x, w in zip(self._inputs, design.weights, strict=True) if w])
        windows = used[spaced_rows(len(used), _GRAM_WINDOWS)]
        exact = method.kernel(design, Exact()).measure(windows).matrix
        return sum(rmse(exact, kernel.measure(windows).matrix) ** 2 for kernel in kernels)

    def _chooses_loader(self, probe: CircuitBatch) -> bool:
        is_open = LOADER_GATES in self._own.get_params() and probe.loading == Loading()
        return is_open and probe.amplitudes is not None

    def _with_best_loader(self, method: Method, design: Design) -> Design:
        """A shallower loader misloads the windows a little, but loses less to noise."""
        probe = method.probe(design.changed(loader_gates=None))
        if not self._chooses_loader(probe):
            return design
        full = two_qubit_gates(nominal_template(probe.num_qubits, Loading()))
        depths = {max(1, round(share * full)) for share in _LOADER_SHARES} - {full}
        best, least = design, np.inf
        tried = [None, *sorted(depths, reverse=True)]
        for gates in track(tried, "Trying loaders", [gates or full for gates in tried]):
            if found := method.afforded(design.changed(loader_gates=gates)):
                noisy = [method.kernel(found, method.simulator(found, s)) for s in self._seeds]
                if (error := self._gram_error(method, found, noisy)) < least:
                    best, least = found, error
                elif error > 2 * least:  # Shallower ones only misload more.
                    break
        return best

    def _best_shape(
        self, method: Method, start: Design, points: list[dict[str, Any]]
    ) -> tuple[float, Design]:
        """The fewest channels and the most landmarks, unless others are clearly better."""
        best = -np.inf, start
        for channels in track(range(1, self._most_channels + 1)):
            for design in method.sizes(start.changed(weights=self._equal_weights(channels))):
                design = design.changed(weights=self._best_weights(method, design, channels))
                # Fewer channels than allowed have had their turn already, with more shots.
                if np.count_nonzero(design.weights) == channels:
                    found = self._best_params(method, design, points)
                    best = found if found[0] > best[0] + _CLEAR_GAIN else best
        return best

    def _best_weights(self, method: Method, design: Design, channels: int) -> tuple[float, ...]:
        if len(self._inputs) == 1:
            return (1.0,)
        model = method.forecaster(design, method.stand_ins(design, self._seeds)[0])
        model.set_params(settings=None, share_settings=True, max_channels=channels, average=1)
        return tuple(model.tune(self._train.inputs, self._train.targets)[0]["weights"])

    def _best_params(
        self, method: Method, design: Design, points: list[dict[str, Any]]
    ) -> tuple[float, Design]:
        """A point may change the circuit's width, and with that its tiles and its shots."""
        afforded = (method.afforded(design.changed(params=params)) for params in points)
        designs = [one for one in afforded if one and not method.obstacle(one)] or [design]
        if len(designs) > _FINALISTS:
            first_draws = []
            for one in track(designs):
                first_draws.append((self._score(method, one, self._seeds[:1]), one))
            designs = [one for _, one in sorted(first_draws, key=lambda pair: -pair[0])]
        scored = [(self._score(method, one, self._seeds), one) for one in designs[:_FINALISTS]]
        return max(scored, key=itemgetter(0))

    def _score(self, method: Method, design: Design, seeds: range) -> float:
        """One kernel serves every horizon, so the weakest counts as much as their mean."""
        scores = self._validate(method, design, method.stand_ins(design, seeds)).mean(axis=0)
        return float(scores.mean() + scores.min()) / 2

    def _validate(
        self,
        method: Method,
        design: Design,
        kernels: Sequence[QuantumKernel],
        most_windows: int = TUNING_WINDOWS,
    ) -> Floats:
        """(kernels, horizons) cross-validated R²."""
        train = self._train
        rows, scores = spaced_rows(len(train), most_windows), []
        for kernel in kernels:
            model = method.forecaster(design, kernel)
            # Holding out a fifth of few windows would favour too wide a kernel.
            model.folds = _FOLDS_FOR_FEW if len(rows) <= _FEW_WINDOWS else 5
            model.gap = ceil(model.gap * len(rows) / len(train))
            model.fit(train.inputs[rows], train.targets[rows])
            scores.append([horizon["cv_r2"] for horizon in model.settings_])
        return np.array(scores)

    def _spend(self, method: Method, design: Design, shots: int) -> Spend:
        design = design.changed(shots=shots)
        # More draws where they are quick, and where luck matters most. None chose the design.
        draws = 2 * _DRAWS if len(self._train) <= _FEW_WINDOWS else _DRAWS
        seeds = range(self._seeds.stop, self._seeds.stop + draws)
        scores = self._validate(method, design, method.stand_ins(design, seeds))
        _, seconds, cap = method.price(design)
        r2, deviation = scores.mean(axis=0).tolist(), scores.std(axis=0, ddof=1).tolist()
        return Spend(shots=shots, seconds=seconds, cap=cap, r2=r2, deviation=deviation)


def _around(value: Any, grid: list[Any]) -> list[Any]:
    """`value`, and the geometric means with its neighbours on a grid of positive numbers."""
    if not all(isinstance(point, float) and point > 0 for point in grid):
        return [value]
    place = grid.index(value)
    between = (float(f"{np.sqrt(value * v):.2g}") for v in grid[max(place - 1, 0) : place + 2])
    return list(dict.fromkeys([value, *between]))
