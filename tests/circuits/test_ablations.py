from functools import reduce

import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from sklearn.base import clone

from qkforecast import AeRot, AerShots, FidelityKernel, InputError, Noisy, Shots
from qkforecast.circuits.ablations import (
    Entangled,
    Interleaved,
    ReversedBits,
    RotationsOnly,
    Shuffled,
    Unnormalised,
)
from tests.oracles import smooth_windows

MAPS = [RotationsOnly(), Unnormalised(), ReversedBits(), Interleaved(), Shuffled(), Entangled()]
GROUPED = [[0, 1, 2], [3, 4, 5], [6, 7]]


def turns(angles, blocks, steps=range(3)):
    factors = [np.eye(2)] * len(blocks)
    for qubit, block in enumerate(blocks):
        for step in (step for step in steps if step < len(block)):
            cos, sin = np.cos(angles[block[step]] / 2), np.sin(angles[block[step]] / 2)
            gate = (
                np.diag([cos - 1j * sin, cos + 1j * sin]) if step % 2 else [[cos, -sin], [sin, cos]]
            )
            factors[qubit] = gate @ factors[qubit]
    return reduce(np.kron, factors)


def literal_state(name, x):
    unit = x / np.linalg.norm(x)
    angles = unit / 0.3
    order = np.random.default_rng(0).permutation(8)
    z = 1 - 2 * (np.arange(8)[:, None] >> np.arange(3) & 1)
    zz = np.diag(np.exp(-0.25j * np.pi * (z[:, :-1] * z[:, 1:]).sum(axis=1)))
    return {
        "RotationsOnly": turns(angles, GROUPED)[:, 0],
        "Unnormalised": turns(x / 0.3 / np.sqrt(8), GROUPED) @ unit,
        "ReversedBits": turns(angles, GROUPED[::-1]) @ unit,
        "Interleaved": turns(angles, [[0, 3, 6], [1, 4, 7], [2, 5]]) @ unit,
        "Shuffled": turns(angles, [order[block] for block in GROUPED]) @ unit,
        "Entangled": turns(angles, GROUPED, [2]) @ zz @ turns(angles, GROUPED, [0, 1]) @ unit,
    }[name]


@pytest.mark.parametrize("feature_map", MAPS, ids=repr)
def test_the_circuit_and_the_kernel_follow_the_formula(feature_map):
    windows = smooth_windows(4, 8)
    states = np.array([literal_state(type(feature_map).__name__, x) for x in windows])
    assert Statevector(feature_map.circuit(windows[0])).equiv(states[0])
    gram = FidelityKernel(clone(feature_map))(windows)
    assert gram == pytest.approx(np.abs(states.conj() @ states.T) ** 2, abs=1e-12)
    assert np.abs(gram - FidelityKernel(AeRot())(windows)).max() > 0.01


@pytest.mark.parametrize(("size", "expected"), [(8, 0.815408), (16, 0.109121), (32, 0.451493)])
def test_the_reversed_order_has_its_reference_value(size, expected):
    j = np.arange(size)
    pair = [np.sin(0.3 * j) + 0.2, np.sin(0.3 * j + 0.4) + 0.1]
    assert FidelityKernel(ReversedBits())(pair)[0, 1] == pytest.approx(expected, abs=1e-6)


def test_the_entangling_sweep_starts_at_aerot():
    windows = smooth_windows(5, 32)
    start = FidelityKernel(Entangled(theta=0))(windows)
    assert start == pytest.approx(FidelityKernel(AeRot())(windows), abs=1e-12)


def test_each_seed_shuffles_in_its_own_way():
    first, second = (FidelityKernel(Shuffled(seed=s))(smooth_windows(4, 16)) for s in (0, 1))
    assert np.abs(first - second).max() > 0.01


@pytest.mark.parametrize("feature_map", MAPS, ids=repr)
@pytest.mark.parametrize(
    "backend", [Shots(8000), AerShots(shots=8000), Noisy(strength=0.0, shots=None)], ids=repr
)
def test_every_back_end_gives_the_same_kernel(feature_map, backend):
    windows = smooth_windows(3, 8)
    measured = FidelityKernel(feature_map, backend).estimate(windows).value
    assert measured == pytest.approx(FidelityKernel(feature_map)(windows), abs=0.03)


@pytest.mark.parametrize(
    ("feature_map", "message"),
    [(Entangled(theta=np.nan), "theta"), (Shuffled(seed=-1), "seed"), (Unnormalised(0), "scale")],
)
def test_a_bad_setting_is_named(feature_map, message):
    with pytest.raises(InputError, match=message):
        feature_map.encode(smooth_windows(2, 8))
