"""The strengths of a preset's sources, fitted to a run's counts by maximum likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import sqrt
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import kl_div

from qkforecast.arrays import Floats
from qkforecast.backends.ibm.journal import Journal
from qkforecast.backends.marginals import marginal_probabilities
from qkforecast.backends.requests import Overlaps, Request
from qkforecast.backends.split import measurement_probabilities, overlap_probabilities
from qkforecast.backends.tile_counts import decode
from qkforecast.devices.calibration import Device
from qkforecast.devices.noise import Execution
from qkforecast.devices.noise_preset import PresetNoise
from qkforecast.devices.noise_sources import NoisePreset, read_noise_preset
from qkforecast.errors import InputError
from qkforecast.files import Output, user_path
from qkforecast.models.folds import spaced_rows
from qkforecast.progress import Stage, track
from qkforecast.store import RunStore
from qkforecast.studies.hardware.fitted_noise import FittedNoise
from qkforecast.studies.hardware.frozen import Frozen
from qkforecast.studies.hardware.replay import Replay
from qkforecast.studies.hardware.scoring import replay_of

DEFAULT_BASE = "realistic+overrotation"
# The others are random draws, which no run will share, or else act only through these.
_FITTED = ("depolarising", "relaxation", "readout", "overrotation", "crosstalk", "coupling")
# Half of them are held out. More would add time, and little else: the model's own error is larger.
_MOST_WINDOWS, _MOST_TILES = 48, 8
_FEWEST_WINDOWS = 4
_FEWEST_TILES_TO_COMPARE = 4
# A source that the counts do not show stays near its start, with about this uncertainty.
_PRIOR_SPREAD = 10.0
_MOST_STEPS = 12
# No outcome is impossible on a device, whatever a model says.
_LEAST_CHANCE = 1e-9


class _Sample(NamedTuple):
    """Some circuits on one tile, and the (circuits, outcomes) frequencies of their shots."""

    tile: int
    device: Device
    request: Request
    frequencies: Floats
    shots: int

    def chances(self, preset: NoisePreset, execution: Execution) -> Floats:
        noise, request = PresetNoise(self.device, preset, execution), self.request
        if isinstance(request, Overlaps):
            return _by_circuit(request, overlap_probabilities(noise, request))
        simulate = marginal_probabilities if request.marginals else measurement_probabilities
        return _by_circuit(request, simulate(noise, request))


def fit_noise(
    folder: str | Path,
    *,
    noise: str = DEFAULT_BASE,
    preset: str | Path | None = None,
) -> FittedNoise:
    """Fit the strength of each source to a collected run or a rehearsal, and write a preset.

    Args:
        folder: The run's, or its `rehearsal` folder.
        noise: The preset whose sources are fitted. Its drift is left out.
        preset: The TOML file to write. By default, `fitted.toml` in the folder.
    """
    base = read_noise_preset(noise).model_copy(update={"drift": None})
    names = [name for name, source in base.sources().items() if name in _FITTED and source.strength]
    if not names:
        raise InputError(
            f"The noise {noise!r} has nothing to fit. Add one of {', '.join(_FITTED)}."
        )
    output = Output(user_path(folder) / "fitted.toml" if preset is None else preset)
    if output.path.suffix.lower() != ".toml":
        raise InputError(f"A preset is known by its ending, so give {output.path} that of .toml.")
    frozen, replay = _collected(folder)
    output.check()
    execution = frozen.simulator("calibrated").resolved_noise.execution
    fitted, held_out = (list(_samples(frozen, replay, half)) for half in (0, 1))
    # The first simulation also fits loaders and compiles, so it says little about the others.
    for one in track(fitted, "Compiling the circuits"):
        one.chances(base, execution)
    # A step takes a simulation for each source and one more, and most fits take five steps.
    stage = Stage("Fitting the noise", 5 * (len(names) + 1), counts=False)

    def residuals(strengths: Floats) -> Floats:
        tried = _with_strengths(base, names, strengths)
        found = [_deviances(one, one.chances(tried, execution)) for one in track(fitted)]
        stage.reach(stage.done + 1, max(stage.total or 0, stage.done + 2))
        return np.concatenate([*found, (strengths - 1) / _PRIOR_SPREAD])

    # A gate may also turn too little.
    lowest = [-np.inf if name == "overrotation" else 0.0 for name in names]
    with stage:
        start, bounds = np.ones(len(names)), (lowest, np.inf)
        fit = least_squares(residuals, start, bounds=bounds, xtol=2e-3, max_nfev=_MOST_STEPS)
    tiles = np.concatenate([np.full(one.frequencies.size, one.tile) for one in fitted])
    covariance, errors = _uncertainty(fit.jac, fit.fun, tiles)
    best = _with_strengths(base, names, fit.x)
    spreads = np.sqrt(np.diagonal(covariance))
    result = FittedNoise(
        run=frozen.plan.title,
        base=str(noise),
        preset=best,
        strengths=dict(zip(names, fit.x.tolist(), strict=True)),
        errors=dict(zip(names, errors.tolist(), strict=True)),
        correlations=covariance / np.outer(spreads, spreads),
        converged=bool(fit.success),
        circuits=tuple(sum(len(one.frequencies) for one in half) for half in (fitted, held_out)),
        tiles=len(set(tiles.tolist())),
        held_out={
            "calibrated": _excess(held_out, read_noise_preset("calibrated"), execution),
            "fitted": _excess(held_out, best, execution),
        },
        shot_noise=float(np.sqrt(_shot_variances(held_out).mean())),
        path=output.path,
    )
    output.write(result.toml().encode())
    return result


def _collected(folder: str | Path) -> tuple[Frozen, Replay]:
    with RunStore(folder, create=False) as store:
        frozen, journal = Frozen.load(store), Journal(store)
        if not isinstance(frozen, Frozen):
            raise InputError(
                f"{folder} measures a QPINN, and noise is fitted to a kernel's circuits. Give the "
                "folder of a kernel's plan."
            )
        if set(frozen.plan.chunks) - journal.collected().keys():
            raise InputError(
                f"{folder} lacks some of its counts. Run `qkforecast ibm collect` first, or give "
                "the folder 'rehearsal' in it."
            )
        if (windows := frozen.plan.design.landmarks or frozen.plan.train) < _FEWEST_WINDOWS:
            raise InputError(
                f"The run compares only {windows} windows, and a fit with a check needs "
                f"{_FEWEST_WINDOWS}. Plan a run with more."
            )
        return frozen, replay_of(frozen, journal)[0]


def _samples(frozen: Frozen, replay: Replay, half: int) -> Iterator[_Sample]:
    """The circuits of every other training window, on tiles from the best to the worst."""
    lines = frozen.plan.lines
    kept = np.arange(len(lines)) if replay.kept is None else np.flatnonzero(replay.kept)
    first, *others = frozen.requests(replay)
    amplified = (one for one in others if one.folds > 1 and one.batch.digest == first.batch.digest)
    for whole in {one.folds: one for one in reversed([first, *amplified])}.values():
        request = _half(whole, half)
        counts = replay.tile_counts(request).counts
        for tile in kept[spaced_rows(len(kept), _MOST_TILES)].tolist():
            if isinstance(request, Overlaps) or not request.bases:
                own, estimate = request, decode(request, counts[:, tile])
                values = estimate.value
            else:
                own = replace(request, bases=request.bases[tile :: len(lines)])
                estimate = decode(request, counts)
                values = estimate.value[:, tile :: len(lines)]
            device = frozen.device.pin(lines[tile])
            yield _Sample(tile, device, own, _by_circuit(own, values), estimate.shots or 0)


def _half(request: Request, half: int) -> Request:
    def rows(size: int) -> np.ndarray:
        return spaced_rows(size, _MOST_WINDOWS)[half::2]

    batch = request.batch[rows(len(request.batch))]
    if not isinstance(request, Overlaps):
        return replace(request, batch=batch)
    right = None if request.right is None else request.right[rows(len(request.right))]
    # The strings with a single one tell readout errors from those of gates.
    outcomes = (0, *(1 << bit for bit in range(batch.num_qubits)))
    return replace(request, left=batch, right=right, outcomes=outcomes)


def _by_circuit(request: Request, answer: Floats) -> Floats:
    """(circuits, outcomes) shares that sum to 1 in each row."""
    if not isinstance(request, Overlaps):
        return answer.reshape(-1, answer.shape[-1])
    counted = answer[:, *request.pairs()].T
    return np.column_stack([counted, np.maximum(1 - counted.sum(axis=1), 0.0)])


def _with_strengths(base: NoisePreset, names: Sequence[str], strengths: Floats) -> NoisePreset:
    for name, strength in zip(names, strengths.tolist(), strict=True):
        base = base.scaled(abs(strength), name)
        if strength < 0 and (source := base.overrotation):
            turned = source.model_copy(update={"fraction": -source.fraction})
            base = base.model_copy(update={"overrotation": turned})
    return base


def _deviances(sample: _Sample, chances: Floats) -> Floats:
    """Residuals whose squares sum to twice the log-likelihood that the chances lose."""
    gaps = np.maximum(kl_div(sample.frequencies, np.maximum(chances, _LEAST_CHANCE)), 0.0)
    return (np.sign(chances - sample.frequencies) * np.sqrt(2 * sample.shots * gaps)).ravel()


def _uncertainty(slopes: Floats, residuals: Floats, tiles: np.ndarray) -> tuple[Floats, Floats]:
    """The covariance from shot noise, and standard errors that also allow for a wrong model.

    They grow with the misfit, and are at least what leaving out one tile at a time would show.
    """
    information = slopes.T @ slopes
    covariance = np.linalg.inv(information)
    slopes, residuals = slopes[: len(tiles)], residuals[: len(tiles)]
    variances = np.diagonal(covariance) * max(1.0, float(np.mean(residuals**2)))
    if len(groups := np.unique(tiles)) >= _FEWEST_TILES_TO_COMPARE:
        own = ((slopes[tiles == tile], residuals[tiles == tile]) for tile in groups)
        moves = [np.linalg.solve(information - j.T @ j, j.T @ r) for j, r in own]
        variances = np.maximum(variances, (len(groups) - 1) * np.var(moves, axis=0))
    return covariance, np.sqrt(variances)


def _shot_variances(samples: Sequence[_Sample]) -> Floats:
    each = (one.frequencies * (1 - one.frequencies) / max(one.shots - 1, 1) for one in samples)
    return np.concatenate([variances.ravel() for variances in each])


def _excess(samples: Sequence[_Sample], preset: NoisePreset, execution: Execution) -> float:
    """The root mean square error of the predicted frequencies, with shot noise taken out."""
    gaps = []
    for one in track(samples, "Checking on other circuits"):
        gaps.append((one.chances(preset, execution) - one.frequencies).ravel())
    squares = np.concatenate(gaps) ** 2 - _shot_variances(samples)
    return sqrt(max(float(squares.mean()), 0.0))
