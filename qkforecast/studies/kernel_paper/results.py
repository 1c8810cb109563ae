"""A benchmark's results, read from a store. Horizons count samples."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.diagnostics.gain import GainAnalysis
from qkforecast.diagnostics.interval import Interval
from qkforecast.errors import InputError, require_integer, unknown_name
from qkforecast.models.side import Side
from qkforecast.report.export import Row
from qkforecast.report.pages.kernel import mechanism
from qkforecast.report.pages.kernel.scores import by_horizon
from qkforecast.report.sections import Block, Plot, Section, Table
from qkforecast.store import RunStore
from qkforecast.studies.claims import UNFINISHED
from qkforecast.studies.scoring import verdict
from qkforecast.studies.scoring.entries import KIND, Entry
from qkforecast.studies.scoring.layout import Cell
from qkforecast.studies.scoring.scores import Score
from qkforecast.studies.study import Description, StudyResults
from qkforecast.studies.tasks import Tally
from qkforecast.wording import listed, short_name

TAIL = 8
TAILS = (1, 2, 4, 8, 16, 32)


class Example(NamedTuple):
    """One test window, z-scored: (C, N) inputs, and (H, C) targets and forecasts by model."""

    seed: int
    instability: float
    inputs: Floats
    targets: Floats
    forecasts: dict[str, Floats]


class Benchmark(StudyResults):
    """Each model's scores on each seed, and the paired statistics between any two.

    Attributes:
        r2: Per model, (seeds, horizons). A model on fewer seeds has the first ones.
        times: The horizons in the system's time units.
        tails: The tail lengths of the sweep: those of the paper that fit in the window.
        pair: The two models whose Gram matrices were diagnosed, if any.
        is_finished: Whether every task has a result. Until then there are no scores.
    """

    kind = "benchmark"

    def __init__(self, about: Description, store: RunStore, tally: Tally | None = None) -> None:
        super().__init__(about, store, tally)
        self.system: str = about["system"]
        self.columns: tuple[str, ...] = tuple(about["columns"])
        self.horizons: tuple[int, ...] = tuple(about["horizons"])
        self.window: int = about["window"]
        self.dt: float = about["dt"]
        self.lyapunov_time: float | None = about["lyapunov_time"]
        self.times: Floats = (self.dt * np.array(self.horizons)).round(12)
        self.tails = tuple(tail for tail in TAILS if tail <= self.window)
        self.pair: tuple[str, ...] = tuple(about["pair"])
        self.models: tuple[str, ...] = tuple(about["fits"])
        groups = (*about["fits"].values(), about["flows"], about["probes"])
        self.is_finished = all(store.has(task) for tasks in groups for task in tasks)
        if not self.is_finished:
            about = {"fits": {}, "flows": [], "probes": []}
        fits = {model: _values(store, tasks) for model, tasks in about["fits"].items()}
        self.r2: dict[str, Floats] = {
            model: np.array([[one["r2"] for one in fit["figures"]] for fit in found])
            for model, found in fits.items()
        }
        self._settings = {model: [fit["settings"] for fit in fits[model]] for model in fits}
        self._flows = _arrays(store, about["flows"])
        explained = about["fits"] if self._flows else {}
        self._errors = {model: _arrays(store, explained[model])["errors"] for model in explained}
        self._figures = [probe["figures"] for probe in _values(store, about["probes"])]
        self._windows = _arrays(store, about["probes"])

    def scores(self, model: str, horizon: int) -> Floats:
        """R² on each seed."""
        return self.r2[self._known(model)][:, self._index(horizon)]

    def score(self, model: str, horizon: int) -> Interval:
        """Mean R², with its 95% interval."""
        return interval(self.scores(model, horizon)).within(ceiling=1.0)

    def gaps(self, model: str, rival: str, horizon: int) -> Floats:
        """The model's R² less the rival's, on each seed that both ran."""
        own, other = self.scores(model, horizon), self.scores(rival, horizon)
        # Two circuits with one kernel differ by rounding alone, which is no win for either.
        return (own[: len(other)] - other[: len(own)]).round(10) + 0.0

    def gap(self, model: str, rival: str, horizon: int) -> Interval:
        return interval(self.gaps(model, rival, horizon))

    def win_rate(self, model: str, rival: str, horizon: int) -> float:
        """The share of seeds on which the model is ahead."""
        return float((self.gaps(model, rival, horizon) > 0).mean())

    def crossover(self, model: str, rival: str) -> int | None:
        """The first horizon at which the model's mean R² is above the rival's, if there is one."""
        return next((h for h in self.horizons if self.gap(model, rival, h).mean > 0), None)

    def chosen(self, model: str, setting: str) -> Floats:
        """(seeds, horizons) values of "alpha" or of a kernel's parameter, such as "scale".

        "weights" has a last axis of channels.
        """
        found = [[_flat(one) for one in seed] for seed in self._settings[self._known(model)]]
        if setting not in found[0][0]:
            raise unknown_name(f"setting of {model}:", setting, found[0][0])
        return np.array([[one[setting] for one in seed] for seed in found])

    def rows(self) -> list[dict[str, Any]]:
        """One for each model and horizon. `r2_std` is the spread over seeds."""
        rows = []
        for model, scores in self.r2.items():
            backend = self.about.get("backends", {}).get(model)
            side = Side.QUANTUM if backend else Side.CLASSICAL
            cell = Cell(KIND, model, side, backend, {}, self.about["fits"][model])
            for horizon, time, values in zip(self.horizons, self.times, scores.T, strict=True):
                spread = float(values.std(ddof=1)) if len(values) > 1 else None
                figures = {"time": float(time), "r2_std": spread}
                entry = Entry(cell, horizon, self.score(model, horizon), len(values), figures, {})
                rows.append(entry.row())
        return rows

    def gain(self, model: str, rival: str, horizon: int, tail: int | None = None) -> GainAnalysis:
        """Both models' RMSE on each test window, against its instability over `tail` samples."""
        instability = self._flow("instability", tail)
        own, other = (
            np.sqrt(self._errors[self._known(one)][..., self._index(horizon)] / len(self.columns))
            for one in (model, rival)
        )
        seeds = min(len(own), len(other))
        return GainAnalysis(instability[:seeds], own[:seeds], other[:seeds])

    def sensitivities(self, model: str, rival: str, horizon: int) -> Floats:
        """(tails, 2): how instability correlates with each one's RMSE; 0 where either is flat."""
        pairs = [self.gain(model, rival, horizon, tail).sensitivities() for tail in self.tails]
        return np.array([[one.mean if one else 0.0 for one in pair] for pair in pairs])

    def best_tail(self, model: str, rival: str, horizon: int) -> int:
        """The tail whose instability best predicts both models' errors."""
        return self.tails[int(self.sensitivities(model, rival, horizon).sum(axis=1).argmax())]

    def positions(self, tail: int | None = None) -> Floats:
        """(seeds, windows, C): the mean z-scored value of each test window's tail."""
        return self._flow("positions", tail)

    def diagnostics(self, model: str, horizon: int) -> dict[str, Floats]:
        """Per seed, the figures of the fused training matrix of either model of `pair`.

        The first model's include its distances from the second. The λ of `geometric_difference`
        is the second's tuned α, and that of `geometric_difference_fixed` is 0.01.
        """
        side = self._side(model)
        found = [seed[self._index(horizon)][side] for seed in self._figures]
        return {name: np.array([one[name] for one in found]) for name in found[0]}

    def example(self, horizon: int, tail: int | None = None) -> Example:
        """The window of the most unstable decile where `pair`'s difference is the median one."""
        self._side(self.models[0])
        analysis = self.gain(self.pair[0], self.pair[1], horizon, tail)
        seed, window = place = analysis.typical_unstable_window()
        forecasts = self._windows["forecasts"][seed, :, window]
        return Example(
            seed,
            float(analysis.instability[place]),
            self._windows["inputs"][place],
            self._windows["targets"][place],
            dict(zip(self.pair, forecasts, strict=True)),
        )

    def sections(self) -> list[Section]:
        if not self.is_finished:
            return [Section("", [UNFINISHED])]
        first, *rivals = self.models
        rows = [
            [model, len(self.r2[model])]
            + [verdict.figure(self.score(model, h)) for h in self.horizons]
            for model in self.models
        ]
        rows += [
            [f"{first} − {rival}", len(self.gaps(first, rival, self.horizons[0]))]
            + [verdict.figure(self.gap(first, rival, h), signed=True) for h in self.horizons]
            for rival in rivals
        ]
        caption = (
            "R² by the horizon in samples. Several seeds give a 95% interval, which is paired for "
            "a difference."
        )
        blocks: list[Block] = [
            Table(["model", "seeds", *map(str, self.horizons)], rows, caption=caption),
            Plot("benchmark-horizons", partial(by_horizon, self, self.models)),
            *self.about.get("remarks", ()),
        ]
        if places := [f"{k} on {v}" for k, v in self.about.get("backends", {}).items() if v]:
            blocks.append(f"Every circuit was simulated: {listed(places)}.")
        return [Section("", blocks)]

    def page(self, store: RunStore) -> list[Section]:
        if not self._flows or len(self.models) < 2:
            return self.sections()
        (model, rival), horizon = self.models[:2], self.horizons[-1]
        gain = self.gain(model, rival, horizon)
        drawings = {
            "attractor": partial(mechanism.attractor_map, self, model, rival, horizon),
            "tails": partial(mechanism.tail_lengths, self, model, rival, self.horizons[-4:]),
        }
        if gain.delta.size >= 10:
            drawings["deciles"] = partial(mechanism.deciles, gain, model)
        if self.pair:
            drawings["example"] = partial(mechanism.example_window, self, horizon)
        text = (
            f"δ is the RMSE of {model} on a test window less that of {rival}, at horizon "
            f"{horizon}. Tail instability is the largest real part among the Jacobian's "
            "eigenvalues, averaged over the window's last states."
        )
        plots = (Plot(f"benchmark-{name}", draw) for name, draw in drawings.items())
        return [*self.sections(), Section("Mechanism", [text, *plots])]

    def tables(self) -> list[Sequence[Row]]:
        return [self.rows()]

    def to_dict(self) -> dict[str, Any]:
        return {"results": self.rows(), "system": self.system, **self.counts()}

    def _require_finished(self) -> None:
        if not self.is_finished:
            raise InputError(UNFINISHED)

    def _flow(self, name: str, tail: int | None) -> Floats:
        self._require_finished()
        if not self._flows:
            raise InputError("This benchmark has no instabilities. Run it with explain=True.")
        longest = self._flows[name].shape[-1]
        tail = min(TAIL, longest) if tail is None else require_integer("tail", tail, 1, longest)
        return self._flows[name][..., tail - 1]

    def _side(self, model: str) -> int:
        self._require_finished()
        if model not in self.pair:
            raise InputError(
                f"The model {model!r} was not diagnosed. Make it one of the first two models, "
                "which must both be kernels, and keep explain=True."
            )
        return self.pair.index(model)

    def _known(self, model: str) -> str:
        self._require_finished()
        if model not in self.models:
            raise unknown_name("model", model, self.models)
        return model

    def _index(self, horizon: int) -> int:
        if horizon not in self.horizons:
            raise InputError(f"horizon is {horizon!r}; give one of {self.horizons}, in samples.")
        return self.horizons.index(horizon)


def interval(per_seed: Floats) -> Interval:
    found = Score(per_seed).interval()
    assert found is not None  # A benchmark has every one of its seeds.
    return found


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    params = {short_name(name): value for name, value in settings["params"].items()}
    return {name: settings[name] for name in ("alpha", "weights") if name in settings} | params


def _values(store: RunStore, tasks: Sequence[str]) -> list[Any]:
    return [store.values(task) for task in tasks]


def _arrays(store: RunStore, tasks: Sequence[str]) -> dict[str, Floats]:
    """Each named array, with the seeds on a new first axis."""
    found = [store.arrays(task) for task in tasks]
    return {name: np.array([one[name] for one in found]) for name in (found[0] if found else ())}
