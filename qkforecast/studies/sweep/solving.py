"""The tasks that train the variational circuit in a sweep, and measure it."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit
from sklearn.base import clone

from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact
from qkforecast.backends.requests import Measurements
from qkforecast.data.system import System
from qkforecast.errors import InputError
from qkforecast.hashing import digest
from qkforecast.models.catalog import Found
from qkforecast.models.probes import cost_figures
from qkforecast.models.side import Side
from qkforecast.qpinn.model import QPINN
from qkforecast.qpinn.recipe import TRAINING_VERSION, Recipe
from qkforecast.store import Result
from qkforecast.studies.qpinn.inputs import Solver
from qkforecast.studies.scoring.backends import NamedBackend
from qkforecast.studies.scoring.layout import Cell, Layout, Point, task_label
from qkforecast.studies.sweep.depth import KIND
from qkforecast.studies.sweep.spec import QpinnOptions, SweepSpec
from qkforecast.studies.tasks import Resolved, Task

# The model that this process trained last, by its hash. Its tasks run one after another.
_latest: dict[str, QPINN] = {}


class DepthPlanner:
    """Adds a cell for each of `solvers` and each back end. They are trained exactly.

    Attributes:
        described: The table `qpinn`, with a name in place of any object.
    """

    def __init__(
        self, layout: Layout, spec: SweepSpec, solvers: Sequence[Found], base: Path
    ) -> None:
        self._layout, self._labels = layout, [solver.label for solver in solvers]
        objects = {k: v for k, v in spec.qpinn.items() if isinstance(v, System | QuantumCircuit)}
        self.described = spec.qpinn | {key: value.name for key, value in objects.items()}
        if not solvers:
            for key in filter(spec.sets, ("layers", "qpinn")):
                raise InputError(
                    f"key {key!r} is for the model 'qpinn'. Add that to 'models', or write "
                    "another model's own setting as params.NAME."
                )
            return
        for solver in solvers:
            if repr(solver.value) != repr(QPINN()):
                raise InputError(
                    f"The model {solver.label!r} is a QPINN with settings of its own. Write it as "
                    "'qpinn', with its settings in the table of that name."
                )
        options = QpinnOptions.checked(self.described, "table 'qpinn'")
        settings = options.model_dump(exclude={"times"}) | objects
        self._solver = Solver.read(settings | {"require_solution": False}, base)
        self._times, self._problem = options.times, self._solver.problem
        self._problem.reference(options.t_max)  # An equation that cannot be solved is refused now.
        self._has_own_depth = options.preset == "device" or options.ansatz is not None
        self._by_depth: dict[int | None, tuple[Resolved, Measurements]] = {}

    def _at_depth(self, layers: int | None) -> tuple[Resolved, Measurements]:
        """The solver as a task's setting, and a circuit like those that it will run."""
        if layers not in self._by_depth:
            model = clone(self._solver.model).set_params(layers=layers)
            Recipe.resolve(model.get_params(deep=False), self._problem, Exact(), 0)
            solver = self._solver._replace(model=model)
            key = digest(TRAINING_VERSION, solver.digest)
            sample = Measurements(model.resolved_ansatz().sample())
            self._by_depth[layers] = Resolved((key, solver), key), sample
        return self._by_depth[layers]

    def add(self, spec: SweepSpec, backends: Sequence[NamedBackend], point: Point) -> None:
        is_left_open = self._has_own_depth and not spec.sets("layers")
        solver, sample = self._at_depth(None if is_left_open else spec.layers)
        shared = {"solver": solver, "mitigation": spec.mitigation, "times": self._times}
        for label, named in product(self._labels, backends):
            named.backend.check(sample)
            tasks = [
                Task(
                    score_depth,
                    {**shared, "seed": seed, "backend": named.backend.with_seed(seed)},
                    (spec.layers, seed),
                    task_label(label, named.label, point, seed),
                )
                for seed in spec.seed_list
            ]
            cell = Cell(KIND, label, Side.QUANTUM, named.label, point, self._layout.add(tasks))
            self._layout.cells.append(cell)


def score_depth(
    solver: tuple[str, Solver], seed: int, backend: Backend, mitigation: str, times: int
) -> Result:
    """`solver` comes with its hash."""
    model = _trained(*solver, seed)
    grid = np.linspace(0, model.t_max, times)
    truth, measured = model.problem_.reference(grid), model.measure(grid, backend, mitigation)
    values = {
        "mse": float(((measured.value - truth) ** 2).mean()),
        "max_error": float(np.abs(measured.value - truth).max()),
        "exact_mse": float(((model.predict(grid) - truth) ** 2).mean()),
        "shot_mse": float((measured.stderr**2).mean()),
        **{f"{rival.name}_mse": rival.mse for rival in model.rivals()},
        **{f"fitted_{name}": value for name, value in model.parameters_.items()},
    }
    return Result(values | cost_figures(backend, Measurements(model.curve_.batch(grid))))


def _trained(key: str, solver: Solver, seed: int) -> QPINN:
    if (name := f"{key} {seed}") not in _latest:
        _latest.clear()
        model = clone(solver.model).set_params(random_state=seed)
        _latest[name] = solver._replace(model=model).fit()
    return _latest[name]
