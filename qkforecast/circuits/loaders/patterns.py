"""Which neighbours the brick loader entangles, and in what order. Edge e joins e and e + 1."""

from itertools import cycle, islice

# Above this size a fit takes too long, and the tree loads every window.
MAX_FITTED_QUBITS = 10

_DEFAULT_GATES = {1: 0, 2: 1, 3: 3, 4: 8, 5: 16, 6: 33, 7: 72, 8: 160, 9: 320, 10: 640}


def brick_gates(qubits: int) -> int:
    """The gates of the brick that loads any window of up to `MAX_FITTED_QUBITS` qubits."""
    return _DEFAULT_GATES[qubits]


def floor_gates(qubits: int) -> int:
    """The fewest two-qubit gates that leave a circuit as many angles as a window has freedoms."""
    return (2**qubits - qubits) // 2


def edges(qubits: int, gates: int) -> tuple[int, ...]:
    order = [*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)]
    return tuple(islice(cycle(order), gates))
