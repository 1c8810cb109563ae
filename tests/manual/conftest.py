import pytest

from tests.backends.ibm.fixtures import mock
from tests.manual.reader import Reader

__all__ = ["mock"]


@pytest.fixture
def reader(cli, mock, monkeypatch, tmp_path):
    return Reader(cli, mock, monkeypatch, tmp_path)
