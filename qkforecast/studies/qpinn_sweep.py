"""The task behind the model "qpinn" in a sweep: train exactly, then measure on a back end."""

from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field

from qkforecast.backends.base import Backend
from qkforecast.devices.cost import circuit_cost
from qkforecast.errors import InputError
from qkforecast.models.qpinn.model import QPINN
from qkforecast.models.qpinn.recipe import MAX_STEPS
from qkforecast.settings import Settings
from qkforecast.store import Result
from qkforecast.studies.tasks import Task


class QpinnOptions(Settings):
    """A sweep file's [qpinn] table. `times` is how many are measured; the rest go to `QPINN`."""

    system: str = "lorenz63"
    initial_state: tuple[float, ...] | None = None
    t_max: float = Field(3.0, gt=0)
    encoding: Literal["once", "repeated"] = "repeated"
    trainable_frequencies: bool = True
    steps: int | None = Field(None, ge=0, le=MAX_STEPS)
    stages: int | None = Field(None, ge=0, le=100)
    times: int = Field(61, ge=2, le=10_000)


def tasks_for(
    layers: int, seed: int, backend: Backend, mitigation: str, options: QpinnOptions
) -> Task:
    if backend.spends:
        raise InputError("A sweep never spends QPU time. Use noisy:DEVICE as its back end.")
    settings = {"layers": layers, "seed": seed, "backend": backend, "mitigation": mitigation}
    label = f"qpinn with {layers} layers, seed {seed}"
    return Task(score_depth, {**settings, "options": options}, group=(layers, seed), label=label)


def score_depth(
    layers: int, seed: int, backend: Backend, mitigation: str, options: QpinnOptions
) -> Result:
    model = _trained(layers, seed, options)
    times = np.linspace(0, options.t_max, options.times)
    truth, measured = model.problem_.reference(times), model.measure(times, backend, mitigation)
    values = {
        "mse": float(((measured.value - truth) ** 2).mean()),
        "max_error": float(np.abs(measured.value - truth).max()),
        "exact_mse": float(((model.predict(times) - truth) ** 2).mean()),
        "shot_mse": float((measured.stderr**2).mean()),
    }
    if (device := backend.resolved_device()) is not None:
        cost = circuit_cost(device, model.curve_.batch(times))
        values |= {"two_qubit_gates": cost.two_qubit_gates, "depth": cost.depth}
    return Result(values)


@lru_cache(maxsize=64)
def _trained(layers: int, seed: int, options: QpinnOptions) -> QPINN:
    settings = options.model_dump(exclude={"times"})
    return QPINN(layers=layers, random_state=seed, require_solution=False, **settings).fit()
