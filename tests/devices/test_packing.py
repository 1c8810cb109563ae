from itertools import combinations

import numpy as np
import pytest

from qkforecast import AeRot, InputError, Noisy
from qkforecast.devices import tiles
from qkforecast.devices.cost import pair_cost
from qkforecast.devices.device import load_device
from qkforecast.devices.tiles import find_tiles
from tests.oracles import smooth_windows


def batch_of(qubits):
    return AeRot().encode(smooth_windows(2, 2**qubits))


@pytest.mark.parametrize(("qubits", "gain"), [(4, 22), (5, 17)])
def test_kingstons_gain(qubits, gain):
    batch, device = batch_of(qubits), load_device("kingston")
    tiling = find_tiles(device, batch)
    fidelities = [pair_cost(device, batch, line=line).budget.fidelity for line in tiling.lines]
    assert tiling.fidelities == pytest.approx(sorted(fidelities, reverse=True))
    best = pair_cost(device, batch).budget.fidelity
    assert tiling.gain == pytest.approx(np.sum(np.square(fidelities)) / best**2, rel=0.01)
    assert tiling.gain >= gain


@pytest.mark.parametrize("name", ["kingston", "torino", "brisbane", "miami"])
def test_tiles_are_working_lines_that_never_touch(name):
    device = load_device(name)
    lines = find_tiles(device, batch_of(3)).lines
    assert len(lines) > 15
    assert not any(map(device.line_fault, lines))
    for one, other in combinations(lines, 2):
        assert not any(
            a == b or (min(a, b), max(a, b)) in device.couplers for a in one for b in other
        )


def test_the_packing_depends_on_neither_the_windows_nor_the_cache():
    first = find_tiles("fez", batch_of(4))
    tiles.clear_cache()
    assert find_tiles("fez", AeRot().encode(np.eye(16))) == first
    assert find_tiles("fez", batch_of(4), 5).lines == first.lines[:5]


def test_packing_side_by_side_gives_the_same_tiles(monkeypatch):
    circuits = [(load_device(name), batch_of(4)) for name in ("fez", "torino", "manila")]
    tiles.clear_cache()
    apart = [find_tiles(*one) for one in circuits]
    tiles.clear_cache()
    tiles.pack_together(circuits)
    monkeypatch.delattr(tiles, "_candidates")
    assert [find_tiles(*one) for one in circuits] == apart


def test_avoided_qubits_stay_unused(tmp_path):
    avoided = [line[1] for line in find_tiles("kingston", batch_of(4)).lines[:5]]
    (path := tmp_path / "chip.toml").write_text(f'snapshot = "kingston"\navoid = {avoided}\n')
    lines = find_tiles(path, batch_of(4)).lines
    assert len(lines) > 20 and not set(avoided) & set(np.ravel(lines))


def test_pinned_qubits_are_the_only_tile():
    assert Noisy(qubits=(3, 2, 1), tiles="auto").lines(batch_of(3), pairs=True) == ((3, 2, 1),)
    with pytest.raises(InputError, match=r"room for 1 .* pinned"):
        Noisy(qubits=(3, 2, 1), tiles=2).tile_count(batch_of(3))


def test_too_many_tiles_are_refused_with_the_count_that_fits():
    fit = Noisy(tiles="auto").tile_count(batch_of(4))
    assert Noisy(tiles=fit).tile_count(batch_of(4)) == fit
    with pytest.raises(InputError, match=f"but kingston has room for {fit} of 4 qubits"):
        Noisy(tiles=fit + 1).tile_count(batch_of(4))
    assert find_tiles("manila", batch_of(4)).gain == 1


@pytest.mark.parametrize("bad", [0, -2, 2.5, "all", None, False])
def test_a_bad_count_is_named(bad):
    with pytest.raises(InputError, match="tiles is"):
        Noisy(tiles=bad).tile_count(batch_of(3))
