"""Quantum models on exact, shot-based and noisy back ends, beside tuned classical ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact
from qkforecast.models.catalog import ModelLike, require_settings
from qkforecast.progress import track
from qkforecast.settings import takes_options
from qkforecast.studies.scoring.comparison import Comparison
from qkforecast.studies.scoring.planner import Planner
from qkforecast.studies.scoring.results import CompareResults, Results
from qkforecast.studies.scoring.spec import CompareSpec
from qkforecast.studies.study import Study

_DEFAULTS = CompareSpec.model_construct()


@takes_options(CompareSpec)
def compare(
    data: object = _DEFAULTS.data,
    *,
    models: Sequence[ModelLike] | Mapping[str, ModelLike] = _DEFAULTS.models,
    backends: Sequence[Backend | str] | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: object,
) -> Results:
    """Tune, fit and score each model on the same windows. A task that fails raises at the end.

    Args:
        data: A built-in name, a path, an array, a pandas object, a `Series` or a `System`.
        models: Built-in names, circuit files, "file.py:name", circuits, feature maps, kernels or
            scikit-learn regressors, in a list or by label.
        backends: Where quantum models run; by default exact, shots and noisy:kingston. An object
            keeps all its own settings but the seed.
        out: A run folder. Results already in it are reused.
        jobs, scheduler: How many processes to compute in, or the address of a Dask cluster.
    """
    if backends is not None:
        options["backends"] = backends
    study = plan_comparison(data=data, models=models, **options)
    return study.complete(out, jobs=jobs, scheduler=scheduler)


def plan_comparison(**values: object) -> Study[CompareResults]:
    """Check the arguments of `compare` and read the data, but compute nothing."""
    if values.get("device") is not None:
        values.setdefault("backends", [name.partition(":")[0] for name in _DEFAULTS.backends])
    comparison = Comparison(CompareSpec, values, "compare")
    models = [found.model() for found in comparison.found]
    comparison.fit_window_to(models)
    spec = comparison.spec
    require_settings(list(spec.params), models)
    for name in spec.backends if "backends" in values else ():
        comparison.backends.get(name, spec)
    backends = {model: comparison.backends_of(model, spec) for model in models}
    has_exact = any(isinstance(one.backend, Exact) for own in backends.values() for one in own)
    planner = Planner(comparison.layout, comparison.source(), with_exact=has_exact)
    for model in track(models, "Checking the models"):
        planner.add(model, spec, backends[model])
    about = comparison.description("Comparison", planner)
    return Study(CompareResults, about, list(comparison.layout.tasks.values()), spec.data)
