"""Which neighbours the brick loader entangles, and in what order."""

from functools import lru_cache
from math import ceil

from qkforecast.circuits.loaders.tree import tree_gates
from qkforecast.errors import InputError

# A brick's gates in time order. Edge e joins qubits e and e + 1.
Pattern = tuple[int, ...]

# The fewest gates that were seen to load every window, in a time that is worth the saving.
_FULL_GATES = {1: 0, 2: 1, 3: 3, 4: 7, 5: 14, 6: 30, 7: 62, 8: 128, 9: 258, 10: 520}
MAX_FITTED_QUBITS = max(_FULL_GATES)
# Above that size only shallow bricks can be fitted in seconds.
_MAX_SHALLOW_GATES = 256

# Found by search, one digit to an edge. The shallow ones suit smooth windows.
_SEARCHED = {
    4: "2 21 212 1021 10210 102110 1021021",
    5: "3 32 323 2132 21321 213021 2130210 21302210 321021302 3210210210 32102102102 "
    "321021021302 3210213021302 10213213021302",
}
# No one pattern of six gates loads every Lorenz-63 window to 2e-2. These take most of the rest.
_SPARES = {(5, 6): ("213023", "130213", "213012")}

# In a shallow brick, each edge gets this share of the gates of the edge above it.
_TAPER = 0.6


def default_gates(qubits: int) -> int:
    """The two-qubit gates that load one window by default."""
    return _FULL_GATES[qubits] if qubits <= MAX_FITTED_QUBITS else tree_gates(qubits)


def floor_gates(qubits: int) -> int:
    """The fewest two-qubit gates that leave a circuit as many angles as a window has freedoms."""
    return ceil((2**qubits - 1 - qubits) / 2)


def gate_ladder(qubits: int) -> list[int]:
    """The brick sizes among which a tolerance chooses: every one to 16, then a tenth apart."""
    top = _FULL_GATES.get(qubits, _MAX_SHALLOW_GATES)
    ladder = [0]
    while ladder[-1] < top:
        gates = ladder[-1]
        ladder.append(min(top, gates + 1 if gates < 16 else ceil(1.1 * gates)))
    return ladder


def deeper_gates(qubits: int) -> list[int]:
    """The brick sizes for a window that the default one misses. The tree comes after them."""
    sizes = {ceil(growth * default_gates(qubits)) for growth in (1.1, 1.4)}
    return sorted(gates for gates in sizes if gates < tree_gates(qubits))


@lru_cache(maxsize=1024)
def pattern(qubits: int, gates: int) -> Pattern:
    """The family's member with this many gates."""
    if qubits == 1 and gates:
        raise InputError(f"loader_gates is {gates}, but one qubit has no neighbour. Give 0.")
    if qubits > MAX_FITTED_QUBITS and gates > _MAX_SHALLOW_GATES:
        raise InputError(
            f"loader_gates is {gates}; on {qubits} qubits at most {_MAX_SHALLOW_GATES} can be "
            "fitted. Give fewer, or leave it out to load exactly."
        )
    searched = _SEARCHED.get(qubits, "").split()
    if 0 < gates <= len(searched):
        return tuple(map(int, searched[gates - 1]))
    return _brickwork(qubits, gates)


@lru_cache(maxsize=1024)
def candidates(qubits: int, gates: int) -> tuple[Pattern, ...]:
    """The patterns to try on a window before it is given more gates."""
    found = [pattern(qubits, gates)]
    found += [tuple(map(int, digits)) for digits in _SPARES.get((qubits, gates), ())]
    # A finely sampled window is a short one on the top qubits, with the others unentangled.
    for top in range(max(_SEARCHED), min(qubits, MAX_FITTED_QUBITS)):
        if gates <= _FULL_GATES[top] * 2 / 3:
            found.append(tuple(edge + qubits - top for edge in pattern(top, gates)))
            break
    return tuple(dict.fromkeys(found))


def _brickwork(qubits: int, gates: int) -> Pattern:
    """Layers of odd and even edges in turn, in which the low edges stop early.

    The amplitude's index is time, so the low qubits hold fine detail and a smooth window
    hardly entangles them. The taper fades as the brick nears the size that loads anything.
    """
    taper = _TAPER ** max(0.0, 1 - gates / max(1, default_gates(qubits)))
    slots = [(layer, 1 - edge % 2, edge) for layer in range(gates) for edge in range(qubits - 1)]
    slots.sort(key=lambda slot: ((slot[0] + 0.5) / taper ** max(0, qubits - 3 - slot[2]), slot))
    return tuple(edge for _, _, edge in sorted(slots[:gates]))
