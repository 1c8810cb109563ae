"""A study's layout: which tasks stand behind each model, back end and point of the grid."""

from dataclasses import dataclass, field
from typing import Any

from qkforecast.models.side import Side
from qkforecast.studies.tasks import Task
from qkforecast.wording import shown

# The values of a grid's keys at one of its points.
Point = dict[str, Any]


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    """
    Attributes:
        kind: The kind of task, which decides how its results are read.
        backend: As the user typed it. None for a model that has none.
        tasks: The hash of each seed's task. Seeds that change nothing share one.
        exact: The same model's tasks on the exact back end, where the study runs them.
        responds_to: The keys of the point that can change what its back end answers.
    """

    kind: str
    model: str
    side: Side
    backend: str | None
    point: Point
    tasks: list[str]
    exact: list[str] | None = None
    responds_to: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.model if self.backend is None else f"{self.model} on {self.backend}"

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass
class Layout:
    """All that is known before any work: the tasks by hash, their cells, and notes for the user."""

    tasks: dict[str, Task] = field(default_factory=dict)
    cells: list[Cell] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)

    def add(self, tasks: list[Task]) -> list[str]:
        return [self.tasks.setdefault(task.hash, task).hash for task in tasks]

    def note(self, *notes: str) -> None:
        self.notes |= dict.fromkeys(notes)

    def description(self) -> dict[str, Any]:
        return {"notes": list(self.notes), "cells": [cell.to_dict() for cell in self.cells]}


def task_label(model: str, backend: str | None, point: Point, seed: int) -> str:
    where = f" on {backend}" if backend else ""
    return f"{model}{where} ({describe_point({**point, 'seed': seed})})"


def describe_point(point: Point) -> str:
    return ", ".join(f"{key} {shown(value)}" for key, value in point.items())
