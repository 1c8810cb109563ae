"""The back ends of a study: named, resolved once, and fit to send to another machine."""

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, Self

from qiskit.providers import BackendV2

from qkforecast.backends.base import Backend
from qkforecast.backends.exact import Exact
from qkforecast.backends.options import BackendOptions
from qkforecast.backends.resolve import resolve_backend, split_name
from qkforecast.backends.simulated_device import SimulatedDevice
from qkforecast.devices.calibration import Device
from qkforecast.devices.device import load_device, split_fractional
from qkforecast.devices.noise_sources import read_noise_preset
from qkforecast.errors import InputError
from qkforecast.files import user_path
from qkforecast.settings import Needs

_LONGEST_LABEL = 40


class NamedBackend(NamedTuple):
    """A back end under the name that results give it. Each task sets its own seed."""

    label: str
    backend: Backend
    fingerprint: str

    @classmethod
    def of(cls, label: str, backend: Backend) -> Self:
        if backend.spends:
            raise _spending(label)
        backend = backend.with_seed(0)
        return cls(label, backend, backend.fingerprint())

    def meets(self, needs: Needs | None) -> bool:
        """Whether an option with these needs changes what this back end answers."""
        has = Needs.DEVICE if self.backend.has_device else Needs(0)
        if self.backend.shots is not None:
            has |= Needs.SHOTS
        return needs is None or bool(needs & has)


EXACT = NamedBackend.of("exact", Exact())


class Backends:
    """Makes back ends from names, with relative paths taken from `base`."""

    def __init__(self, base: Path = Path()) -> None:
        self._base = base
        self._objects: dict[str, Backend] = {}
        self._simulators: dict[int, tuple[BackendV2, Backend]] = {}
        self._devices: dict[str, Device] = {}
        self._noises: dict[str, dict[str, Any]] = {}
        self._backends: dict[tuple[object, ...], Backend] = {}

    def name_of(self, backend: Backend | str) -> str:
        """A name that `get` takes. An object keeps all its own settings but the seed."""
        if isinstance(backend, BackendV2):
            # The simulator is kept too, so that nothing else can take its id.
            pair = backend, resolve_backend(backend)
            _, backend = self._simulators.setdefault(id(backend), pair)
        if not isinstance(backend, Backend):
            return backend
        known = (label for label, other in self._objects.items() if other is backend)
        if (label := next(known, None)) is None:
            label = " ".join(repr(backend).split())
            if len(label) > _LONGEST_LABEL or label in self._objects:
                label = f"{type(backend).__name__} {len(self._objects) + 1}"
            self._objects[label] = backend
        return label

    def get(self, backend: Backend | str, options: BackendOptions | None = None) -> NamedBackend:
        """The options apply where a named back end has them."""
        name = self.name_of(backend)
        if name in self._objects:
            return NamedBackend.of(name, self._objects[name])
        kind, own_device = split_name(name)
        if kind == "ibm":
            raise _spending(name)
        settings = {} if options is None else options.given(BackendOptions)
        shots, device = settings.pop("shots", None), settings.get("device")
        if kind not in ("noisy", "aer"):
            settings, device = {}, None
        if own_device and device:
            raise InputError(
                f"The back end {name!r} names a device, and so does the key 'device'. Write the "
                f"back end as {kind!r}, or remove the key."
            )
        if own_device:
            settings["device"] = own_device
        key = kind, *sorted(settings.items())
        if key not in self._backends:
            self._backends[key] = self._resolve(kind, settings)
        found = self._backends[key]
        if shots is not None and found.shots is not None:
            # A copy shares the resolved noise, which a grid of many points would feel.
            found = copy(found)
            found.shots = shots
        return NamedBackend.of(f"{kind}:{device}" if device else name, found)

    def device(self, name: str) -> Device:
        if name not in self._devices:
            self._devices[name] = load_device(self._located(name))
        return self._devices[name]

    def noise(self, name: str) -> str:
        """A noise that exists, written so that its files are found from any folder."""
        items = [name] if (self._base / user_path(name)).is_file() else name.split("+")
        located = "+".join(map(self._located, items))
        if name not in self._noises:
            self._noises[name] = read_noise_preset(located).model_dump(exclude_none=True)
        return located

    def contents(self) -> dict[str, Any]:
        """The hash of each named device's calibration, and the tables of each named noise."""
        devices = {name: device.digest for name, device in self._devices.items()}
        return {"devices": devices, "noise_presets": self._noises}

    def _resolve(self, kind: str, settings: Mapping[str, Any]) -> Backend:
        settings = {
            key: value for key, value in settings.items() if (key, value) != ("source", "all")
        }
        if "device" in settings:
            settings["device"] = self.device(settings["device"])
        if "noise" in settings:
            settings["noise"] = self.noise(settings["noise"])
        backend = resolve_backend(kind, **settings)
        if isinstance(backend, SimulatedDevice) and backend.has_device and "noise" not in settings:
            self.noise(str(backend.noise))  # The default noise belongs in `contents` too.
        return backend

    def _located(self, name: str) -> str:
        is_file = split_fractional(name)[0].strip().lower().endswith(".toml")
        return str(self._base / user_path(name.strip())) if is_file else name


def chosen_defaults(options: BackendOptions, backends: Sequence[NamedBackend]) -> dict[str, Any]:
    """The values that the back ends took for the options left open, where they all took one."""
    found = {}
    for key in BackendOptions.model_fields.keys() - options.given(BackendOptions).keys():
        able = (one.backend for one in backends if one.meets(BackendOptions.needs(key)))
        values = [backend.get_params(deep=False).get(key) for backend in able]
        if all(isinstance(value, str | int | float) for value in values) and len(set(values)) == 1:
            found[key] = values[0]
    return found


def _spending(name: str) -> InputError:
    return InputError(
        f"The back end {name!r} would spend QPU time, which a comparison or sweep never does. "
        "Use `qkforecast ibm plan` to run inside a budget, or noisy:DEVICE to simulate the device."
    )
