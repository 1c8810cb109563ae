"""Devices in order of the error that one circuit is expected to meet on them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from qkforecast.arrays import Progress
from qkforecast.devices.calibration import Device
from qkforecast.devices.device import DeviceLike, load_device, snapshot_names
from qkforecast.devices.layout import NoLineError
from qkforecast.errors import InputError
from qkforecast.studies.inspection.costing import Costing, cost_values
from qkforecast.studies.inspection.subject import Subject

# Beyond this, transpiling for every device would take most of a minute.
MAX_STOCK_QUBITS = 7


class Unusable(NamedTuple):
    device: Device
    reason: str


def load_devices(devices: DeviceLike | Sequence[DeviceLike]) -> list[Device]:
    """Each device once. "all" stands for every Heron, Nighthawk and Eagle snapshot."""
    names = devices if isinstance(devices, list | tuple) else [devices]
    if not names:
        raise InputError('devices is empty; name at least one, or give "all".')
    every = (each for name in names for each in (snapshot_names() if name == "all" else [name]))
    return list({(d.name, d.digest): d for d in map(load_device, every)}.values())


def device_label(device: Device) -> str:
    """The name that --device takes."""
    return device.name.removeprefix("fake_")


class Ranking:
    """
    Attributes:
        ranked: One costing for each device that can run the circuit, best first.
        unusable: The other devices.
    """

    def __init__(
        self,
        subject: Subject,
        devices: Sequence[Device],
        tolerance: float | str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.subject = subject
        self.with_stock = subject.batch.num_qubits <= MAX_STOCK_QUBITS
        self.unusable: list[Unusable] = []
        done: list[tuple[Costing, dict[str, Any]]] = []
        for count, device in enumerate(devices, 1):
            try:
                costing = Costing(subject, device, tolerance)
            except NoLineError as error:
                self.unusable.append(Unusable(device, str(error)))
            else:
                done.append((costing, self._row(costing)))
            if progress:
                progress(count, len(devices))
        done.sort(key=lambda item: item[1]["expected_error"])
        self.ranked = [costing for costing, _ in done]
        self.rows = [{"rank": rank, **row} for rank, (_, row) in enumerate(done, 1)]

    def _row(self, costing: Costing) -> dict[str, Any]:
        device = costing.device
        return {
            "device": device_label(device),
            "family": device.family,
            "expected_error": costing.cost.budget.total + costing.loader_error,
            **cost_values(costing.cost),
            "self_fidelity": costing.self_fidelity,
            "seconds_per_shot": costing.cost.duration + device.rep_delay,
            "tolerance": costing.tolerance,
            "stock": cost_values(costing.stock) if self.with_stock else None,
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "circuit": self.subject.name,
            "qubits": self.subject.batch.num_qubits,
            "results": self.rows,
            "unusable": [
                {"device": device_label(device), "family": device.family, "reason": reason}
                for device, reason in self.unusable
            ],
        }
