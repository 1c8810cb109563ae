"""A plan: what will run on a device, what it costs and what it should score."""

from statistics import fmean
from typing import Any, Self

from pydantic import Field

from qkforecast.devices.device import split_fractional
from qkforecast.devices.noise_sources import NoisePreset
from qkforecast.errors import InputError
from qkforecast.report.base import Report
from qkforecast.report.sections import Block, Section, Table
from qkforecast.settings import Settings
from qkforecast.store import RunStore
from qkforecast.studies.hardware.options import PlanOptions
from qkforecast.studies.hardware.spending import Spend, spending_section
from qkforecast.wording import counted, short_name

KIND = "hardware"
_NOT_SIMULATED = (
    "This plan has no expected R²: its circuits cannot be simulated under noise. Its settings are "
    "yours, and nothing has tested them."
)


class Design(Settings):
    """What the planner decides: one kernel for all horizons, so that each circuit serves them all.

    Attributes:
        model: Its label.
        estimator: As results name it.
        landmarks: None compares each window with all training windows.
        landmark_rows: Which windows they are, once the plan has fixed that.
        loader_gates: None leaves the feature map its own loader.
    """

    model: str
    estimator: str = "pairs"
    tiles: int = 1
    params: dict[str, Any] = Field(default_factory=dict)
    weights: tuple[float, ...] = ()
    landmarks: int | None = None
    landmark_rows: tuple[int, ...] = ()
    loader_gates: int | None = None
    shots: int = 1

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


class JobPlan(Report, Settings):
    """What will run and what it costs, whatever the model.

    Attributes:
        request: A hash of the model, its input and the options that it was made from.
        options: With the model's label in place of the model.
        device: IBM's name for it.
        live: Whether the calibration was the day's own, rather than a snapshot.
        qubits: Those of the best tile. `other_tiles` has the rest.
        circuits: Rows of parameters, each of which runs on all tiles.
        seconds: The estimate. `cap` is the sum of the jobs' time caps, the most that it can cost.
        signal: The share of shots without a fault that the calibration predicts.
        rehearsal: Whether this copy of the plan is for a local simulator, which has this `noise`.
        noise_sources: What that name stood for, since a user's file may change or go.
    """

    request: str
    options: PlanOptions
    device: str
    live: bool
    qubits: tuple[int, ...]
    other_tiles: tuple[tuple[int, ...], ...] = ()
    design: Design
    two_qubit_gates: int
    signal: float
    circuits: int
    chunks: tuple[str, ...]
    seconds: float
    cap: int
    rehearsal: bool = False
    noise: str = "calibrated"
    noise_sources: NoisePreset | None = None

    @property
    def lines(self) -> tuple[tuple[int, ...], ...]:
        return self.qubits, *self.other_tiles

    @property
    def executions(self) -> int:
        return self.circuits * self.design.shots

    @property
    def can_be_rehearsed(self) -> bool:
        from qkforecast.backends.split import MAX_NOISY_QUBITS

        return len(self.qubits) <= MAX_NOISY_QUBITS

    @property
    def label(self) -> str:
        """The back end's name in results."""
        if self.rehearsal:
            return f"simulated:rehearsal-{self.short_device}"
        return f"ibm:{self.device}"

    @property
    def short_device(self) -> str:
        return self.device.removeprefix("ibm_")

    @property
    def title(self) -> str:
        where = f"{self.device}, rehearsed in simulation" if self.rehearsal else self.device
        return f"{self.design.model} on {where}"

    def __str__(self) -> str:
        return repr(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "circuits": self.circuits,
            "executions": self.executions,
            "jobs": len(self.chunks),
            "seconds": self.seconds,
            "cap_seconds": self.cap,
            "max_seconds": self.options.max_seconds,
            "lines": self.lines,
            **self.options.execution,
            **self.design.model_dump(),
            **self.model_dump(include={"device", "qubits", "two_qubit_gates"}),
        }

    def facts(self) -> list[tuple[str, str]]:
        """The plan in words, for a terminal or a page."""
        design, options = self.design, self.options
        source = "the day's calibration" if self.live else "a calibration snapshot"
        gates = " with fractional gates" if split_fractional(options.device)[1] else ""
        qubits = ", ".join(map(str, self.qubits))
        if self.other_tiles:
            qubits = f"{design.tiles} tiles of {len(self.qubits)}, the best on {qubits}"
        extras = [name for name in ("twirling", "decoupling") if getattr(options, name)]
        if options.rep_delay is not None:
            extras.append(f"{options.rep_delay:g} µs apart")
        shots = f"{design.shots:,} each and {self.executions:,} in all"
        return [
            ("Device", f"{self.device}{gates}, planned on {source}"),
            ("Qubits", qubits),
            ("Circuits", f"{self.circuits:,}, with {self.two_qubit_gates} two-qubit gates a tile"),
            ("Shots", ", ".join([shots, *extras])),
            ("Jobs", str(len(self.chunks))),
            (
                "QPU seconds",
                f"about {self.seconds:,.1f}, at most {self.cap:,} "
                f"(budget {options.max_seconds:,g})",
            ),
        ]


class CurvePlan(JobPlan):
    """A plan that measures a QPINN's curve.

    Attributes:
        times, calibration_circuits: Each runs in this many Pauli `frames`.
        expected_mse: Against an ODE solver, in the noisy simulator.
    """

    system: str
    times: int
    calibration_circuits: int
    frames: int
    expected_mse: float

    def to_dict(self) -> dict[str, Any]:
        own = CurvePlan.model_fields.keys() - JobPlan.model_fields.keys()
        return super().to_dict() | self.model_dump(include=own)

    def sections(self) -> list[Section]:
        measured = f"{self.times} times and {self.calibration_circuits} calibration circuits"
        rows = [
            ("Measured", f"{measured}, each in {counted(self.frames, 'frame')}"),
            *self.facts(),
            ("Expected MSE", f"{self.expected_mse:.3g}, simulated with noise"),
        ]
        return [Section("The plan", [Table(["Equation", self.system], rows, 2)])]


class MoreChannels(Settings):
    """A clearly better plan that the budget rules out, with its R² under shot noise alone."""

    channels: int
    cap: int
    r2: float


class KernelPlan(JobPlan):
    """A plan that measures a kernel, and what it should score.

    Attributes:
        expected: Each horizon's R² in the noisy simulator, cross-validated on training windows.
            Empty for circuits that it cannot follow.
        expected_realistic: The same under the noise "realistic", where that was simulated.
        curve: What fewer and more shots would give.
    """

    data: str
    notes: tuple[str, ...]
    channels: tuple[str, ...]
    train: int
    test: int
    window: int
    horizons: tuple[int, ...]
    gap: int
    expected: tuple[float, ...]
    expected_realistic: tuple[float, ...] = ()
    curve: tuple[Spend, ...] = ()
    more_channels: MoreChannels | None = None

    @property
    def expected_r2(self) -> float | None:
        return fmean(self.expected) if self.expected else None

    def sections(self) -> list[Section]:
        facts = Table(["Data", self.data], self.facts(), 2)
        if not self.expected:
            return [Section("The plan", [facts, _NOT_SIMULATED])]
        scores = {"Expected R²": self.expected, "Under realistic noise": self.expected_realistic}
        expected = Table(
            ["", *(f"h = {horizon}" for horizon in self.horizons)],
            [[name, *(f"{r2:.3f}" for r2 in row)] for name, row in scores.items() if row],
            caption="Simulated with noise, and validated on the training windows alone.",
        )
        blocks: list[Block] = [facts, expected]
        if more := self.more_channels:
            blocks.append(
                f"The budget leaves out channels that matter. With {more.channels} channels the "
                f"expected R² is about {more.r2:.2f}; plan again with --max-seconds {more.cap}."
            )
        found = [Section("The plan", blocks)]
        if len(self.curve) > 1:
            found.append(spending_section(self.curve, self.design.shots, self.options.max_seconds))
        return found

    def to_dict(self) -> dict[str, Any]:
        by_horizon = zip(self.horizons, self.expected, strict=False)
        return super().to_dict() | {
            "channels": self.channels,
            "expected_r2": self.expected_r2,
            "expected": [{"horizon": horizon, "r2": r2} for horizon, r2 in by_horizon],
            "realistic_r2": fmean(self.expected_realistic) if self.expected_realistic else None,
            "more_channels": self.more_channels and self.more_channels.model_dump(),
            "curve": [
                point.model_dump(exclude={"deviation"}) | {"r2": fmean(point.r2)}
                for point in self.curve
            ],
        }

    def facts(self) -> list[tuple[str, str]]:
        design, options = self.design, self.options
        settings = {short_name(k): v for k, v in (options.params | design.params).items()}
        trained = settings.pop("weights", None)
        params = [f"{name} {value}" for name, value in settings.items()]
        params += [f"{len(trained)} trained weights"] if isinstance(trained, list) else []
        windows = f"{self.train:,} + {self.test:,} of {self.window} samples"
        if design.landmarks:
            windows += f", {design.landmarks} landmarks"
        return [
            ("Model", ", ".join([design.model, *params])),
            ("Estimator", design.estimator),
            ("Windows", windows),
            ("Channels", ", ".join(self.channels)),
            *super().facts(),
        ]


def read_plan(store: RunStore) -> KernelPlan | CurvePlan:
    if KIND not in store.kinds():
        raise InputError(
            f"{store.folder} holds no plan. Make one with `qkforecast ibm plan --out DIR`."
        )
    stored = store.study(KIND)["plan"]
    return (CurvePlan if "frames" in stored else KernelPlan).checked(stored, store.path)
