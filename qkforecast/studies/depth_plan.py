"""Turns the model "qpinn" of a sweep into tasks."""

from collections.abc import Sequence
from typing import Any

from qkforecast.studies.cells import Cell, Plan
from qkforecast.studies.depth import KIND
from qkforecast.studies.forecast_task import with_seed
from qkforecast.studies.specs import SweepSpec
from qkforecast.studies.venues import Venue


class DepthPlanner:
    def __init__(self, plan: Plan, options: dict[str, Any]) -> None:
        from qkforecast.studies.qpinn_sweep import QpinnOptions

        self._plan = plan
        self._options = QpinnOptions.checked(options)

    def add(
        self, model: str, spec: SweepSpec, venues: Sequence[Venue], point: dict[str, Any]
    ) -> None:
        from qkforecast.studies.qpinn_sweep import tasks_for

        for venue in venues:
            tasks = [
                tasks_for(
                    spec.layers,
                    seed,
                    with_seed(venue.backend, seed),
                    spec.mitigation,
                    self._options,
                )
                for seed in spec.seed_list
            ]
            self._plan.cells.append(Cell(KIND, model, venue.label, point, self._plan.add(tasks)))
