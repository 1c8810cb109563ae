"""Feature maps: what turns rows of data into circuits."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from qkforecast.arrays import Floats, finite_array
from qkforecast.circuits.loaders.tree import load_exactly
from qkforecast.circuits.template import CircuitBatch
from qkforecast.errors import InputError
from qkforecast.parameters import Estimator, Grid


class FeatureMap(Estimator, ABC):
    """A circuit family. A new one is one method, `encode`."""

    # True if one circuit takes all channels of a window, as (windows, channels, samples).
    joint_channels: ClassVar[bool] = False

    @abstractmethod
    def encode(self, windows: ArrayLike) -> CircuitBatch:
        """The circuits of `windows`, one per row."""

    def checked_encode(self, windows: ArrayLike) -> CircuitBatch:
        """`encode`, with a message for a user's own that returns something else."""
        if not isinstance(batch := self.encode(windows), CircuitBatch):
            raise InputError(
                f"{type(self).__name__}.encode returns a {type(batch).__name__}. Return "
                "CircuitBatch(Template(circuit), values): one circuit with parameters, and a row "
                "of their values for each window."
            )
        return batch

    def encode_first(self, windows: Floats) -> CircuitBatch:
        """One circuit that stands for (windows, channels, samples), to check or cost them by."""
        return self.checked_encode(windows[:1] if self.joint_channels else windows[:1, 0])

    def search_grid(self) -> Grid:
        """The values that a forecaster tries for each parameter."""
        return {}

    def circuit(self, window: ArrayLike) -> QuantumCircuit:
        """The logical circuit U(window), bound and unmeasured."""
        batch = self.checked_encode(finite_array("The window", window)[np.newaxis])
        circuit = QuantumCircuit(batch.num_qubits, name=type(self).__name__)
        if batch.amplitudes is not None:
            loader = load_exactly(batch.amplitudes)
            gate = loader.template.circuit.assign_parameters(loader.values[0]).to_gate(label="load")
            circuit.append(gate, circuit.qubits)
        circuit.compose(batch.template.circuit.assign_parameters(batch.values[0]), inplace=True)
        return circuit

    def approximation_bound(self, windows: ArrayLike) -> float:
        """The most that a device's product formulas can move a kernel entry of such `windows`.

        It is 0 for a circuit that gates express exactly. A loader's fit is not counted.
        """
        return self.checked_encode(windows).approximation_bound

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.get_params() == other.get_params()

    __hash__ = None  # type: ignore[assignment]


def window_rows(windows: ArrayLike) -> Floats:
    """`windows` as a finite (windows, samples) array."""
    rows = finite_array("The windows' array", windows)
    if rows.ndim != 2 or 0 in rows.shape:
        raise InputError(
            f"The windows have shape {rows.shape}; give (windows, samples), with at least one "
            "window. Write a single window as [window]."
        )
    return rows


def channel_windows(windows: ArrayLike) -> Floats:
    """`windows` as a finite (windows, channels, samples) array."""
    array = finite_array("The windows' array", windows)
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(
            f"The windows have shape {array.shape}; give (windows, channels, samples) or "
            "(windows, samples), with at least one of each. Write a single window as [window]."
        )
    return array.reshape(len(array), -1, array.shape[-1])


def unit_rows(rows: Floats) -> Floats:
    """Each row over its length. A row of zeros becomes the uniform vector, like any flat row."""
    # Dividing by the peak first keeps the squares of 1e-200 and 1e200 in range.
    peak = np.abs(rows).max(axis=1, keepdims=True)
    scaled = (
        rows / peak if peak.all() else np.divide(rows, peak, np.ones_like(rows), where=peak > 0)
    )
    return scaled / np.sqrt((scaled * scaled).sum(axis=1, keepdims=True))
