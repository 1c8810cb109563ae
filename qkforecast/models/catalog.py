"""The models that `compare`, `sweep` and `forecast` know by name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field
from sklearn.gaussian_process.kernels import RBF, Matern

from qkforecast.arrays import Floats
from qkforecast.backends.base import Backend
from qkforecast.circuits.aerot import AeRot, AmplitudeMap
from qkforecast.circuits.feature_map import FeatureMap
from qkforecast.circuits.joint import JointAeRot
from qkforecast.data.splits import Split
from qkforecast.errors import InputError, unknown_name
from qkforecast.models.baselines import LinearForecaster, NextGenerationReservoir, Persistence
from qkforecast.models.echo_state import EchoStateNetwork
from qkforecast.models.fidelity_kernel import FidelityKernel
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.history import (
    run_bounded,
    run_echo_state,
    run_on_every_window,
    run_on_windows,
)
from qkforecast.models.quantum_reservoir import QuantumReservoir
from qkforecast.models.recency import RecencyKernel
from qkforecast.settings import Settings


class ModelOptions(Settings):
    """What a study may set on its models. Each applies to the models that have it."""

    mitigation: str = "default"
    tolerance: float | None = Field(default=None, gt=0, lt=1)
    loader_gates: int | None = Field(default=None, ge=0)
    landmarks: int | None = Field(default=None, ge=1)


@dataclass(frozen=True)
class Fit:
    """(test, H, C) z-scored predictions, each horizon's settings, and the fitted model."""

    predictions: Floats
    settings: list[dict[str, Any]]
    estimator: Any = field(repr=False)


@dataclass(frozen=True)
class _Request:
    name: str
    backend: Backend | str
    options: ModelOptions
    gap: int
    seed: int


@dataclass(frozen=True)
class Model:
    """A row of the catalog.

    Attributes:
        seeded: Whether the seed changes the model itself.
        history: What it sees beyond the windows that every model gets; empty if nothing.
        run: Fits an estimator on a split's training span, and forecasts its test windows.
    """

    summary: str
    build: Callable[[_Request], Any]
    quantum: bool = False
    seeded: bool = False
    history: str = ""
    run: Callable[[Any, Split], Floats] = run_on_windows


def _ridge(kernel: Any, request: _Request) -> KernelForecaster:
    # The data is z-scored already, and the protocol has no intercept.
    landmarks = request.options.landmarks or "auto"
    return KernelForecaster(
        kernel, gap=request.gap, landmarks=landmarks, fit_intercept=False, standardize=False
    )


def _fidelity(request: _Request) -> KernelForecaster:
    circuits = feature_map(request.name, request.options)
    return _ridge(FidelityKernel(circuits, request.backend, request.options.mitigation), request)


def _auto(request: _Request) -> Any:
    # Its members come from this catalog, so it cannot be imported first.
    from qkforecast.models.auto import AutoForecaster

    return AutoForecaster(
        backend=request.backend, options=request.options, gap=request.gap, seed=request.seed
    )


_FEATURE_MAPS: dict[str, Callable[..., FeatureMap]] = {
    "aerot": AeRot,
    "joint": JointAeRot,
    "amplitude": AmplitudeMap,
}

# The kernel paper's four models follow its protocol, which has no bounds.
CATALOG = {
    "aerot": Model("The paper's kernel, one circuit per channel", _fidelity, quantum=True),
    "joint": Model(
        "All channels in one four-qubit circuit", _fidelity, quantum=True, run=run_bounded
    ),
    "amplitude": Model("Amplitude encoding alone", _fidelity, quantum=True),
    "qrc": Model(
        "A quantum reservoir on the last five samples",
        lambda r: QuantumReservoir(r.backend, r.options.mitigation, gap=r.gap, random_state=r.seed),
        quantum=True,
        seeded=True,
        run=run_bounded,
    ),
    "rbf": Model("An RBF kernel per channel", lambda r: _ridge(RBF(), r)),
    "matern": Model("A Matérn-5/2 kernel per channel", lambda r: _ridge(Matern(nu=2.5), r)),
    "recency": Model(
        "One RBF kernel on the latest samples of all channels",
        lambda r: _ridge(RecencyKernel(), r),
        run=run_bounded,
    ),
    "linear": Model("Ridge autoregression", lambda r: LinearForecaster(gap=r.gap)),
    "persistence": Model("The last value", lambda r: Persistence()),
    "esn": Model(
        "An echo-state network",
        lambda r: EchoStateNetwork(gap=r.gap, random_state=r.seed),
        history="trains on every sample, and remembers samples before the window",
        seeded=True,
        run=run_echo_state,
    ),
    "ngrc": Model(
        "A next-generation reservoir: ridge regression on monomials",
        lambda r: NextGenerationReservoir(gap=r.gap),
        history="trains on every sample",
        run=run_on_every_window,
    ),
    "auto": Model(
        "Picks or blends models by a backtest",
        _auto,
        seeded=True,
        history="may use esn and ngrc, which train on every sample",
        run=lambda model, split: model.run(split),
    ),
}
MODELS = tuple(CATALOG)
QUANTUM_KERNELS = tuple(_FEATURE_MAPS)


def model_entry(name: str) -> Model:
    if name not in CATALOG:
        raise unknown_name("model", name, MODELS)
    return CATALOG[name]


def is_quantum(name: str) -> bool:
    """Whether the model runs on a back end."""
    return model_entry(name).quantum


def feature_map(name: str, options: ModelOptions | None = None) -> FeatureMap:
    """The circuit family of a quantum kernel, before tuning."""
    model_entry(name)
    if name not in _FEATURE_MAPS:
        raise InputError(
            f"The model {name!r} is not a quantum kernel. Choose from: {', '.join(_FEATURE_MAPS)}."
        )
    options = options or ModelOptions()
    return _FEATURE_MAPS[name](tolerance=options.tolerance, loader_gates=options.loader_gates)


def build_model(
    name: str,
    *,
    backend: Backend | str | None = None,
    options: ModelOptions | None = None,
    gap: int = 0,
    seed: int = 0,
) -> Any:
    """An unfitted estimator from z-scored (M, C, N) windows to (M, H, C) targets.

    A quantum model runs on `backend`, or exactly if there is none. `seed` draws random reservoirs.
    """
    backend = "exact" if backend is None else backend
    return model_entry(name).build(_Request(name, backend, options or ModelOptions(), gap, seed))


def fit_predict(
    name: str,
    split: Split,
    *,
    backend: Backend | str | None = None,
    options: ModelOptions | None = None,
    seed: int = 0,
) -> Fit:
    """Tune and fit a model on the training span, and forecast the test windows."""
    model = build_model(name, backend=backend, options=options, gap=split.gap, seed=seed)
    predictions = CATALOG[name].run(model, split)
    return Fit(predictions, model.settings_, model)
