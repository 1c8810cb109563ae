import sqlite3
from contextlib import closing

import numpy as np
import pytest

from qkforecast.errors import InputError, RunError
from qkforecast.store import FILE_NAME, Record, Result, RunStore


def test_results_and_studies_outlive_the_connection(tmp_path):
    result = Result({"r2": np.float64(0.1), "name": "'; DROP TABLE tasks"}, {"gram": np.eye(2)})
    with RunStore(tmp_path / "a" / "b?#") as store:
        store.put([Record.of("h", "label", result)])
        store.save_study("first", {"seeds": [0, 1]})
        store.save_study("second", {})
        store.set("key", {"a": 1})
    with RunStore(tmp_path / "a" / "b?#", create=False) as store:
        assert store.values("h") == result.values
        np.testing.assert_array_equal(store.result("h").arrays["gram"], np.eye(2))
        assert store.result("other") is None
        assert store.kinds() == ["second", "first"]
        assert store.study("first") == {"seeds": [0, 1]}
        assert store.provenance("first")["numpy"] == np.__version__
        assert (store.get("key"), store.get("other", 3)) == ({"a": 1}, 3)
        with pytest.raises(InputError, match="holds no third study"):
            store.study("third")


def test_a_result_replaces_a_failure_but_never_the_reverse():
    with RunStore() as store:
        store.put([Record("h", "", error="broke")])
        assert not store.has("h")
        store.put([Record.of("h", "", Result({"a": 1})), Record("h", "", error="again")])
        assert (store.has("h"), store.values("h"), store.error("h")) == (True, {"a": 1}, None)


def test_a_transaction_is_all_or_nothing():
    with RunStore() as store:
        with pytest.raises(KeyboardInterrupt), store.transaction():
            store.set("key", 1)
            raise KeyboardInterrupt
        assert store.get("key") is None


def test_a_full_file_keeps_earlier_results(tmp_path):
    with RunStore(tmp_path) as store:
        store.put([Record.of("small", "", Result({}))])
        store.query("PRAGMA max_page_count = 20")
        with pytest.raises(RunError, match="free some disk space"):
            store.put([Record.of("large", "", Result({}, {"a": np.ones(100_000)}))])
        assert (store.has("small"), store.has("large")) == (True, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 99", "format 99"), ("PRAGMA application_id = 1", "another program")],
)
def test_a_foreign_file_is_refused_untouched(tmp_path, change, message):
    RunStore(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.execute(change)
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(InputError, match=message):
        RunStore(tmp_path)
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_bad_folders_are_named(tmp_path):
    with pytest.raises(InputError, match=r"holds no run\.sqlite"):
        RunStore(tmp_path / "missing", create=False)
    assert not (tmp_path / "missing").exists()
    (tmp_path / FILE_NAME).write_text("not a database, but long enough to have a header")
    with pytest.raises(InputError, match="damaged"):
        RunStore(tmp_path)
    with pytest.raises(InputError, match="as a run folder"):
        RunStore(tmp_path / FILE_NAME)
