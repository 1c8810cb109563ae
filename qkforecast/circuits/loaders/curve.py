"""What each further gate buys on given windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.loaders.choose import load
from qkforecast.circuits.loaders.patterns import gate_ladder
from qkforecast.circuits.template import Loading
from qkforecast.progress import track


class Curve(NamedTuple):
    """(sizes,) two-qubit gates per window, and the (sizes, windows) infidelity of the best fits."""

    gates: Ints
    infidelity: Floats


def infidelity_curve(amplitudes: Floats, gates: Sequence[int] | None = None) -> Curve:
    """Fit (windows, 2**qubits) unit vectors at each size, by default all that a tolerance tries.

    The sizes have different patterns, so one more gate can suit a window a little worse.
    """
    sizes = gate_ladder(amplitudes.shape[1].bit_length() - 1) if gates is None else gates
    infidelity = np.empty((len(sizes), len(amplitudes)))
    for index, size in enumerate(
        track(sizes, "Trying loader sizes", [1 + size**2 for size in sizes])
    ):
        for group in load(amplitudes, Loading(gates=size)):
            infidelity[index, group.rows] = group.infidelity
    return Curve(np.array(sizes), infidelity)
