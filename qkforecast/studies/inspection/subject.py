"""The one place that turns whatever a user wants inspected into a batch of circuits."""

from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qkforecast.arrays import Floats
from qkforecast.circuits.aerot import AeRot, AmplitudeMap
from qkforecast.circuits.feature_map import CircuitMap, FeatureMap
from qkforecast.circuits.joint import JointAeRot
from qkforecast.circuits.template import MAX_QUBITS, CircuitBatch, Template
from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.data.placement import spread
from qkforecast.data.spec import DataSpec
from qkforecast.data.splits import make_split
from qkforecast.errors import InputError, require_integer, unknown_name
from qkforecast.wording import counted

FAMILIES: dict[str, type[FeatureMap | TimeAnsatz]] = {
    "aerot": AeRot,
    "joint": JointAeRot,
    "amplitude": AmplitudeMap,
    "qpinn": TimeAnsatz,
}
CircuitLike: TypeAlias = str | FeatureMap | TimeAnsatz | QuantumCircuit

_T_MAX = 3.0


@dataclass(frozen=True, eq=False)
class Subject:
    """Circuits to inspect.

    Attributes:
        family: What made them, where that has other sizes.
        pairs: Whether they run as kernel entries, U(y) and then U(x)†, or each alone.
        rows: In words, what the batch's rows are.
        notes: What was read from the data.
    """

    name: str
    family: FeatureMap | TimeAnsatz | None
    batch: CircuitBatch
    pairs: bool
    rows: str
    notes: tuple[str, ...] = ()

    def sample(self, count: int) -> CircuitBatch:
        """At most `count` rows, evenly spread."""
        return self.batch[spread(np.arange(len(self.batch)), count)]


def make_subject(
    circuit: CircuitLike,
    windows: ArrayLike | None = None,
    *,
    qubits: int | None = None,
    layers: int | None = None,
    encoding: str | None = None,
    pairs: bool | None = None,
    data: str | Path | None = None,
    **reading: Any,
) -> Subject:
    """The arguments are those of `inspect_circuit`."""
    family = _family(circuit)
    name = next((k for k, kind in FAMILIES.items() if type(family) is kind), type(family).__name__)
    source = {**reading, **({} if data is None else {"data": data})}
    if windows is not None and source:
        raise InputError(f"windows and {next(iter(source))} both choose the data; give one.")
    if isinstance(family, TimeAnsatz):
        _refuse("The QPINN circuit takes a time and no data", windows=windows, **source)
        sizes = {"qubits": qubits, "layers": layers, "encoding": encoding}
        changes: dict[str, Any] = {k: value for k, value in sizes.items() if value is not None}
        subject = _variational(replace(family, **changes))
    else:
        _refuse("Only the QPINN circuit has layers", layers=layers, encoding=encoding)
        if not isinstance(family, QuantumCircuit):
            subject = _encoded(name, family, windows, qubits, source)
        elif family.num_parameters:
            subject = _encoded(family.name, CircuitMap(family), windows, None, source)
        else:
            _refuse("The circuit has no parameters to take data", windows=windows, **source)
            batch = CircuitBatch(Template(family), np.empty((1, 0)))
            subject = Subject(family.name, None, batch, False, "its own angles")
    if qubits is not None and qubits != subject.batch.num_qubits:
        raise InputError(
            f"qubits is {qubits!r}, but this circuit takes {subject.batch.num_qubits} for its "
            "windows. Leave qubits out."
        )
    return subject if pairs is None else replace(subject, pairs=pairs)


def _family(circuit: CircuitLike) -> FeatureMap | TimeAnsatz | QuantumCircuit:
    if isinstance(circuit, str):
        if circuit.lower() not in FAMILIES:
            raise unknown_name("circuit", circuit, FAMILIES)
        return FAMILIES[circuit.lower()]()
    if not isinstance(circuit, FeatureMap | TimeAnsatz | QuantumCircuit):
        raise InputError(
            f"Cannot inspect a {type(circuit).__name__}. Give one of {', '.join(FAMILIES)}, a "
            "FeatureMap (a kernel's feature_map) or a QuantumCircuit (a QPINN's circuit(t))."
        )
    return circuit


def _refuse(reason: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{reason}, so {name} does not apply. Leave it out.")


def _variational(ansatz: TimeAnsatz) -> Subject:
    batch = ansatz.batch([0.7], ansatz.random_weights(0), ansatz.frequencies(_T_MAX))
    rows = f"{ansatz.layers} layers, encoding {ansatz.encoding}, random weights"
    return Subject("qpinn", ansatz, batch, False, rows)


def _encoded(
    name: str,
    feature_map: FeatureMap,
    windows: ArrayLike | None,
    qubits: int | None,
    source: dict[str, Any],
) -> Subject:
    window = None
    if isinstance(feature_map, CircuitMap):
        window = feature_map.template.num_parameters
    elif qubits is not None:
        qubits = require_integer("qubits", qubits, 2, MAX_QUBITS)
        if "qubits" in feature_map.get_params(deep=False):
            feature_map = copy(feature_map).set_params(qubits=qubits)
        else:
            window = 2**qubits
    if window and source.get("window", window) != window:
        raise InputError(
            f"window is {source['window']!r}, but this circuit takes {window} samples. "
            "Leave window out."
        )
    notes: tuple[str, ...] = ()
    origin = "your array"
    if windows is None:
        split = make_split(DataSpec.checked({"window": window, **source}, "The data options"))
        inputs: Floats = np.concatenate([split.train.inputs, split.test.inputs])
        windows = inputs if feature_map.joint_channels else inputs.reshape(-1, split.window)
        origin, notes = split.series.name, split.notes
    batch = feature_map.encode(windows)
    rows = f"{counted(len(batch), 'window')} of {origin}"
    return Subject(name, feature_map, batch, True, rows, notes)
