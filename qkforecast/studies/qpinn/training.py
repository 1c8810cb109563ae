"""Trains one QPINN, measures it on its back end, and keeps both for a report."""

from pathlib import Path

import numpy as np

from qkforecast.backends.exact import Exact
from qkforecast.backends.resolve import resolve_backend
from qkforecast.earlier import succeed
from qkforecast.errors import RunError
from qkforecast.qpinn.model import STUDY_KIND
from qkforecast.qpinn.options import EquationSpec, MethodSpec, TrainSpec
from qkforecast.store import RunStore
from qkforecast.studies.qpinn.inputs import Solver
from qkforecast.studies.qpinn.results import TrainingResults, judged


def train_qpinn(spec: TrainSpec, out: Path | None = None) -> TrainingResults:
    """A back end that spends is used only if the model is a solution.

    With the paper's preset or a method of one's own, "not a solution" is the result of an
    experiment. Otherwise it is a `RunError`.
    """
    if out is not None:
        TrainingResults.csv_files(out).check()
    method = spec.given(MethodSpec)
    spending = {"max_seconds": spec.max_seconds, "run_dir": out}
    spending = {name: value for name, value in spending.items() if value is not None}
    backend = resolve_backend(spec.backend, shots=spec.shots, seed=spec.seed, **spending)
    settings = {
        **spec.given(EquationSpec),
        **method,
        **spec.model_dump(include={"preset", "mitigation", "tolerance"}),
        "backend": backend,
        "require_solution": spec.preset != "paper" and not method,
        "checkpoint": out,
        "random_state": spec.seed,
    }
    solver = Solver.read(settings)
    model = solver.model
    try:
        solver.fit()
    except RunError:
        if model.__sklearn_is_fitted__() and not model.assessment_.solved:
            raise RunError(model.assessment_.verdict) from None  # Without Python's remedy.
        raise
    about = model.description()
    if not isinstance(backend, Exact) and (model.assessment_.solved or not backend.spends):
        times = np.linspace(0, model.curve_.end, spec.times)
        measured, truth = model.measure(times, backend), model.problem_.reference(times)
        about["measured"] = judged(about, spec.backend, times, measured, truth)
    with RunStore(out) as store:
        # `fit` has saved this model, and a measurement only completes that record.
        if out is not None and store.study(STUDY_KIND) == about | {"measured": None}:
            store.save_study(STUDY_KIND, about)
        else:
            succeed(store, STUDY_KIND, about)
        results = TrainingResults(about, store)
    results.write_tables()
    return results
