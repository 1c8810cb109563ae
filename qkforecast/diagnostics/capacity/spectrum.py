"""The frequencies that a circuit's outputs can hold: from its gates, and from an FFT."""

from dataclasses import dataclass
from fractions import Fraction
from math import lcm

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.circuits.template import BASIS, CX, CircuitBatch
from qkforecast.circuits.time_ansatz import with_free_angles
from qkforecast.diagnostics.capacity.subject import Circuit, Subject
from qkforecast.errors import InputError, require_integer
from qkforecast.progress import track
from qkforecast.simulation.derivatives import expectations, jacobian
from qkforecast.simulation.statevector import statevectors

_MOST_HARMONICS = 2048
_ROUNDING = 1e-10
_NO_POWER = 1e-24
# Inertness is tested at these shares of the span, which are special to no encoding.
_PROBES = np.array([0.137, 0.613])


@dataclass(frozen=True)
class EncodingGate:
    """A rotation whose angle depends on the time, after lowering to RX, RY, RZ, CX and CZ.

    Attributes:
        frequency: Cycles per unit of time; None if the angle is no fixed multiple of the time.
        inert: It changes only the global phase, so no measurement can see it.
        seen: It changes an output. One that is neither lies outside their light cone.
    """

    name: str
    qubit: int
    frequency: float | None
    inert: bool
    seen: bool


@dataclass(frozen=True, eq=False)
class Band:
    """What the encoding allows, whatever the weights.

    Attributes:
        f_max: The sum of the frequencies of the gates that are not inert. None if one has none.
        frequencies: Every sum and difference of them from 0 up, if they share a period.
        period: That period.
    """

    gates: tuple[EncodingGate, ...]
    f_max: float | None
    frequencies: Floats | None = None
    period: float | None = None

    @property
    def functions(self) -> int | None:
        """How many sines and cosines, the constant included, each output can be made of."""
        return None if self.frequencies is None else 2 * len(self.frequencies) - 1


def encoding_band(circuit: Circuit) -> Band:
    gates = _encoding_gates(Subject.of(circuit))
    active = [gate.frequency for gate in gates if not gate.inert]
    known = np.array([f for f in active if f])
    if None in active:
        return Band(gates, None)
    if not known.size:
        return Band(gates, 0.0, np.zeros(1))
    ratios = known / known.min()
    common = lcm(*(Fraction(r).limit_denominator(64).denominator for r in ratios))
    steps = ratios * min(common, _MOST_HARMONICS)
    if steps.sum() > _MOST_HARMONICS or np.abs(steps - steps.round()).max() > _ROUNDING:
        return Band(gates, float(known.sum()))
    sums = {0}
    for step in steps.round().astype(int).tolist():
        sums = {total + move for total in sums for move in (-step, 0, step)}
    period = float(common / known.min())
    return Band(gates, float(known.sum()), np.unique(np.abs(list(sums))) / period, period)


def _encoding_gates(subject: Subject) -> tuple[EncodingGate, ...]:
    template = subject.template
    timed = [
        gate
        for gate, angle in enumerate(template.expressions)
        if subject.time in getattr(angle, "parameters", ())
    ]
    if not timed:
        return ()
    # With one parameter for each gate, a gate can be moved while the others keep their angles.
    rotations = np.flatnonzero(template.gates[:, 0] < CX)
    angles = template.gate_angles(subject.batch(range(2), _PROBES * subject.t_max).values)
    free = CircuitBatch(
        with_free_angles(template.num_qubits, template.gates.tolist()), angles[:, rotations]
    )
    columns = np.searchsorted(rotations, timed)
    effects = np.abs(jacobian(free, subject.diagonals)[:, :, columns]).max(axis=(0, 1))
    states = statevectors(free)
    gates = []
    for gate, column, effect in track(list(zip(timed, columns, effects, strict=True))):
        inert = False
        if effect < _ROUNDING:
            moved = CircuitBatch(free.template, free.values + (np.arange(len(rotations)) == column))
            inert = bool(np.abs(np.vecdot(states, statevectors(moved))).min() > 1 - _ROUNDING)
        slope = template.expressions[gate].gradient(subject.time)  # type: ignore[union-attr]
        frequency = None if getattr(slope, "parameters", None) else abs(float(slope)) / (2 * np.pi)
        kind, qubit, _ = template.gates[gate].tolist()
        gates.append(EncodingGate(BASIS[kind], qubit, frequency, inert, bool(effect >= _ROUNDING)))
    return tuple(gates)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The outputs' power at random weights, as a share of the whole.

    Attributes:
        periodic: It was sampled over one whole period. Otherwise it covers [0, t_max] under a
            Hann taper, and leakage hides the edge of the band.
    """

    frequencies: Floats
    power: Floats
    periodic: bool

    def power_above(self, frequency: float) -> float:
        return float(self.power[self.frequencies > frequency * (1 + _ROUNDING)].sum())

    @property
    def f_reached(self) -> float | None:
        """The highest frequency whose power stands above rounding errors."""
        if not self.periodic:
            return None
        return float(self.frequencies[self.power > _NO_POWER].max(initial=0.0))


def spectrum_points(band: Band, t_max: float) -> int:
    """Enough samples of a period, or else of the span, to see beyond the edge of the band."""
    span = band.period or t_max
    cycles = 256 if band.f_max is None else min(band.f_max * span, _MOST_HARMONICS)
    return max(256, 2 ** int(4 * cycles).bit_length())


def measured_spectrum(circuit: Circuit, band: Band | None = None, *, seeds: int = 6) -> Spectrum:
    """The FFT of the outputs. `band` is the circuit's `encoding_band`, if that is at hand."""
    subject = Subject.of(circuit)
    if subject.time is None:
        raise InputError("The circuit has no parameter named t. Name its input with time=.")
    band = band or encoding_band(subject)
    span, points = band.period or subject.t_max, spectrum_points(band, subject.t_max)
    periodic = band.frequencies is not None
    taper = np.ones(points) if periodic else np.hanning(points)
    power = np.zeros(points // 2 + 1)
    for seed in track(range(require_integer("seeds", seeds, 1)), "Spectra"):
        batch = subject.batch([seed], np.arange(points) * span / points)
        outputs = expectations(batch, subject.diagonals)
        power += (np.abs(np.fft.rfft(taper * outputs.T)) ** 2).sum(axis=0)
    share = power / power.sum() if power.sum() > _NO_POWER else np.zeros_like(power)
    return Spectrum(np.fft.rfftfreq(points, span / points), share, periodic)
