"""From the names and files in a command or a sweep to the objects that a `QPINN` takes."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from qiskit import QuantumCircuit

from qkforecast.arrays import Floats
from qkforecast.data.system import System
from qkforecast.errors import InputError, blaming, spelling_hint
from qkforecast.files import user_path
from qkforecast.hashing import digest
from qkforecast.identity import Identity
from qkforecast.models.catalog import find_model
from qkforecast.models.loading import load_object
from qkforecast.qpinn.model import QPINN
from qkforecast.qpinn.problem import Problem


class Solver(NamedTuple):
    """An untrained model with any observations. Its pickle holds the user's code."""

    model: QPINN
    observations: tuple[Floats, Floats] | None = None

    @classmethod
    def read(cls, settings: Mapping[str, Any], base: Path = Path()) -> "Solver":
        """`settings` are `QPINN`'s and "observations", with names or files in place of objects."""
        given = dict(settings)
        given["system"] = find_system(given.get("system", "lorenz63"), base)
        if given.get("ansatz") is not None:
            given["ansatz"] = find_circuit(given["ansatz"], base)
        observations = given.pop("observations", None)
        if isinstance(observations, str | PathLike):
            columns = Problem(given["system"]).system.columns
            observations = read_observations(base / user_path(Path(observations)), columns)
        return cls(QPINN(**given), observations)

    @property
    def problem(self) -> Problem:
        model = self.model
        return Problem(
            model.system, model.initial_state, model.t_max, model.unknown, self.observations
        )

    @property
    def digest(self) -> str:
        settings = self.model.get_params(deep=False) | {"system": None}
        return digest(self.problem.digest, Identity(settings).digest)

    def fit(self) -> QPINN:
        return self.model.fit(*self.observations or ())

    def __reduce__(self) -> tuple[Any, ...]:
        pickled = Identity(self.problem.system.definition).pickled(tuple(self))
        return _unpickled, (pickled,)


def _unpickled(pickled: bytes) -> Solver:
    return Solver(*cloudpickle.loads(pickled))


def find_system(system: str | System, base: Path = Path()) -> str | System:
    """The `System` behind "FILE.py:NAME" or "MODULE:NAME". Anything else is returned as it is."""
    if not isinstance(system, str):
        return system
    place, _, name = system.strip().rpartition(":")
    if system.lower().endswith(".py"):
        raise InputError(f"The system {system!r} names no object. Write it as {system}:NAME.")
    if not (place and name.isidentifier()):
        return system
    found = load_object(place, name, base)
    if not isinstance(found, System):
        raise InputError(
            f"{system} is a {type(found).__name__}. Give a System, as in "
            f"{name} = System({name!r}, field, initial_state, dt)."
        )
    return found


def find_circuit(ansatz: str | QuantumCircuit, base: Path = Path()) -> object:
    """The circuit in a file or behind "FILE.py:NAME". A circuit is returned as it is."""
    if isinstance(ansatz, str) and not any(mark in ansatz for mark in ".:"):
        raise InputError(f"ansatz is {ansatz!r}; give a .qpy or .qasm file, or FILE.py:NAME.")
    return find_model(ansatz, base).value


def read_observations(path: Path, variables: tuple[str, ...]) -> tuple[Floats, Floats]:
    """A table whose first column is the time, and whose others are named after variables."""
    from qkforecast.data.reading import read_numbers

    table = read_numbers(path)
    spelled = {name.lower(): place for place, name in enumerate(variables)}
    spelled |= {name: place for place, name in enumerate(variables)}
    values = np.full((len(table), len(variables)), np.nan)
    with blaming(path.name):
        time, *names = table.columns
        places = [spelled.get(name, spelled.get(name.lower())) for name in names]
        # Beside a variable T, a first column t is still the time.
        is_variable = time.lower() != "t" and spelled.get(time.lower()) not in (None, *places)
        if not names or time in variables or is_variable:
            raise InputError(
                f"Its columns are {', '.join(table.columns)}. Give the time first, and then some "
                f"of {', '.join(variables)}."
            )
        for name, place in zip(names, places, strict=True):
            if place is None:
                raise InputError(
                    f"The column {name!r} is no variable.{spelling_hint(name, variables)} After "
                    f"the time, name the columns {', '.join(variables)}, or some of them."
                )
            if places.count(place) > 1:
                raise InputError(
                    f"Several columns are named after {variables[place]}. Keep one, and give "
                    "repeated observations as further rows."
                )
            values[:, place] = table[name]
        for row in table.index[table[time].isna()]:
            raise InputError(f"Row {row} has no time. Give it a number, or remove the row.")
    return table[time].to_numpy(), values
