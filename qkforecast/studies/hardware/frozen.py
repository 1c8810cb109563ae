"""A plan as its run folder keeps it: data alone, so that no code is run from there."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit, qpy
from sklearn.base import clone

from qkforecast import kernels
from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.ibm.calibration import simulated_as_measured, store_device, stored_device
from qkforecast.backends.ibm.chunks import Chunk
from qkforecast.backends.ibm.journal import Journal, key_array, split_keys
from qkforecast.backends.noisy import Noisy
from qkforecast.backends.requests import Measurements, Overlaps, Request
from qkforecast.circuits.feature_map import FeatureMap
from qkforecast.circuits.template import CircuitBatch, Loading, Template
from qkforecast.data.series import Series
from qkforecast.data.splits import Split
from qkforecast.data.windows import Windows
from qkforecast.devices.calibration import Device
from qkforecast.devices.noise_sources import NoisePreset
from qkforecast.errors import InputError
from qkforecast.hashing import digest
from qkforecast.kernels.mitigation import measurement_requests
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.tunable import AnyKernel, kernel_inputs, with_params
from qkforecast.models.base import Diagnostics
from qkforecast.models.folds import spaced_rows
from qkforecast.models.forecaster import KernelForecaster, checked_alphas
from qkforecast.qpinn.measuring import Corrections, Decoder
from qkforecast.store import Record, Result, RunStore, to_json
from qkforecast.studies import format_1
from qkforecast.studies.hardware.options import PlanOptions
from qkforecast.studies.hardware.plan import KIND, CurvePlan, Design, JobPlan, KernelPlan, read_plan
from qkforecast.studies.hardware.replay import CircuitIndex

_SHOWN_WINDOWS = 120
_SPANS, _PARTS = ("train", "test"), ("inputs", "targets", "ends")


class StoredMap(FeatureMap):
    """Looks up the circuits that another feature map made of `windows`.

    Args:
        template: The circuit, as QPY.
        values, amplitudes: As in `CircuitBatch`, with a row for each window.
        loading: The fields of its `Loading`.
    """

    def __init__(
        self,
        windows: Floats,
        template: bytes,
        values: Floats,
        amplitudes: Floats | None,
        loading: dict[str, Any],
    ) -> None:
        self.windows = windows
        self.template = template
        self.values = values
        self.amplitudes = amplitudes
        self.loading = loading

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        places = {window.tobytes(): row for row, window in enumerate(self.windows)}
        try:
            rows = [places[window.tobytes()] for window in np.asarray(windows, dtype=float)]
        except KeyError:
            raise InputError("A plan holds the circuits of its own windows alone.") from None
        amplitudes = None if self.amplitudes is None else self.amplitudes[rows]
        template = _template(self.template)
        return CircuitBatch(template, self.values[rows], amplitudes, Loading(**self.loading))


class StoredJointMap(StoredMap):
    joint_channels = True


@lru_cache(maxsize=4)
def _template(written: bytes) -> Template:
    return Template(qpy.load(io.BytesIO(written))[0])


def _written(batch: CircuitBatch) -> bytes:
    """The template as QPY. A user's own class of gate may come back only as standard gates."""
    own = batch.template
    circuits: list[QuantumCircuit] = [own.circuit, own.standard_circuit()]
    for circuit in circuits:
        circuit, buffer = circuit.copy(), io.BytesIO()
        circuit.metadata = {}
        try:
            qpy.dump(circuit, buffer)
            back = _template(buffer.getvalue())
            if (
                len(back.blocks) == len(own.blocks)
                and np.array_equal(back.gates, own.gates)
                and np.allclose(back.gate_angles(batch.values), batch.gate_angles(), 0, 1e-12)
            ):
                return buffer.getvalue()
        except Exception:  # QPY's writer and reader share no error type.
            continue
    raise InputError(
        "A plan keeps its circuit as QPY, and this one does not come back from QPY as it was. "
        "Write it with Qiskit's own gates."
    )


class PlannedForecaster(KernelForecaster):
    """A forecaster on a `StoredMap`, which knows no other windows than its plan's."""

    kernel: QuantumKernel

    def check(self, split: Split) -> None:
        """Planning has checked it."""

    def sample_request(self, windows: Floats | None = None) -> Request:
        return self.kernel.requests(self.kernel.get_params()["feature_map__windows"][:1])[0]

    def diagnostics(self, split: Split) -> Diagnostics:
        """Also the training entries of the channel with most weight, raw and mitigated."""
        inputs = kernel_inputs(self.kernel, split.train.inputs[self.centres_])
        windows = inputs[int(np.argmax(self.settings_[0]["weights"]))]
        shown = spaced_rows(len(windows), _SHOWN_WINDOWS)
        above = tuple(shown[side] for side in np.triu_indices(len(shown), k=1))
        raw = with_params(self.kernel, {"mitigation": "none"})(windows)
        mitigated = self.kernel.measure(windows).matrix
        figures, arrays = super().diagnostics(split)
        # An estimated state always matches itself, so what was counted stands in for that.
        is_counted = isinstance(self.sample_request(), Overlaps)
        known = [figures[0]["raw_fidelity"]] if "raw_fidelity" in figures[0] else []
        diagonal = np.diagonal(raw) if is_counted else np.array(known, dtype=float)
        entries = {"mitigated": mitigated[above], "raw": raw[above], "diagonal": diagonal}
        return Diagnostics(figures, arrays | entries)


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


def kernel_recipe(model: KernelForecaster) -> dict[str, Any]:
    """The JSON values that make the model again, but for its feature map and its design."""
    name = type(model.kernel).__name__
    if type(model) is not KernelForecaster or _kernel_class(name) is not type(model.kernel):
        own = name if type(model) is KernelForecaster else type(model).__name__
        raise InputError(
            f"A plan cannot freeze it: {own} is a class of your own, and a run folder holds no "
            "code. Give its feature map, or one of qkforecast's kernels on that map. To measure "
            "your own class, give it the IBM back end."
        )
    params = model.get_params()["kernel"].get_params(deep=False)
    kernel = {k: v for k, v in params.items() if k not in ("feature_map", "backend", "mitigation")}
    ridge = {k: getattr(model, k) for k in ("folds", "gap", "fit_intercept", "bounds")}
    ridge["alphas"] = checked_alphas(model.alphas)
    # A stored map no longer says whose it was, so this keeps whether a power may be chosen.
    ridge["grid"] = None if model.powers() else {}
    try:
        return json.loads(to_json({"kernel": name, "params": kernel, "forecaster": ridge}))
    except (AttributeError, ValueError):
        raise InputError(
            f"A plan cannot freeze the kernel's settings {kernel}. Give numbers or text."
        ) from None


def _kernel_class(name: str) -> type[QuantumKernel] | None:
    """Sought among our own kernels alone, whatever a run folder says."""
    for module in iter_modules(kernels.__path__):
        found = vars(import_module(f"{kernels.__name__}.{module.name}")).get(name)
        if isinstance(found, type) and issubclass(found, QuantumKernel):
            return found
    return None


@dataclass(frozen=True, eq=False)
class FrozenModel:
    """A tuned model as JSON values and arrays: `kernel_recipe`, and the parts of a `StoredMap`."""

    recipe: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, model: KernelForecaster, windows: Floats) -> Self:
        """`windows` are as its kernel takes them."""
        batch = model.get_params()["kernel"].encode(windows)
        template = np.frombuffer(_written(batch), dtype=np.uint8)
        arrays = {"encoded": windows, "template": template, "values": batch.values}
        if batch.amplitudes is not None:
            arrays["amplitudes"] = batch.amplitudes
        return cls(kernel_recipe(model) | {"loading": vars(batch.loading)}, arrays)

    @staticmethod
    def windows_of(kernel: AnyKernel, split: Split, design: Design) -> Floats:
        """The training and test windows of every channel that has weight."""
        inputs = kernel_inputs(kernel, np.concatenate([split.train.inputs, split.test.inputs]))
        return np.concatenate([x for x, w in zip(inputs, design.weights, strict=True) if w])

    def forecaster(self, design: Design, horizons: int, mitigation: str) -> PlannedForecaster:
        """A model that chooses nothing but α, and a power where its own model would."""
        recipe, arrays = self.recipe, self.arrays
        if (kind := _kernel_class(recipe["kernel"])) is None:
            raise InputError(
                f"The plan's kernel is {recipe['kernel']!r}, which this qkforecast lacks. Use the "
                "release that made the plan."
            )
        stored = StoredJointMap if arrays["encoded"].ndim == 3 else StoredMap
        circuits = arrays["template"].tobytes(), arrays["values"], arrays.get("amplitudes")
        feature_map = stored(arrays["encoded"], *circuits, recipe["loading"])
        return PlannedForecaster(
            kind(feature_map, mitigation=mitigation, **recipe["params"]),
            landmarks=list(design.landmark_rows) or design.landmarks,
            settings=[{"params": {}, "weights": design.weights}] * horizons,
            standardize=False,
            **recipe["forecaster"],
        )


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
        template = np.frombuffer(_written(self.batch[:1]), dtype=np.uint8)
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
            batch = CircuitBatch(_template(arrays["template"].tobytes()), arrays["values"])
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
