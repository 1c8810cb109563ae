"""The one place that turns a name, a file or a back end into a device."""

from pathlib import Path
from typing import TypeAlias, TypeVar

from qiskit.providers import BackendV2

from qkforecast.devices.calibration import Device
from qkforecast.devices.preset import DevicePreset
from qkforecast.devices.snapshots import bare_name, snapshot, snapshot_names
from qkforecast.devices.targets import device_from_backend
from qkforecast.errors import InputError, blaming, unknown_name
from qkforecast.files import user_path
from qkforecast.settings import presets

DeviceLike: TypeAlias = str | Path | BackendV2 | Device
_Named = TypeVar("_Named")
# After any device's name, it asks for rotations by any angle.
FRACTIONAL = "+fractional"


def load_device(device: DeviceLike) -> Device:
    """The device behind a preset's name, a snapshot's name, a TOML path or a back end."""
    if isinstance(device, Device):
        return device
    if isinstance(device, BackendV2):
        return device_from_backend(device)
    if not isinstance(device, str | Path):
        raise InputError(f"device is {device!r}; give a name, a TOML path or a Qiskit BackendV2.")
    device, fractional = split_fractional(device)
    if str(device).lower().endswith(".toml") or isinstance(device, Path):
        return _from_file(user_path(device), fractional)
    name, shipped = bare_name(device), presets("backends")
    if name in shipped:
        return _from_file(shipped[name], fractional)
    if (found := snapshot(name, fractional)) is None:
        raise unknown_name("device", device, sorted({*shipped, *snapshot_names()}))
    return found


def split_fractional(device: _Named) -> tuple[_Named | str, bool]:
    """The device without `FRACTIONAL` at the end of its name, and whether that was there."""
    if isinstance(device, str) and device.strip().lower().endswith(FRACTIONAL):
        return device.strip()[: -len(FRACTIONAL)].strip(), True
    return device, False


def _from_file(path: Path, fractional: bool) -> Device:
    preset = DevicePreset.from_toml(path)
    if preset.snapshot is None:
        if fractional:
            raise InputError(
                f"{path} names no snapshot to take fractional gates from. Leave out "
                f'{FRACTIONAL}, and write two_qubit_gate = "rzz" in it.'
            )
        base = preset.blank_chip(path.stem)
    elif found := snapshot(bare_name(preset.snapshot), fractional):
        base = found
    else:
        raise unknown_name(f"'snapshot' in {path}:", preset.snapshot, snapshot_names())
    with blaming(str(path)):
        device = preset.applied_to(base, path.stem)
    with blaming(f"{path}, key 'qubits'"):
        return device.pin(preset.qubits)
