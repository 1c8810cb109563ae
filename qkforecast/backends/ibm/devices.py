"""IBM's devices as ours: their names, today's calibration, and the best of them."""

from pathlib import Path

import numpy as np

from qkforecast.backends.ibm import limits
from qkforecast.backends.ibm.service import Service
from qkforecast.circuits.aerot import AeRot
from qkforecast.circuits.template import CircuitBatch
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import pair_cost
from qkforecast.devices.device import DeviceLike, split_fractional
from qkforecast.devices.preset import DevicePreset
from qkforecast.devices.targets import device_from_backend
from qkforecast.devices.tiles import find_tiles
from qkforecast.errors import InputError
from qkforecast.progress import track
from qkforecast.settings import presets

BEST = "best"


def ibm_name(device: DeviceLike) -> str:
    """What IBM calls a device: "kingston", a snapshot of it or a preset of it is ibm_kingston."""
    device, _ = split_fractional(device)
    name = device if isinstance(device, str | Path) else getattr(device, "name", None)
    if name is None:
        raise InputError(f"device is {device!r}; give a name such as 'ibm_kingston', or 'best'.")
    if preset := _preset(device):
        if preset.snapshot is None:
            raise InputError(
                f"The device {device} is not one of IBM's, since its file names no 'snapshot'. "
                "Give a name such as 'kingston', or simulate it with noisy:DEVICE."
            )
        name = preset.snapshot
    name = str(name).strip().lower().removeprefix("fake").removeprefix("_")
    return name if "_" in name or name == BEST else f"ibm_{name}"


def live_device(
    service: Service, device: DeviceLike, batch: CircuitBatch | None = None, tiles: int | str = 1
) -> Device:
    """Today's calibration. "best" gives the most signal per QPU second for pairs from `batch`.

    That counts every one of the `tiles` on which they would run.
    """
    device, fractional = split_fractional(device)

    def calibrated(name: str) -> Device:
        backend = service.backend(name, fractional=fractional)
        return device_from_backend(backend, fractional=fractional)

    if (name := ibm_name(device)) != BEST:
        live = calibrated(name)
        preset = _preset(device)
        return live if preset is None else preset.applied_to(live, name).pin(preset.qubits)
    batch = batch or AeRot().encode(np.ones((1, 32)))
    ranked = []
    for name, listing in track(service.devices().items(), "Comparing devices"):
        if listing["status"]["name"] != "online" or service.outage(name):
            continue
        try:
            candidate = calibrated(name)
            cost = pair_cost(candidate, batch[:1])
            gain = find_tiles(candidate, batch, tiles).gain
        except InputError:  # It has too few working qubits, or no fractional gates.
            continue
        seconds = limits.execution_seconds(candidate.rep_delay, cost.duration)
        # A corrected entry's variance falls with the shots and with the square of the signal.
        ranked.append((gain * cost.budget.fidelity**2 / seconds, candidate))
    if not ranked:
        raise InputError(
            f"No device of the instance {service.instance.description} is active with a working "
            f"line of {batch.num_qubits} qubits. Try again later, or name a snapshot such as "
            "kingston."
        )
    return max(ranked, key=lambda entry: entry[0])[1]


def _preset(device: DeviceLike) -> DevicePreset | None:
    if isinstance(device, Path) or str(device).lower().endswith(".toml"):
        return DevicePreset.from_toml(str(device))
    path = presets("backends").get(device) if isinstance(device, str) else None
    return None if path is None else DevicePreset.from_toml(path)
