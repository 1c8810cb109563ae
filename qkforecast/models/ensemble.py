"""Picks or blends models by a backtest inside the training span."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.resolve import resolve_backend
from qkforecast.data.gaps import usable_ends
from qkforecast.data.placement import spread
from qkforecast.data.splits import Split
from qkforecast.data.windows import Windows, cut_windows
from qkforecast.errors import InputError
from qkforecast.models.base import Diagnostics, Forecaster, are_channels
from qkforecast.models.blending import backtest_error, blend, require_free
from qkforecast.models.model import Model
from qkforecast.models.options import ModelOptions
from qkforecast.parameters import Grid
from qkforecast.progress import Stage, track

_Fitted = TypeVar("_Fitted")

# The shares of the training windows at which the two backtest blocks start and end.
_BLOCKS = ((0.6, 0.8), (0.8, 1.0))
_SCORED_WINDOWS = 150
# With fewer independent forecasts, a ranking for each horizon is mostly noise.
_SHORT_BACKTEST = 32


class Ensemble(Forecaster, ABC):
    """Fits each member on earlier training windows, scores it on later ones, and blends.

    Attributes:
        blends_: Per horizon, the backtest's errors and the weights; `.verdict()` puts it in words.
            After a short backtest all horizons share one, from the errors' geometric mean.
        settings_: The same as JSON values: `winner`, `blend`, `backtest_rmse` and `verdict`.
    """

    history = "may use members that train on every sample"
    mixes_sides = True

    backend: Backend | str | None
    options: ModelOptions | None
    gap: int
    seed: int

    @abstractmethod
    def members(self) -> list[Model]: ...

    def search_grid(self) -> Grid:
        return {"member": [member.digest for member in self.members()]}

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        windows, targets = self._remember_shapes(X, y)
        members = self._configured(self.gap)
        if not are_channels(windows, targets):
            members = {k: one for k, one in members.items() if not one.estimator.follows_channels}

        def fitted(rows: slice, member: Model) -> Forecaster:
            return member.build(self.backend, self.seed).fit(windows[rows], targets[rows])

        def backtest(early: slice, late: slice, member: Model) -> Floats:
            return fitted(early, member).predict(windows[late])

        blocks = list(_blocks(len(windows), self.gap))
        self.estimators_ = self._backtest_and_fit(
            members,
            [partial(backtest, early, late) for early, late in blocks],
            np.concatenate([targets[late] for _, late in blocks]),
            sum(late.stop - late.start for _, late in blocks) / (1 + self.gap / 4),
            partial(fitted, slice(None)),
        )
        return self

    def predict(self, X: ArrayLike) -> Floats:
        windows = self._new_windows(X)
        forecasts = {}
        for name in track(self.estimators_, "Models"):
            forecasts[name] = self.estimators_[name].predict(windows)
        return self._shaped(self._mix(forecasts))

    def forecast_split(self, split: Split) -> Floats:
        """Each member sees as much as it does on its own."""
        members = self._configured(split.gap)

        def forecast(part: Split, member: Model) -> Floats:
            return member.fit_predict(part, self.backend, self.seed).predictions

        parts = [_inner_split(split, *block) for block in _blocks(len(split.train), split.gap)]
        span = parts[-1].test.ends[-1] - parts[0].test.ends[0] + 1
        truth = np.concatenate([part.test.targets for part in parts])
        forecasts = self._backtest_and_fit(
            members,
            [partial(forecast, part) for part in parts],
            truth,
            min(len(truth), span / max(split.horizons)),
            partial(forecast, split),
        )
        return self._mix(forecasts)

    def peak_bytes(self, split: Split) -> float:
        members = self._configured(split.gap).values()
        return max(member.build(self.backend).peak_bytes(split) for member in members)

    def check(self, split: Split) -> None:
        for member in self._configured(split.gap).values():
            member.check(split)

    def diagnostics(self, split: Split) -> Diagnostics:
        return Diagnostics([{"winner": one.winner} for one in self.blends_], {})

    def _configured(self, gap: int) -> dict[str, Model]:
        members = self.members()
        for backend in (self.backend, *(member.own_backend for member in members)):
            require_free(resolve_backend(backend or "exact"))
        return {member.label: member.configured(self.options, gap=gap) for member in members}

    def _backtest_and_fit(
        self,
        members: dict[str, Model],
        backtests: Sequence[Callable[[Model], Floats]],
        truth: Floats,
        independent: float,
        fit: Callable[[Model], _Fitted],
    ) -> dict[str, _Fitted]:
        """What `fit` gives for each member that the blend uses."""
        forecasts: dict[str, list[Floats]] = {name: [] for name in members}
        fitted = {}
        # Members differ widely in cost, so only a whole round of them shows the pace.
        with Stage("Picking models", len(backtests) + 1, counts=False) as stage:
            for backtest in backtests:
                with stage.part():
                    for name in track(members, "Backtesting models"):
                        forecasts[name].append(backtest(members[name]))
            self._choose(forecasts, truth, independent)
            with stage.part():
                for name in track(self._used(), "Fitting the best"):
                    fitted[name] = fit(members[name])
        return fitted

    def _choose(
        self, forecasts: dict[str, list[Floats]], truth: Floats, independent: float
    ) -> None:
        misses = {
            name: np.sqrt(np.mean((np.concatenate(blocks) - truth) ** 2, axis=2))
            for name, blocks in forecasts.items()
        }
        horizons = range(truth.shape[1])
        self.blends_ = []
        for horizon in horizons:
            judged = horizons if independent < _SHORT_BACKTEST else [horizon]
            errors = {name: backtest_error(missed[:, judged]) for name, missed in misses.items()}
            self.blends_.append(blend(errors, independent))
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
