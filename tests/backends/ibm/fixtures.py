"""The mock service as a fixture. Importing `mock` into a test module is all that it takes."""

import pytest

from qkforecast.backends.ibm import limits
from tests.backends.ibm.mock_service import MockService


@pytest.fixture
def mock(monkeypatch, tmp_path):
    """Points every URL of IBM's client at a mock, in an empty home, and shortens our waits."""
    from qiskit_ibm_runtime.accounts import management

    service = MockService()
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(home / "account.json"))
    # The client otherwise reads the whole call stack for every request.
    quiet = {"HOME": str(home), "USAGE_DATA_OPT_OUT": "True"}
    for name, value in {**service.environment, **quiet}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(limits, "TAG_SECONDS", 0.3)
    monkeypatch.setattr(limits, "FIRST_POLL_SECONDS", 0.02)
    monkeypatch.setattr(limits, "OUTAGE_SECONDS", 0.3)
    monkeypatch.setattr(limits, "RATE_LIMIT_PAUSES", (0.01, 0.01))
    monkeypatch.setattr(limits, "DOWNLOAD_PAUSES", (0.01,))
    yield service
    service.close()
    assert not service.rejections
