"""Choosing the qubits on which a circuit is expected to fail least."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import CZGate, Measure
from qiskit.converters import circuit_to_dag
from qiskit.transpiler import InstructionProperties, Target
from qiskit.transpiler.passes import VF2Layout
from scipy.cluster.hierarchy import DisjointSet

from qkforecast.arrays import Floats, Ints
from qkforecast.devices.budget import (
    Usage,
    coupler_faults,
    idle_faults_per_tick,
    pulse_faults,
    readout_faults,
    rzz_faults,
)
from qkforecast.devices.calibration import Device, Link
from qkforecast.errors import InputError
from qkforecast.own_process import in_own_process
from qkforecast.progress import Stage

# The physical qubit at each place. Edges connect them, in a line or in any other shape.
Line = tuple[int, ...]
# Wide enough to hold every line of up to ten qubits on a heavy-hexagon chip.
_BEAM = 20_000
# The beam narrows for circuits wider than this, so that its work stays the same.
_FULL_BEAM_QUBITS = 12
_FINALISTS = 12
# Scheduling a finalist takes time in proportion to its gates, so long circuits get fewer.
_PULSES_FOR_FINALISTS = 20_000
# The steps of Qiskit's subgraph search, before its first match and after it.
_STEPS_TO_MATCH, _STEPS_TO_IMPROVE = 30_000_000, 100_000
# For a wider circuit that search can last many seconds, unless it ends within this many steps.
QUICK_QUBITS, _QUICK_STEPS = 16, 1_000_000
_TYPICAL_LINK_GATES, _TYPICAL_PULSES = 5, 20.0


class NoLineError(InputError):
    """The device has no qubits for the circuit."""


def chain(size: int) -> list[Link]:
    """The links of a line."""
    return list(pairwise(range(size)))


def best_line(device: Device, starts: Sequence[Line], usage_on: Callable[[Line], Usage]) -> Line:
    """The qubits with the smallest error budget, among those shaped like one of `starts`.

    Idle times depend on the qubits' own gate lengths. So each start supplies the usage that ranks
    all of its shape, and the best of those are then scheduled and compared exactly.
    """
    finalists: list[Line] = []
    for start in starts:
        usage = usage_on(start)
        links = shape_of(device, start, usage)
        affordable = _PULSES_FOR_FINALISTS // max(usage.pulses.sum(), 1)
        count = max(int(min(affordable, _FINALISTS)) // len(starts), 1)
        finalists += map(tuple, ranked_lines(device, usage, links)[0][:count].tolist())
        # The beam can miss the start, and its shape can be routed differently elsewhere.
        if links != chain(len(start)) or len(start) > _FULL_BEAM_QUBITS or not finalists:
            finalists.append(start)
    return min(finalists, key=lambda line: usage_on(line).budget(device, line, line).total)


def shape_of(device: Device, line: Line, usage: Usage) -> list[Link]:
    """The links that a copy of `line` needs: those in use, and enough others to connect them."""
    others = sorted(device.links(line), key=lambda link: link[1] - link[0])
    return _connected({*usage.link_gates, *usage.link_rzz}, others, len(line))


def _connected(links: Collection[Link], others: Sequence[Link], size: int) -> list[Link]:
    groups = DisjointSet(range(size))
    for link in links:
        groups.merge(*link)
    return sorted([*links, *(link for link in others if groups.merge(*link))])


def embedding(device: Device, size: int, links: Collection[Link]) -> Line | None:
    """Good qubits on which all these links are edges, or None if none were found."""
    links = _connected(links, chain(size), size)
    typical = Counter(dict.fromkeys(links, _TYPICAL_LINK_GATES))
    usage = Usage(np.full(size, _TYPICAL_PULSES), np.zeros(size), typical, Counter())
    if _is_ruled_out(device, links):
        return None
    lines, _ = ranked_lines(device, usage, links)
    return tuple(lines[0].tolist()) if len(lines) else _searched(device, size, links)


def _is_ruled_out(device: Device, links: Sequence[Link]) -> bool:
    """What a search would take seconds to give up on: too many links, or a ring of odd length."""
    degrees = Counter(place for link in links for place in link)
    if max(degrees.values(), default=0) > max(map(len, device.neighbours)):
        return True
    if len(links) > len(device.usable_edges):
        return True
    return _has_odd_ring(links) and not _has_odd_ring(device.usable_edges)


def _has_odd_ring(links: Sequence[Link]) -> bool:
    """Whether the ends of some link must take the same of two colours."""
    colours = DisjointSet((place, colour) for link in links for place in link for colour in (0, 1))
    for a, b in links:
        colours.merge((a, 0), (b, 1))
        colours.merge((a, 1), (b, 0))
    return any(colours.connected((a, 0), (a, 1)) for a, _ in links)


def _searched(device: Device, size: int, links: Sequence[Link]) -> Line | None:
    """Qiskit's search backtracks, so it finds long lines and rings where the beam is trapped."""
    if not links:
        return None
    circuit = QuantumCircuit(size)
    for link in [*links] * _TYPICAL_LINK_GATES:
        circuit.cz(*link)
    circuit.measure_all()
    target = Target(num_qubits=device.num_qubits)
    errors = {e[::way]: device.couplers[e].error for e in device.usable_edges for way in (1, -1)}
    misread = {(q,): error for q, error in enumerate(device.readout.mean(axis=1))}
    for gate, known in ((CZGate(), errors), (Measure(), misread)):
        target.add_instruction(gate, {q: InstructionProperties(error=e) for q, e in known.items()})
    search = partial(_matched, circuit, target)
    if size <= QUICK_QUBITS:
        return search(_STEPS_TO_MATCH)
    with Stage("Searching for qubits that need no swaps"):
        return search(_QUICK_STEPS) or in_own_process(partial(search, _STEPS_TO_MATCH))


def _matched(circuit: QuantumCircuit, target: Target, steps: int) -> Line | None:
    search = VF2Layout(target=target, seed=-1, call_limit=(steps, _STEPS_TO_IMPROVE), max_trials=0)
    search.run(circuit_to_dag(circuit))
    layout = search.property_set["layout"]
    return None if layout is None else tuple(layout[qubit] for qubit in circuit.qubits)


def regions(device: Device, size: int) -> Iterator[Line]:
    """Connected groups of qubits, the tightest first, and one of each look."""
    found: dict[tuple[int, ...], Line] = {}
    faults = readout_faults(device)
    for root in np.argsort(faults, kind="stable").tolist():
        if root not in device.dead_qubits and len(group := _grown(device, root, size)) == size:
            links = device.links(group)
            degrees = np.bincount(np.ravel(links).astype(int), minlength=size)
            found.setdefault((-len(links), *sorted(-degrees)), group)
    return (found[look] for look in sorted(found))


def _grown(device: Device, root: int, size: int) -> Line:
    """Each next qubit is the one with the most edges into the group, and then the first met."""
    group: dict[int, None] = {}
    edges_in = Counter({root: 0})
    while edges_in and len(group) < size:
        group[qubit := max(edges_in, key=edges_in.__getitem__)] = None
        del edges_in[qubit]
        edges_in.update(other for other in device.neighbours[qubit] if other not in group)
    return tuple(group)


def line_shape(device: Device, line: Line, links: Collection[Link]) -> object:
    """All that a circuit compiled on these links takes from its qubits. Many others share it.

    The direction of a CZ counts too: it decides the order of the circuit's angles.
    """
    figures = []
    for a, b in ((line[a], line[b]) for a, b in sorted(links)):
        gate, _, _, ticks = device.coupler(a, b)
        facing = device.gate_order(a, b)[0] == a, device.gate_order(b, a)[0] == a
        rzz = device.rzz.get((min(a, b), max(a, b)))
        figures.append((gate, ticks, facing, rzz and (rzz.gate, rzz.ticks, rzz.qubits[0] == a)))
    return tuple(figures), device.sx_ticks[list(line)].tobytes()


def ranked_lines(device: Device, usage: Usage, links: Sequence[Link]) -> tuple[Ints, Floats]:
    """Qubits on which these connected links are edges, and their expected faults, fewest first.

    A beam search grows them place by place.
    """
    size = len(usage.pulses)
    place_costs = (
        np.outer(usage.pulses, pulse_faults(device))
        + np.outer(usage.idle_ticks, idle_faults_per_tick(device))
        + readout_faults(device)
    )
    edges = _Edges(device)
    beam = _BEAM
    if size > _FULL_BEAM_QUBITS:
        beam = max(beam * _FULL_BEAM_QUBITS // (size * max(edges.degree.max(), 4)), 1)

    def link_costs(place: int, other: int, edge: Ints) -> Floats:
        link = min(place, other), max(place, other)
        costs = usage.link_gates[link] * edges.gate_faults[edge]
        return costs + usage.link_rzz[link] * edges.rzz_faults[edge] if usage.link_rzz else costs

    lines = np.setdiff1d(np.arange(device.num_qubits), list(device.dead_qubits))[:, np.newaxis]
    costs = place_costs[0, lines[:, 0]]
    column = {0: 0}
    for place, (anchor, *others) in _growth(size, links):
        parent, edge = edges.leaving(lines[:, column[anchor]])
        fresh = (lines[parent] != edges.ends[edge, np.newaxis]).all(axis=1)
        parent, edge = parent[fresh], edge[fresh]
        costs, ends = costs[parent] + link_costs(place, anchor, edge), edges.ends[edge]
        for other in others:
            joined, edge = edges.between(lines[parent, column[other]], ends)
            parent, ends = parent[joined], ends[joined]
            costs = costs[joined] + link_costs(place, other, edge)
        costs += place_costs[place, ends]
        kept = np.argsort(costs, kind="stable")[:beam]
        lines, costs = np.column_stack([lines[parent[kept]], ends[kept]]), costs[kept]
        column[place] = len(column)
    order = np.argsort(costs, kind="stable")
    return lines[order][:, [column[place] for place in range(size)]], costs[order]


def _growth(size: int, links: Sequence[Link]) -> Iterator[tuple[int, list[int]]]:
    """Each place after place 0 with the earlier ones that it joins, the most constrained first."""
    neighbours: list[list[int]] = [[] for _ in range(size)]
    for a, b in links:
        neighbours[a].append(b)
        neighbours[b].append(a)
    placed: set[int] = set()
    joins: dict[int, list[int]] = {0: []}
    while joins:
        place = max(joins, key=lambda one: len(joins[one]))
        placed.add(place)
        if earlier := joins.pop(place):
            yield place, earlier
        for other in neighbours[place]:
            if other not in placed:
                joins.setdefault(other, []).append(place)


class _Edges:
    """A device's working edges in both directions, numbered by the qubit that they leave."""

    def __init__(self, device: Device) -> None:
        usable = device.usable_edges
        pairs = np.array(usable, dtype=np.int64).reshape(-1, 2)
        sources, ends = np.concatenate([pairs, pairs[:, ::-1]]).T
        order = np.argsort(sources, kind="stable")
        self.ends = ends[order]
        couplers = [device.couplers[edge] for edge in usable]
        self.gate_faults = np.tile(coupler_faults(device, couplers), 2)[order]
        self.rzz_faults = (
            np.tile(rzz_faults(device, usable), 2)[order] if device.rzz else np.empty(0)
        )
        self.degree = np.bincount(sources, minlength=device.num_qubits)
        self._first = np.cumsum(self.degree) - self.degree
        self._names = sources[order] * device.num_qubits + self.ends

    def leaving(self, qubits: Ints) -> tuple[Ints, Ints]:
        """For every edge that leaves one of `qubits`: that one's index, and the edge."""
        index, turn = np.nonzero(np.arange(self.degree.max()) < self.degree[qubits, np.newaxis])
        return index, self._first[qubits[index]] + turn

    def between(self, sources: Ints, ends: Ints) -> tuple[Ints, Ints]:
        """The indices of the pairs that an edge joins, and those edges."""
        names, order = sources * len(self.degree) + ends, np.argsort(self._names)
        edge = order[np.searchsorted(self._names[order], names) % max(len(order), 1)]
        joined = np.flatnonzero(self._names[edge] == names)
        return joined, edge[joined]
