"""From data and a budget to a frozen plan. Nothing here can spend."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
from sklearn.model_selection import ParameterGrid

from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.account import InstanceRequest, NoAccountError
from qkforecast.backends.ibm.chunks import Chunk
from qkforecast.backends.ibm.devices import BEST, ibm_name, live_device
from qkforecast.backends.ibm.journal import Journal
from qkforecast.backends.ibm.service import Service
from qkforecast.backends.ibm.tracker import Notify, quiet
from qkforecast.backends.requests import Overlaps
from qkforecast.circuits.template import CircuitBatch
from qkforecast.data.spec import DataSpec
from qkforecast.data.splits import Split, make_split
from qkforecast.devices.calibration import Device
from qkforecast.devices.device import load_device, split_fractional
from qkforecast.errors import DomainError, InputError
from qkforecast.files import user_path
from qkforecast.hashing import digest
from qkforecast.kernels.mitigation import Mitigation
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.tunable import kernel_inputs, with_params
from qkforecast.models.catalog import CATALOG, Found, find_model, require_settings
from qkforecast.models.centres import choose_centres
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.model import Model
from qkforecast.models.options import ModelOptions
from qkforecast.progress import Stage
from qkforecast.qpinn.model import QPINN
from qkforecast.store import FILE_NAME, RunStore
from qkforecast.studies import format_1
from qkforecast.studies.hardware.curve_planning import CurvePlanner
from qkforecast.studies.hardware.frozen import (
    Frozen,
    FrozenJobs,
    as_planned,
    planned_requests,
    simulator,
)
from qkforecast.studies.hardware.frozen_model import FrozenModel, kernel_recipe
from qkforecast.studies.hardware.method import LOADER_GATES
from qkforecast.studies.hardware.options import PlanOptions
from qkforecast.studies.hardware.plan import KIND, CurvePlan, KernelPlan, read_plan
from qkforecast.studies.hardware.pricing import fitting_jobs, request_cost, total_cap
from qkforecast.studies.hardware.replay import CircuitIndex
from qkforecast.studies.hardware.search import Chosen, DesignSearch
from qkforecast.wording import listed


def make_plan(
    spec: DataSpec | None = None,
    options: PlanOptions | None = None,
    *,
    out: str | Path | None = None,
    instance: str | None = None,
    notify: Notify = quiet,
) -> KernelPlan | CurvePlan:
    """Tune in simulation, fit the experiment into the budget, and freeze it in `out`.

    A plan replaces the folder's earlier one only while none of that has been sent.

    Args:
        spec: The data and its windows. A circuit's size is the default window. For a QPINN,
            only `data`, which names the system.
        options: The model, the device and the budget. From Python the model may also be a circuit,
            a `FeatureMap` or one of qkforecast's quantum kernels, or a `QPINN`.
        out: The run folder. Without it, the plan is not kept.
        instance: The IBM instance to read today's calibration from, and to send the jobs to.
        notify: Called with each note.
    """
    spec, options = spec or DataSpec(), options or PlanOptions()
    found = find_model(options.model, offered=[*_kernel_names(), *_solver_names()])
    freeze: _Freeze
    same: set[str | None]
    if isinstance(found.value, QPINN):
        planner = CurvePlanner(found, spec, options)
        freeze, probe, same = planner.freeze, planner.probe, {planner.request}
    else:
        freeze, probe, same = _kernel_planner(found, spec, options, notify)
    if out is not None and (user_path(out) / FILE_NAME).is_file():
        with RunStore(out) as store:
            if sent := _sent_plan(store, same):
                return sent
    device, live = _calibration(options, probe, instance, notify)
    frozen, chunks = freeze(device, live=live)
    with RunStore(out) as store, store.exclusive(), Stage("Keeping the plan"):
        if sent := _sent_plan(store, same):
            return sent
        frozen.save(store, chunks)
        if instance:
            Journal(store).plan_on(instance)
        return read_plan(store)


class _Freeze(Protocol):
    def __call__(self, device: Device, *, live: bool) -> tuple[FrozenJobs, list[Chunk]]: ...


def _kernel_planner(
    found: Found, spec: DataSpec, options: PlanOptions, notify: Notify
) -> tuple[_Freeze, CircuitBatch, set[str | None]]:
    """What freezes the plan, one of its circuits, and the hashes by which a folder may know it."""
    model = find_kernel(options, found)
    if spec.window is None and model.window:
        spec = spec.model_copy(update={"window": model.window})
        notify(f"Windows have a sample for each parameter of {model.label}.")
    split = make_split(spec, options.seed)
    for note in split.notes:
        notify(note)
    for name, path in (("loader_gates", LOADER_GATES), ("estimator", "estimator")):
        if getattr(options, name) not in (None, "auto") and not model.has_setting(path):
            notify(f"{name!r} changes nothing here: {model.label} has no such setting.")
    probe = _checked_probe(model, split)
    settings = options.model_copy(update={"model": model.label}).model_dump()
    request = digest(split.digest, settings, model.digest)
    released = settings | options.execution | {"model": options.model}
    same = {request, format_1.plan_request(split.digest, released)}
    freeze = partial(freeze_plan, model, split, options=options, request=request)
    return freeze, probe, same


def find_kernel(options: PlanOptions, found: Found | None = None) -> Model:
    """The model of `options` with their settings, if a plan can run and freeze it."""
    Mitigation.parse(options.mitigation)
    names = _kernel_names()
    model = (found or find_model(options.model, offered=names)).model()
    with model.blamed():
        if not _is_quantum_kernel(model):
            raise InputError(
                "It is not a quantum kernel, which is what a plan measures. Give a .qpy or .qasm "
                f"file, FILE.py:NAME of a circuit or a feature map, or one of: {', '.join(names)}."
            )
        if model.window == 0:
            raise InputError("Its circuit has no parameters. Give it one for each sample.")
    require_settings(list(options.params), [model])
    with model.blamed():
        given = options.given(ModelOptions)
        given.pop("estimator", None)  # The search sets it.
        model = model.configured(ModelOptions(**given), options.params)
        # The windows are z-scored already, and the plan's device replaces the model's back end.
        estimator = model.build("exact").set_params(standardize=False)
        kernel_recipe(estimator)
    return Model(model.label, estimator, model.origin)


def _is_quantum_kernel(model: Model) -> bool:
    estimator = model.estimator
    return isinstance(estimator, KernelForecaster) and isinstance(estimator.kernel, QuantumKernel)


def _kernel_names() -> list[str]:
    names = []
    for name in CATALOG:
        with suppress(InputError):  # It forecasts no data.
            if _is_quantum_kernel(find_model(name).model()):
                names.append(name)
    return names


def _solver_names() -> list[str]:
    return [name for name, row in CATALOG.items() if row.make is QPINN]


def _checked_probe(model: Model, split: Split) -> CircuitBatch:
    """One of the model's circuits, once it is known that they can be kept."""
    model.check(split)
    estimator = model.build()
    first = kernel_inputs(estimator.kernel, split.train.inputs[:1])[0]
    points: list[dict[str, object]] = [{}, *ParameterGrid(estimator.search_grid())]
    with model.blamed():
        for params in points:
            with suppress(DomainError):
                kernel = with_params(estimator.kernel, params)
                probe = kernel.encode(first)
                break
        FrozenModel.of(estimator.set_params(kernel=kernel), first)
    return probe


def _sent_plan(store: RunStore, requests: set[str | None]) -> KernelPlan | CurvePlan | None:
    """The folder's plan if it is this one and under way; an error if another one is."""
    if KIND not in store.kinds():
        return None
    plan = read_plan(store)
    if set(plan.chunks).isdisjoint(Journal(store).tried()):
        return None
    if plan.request not in requests:
        raise InputError(
            f"{store.folder} holds another plan, whose jobs have been submitted. Give a new "
            "folder to --out."
        )
    return plan


def _calibration(
    options: PlanOptions, probe: CircuitBatch, instance: str | None, notify: Notify
) -> tuple[Device, bool]:
    """The device, and whether it is the day's calibration. Only IBM's own names ask for that."""
    name = options.device
    official = ibm_name(name)
    if official in (BEST, split_fractional(name)[0].strip().lower()):
        try:
            return live_device(Service(InstanceRequest(instance)), name, probe, options.tiles), True
        except NoAccountError:
            with suppress(InputError):
                snapshot = load_device(name)
                notify(f"No IBM account was found, so the plan rests on a snapshot of {official}.")
                return snapshot, False
            raise
    return load_device(name), False


def freeze_plan(
    model: Model,
    split: Split,
    device: Device,
    options: PlanOptions,
    *,
    request: str = "",
    live: bool = False,
) -> tuple[Frozen, list[Chunk]]:
    """The plan for a model of `find_kernel` on these windows and this calibration, and its jobs."""
    model = model.configured(gap=split.gap)
    options = _with_own_settings(options, model)
    limits.rep_delay_seconds(options.rep_delay, device.rep_delay)
    with model.blamed():
        fresh = model.build(seed=options.seed)
        trained = fresh.trained_weights(split.train.inputs, split.train.targets)
    model = model.configured(params=trained)
    options, chosen = _searched(model, split, device, options)
    calibrated, device, design = device, as_planned(device, options), chosen.design
    if design.landmarks:
        rows = choose_centres(len(split.train), design.landmarks)
        design = design.changed(landmark_rows=tuple(rows.tolist()))
    tuned = model.build().set_params(kernel=chosen.kernel)
    with model.blamed():
        kept = FrozenModel.of(tuned, FrozenModel.windows_of(tuned.kernel, split, design))
    forecaster = kept.forecaster(design, len(split.horizons), options.mitigation)
    forecaster.kernel.set_params(backend=(noisy := simulator(device, design, options)))
    requests = planned_requests(forecaster, split.train, split.test.inputs)
    lines = noisy.lines(requests[0].batch, pairs=isinstance(requests[0], Overlaps))
    cost = request_cost(device, requests[0], lines[0])
    if design.tiles == 1:
        device, calibrated = device.pin(lines[0]), calibrated.pin(lines[0])
    name = device.name if live else ibm_name(options.device)
    with Stage("Compiling the jobs"):
        chunks, keys = fitting_jobs(requests, device, name, design, options)
    seconds, cap = sum(chunk.seconds for chunk in chunks), total_cap(chunks)
    priced = {"shots": chunks[0].options.shots, "seconds": seconds, "cap": cap}
    curve = tuple(
        p.model_copy(update=priced) if p.shots == design.shots else p for p in chosen.curve
    )
    design = design.changed(shots=priced["shots"])
    columns = split.series.columns
    weights = design.weights if len(design.weights) == len(columns) else (1,) * len(columns)
    plan = KernelPlan(
        request=request,
        options=options,
        data=split.series.name,
        notes=split.notes,
        channels=tuple(column for column, w in zip(columns, weights, strict=True) if w),
        train=len(split.train),
        test=len(split.test),
        window=split.window,
        horizons=split.horizons,
        gap=split.gap,
        device=name,
        live=live,
        qubits=lines[0],
        other_tiles=lines[1:],
        design=design.changed(
            params=json.loads(json.dumps(design.params | trained, default=_shown))
        ),
        two_qubit_gates=cost.two_qubit_gates,
        signal=cost.budget.fidelity,
        circuits=sum(len(chunk.keys) for chunk in chunks),
        chunks=tuple(chunk.name for chunk in chunks),
        seconds=seconds,
        cap=cap,
        expected=chosen.expected,
        expected_realistic=chosen.realistic,
        curve=curve,
        more_channels=chosen.more_channels,
    )
    index = CircuitIndex.of(requests, design.tiles)
    return Frozen(plan, calibrated, index, keys, split, kept), chunks


def _searched(
    model: Model, split: Split, device: Device, options: PlanOptions
) -> tuple[PlanOptions, Chosen]:
    """The options with twirling and decoupling settled, and the best design under those."""

    def best(options: PlanOptions, label: str) -> Chosen:
        planned = as_planned(device, options)
        return DesignSearch(model, split.train, len(split.test), planned, options).best(label)

    chosen, settled = best(options, "Planning"), options.model_copy(update=options.execution)
    if not chosen.paying:
        return settled, chosen
    settled = settled.model_copy(update=dict.fromkeys(chosen.paying, True))
    return settled, best(settled, f"Planning again with {listed(chosen.paying)}")


def _with_own_settings(options: PlanOptions, model: Model) -> PlanOptions:
    """The options as the plan keeps them: the model's label, and what the model itself fixes."""
    own = model.build()
    mitigation = own.kernel.mitigation
    landmarks = own.landmarks if isinstance(own.landmarks, int) else None
    changes = {"model": model.label, "mitigation": str(mitigation), "landmarks": landmarks}
    estimator = own.kernel.get_params().get("estimator")
    # "pairs" is the kernel's default, so it stands only where it was asked for by name.
    if options.estimator == "auto" and (estimator == "states" or "estimator" in options.params):
        changes["estimator"] = estimator
    return options.model_copy(update=changes)


def _shown(value: object) -> object:
    """A value of a user's grid, for the record alone."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
