"""A plan as its run folder keeps it: data alone, so that no code is run from there."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.ibm.calibration import simulated_as_measured, store_device, stored_device
from qkforecast.backends.ibm.chunks import Chunk
from qkforecast.backends.ibm.journal import Journal, key_array, split_keys
from qkforecast.backends.noisy import Noisy
from qkforecast.backends.requests import Measurements, Request
from qkforecast.circuits.template import CircuitBatch
from qkforecast.data.series import Series
from qkforecast.data.splits import Split
from qkforecast.data.windows import Windows
from qkforecast.devices.calibration import Device
from qkforecast.devices.noise_sources import NoisePreset
from qkforecast.hashing import digest
from qkforecast.kernels.mitigation import measurement_requests
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.qpinn.measuring import Corrections, Decoder
from qkforecast.store import Record, Result, RunStore
from qkforecast.studies import format_1
from qkforecast.studies.hardware.frozen_model import (
    FrozenModel,
    PlannedForecaster,
    read_template,
    written_template,
)
from qkforecast.studies.hardware.options import PlanOptions
from qkforecast.studies.hardware.plan import KIND, CurvePlan, Design, JobPlan, KernelPlan, read_plan
from qkforecast.studies.hardware.replay import CircuitIndex

_SPANS, _PARTS = ("train", "test"), ("inputs", "targets", "ends")


def as_planned(device: Device, options: PlanOptions) -> Device:
    return simulated_as_measured(device, bool(options.twirling)).pin(options.qubits)


def simulator(
    device: Device, design: Design, options: PlanOptions, noise: str | NoisePreset = "calibrated"
) -> Noisy:
    """The noisy simulator on a plan's tiles, with its shots and its delay between them."""
    device = simulated_as_measured(device, bool(options.twirling))
    return Noisy(device, noise, shots=design.shots, tiles=design.tiles, **options.execution)


def planned_requests(model: KernelForecaster, train: Windows, test: Floats) -> list[Request]:
    """All that the model will ask for, and the self-fidelities, which any mitigation may use."""
    steps = model.get_params()["kernel__mitigation"]
    wider = clone(model).set_params(kernel__mitigation=f"{steps}+diagonal")
    return wider.requests(train.inputs, train.targets, test)


class _StoredSplit(Split):
    """Windows without the series that they were cut from."""

    @cached_property
    def digest(self) -> str:
        return digest(_split_arrays(self), self.horizons, self.gap)


def _split_arrays(split: Split) -> dict[str, np.ndarray]:
    windows = {f"{s}_{part}": getattr(getattr(split, s), part) for s in _SPANS for part in _PARTS}
    columns = np.array(split.series.columns, dtype=str)
    return windows | {"mean": split.mean, "std": split.std, "columns": columns}


def _stored_split(arrays: dict[str, np.ndarray], plan: KernelPlan) -> Split:
    train, test = (Windows(*(arrays[f"{span}_{part}"] for part in _PARTS)) for span in _SPANS)
    columns = tuple(arrays["columns"].tolist())
    series = Series(np.empty((0, len(columns))), columns, name=plan.data)
    scaling = arrays["mean"], arrays["std"]
    return _StoredSplit(train, test, plan.horizons, *scaling, plan.gap, series, plan.notes)


@dataclass(frozen=True, eq=False)
class FrozenJobs(ABC):
    """A plan with all that running and scoring it takes, so that no other file is read again.

    Attributes:
        keys: The journal's name for each circuit of `index`.
    """

    plan: JobPlan
    device: Device
    index: CircuitIndex
    keys: Sequence[bytes]

    @abstractmethod
    def requests(self, backend: Backend) -> Sequence[Request]:
        """What the plan runs, in the order of `index`, for a back end with its tiles."""

    @abstractmethod
    def sample_request(self) -> Request: ...

    @abstractmethod
    def _contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The JSON values and the arrays that the model needs."""

    def simulator(self, noise: str | None = None) -> Noisy:
        """Under `noise`, or under the plan's own."""
        plan = self.plan
        sources = noise or plan.noise_sources or plan.noise
        return simulator(self.device, plan.design, plan.options, sources)

    @property
    def description(self) -> dict[str, Any]:
        """The study before any counts. "arrays" names the record of all the rest."""
        plan = self.plan
        # A rehearsal's counts stand only while its noise is the same.
        noise = [] if plan.noise == "calibrated" else [self.simulator().fingerprint()]
        name = f"{KIND}.{digest(plan.request, plan.chunks, self.device.digest, *noise)}"
        return {"title": plan.title, "plan": plan.model_dump(), "arrays": name}

    def save(self, store: RunStore, chunks: Sequence[Chunk], *, afresh: bool = False) -> None:
        """Write it in place of another plan, or if `afresh` of the same one, all or nothing."""
        journal, name = Journal(store), self.description["arrays"]
        index = {"windows": self.index.windows, "pairs": self.index.rows}
        values, arrays = self._contents()
        result = Result(values, arrays | index | {"keys": key_array(self.keys)})
        with store.transaction():
            if KIND in store.kinds():
                if store.study(KIND)["arrays"] == name and not afresh:
                    return
                journal.forget_unsent(read_plan(store).chunks)
            journal.add(chunks)
            store.put([Record.of(name, "plan", result)])
            store_device(store, f"{name}.device", self.device)
            store.save_study(KIND, self.description)


@dataclass(frozen=True, eq=False)
class FrozenCurve(FrozenJobs):
    """
    Attributes:
        run: `QPINN.description`.
        times, truth: Where the curve is measured, and an ODE solver's states there.
    """

    plan: CurvePlan
    run: dict[str, Any]
    batch: CircuitBatch
    decoder: Decoder
    times: Floats
    truth: Floats

    def requests(self, backend: Backend) -> Sequence[Request]:
        steps = planned_corrections(self.plan.options.mitigation)
        return measurement_requests(backend, self.batch, steps.counts)

    def sample_request(self) -> Request:
        return Measurements(self.batch[:1])

    def _contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        template = np.frombuffer(written_template(self.batch[:1]), dtype=np.uint8)
        own = {"template": template, "values": self.batch.values}
        return self.run, own | {"times": self.times, "truth": self.truth} | vars(self.decoder)


def planned_corrections(mitigation: str) -> Corrections:
    """On hardware, "default" twirls and rescales whatever the model's preset is."""
    return Corrections.parse(mitigation, "device")


@dataclass(frozen=True, eq=False)
class Frozen(FrozenJobs):
    """A kernel's plan."""

    plan: KernelPlan
    split: Split
    model: FrozenModel

    def sample_request(self) -> Request:
        return self.forecaster("none").sample_request()

    def _contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self.model.recipe, _split_arrays(self.split) | self.model.arrays

    def forecaster(self, mitigation: str) -> PlannedForecaster:
        return self.model.forecaster(self.plan.design, len(self.plan.horizons), mitigation)

    def requests(self, backend: Backend) -> list[Request]:
        model = self.forecaster(self.plan.options.mitigation).set_params(kernel__backend=backend)
        return planned_requests(model, self.split.train, self.split.test.inputs)

    @classmethod
    def load(cls, store: RunStore) -> "Frozen | FrozenCurve":
        """The folder's plan, of either kind."""
        plan, name = read_plan(store), store.study(KIND)["arrays"]
        arrays, recipe = store.arrays(name), store.values(name) or {}
        index = CircuitIndex(arrays.pop("windows"), arrays.pop("pairs"), plan.design.tiles)
        keys = split_keys(arrays.pop("keys").tobytes())
        jobs = stored_device(store, f"{name}.device"), index, keys
        if isinstance(plan, CurvePlan):
            batch = CircuitBatch(read_template(arrays["template"].tobytes()), arrays["values"])
            decoder = Decoder(*(arrays[field.name] for field in fields(Decoder)))
            return FrozenCurve(
                plan, *jobs, recipe, batch, decoder, arrays["times"], arrays["truth"]
            )
        if recipe:
            split, model = _stored_split(arrays, plan), FrozenModel(recipe, arrays)
        else:
            split = _stored_split(format_1.planned_windows(arrays, plan.channels), plan)
            released = format_1.planned_model(plan.design.model_dump(), plan.gap)
            windows = FrozenModel.windows_of(released.kernel, split, plan.design)
            model = FrozenModel.of(released, windows)
        return cls(plan, *jobs, split, model)
