"""A device written as a TOML file: a snapshot with changes, or a chip of the user's own."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from qkforecast.arrays import Floats, Ints
from qkforecast.devices.calibration import DEAD_GATE_ERROR, DEAD_READOUT_SUM, Coupler, Device
from qkforecast.devices.entanglers import ROTATIONS
from qkforecast.devices.targets import DEFAULT_REP_DELAY
from qkforecast.errors import InputError
from qkforecast.settings import Settings

Chance = Annotated[float, Field(ge=0, le=1)]
GateError = Annotated[float, Field(ge=0, lt=DEAD_GATE_ERROR)]
# Durations count in whole clock ticks, so one written in seconds would become none at all.
Nanoseconds = Annotated[float, Field(ge=1, le=1e9)]
MAX_DEVICE_QUBITS = 10_000


class Lifetimes(Settings):
    t1_us: PositiveFloat | None = None
    t2_us: PositiveFloat | None = None

    @model_validator(mode="after")
    def _physical(self) -> Self:
        if self.t1_us and self.t2_us and self.t2_us > 2 * self.t1_us:
            raise ValueError(f"T2 cannot pass 2·T1, so give 't2_us' of at most {2 * self.t1_us:g}")
        return self


class UniformFigures(Lifetimes):
    """Each value replaces that of every qubit or edge. Dead ones stay dead."""

    one_qubit_error: GateError | None = None
    two_qubit_error: GateError | None = None
    readout_zero_to_one: Chance | None = None
    readout_one_to_zero: Chance | None = None
    one_qubit_ns: Nanoseconds | None = None
    two_qubit_ns: Nanoseconds | None = None
    readout_ns: Nanoseconds | None = None
    rep_delay_us: PositiveFloat | None = None


class DevicePreset(Settings):
    snapshot: str | None = None
    num_qubits: Annotated[PositiveInt, Field(le=MAX_DEVICE_QUBITS)] | None = None
    edges: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] | None = None
    two_qubit_gate: Literal["cz", "ecr", "cx", "rzz", "rxx", "iswap"] | None = None
    qubits: tuple[NonNegativeInt, ...] | None = None
    avoid: tuple[NonNegativeInt, ...] = ()
    calibration: UniformFigures = UniformFigures()

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        keys = ("num_qubits", "edges", "two_qubit_gate")
        own = [key for key in keys if getattr(self, key) is not None]
        if self.snapshot is not None:
            if own:
                raise ValueError(f"{own[0]!r} cannot change a snapshot; remove it or 'snapshot'")
            return self
        if self.num_qubits is None:
            raise ValueError("give 'snapshot', or 'num_qubits' for a chip of your own")
        for key, value in self.calibration:
            if value is None and key != "rep_delay_us":
                raise ValueError(f"the key 'calibration.{key}' is missing; add it or 'snapshot'")
        if self.edges == () and self.num_qubits > 1:
            raise ValueError(
                "'edges' is empty, so no two qubits could share a gate; list pairs such as "
                "[[0, 1], [1, 2]], or remove the key for a line"
            )
        for edge in self.edges or ():
            if max(edge) >= self.num_qubits or edge[0] == edge[1]:
                raise ValueError(
                    f"'edges' holds {list(edge)}; join two different qubits below {self.num_qubits}"
                )
        return self

    def blank_chip(self, name: str) -> Device:
        """The user's own chip before its calibration. Without `edges` it is a line."""
        size = self.num_qubits or 0
        edges = self.edges or [(q, q + 1) for q in range(size - 1)]
        gate = self.two_qubit_gate or "cz"
        zeros, ticks = np.zeros(size), np.zeros(size, dtype=np.int64)
        couplers = {(min(edge), max(edge)): Coupler(gate, edge, 0.0, 0) for edge in edges}
        readout = np.zeros((size, 2))
        chip = Device(
            name, "", 1e-9, zeros, zeros, readout, zeros, ticks, ticks, couplers, DEFAULT_REP_DELAY
        )
        return replace(chip, rzz=couplers) if gate in ROTATIONS else chip

    def applied_to(self, device: Device, name: str) -> Device:
        """`device` with this file's changes, if they leave it able to run a circuit."""
        if self.calibration == UniformFigures() and not self.avoid:
            return device
        if max(self.avoid, default=0) >= device.num_qubits:
            raise InputError(
                f"'avoid' holds {max(self.avoid)}; the last qubit is {device.num_qubits - 1}."
            )
        if both := set(self.avoid).intersection(self.qubits or ()):
            raise InputError(f"'qubits' and 'avoid' both hold {min(both)}. Remove it from one.")
        changed = self._changed(device, name)
        if (changed.readout.sum(axis=1) >= DEAD_READOUT_SUM).all():
            raise InputError(
                f"The two readout errors sum to {DEAD_READOUT_SUM} or more on every qubit, so no "
                "reading says anything. Give chances such as 0.01."
            )
        no_edge = device.usable_edges and not changed.usable_edges
        if no_edge or len(changed.dead_qubits) == changed.num_qubits:
            raise InputError("'avoid' leaves no two working neighbours. Avoid fewer qubits.")
        return changed

    def _changed(self, device: Device, name: str) -> Device:
        new = self.calibration

        def values(old: Floats, value: float | None, unit: float = 1.0) -> Floats:
            return old.copy() if value is None else np.full(len(old), value * unit)

        def ticks(old: Ints, nanoseconds: float | None) -> Ints:
            return np.rint(values(old * 1.0, nanoseconds, 1e-9 / device.dt)).astype(np.int64)

        sx_error = values(device.sx_error, new.one_qubit_error)
        sx_error[[*device.dead_qubits, *self.avoid]] = 1.0

        def recalibrated(old: Coupler) -> Coupler:
            return old._replace(
                error=float(values(np.array([old.error]), new.two_qubit_error)[0]),
                ticks=int(ticks(np.array([old.ticks]), new.two_qubit_ns)[0]),
            )

        working = {edge: recalibrated(device.couplers[edge]) for edge in device.usable_edges}
        t1 = values(device.t1, new.t1_us, 1e-6)
        directions = (new.readout_zero_to_one, new.readout_one_to_zero)
        if new.one_qubit_error is not None or new.two_qubit_error is not None:
            # The chains were measured with other gates.
            device = replace(device, chains=None, layer_fidelities=None)
        return replace(
            device,
            name=name,
            t1=t1,
            t2=np.minimum(values(device.t2, new.t2_us, 1e-6), 2 * t1),
            readout=np.column_stack(list(map(values, device.readout.T, directions))),
            sx_error=sx_error,
            sx_ticks=ticks(device.sx_ticks, new.one_qubit_ns),
            measure_ticks=ticks(device.measure_ticks, new.readout_ns),
            couplers=device.couplers | working,
            rzz={edge: recalibrated(rotation) for edge, rotation in device.rzz.items()},
            rep_delay=new.rep_delay_us * 1e-6 if new.rep_delay_us else device.rep_delay,
            source_target=None,
        )
