"""A snapshot that is kept on disk is the one that qiskit-ibm-runtime gives."""

import pytest
from qiskit_ibm_runtime.fake_provider import FakeFez

from qkforecast import InputError
from qkforecast.devices import snapshots
from qkforecast.devices.device import load_device
from qkforecast.devices.targets import device_from_backend

fresh = snapshots.snapshot.__wrapped__


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "user_cache_path", lambda *_, **__: tmp_path / "kept")
    return tmp_path / "kept"


@pytest.mark.parametrize("fractional", [False, True])
def test_a_kept_device_is_the_back_ends_own(kept, monkeypatch, fractional):
    own = device_from_backend(FakeFez(), fractional=fractional or None)
    fresh("fez", not fractional), fresh("fez", fractional)
    monkeypatch.setattr(snapshots, "_kinds", None)
    device = fresh("fez", fractional)
    assert (device.digest, device.benchmarks_digest) == (own.digest, own.benchmarks_digest)
    assert set(device.source_target.operation_names) == set(own.source_target.operation_names)


def test_a_damaged_or_unwritable_cache_changes_nothing(kept):
    kept.write_text("A file is in the folder's place.")
    first = fresh("manila", False).digest
    kept.unlink()
    fresh("manila", False)
    (path,) = kept.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    assert fresh("manila", False).digest == first
    assert path.stat().st_size > 100


def test_a_refreshed_calibration_is_read_again(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "_files", lambda _: [tmp_path / "props.json"])
    for text in ("1", "2"):
        (tmp_path / "props.json").write_text(text)
        fresh("manila", False)
    assert len(list(kept.iterdir())) == 2


@pytest.mark.parametrize("name", ["fractional", "../fez", ""])
def test_only_a_back_ends_name_is_a_snapshot(name):
    with pytest.raises(InputError, match="Unknown device"):
        load_device(name)
