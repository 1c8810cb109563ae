"""`auto`: picks or blends the catalog's models by a backtest inside the training span."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats, Ints
from qkforecast.backends.base import Backend
from qkforecast.backends.resolve import resolve_backend
from qkforecast.data.gaps import usable_ends
from qkforecast.data.placement import spread
from qkforecast.data.splits import Split
from qkforecast.data.windows import Windows, cut_windows
from qkforecast.errors import InputError
from qkforecast.models import catalog
from qkforecast.models.baselines import LinearForecaster
from qkforecast.models.blending import blend
from qkforecast.models.history import run_on_windows
from qkforecast.models.metrics import rmse
from qkforecast.models.windowed import WindowRegressor

MEMBERS = ("persistence", "linear", "ngrc", "esn", "recency", "joint")
CHANGES = "linear_changes"
# The shares of the training windows at which the two backtest blocks start and end.
_BLOCKS = ((0.6, 0.8), (0.8, 1.0))
_SCORED_WINDOWS = 150
# With fewer independent forecasts, a ranking for each horizon is mostly noise.
_SHORT_BACKTEST = 32


class _LinearChanges(LinearForecaster):
    """Autoregression on changes, which still holds where a trend leaves the training range."""

    def features(self, windows: Floats, /, **params: Any) -> Floats:
        return super().features(np.diff(windows, prepend=windows[:, :, :1]), **params)

    def fit(self, X: Any, y: Any, positions: Ints | None = None) -> Self:
        return super().fit(X, y - X[:, None, :, -1], positions)

    def predict(self, X: Any) -> Floats:
        return super().predict(X) + X[:, None, :, -1]


class AutoForecaster(WindowRegressor):
    """Fits each of `models` on earlier training windows, scores it on later ones, and blends.

    `backend`, `options`, `gap` and `seed` are passed to the models, as in `build_model`.

    Attributes:
        blends_: Per horizon, the backtest's errors and the weights; `.verdict()` puts it in words.
            After a short backtest all horizons share one, from the errors' geometric mean.
        settings_: The same as JSON values: `winner`, `blend`, `backtest_rmse` and `verdict`.
    """

    def __init__(
        self,
        models: Sequence[str] = (*MEMBERS, CHANGES),
        *,
        backend: Backend | str | None = None,
        options: "catalog.ModelOptions | None" = None,
        gap: int = 0,
        seed: int = 0,
    ) -> None:
        self.models = models
        self.backend = backend
        self.options = options
        self.gap = gap
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        windows, targets = self._remember_shapes(X, y)
        # Starting from the last value needs each target to be one of the channels.
        repeats = windows.shape[1] in (1, targets.shape[2])
        names = [name for name in self._names() if repeats or name not in ("persistence", CHANGES)]

        def fitted(name: str, rows: slice) -> Any:
            if name == CHANGES:
                return _LinearChanges(gap=self.gap).fit(windows[rows], targets[rows])
            model = catalog.build_model(name, gap=self.gap, **self._shared())
            return model.fit(windows[rows], targets[rows])

        blocks = list(_blocks(len(windows), self.gap))
        self._choose(
            names,
            lambda name: [fitted(name, early).predict(windows[late]) for early, late in blocks],
            np.concatenate([targets[late] for _, late in blocks]),
            sum(late.stop - late.start for _, late in blocks) / (1 + self.gap / 4),
        )
        self.estimators_ = {name: fitted(name, slice(None)) for name in self._used()}
        return self

    def predict(self, X: ArrayLike) -> Floats:
        windows = self._new_windows(X)
        forecasts = {name: model.predict(windows) for name, model in self.estimators_.items()}
        return self._shaped(self._mix(forecasts))

    def run(self, split: Split) -> Floats:
        """Forecast a split's test windows. Each model sees as much as it does on its own."""

        def forecast(name: str, part: Split) -> Floats:
            if name == CHANGES:
                return run_on_windows(_LinearChanges(gap=part.gap), part)
            return catalog.fit_predict(name, part, **self._shared()).predictions

        parts = [_inner_split(split, *block) for block in _blocks(len(split.train), split.gap)]
        span = parts[-1].test.ends[-1] - parts[0].test.ends[0] + 1
        truth = np.concatenate([part.test.targets for part in parts])
        self._choose(
            self._names(),
            lambda name: [forecast(name, part) for part in parts],
            truth,
            min(len(truth), span / max(split.horizons)),
        )
        return self._mix({name: forecast(name, split) for name in self._used()})

    def _names(self) -> list[str]:
        if not self.models or "auto" in self.models or isinstance(self.models, str):
            raise InputError(f"models is {self.models!r}; give a list of names other than 'auto'.")
        require_free(self.backend)
        return list(self.models)

    def _shared(self) -> dict[str, Any]:
        return {"backend": self.backend, "options": self.options, "seed": self.seed}

    def _choose(
        self,
        names: list[str],
        backtest: Callable[[str], list[Floats]],
        truth: Floats,
        independent: float,
    ) -> None:
        forecasts = {name: np.concatenate(backtest(name)) for name in names}
        horizons = range(truth.shape[1])
        errors = np.array(
            [[rmse(truth[:, h], forecasts[n][:, h]) for n in names] for h in horizons]
        )
        if independent < _SHORT_BACKTEST:
            errors[:] = (errors ** (1 / len(errors))).prod(axis=0)
        self.blends_ = [blend(dict(zip(names, row, strict=True)), independent) for row in errors]
        self.settings_ = [
            {
                "params": {},
                "winner": one.winner,
                "blend": one.weights,
                "backtest_rmse": one.rmse,
                "verdict": one.verdict(),
            }
            for one in self.blends_
        ]

    def _used(self) -> list[str]:
        return list(dict.fromkeys(name for one in self.blends_ for name in one.weights))

    def _mix(self, forecasts: dict[str, Floats]) -> Floats:
        mixed = [
            one.mix({name: values[:, h] for name, values in forecasts.items()})
            for h, one in enumerate(self.blends_)
        ]
        return np.stack(mixed, axis=1)


def require_free(backend: Backend | str | None) -> None:
    """Refuse a back end that costs money, since a backtest fits each model many times."""
    if resolve_backend(backend or "exact").spends:
        raise InputError(
            "A backtest fits each model several times, so it does not run on hardware. Simulate "
            "the device with noisy:DEVICE, or budget a hardware run with `qkforecast ibm plan`."
        )


def _blocks(count: int, gap: int) -> Iterator[tuple[slice, slice]]:
    """The rows to fit on, and the later rows to score. A short series keeps half of the former."""
    if count < 5:
        raise InputError(f"A backtest needs 5 or more windows, but got {count} sample(s).")
    for first, last in _BLOCKS:
        start = round(first * count)
        yield slice(max(start - gap, (start + 1) // 2)), slice(start, round(last * count))


def _inner_split(split: Split, early: slice, late: slice) -> Split:
    """The training windows alone as a split. The samples between the late ones are scored too."""
    train = split.train
    fit_on, score_on = (
        Windows(train.inputs[rows], train.targets[rows], train.ends[rows]) for rows in (early, late)
    )
    values = split.series.values[: score_on.ends[-1] + max(split.horizons) + 1]
    ends = usable_ends(values, split.window, split.horizons, None)
    ends = spread(ends[ends >= score_on.ends[0]], _SCORED_WINDOWS)
    if len(ends) > len(score_on):
        score_on = cut_windows(values, ends, split.window, split.horizons, split.mean, split.std)
    return replace(split, train=fit_on, test=score_on)
