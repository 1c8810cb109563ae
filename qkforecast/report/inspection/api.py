"""The three questions about a circuit's cost, as public functions."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from qkforecast.arrays import Progress
from qkforecast.devices.device import DeviceLike, load_device
from qkforecast.report.inspection.growth import ScalingReport
from qkforecast.report.inspection.inspection import Inspection
from qkforecast.report.inspection.ranks import RankingReport
from qkforecast.studies.inspection.ranking import load_devices
from qkforecast.studies.inspection.subject import CircuitLike, make_subject

# Two generations of Heron, Nighthawk and Eagle.
COMMON_DEVICES = ("boston", "kingston", "fez", "torino", "berlin", "brisbane")


def inspect_circuit(
    circuit: CircuitLike = "aerot",
    windows: ArrayLike | None = None,
    *,
    device: DeviceLike = "kingston",
    qubits: int | None = None,
    pin: Sequence[int] | None = None,
    tolerance: float | str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Inspection:
    """What a circuit costs on a device and why, beside stock Qiskit.

    Args:
        circuit: "aerot", "joint", "amplitude", "qpinn", a `FeatureMap`, a `TimeAnsatz` or a
            Qiskit circuit. A feature map or a circuit with parameters is costed as one kernel
            entry, and the others alone.
        windows: The rows to encode. Default: the windows of `data`.
        qubits: How many qubits. Default: as many as are pinned, or the family's own number.
        pin: The line of physical qubits to use. Default: the best.
        tolerance: The infidelity allowed in loading a window, or "auto" for the one with the
            least sum of loader and device error.
        **options: `layers` and `encoding` for the QPINN circuit; `pairs`, to cost a kernel
            entry or one circuit whatever the default; `data` (default "lorenz63"), `columns`
            and the other keys of `DataSpec`.
    """
    chip = load_device(device).pin(pin)
    if qubits is None and windows is None and isinstance(circuit, str) and chip.pinned:
        qubits = len(chip.pinned)
    subject = make_subject(circuit, windows, qubits=qubits, **options)
    return Inspection(subject, chip, tolerance, progress)


def circuit_scaling(
    circuit: CircuitLike = "aerot",
    *,
    device: DeviceLike = "kingston",
    devices: DeviceLike | Sequence[DeviceLike] | None = None,
    shots: int = 1024,
    qubits: int | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> ScalingReport:
    """Gates and depth on `device` for 2 to 10 qubits, or for 1 to 10 layers of the QPINN circuit.

    Args:
        devices: Where to find the size at which the signal falls under the noise of `shots`
            shots. "all" is every snapshot. Default: `device` and six common ones.
        qubits, encoding: Those of the QPINN circuit.
    """
    subject = make_subject(circuit, qubits=qubits, encoding=encoding)
    others = load_devices([device, *COMMON_DEVICES] if devices is None else devices)
    return ScalingReport(subject, load_device(device), others, shots, progress)


def rank_devices(
    circuit: CircuitLike = "aerot",
    windows: ArrayLike | None = None,
    *,
    devices: DeviceLike | Sequence[DeviceLike] = "all",
    tolerance: float | str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> RankingReport:
    """Devices by a circuit's expected error: by default every Heron, Nighthawk and Eagle snapshot.

    The other arguments are those of `inspect_circuit`.
    """
    subject = make_subject(circuit, windows, **options)
    return RankingReport(subject, load_devices(devices), tolerance, progress)
