"""The one place that turns any form of a model into a batch of circuits to inspect."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from sklearn.base import clone

from qkforecast.backends.requests import Overlaps
from qkforecast.circuits.feature_map import channel_windows
from qkforecast.circuits.template import MAX_QUBITS, CircuitBatch, Template
from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.data.placement import spread
from qkforecast.data.spec import DataSpec
from qkforecast.data.splits import make_split
from qkforecast.diagnostics.outlook import WINDOWS, Sample
from qkforecast.errors import InputError, require_integer, unknown_name
from qkforecast.models.catalog import CATALOG, Found, ModelLike, find_model
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.models.model import Model
from qkforecast.models.side import Side
from qkforecast.qpinn.model import QPINN
from qkforecast.studies.inspection.spec import ShapeSpec
from qkforecast.wording import counted, listed

CircuitLike: TypeAlias = ModelLike | TimeAnsatz

# A kernel refuses a request of many more rows, and no figure here uses so many.
_MOST_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Subject:
    """Circuits to inspect.

    Attributes:
        pairs: Whether they run as kernel entries, U(y) and then U(x)†, or each alone.
        rows: In words, what the batch's rows are.
        notes: What was read from the user's data.
        by_qubits, by_layers: Each gives the same family at another size, if it has one.
        kernel_model: Its forecaster, if it is a kernel. `sample_data` are windows to judge that on.
    """

    name: str
    batch: CircuitBatch
    pairs: bool
    rows: str
    notes: tuple[str, ...] = ()
    by_qubits: Callable[..., "Subject"] | None = None
    by_layers: Callable[[int], "Subject"] | None = None
    kernel_model: KernelForecaster | None = None
    sample_data: Sample | None = None

    def sample(self, count: int) -> CircuitBatch:
        """At most `count` rows, evenly spread."""
        return self.batch[spread(np.arange(len(self.batch)), count)]


def make_subject(
    circuit: CircuitLike,
    windows: ArrayLike | None,
    spec: ShapeSpec,
    pairs: bool | None = None,
    pinned: int = 0,
) -> Subject:
    """The arguments are those of `inspect_circuit`.

    Args:
        spec: May also hold the options of a `DataSpec`.
        pinned: How many qubits are pinned. That sizes a model which is given by its name.
    """
    found = find_model(circuit)
    is_built_in = found.value is not circuit and not found.origin
    settings = spec.given(ShapeSpec)
    settings |= settings.pop("params", {})
    if pinned and is_built_in and windows is None:
        settings.setdefault("qubits", pinned)
    source = spec.given(DataSpec) if isinstance(spec, DataSpec) else {}
    if windows is not None and source:
        raise InputError(f"windows and {next(iter(source))} both choose the data; give one.")
    value = found.value
    if isinstance(value, QPINN | TimeAnsatz):
        _refuse("The QPINN circuit takes a time and no data", windows=windows, **source)
        if is_built_in:  # The paper's three layers are a size that a device can run.
            settings.setdefault("preset", "paper")
        subject = _timed(found.label, value, settings)
    elif isinstance(value, QuantumCircuit) and not value.num_parameters:
        others = {name: one for name, one in settings.items() if name != "qubits"}
        _refuse("The circuit has no parameters", **{"windows": windows, **source, **others})
        template = Template(value.remove_final_measurements(inplace=False))
        batch = CircuitBatch(template, np.empty((1, 0)))
        subject = Subject(found.label, batch, False, "its own angles")
    else:
        subject = _encoded(_quantum_model(found), windows, settings, source)
    if (qubits := settings.get("qubits")) not in (None, subject.batch.num_qubits):
        raise InputError(
            f"qubits is {qubits!r}, but this circuit takes {subject.batch.num_qubits} for its "
            "windows. Leave qubits out."
        )
    return subject if pairs is None else replace(subject, pairs=pairs)


def _refuse(reason: str, /, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{reason}, so {name} does not apply. Leave it out.")


def _timed(name: str, model: QPINN | TimeAnsatz, settings: Mapping[str, Any]) -> Subject:
    """A trained model keeps its weights, unless a setting makes another model of it."""
    shape = {f.name: settings[f.name] for f in fields(TimeAnsatz) if f.name in settings}
    known = model.get_params(deep=False) if isinstance(model, QPINN) else vars(model)
    for key in settings.keys() - known.keys():
        raise unknown_name("model setting", key, known)
    if isinstance(model, QPINN):
        others = {key: value for key, value in settings.items() if key not in shape}
        qpinn: QPINN = clone(model).set_params(**others) if others else model
        ansatz, trained = qpinn.resolved_ansatz(), None if shape else qpinn.trained_sample()
    else:
        ansatz, trained = model, None
    if isinstance(ansatz, TimeAnsatz):
        built = ansatz = replace(ansatz, **shape)
    else:
        _refuse("This QPINN has an ansatz of its own", **shape)
        return Subject(name, ansatz.sample() if trained is None else trained, False, "own ansatz")
    weights = "random" if trained is None else "trained"
    return Subject(
        name,
        ansatz.sample() if trained is None else trained,
        False,
        f"{counted(built.layers, 'layer')}, encoding {ansatz.encoding}, {weights} weights",
        by_layers=lambda layers: _timed(name, built, {"layers": layers}),
    )


def _quantum_model(found: Found) -> Model:
    if (model := found.model()).side is Side.CLASSICAL:
        raise _no_circuit(model, "is classical and runs no circuit")
    return model


def _no_circuit(model: Model, reason: str) -> InputError:
    names = [
        found.label
        for found in map(find_model, CATALOG)
        if isinstance(found.value, QPINN) or found.model().side is Side.QUANTUM
    ]
    return InputError(
        f"The model {model.label!r} {reason}. Give {listed(names, 'or')}; a .qpy or .qasm file; "
        "or FILE.py:NAME for a circuit, a feature map or a quantum kernel."
    )


def _encoded(
    model: Model, windows: ArrayLike | None, settings: Mapping[str, Any], source: dict[str, Any]
) -> Subject:
    window = _window_of(model, settings)
    for key in settings.keys() - {"qubits"}:
        if not model.has_setting(key):
            raise unknown_name(f"setting of {model.label}", key, model.setting_names)
    if window and source.get("window", window) != window:
        raise InputError(
            f"window is {source['window']!r}, but this circuit takes {window} samples. "
            "Leave window out."
        )
    notes: tuple[str, ...] = ()
    origin, sample, gap = "your array", None, 0
    if windows is None:
        split = make_split(DataSpec(**{"window": window, **source}))
        windows = np.concatenate([split.train.inputs, split.test.inputs])
        sample, gap = Sample.of(split), -(-split.gap * WINDOWS // max(len(split.train), WINDOWS))
        origin, notes = split.series.name, split.notes if "data" in source else ()
    inputs = channel_windows(windows)
    kept = spread(np.arange(len(inputs)), max(2, _MOST_ROWS // inputs.shape[1]))
    with model.blamed():
        estimator = model.configured(params=settings, gap=gap).build("exact")
        request = estimator.sample_request(inputs[kept])
    if request is None:
        raise _no_circuit(model, "states no circuit of its own")
    batch, pairs = request.batch, isinstance(request, Overlaps)
    if len(batch) == len(kept) * inputs.shape[1]:  # Channel by channel; samples go by time.
        batch = batch[np.arange(len(batch)).reshape(-1, len(kept)).T.ravel()]

    def resized(key: str) -> Callable[..., Subject]:
        def at(size: int, *, same_data: bool = False) -> Subject:
            data = {k: v for k, v in source.items() if same_data and k != "window"}
            return _encoded(model, None, {**settings, key: size}, data)

        return at

    loads = batch.amplitudes is not None
    return Subject(
        model.label,
        batch,
        pairs,
        f"{counted(len(batch) * len(inputs) // len(kept), 'window')} of {origin}",
        notes,
        by_qubits=resized("qubits")
        if pairs and loads and model.window_with(settings) is None
        else None,
        by_layers=resized("layers") if not pairs and model.has_setting("layers") else None,
        kernel_model=estimator if isinstance(estimator, KernelForecaster) else None,
        sample_data=sample or Sample(inputs[spread(np.arange(len(inputs)), WINDOWS)]),
    )


def _window_of(model: Model, settings: Mapping[str, Any]) -> int | None:
    """A model that has no setting for its qubits takes them from a window of 2**qubits."""
    qubits, window = settings.get("qubits"), model.window_with(settings)
    if qubits is None or window is not None:
        return window
    qubits = require_integer("qubits", qubits, 2, MAX_QUBITS)
    return None if model.has_setting("qubits") else 2**qubits
