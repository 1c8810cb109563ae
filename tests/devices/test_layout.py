from itertools import combinations

import pytest

from qkforecast.devices import layout
from qkforecast.devices.device import load_device


def ring(size):
    return [*layout.chain(size), (0, size - 1)]


@pytest.mark.parametrize(("size", "links"), [(41, ring(41)), (6, list(combinations(range(6), 2)))])
def test_what_cannot_fit_is_not_searched_for(monkeypatch, size, links):
    monkeypatch.delattr(layout, "ranked_lines")
    assert layout.embedding(load_device("kingston"), size, links) is None


@pytest.mark.parametrize(("name", "size"), [("kingston", 12), ("miami", 4), ("yorktown", 3)])
def test_a_ring_that_fits_is_found(name, size):
    device = load_device(name)
    assert set(ring(size)) <= set(device.links(layout.embedding(device, size, ring(size))))


def test_the_search_finds_the_same_qubits_in_any_process(monkeypatch):
    device, found = load_device("kingston"), []
    for qubits, steps in ((99, 0), (16, 1_000_000), (16, 1)):
        monkeypatch.setattr(layout, "QUICK_QUBITS", qubits)
        monkeypatch.setattr(layout, "_QUICK_STEPS", steps)
        found.append(layout._searched(device, 28, ring(28)))
    assert found[0] and found == [found[0]] * 3
