"""Between Qiskit's back ends and our calibration arrays."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import combinations
from math import ceil, pi
from typing import Any

import numpy as np
from qiskit.circuit import Instruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2, QubitProperties
from qiskit.transpiler import InstructionProperties, Target

from qkforecast.arrays import Floats, Ints
from qkforecast.devices.benchmarked import with_benchmarks
from qkforecast.devices.calibration import DEAD_GATE_ERROR, Coupler, Device, Link, Spelling
from qkforecast.devices.entanglers import ENTANGLERS, ROTATIONS, SELF_INVERSE
from qkforecast.errors import InputError

DEFAULT_REP_DELAY = 250e-6
# Ways to write a Z rotation and a square root of X, each up to a phase, best first.
_RZ = (*map(Spelling, ("rz", "p", "u1")), Spelling("u", (0, 0)), Spelling("u3", (0, 0)))
_SX = (
    Spelling("sx"),
    Spelling("rx", (pi / 2,)),
    Spelling("u2", (-pi / 2, pi / 2)),
    *(Spelling(name, (pi / 2, -pi / 2, pi / 2)) for name in ("u", "u3")),
)


def device_from_backend(backend: BackendV2, *, fractional: bool | None = None) -> Device:
    """The calibration of any back end. A missing value is taken to be among the worst tenth.

    Args:
        fractional: Whether to use rotations by any angle. None does if the target offers them.
    """
    properties = backend.properties() if hasattr(backend, "properties") else None
    target = _fractional_target(backend.target, properties) if fractional else backend.target
    rz, sx = (next((s for s in ways if s.name in target), None) for ways in (_RZ, _SX))
    if rz is None or sx is None or not target.num_qubits:
        raise InputError(
            f"The device {backend.name} offers {', '.join(sorted(target.operation_names))}; "
            "circuits need a fixed number of qubits with rz and sx, or rx, or u. Use another."
        )
    qubits = range(target.num_qubits)
    dt = target.dt or 1e-9
    estimated: list[str] = []

    def filled(what: str, values: Iterable[Any], quantile: float, absent: float) -> Floats:
        array = np.array(list(values), dtype=float)
        missing = np.isnan(array) | (array < 0)
        if missing.any():
            estimated.append(what)
            known = array[~missing]
            array[missing] = (
                np.quantile(known, quantile, method="nearest") if known.size else absent
            )
        return array

    def ticks(what: str, instructions: Iterable[Any]) -> Ints:
        seconds = filled(what, (getattr(i, "duration", None) for i in instructions), 0.5, 0.0)
        step = target.pulse_alignment
        return np.array([ceil(round(s / dt) / step) * step for s in seconds], dtype=np.int64)

    def errors(what: str, instructions: Iterable[Any]) -> Floats:
        return filled(what, (getattr(i, "error", None) for i in instructions), 0.9, 0.0)

    def on_each_qubit(name: str) -> list[Any]:
        return [target[name].get((q,)) if name in target else None for q in qubits]

    lifetimes = target.qubit_properties or [None for _ in qubits]
    t1 = filled("T1", (getattr(q, "t1", None) or None for q in lifetimes), 0.1, np.inf)
    t2 = filled("T2", (getattr(q, "t2", None) or None for q in lifetimes), 0.1, np.inf)
    sx_error = errors("one-qubit error", on_each_qubit(sx.name))
    sx_error[[not target.instruction_supported(sx.name, (q,)) for q in qubits]] = 1.0

    def best_on_each_edge(names: Iterable[str]) -> dict[Link, Coupler]:
        gates = _two_qubit_gates(target, names)
        calibrations = [calibration for _, _, calibration in gates]
        couplers = [
            Coupler(name, pair, float(error), int(length))
            for (name, pair, _), error, length in zip(
                gates,
                errors("two-qubit error", calibrations),
                ticks("two-qubit duration", calibrations),
                strict=True,
            )
        ]
        # Where an edge has several gates or directions, the last and so the best one stays.
        couplers.sort(key=lambda c: (-c.error, -list(ENTANGLERS).index(c.gate), -c.qubits[0]))
        return dict(sorted({(min(c.qubits), max(c.qubits)): c for c in couplers}.items()))

    usual = [name for name in SELF_INVERSE if name in target]
    couplers = best_on_each_edge(usual or ENTANGLERS)
    # A simulator lists every gate, for no qubits in particular, and its noise is on the usual ones.
    rotations = [name for name in ROTATIONS if name in target and None not in target[name]]
    if not usual:
        rotations = list(ROTATIONS)
    elif fractional is False:
        rotations = []
    rzz = {
        edge: rotation
        for edge, rotation in best_on_each_edge(rotations).items()
        if edge in couplers and rotation.error < min(DEAD_GATE_ERROR, _worth(couplers[edge]))
    }
    if fractional and not rzz:
        raise InputError(
            f"{backend.name.removeprefix('fake_')} has no working fractional gates in its "
            "calibration. Use its usual gates, or a Heron device such as kingston."
        )
    configuration = backend.configuration() if hasattr(backend, "configuration") else None
    coordinates = getattr(configuration, "coords", None)
    updated = getattr(properties, "last_update_date", None)
    device = Device(
        name=backend.name,
        family=(getattr(configuration, "processor_type", None) or {}).get("family", ""),
        dt=dt,
        t1=t1,
        t2=np.minimum(t2, 2 * t1),
        readout=_two_way_readout(properties, errors("readout error", on_each_qubit("measure"))),
        sx_error=sx_error,
        sx_ticks=ticks("one-qubit duration", on_each_qubit(sx.name)),
        measure_ticks=ticks("readout duration", on_each_qubit("measure")),
        couplers=couplers,
        rep_delay=getattr(configuration, "default_rep_delay", None) or DEFAULT_REP_DELAY,
        rz=rz,
        sx=sx,
        min_delay_ticks=target.min_length if target.dt and "delay" in target else None,
        coordinates=np.array(coordinates, dtype=float) if coordinates else None,
        estimated=tuple(estimated),
        rzz=rzz,
        rzz_is_bounded=any(target.gate_has_angle_bounds(r.gate) for r in rzz.values()),
        has_rx=bool(rzz) and "rx" in target and not target.gate_has_angle_bounds("rx"),
        date=updated.date().isoformat() if updated else None,
        source_target=target,
    )
    return with_benchmarks(device, properties)


def _worth(coupler: Coupler) -> float:
    """The error past which a rotation is worse than the two gates that can stand in for it."""
    return 2 * coupler.error + 1e-12


def _fractional_target(target: Target, properties: Any) -> Target:
    """A snapshot's target leaves out `rzz` and `rx`, although its calibration has them."""
    if properties is None or any(name in target for name in ROTATIONS):
        return target
    target = deepcopy(target)
    for name in {"rzz", "rx"}.intersection(g.gate for g in properties.gates):
        calibrations = {
            qubits: InstructionProperties(figures["gate_length"][0], figures["gate_error"][0])
            for qubits, figures in properties.gate_property(name).items()
        }
        bounds = [(0, pi / 2)] if name == "rzz" else None
        gate = get_standard_gate_name_mapping()[name]
        target.add_instruction(gate, calibrations, angle_bounds=bounds)
    return target


def _two_qubit_gates(target: Target, names: Iterable[str]) -> list[tuple[str, Link, Any]]:
    gates = []
    for name in filter(target.__contains__, names):
        for pair, calibration in target[name].items():
            # A gate without qubits runs anywhere, as on a simulator.
            pairs = [pair] if pair else combinations(range(target.num_qubits), 2)
            gates += [(name, qubits, calibration) for qubits in pairs]
    return gates


def _two_way_readout(properties: Any, symmetric: Floats) -> Floats:
    """A target holds only the mean of the two directions, which biases the all-zeros count."""
    readout = np.column_stack([symmetric, symmetric])
    for qubit, entries in enumerate(getattr(properties, "qubits", [])[: len(readout)]):
        values = {entry.name: entry.value for entry in entries}
        both = np.array([values.get("prob_meas1_prep0"), values.get("prob_meas0_prep1")], float)
        if np.isfinite(both).all():
            readout[qubit] = both
    return readout


def instruction_ticks(device: Device, operation: Instruction, qubits: Sequence[int]) -> int:
    """How long one of the device's own instructions takes on these physical qubits."""
    name = operation.name
    if name == "delay":
        return operation.duration
    if name == "measure":
        return int(device.measure_ticks[qubits[0]])
    if len(qubits) == 2 and name != "barrier":
        return device.gate_on(name, qubits).ticks
    is_pulse = (name, tuple(operation.params)) == device.sx or name in ("rx", "x")
    return int(device.sx_ticks[qubits[0]]) if is_pulse else 0


def target_of(device: Device) -> Target:
    """The device as Qiskit's transpiler sees it."""
    if device.source_target is not None:
        return device.source_target
    lifetimes = [QubitProperties(t1, t2) for t1, t2 in zip(device.t1, device.t2, strict=True)]
    target = Target(num_qubits=device.num_qubits, dt=device.dt, qubit_properties=lifetimes)
    standard = get_standard_gate_name_mapping()
    nothing = np.zeros(device.num_qubits)
    one_qubit = {
        device.rz.name: (nothing, nothing),
        device.sx.name: (device.sx_ticks, device.sx_error),
        "x": (device.sx_ticks, device.sx_error),
        "measure": (device.measure_ticks, device.readout.mean(axis=1)),
    }
    if device.has_rx:
        one_qubit["rx"] = device.sx_ticks, device.sx_error
    for name, (ticks, errors) in one_qubit.items():
        calibrations = map(InstructionProperties, ticks * device.dt, errors)
        target.add_instruction(standard[name], {(q,): c for q, c in enumerate(calibrations)})
    target.add_instruction(standard["delay"], {(q,): None for q in range(device.num_qubits)})
    couplers = [*device.couplers.values(), *device.rzz.values()]
    for name in sorted({coupler.gate for coupler in couplers}):
        edges = {
            qubits: InstructionProperties(c.ticks * device.dt, c.error)
            for c in couplers
            if c.gate == name
            for qubits in ([c.qubits, c.qubits[::-1]] if name in ("cz", "rzz") else [c.qubits])
        }
        bounds = [(0, pi / 2)] if device.rzz_is_bounded and name in ROTATIONS else None
        target.add_instruction(standard[name], edges, angle_bounds=bounds)
    return target
