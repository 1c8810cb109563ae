"""Measuring a curve: first the circuits that must run, then the states from their answers."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.backends.requests import Estimate, Measurements
from qkforecast.circuits.template import CX, CZ, RX, RZ, CircuitBatch, Template
from qkforecast.circuits.time_ansatz import with_free_angles
from qkforecast.errors import InputError, spelling_hint
from qkforecast.hashing import derived_seed
from qkforecast.kernels.mitigation import (
    Measured,
    Mitigation,
    measurement_requests,
    observable_means,
)
from qkforecast.progress import track
from qkforecast.qpinn.curve import Curve
from qkforecast.simulation.derivatives import expectations, z_diagonals

FRAMES = 256
CALIBRATION_CIRCUITS = 30
_CANDIDATES = 4000
_MOST_ANGLES = 50_000_000
_OWN_STEPS = ("twirl", "rescale")


class Corrections(NamedTuple):
    """
    Attributes:
        counts: What corrects each circuit's counts: readout and zne.
        twirl: Share the shots among random Pauli frames, which makes coherent errors plain loss.
        rescale: Undo that loss, with a gain and an offset learned on random circuits.
    """

    counts: Mitigation
    twirl: bool = False
    rescale: bool = False

    @classmethod
    def parse(cls, text: str, preset: str) -> Self:
        """`Mitigation`'s steps and these two, which the preset "device" adds to "default"."""
        words = {word.strip() for word in str(text).lower().split("+")}
        for word in words.difference(_OWN_STEPS):
            if hint := spelling_hint(word, _OWN_STEPS):
                raise InputError(f"Unknown mitigation {word!r}.{hint}")
        if preset == "device" and "default" in words:
            words.update(_OWN_STEPS)
        counts = Mitigation.parse("+".join(sorted(words.difference(_OWN_STEPS))) or "none")
        return cls(counts, "twirl" in words, "rescale" in words)


@dataclass(frozen=True, eq=False)
class Decoder:
    """All that turns the answers into states. It is arrays alone, so a run folder can keep it.

    Attributes:
        centre, scale: (times, variables) output ranges.
        signs: (circuits, frames, variables): what each frame has made of each ⟨Z⟩. The circuits
            are those of the times, and then those of the calibration.
        known: (calibration circuits, variables) exact values of ⟨Z⟩.
    """

    centre: Floats
    scale: Floats
    signs: Floats
    known: Floats

    def assemble(
        self, backend: Backend, estimates: Sequence[Estimate], corrections: Corrections
    ) -> Measured:
        """The states, with errors that cover the shots, the frames and the calibration."""
        _, frames, variables = self.signs.shape
        diagonals = z_diagonals(estimates[0].value.shape[-1].bit_length() - 1, variables)
        rows = observable_means(backend, estimates, diagonals, corrections.counts)
        each = self.signs * rows.value.reshape(self.signs.shape)
        mean = each.mean(axis=1)
        variance = each.var(axis=1, ddof=1) / frames if frames > 1 else rows.stderr**2
        if corrections.rescale and len(self.known):
            mean, variance = _rescaled(mean, variance, self.known)
        mean, variance = mean[: len(self.centre)], variance[: len(self.centre)]
        return Measured(self.centre + self.scale * mean, self.scale * np.sqrt(variance))


class Experiment:
    """The measurement of a curve at some times on one back end.

    Args:
        backend: Its `shots` are those of one time, and of one calibration circuit.
        seed: Draws the frames and the calibration circuits.
        frames: How many Pauli frames share those shots.

    Attributes:
        backend: The back end with the shots of one frame. It answers the `requests`.
    """

    def __init__(
        self,
        curve: Curve,
        times: Floats,
        backend: Backend,
        corrections: Corrections,
        seed: int,
        frames: int = FRAMES,
    ) -> None:
        batch, variables = curve.batch(times), len(curve.diagonals)
        twirl, rescale = (backend.has_device and step for step in corrections[1:])
        frames = min(frames, backend.shots or frames) if twirl else 1
        known: Floats = np.empty((0, variables))
        signs: Floats = np.ones((len(times), 1, variables))
        if twirl or rescale:
            template = _freed(batch.template, twirl)
            _require_size(len(times), frames, template)
            angles = batch.gate_angles()[:, batch.template.gates[:, 0] < CX]
            generator = np.random.default_rng(derived_seed(seed, "measuring"))
            if rescale:
                probes, known = _calibration(
                    _freed(batch.template, False), curve.diagonals, generator
                )
                angles = np.vstack([angles, probes])
            signs = np.ones((len(angles), 1, variables))
            if twirl:
                angles = np.repeat(angles, frames, axis=0)
                # The opening's RZ is only a phase, but it scatters the error of its flip.
                opening = np.zeros((len(angles), len(template.parameters) - angles.shape[1]))
                opening[:, 1::2] = generator.uniform(0, 2 * np.pi, opening[:, 1::2].shape)
                angles, flipped = twirled(template, np.hstack([opening, angles]), generator)
                signs = np.where(flipped[:, :variables], -1.0, 1.0).reshape(-1, frames, variables)
            batch = CircuitBatch(template, angles)
        self.backend, self._corrections = copy(backend), corrections
        if backend.shots is not None:
            self.backend.shots = backend.shots // frames
        self.requests: list[Measurements] = measurement_requests(backend, batch, corrections.counts)
        self.decoder = Decoder(*curve.output_range(times), signs, known)

    def assemble(self, estimates: Sequence[Estimate]) -> Measured:
        return self.decoder.assemble(self.backend, estimates, self._corrections)

    def run(self) -> Measured:
        estimates = []
        for request in track(self.requests, "Measuring", [1] * len(self.requests)):
            estimates.append(self.backend.answer(request))
        return self.assemble(estimates)


def twirled(
    template: Template, angles: Floats, generator: np.random.Generator
) -> tuple[Floats, np.ndarray]:
    """Other (rows, rotations) angles for the same circuits, and the bits that each row then flips.

    Adding π to a rotation multiplies it by its own Pauli. That frame passes through a later
    rotation by negating its angle or not, and through CX and CZ as another frame.
    """
    x, z = np.zeros((2, template.num_qubits, len(angles)), dtype=bool)
    turned, column = np.empty_like(angles), 0
    for kind, qubit, other in template.gates.tolist():
        if kind == CX:
            x[other] ^= x[qubit]
            z[qubit] ^= z[other]
        elif kind == CZ:
            z[qubit] ^= x[other]
            z[other] ^= x[qubit]
        else:
            has_x, has_z = kind != RZ, kind != RX
            anticommutes = (z[qubit] & has_x) ^ (x[qubit] & has_z)
            added = generator.integers(2, size=len(angles), dtype=bool)
            turned[:, column] = np.where(anticommutes, -1, 1) * angles[:, column] + np.pi * added
            x[qubit] ^= added & has_x
            z[qubit] ^= added & has_z
            column += 1
    return turned, x.T


@lru_cache(maxsize=8)
def _freed(template: Template, with_opening: bool) -> Template:
    """The same gates, with a parameter for each rotation.

    Args:
        with_opening: Start with gates that do nothing at angle 0, and let a frame flip |0> to |1>.
            Otherwise the first pulses would always meet the same state, and keep their error. A CZ
            stops a compiler from merging the flip into them.
    """
    gates = template.gates.tolist()
    if with_opening:
        joined: set[int] = set()
        pairs = []
        for kind, first, second in gates:
            if kind >= CX and not joined.issuperset((first, second)):
                joined.update((first, second))
                pairs.append([CZ, first, second])
        gates = [[kind, q, q] for q in sorted(joined) for kind in (RX, RZ)] + pairs + gates
    return with_free_angles(template.num_qubits, gates)


def _calibration(
    template: Template, diagonals: Floats, generator: np.random.Generator
) -> tuple[Floats, Floats]:
    """Random angles with their exact ⟨Z⟩: for each output in turn the largest and least left."""
    angles = generator.uniform(0, 2 * np.pi, (_CANDIDATES, len(template.parameters)))
    values = expectations(CircuitBatch(template, angles), diagonals)
    ranked = np.argsort(np.hstack([values, -values]), axis=0).ravel()
    chosen = list(dict.fromkeys(ranked.tolist()))[:CALIBRATION_CIRCUITS]
    return angles[chosen], values[chosen]


def _rescaled(mean: Floats, variance: Floats, known: Floats) -> tuple[Floats, Floats]:
    """Invert each qubit's line through the last rows, whose exact values are `known`."""
    count = len(known)
    (own, probed), (own_variance, probed_variance) = (
        np.split(x, [-count]) for x in (mean, variance)
    )
    centred = known - known.mean(axis=0)
    spread = (centred**2).sum(axis=0)
    gain = (centred * probed).sum(axis=0) / spread
    scatter = ((probed - probed.mean(axis=0) - gain * centred) ** 2).sum(axis=0) / (count - 2)
    # What the calibration's own shots do not explain, circuits differ by, and so will these.
    unlike = np.maximum(scatter - probed_variance.mean(axis=0), 0.0)
    offset = (own - probed.mean(axis=0)) / gain
    line = scatter * (1 / count + offset**2 / spread)
    return known.mean(axis=0) + offset, (own_variance + unlike + line) / gain**2


def _require_size(times: int, frames: int, template: Template) -> None:
    most = _MOST_ANGLES // (frames * len(template.parameters))
    if times > most:
        raise InputError(
            f"There are {times:,} times, and each takes {frames} circuits; the limit for this "
            f"circuit is {most:,}. Measure fewer at once."
        )
