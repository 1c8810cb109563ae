"""The measured forecast beside the simulated and classical ones, from the disk alone."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from qkforecast.backends.ibm.calibration import readout_during
from qkforecast.backends.ibm.journal import Journal
from qkforecast.backends.tile_counts import compare_tiles
from qkforecast.devices.noise import as_measured
from qkforecast.devices.noise_sources import read_noise_preset
from qkforecast.earlier import succeed
from qkforecast.errors import InputError, TooCostlyError
from qkforecast.files import user_path
from qkforecast.kernels.mitigation import Mitigation
from qkforecast.models.catalog import find_model
from qkforecast.models.model import Model
from qkforecast.progress import Stage
from qkforecast.store import RunStore
from qkforecast.studies.hardware.bill import job_calibrations
from qkforecast.studies.hardware.curve_results import CurveResults, measured_on
from qkforecast.studies.hardware.frozen import Frozen, FrozenCurve, FrozenJobs, planned_corrections
from qkforecast.studies.hardware.plan import KIND, CurvePlan, JobPlan
from qkforecast.studies.hardware.replay import Replay
from qkforecast.studies.hardware.results import HardwareResults
from qkforecast.studies.scoring import grams
from qkforecast.studies.scoring.backends import EXACT, NamedBackend
from qkforecast.studies.scoring.layout import Layout
from qkforecast.studies.scoring.planner import Planner
from qkforecast.studies.scoring.spec import CompareSpec
from qkforecast.studies.study import Study

BASELINES = ("rbf", "matern", "recency")


def check_scoring(
    plan: JobPlan, folder: str | Path, mitigation: str | None, noise: str | None
) -> str:
    """The mitigation to score with, once it is known that the results can be had and written."""
    mitigation = mitigation or plan.options.mitigation
    if isinstance(plan, CurvePlan):
        asked, own = map(planned_corrections, (mitigation, plan.options.mitigation))
        if (asked.rescale and not own.rescale) or asked.twirl != own.twirl:
            raise InputError(
                f"The mitigation {mitigation!r} needs other circuits than this plan's, which are "
                f"those of {plan.options.mitigation!r}. Keep its twirl, and add no rescale."
            )
        wanted, planned = asked.counts, own.counts
    else:
        wanted, planned = map(Mitigation.parse, (mitigation, plan.options.mitigation))
    ran = planned.curve.factors if planned.zne else (1,)
    if wanted.zne and (missing := sorted(set(wanted.curve.factors).difference(ran))):
        raise InputError(
            f"The mitigation {mitigation!r} needs circuits with {missing[0]} copies of each gate, "
            "which this plan did not run. Leave zne out, or plan a new run with --mitigation "
            f"default+{wanted.curve}."
        )
    if noise:
        read_noise_preset(noise)
    HardwareResults.csv_files(user_path(folder)).check()
    return mitigation


def score_counts(
    folder: str | Path, mitigation: str, noise: str | None
) -> HardwareResults | CurveResults:
    """Score the folder's counts beside a simulation under `noise`, and keep the results there."""
    with RunStore(folder, create=False) as store, Stage("Reading the counts"):
        frozen = Frozen.load(store)
        replay, tiles = replay_of(frozen, Journal(store))
        if isinstance(frozen, FrozenCurve):
            return _score_curve(frozen, store, replay, tiles, mitigation, noise)
        measured = [NamedBackend.of(frozen.plan.label, replay)]
        study = plan_scoring(frozen, mitigation, noise, measured, tiles)
        if "cells" not in store.study(KIND) and "outcome" not in store.study(KIND):
            store.save_study(KIND, study.about)  # A bare plan is no earlier study.
    return study.complete(folder, jobs=1)


def _score_curve(
    frozen: FrozenCurve,
    store: RunStore,
    replay: Replay,
    tiles: Sequence[Mapping[str, object]],
    mitigation: str,
    noise: str | None,
) -> CurveResults:
    plan = frozen.plan
    about = {
        **frozen.description,
        "mitigation": mitigation,
        "tiles": list(tiles),
        "measured": measured_on(frozen, plan.label, replay, mitigation),
        "simulation": measured_on(
            frozen, f"noisy:{plan.short_device}", frozen.simulator(noise), mitigation
        ),
    }
    if "measured" in store.study(KIND):
        succeed(store, KIND, about)
    else:
        store.save_study(KIND, about)  # A bare plan is no earlier study.
    results = CurveResults(about, store)
    results.write_tables()
    return results


def replay_of(frozen: FrozenJobs, journal: Journal) -> tuple[Replay, list[dict[str, object]]]:
    """The stored counts without any tile that has gone bad, and how each agrees with the rest."""
    plan, device = frozen.plan, frozen.device
    if plan.rehearsal:
        noisy = frozen.simulator()
        during = [noisy.qubit_readout_errors(device, line) for line in plan.lines]
    else:
        calibrations = job_calibrations(journal, plan)
        during = [readout_during(calibrations, device, line) for line in plan.lines]
    readout = np.array([as_measured(errors, bool(plan.options.twirling)) for errors in during])
    replay = Replay(device, plan.lines, frozen.index, journal.counts(frozen.keys), readout)
    return replay, leave_out_bad_tiles(frozen, replay)


def leave_out_bad_tiles(frozen: FrozenJobs, replay: Replay) -> list[dict[str, object]]:
    """Set the tiles that `replay` keeps, judged on all the plan's circuits, and describe each."""
    plan = frozen.plan
    if not plan.other_tiles:
        return []
    scores, replay.kept = compare_tiles(list(map(replay.tile_counts, frozen.requests(replay))))
    return [
        {"qubits": list(line), "agreement": None if np.isnan(score) else score, "kept": kept}
        for line, score, kept in zip(plan.lines, scores.tolist(), replay.kept.tolist(), strict=True)
    ]


def _simulators(frozen: Frozen, noise: str | None) -> list[NamedBackend]:
    """The noisy and the exact one, as far as they can follow the plan's circuits."""
    plan, found = frozen.plan, []
    if plan.expected:
        found.append(NamedBackend.of(f"noisy:{plan.short_device}", frozen.simulator(noise)))
    with suppress(TooCostlyError):
        for request in frozen.requests(EXACT.backend):
            EXACT.backend.check(request)
        found.append(EXACT)
    return found


def plan_scoring(
    frozen: Frozen,
    mitigation: str,
    noise: str | None = None,
    measured: Sequence[NamedBackend] = (),
    tiles: Sequence[Mapping[str, object]] = (),
) -> Study[HardwareResults]:
    """The plan's kernel on what was `measured` and in simulation, and the classical models.

    The quantum kernel keeps the plan's settings everywhere, so that only the back end differs.
    The classical models are tuned freely, with every channel and for each horizon.
    """
    plan, layout = frozen.plan, Layout()
    simulated = _simulators(frozen, noise)
    label = plan.design.model
    if label in BASELINES:
        label += " (quantum)"
    model, backends = Model(label, frozen.forecaster(mitigation)), [*measured, *simulated]
    # Counts that were paid for must be scored, even where their matrices are past the limit.
    fits = len(backends) * grams.most_bytes(model, frozen.split) <= grams.MAX_BYTES
    spec = CompareSpec(seeds=1, seed=plan.options.seed, keep_grams=bool(measured) and fits)
    if not fits:
        layout.note("The Gram matrices are too large to keep.")
    planner = Planner(layout, frozen.split, with_exact=any(one is EXACT for one in simulated))
    planner.add(model, spec, backends)
    for name in BASELINES:
        planner.add(find_model(name).model(), spec, [])
    about = {
        **frozen.description,
        "settings": plan.options.model_dump(mode="json")
        | {"mitigation": mitigation, "noise": noise or plan.noise, "keep_grams": spec.keep_grams},
        "seeds": [spec.seed],
        "tiles": list(tiles),
        "grid": {},
        **planner.facts(),
        **layout.description(),
    }
    return Study(HardwareResults, about, list(layout.tasks.values()))
