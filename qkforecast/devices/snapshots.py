"""The calibrations that qiskit-ibm-runtime ships, by name.

Importing that package and parsing one takes longer than most simulations, so each device is kept
in the user's cache folder, under a hash of all that it was made from.
"""

import pickle
import warnings
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

import numpy as np
from platformdirs import user_cache_path
from qiskit.providers import BackendV2

from qkforecast.devices.calibration import Device
from qkforecast.devices.targets import device_from_backend
from qkforecast.hashing import digest

CURRENT_FAMILIES = ("Heron", "Nighthawk", "Eagle")
_LIBRARIES = "numpy", "qiskit", "qiskit-ibm-runtime"


def bare_name(name: str) -> str:
    return name.strip().lower().removeprefix("ibm_").removeprefix("fake").removeprefix("_")


def snapshot_names() -> list[str]:
    """The Heron, Nighthawk and Eagle snapshots. Older ones load too."""
    return [name for name in _kinds() if _family(name) in CURRENT_FAMILIES]


@cache
def snapshot(name: str, fractional: bool) -> Device | None:
    """None if there is no snapshot of this bare name."""
    path = _kept_at(name, fractional)
    try:
        device: Device = pickle.loads(path.read_bytes())
    except Exception:  # It is missing or damaged, and unpickling can raise anything.
        if name not in _kinds():
            return None
        device = device_from_backend(_fake_backend(name), fractional=fractional or None)
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid4().hex}")
            draft.write_bytes(pickle.dumps(device))
            draft.replace(path)
    for value in vars(device).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False  # Every caller gets this one object.
    return device


def _kept_at(name: str, fractional: bool) -> Path:
    sources = [*_files(name), *sorted(Path(__file__).parent.glob("*.py"))]
    contents = [np.fromfile(source, np.uint8) for source in sources]
    key = digest(name, fractional, contents, [version(library) for library in _LIBRARIES])
    return user_cache_path("qkforecast", appauthor=False) / f"{key}.pickle"


def _files(name: str) -> list[Path]:
    """Found without importing the package. A fake back end's `refresh` rewrites them."""
    package = find_spec("qiskit_ibm_runtime")
    folders = Path(str(package and package.origin)).parent / "fake_provider" / "backends"
    return sorted((folders / name).glob("*.json")) if name.isidentifier() else []


@cache
def _kinds() -> dict[str, type[BackendV2]]:
    from qiskit_ibm_runtime import fake_provider

    return {
        bare_name(name.removesuffix("V2")): kind
        for name, kind in sorted(vars(fake_provider).items())
        if isinstance(kind, type) and issubclass(kind, BackendV2) and name.startswith("Fake")
    }


def _fake_backend(name: str) -> BackendV2:
    with warnings.catch_warnings():
        # One snapshot warns that its figures are typical of no real chip; the docs say so.
        warnings.simplefilter("ignore", UserWarning)
        return _kinds()[name]()


@cache
def _family(name: str) -> str | None:
    processor = getattr(_fake_backend(name).configuration(), "processor_type", None)
    return (processor or {}).get("family")
