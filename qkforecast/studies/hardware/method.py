"""One way to measure a kernel: an estimator on a share of the chip, and what its designs cost."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np

from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact
from qkforecast.backends.ibm.chunks import Price
from qkforecast.backends.noisy import Noisy
from qkforecast.backends.requests import Overlaps
from qkforecast.backends.split import MAX_NOISY_QUBITS
from qkforecast.circuits.template import CircuitBatch
from qkforecast.data.windows import Windows
from qkforecast.devices.calibration import Device
from qkforecast.devices.tiles import find_tiles
from qkforecast.errors import InputError, TooCostlyError
from qkforecast.kernels.fidelity import ESTIMATORS, FidelityKernel
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.tunable import kernel_inputs, with_params
from qkforecast.models.centres import choose_centres
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.model import Model
from qkforecast.studies.hardware.frozen import planned_requests
from qkforecast.studies.hardware.options import PlanOptions
from qkforecast.studies.hardware.plan import Design
from qkforecast.studies.hardware.pricing import Pricing

LOADER_GATES = "feature_map__loader_gates"
# Tiles cost no QPU time, but their angles can fill further jobs, and each of those has its start.
_TILE_SHARES = (1.0, 0.5, 0.125)
_FEW_TILES = 3
_FEWEST_LANDMARKS = 8
_LANDMARK_CHOICES = 4


@dataclass
class _Circuit:
    """What all designs with one template and loader share.

    Attributes:
        example: The first kernel that had it, on the device's tiles.
        rows: One channel's rows of parameters, by the number of landmarks.
    """

    example: QuantumKernel
    pricing: Pricing
    rows: dict[int | None, int] = field(default_factory=dict)


@dataclass(eq=False)
class Method:
    """
    Attributes:
        model: A `KernelForecaster` on a quantum kernel.
        tile_share: Of the tiles that fit, where the options leave their number open.
    """

    model: Model
    train: Windows
    test_windows: int
    device: Device
    options: PlanOptions
    tile_share: float = 1.0

    def __post_init__(self) -> None:
        self._own = self.model.build("exact").kernel
        self._first = kernel_inputs(self._own, self.train.inputs[:1])[0]
        self._circuits: dict[object, _Circuit] = {}

    def with_options(self, **changes: object) -> Self:
        return replace(self, options=self.options.model_copy(update=changes))

    def variants(self) -> list[Self]:
        """One for each estimator and share of the chip that the options leave open."""
        models, options = [self.model], self.options
        if isinstance(self._own, FidelityKernel):
            names = ESTIMATORS if options.estimator == "auto" else [options.estimator]
            models = [self.model.configured(params={"estimator": name}) for name in names]
        shares = _TILE_SHARES if options.tiles == "auto" else _TILE_SHARES[:1]
        return [replace(self, model=one, tile_share=share) for one in models for share in shares]

    def kernel(self, design: Design, backend: Backend) -> QuantumKernel:
        loader = {} if design.loader_gates is None else {LOADER_GATES: design.loader_gates}
        return with_params(self._own, {**design.params, **loader, "backend": backend})

    def forecaster(self, design: Design, kernel: QuantumKernel) -> KernelForecaster:
        """A model on this design's `kernel` that chooses nothing but α and a power."""
        model = self.model.build()
        model.kernel, model.landmarks = kernel, list(design.landmark_rows) or design.landmarks
        model.settings = [{"params": {}, "weights": design.weights}] * self.train.targets.shape[1]
        return model

    def probe(self, design: Design) -> CircuitBatch:
        return self.kernel(design, Exact()).encode(self._first)

    def obstacle(self, design: Design) -> TooCostlyError | None:
        """Why the design's circuits cannot be simulated under noise, if they cannot."""
        if self.probe(design).num_qubits > MAX_NOISY_QUBITS:
            noisy = Noisy(self.device)
            try:
                noisy.check(self.kernel(design, noisy).requests(self._first)[0])
            except TooCostlyError as error:
                return error
        return None

    def simulator(self, design: Design, seed: int = 0, noise: str | None = None) -> Backend:
        backend = copy(self._circuit(design).example.resolved_backend)
        backend.shots = design.shots
        return (backend.set_params(noise=noise) if noise else backend).with_seed(seed)

    def on_few_tiles(self, design: Design, noise: str) -> QuantumKernel:
        """The design's kernel on its best tiles alone, with as many samples as all would give."""
        simulator = self.simulator(design, noise=noise)
        few = copy(simulator).set_params(tiles=min(design.tiles, _FEW_TILES))
        samples = [
            int(on.tiles) * on.workload(self.kernel(design, on).requests(self._first)[0]).rows
            for on in (simulator, few)
        ]
        few.shots = ceil(design.shots * samples[0] / samples[1])
        return self.kernel(design, few)

    def stand_ins(self, design: Design, seeds: range) -> list[QuantumKernel]:
        """The design's kernel with no device, but as much shot noise as the device would leave."""
        example = with_params(self._circuit(design).example, {"backend": self.simulator(design)})
        changes = example.search_settings(self._first)
        kernel = self.kernel(design, Exact()).set_params(**changes)
        backend = kernel.resolved_backend
        return [copy(kernel).set_params(backend=backend.with_seed(seed)) for seed in seeds]

    def pricing(self, design: Design) -> Pricing:
        return self._circuit(design).pricing

    def circuits(self, design: Design) -> int:
        """The rows of parameters that the kernel's requests state."""
        circuit = self._circuit(design)
        if design.landmarks not in circuit.rows:
            one_channel = design.changed(weights=tuple(np.eye(len(design.weights))[0]))
            model = self.forecaster(one_channel, circuit.example)
            # The price depends on how many test windows there are, and not on what they hold.
            later = np.repeat(self.train.inputs[:1], self.test_windows, axis=0)
            requests = planned_requests(model, self.train, later)
            tiles = circuit.pricing.tiles
            circuit.rows[design.landmarks] = sum(one.row_count(tiles) for one in requests)
        return circuit.rows[design.landmarks] * int(np.count_nonzero(design.weights))

    def price(self, design: Design) -> Price:
        return self.pricing(design).price(self.circuits(design), design.shots)

    def afforded(self, design: Design) -> Design | None:
        """The design with its tiles and the most shots that fit, or None if it cannot run."""
        with suppress(InputError):
            if shots := self.pricing(design).shots(self.circuits(design)):
                return self._with_shots(design, shots)
        return None

    def smallest(self, design: Design) -> Design:
        """The design with the fewest landmarks and shots. It raises if no budget can run that."""
        pricing = self.pricing(design)
        design = self._with_shots(design, pricing.fewest_shots)
        design = design.changed(landmarks=self._landmark_counts[-1])
        if (circuits := self.circuits(design)) > pricing.most_circuits:
            raise InputError(
                f"The smallest plan takes {circuits:,} circuits; the limit is "
                f"{pricing.most_circuits:,}. Lower --train, --test or --landmarks."
            )
        return design

    def sizes(self, design: Design) -> Iterator[Design]:
        """The design with all windows, and with fewer landmarks wherever those buy more shots."""
        shots: set[int] = set()
        for landmarks in self._landmark_counts:
            found = self.afforded(design.changed(landmarks=landmarks))
            if found and found.shots not in shots:
                shots.add(found.shots)
                yield found
            if len(shots) == _LANDMARK_CHOICES or (found and not self.runs_pairs(found)):
                return

    def _with_shots(self, design: Design, shots: int) -> Design:
        tiles = self.pricing(design).tiles
        return design.changed(estimator=self._own.estimator_name, tiles=tiles, shots=shots)

    def runs_pairs(self, design: Design) -> bool:
        return isinstance(self._circuit(design).example.requests(self._first)[0], Overlaps)

    @cached_property
    def _landmark_counts(self) -> list[int | None]:
        """Falling. None is all windows."""
        windows, fixed = len(self.train), self.options.landmarks
        counts = [min(fixed, windows) if fixed else len(choose_centres(windows, "auto"))]
        while fixed is None and counts[-1] > _FEWEST_LANDMARKS:
            counts.append(max(_FEWEST_LANDMARKS, 2 * counts[-1] // 3))
        return [None if count == windows else count for count in counts]

    def _circuit(self, design: Design) -> _Circuit:
        probe, options = self.probe(design), self.options
        key = probe.template.digest, probe.loading
        if key not in self._circuits:
            fitting = len(find_tiles(self.device, probe, options.tiles).lines)
            tiles = ceil(self.tile_share * fitting)
            noisy = Noisy(self.device, tiles=tiles, **options.execution)
            kernel = self.kernel(design, noisy)
            pricing = Pricing.of(kernel.requests(self._first), self.device, tiles, options)
            self._circuits[key] = _Circuit(kernel, pricing)
        return self._circuits[key]
