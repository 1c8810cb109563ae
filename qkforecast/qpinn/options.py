"""The options of `qpinn train` and `qpinn diagnose`. None leaves `QPINN` its own choice."""

from typing import Annotated

from pydantic import Field

from qkforecast.backends.options import MAX_SHOTS
from qkforecast.settings import Number, Settings, Shown, Whole


class ProblemSpec(Settings):
    """The equation and its span."""

    system: Annotated[str, Shown("NAME|FILE.py:NAME")] = "lorenz63"
    """lorenz63, lorenz96 or rossler."""
    initial_state: Annotated[tuple[float, ...] | None, Shown("1,1,1")] = None
    """The state at time 0. By default, the system's own."""
    t_max: Number = 3.0
    """The end of the time span."""


class EquationSpec(ProblemSpec):
    """The same with parameters to fit."""

    unknown: dict[str, Number] | None = None
    """A parameter of the system to fit, with a first guess, as rho=20."""
    observations: Annotated[str | None, Shown("FILE")] = None
    """A table to fit it to: the time, and a column for each observed variable."""


class CircuitSpec(Settings):
    encoding: Annotated[str | None, Shown("HOW")] = None
    """The time encoding: once, or repeated before every layer."""
    qubits: Whole | None = None
    """How many qubits. By default, 4, or one for each variable."""


class MethodSpec(CircuitSpec):
    """What a preset decides, unless it is set here."""

    layers: Whole | None = None
    """Layers of the circuit. By default, 24, or 6 for a device, or the paper's 3."""
    ansatz: Annotated[str | None, Shown("FILE")] = None
    """Your own circuit, with a parameter t: a .qpy or .qasm file, or FILE.py:NAME."""
    trainable_frequencies: Annotated[
        bool | None, Shown(name="trainable-frequencies/--fixed-frequencies")
    ] = None
    """Train the encoding too."""
    optimizer: Annotated[str | None, Shown("NAME")] = None
    """levenberg-marquardt, adam, finite-difference, parameter-shift, layer-wise or spsa."""
    steps: Whole | None = None
    """Steps of the optimiser, after any stages."""
    points: Whole | None = None
    """Collocation points."""
    stages: Whole | None = None
    """Grow the span in stages; 0 for none."""
    max_pieces: Whole | None = None
    """Cut the span into at most so many pieces."""


class TrainSpec(EquationSpec, MethodSpec):
    preset: Annotated[str, Shown("NAME")] = "default"
    """default, device for shallow circuits that survive noise, or paper."""
    tolerance: Number | None = None
    """The largest error of a solution, as a share of half the range. By default, 0.001, or
    0.03 for a device."""
    backend: Annotated[str, Shown("NAME")] = "exact"
    """Measure the result here, as noisy:kingston. The paper's optimisers train here."""
    shots: Annotated[Whole, Field(ge=1, le=MAX_SHOTS)] = 1024
    """Shots for each time."""
    mitigation: Annotated[str, Shown("STEPS")] = "default"
    """default, none, or steps joined by +, from readout, zne, twirl and rescale."""
    times: Annotated[Whole, Field(ge=2, le=10_000)] = 31
    """Time points to measure on the back end."""
    max_seconds: Number | None = None
    """QPU time that ibm:DEVICE may spend."""
    seed: Annotated[Whole, Field(ge=0)] = 0
    """The seed of the first weights."""


class DiagnoseSpec(ProblemSpec, CircuitSpec):
    layers: Annotated[tuple[int, ...], Shown("1,3")] = (1, 3, 5)
    """The depths to examine."""
    widths: Annotated[tuple[int, ...] | None, Shown("2,4,6")] = None
    """Also find the variance at these qubit counts."""
    circuit: Annotated[str | None, Shown("FILE")] = None
    """Examine the circuit in this .qpy or .qasm file."""
    time: Annotated[str | None, Shown("NAME")] = None
    """That circuit's input parameter. By default, t."""
    seeds: Whole = 100
    """Random draws behind the gradient variance."""
