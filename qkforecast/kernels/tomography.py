"""The pure state that best explains counts in Pauli bases, and the bases to take them in.

Settings are (settings, qubits) axes, with 0 for X, 1 for Y and 2 for Z.
"""

from functools import cache

import numpy as np
from scipy.linalg import eigh, hadamard

from qkforecast.arrays import Complexes, Floats, Ints
from qkforecast.kernels.likelihood import Likelihood
from qkforecast.progress import track

_PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]], [[1, 0], [0, 1]]])
_IDENTITY = 3
# With this one, the first 24 settings of four qubits tell all stabiliser states apart.
_SCRAMBLE = 1096


def least_settings(qubits: int) -> int:
    """How many settings determine a state well.

    The phase of a GHZ state shows only in the (2/3)**n of all settings that avoid one axis of
    each qubit, and this many hold about five of those.
    """
    return 3**qubits if qubits <= 3 else round(4.8 * 1.5**qubits)


@cache
def spread_settings(qubits: int, count: int) -> Ints:
    """Settings that each add most to those before them. None comes again until all have come.

    Take a GHZ state along any axis of each qubit. A setting that avoids those axes shows either
    the sine or the cosine of its phase, and the next one shows those that were seen least.
    """
    turn = (np.arange(3)[:, np.newaxis] - np.arange(3)) % 3
    avoids, parity = np.array([0, 1, 1])[turn], np.array([0, 1, -1])[turn]
    seen = np.zeros((2, *[3] * qubits), dtype=np.int64)
    chosen: list[int] = []
    # Ties go by a scrambled order, since regular settings leave more stabiliser states open.
    order = np.argsort(np.arange(3**qubits) ** 2 * _SCRAMBLE % 65_537, kind="stable")
    for _ in range(min(count, 3**qubits)):
        # In integers, so that every machine finds the same ties.
        even, odd = 3 ** np.maximum(16 - (seen - seen.min()), 0)
        gains = _on_each_qubit(avoids, even + odd) + _on_each_qubit(parity, even - odd)
        gains.flat[chosen] = -1
        chosen.append(int(order[gains.flat[order].argmax()]))
        picked = np.zeros_like(gains)
        picked.flat[chosen[-1]] = 1
        signs = _on_each_qubit(parity.T, picked)
        seen += [signs > 0, signs < 0]
    return np.transpose(np.unravel_index(np.resize(chosen, count), [3] * qubits))


def estimate_states(
    frequencies: Floats, settings: Ints, readout: Floats, samples: int | None
) -> Complexes:
    """(rows, 2**qubits) unit vectors, each from its own row of counts alone.

    Linear inversion gives a start. The likelihood is then climbed for a pure state that is mixed
    with an unknown share of uniform noise, and misread at the given rates.

    Args:
        frequencies: (rows, settings, 2**qubits).
        readout: (settings, qubits, 2) chances of a wrong bit, given 0 and given 1.
        samples: Those behind each setting, or None for probabilities.
    """
    size = frequencies.shape[2]
    strings, place, repeats = _pauli_strings(settings)
    likelihood = Likelihood(settings, readout, samples)
    signs = hadamard(size, dtype=float)
    states = np.empty((len(frequencies), size), dtype=complex)
    for index in track(range(len(states)), "Estimating states"):
        row = frequencies[index]
        means = np.zeros(4 ** settings.shape[1])
        means[strings] = np.bincount(place.ravel(), (row @ signs).ravel()) / repeats
        _, top = eigh(_operator(means), subset_by_index=[size - 1] * 2, check_finite=False)
        states[index] = likelihood.peak(top[:, 0], row)
    return states


def state_fidelity(frequencies: Floats, ideal: Floats, settings: Ints) -> float:
    """The mean fidelity of the measured states to those that give the `ideal` probabilities.

    It is the share of the ideal Pauli means that is left in the measured ones, each string
    counted once. With all 3**n settings that is ⟨ψ|ρ|ψ⟩ itself.
    """
    size = frequencies.shape[-1]
    _, place, repeats = _pauli_strings(settings)
    weights = np.where(np.arange(size) > 0, 1 / repeats[place], 0.0)
    measured, wanted = (_parities(table) for table in (frequencies, ideal))
    total = np.sum(weights * wanted**2)
    share = np.sum(weights * wanted * measured) / total if total > 1e-9 else 1.0
    return float((1 + (size - 1) * share) / size)


def _parities(table: Floats) -> Floats:
    """The mean parity of each set of bits: a Walsh-Hadamard transform in two halves."""
    qubits = table.shape[-1].bit_length() - 1
    high, low = (hadamard(2**bits, dtype=float) for bits in (qubits // 2, qubits - qubits // 2))
    return (high @ table.reshape(-1, len(high), len(low)) @ low).reshape(table.shape)


def _pauli_strings(settings: Ints) -> tuple[Ints, Ints, Ints]:
    """The strings that are measured, which one each setting and set of bits gives, and how often.

    A string is a number in base 4, whose digit k is the axis of qubit k.
    """
    qubits = np.arange(settings.shape[1])
    included = np.arange(2 ** len(qubits))[:, np.newaxis] >> qubits & 1
    strings = ((settings - _IDENTITY) * 4**qubits) @ included.T + 4 ** len(qubits) - 1
    return np.unique(strings, return_inverse=True, return_counts=True)


def _operator(means: Floats) -> Complexes:
    """Σ means[P] P over all strings."""
    qubits = len(means).bit_length() // 2
    entries = _on_each_qubit(_PAULIS.reshape(4, 4).T, means.reshape([4] * qubits))
    rows_first = [*range(0, 2 * qubits, 2), *range(1, 2 * qubits, 2)]
    return entries.reshape([2] * 2 * qubits).transpose(rows_first).reshape(2**qubits, -1)


def _on_each_qubit(matrix: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    shape = tensor.shape
    for _ in shape:
        tensor = tensor.reshape(len(matrix), -1).T @ matrix.T
    return tensor.reshape(shape)
