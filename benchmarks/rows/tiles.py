"""States measured in every Pauli basis on all of Kingston's tiles, under its noise."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.harness import Row, cpu_seconds
from benchmarks.peers import SCALE, lorenz_windows
from benchmarks.rows.noisy import forget
from qkforecast import AeRot, AerShots, Measurements, Noisy
from qkforecast.devices import tiles

WINDOWS = 110
BASES = tuple(map("".join, product("XYZ", repeat=4)))


def forget_tiles() -> None:
    forget()
    tiles.clear_cache()


def rows() -> Iterator[Row]:
    request = Measurements(AeRot(SCALE).encode(lorenz_windows(WINDOWS)[:, :16]), bases=BASES)
    ours, _ = cpu_seconds(lambda: Noisy(tiles="auto").answer(request), before=forget_tiles)
    theirs, sampled = cpu_seconds(
        lambda: AerShots("kingston", tiles="auto").answer(request), repeats=1
    )
    expected = Noisy(tiles="auto", shots=None).answer(request).value
    errors = (sampled.value - expected) / np.sqrt(expected * (1 - expected) / sampled.shots)
    assert abs(errors.std() - 1) < 0.02
    work = f"Noisy states on tiles, {WINDOWS} windows"
    yield Row(work, "Aer, tile by tile", ours, theirs, 50, f"{len(BASES)} settings")
