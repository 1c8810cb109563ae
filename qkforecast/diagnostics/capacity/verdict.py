"""Every diagnostic of one circuit, and what they add up to."""

from dataclasses import asdict, dataclass
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import Parameter

from qkforecast.diagnostics.capacity.gradients import (
    GradientVariance,
    JacobianRank,
    gradient_variance,
    haar_variance,
    jacobian_rank,
)
from qkforecast.diagnostics.capacity.spectrum import (
    Band,
    Spectrum,
    encoding_band,
    measured_spectrum,
    spectrum_points,
)
from qkforecast.diagnostics.capacity.subject import Circuit, Subject
from qkforecast.diagnostics.capacity.target import Target, best_in_band
from qkforecast.errors import InputError, require_integer
from qkforecast.progress import Stage

# A circuit can hold a target if it can leave at most this share of its variance: 1% in amplitude.
UNEXPLAINED = 1e-4
_RANK_TIMES = 50
# In a wider band the bound on ⟨Z⟩ is left out, which can only lower the least error.
_MOST_BOUNDED = 64


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """
    Attributes:
        verdict: "plateau", "capacity" or "optimiser".
        reason: The evidence, in words.
        best_mse: The least error that the band allows, given a target and a band with an edge.
        terms_needed: The cosines that describe the target to 1%, to set against the rank.
    """

    verdict: str
    reason: str
    subject: Subject
    variance: GradientVariance
    jacobian: JacobianRank
    band: Band
    spectrum: Spectrum | None
    best_mse: float | None
    terms_needed: int | None

    def to_dict(self) -> dict[str, Any]:
        spectrum, f_max, functions = self.spectrum, self.band.f_max, self.band.functions
        exact = spectrum if spectrum and spectrum.periodic else None
        return {
            "qubits": self.subject.qubits,
            "weights": self.subject.num_weights,
            "rank": self.jacobian.rank,
            "rank_limit": functions and functions * self.subject.outputs,
            "participation_ratio": self.jacobian.participation_ratio,
            "dead_fraction": self.variance.dead_fraction,
            "live_variance": self.variance.live,
            "pooled_variance": self.variance.pooled,
            "haar_variance": haar_variance(self.subject.qubits),
            "f_max": f_max,
            "f_reached": exact and exact.f_reached,
            "power_above_f_max": exact and exact.power_above(f_max or 0.0),
            "inert_gates": [asdict(gate) for gate in self.band.gates if gate.inert],
            "best_mse": self.best_mse,
            "terms_needed": self.terms_needed,
            "verdict": self.verdict,
            "reason": self.reason,
        }


def diagnose(
    circuit: Circuit,
    target: Target | ArrayLike | None = None,
    *,
    time: str | Parameter | None = None,
    t_max: float = 3.0,
    seeds: int = 100,
    shots: int = 1024,
) -> Diagnosis:
    """What would stop `circuit` from learning `target`.

    Args:
        circuit: A Qiskit circuit, a `TimeAnsatz`, or a `Subject`, which has its own `time` and
            `t_max`. Output i is ⟨Z⟩ on qubit i.
        target: (times, outputs) values at equally spaced times on [0, `t_max`], or a `Target`,
            which has its own `t_max`.
        time: The parameter, or its name, that takes the input. Default: "t", if there is one.
        seeds: Random draws of the weights behind the gradient variance.
        shots: Gradients count as vanished if they are below the noise of this many shots.
    """
    # The variance of a parameter-shift estimate of ∂C/∂θ where ⟨Z⟩ is near zero.
    shot_noise = 1 / (8 * require_integer("shots", shots, 1))
    if target is None:
        subject, goal = Subject.of(circuit, time=time, t_max=t_max), None
    else:
        subject, goal = _matched(circuit, target, time, t_max)
    band = encoding_band(subject)
    # Too few times would cap the rank before the circuit does.
    most = min(band.functions or np.inf, 2 * subject.num_weights / subject.outputs)
    times = max(_RANK_TIMES, ceil(most))
    # Passes through the circuit: a derivative takes two, and two more for each output.
    costs = (
        24 * 4 * require_integer("seeds", seeds, 2),
        6 * times * (2 + 2 * subject.outputs),
        6 * spectrum_points(band, subject.t_max),
    )
    with Stage(total=sum(costs)) as stage:
        with stage.part(costs[0]):
            variance = gradient_variance(subject, seeds=seeds)
        with stage.part(costs[1]):
            jacobian = jacobian_rank(subject, times=times)
        with stage.part(costs[2]):
            spectrum = None if subject.time is None else measured_spectrum(subject, band)

    best_mse = needed = None
    if goal is None:
        shortfall = _saturated(subject, band, jacobian)
    else:
        needed = goal.terms_needed(UNEXPLAINED)
        best_mse, shortfall = _outside_band(goal, band)
        if not shortfall and jacobian.ranks.max() < needed:
            shortfall = (
                f"The weights move the outputs in only {jacobian.ranks.max()} directions, and the "
                f"target takes about {needed} terms to describe to 1%. Add layers."
            )

    size = f"The live gradient variance is {variance.live:.2g}"
    noise = f"the {shot_noise:.2g} that {shots:,} shots add"
    if variance.dead_fraction == 1 and not jacobian.ranks.any():
        verdict, reason = (
            "capacity",
            "No weight reaches an output. Connect them to the read qubits.",
        )
    elif variance.dead_fraction < 1 and variance.live < shot_noise:
        verdict = "plateau"
        reason = f"{size}, below {noise}. Use fewer qubits or layers, or more shots. {shortfall}"
    else:
        verdict = "capacity" if shortfall else "optimiser"
        usable = f"{size}, above {noise}, so this is no plateau."
        if variance.dead_fraction == 1:
            usable = "No weight reaches qubit 0, so its gradients say nothing of a plateau."
        against = (
            "It was set against no target" if goal is None else "The band and the rank suffice"
        )
        rest = f"{against}, so if training fails, look to the optimiser."
        reason = f"{usable} {shortfall or rest}"
    return Diagnosis(
        verdict, reason.strip(), subject, variance, jacobian, band, spectrum, best_mse, needed
    )


def _matched(
    circuit: Circuit, target: Target | ArrayLike, time: str | Parameter | None, t_max: float
) -> tuple[Subject, Target]:
    span = circuit.t_max if isinstance(circuit, Subject) else t_max
    goal = target if isinstance(target, Target) else Target(target, span)  # type: ignore[arg-type]
    outputs = goal.values.shape[1]
    subject = Subject.of(circuit, time=time, t_max=goal.t_max, outputs=outputs)
    if subject.time is None:
        raise InputError(
            "The circuit has no parameter named t, so it cannot follow a target in time. Name "
            "its input with time= (--time)."
        )
    if (outputs, goal.t_max) != (subject.outputs, subject.t_max):
        raise InputError(
            f"The target has {outputs} outputs on [0, {goal.t_max:g}] and the circuit "
            f"{subject.outputs} on [0, {subject.t_max:g}]. Set outputs and t_max in its Subject."
        )
    return subject, goal


def _outside_band(target: Target, band: Band) -> tuple[float | None, str]:
    """The least error that the band allows, and a sentence if that is too much."""
    if band.f_max is None:
        return None, ""
    frequencies = band.frequencies
    if frequencies is None:
        # On this span, so fine a grid can make any function of the band.
        top = min(band.f_max, len(target.values) / target.t_max / 2)
        frequencies = np.linspace(0, top, ceil(4 * top * target.t_max) + 2)
    period = band.period if len(frequencies) <= _MOST_BOUNDED else None
    errors = ((best_in_band(target, frequencies, period=period) - target.values) ** 2).mean(axis=0)
    moving = np.ptp(target.values, axis=0) > 0
    if not (errors > UNEXPLAINED * target.variance)[moving].any():
        return float(errors.mean()), ""
    return float(errors.mean()), (
        f"The encoding reaches only frequencies up to {band.f_max:.3g}, and nothing in that band "
        f"has an MSE below {errors.mean():.3g}. No weights or optimiser can do better; repeat the "
        "encoding."
    )


def _saturated(subject: Subject, band: Band, jacobian: JacobianRank) -> str:
    if not band.gates or not band.functions:
        return ""
    limit = band.functions * subject.outputs
    if jacobian.ranks.max() < limit:
        return ""
    return (
        f"The rank has reached {limit}, all that frequencies up to {band.f_max:.3g} allow, so more "
        "weights add nothing. If the fit is poor, repeat the encoding."
    )
