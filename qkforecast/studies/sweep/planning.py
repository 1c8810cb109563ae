"""From a sweep file to a study, with every point checked, and to the folder that keeps it."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

from qkforecast.backends.options import BackendOptions
from qkforecast.errors import DamagedRecord, InputError, blaming
from qkforecast.files import user_path
from qkforecast.kernels.mitigation import Mitigation
from qkforecast.models.catalog import require_settings
from qkforecast.models.model import Model
from qkforecast.models.side import Side
from qkforecast.progress import track
from qkforecast.qpinn.measuring import Corrections
from qkforecast.qpinn.model import QPINN
from qkforecast.settings import Needs, read_toml, takes_options
from qkforecast.store import FILE_NAME, RunStore
from qkforecast.studies.scoring.backends import Backends
from qkforecast.studies.scoring.comparison import Comparison
from qkforecast.studies.scoring.layout import describe_point
from qkforecast.studies.scoring.planner import Planner
from qkforecast.studies.scoring.spec import FitOptions
from qkforecast.studies.study import Study
from qkforecast.studies.sweep.results import SweepResults
from qkforecast.studies.sweep.solving import DepthPlanner
from qkforecast.studies.sweep.spec import SweepSpec

MAX_POINTS = 50_000
MAX_FITS = 500_000
_FILE_KEY = "sweep.file"


class Sweep(NamedTuple):
    """A checked sweep. `out` is the folder that its `file` names."""

    study: Study[SweepResults]
    file: Path | None
    out: Path | None

    def claim(self, folder: str | Path | None) -> None:
        """Note in the folder which file it belongs to, so that no other takes it by default."""
        if folder is not None and self.file is not None:
            self.study.check(folder)
            with RunStore(folder) as store:
                place = os.path.relpath(self.file.resolve(), user_path(folder).resolve())
                store.set(_FILE_KEY, place)

    def default_folder(self, root: Path) -> Path:
        """The folder in `root` with the file's name, numbered if another file has that."""
        stem = self.file.stem if self.file else SweepResults.kind
        names = chain([stem], (f"{stem}-{number}" for number in count(2)))
        return next(root / name for name in names if self._may_use(root / name))

    def _may_use(self, folder: Path) -> bool:
        if not (folder / FILE_NAME).is_file():
            return True
        with RunStore(folder) as store, suppress(DamagedRecord):
            owner, kind = folder / store.get(_FILE_KEY, ""), SweepResults.kind
            if self.file and owner.is_file():
                return owner.samefile(self.file)
            # Its file has moved or was not recorded, which leaves the name and the data to go by.
            title = self.study.about["title"]
            return kind not in store.kinds() or store.study(kind)["title"] == title
        return True


@takes_options(FitOptions)
def sweep(
    spec: str | Path | Mapping[str, Any],
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: object,
) -> SweepResults:
    """Run a comparison at every point of a grid. A task that fails raises at the end.

    Args:
        spec: A sweep file, or a dictionary with its keys. In a dictionary the data, the models and
            the back ends may be objects, as for `compare`.
        out: A run folder. Only the tasks that it lacks are computed, and `load_results` reads
            whatever has finished.
        jobs, scheduler: How many processes to compute in, or the address of a Dask cluster.
    """
    planned = plan_sweep(spec, **options)
    folder = planned.out if out is None else out
    planned.claim(folder)
    return planned.study.complete(folder, jobs=jobs, scheduler=scheduler)


def plan_sweep(spec: str | Path | Mapping[str, Any], **options: object) -> Sweep:
    """Check every point of a sweep and read its data, but compute nothing.

    The `options` are those of `FitOptions`, and overrule the file's.
    """
    given = FitOptions.checked(options, "sweep")
    if isinstance(spec, Mapping):
        return _plan(spec, given, Path(), "sweep", "Sweep")
    path = user_path(spec)
    planned = _plan(read_toml(path), given, path.parent, str(path), f"Sweep {path.name}")
    return planned._replace(file=path)


def _plan(
    values: Mapping[str, Any], options: FitOptions, base: Path, origin: str, title: str
) -> Sweep:
    if all(isinstance(value, Mapping) and not value for value in values.values()):
        raise InputError(
            f"{origin} sets nothing. Give it the models and a grid, as `qkforecast sweep --help` "
            "shows."
        )
    comparison = Comparison(SweepSpec, {**values, **options.given(FitOptions)}, origin, base)
    solvers = [found for found in comparison.found if isinstance(found.value, QPINN)]
    with blaming(f"{origin}, key 'models'"):
        models = [found.model() for found in comparison.found if not isinstance(found.value, QPINN)]
    if not (comparison.spec.sets("window") or comparison.spec.sets("qubits")):
        comparison.fit_window_to(models)
    spec = comparison.spec = _with_implied_backends(comparison.spec)
    with blaming(origin):
        require_settings([*spec.params, *spec.swept_params], models)
        _require_size(spec, models, len(solvers))
        depths = DepthPlanner(comparison.layout, spec, solvers, base)
    comparison.spec = spec.model_copy(update={"qpinn": depths.described})
    _check_names(spec, comparison.backends, origin, not models)
    with blaming(f"{origin}, key 'data'"):
        planner = (
            Planner(comparison.layout, comparison.source(), with_exact=True) if models else None
        )
    for point in track(spec.points(), "Planning points"):
        with blaming(f"{origin}, at {describe_point(point)}" if point else origin):
            here = spec.at(point)
            for model in models if planner else ():
                planner.add(model, here, comparison.backends_of(model, here), point)  # type: ignore[union-attr]
            if solvers:
                depths.add(here, comparison.backends_of(None, here), point)
    about = comparison.description(
        title, planner, spec.axes, () if solvers else ("layers", "qpinn")
    )
    study = Study(SweepResults, about, list(comparison.layout.tasks.values()), spec.data)
    return Sweep(study, None, None if spec.out is None else base / user_path(spec.out))


def _with_implied_backends(spec: SweepSpec) -> SweepSpec:
    """A file that sets a device's options, and no back ends, runs on that device alone."""
    on_device = (key for key in BackendOptions.model_fields if spec.needs(key) is Needs.DEVICE)
    if spec.sets("backends") or not any(map(spec.sets, on_device)):
        return spec
    backend = "noisy" if spec.sets("device") else "noisy:kingston"
    return spec.model_copy(update={"backends": (backend,)})


def _require_size(spec: SweepSpec, models: list[Model], solvers: int) -> None:
    quantum = solvers + sum(model.side is Side.QUANTUM for model in models)
    points, seeds = spec.size, 1 if spec.grid.seed else spec.seeds
    fits = points * seeds * max(1, quantum * len(spec.backends))
    if points > MAX_POINTS or fits > MAX_FITS:
        raise InputError(
            f"'grid' has {points:,} points, which with the seeds, models and back ends make "
            f"{fits:,} fits. The limits are {MAX_POINTS:,} points and {MAX_FITS:,} fits. Shorten "
            "its lists, or split it into several files."
        )


def _check_names(spec: SweepSpec, backends: Backends, origin: str, only_solvers: bool) -> None:
    """Try each name alone, so that an error can name its key."""
    with blaming(f"{origin}, key 'backends'"):
        for name in spec.backends:
            backends.get(name)
    readers: dict[str, Callable[[str], object]]
    readers = {"device": backends.device, "noise": backends.noise, "mitigation": Mitigation.parse}
    if only_solvers:
        readers["mitigation"] = partial(Corrections.parse, preset="default")
    for key, read in readers.items():
        swept = getattr(spec.grid, key)
        with blaming(f"{origin}, key {f'grid.{key}' if swept else key!r}"):
            for name in swept or [getattr(spec, key)]:
                if name is not None:
                    read(name)
