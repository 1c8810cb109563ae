"""Fitting the measurement of a QPINN's curve into a budget."""

from copy import copy
from dataclasses import replace
from itertools import product

import numpy as np
from sklearn.base import clone

from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.chunks import Chunk
from qkforecast.backends.ibm.devices import ibm_name
from qkforecast.backends.noisy import Noisy
from qkforecast.backends.requests import Measurements
from qkforecast.backends.split import require_simulable
from qkforecast.data.spec import DataSpec
from qkforecast.devices.calibration import Device
from qkforecast.devices.tiles import tile_lines
from qkforecast.errors import InputError, RunError, require_integer, unknown_name
from qkforecast.hashing import digest
from qkforecast.models.catalog import CATALOG, Found
from qkforecast.qpinn.measuring import Experiment
from qkforecast.qpinn.model import QPINN
from qkforecast.studies.hardware.frozen import (
    FrozenCurve,
    as_planned,
    planned_corrections,
    simulator,
)
from qkforecast.studies.hardware.options import PlanOptions
from qkforecast.studies.hardware.plan import CurvePlan, Design
from qkforecast.studies.hardware.pricing import Pricing, fitting_jobs, request_cost, total_cap
from qkforecast.studies.hardware.replay import CircuitIndex
from qkforecast.studies.qpinn.inputs import Solver, find_circuit, find_system

_TIMES, _MOST_TIMES = 21, 1000
_FRAMES = (4, 8, 16, 32, 64, 128)
# The variance of ⟨Z⟩ from frame to frame under the noise "all". One shot's is about 1.
_FRAME_VARIANCE = 5e-4
# A smaller design is worth this many times the variance: it has better tiles, and rehearses faster.
_GOOD_ENOUGH = 3.0
_FOR_KERNELS = ("channels", "landmarks", "loader_gates", "tolerance", "estimator")
_FIT_FIRST = "Fit the parameters with `qpinn train`, and plan system.with_parameters(...)."
_NOT_PLANNED = {
    "mitigation": "Give it as --mitigation.",
    "backend": "Name the device with --device.",
    "require_solution": "Only a solution is planned; --params tolerance=X says what is one.",
    "unknown": _FIT_FIRST,
    "observations": _FIT_FIRST,
}


class CurvePlanner:
    """Trains the model exactly, unless it is trained. The name "qpinn" is the preset "device".

    Attributes:
        probe: A circuit like those that will run.
        request: A hash of the model and the options.
    """

    def __init__(self, found: Found, spec: DataSpec, options: PlanOptions) -> None:
        is_named = isinstance(options.model, str) and options.model.strip().lower() in CATALOG
        self._options = options.model_copy(update={"model": found.label, **options.execution})
        unused = spec.model_dump(exclude_defaults=True, exclude={"data"})
        unused |= options.model_dump(exclude_defaults=True, include=set(_FOR_KERNELS))
        for name in unused:
            raise InputError(
                f"A QPINN solves an equation, so {name!r} does not apply. Leave it out; its own "
                "settings go under params, as in --params t_max=2."
            )
        self._corrections = planned_corrections(options.mitigation)
        settings: dict[str, object] = {"preset": "device", "random_state": options.seed}
        settings = (settings if is_named else {}) | options.params
        self._count = require_integer("times", settings.pop("times", _TIMES), 2, _MOST_TIMES)
        if spec.data != DataSpec().data:
            settings["system"] = spec.data
        if "system" in settings:
            settings["system"] = find_system(str(settings["system"]))
        if settings.get("ansatz") is not None:
            settings["ansatz"] = find_circuit(str(settings["ansatz"]))
        for name in settings.keys() & _NOT_PLANNED.keys():
            raise InputError(f"A plan takes no {name!r} under params. {_NOT_PLANNED[name]}")
        known = found.value.get_params(deep=False).keys() - _NOT_PLANNED.keys()
        for name in settings.keys() - known:
            raise unknown_name("model setting", name, ["times", *sorted(known)])
        model: QPINN = copy(found.value)
        if settings or not model.__sklearn_is_fitted__():
            model = clone(model).set_params(**settings, require_solution=False)
        self._model, self.probe = model, model.resolved_ansatz().sample()
        require_simulable(self.probe)
        if model.__sklearn_is_fitted__():
            identity = digest([piece.to_dict() for piece in model.curve_.pieces])
        else:
            identity = Solver(model).digest
        self.request = digest(identity, self._options.model_dump())

    def freeze(self, device: Device, *, live: bool) -> tuple[FrozenCurve, list[Chunk]]:
        """The plan on this calibration, and its jobs."""
        options, model = self._options, self._model
        calibrated = device
        device = as_planned(device, options)
        limits.rep_delay_seconds(options.rep_delay, device.rep_delay)
        tile_lines(device, self.probe, options.tiles, pairs=False)  # Refused before training.
        if not model.__sklearn_is_fitted__():
            model.fit()
        if not model.assessment_.solved:
            raise RunError(f"{model.assessment_.verdict} No QPU time is planned for such a curve.")

        times = np.linspace(0, model.curve_.end, self._count)
        design, frames = self._design(device)
        experiment = self._experiment(device, frames)
        first = experiment.requests[0]
        lines = tile_lines(device, first.batch, design.tiles, pairs=False)
        cost = request_cost(device, Measurements(first.batch[:1]), lines[0])
        if design.tiles == 1:
            device, calibrated = device.pin(lines[0]), calibrated.pin(lines[0])
        name = device.name if live else ibm_name(options.device)
        chunks, keys = fitting_jobs(experiment.requests, device, name, design, options)
        design = design.changed(shots=chunks[0].options.shots)
        truth, noisy = model.problem_.reference(times), simulator(device, design, options)
        expected = experiment.assemble([noisy.answer(request) for request in experiment.requests])
        plan = CurvePlan(
            request=self.request,
            options=options,
            device=name,
            live=live,
            qubits=lines[0],
            other_tiles=lines[1:],
            design=design,
            two_qubit_gates=cost.two_qubit_gates,
            signal=cost.budget.fidelity,
            circuits=sum(len(chunk.keys) for chunk in chunks),
            chunks=tuple(chunk.name for chunk in chunks),
            seconds=sum(chunk.seconds for chunk in chunks),
            cap=total_cap(chunks),
            system=f"{model.problem_.system.name} on [0, {model.curve_.end:g}]",
            times=len(times),
            calibration_circuits=len(experiment.decoder.known),
            frames=frames,
            expected_mse=float(((expected.value - truth) ** 2).mean()),
        )
        index = CircuitIndex.of(experiment.requests, design.tiles)
        own = model.description(), first.batch, experiment.decoder, times, truth
        return FrozenCurve(plan, calibrated, index, keys, *own), chunks

    def _experiment(self, device: Device, frames: int) -> Experiment:
        curve, seed = self._model.curve_, self._options.seed
        times = np.linspace(0, curve.end, self._count)
        return Experiment(curve, times, Noisy(device, shots=None), self._corrections, seed, frames)

    def _design(self, device: Device) -> tuple[Design, int]:
        """The tiles, shots and frames. Each frame and tile costs angles to send, and so jobs."""
        options, requests = self._options, self._experiment(device, 1).requests
        circuits, sample = sum(map(Measurements.row_count, requests)), requests[0].batch[:1]
        most = len(tile_lines(device, sample, options.tiles, pairs=False))
        counts = {min(2**k, most) for k in range(7)} if options.tiles == "auto" else {most}
        shortened = [replace(request, batch=sample) for request in requests]
        alone, found = Pricing.of(shortened, device, 1, options), []
        for tiles, frames in product(counts, _FRAMES if self._corrections.twirl else (1,)):
            pricing = replace(alone, angles=tiles * alone.angles, tiles=tiles)
            if shots := pricing.shots(circuits * frames):
                variance = (1 / (shots * tiles) + _FRAME_VARIANCE) / frames
                found.append((tiles * frames, variance, tiles, shots, frames))
        if not found:
            raise InputError(
                f"{circuits:,} circuits, with their frames, do not fit {options.max_seconds:g} QPU "
                "seconds. Raise --max-seconds, or give fewer --shots or --params times=N."
            )
        least = min(variance for _, variance, *_ in found)
        *_, tiles, shots, frames = min(one for one in found if one[1] <= _GOOD_ENOUGH * least)
        design = Design(
            model=str(options.model), estimator="expectations", tiles=tiles, shots=shots
        )
        return design, frames
