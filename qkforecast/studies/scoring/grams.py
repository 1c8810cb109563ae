"""A quantum kernel's measured matrices at full precision, taken from a fit."""

import numpy as np

from qkforecast.data.splits import Split
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.models.centres import choose_centres
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.model import Model
from qkforecast.store import Result

# A study's matrices are in memory together while their file is written.
MAX_BYTES = 10**9


def has_grams(model: Model) -> bool:
    estimator = model.estimator
    return isinstance(estimator, KernelForecaster) and isinstance(estimator.kernel, QuantumKernel)


def most_bytes(model: Model, split: Split) -> int:
    """What one fit's matrices take if every horizon has settings of its own and every channel."""
    centres = len(choose_centres(len(split.train), model.estimator.get_params()["landmarks"]))
    matrices = len(split.horizons) * (1 + split.train.inputs.shape[1])
    return 8 * centres * (matrices * centres + len(split.horizons) * len(split.test))


def measured_grams(fitted: KernelForecaster, split: Split) -> Result:
    """The arrays, each once, and under "grams" which horizon and part each stands for."""
    expansion, index = fitted.expansion_, []
    arrays: dict[str, np.ndarray] = {}
    test = expansion.rows(fitted.kernel_inputs(split.test.inputs))

    def add(matrix: np.ndarray, **place: object) -> None:
        same = (name for name, other in arrays.items() if np.array_equal(other, matrix))
        name = next(same, f"gram_{len(arrays)}")
        arrays[name] = matrix
        index.append({**place, "array": name})

    for place, horizon in enumerate(split.horizons):
        add(expansion.gram(place), horizon=horizon, part="train")
        add(test[place], horizon=horizon, part="test")
        channels = np.flatnonzero(fitted.settings_[place]["weights"]).tolist()
        for channel, (gram, _) in zip(channels, expansion.measured(place), strict=True):
            add(gram.matrix, horizon=horizon, part="channel", channel=channel)
        add(fitted.centres_, horizon=horizon, part="windows")
    return Result({"grams": index}, arrays)
