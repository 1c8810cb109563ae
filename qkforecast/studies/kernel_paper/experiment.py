"""Some models on many trajectories of one system: the unit that the whole study is made of."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from qkforecast.backends.base import Backend
from qkforecast.data.spec import DataSpec, ReadOptions
from qkforecast.data.system import System
from qkforecast.data.systems import SYSTEMS, get_system
from qkforecast.diagnostics.instability import tail_instability
from qkforecast.errors import InputError, require_integer
from qkforecast.hashing import digest
from qkforecast.models.catalog import ModelLike
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.model import Model
from qkforecast.settings import takes_options
from qkforecast.store import RunStore
from qkforecast.studies.kernel_paper.results import Benchmark
from qkforecast.studies.kernel_paper.tasks import Tuned, probe_kernels, trace_flow
from qkforecast.studies.scoring.comparison import Comparison
from qkforecast.studies.scoring.planner import Planner
from qkforecast.studies.scoring.spec import MAX_SEEDS, CompareSpec
from qkforecast.studies.study import Description, Study
from qkforecast.studies.tasks import Resolved, Task

Models: TypeAlias = Mapping[str, ModelLike] | Sequence[ModelLike]

_FOR_FILES = ("data", "fill", *(ReadOptions.model_fields.keys() - {"columns"}))


@takes_options(DataSpec, omit=_FOR_FILES)
def benchmark(
    models: Models = ("aerot", "rbf", "matern"),
    system: str | System = "lorenz63",
    *,
    seeds: int = 100,
    backend: Backend | str = "exact",
    explain: bool = True,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **data: object,
) -> Benchmark:
    """The paper's protocol on any models and any system, with one trajectory for each seed.

    Args:
        models: As for `compare`, in a list or by label.
        system: A built-in system's name, or a `System`.
        backend: Where the quantum models run, unless one has a back end of its own.
        explain: Also find each test window's instability and, if the first two models are
            kernels, the diagnostics of their Gram matrices.
        out: A run folder. Results already in it are reused, and `write_report` draws it.
        jobs, scheduler: How many processes to compute in, or the address of a Dask cluster.
    """
    experiment = Experiment(
        models, system, seeds, data, backend=backend, tail=None if explain else 0, probe=explain
    )
    about = experiment.description()
    about["title"] = f"Benchmark on {about['system']}"
    study = Study(Benchmark, about, experiment.tasks(), later_tasks=experiment.probes)
    return study.complete(out, jobs=jobs, scheduler=scheduler)


class Experiment:
    """Checks its settings and lays out its tasks.

    Args:
        data: Fields of `DataSpec`.
        fewer_seeds: The number of seeds of each model that is too slow for all of them.
        tail: The longest tail to find the instability of. None is the whole window.
        probe: Diagnose the first two models' Gram matrices, if both have one.
    """

    def __init__(
        self,
        models: Models,
        system: str | System,
        seeds: int,
        data: Mapping[str, object],
        *,
        backend: Backend | str = "exact",
        fewer_seeds: Mapping[str, int] | None = None,
        tail: int | None = 0,
        probe: bool = False,
    ) -> None:
        seeds = require_integer("seeds", seeds, 1, MAX_SEEDS)
        if not isinstance(system, System | str) or "data" in data:
            raise InputError(
                "A benchmark needs a new trajectory for each seed. Give system= a built-in name "
                "or a System, or use compare() for measured data."
            )
        self._system = system = get_system(system)
        self._is_built_in = SYSTEMS.get(system.name) is system
        values = {
            **data,
            "horizons": sorted(DataSpec.checked(data, "benchmark").horizons),
            "data": system.name if self._is_built_in else system,
            "models": models,
            "backends": [backend],
            "seeds": seeds,
        }
        self._comparison = comparison = Comparison(CompareSpec, values, "benchmark")
        comparison.backends.get(backend)
        ready = [found.model() for found in comparison.found]
        comparison.fit_window_to(ready)
        self._spec = comparison.spec
        self._planner = Planner(comparison.layout, system, is_benchmark=True)
        self._first = self._planner.example(self._spec)
        self._fits = {
            model.label: self._fit_tasks(model, (fewer_seeds or {}).get(model.label, seeds))
            for model in ready
        }
        tail = self._first.window if tail is None else tail
        self._flows = self._flow_tasks(tail) if tail else []
        pair = [one.label for one in ready[:2] if isinstance(one.estimator, KernelForecaster)]
        self._pair = pair if probe and len(pair) == 2 else []

    def tasks(self) -> list[Task]:
        return [*(task for tasks in self._fits.values() for task in tasks), *self._flows]

    def probes(self, store: RunStore | None = None) -> list[Task]:
        """The tasks that start from what the fits in `store` chose. Their hashes need no store."""
        tasks = []
        for seed, fits in enumerate(zip(*(self._fits[one] for one in self._pair), strict=True)):
            pair = store and [_tuned(fit, store) for fit in fits]
            settings = {
                "pair": Resolved(pair, digest([fit.hash for fit in fits])),
                "windows": self._planner.windows(self._spec, seed),
                "seed": seed,
            }
            tasks.append(Task(probe_kernels, settings, label=self._label("The diagnostics", seed)))
        return tasks

    def description(self) -> Description:
        """All that `Benchmark` needs to find the results in a store."""
        first, cells = self._first, self._comparison.layout.cells
        return {
            "system": self._system.name,
            "columns": first.series.columns,
            "horizons": first.horizons,
            "window": first.window,
            "dt": first.dt,
            "lyapunov_time": self._system.lyapunov_time,
            "backends": {cell.model: cell.backend for cell in cells},
            "remarks": list(self._comparison.layout.notes),
            "fits": {label: [task.hash for task in tasks] for label, tasks in self._fits.items()},
            "flows": [task.hash for task in self._flows],
            "pair": self._pair,
            "probes": [task.hash for task in self.probes()],
        }

    def _fit_tasks(self, model: Model, seeds: int) -> list[Task]:
        spec = self._spec.model_copy(update={"seeds": seeds})
        backends = self._comparison.backends_of(model, spec)
        (cell,) = self._planner.add(model, spec, backends)
        return [self._comparison.layout.tasks[task] for task in cell.tasks]

    def _flow_tasks(self, tail: int) -> list[Task]:
        # The windows' hash knows nothing of the Jacobian, which a user may have corrected.
        jacobian = digest(tail_instability(self._first, 1).round(6))
        # A model's windows lack the system, so these tasks cut their own.
        data, source = self._spec.part(DataSpec), None if self._is_built_in else self._system
        tasks = []
        for seed in self._spec.seed_list:
            fingerprint = self._planner.windows(self._spec, seed).fingerprint + jacobian
            settings = {"windows": Resolved((data, seed, source), fingerprint), "tail": tail}
            tasks.append(Task(trace_flow, settings, label=self._label("The instability", seed)))
        return tasks

    def _label(self, what: str, seed: int) -> str:
        return f"{what} on {self._system.name}, seed {seed}"


def _tuned(fit: Task, store: RunStore) -> Tuned:
    model, backend = fit.settings["model"], fit.settings["backend"]
    return Tuned(model.value, backend and backend.value, (store.values(fit.hash) or {})["settings"])
