"""Kernel ridge regression from windows to future values, tuned by cross-validation."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from qkforecast.arrays import Floats, Ints, finite_array
from qkforecast.backends.requests import Request
from qkforecast.backends.split import MAX_NOISY_QUBITS
from qkforecast.circuits.template import MAX_QUBITS
from qkforecast.data.splits import Split
from qkforecast.errors import DomainError, InputError, require_integer
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.training import WEIGHTS, require_trainable
from qkforecast.kernels.tunable import (
    AnyKernel,
    TunableKernel,
    default_grid,
    for_search,
    kernel_inputs,
    with_params,
)
from qkforecast.models.base import Diagnostics, Forecaster, TunedSettings, training_arrays
from qkforecast.models.bounds import Bounds
from qkforecast.models.centres import Landmarks, choose_centres, fit_bytes, measuring_cost
from qkforecast.models.expansion import Expansion, measured_channels
from qkforecast.models.folds import gapped_folds, spaced_rows
from qkforecast.models.kernel_search import Validation, narrowed, search_kernel
from qkforecast.models.probes import gram_diagnostics
from qkforecast.models.tuning import Choice, alike, describe, require_definite
from qkforecast.models.units import Units, in_units, standard_units
from qkforecast.models.weight_search import search_weights, untrained_parts
from qkforecast.parameters import Grid
from qkforecast.progress import Stage
from qkforecast.simulation.lanes import LANES

ALPHAS = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
MAX_CHANNELS = 1_000
TUNING_WINDOWS = 400
# With many channels the search takes fewer windows, so that a stack of their matrices stays small.
_TUNING_ENTRIES = 8 * TUNING_WINDOWS**2


class KernelForecaster(Forecaster):
    """Kernel ridge regression on Σ_c w_c k(x_c, x′_c), one term for each channel c.

    Stage one picks the kernel's parameters at equal weights, and stage two the weights, both in
    simulation. The kernel's own back end then measures only the channels that have weight, and α
    is picked on what it measured, as is the power of a fidelity kernel. Rows must be in time order,
    since the folds are contiguous. Before all that, a `CircuitMap` whose `weights` are None has
    them trained, and they are then among the `params` of every horizon.

    Args:
        kernel: Any scikit-learn kernel, quantum or not. It is copied, never changed.
        grid: Values to try for the kernel's parameters, named as in `kernel.get_params()`. None
            takes the kernel's own grid, if it has one, less what `set_params` has fixed. With {}
            the kernel is used as given.
        alphas: Ridge penalties to try; by default 1e-6 to 1 in seven steps.
        folds: Contiguous blocks that are held out in turn.
        gap: Windows to leave out on each side of a block. Overlapping windows need
            ceil((window + horizon) / stride), or the scores leak.
        landmarks: Compare windows with only this many training windows, or these rows (Nyström).
            None uses all; "auto" uses all up to 2,000 windows, and 800 past that.
        max_channels: The most channels that may have weight.
        share_settings: Give all horizons one kernel and one set of weights, so that fewer circuits
            run. Each still has its own α.
        average: Forecast the mean of this many of the best settings. Each runs its own circuits.
        settings: The result of `tune`, or an earlier `settings_`, to use in place of a search.
        fit_intercept: Regress on the targets less their training mean.
        standardize: Z-score each channel that is far from that, for a quantum kernel and for
            any other whose default grid is in use. False says that X and y are scaled already.
        bounds: Keep forecasts within what the training targets make plausible; see `Bounds`.

    Attributes:
        settings_: Per horizon, the chosen `params`, `weights` and `alpha`, and their `cv_r2`.
            Those of the runners-up in an average are under `others`.
        centres_: The training rows that new windows are compared with.
        units_: Each channel's shift and scale, or None where the windows are used as they are.
    """

    # Kernel parameters given through set_params, which the default grid must not override.
    _fixed: frozenset[str] = frozenset()

    def __init__(
        self,
        kernel: AnyKernel,
        *,
        grid: Mapping[str, Sequence[Any]] | None = None,
        alphas: Sequence[float] | None = None,
        folds: int = 5,
        gap: int = 0,
        landmarks: Landmarks = "auto",
        max_channels: int | None = None,
        share_settings: bool = False,
        average: int = 1,
        settings: Sequence[Mapping[str, Any]] | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        bounds: bool = True,
    ) -> None:
        self.kernel = kernel
        self.grid = grid
        self.alphas = alphas
        self.folds = folds
        self.gap = gap
        self.landmarks = landmarks
        self.max_channels = max_channels
        self.share_settings = share_settings
        self.average = average
        self.settings = settings
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.bounds = bounds

    def tune(self, X: ArrayLike, y: ArrayLike) -> TunedSettings:
        """The settings that `fit` would measure, found without running the kernel's back end."""
        return describe(*self._search(*self._standardised(X, y)))

    def trained_weights(self, X: ArrayLike, y: ArrayLike) -> dict[str, list[float]]:
        """The circuit weights that `fit` would train, as parameters of the kernel. Often none."""
        return self._train(*self._standardised(X, y), self._candidates())

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        windows, targets = self._remember_shapes(X, y)
        # A kernel remembers what it has resolved, and the user's must stay as it was.
        twin = clone(self)
        twin._check_settings(windows)
        twin._refuse_too_wide(windows)
        self._bounds = Bounds(windows, targets, same_units=not self.standardize)
        self.units_, self.intercept_ = twin._units(windows), self._intercept(targets)
        windows = in_units(windows, self.units_)
        targets = targets - self.intercept_
        folds_of = partial(gapped_folds, folds=self.folds, gap=self.gap)
        folds, alphas = folds_of(np.arange(len(windows))), checked_alphas(self.alphas)
        validation = Validation(targets, alphas, folds, shared=self.share_settings)
        kernel, inputs = twin.kernel, kernel_inputs(twin.kernel, windows)
        searching, measuring = twin._shares(len(windows), len(inputs))
        with Stage("Fitting", searching + measuring, counts=False) as stage:
            with stage.part(searching):
                choices = twin._choices(windows, targets)
            with stage.part(measuring):
                self.expansion_ = Expansion(
                    kernel, inputs, choices, validation, self.landmarks, twin.powers(), folds_of
                )
        self.centres_ = self.expansion_.centres
        self.settings_ = describe(self.expansion_.choices, targets)
        return self

    def _shares(self, windows: int, matrices: int) -> tuple[float, float]:
        """How the time of a fit will roughly divide between its search and the rest."""
        centres = len(choose_centres(windows, self.landmarks))
        searched = min(windows, _tuning_windows(matrices))
        candidates = len(self._candidates()) if self.settings is None else 0
        # The search runs on a stand-in, which has at most shots.
        cost = measuring_cost(self.kernel)
        search = candidates * searched**2 * (1 + matrices * min(cost, 1))
        return search, self.average * windows * centres * (4 + 2 * matrices * cost)

    def _refuse_too_wide(self, windows: Floats) -> None:
        """Before tuning, which runs on a stand-in that may reach further than the back end."""
        with suppress(DomainError):
            request = self.sample_request(windows[:1])
            if request and request.batch.num_qubits > MAX_NOISY_QUBITS:
                cast(QuantumKernel, self.kernel).resolved_backend.check(request)

    def predict(self, X: ArrayLike) -> Floats:
        windows = self._new_windows(X)
        forecasts = self.expansion_.predict(self.kernel_inputs(windows)) + self.intercept_
        return self._shaped(self._bounds.clip(forecasts, windows) if self.bounds else forecasts)

    def kernel_inputs(self, windows: Floats) -> list[Floats]:
        """(M, C, N) windows as the fitted kernel takes them."""
        return kernel_inputs(self.kernel, in_units(windows, self.units_))

    def requests(self, X: ArrayLike, y: ArrayLike, new: Floats) -> list[Request]:
        """All that a quantum kernel's back end would run to fit X and then predict `new`.

        Nothing runs on it here. `new` is (windows, channels, samples).
        """
        windows, targets = training_arrays(X, y)
        every = in_units(np.concatenate([windows, new]), self._units(windows))
        choices = self._choices(every[: len(windows)], targets - self._intercept(targets))
        needed, inputs = measured_channels(self.kernel, choices), kernel_inputs(self.kernel, every)
        centres = choose_centres(len(windows), self.landmarks, len(needed), len(alike(choices)))
        return [
            request
            for params, channel in needed
            for request in with_params(self.kernel, params).fit_requests(
                inputs[channel][centres], np.delete(inputs[channel], centres, axis=0)
            )
        ]

    def sample_request(self, windows: Floats) -> Request | None:
        if not isinstance(self.kernel, QuantumKernel):
            return None
        return self.kernel.requests(np.concatenate(kernel_inputs(self.kernel, windows)))[0]

    def search_grid(self) -> Grid:
        if self.grid is not None:
            return dict(self.grid)  # type: ignore[arg-type]
        return {
            k: values for k, values in default_grid(self.kernel).items() if k not in self._fixed
        }

    def powers(self) -> tuple[int, ...]:
        """The powers that `fit` tries on what it has measured. A `grid` leaves none."""
        if self.grid is None and isinstance(self.kernel, TunableKernel):
            return self.kernel.powers()
        return ()

    def check(self, split: Split) -> None:
        train = split.train.inputs
        self._check_settings(train)
        checked_alphas(self.alphas)
        every = np.concatenate([train, split.test.inputs])
        sample = in_units(every[spaced_rows(len(every), TUNING_WINDOWS)], self._units(train))
        *earlier, last = self._candidates()
        for part in untrained_parts(self.kernel).values():
            with suppress(DomainError):
                require_trainable(part.encode(sample[:1, 0]).num_qubits)
        for params in earlier:
            with suppress(DomainError):
                return _try_kernel(with_params(self.kernel, params), sample)
        return _try_kernel(with_params(self.kernel, last), sample)

    def peak_bytes(self, split: Split) -> float:
        """If one setting gives weight to every channel. A fit asks again once it has tuned."""
        windows, inputs = len(split.train), len(kernel_inputs(self.kernel, split.train.inputs))
        matrices = self.average * min(inputs, self.max_channels or inputs)
        is_auto = isinstance(self.landmarks, str)
        centres = len(choose_centres(windows, self.landmarks, matrices if is_auto else 1))
        # Each horizon's winners keep their matrices, beside those being measured and raised.
        stacks = min(len(self._candidates()), self.average * len(split.horizons)) + 3
        search = 8 * (stacks * inputs + 2 * LANES) * min(windows, _tuning_windows(inputs)) ** 2
        fit = fit_bytes(self.kernel, windows, centres, matrices, self.average)
        return super().peak_bytes(split) + max(search, fit)

    def diagnostics(self, split: Split) -> Diagnostics:
        if not isinstance(self.kernel, QuantumKernel):
            return super().diagnostics(split)
        centres = in_units(split.train.inputs[self.centres_], self.units_)
        return gram_diagnostics(self.kernel, self.expansion_, centres, split.horizons)

    def set_params(self, **params: Any) -> Self:
        named = {name.removeprefix("kernel__") for name in params if name.startswith("kernel__")}
        self._fixed = frozenset(named if "kernel" in params else named | self._fixed)
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if self._fixed:
            copy._fixed = self._fixed
        return copy

    def _check_settings(self, windows: Floats) -> None:
        if not callable(self.kernel):
            raise InputError(
                f"kernel is {self.kernel!r}; give a scikit-learn kernel, such as RBF() or "
                "FidelityKernel(AeRot())."
            )
        if windows.shape[1] > MAX_CHANNELS:
            raise InputError(
                f"X has {windows.shape[1]:,} channels; the limit is {MAX_CHANNELS:,}. Use fewer, "
                "and check that its shape is (windows, channels, samples)."
            )
        if self.max_channels is not None:
            require_integer("max_channels", self.max_channels, 1)
        require_integer("average", self.average, 1)
        choose_centres(len(windows), self.landmarks)

    def _standardised(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        windows, targets = training_arrays(X, y)
        self._check_settings(windows)
        return in_units(windows, self._units(windows)), targets - self._intercept(targets)

    def _units(self, windows: Floats) -> Units | None:
        unit_free = isinstance(self.kernel, TunableKernel) and self.kernel.unit_free
        if self.standardize and (unit_free or (self.grid is None and self.search_grid())):
            return standard_units(windows)
        return None

    def _intercept(self, targets: Floats) -> Floats:
        return targets.mean(axis=0) if self.fit_intercept else np.zeros(targets.shape[1:])

    def _candidates(self) -> list[dict[str, Any]]:
        try:
            points = ParameterGrid(self.search_grid() if self.grid is None else self.grid)
            return [{name: _plain(value) for name, value in point.items()} for point in points]
        except (TypeError, ValueError) as error:
            raise InputError(f"grid must map each name to a list of values: {error}") from None

    def _choices(self, windows: Floats, targets: Floats) -> list[Choice]:
        horizons, matrices = targets.shape[1], len(kernel_inputs(self.kernel, windows))
        if self.settings is not None:
            choices = _frozen_choices(self.settings, horizons, matrices)
        elif matrices == 1 and len(candidates := self._candidates()) == 1:
            choices = [Choice(candidates[0], (1.0,))] * horizons
        else:
            return self._search(windows, targets)[0]
        trained = self._train(windows, targets, [choice.params for choice, _ in alike(choices)])
        return [replace(choice, params=trained | choice.params) for choice in choices]

    def _train(
        self, windows: Floats, targets: Floats, candidates: list[dict[str, Any]]
    ) -> dict[str, list[float]]:
        names = {prefix + WEIGHTS for prefix in untrained_parts(self.kernel)}
        if all(names <= params.keys() for params in candidates):
            return {}
        inputs, validation, _ = self._tuning_sample(windows, targets)
        return search_weights(self.kernel, inputs, candidates, validation)

    def _tuning_sample(
        self, windows: Floats, targets: Floats
    ) -> tuple[list[Floats], Validation, Floats]:
        """The windows that a search takes, how it scores them, and their targets."""
        matrices = len(kernel_inputs(self.kernel, windows))
        rows = spaced_rows(len(windows), _tuning_windows(matrices))
        inputs, scored = kernel_inputs(self.kernel, windows[rows]), targets[rows]
        validation = Validation(
            narrowed(scored),
            checked_alphas(self.alphas),
            gapped_folds(rows, self.folds, self.gap),
            _nearest(rows, choose_centres(len(windows), self.landmarks)),
            self.share_settings,
        )
        return inputs, validation, scored

    def _search(self, windows: Floats, targets: Floats) -> tuple[list[Choice], Floats]:
        """Each horizon's choice, and the targets that it was scored on."""
        inputs, validation, scored = self._tuning_sample(windows, targets)
        stand_in = for_search(self.kernel, inputs[0])
        candidates = _runnable(self.kernel, self._candidates(), inputs[0])
        trained = self._train(windows, targets, candidates)
        limit = self.max_channels or len(inputs)
        choices = search_kernel(
            stand_in,
            inputs,
            [trained | params for params in candidates],
            validation,
            limit,
            self.average,
        )
        require_definite(choices, validation.alphas)
        return choices, scored


def checked_alphas(alphas: Sequence[float] | None) -> Floats:
    values = np.unique(finite_array("alphas", ALPHAS if alphas is None else alphas))
    if values.size == 0 or values[0] <= 0:
        raise InputError(f"alphas is {alphas!r}; give at least one number, all above 0.")
    return values


def _tuning_windows(matrices: int) -> int:
    return int(np.clip(np.sqrt(_TUNING_ENTRIES / matrices), 100, TUNING_WINDOWS))


def _try_kernel(kernel: AnyKernel, windows: Floats) -> None:
    inputs = kernel_inputs(kernel, windows)
    if not isinstance(kernel, QuantumKernel):
        for_search(kernel, inputs[0])(inputs[0][:2], inputs[0][:2])
        return
    for rows in inputs:
        kernel.resolved_map.checked_encode(rows).gate_angles()


def _runnable(
    kernel: AnyKernel, candidates: list[dict[str, Any]], windows: Floats
) -> list[dict[str, Any]]:
    """Leaves out a candidate whose circuit is too wide for the device or its pinned line."""
    device = (
        kernel.resolved_backend.resolved_device() if isinstance(kernel, QuantumKernel) else None
    )
    if device is None:
        return candidates
    room = len(device.pinned) if device.pinned else device.num_qubits

    def fits(params: dict[str, Any]) -> bool:
        with suppress(DomainError):
            return with_params(kernel, params).encode(windows[:1]).num_qubits <= room
        return True

    return candidates if room >= MAX_QUBITS else list(filter(fits, candidates)) or candidates


def _nearest(rows: Ints, centres: Ints) -> Ints | None:
    """The search's windows that stand in for the landmarks, if those are fewer."""
    if len(centres) >= len(rows):
        return None
    return np.unique(np.searchsorted(rows, centres).clip(max=len(rows) - 1))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _frozen_choices(
    settings: Sequence[Mapping[str, Any]], horizons: int, matrices: int
) -> list[Choice]:
    try:
        rounds = list(zip(*([one, *one.get("others", ())] for one in settings), strict=True))
        choices = [Choice(dict(one["params"]), tuple(one["weights"])) for one in chain(*rounds)]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            'settings needs "params" and "weights" for each horizon. Pass the result of tune().'
        ) from None
    weights = finite_array("The weights", [choice.weights for choice in choices])
    shape = len(settings), *weights.shape[1:]
    if shape != (horizons, matrices) or weights.min() < 0 or not weights.any(axis=1).all():
        raise InputError(
            f"settings has the weights {weights.tolist()}, but the data needs {horizons} list(s) "
            f"of {matrices}, none negative and not all zero. Tune on data of this shape."
        )
    return choices
