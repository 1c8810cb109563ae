"""Kernel ridge regression from windows to future values, tuned by cross-validation."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import ParameterGrid

from qkforecast.arrays import Floats, finite_array
from qkforecast.errors import InputError, require_integer
from qkforecast.models.expansion import Expansion, Landmarks, choose_centres
from qkforecast.models.folds import gapped_folds, spaced_rows
from qkforecast.models.metrics import explained, spread
from qkforecast.models.search import Choice, Validation, narrowed, require_definite, search
from qkforecast.models.tunable import default_grid, for_search, kernel_inputs, standard_units
from qkforecast.models.windowed import WindowRegressor, training_arrays

ALPHAS = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
MAX_CHANNELS = 1_000
TUNING_WINDOWS = 400
# With many channels the search takes fewer windows, so that a stack of their matrices stays small.
_TUNING_ENTRIES = 8 * TUNING_WINDOWS**2


class KernelForecaster(WindowRegressor):
    """Kernel ridge regression on Σ_c w_c k(x_c, x′_c), one term for each channel c.

    Stage one picks the kernel's parameters at equal weights, and stage two the weights, both in
    simulation. The kernel's own back end then measures only the channels that have weight, and α
    is picked on what it measured. Rows must be in time order, since the folds are contiguous.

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
        settings: The result of `tune`, or an earlier `settings_`, to use in place of a search.
        fit_intercept: Regress on the targets less their training mean.
        standardize: The default grids of RBF, Matérn and the kernels that join channels suit
            z-scored windows. Where one is used, z-score each channel that is far from that.

    Attributes:
        settings_: Per horizon, the chosen `params`, `weights` and `alpha`, and their `cv_r2`.
        centres_: The training rows that new windows are compared with.
        units_: Each channel's shift and scale, or None where the windows are used as they are.
    """

    # Kernel parameters given through set_params, which the default grid must not override.
    _fixed: frozenset[str] = frozenset()

    def __init__(
        self,
        kernel: Any,
        *,
        grid: Mapping[str, Sequence[Any]] | None = None,
        alphas: Sequence[float] | None = None,
        folds: int = 5,
        gap: int = 0,
        landmarks: Landmarks = "auto",
        max_channels: int | None = None,
        share_settings: bool = False,
        settings: Sequence[Mapping[str, Any]] | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
    ) -> None:
        self.kernel = kernel
        self.grid = grid
        self.alphas = alphas
        self.folds = folds
        self.gap = gap
        self.landmarks = landmarks
        self.max_channels = max_channels
        self.share_settings = share_settings
        self.settings = settings
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def tune(self, X: ArrayLike, y: ArrayLike) -> list[dict[str, Any]]:
        """The settings that `fit` would choose, found without running the kernel's back end."""
        windows, targets = training_arrays(X, y)
        self._check(windows)
        windows = _in_units(windows, self._units(windows))
        return describe(*self._search(windows, targets - self._intercept(targets)))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        windows, targets = self._remember_shapes(X, y)
        self._check(windows)
        self.units_, self.intercept_ = self._units(windows), self._intercept(targets)
        windows = _in_units(windows, self.units_)
        targets = targets - self.intercept_
        inputs = kernel_inputs(self.kernel, windows)
        folds = gapped_folds(np.arange(len(windows)), self.folds, self.gap)
        if self.settings is not None:
            choices = _frozen_choices(self.settings, targets.shape[1], len(inputs))
        elif len(inputs) == 1 and len(candidates := self._candidates()) == 1:
            choices = [Choice(candidates[0], (1.0,))] * targets.shape[1]
        else:
            choices, _ = self._search(windows, targets)
        validation = Validation(targets, checked_alphas(self.alphas), folds)
        self.expansion_ = Expansion(self.kernel, inputs, choices, validation, self.landmarks)
        self.centres_ = self.expansion_.centres
        self.settings_ = describe(self.expansion_.choices, targets)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        inputs = kernel_inputs(self.kernel, _in_units(self._new_windows(X), self.units_))
        return self._shaped(self.expansion_.predict(inputs) + self.intercept_)

    def set_params(self, **params: Any) -> Self:
        super().set_params(**params)
        named = {name.removeprefix("kernel__") for name in params if name.startswith("kernel__")}
        self._fixed = frozenset(named if "kernel" in params else named | self._fixed)
        return self

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if self._fixed:
            copy._fixed = self._fixed
        return copy

    def _check(self, windows: Floats) -> None:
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
        choose_centres(len(windows), self.landmarks)

    def _units(self, windows: Floats) -> tuple[Floats, Floats] | None:
        tunes = self.grid is None and bool(set(default_grid(self.kernel)) - self._fixed)
        return standard_units(self.kernel, windows) if self.standardize and tunes else None

    def _intercept(self, targets: Floats) -> Floats:
        return targets.mean(axis=0) if self.fit_intercept else np.zeros(targets.shape[1:])

    def _candidates(self) -> list[dict[str, Any]]:
        grid = self.grid
        if grid is None:
            grid = default_grid(self.kernel)
            grid = {name: values for name, values in grid.items() if name not in self._fixed}
        try:
            return [{k: _plain(v) for k, v in point.items()} for point in ParameterGrid(grid)]
        except (TypeError, ValueError) as error:
            raise InputError(f"grid must map each name to a list of values: {error}") from None

    def _search(self, windows: Floats, targets: Floats) -> tuple[list[Choice], Floats]:
        """Each horizon's choice, and the targets that it was scored on."""
        matrices = len(kernel_inputs(self.kernel, windows))
        most = np.clip(np.sqrt(_TUNING_ENTRIES / matrices), 100, TUNING_WINDOWS)
        rows = spaced_rows(len(windows), int(most))
        inputs, scored = kernel_inputs(self.kernel, windows[rows]), targets[rows]
        centres = choose_centres(len(windows), self.landmarks)
        # The search's nearest windows stand in for the landmarks.
        nearest = np.unique(np.searchsorted(rows, centres).clip(max=len(rows) - 1))
        validation = Validation(
            narrowed(scored),
            checked_alphas(self.alphas),
            gapped_folds(rows, self.folds, self.gap),
            nearest if len(centres) < len(rows) else None,
            self.share_settings,
        )
        stand_in = for_search(self.kernel, inputs[0])
        limit = self.max_channels or matrices
        choices = search(stand_in, inputs, self._candidates(), validation, limit)
        require_definite(np.array([choice.error for choice in choices]), validation.alphas)
        return choices, scored


def checked_alphas(alphas: Sequence[float] | None) -> Floats:
    values = np.unique(finite_array("alphas", ALPHAS if alphas is None else alphas))
    if values.size == 0 or values[0] <= 0:
        raise InputError(f"alphas is {alphas!r}; give at least one number, all above 0.")
    return values


def describe(choices: list[Choice], targets: Floats) -> list[dict[str, Any]]:
    """Each horizon's choice as JSON values. `targets` is the (M, H, T) that it was scored on."""
    return [
        {
            "params": dict(choice.params),
            "weights": list(choice.weights),
            "alpha": float(choice.alpha),
            "cv_r2": explained(float(choice.error), spread(targets[:, horizon])),
        }
        for horizon, choice in enumerate(choices)
    ]


def _in_units(windows: Floats, units: tuple[Floats, Floats] | None) -> Floats:
    return windows if units is None else (windows - units[0]) / units[1]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _frozen_choices(
    settings: Sequence[Mapping[str, Any]], horizons: int, matrices: int
) -> list[Choice]:
    try:
        choices = [Choice(dict(one["params"]), tuple(one["weights"])) for one in settings]
    except (KeyError, TypeError, ValueError):
        raise InputError(
            'settings needs "params" and "weights" for each horizon. Pass the result of tune().'
        ) from None
    weights = finite_array("The weights", [choice.weights for choice in choices])
    if weights.shape != (horizons, matrices) or weights.min() < 0 or not weights.any(axis=1).all():
        raise InputError(
            f"settings has the weights {weights.tolist()}, but the data needs {horizons} list(s) "
            f"of {matrices}, none negative and not all zero. Tune on data of this shape."
        )
    return choices
