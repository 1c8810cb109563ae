"""A plan's jobs, as IBM's client prepares them, on a local noisy simulator."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from qiskit.transpiler import Target

from qkforecast.arrays import Ints
from qkforecast.backends.ibm.chunks import Chunk
from qkforecast.backends.ibm.journal import Journal
from qkforecast.backends.ibm.local import sample_tile
from qkforecast.backends.ibm.preflight import check_chunks
from qkforecast.backends.noisy import Noisy
from qkforecast.backends.split import MAX_NOISY_QUBITS
from qkforecast.devices.noise import Noise
from qkforecast.devices.noise_sources import read_noise_preset
from qkforecast.devices.targets import target_of
from qkforecast.errors import TooCostlyError
from qkforecast.files import user_path
from qkforecast.hashing import derived_seed
from qkforecast.memory import require_memory
from qkforecast.progress import Stage
from qkforecast.store import RunStore
from qkforecast.studies.hardware.frozen import Frozen, FrozenJobs
from qkforecast.studies.hardware.plan import KIND, JobPlan, read_plan
from qkforecast.studies.hardware.scoring import check_scoring, score_counts
from qkforecast.wording import memory_text

FOLDER = "rehearsal"
# Measured peaks. Scoring copies the counts several times, and more often to compare tiles.
_BYTES_PER_COUNT, _BYTES_PER_TILED_COUNT, _BYTES_PER_ANGLE = 32, 96, 24


def rehearsal_folder(folder: str | Path) -> Path:
    """Simulated counts live apart, so that they can never stand in for measured ones."""
    return user_path(folder) / FOLDER


def rehearse(
    folder: str | Path,
    *,
    mitigation: str | None = None,
    noise: str = "calibrated",
) -> dict[str, Any]:
    """The comparison that `collect` would give, with a simulator in the device's place. It resumes.

    Args:
        folder: The plan's.
        mitigation: In place of the plan's.
        noise: A noise preset or TOML file, for the jobs and for the noisy back end beside them.
    """
    with RunStore(folder, create=False) as store:
        frozen: FrozenJobs = Frozen.load(store)
        chunks = list(map(Journal(store).chunk, frozen.plan.chunks))
    sources = read_noise_preset(noise)
    plan = frozen.plan.model_copy(
        update={"rehearsal": True, "noise": str(noise), "noise_sources": sources}
    )
    _require_room(plan, chunks)
    mitigation = check_scoring(plan, rehearsal_folder(folder), mitigation, None)
    device, target = frozen.device, target_of(frozen.device)
    check_chunks(chunks, plan.device, target, device.rep_delay)
    resolved = Noisy(device, sources, rep_delay=plan.options.rep_delay).resolved_noise

    with RunStore(rehearsal_folder(folder)) as store, store.exclusive():
        replace(frozen, plan=plan).save(store, chunks, afresh=_lacks_idle_noise(store))
        _simulate(plan, chunks, resolved, target, Journal(store))
    return score_counts(rehearsal_folder(folder), mitigation, None).to_dict()


def _require_room(plan: JobPlan, chunks: Sequence[Chunk]) -> None:
    qubits = len(plan.qubits)
    if not plan.can_be_rehearsed:
        raise TooCostlyError(
            f"The plan's circuits have {qubits} qubits; a rehearsal takes at most "
            f"{MAX_NOISY_QUBITS}, and would need {memory_text(8 * 4**qubits)} for each. Rehearse "
            "a narrower version, or submit a small plan first."
        )
    circuits = plan.circuits * len(plan.lines)
    each = _BYTES_PER_TILED_COUNT if plan.other_tiles else _BYTES_PER_COUNT
    angles = sum(part.values.size for chunk in chunks for part in chunk.parts)
    require_memory(
        each * circuits * 2**qubits + _BYTES_PER_ANGLE * angles,
        f"The counts of {circuits:,} circuits of {qubits} qubits, each tile's apart,",
        "Plan with fewer --tiles, --train or --landmarks; scoring a real run takes about as much.",
    )


def _simulate(
    plan: JobPlan, chunks: Sequence[Chunk], noise: Noise, target: Target, journal: Journal
) -> None:
    """Store the counts of each job that lacks them."""
    missing = [chunk for chunk in chunks if chunk.name not in journal.collected()]
    total = len(plan.lines) * sum(len(chunk.keys) for chunk in missing)
    with Stage("Simulating circuits", total) as stage:
        for chunk in missing:
            counts: list[Ints] = []
            for part in chunk.parts:
                tiles = []
                for index, (own, line) in enumerate(zip(part.tiles(), plan.lines, strict=True)):
                    seed, pieces = derived_seed(plan.options.seed, own.values, index), []
                    for piece in sample_tile(own, chunk.options, noise, target, line, seed):
                        pieces.append(piece.astype(np.int32))
                        stage.step = len(piece)
                        stage.advance(len(piece))
                    tiles.append(np.vstack(pieces))
                counts.append(np.stack(tiles, axis=1) if plan.other_tiles else tiles[0])
            journal.save_counts(chunk.name, "simulated", counts, None)


def _lacks_idle_noise(store: RunStore) -> bool:
    """Format 1, which kept no sources, ran twirled circuits without their delays."""
    if KIND not in store.kinds():
        return False
    plan = read_plan(store)
    return not plan.noise_sources and bool(plan.options.twirling) and not plan.options.decoupling
