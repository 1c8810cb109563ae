"""The library's functions at their usual size and at about ten times that, already compiled."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from sklearn.gaussian_process.kernels import RBF

from benchmarks.harness import cpu_seconds, peak_bytes
from qkforecast import (
    QPINN,
    AeRot,
    AutoForecaster,
    DataSpec,
    FidelityKernel,
    JointAeRot,
    KernelForecaster,
    inspect_circuit,
    make_split,
)

HEADER = ("Work", "N", "Larger N", "CPU seconds", "Larger", "MB", "Larger")
Work = Callable[[], object]
_seeds = count(7000)


def walks(*shape: int) -> np.ndarray:
    """New random walks at each call, so that no cache helps."""
    return np.random.default_rng(next(_seeds)).normal(size=shape).cumsum(axis=-1) / 4


def gram(backend: str, windows: int = 80, samples: int = 32) -> Work:
    return lambda: FidelityKernel(AeRot(), backend)(walks(windows, samples))


def fit(model: object, windows: int = 80, channels: int = 3) -> Work:
    def work() -> object:
        series = walks(windows, channels, 33)
        return model.fit(series[:, :, :-1], series[:, :, -1]).predict(series[:30, :, :-1])

    return work


def paper_qpinn() -> QPINN:
    return QPINN(preset="paper", steps=1).fit()


CASES: list[tuple[str, int, int, Callable[[int], Work]]] = [
    ("Exact Gram, N windows", 80, 800, lambda n: gram("exact", n)),
    ("Exact Gram, N samples", 32, 512, lambda n: gram("exact", samples=n)),
    ("Gram with shots, N windows", 80, 800, lambda n: gram("shots", n)),
    ("Noisy Gram, N windows", 80, 800, lambda n: gram("noisy", n)),
    ("Noisy Gram of 20 windows, N samples", 16, 128, lambda n: gram("noisy", 20, n)),
    ("`AerShots` Gram, N windows", 8, 80, lambda n: gram("aer", n)),
    ("AeRot forecaster, N windows", 80, 800, lambda n: fit(forecaster(AeRot()), n)),
    ("AeRot forecaster, N channels", 3, 30, lambda n: fit(forecaster(AeRot()), channels=n)),
    ("Joint forecaster, N windows", 3000, 30_000, lambda n: fit(forecaster(JointAeRot()), n)),
    ("RBF forecaster, N windows", 80, 800, lambda n: fit(KernelForecaster(RBF()), n)),
    ("`AutoForecaster`, N windows", 80, 800, lambda n: fit(AutoForecaster(), n)),
    (
        "`make_split`, N windows",
        80,
        800,
        lambda n: lambda: make_split(DataSpec(train=n), next(_seeds)),
    ),
    (
        "`inspect_circuit`, N samples",
        32,
        256,
        lambda n: lambda: inspect_circuit("aerot", walks(3, n)),
    ),
    ("`QPINN.predict`, N times", 10_000, 100_000, lambda n: predictions(n)),
]


def forecaster(feature_map: object) -> KernelForecaster:
    return KernelForecaster(FidelityKernel(feature_map))


def predictions(times: int) -> Work:
    model = paper_qpinn()
    return lambda: model.predict(np.linspace(0, 3, times))


def rows() -> Iterator[tuple[str, ...]]:
    for name, usual, larger, make in CASES:
        works = [make(usual), make(larger)]
        works[0]()
        memory = [f"{peak_bytes(work) / 1e6:,.1f}" for work in works]
        seconds = [f"{cpu_seconds(work, repeats=1)[0]:.2g}" for work in works]
        yield (name, f"{usual:,}", f"{larger:,}", *seconds, *memory)
