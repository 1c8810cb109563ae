"""A tuned kernel model as data alone: its settings as JSON, its circuits as QPY and arrays."""

import io
import json
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit, qpy

from qkforecast import kernels
from qkforecast.arrays import Floats
from qkforecast.backends.requests import Overlaps, Request
from qkforecast.circuits.feature_map import FeatureMap
from qkforecast.circuits.template import CircuitBatch, Loading, Template
from qkforecast.data.splits import Split
from qkforecast.errors import InputError
from qkforecast.kernels.quantum import QuantumKernel
from qkforecast.kernels.tunable import AnyKernel, kernel_inputs, with_params
from qkforecast.models.base import Diagnostics
from qkforecast.models.folds import spaced_rows
from qkforecast.models.forecaster import KernelForecaster, checked_alphas
from qkforecast.store import to_json
from qkforecast.studies.hardware.plan import Design

_SHOWN_WINDOWS = 120


class StoredMap(FeatureMap):
    """Looks up the circuits that another feature map made of `windows`.

    Args:
        template: The circuit, as QPY.
        values, amplitudes: As in `CircuitBatch`, with a row for each window.
        loading: The fields of its `Loading`.
    """

    def __init__(
        self,
        windows: Floats,
        template: bytes,
        values: Floats,
        amplitudes: Floats | None,
        loading: dict[str, Any],
    ) -> None:
        self.windows = windows
        self.template = template
        self.values = values
        self.amplitudes = amplitudes
        self.loading = loading

    def encode(self, windows: ArrayLike) -> CircuitBatch:
        places = {window.tobytes(): row for row, window in enumerate(self.windows)}
        try:
            rows = [places[window.tobytes()] for window in np.asarray(windows, dtype=float)]
        except KeyError:
            raise InputError("A plan holds the circuits of its own windows alone.") from None
        amplitudes = None if self.amplitudes is None else self.amplitudes[rows]
        template = read_template(self.template)
        return CircuitBatch(template, self.values[rows], amplitudes, Loading(**self.loading))


class StoredJointMap(StoredMap):
    joint_channels = True


@lru_cache(maxsize=4)
def read_template(written: bytes) -> Template:
    return Template(qpy.load(io.BytesIO(written))[0])


def written_template(batch: CircuitBatch) -> bytes:
    """The template as QPY. A user's own class of gate may come back only as standard gates."""
    own = batch.template
    circuits: list[QuantumCircuit] = [own.circuit, own.standard_circuit()]
    for circuit in circuits:
        circuit, buffer = circuit.copy(), io.BytesIO()
        circuit.metadata = {}
        try:
            qpy.dump(circuit, buffer)
            back = read_template(buffer.getvalue())
            if (
                len(back.blocks) == len(own.blocks)
                and np.array_equal(back.gates, own.gates)
                and np.allclose(back.gate_angles(batch.values), batch.gate_angles(), 0, 1e-12)
            ):
                return buffer.getvalue()
        except Exception:  # QPY's writer and reader share no error type.
            continue
    raise InputError(
        "A plan keeps its circuit as QPY, and this one does not come back from QPY as it was. "
        "Write it with Qiskit's own gates."
    )


class PlannedForecaster(KernelForecaster):
    """A forecaster on a `StoredMap`, which knows no other windows than its plan's."""

    kernel: QuantumKernel

    def check(self, split: Split) -> None:
        """Planning has checked it."""

    def sample_request(self, windows: Floats | None = None) -> Request:
        return self.kernel.requests(self.kernel.get_params()["feature_map__windows"][:1])[0]

    def diagnostics(self, split: Split) -> Diagnostics:
        """Also the training entries of the channel with most weight, raw and mitigated."""
        inputs = kernel_inputs(self.kernel, split.train.inputs[self.centres_])
        windows = inputs[int(np.argmax(self.settings_[0]["weights"]))]
        shown = spaced_rows(len(windows), _SHOWN_WINDOWS)
        above = tuple(shown[side] for side in np.triu_indices(len(shown), k=1))
        raw = with_params(self.kernel, {"mitigation": "none"})(windows)
        mitigated = self.kernel.measure(windows).matrix
        figures, arrays = super().diagnostics(split)
        # An estimated state always matches itself, so what was counted stands in for that.
        is_counted = isinstance(self.sample_request(), Overlaps)
        known = [figures[0]["raw_fidelity"]] if "raw_fidelity" in figures[0] else []
        diagonal = np.diagonal(raw) if is_counted else np.array(known, dtype=float)
        entries = {"mitigated": mitigated[above], "raw": raw[above], "diagonal": diagonal}
        return Diagnostics(figures, arrays | entries)


def kernel_recipe(model: KernelForecaster) -> dict[str, Any]:
    """The JSON values that make the model again, but for its feature map and its design."""
    name = type(model.kernel).__name__
    if type(model) is not KernelForecaster or _kernel_class(name) is not type(model.kernel):
        own = name if type(model) is KernelForecaster else type(model).__name__
        raise InputError(
            f"A plan cannot freeze it: {own} is a class of your own, and a run folder holds no "
            "code. Give its feature map, or one of qkforecast's kernels on that map. To measure "
            "your own class, give it the IBM back end."
        )
    params = model.get_params()["kernel"].get_params(deep=False)
    kernel = {k: v for k, v in params.items() if k not in ("feature_map", "backend", "mitigation")}
    ridge = {k: getattr(model, k) for k in ("folds", "gap", "fit_intercept", "bounds")}
    ridge["alphas"] = checked_alphas(model.alphas)
    # A stored map no longer says whose it was, so this keeps whether a power may be chosen.
    ridge["grid"] = None if model.powers() else {}
    try:
        return json.loads(to_json({"kernel": name, "params": kernel, "forecaster": ridge}))
    except (AttributeError, ValueError):
        raise InputError(
            f"A plan cannot freeze the kernel's settings {kernel}. Give numbers or text."
        ) from None


def _kernel_class(name: str) -> type[QuantumKernel] | None:
    """Sought among our own kernels alone, whatever a run folder says."""
    for module in iter_modules(kernels.__path__):
        found = vars(import_module(f"{kernels.__name__}.{module.name}")).get(name)
        if isinstance(found, type) and issubclass(found, QuantumKernel):
            return found
    return None


@dataclass(frozen=True, eq=False)
class FrozenModel:
    """A tuned model as JSON values and arrays: `kernel_recipe`, and the parts of a `StoredMap`."""

    recipe: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, model: KernelForecaster, windows: Floats) -> Self:
        """`windows` are as its kernel takes them."""
        batch = model.get_params()["kernel"].encode(windows)
        template = np.frombuffer(written_template(batch), dtype=np.uint8)
        arrays = {"encoded": windows, "template": template, "values": batch.values}
        if batch.amplitudes is not None:
            arrays["amplitudes"] = batch.amplitudes
        return cls(kernel_recipe(model) | {"loading": vars(batch.loading)}, arrays)

    @staticmethod
    def windows_of(kernel: AnyKernel, split: Split, design: Design) -> Floats:
        """The training and test windows of every channel that has weight."""
        inputs = kernel_inputs(kernel, np.concatenate([split.train.inputs, split.test.inputs]))
        return np.concatenate([x for x, w in zip(inputs, design.weights, strict=True) if w])

    def forecaster(self, design: Design, horizons: int, mitigation: str) -> PlannedForecaster:
        """A model that chooses nothing but α, and a power where its own model would."""
        recipe, arrays = self.recipe, self.arrays
        if (kind := _kernel_class(recipe["kernel"])) is None:
            raise InputError(
                f"The plan's kernel is {recipe['kernel']!r}, which this qkforecast lacks. Use the "
                "release that made the plan."
            )
        stored = StoredJointMap if arrays["encoded"].ndim == 3 else StoredMap
        circuits = arrays["template"].tobytes(), arrays["values"], arrays.get("amplitudes")
        feature_map = stored(arrays["encoded"], *circuits, recipe["loading"])
        return PlannedForecaster(
            kind(feature_map, mitigation=mitigation, **recipe["params"]),
            landmarks=list(design.landmark_rows) or design.landmarks,
            settings=[{"params": {}, "weights": design.weights}] * horizons,
            standardize=False,
            **recipe["forecaster"],
        )
