"""The sampler call behind a job, what it sends, and its result."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray
from qiskit.transpiler import Target

from qkforecast.arrays import Ints
from qkforecast.backends.counts import count_shots
from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.chunks import Chunk, Circuits, JobOptions


def run_sampler(mode: Any, chunk: Chunk, **settings: object) -> Any:
    """Start a job on `mode`, a back end or a batch. `settings` are further sampler options.

    A template's delays fit the calibration that it was planned on. The service schedules by
    today's, so they are left out.
    """
    from qiskit_ibm_runtime import SamplerV2

    pubs = [(_without_delays(part.template), part.values) for part in chunk.parts]
    sampler = SamplerV2(mode=mode, options=settings | sampler_settings(chunk.options))
    return sampler.run(pubs, shots=chunk.options.executed_shots)


def prepared_item(target: Target, part: Circuits, options: JobOptions) -> Any:
    """What the sampler makes of `part` before it sends it, with delays for a simulator's noise."""
    from qiskit_ibm_runtime.executor_sampler.prepare import prepare
    from qiskit_ibm_runtime.options_models.sampler import SamplerOptions

    is_rewritten = options.twirling or options.decoupling
    pub = _without_delays(part.template) if is_rewritten else part.template, part.values
    settings = SamplerOptions(**sampler_settings(options))
    backend = SimpleNamespace(target=target)  # Decoupling asks for no more of one.
    return prepare([pub], settings, options.executed_shots, backend=backend)[0].items[0]


def sampler_settings(options: JobOptions) -> dict[str, Any]:
    """The job's options, as the client names them."""
    settings: dict[str, Any] = {}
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
    if options.rep_delay is not None:
        settings["execution"] = {"rep_delay": options.rep_delay / 1e6}
    return settings


def acceptable_params(params: dict[str, Any], min_delay: int) -> dict[str, Any]:
    """The parameters of a job that the client has built, as the service is known to take them.

    The client writes the newest QPY that Qiskit has, and its decoupling pads with delays shorter
    than the device's `min_delay`, in ticks. Neither has an option.
    """
    from ibm_quantum_schemas.common import CompressedQpyDataModel

    program, model = params["quantum_program"], CompressedQpyDataModel[QuantumCircuit]
    circuits = model.model_validate(program["circuits"]).to_python()
    trimmed = [_without_delays(circuit, shorter_than=min_delay) for circuit in circuits]
    encoded = model.from_python(trimmed, qpy_version=limits.QPY_VERSION).model_dump(mode="json")
    return {**params, "quantum_program": {**program, "circuits": encoded}}


def _without_delays(circuit: QuantumCircuit, shorter_than: float = np.inf) -> QuantumCircuit:
    bare = circuit.copy_empty_like()
    for step in circuit.data:
        if step.name != "delay" or step.params[0] >= shorter_than:
            bare.append(step, copy=False)
    return bare


def read_counts(result: Any, parts: Sequence[Circuits], options: JobOptions) -> list[Ints]:
    """Each part's counts, or a ValueError if any shot is missing.

    They are (circuits, counts) or (circuits, tiles, counts), in the form of `backends.counts`.
    """
    if result is None or len(result) != len(parts):
        raise ValueError("the result is empty" if not result else "the result lacks circuits")
    counts: list[Ints] = []
    for pub, part in zip(result, parts, strict=True):
        tiles = []
        for register in part.template.cregs:
            if register.name not in pub.data:
                raise ValueError(f"the result lacks the register {register.name}")
            expected = (len(part), options.executed_shots, register.size)
            tiles.append(_counted(pub.data[register.name], expected))
        counts.append(np.stack(tiles, axis=1) if len(tiles) > 1 else tiles[0])
    return counts


def _counted(bits: BitArray, expected: tuple[int, int, int]) -> Ints:
    if (arrived := (bits.size, bits.num_shots, bits.num_bits)) != expected:
        raise ValueError(f"the result has {arrived} circuits, shots and bits, not {expected}")
    return count_shots(bits)
