"""Quantum models on exact, shot-based and noisy back ends, beside tuned classical ones."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from qkforecast.arrays import Progress
from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact
from qkforecast.data.series import Series
from qkforecast.data.sources import load_source
from qkforecast.data.system import System
from qkforecast.errors import InputError
from qkforecast.models.catalog import is_quantum
from qkforecast.studies.cells import Plan
from qkforecast.studies.forecast_plan import ForecastPlanner
from qkforecast.studies.results import Results
from qkforecast.studies.specs import CompareSpec
from qkforecast.studies.study import Study
from qkforecast.studies.venues import Venue, Venues, chosen_defaults, idle_settings


def compare(
    data: Any = "lorenz63",
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Results:
    """Tune, fit and score each model on the same windows. A task that fails raises at the end.

    Args:
        data: A built-in name, a path, an array, a pandas object, a `Series` or a `System`.
        out: A run folder. Results already in it are reused.
        options: The fields of `CompareSpec`, named as on the command line. `backends` may hold
            `Backend` objects, which keep all their own settings but the seed.
    """
    study = plan_comparison(data, **options)
    results = study.run(out, jobs=jobs, scheduler=scheduler, progress=progress)
    results.tally.raise_for_failures()
    return results


def plan_comparison(data: Any = "lorenz63", **options: Any) -> Study:
    """Check the arguments of `compare` and read the data, but compute nothing."""
    objects: dict[str, Backend] = {}
    if isinstance(backends := options.get("backends"), list | tuple):
        options["backends"] = _labels(backends, objects)
    is_named = isinstance(data, str | PathLike)
    spec = CompareSpec.checked({**options, "data": data if is_named else "the data"}, "compare")
    has_quantum = [model for model in spec.models if is_quantum(model)]

    names = Venues()
    settings = spec.model_dump(include={"shots", "noise", "strength"})
    wanted = has_quantum or "backends" in options
    venues = [
        Venue.of(name, objects[name]) if name in objects else names.get(name, **settings)
        for name in (spec.backends if wanted else ())
    ]
    plan = Plan()
    source = load_source(spec) if is_named else _as_source(data, spec)
    has_exact = any(isinstance(venue.backend, Exact) for venue in venues)
    planner = ForecastPlanner(plan, source, with_exact=has_exact)
    for model in spec.models:
        planner.add(model, spec, venues, {})
    plan.note(*idle_settings(spec.model_dump(exclude_defaults=True), venues if has_quantum else []))
    facts = planner.facts()
    spec = spec.model_copy(update=planner.defaults() | chosen_defaults(spec, venues))
    facts["devices"], facts["noise_presets"] = names.contents()
    return Study("compare", f"Comparison on {facts['data']}", spec, plan, facts)


def _labels(backends: Sequence[Any], objects: dict[str, Backend]) -> list[Any]:
    """The back ends' names, with each object entered in `objects` under a name of its own."""
    labels = []
    for backend in backends:
        if isinstance(backend, Backend):
            label = " ".join(repr(backend).split())
            if len(label) > 40 or label in objects:
                label = f"{type(backend).__name__} {len(objects) + 1}"
            objects[label], backend = backend, label
        labels.append(backend)
    return labels


def _as_source(data: Any, spec: CompareSpec) -> Series | System:
    if isinstance(data, Series | System):
        return data
    if data is None:
        raise InputError("data is None; give a name, a path, an array or a DataFrame.")
    from qkforecast.data.reading import as_series

    return as_series(data, **spec.reading.model_dump())
