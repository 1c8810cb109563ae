"""A device's calibration as plain numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from qiskit.transpiler import Target
from scipy.cluster.hierarchy import DisjointSet

from qkforecast.arrays import Floats, Ints
from qkforecast.errors import InputError, require_integer
from qkforecast.hashing import digest

# IBM reports a failed calibration as an error of 1; at 0.5 a gate is already pure noise.
DEAD_GATE_ERROR = 0.5
# With both directions of readout error this high in sum, a reading says almost nothing.
DEAD_READOUT_SUM = 0.9

# Two qubits or places, in rising order.
Link = tuple[int, int]


class Coupler(NamedTuple):
    """The two-qubit gate of one edge, on `qubits` in the direction that the device runs it."""

    gate: str
    qubits: tuple[int, int]
    error: float
    ticks: int


class Spelling(NamedTuple):
    """A gate's name on a device, and the fixed parameters that come before any free one."""

    name: str
    params: tuple[float, ...] = ()


PLAIN_RZ, PLAIN_SX = Spelling("rz"), Spelling("sx")


@dataclass(frozen=True, eq=False)
class Device:
    """Arrays have one row per physical qubit. Times are seconds, and ticks are units of `dt`.

    Attributes:
        readout: (qubits, 2) chances of reading 1 for 0, and 0 for 1.
        couplers: By their two qubits in rising order.
        min_delay_ticks: The shortest delay allowed, or None where the device has no delays.
        pinned: The qubits that the user chose, if any, in the order of the circuit's own.
        estimated: The quantities that the calibration lacked somewhere, and we filled in.
        two_way: The edges whose gate runs in the order that a circuit writes it. The others'
            runs in their coupler's.
        rzz: The edges' two-qubit rotation by any angle, such as Heron's fractional `rzz`.
        rzz_is_bounded: Whether that angle must lie between 0 and π/2.
        has_rx: Whether one pulse turns a qubit by any angle. It has the figures of `sx`.
        date: When it was calibrated, as YYYY-MM-DD, if the back end says.
        couplings: Rows of an edge's two qubits and its ZZ coupling in hertz, where measured.
        chains: Rows of qubits, padded with -1, whose `layer_fidelities` were measured.
        from_format_1: Whether it comes from an IBM run folder whose circuits format 1 routed.
        source_target: The back end's own target, while the calibration is still its own.
    """

    name: str
    family: str
    dt: float
    t1: Floats
    t2: Floats
    readout: Floats
    sx_error: Floats
    sx_ticks: Ints
    measure_ticks: Ints
    couplers: dict[tuple[int, int], Coupler]
    rep_delay: float
    rz: Spelling = PLAIN_RZ
    sx: Spelling = PLAIN_SX
    min_delay_ticks: int | None = 1
    coordinates: Floats | None = None
    pinned: tuple[int, ...] | None = None
    estimated: tuple[str, ...] = ()
    two_way: tuple[tuple[int, int], ...] = ()
    rzz: dict[Link, Coupler] = field(default_factory=dict)
    rzz_is_bounded: bool = False
    has_rx: bool = False
    date: str | None = None
    couplings: Floats | None = None
    chains: Ints | None = None
    layer_fidelities: Floats | None = None
    from_format_1: bool = False
    source_target: Target | None = field(default=None, repr=False)

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.num_qubits} qubits>"

    @property
    def short_name(self) -> str:
        """As a user types it. Qiskit calls the snapshot of Kingston fake_kingston."""
        return self.name.removeprefix("fake_")

    @property
    def num_qubits(self) -> int:
        return len(self.t1)

    @cached_property
    def digest(self) -> str:
        per_qubit = (self.t1, self.t2, self.readout, self.sx_error, self.sx_ticks)
        timing = (self.dt, self.min_delay_ticks, self.measure_ticks)
        couplers = list(self.couplers.values())
        rzz = [list(self.rzz.values()), self.rzz_is_bounded, self.has_rx] if self.rzz else []
        gates = (couplers, self.rz, self.sx)
        routing = ["format 1"] if self.from_format_1 else []
        return digest(per_qubit, timing, *gates, self.pinned, *self.two_way, *rzz, *routing)

    @property
    def pulse_gates(self) -> list[str]:
        """The names of the one-qubit gates that take a pulse."""
        return sorted({self.sx.name, "rx"}) if self.has_rx else [self.sx.name]

    def coupler(self, a: int, b: int) -> Coupler:
        return self.couplers[min(a, b), max(a, b)]

    def gate_on(self, name: str, qubits: Sequence[int]) -> Coupler:
        """An edge's rotation if it has this name, or else its usual gate."""
        rotation = self.rzz.get((min(qubits), max(qubits)))
        return rotation if rotation and rotation.gate == name else self.coupler(*qubits)

    def gate_order(self, a: int, b: int) -> tuple[int, int]:
        """The order in which the device runs a gate that a circuit writes on `a` and `b`."""
        return (a, b) if (min(a, b), max(a, b)) in self._two_way else self.coupler(a, b).qubits

    def links(self, qubits: Sequence[int]) -> list[Link]:
        """The working edges among these qubits, each as its two places in the list."""
        place = {qubit: k for k, qubit in enumerate(qubits)}
        ends = ((k, place.get(other, -1)) for q, k in place.items() for other in self.neighbours[q])
        return sorted((a, b) for a, b in ends if a < b)

    def two_qubit_instructions(self, line: Sequence[int]) -> list[tuple[str, tuple[int, ...]]]:
        """The name and the qubits of each two-qubit gate that a circuit on `line` may run."""
        found: list[tuple[str, tuple[int, ...]]] = []
        for a, b in ((line[a], line[b]) for a, b in self.links(line)):
            orders = sorted({self.gate_order(a, b), self.gate_order(b, a)})
            found += [(self.coupler(a, b).gate, qubits) for qubits in orders]
            if rotation := self.rzz.get((min(a, b), max(a, b))):
                found.append((rotation.gate, rotation.qubits))
        return list(dict.fromkeys(found))

    @cached_property
    def benchmarks_digest(self) -> str:
        """Apart from `digest`, since only some noise depends on these and no circuit does."""
        return digest(self.couplings, self.chains, self.layer_fidelities)

    @cached_property
    def neighbours(self) -> list[list[int]]:
        """For each qubit, those that a working edge joins it to."""
        found: list[list[int]] = [[] for _ in range(self.num_qubits)]
        for a, b in self.usable_edges:
            found[a].append(b)
            found[b].append(a)
        return found

    @cached_property
    def _two_way(self) -> frozenset[tuple[int, int]]:
        return frozenset(self.two_way)

    @cached_property
    def dead_qubits(self) -> frozenset[int]:
        dead = (self.sx_error >= DEAD_GATE_ERROR) | (self.readout.sum(axis=1) >= DEAD_READOUT_SUM)
        return frozenset(np.flatnonzero(dead).tolist())

    @cached_property
    def usable_edges(self) -> list[tuple[int, int]]:
        return [
            edge
            for edge, coupler in self.couplers.items()
            if coupler.error < DEAD_GATE_ERROR and self.dead_qubits.isdisjoint(edge)
        ]

    def pin(self, qubits: Sequence[int] | None) -> "Device":
        """This device, with circuits held to the given qubits, which edges must connect."""
        if qubits is None:
            return self
        if not np.iterable(qubits):
            raise InputError(f"The pinned qubits are {qubits!r}; list them, as in [3, 4, 5].")
        line = tuple(require_integer("A pinned qubit", q, 0, self.num_qubits - 1) for q in qubits)
        if (fault := self.line_fault(line)) and not self._connects(line):
            raise InputError(
                f"Qubits {list(line)} of {self.short_name} are not a usable line or group: "
                f"{fault}. Pin other qubits, or pin none and let them be chosen."
            )
        return replace(self, pinned=line)

    def _connects(self, qubits: Sequence[int]) -> bool:
        groups = DisjointSet(range(len(qubits)))
        for link in self.links(qubits):
            groups.merge(*link)
        return groups.n_subsets == 1 and self.dead_qubits.isdisjoint(qubits)

    def line_fault(self, line: Sequence[int]) -> str | None:
        """Why these qubits cannot run a circuit as a line, or None if they can."""
        if not line:
            return "the list is empty"
        if len(set(line)) < len(line):
            return "a qubit appears twice"
        if dead := self.dead_qubits.intersection(line):
            return f"qubit {min(dead)} is dead in the calibration"
        for a, b in pairwise(line):
            if (min(a, b), max(a, b)) not in self.couplers:
                return f"{a} and {b} are not neighbours"
            if self.coupler(a, b).error >= DEAD_GATE_ERROR:
                return f"the gate between {a} and {b} is dead in the calibration"
        return None
