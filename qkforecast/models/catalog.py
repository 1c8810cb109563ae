"""The built-in models, and the one function that turns a name, a file or an object into a model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import isfunction, signature
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from qiskit import QuantumCircuit
from sklearn.base import BaseEstimator, is_classifier
from sklearn.gaussian_process.kernels import RBF, Matern

from qkforecast.backends.base import Backend
from qkforecast.circuits.aerot import AeRot, AmplitudeMap
from qkforecast.circuits.circuit_map import CircuitMap
from qkforecast.circuits.feature_map import FeatureMap
from qkforecast.circuits.joint import JointAeRot
from qkforecast.data.splits import Split
from qkforecast.errors import InputError, unknown_name
from qkforecast.files import user_path
from qkforecast.kernels.fidelity import FidelityKernel
from qkforecast.kernels.projected import ProjectedKernel
from qkforecast.kernels.recency import RecencyKernel
from qkforecast.models.base import Forecaster
from qkforecast.models.baselines import (
    LinearChanges,
    LinearForecaster,
    NextGenerationReservoir,
    Persistence,
)
from qkforecast.models.echo_state import EchoStateNetwork
from qkforecast.models.ensemble import Ensemble
from qkforecast.models.external import ExternalRegressor
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.loading import CIRCUIT_SUFFIXES, load_object, read_circuit
from qkforecast.models.model import Fit, Model
from qkforecast.models.options import ModelOptions
from qkforecast.models.quantum_reservoir import QuantumReservoir
from qkforecast.models.series import SeriesForecaster
from qkforecast.qpinn.model import QPINN

# A built-in name, a circuit file, "file.py:name", "package.module:name", or the object itself.
ModelLike: TypeAlias = (
    str | PathLike[str] | QuantumCircuit | FeatureMap | BaseEstimator | Callable[..., Any]
)
AUTO_MEMBERS = ("persistence", "linear", "ngrc", "esn", "recency", "joint", "linear_changes")


class AutoForecaster(Ensemble):
    """Fits each of `models` on earlier training windows, scores it on later ones, and blends.

    Args:
        models: As for `compare`.
        backend, options, gap, seed: Passed to the models, as in `build_model`.
    """

    def __init__(
        self,
        models: Sequence[ModelLike] | Mapping[str, ModelLike] = AUTO_MEMBERS,
        *,
        backend: Backend | str | None = None,
        options: ModelOptions | None = None,
        gap: int = 0,
        seed: int = 0,
    ) -> None:
        self.models = models
        self.backend = backend
        self.options = options
        self.gap = gap
        self.seed = seed

    def members(self) -> list[Model]:
        return [found.model() for found in find_models(self.models)]


class Row(NamedTuple):
    summary: str
    make: Callable[[], object]


def _joint() -> JointAeRot:
    return JointAeRot(qubits="auto")


CATALOG = {
    "aerot": Row("The paper's kernel, one circuit per channel", AeRot),
    "joint": Row("All channels in one circuit of four or five qubits", _joint),
    "aerot-projected": Row(
        "AeRot's qubits, each along X, Y and Z", lambda: ProjectedKernel(AeRot())
    ),
    "joint-projected": Row("The same for the joint circuit", lambda: ProjectedKernel(_joint())),
    "amplitude": Row("Amplitude encoding alone", AmplitudeMap),
    "qrc": Row("A quantum reservoir on the last samples", QuantumReservoir),
    "rbf": Row("An RBF kernel per channel", RBF),
    "matern": Row("A Matérn-5/2 kernel per channel", lambda: Matern(nu=2.5)),
    "recency": Row("One RBF kernel on the latest samples of all channels", RecencyKernel),
    "linear": Row("Ridge autoregression", LinearForecaster),
    "linear_changes": Row("Ridge autoregression on changes", LinearChanges),
    "persistence": Row("The last value", Persistence),
    "seasonal": Row("The last cycle of the season", lambda: SeriesForecaster("seasonal")),
    "drift": Row("The last level, plus a trend's mean change", lambda: SeriesForecaster("drift")),
    "theta": Row("The theta method", lambda: SeriesForecaster("theta")),
    "ets": Row("A smoothed level, plus a trend's mean change", lambda: SeriesForecaster("ets")),
    "damped": Row("A smoothed level and a slope that fades", lambda: SeriesForecaster("damped")),
    "esn": Row("An echo-state network", EchoStateNetwork),
    "ngrc": Row("A next-generation reservoir: ridge on monomials", NextGenerationReservoir),
    "auto": Row("Picks or blends models by a backtest", AutoForecaster),
    "qpinn": Row("A variational circuit that solves an equation", QPINN),
}
# The kernel paper's maps and baselines follow its protocol, which has no bounds.
_PAPER_PROTOCOL = AeRot, AmplitudeMap, RBF
# Our own design and its classical rival each forecast the mean of their best few settings.
_AVERAGED, _AVERAGE = (JointAeRot, RecencyKernel), 3


class Found(NamedTuple):
    """What a user named, before it is made a forecaster. `origin` is its file, if it has one."""

    label: str
    value: Any
    origin: str = ""

    def model(self) -> Model:
        try:
            estimator = _as_forecaster(self.value)
        except InputError as error:
            origin = f" ({self.origin})" if self.origin else ""
            raise InputError(f"The model {self.label!r}{origin} {error}") from None
        model = Model(self.label, estimator, self.origin)
        with model.blamed():
            return model.configured()


def find_model(model: ModelLike, base: Path = Path(), offered: Iterable[str] = CATALOG) -> Found:
    """The object behind a name, a circuit file or "file.py:name". Paths start at `base`.

    An unknown name is answered with the names `offered`.
    """
    if not isinstance(model, str | PathLike):
        circuit = model.template if isinstance(model, CircuitMap) else model
        if isinstance(circuit, QuantumCircuit):
            return Found(circuit.name, model)
        return Found(model.__name__ if isfunction(model) else type(model).__name__, model)
    text = fspath(model).strip()
    place, colon, name = text.rpartition(":")
    if text.lower().endswith(CIRCUIT_SUFFIXES):
        path = base / user_path(text)
        return Found(path.stem, read_circuit(path), str(path))
    if colon and place and name.isidentifier():
        return Found(name, load_object(place, name, base), text)
    if text.lower().endswith(".py"):
        raise InputError(f"The model {text!r} names no object. Write it as {text}:NAME.")
    if text.lower() not in CATALOG:
        raise InputError(
            f"{unknown_name('model', text, offered)} Or give a .qpy or .qasm file, or FILE.py:NAME."
        )
    return Found(text.lower(), CATALOG[text.lower()].make())


def find_models(
    models: Iterable[ModelLike] | Mapping[str, ModelLike], base: Path = Path()
) -> list[Found]:
    """Each model of a list under its own label, or of a dictionary under its key."""
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise InputError(
            f"models is {models!r}; give a list such as ['aerot', 'rbf'], or a dict of labels."
        )
    if isinstance(models, Mapping):
        return [find_model(one, base)._replace(label=str(key)) for key, one in models.items()]
    distinct = {one if isinstance(one, str) else id(one): one for one in models}
    found = [find_model(one, base) for one in distinct.values()]
    labels = [one.label for one in found]
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(
                f"Several models are named {label!r}. Rename one, or give the models as a "
                "dictionary (in a sweep file, a table) with a label for each."
            )
    return found


def require_settings(names: Sequence[str], models: Sequence[Model]) -> None:
    """Refuse a name under `params` that none of the models has."""
    for name in names:
        if not any(model.has_setting(name) for model in models):
            known = sorted({one for model in models for one in model.setting_names})
            raise unknown_name("model setting", name, known)


def build_model(
    model: ModelLike,
    *,
    backend: Backend | str | None = None,
    options: ModelOptions | None = None,
    gap: int = 0,
    seed: int = 0,
) -> Any:
    """An unfitted estimator from z-scored (M, C, N) windows to (M, H, C) targets.

    Args:
        model: A built-in name, a circuit file, "file.py:name" or an object.
        backend: Where a quantum model runs. None leaves it its own, which is exact by default.
        gap: The windows to leave out on each side of a fold.
        seed: Draws random reservoirs.
    """
    return find_model(model).model().configured(options, gap=gap).build(backend, seed)


def fit_predict(
    model: ModelLike,
    split: Split,
    *,
    backend: Backend | str | None = None,
    options: ModelOptions | None = None,
    seed: int = 0,
) -> Fit:
    """Tune and fit a model on the training span, and forecast the test windows.

    The other arguments are those of `build_model`.
    """
    configured = find_model(model).model().configured(options, gap=split.gap)
    return configured.fit_predict(split, backend, seed)


def _as_forecaster(value: Any) -> Forecaster:
    if isinstance(value, type) or (isfunction(value) and _is_factory(value)):
        raise InputError(
            f"is the {'class' if isinstance(value, type) else 'function'} {value.__name__}. Give "
            f"what it makes, as in mine = {value.__name__}()."
        )
    if isinstance(value, QPINN):
        raise InputError(
            "solves an equation and forecasts no data. Use `qkforecast qpinn train`, or a sweep."
        )
    if isinstance(value, Forecaster):
        return value
    if _is_qiskit_kernel(value):
        value = _qiskit_map(value)
    if isinstance(value, QuantumCircuit):
        value = CircuitMap(value)
    kernel = FidelityKernel(value) if isinstance(value, FeatureMap) else value
    if callable(getattr(value, "fit", None)) and callable(getattr(value, "predict", None)):
        if isinstance(value, BaseEstimator) and is_classifier(value):
            raise InputError("is a classifier. Give a regressor, since the targets are numbers.")
        return ExternalRegressor(value)
    if not callable(kernel):
        raise InputError(
            f"has the type {type(value).__name__}. Give a QuantumCircuit, a FeatureMap, a kernel "
            "or a scikit-learn regressor."
        )
    family = kernel.feature_map if isinstance(kernel, FidelityKernel) else kernel
    design = kernel.feature_map if isinstance(kernel, ProjectedKernel) else family
    # A study's windows are z-scored already, and the protocol has no intercept.
    return KernelForecaster(
        kernel,
        average=_AVERAGE if isinstance(design, _AVERAGED) else 1,
        fit_intercept=False,
        standardize=False,
        bounds=not isinstance(family, _PAPER_PROTOCOL),
    )


def _is_factory(function: Callable[..., Any]) -> bool:
    """Whether it can be called with no argument, unlike a kernel, which needs its X."""
    return all(one.default is not one.empty for one in signature(function).parameters.values())


def _qiskit_map(kernel: Any) -> CircuitMap:
    """A trainable kernel keeps its weights apart from the data, and their values if it has all."""
    from qiskit_machine_learning.kernels import TrainableKernel

    circuit = kernel.feature_map
    if not isinstance(kernel, TrainableKernel) or not kernel.num_training_parameters:
        return CircuitMap(circuit)
    values = dict(zip(kernel.training_parameters, kernel.parameter_values, strict=True))
    circuits = CircuitMap(circuit, inputs=[p.name for p in circuit.parameters if p not in values])
    if all(value is not None for value in values.values()):
        circuits.weights = [float(values[name]) for name in circuits.weight_parameters]
    return circuits


def _is_qiskit_kernel(value: object) -> bool:
    """One of qiskit-machine-learning's fidelity kernels, which is ours on the same circuit."""
    if not type(value).__module__.startswith("qiskit_machine_learning"):
        return False
    from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel

    return isinstance(value, FidelityQuantumKernel | FidelityStatevectorKernel)
