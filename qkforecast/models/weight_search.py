"""The weights of a user's circuit: trained by alignment, for as long as validation approves."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.errors import DomainError
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.training import STEPS, WEIGHTS, Alignment
from qkforecast.kernels.tunable import AnyKernel, with_params
from qkforecast.models.kernel_search import Validation, best_params
from qkforecast.parameters import components
from qkforecast.progress import Stage

# Alignment is not the forecast's error, and the last steps can raise that again.
_STOPS = (3, 10, STEPS)


def untrained_parts(kernel: AnyKernel) -> dict[str, QuantumKernel]:
    """The quantum kernels in `kernel` whose weights are open, by their prefix."""
    return {
        prefix: part
        for prefix, part in components(kernel).items()
        if isinstance(part, QuantumKernel) and part.circuit_map and part.circuit_map.is_untrained
    }


def search_weights(
    kernel: AnyKernel,
    inputs: list[Floats],
    candidates: Sequence[dict[str, Any]],
    validation: Validation,
) -> dict[str, list[float]]:
    """Each untrained part's weights, as parameters of `kernel`. All horizons share them.

    Training runs on exact states alone. It starts at the candidate that validates best, and again
    at the best aligned: where no candidate forecasts yet, validation picks the flattest kernel.
    """
    parts, windows = components(kernel).items(), np.stack(inputs, axis=1)
    exact = {f"{at}backend": "exact" for at, part in parts if isinstance(part, QuantumKernel)}
    kernel = with_params(kernel, exact)

    def alignments(params: dict[str, Any]) -> dict[str, Alignment]:
        found = untrained_parts(with_params(kernel, params)).items()
        return {at + WEIGHTS: Alignment(part, windows, validation.targets) for at, part in found}

    def at_start(params: dict[str, Any]) -> float:
        with suppress(DomainError):
            return sum(one.value(one.start) for one in alignments(params).values())
        return -np.inf

    with Stage("Training the circuit's weights", 10, counts=False) as stage:
        with stage.part(1):
            starts = [best_params(kernel, inputs, candidates, validation)]
            if (aligned := max(candidates, key=at_start)) not in starts:
                starts.append(aligned)
        trials = []
        for start in starts:
            with stage.part(7 / len(starts)):
                paths = {name: one.ascent() for name, one in alignments(start).items()}
            stops = ({name: path[:steps][-1] for name, path in paths.items()} for steps in _STOPS)
            trials += [params | weights for weights in stops for params in candidates]
        with stage.part(2):
            best = best_params(kernel, inputs, trials, validation)
    return {name: best[name] for name in paths}
