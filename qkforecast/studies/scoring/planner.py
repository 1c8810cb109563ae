"""Turns models, back ends and settings into tasks, and checks all that takes no real work."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from qkforecast.backends.base import Backend
from qkforecast.data.series import Series
from qkforecast.data.spec import DataSpec
from qkforecast.data.splits import Split, make_split
from qkforecast.data.system import System
from qkforecast.data.systems import SYSTEMS
from qkforecast.errors import InputError
from qkforecast.hashing import digest
from qkforecast.kernels.mitigation import Mitigation
from qkforecast.memory import require_memory
from qkforecast.models.model import Model
from qkforecast.models.options import ModelOptions
from qkforecast.models.side import Side
from qkforecast.progress import track
from qkforecast.settings import Needs
from qkforecast.studies import format_1
from qkforecast.studies.scoring import grams
from qkforecast.studies.scoring.backends import EXACT, NamedBackend
from qkforecast.studies.scoring.entries import KIND
from qkforecast.studies.scoring.holding import require_holdable
from qkforecast.studies.scoring.layout import Cell, Layout, Point, task_label
from qkforecast.studies.scoring.spec import CompareSpec
from qkforecast.studies.scoring.task import score_model
from qkforecast.studies.tasks import Resolved, Task
from qkforecast.wording import counted


class _Prepared(NamedTuple):
    """A model with its options, settings and gap. `format_1_name` is as in `format_1.task_hash`."""

    model: Model
    options: ModelOptions
    fingerprint: str
    format_1_name: str | None


class Planner:
    """Adds cells to a layout. Whatever does not change a result is left out of its task's hash.

    Args:
        source: The data, or windows that are cut already.
        with_exact: Also run each quantum model exactly, to measure the other back ends against.
        is_benchmark: Find the tasks that format 1 kept for a benchmark, not for a comparison.
    """

    def __init__(
        self,
        layout: Layout,
        source: Series | System | Split,
        *,
        with_exact: bool = False,
        is_benchmark: bool = False,
    ) -> None:
        self._layout, self._source, self._with_exact = layout, source, with_exact
        self._is_benchmark = is_benchmark
        self._digests: dict[tuple[DataSpec, int], str] = {}
        self._examples: dict[DataSpec, Split] = {}
        self._windows: dict[tuple[DataSpec, int, bool], Resolved] = {}
        self._prepared: dict[tuple[object, ...], _Prepared] = {}
        self._hashes: dict[tuple[object, ...], list[str]] = {}
        self._peaks: dict[tuple[object, ...], float] = {}
        self._data: dict[DataSpec, DataSpec] = {}
        self._gram_bytes = 0

    def add(
        self,
        model: Model,
        spec: CompareSpec,
        backends: Sequence[NamedBackend],
        point: Point | None = None,
    ) -> list[Cell]:
        """One cell on each back end for a quantum model, and one in all for any other."""
        point = point or {}
        if history := model.estimator.history:
            self._layout.note(f"Unlike the other models, {model.label} {history}.")
        if model.side is not Side.QUANTUM:
            cells = [Cell(KIND, model.label, model.side, None, point, self._tasks(model, spec))]
        else:
            exact = self._tasks(model, spec, EXACT) if self._with_exact else None
            cells = [
                Cell(
                    KIND,
                    model.label,
                    model.side,
                    backend.label,
                    point,
                    self._tasks(model, spec, backend, point),
                    exact,
                    [key for key in point if (needs := spec.needs(key)) and backend.meets(needs)],
                )
                for backend in backends
            ]
        self._layout.cells += cells
        return cells

    def example(self, spec: CompareSpec) -> Split:
        """The first seed's windows."""
        data = self._data_of(spec)
        if data not in self._examples:
            self._examples[data] = self._split(data, spec.seed)
            self._layout.note(*self._examples[data].notes)
        return self._examples[data]

    def windows(self, spec: CompareSpec, seed: int, *, history: bool = False) -> Resolved:
        """One seed's windows as a task's setting, with the whole series if it needs `history`.

        A built-in system travels as its recipe, and other data as no more than a model sees.
        """
        data, example = self._data_of(spec), self.example(spec)
        is_built_in = SYSTEMS.get(data.data) is self._source
        key = data, seed if example.seeded else 0, history and not is_built_in
        if key not in self._windows:
            if is_built_in:
                # Any change to a built-in system shows in seed 0, so no other is integrated.
                self._windows[key] = Resolved((data, seed), digest(self._digest(data, 0), seed))
            else:
                split = self._split(data, seed) if example.seeded else example
                values = split.series.values
                series = Series(values if history else values[:0], split.series.columns)
                lean = replace(split, series=series, system=None, states=None)
                self._windows[key] = Resolved(lean, split.digest)
        return self._windows[key]

    def facts(self) -> dict[str, Any]:
        """What a report says about the data."""
        split = next(iter(self._examples.values()))
        return {
            "data": split.series.name,
            "columns": split.series.columns,
            "horizons": split.horizons,
            "seeded": split.seeded,
        }

    def defaults(self) -> dict[str, int]:
        """The window and the counts of windows, where every split has the same."""
        sizes = {(s.window, len(s.train), len(s.test)) for s in self._examples.values()}
        columns = zip(("window", "train", "test"), zip(*sizes, strict=True), strict=True)
        return {name: values[0] for name, values in columns if len(set(values)) == 1}

    def _data_of(self, spec: CompareSpec) -> DataSpec:
        """One object for equal settings, since the thousands of points of a grid keep theirs."""
        data = spec.part(DataSpec)
        return self._data.setdefault(data, data)

    def _split(self, data: DataSpec, seed: int) -> Split:
        if isinstance(self._source, Split):
            return self._source
        return make_split(data, seed, self._source)

    def _digest(self, data: DataSpec, seed: int) -> str:
        if (data, seed) not in self._digests:
            self._digests[data, seed] = self._split(data, seed).digest
        return self._digests[data, seed]

    def _in_format_1(self, windows: Resolved, seed: int, own_seed: int) -> tuple[str, int]:
        """What stood for the windows and the seed in the hash that format 1 gave a task."""
        if self._is_benchmark:
            return windows.fingerprint, seed
        is_cut = isinstance(windows.value, Split)
        return windows.fingerprint if is_cut else self._digest(*windows.value), own_seed

    def _tasks(
        self,
        model: Model,
        spec: CompareSpec,
        backend: NamedBackend | None = None,
        point: Point | None = None,
    ) -> list[str]:
        prepared = self._prepare(model, spec, backend)
        fingerprint = backend and backend.fingerprint
        key = id(prepared), fingerprint, spec.seed_list
        if key in self._hashes:
            return self._hashes[key]
        memory = self._checked_peak(prepared.model, backend and backend.backend, self.example(spec))
        draws = model.is_seeded or (backend is not None and backend.meets(Needs.SHOTS))
        further = self._further_settings(model, spec, backend) if backend else {}
        shared = {
            **further,
            "model": Resolved(prepared.model, prepared.fingerprint),
            "backend": backend and Resolved(backend.backend, backend.fingerprint),
        }
        # Format 1 drew other shots, and fitted other loaders.
        is_unchanged = not further and not (backend and backend.meets(Needs.MEASUREMENT))
        name = prepared.format_1_name if is_unchanged else None
        tasks = []
        for seed in track(spec.seed_list, "Preparing the seeds"):
            windows = self.windows(spec, seed, history=bool(model.estimator.history))
            own_seed = seed if draws else 0
            label = task_label(model.label, backend.label if backend else None, point or {}, seed)
            former = name and format_1.task_hash(
                name, prepared.options, fingerprint, *self._in_format_1(windows, seed, own_seed)
            )
            settings = {**shared, "windows": windows, "seed": own_seed}
            group = model.label, windows.fingerprint
            tasks.append(Task(score_model, settings, group, label, former, memory))
        known = len(self._layout.tasks)
        self._hashes[key] = self._layout.add(tasks)
        if "keep_grams" in further:
            each = grams.most_bytes(prepared.model, self.example(spec))
            self._count_grams(each * (len(self._layout.tasks) - known))
        return self._hashes[key]

    def _further_settings(
        self, model: Model, spec: CompareSpec, backend: NamedBackend
    ) -> dict[str, object]:
        """What `FitOptions` add to a task. Where they change nothing, its hash stays."""
        settings: dict[str, object] = {}
        if spec.hold_settings and backend.fingerprint != EXACT.fingerprint:
            require_holdable(model)
            exact = self._prepare(model, spec, EXACT)
            settings["tuned_as"] = Resolved(exact.model, exact.fingerprint)
        if spec.keep_grams and grams.has_grams(model):
            settings["keep_grams"] = True
        elif spec.keep_grams:
            self._layout.note(f"'keep_grams' keeps none of {model.label}: it is no kernel model.")
        return settings

    def _count_grams(self, size: int) -> None:
        self._gram_bytes += size
        if self._gram_bytes > grams.MAX_BYTES:
            raise InputError(
                f"'keep_grams' may keep more than {grams.MAX_BYTES / 1e9:g} GB of matrices here, "
                "which is the limit. Use fewer seeds, horizons or points, or give 'landmarks'."
            )

    def _prepare(self, model: Model, spec: CompareSpec, backend: NamedBackend | None) -> _Prepared:
        given = {
            name: value
            for name, value in spec.given(ModelOptions).items()
            if (backend or EXACT).meets(spec.needs(name))
        }
        params = {name: value for name, value in spec.params.items() if model.has_setting(name)}
        key = model, self._data_of(spec), *given.items(), repr(params)
        if key not in self._prepared:
            Mitigation.parse(spec.mitigation)
            for option in given if model.side is Side.QUANTUM else ():
                if option not in model.setting_names:
                    self._layout.note(
                        f"{option!r} changes nothing for {model.label}, which has no such setting."
                    )
            split, options = self.example(spec), ModelOptions(**given)
            with model.blamed():
                ready = model.configured(options, params, split.gap)
            ready.check(split)
            with model.blamed():
                fingerprint = digest(
                    ready.digest, ready.circuit_digest(split.train.inputs.shape[1:])
                )
            name = None if params else format_1.model_name(model, options)
            self._prepared[key] = _Prepared(ready, options, fingerprint, name)
        return self._prepared[key]

    def _checked_peak(self, model: Model, backend: Backend | None, split: Split) -> float:
        """The bytes that one fit takes. Refuses one that the back end or the memory cannot hold."""
        device = backend and backend.resolved_device()
        key = model, type(backend), device and device.digest
        if key not in self._peaks:
            if backend is not None:
                model.check_on(backend, split.train.inputs)
            with model.blamed():
                self._peaks[key] = model.build(backend).peak_bytes(split)
            windows, channels, _ = split.train.inputs.shape
            require_memory(
                self._peaks[key],
                f"Fitting {model.label} to {windows:,} windows of {counted(channels, 'channel')}",
                "Use fewer --columns, --horizons, --landmarks or --train windows.",
            )
        return self._peaks[key]
