"""The sampler call behind a job, and reading its result. Rehearsals make the same calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qkforecast.arrays import Ints
from qkforecast.backends.ibm.chunks import Circuits, JobOptions


def run_sampler(
    mode: Any,
    parts: Sequence[Circuits],
    options: JobOptions,
    *,
    keep_delays: bool = False,
    **settings: Any,
) -> Any:
    """Start a job on `mode`, a back end or a batch. `settings` are further sampler options.

    A template's delays fit the calibration that it was planned on. The service schedules by
    today's, so they are left out; only a simulator needs them, for its idle noise.
    """
    from qiskit_ibm_runtime import SamplerV2

    if options.twirling:
        settings["twirling"] = {
            "enable_gates": True,
            "enable_measure": True,
            "num_randomizations": options.randomizations,
        }
    if options.decoupling:
        settings["dynamical_decoupling"] = {
            "enable": True,
            "sequence_type": "XpXm",
            "skip_reset_qubits": True,
        }
    keep_delays &= not (options.twirling or options.decoupling)
    pubs = [(p.template if keep_delays else _without_delays(p.template), p.values) for p in parts]
    return SamplerV2(mode=mode, options=settings).run(pubs, shots=options.executed_shots)


def _without_delays(circuit: QuantumCircuit) -> QuantumCircuit:
    bare = circuit.copy_empty_like()
    for step in circuit.data:
        if step.name != "delay":
            bare.append(step, copy=False)
    return bare


def read_counts(result: Any, parts: Sequence[Circuits], options: JobOptions) -> list[Ints]:
    """(circuits, 2**bits) counts for each part, or a ValueError if any shot is missing."""
    if result is None or len(result) != len(parts):
        raise ValueError("the result is empty" if not result else "the result lacks circuits")
    counts: list[Ints] = []
    for pub, part in zip(result, parts, strict=True):
        bits = pub.join_data()
        expected = (len(part), options.executed_shots, part.template.num_clbits)
        if (arrived := (bits.size, bits.num_shots, bits.num_bits)) != expected:
            raise ValueError(f"the result has {arrived} circuits, shots and bits, not {expected}")
        outcomes = np.zeros(expected[:2], dtype=np.int64)
        for byte in np.moveaxis(bits.array.reshape(*expected[:2], -1), -1, 0):
            outcomes = outcomes << 8 | byte
        size = 2**bits.num_bits
        outcomes += size * np.arange(len(part))[:, np.newaxis]
        counts.append(np.bincount(outcomes.ravel(), minlength=size * len(part)).reshape(-1, size))
    return counts
