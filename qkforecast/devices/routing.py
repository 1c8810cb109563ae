"""Any template, rewritten so that its two-qubit gates join neighbours among a few qubits.

Qiskit's Sabre and our own search both propose swaps, and the proposal with the fewest gates wins.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from math import pi
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from qiskit import QuantumCircuit
from qiskit.converters import circuit_to_dag
from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler import CouplingMap, Target
from qiskit.transpiler.passes import SabreLayout, SabreSwap
from qiskit.transpiler.passes.routing.algorithms import ApproximateTokenSwapper

from qkforecast.arrays import Floats, Ints
from qkforecast.circuits.template import CX, CZ, RY, RZ, CircuitBatch, Template
from qkforecast.devices.calibration import Link
from qkforecast.devices.merging import ANGLES, Stretch, merged, stretch_angles
from qkforecast.devices.shortening import (
    RZZ,
    SWAP,
    Gate,
    Shortened,
    gate_price,
    links_of,
    shortened,
    written_gates,
)
from qkforecast.devices.swaps import SWAP_PRICE, Found, Problem, search
from qkforecast.hashing import digest
from qkforecast.progress import track

# Raise this with any change to how a template is rewritten, so that no old results are reused.
_REVISION = 1
# Routing is a random search. Its effort is bounded by counts, and long circuits get fewer trials.
_SABRE_TRIALS, _OWN_TRIALS, _STARTS = 4, 256, 12
# Up to this product of two-qubit gates and places, a circuit gets every trial.
_SIZE_FOR_ALL_TRIALS = 1_500


class Graph(NamedTuple):
    """Places, the links between them, and whether those run an RZZ as one gate."""

    size: int
    links: frozenset[Link]
    has_rzz: bool = False


@dataclass(frozen=True, eq=False)
class Routed:
    """Logical qubit k starts at place k and ends at `final_places[k]`.

    Attributes:
        rewritten: The gates on places, or None where the template's own run.
        stretches: Gates of the template that others stand in for, with angles of their own.
        swap_gates: How many two-qubit gates the swaps among them add.
    """

    template: Template
    final_places: tuple[int, ...]
    rewritten: Sequence[Gate] | None = None
    stretches: Sequence[Stretch] = ()
    swap_gates: int = 0

    @cached_property
    def gates(self) -> Ints:
        """As `Template.gates`, with RZZ as one more kind."""
        if self.rewritten is None:
            return self.template.gates
        return np.array([gate[:3] for gate in self.rewritten], dtype=np.int64).reshape(-1, 3)

    @cached_property
    def links(self) -> frozenset[Link]:
        pairs = np.sort(self.gates[self.gates[:, 0] >= CX, 1:]).tolist()
        return frozenset((a, b) for a, b in pairs)

    @cached_property
    def digest(self) -> str:
        own = self.template.digest
        return own if self.rewritten is None else digest(own, self.rewritten, self.stretches)

    def batch_angles(self, batch: CircuitBatch) -> Floats:
        """(rows, gates) angles, for a batch of the template that was routed."""
        template_angles = batch.gate_angles()
        more = [stretch_angles(stretch, template_angles) for stretch in self.stretches]
        return self._picked(np.hstack([template_angles, *more]))

    def generic_angles(self, generator: np.random.Generator, rows: int) -> Floats:
        """As `Template.generic_angles`."""
        own = self.template.generic_angles(generator, rows)
        more = generator.uniform(0.1, 0.9, (rows, ANGLES * len(self.stretches)))
        return self._picked(np.hstack([own, more]))

    def _picked(self, angles: Floats) -> Floats:
        if self.rewritten is None:
            return angles
        sources = np.array([gate.source for gate in self.rewritten], dtype=np.int64)
        return np.where(sources < 0, [gate.angle for gate in self.rewritten], angles[:, sources])


class _Proposal(NamedTuple):
    """Two-qubit gates on places with swaps among them, and where each qubit ends.

    The source of each gate but a swap is its position among the `Shortened.pairs`.
    """

    gates: list[Gate]
    ends: tuple[int, ...]


@cached(LRUCache(256), key=lambda template: template.digest)
def as_written(template: Template) -> Routed:
    return Routed(template, tuple(range(template.num_qubits)))


@cached(
    LRUCache(512), key=lambda template, graph, back_home: (template.cache_key, graph, back_home)
)
def route(template: Template, graph: Graph, back_home: bool) -> Routed:
    """The template on a connected graph, as it is written unless that takes more gates.

    Args:
        back_home: End with every qubit where it began, so that the circuit can be one half of a
            pair whose other half has another template.
    """
    written = as_written(template)
    fits = written.links <= graph.links
    if fits and not written.links:
        return written
    short = _shortened(template)
    best = min(_proposals(short, graph, back_home), key=lambda one: _price(one.gates, graph))
    gates = _without_swaps(_with_rotations(short, best.gates, graph.size))
    gates, stretches = merged(gates, template, graph.has_rzz)
    if fits and _price(gates, graph) >= _price(written_gates(template), graph):
        return written
    added = min(_price(one, graph) for one in (best.gates, gates)) - _price(short.gates, graph)
    return Routed(template, best.ends, gates, stretches, max(added, 0))


def rewriting_key(template: Template) -> list[object]:
    """What a result's hash needs beside the gates: nothing if they run on a line as written."""
    size = template.num_qubits
    line = Graph(size, frozenset(pairwise(range(size))))
    if as_written(template).links <= line.links and route(template, line, False).rewritten is None:
        return []
    return [_REVISION, template.barriers]


def needed_links(template: Template) -> frozenset[Link]:
    """The links on which the template runs without any swap."""
    return links_of(_shortened(template).gates)


def starting_places(template: Template, graph: Graph, back_home: bool) -> tuple[int, list[int]]:
    """The fewest two-qubit gates found on `graph`, and the place where each qubit then starts."""
    short = _shortened(template)
    skeleton, target = _skeleton(short.pairs, graph.size), _target(graph)
    forward, backward = _searcher(short, graph), _searcher(short, graph, backward=True)
    few = _trials(short, graph, _OWN_TRIALS // 16)
    prices = {}
    for seed in track(range(_trials(short, graph, _STARTS)), "Routing"):
        sabre = SabreLayout(target, seed=seed, max_iterations=2, swap_trials=1, layout_trials=1)
        sabre.run(skeleton)
        start = np.array([sabre.property_set["layout"][qubit] for qubit in skeleton.qubits])
        if seed % 2:
            start = np.random.default_rng(seed).permutation(graph.size)
        # Where the circuit ends when it runs backward is a good place for it to start.
        for _ in range(3):
            found = forward(start, few)
            prices[tuple(start.tolist())] = found.price
            start = backward(found.places, few).places

    def priced(places: Sequence[int]) -> tuple[int, list[int]]:
        renamed = renumbered(graph, places)
        return _price_of(route(template, renamed, back_home), renamed), list(places)

    return min(map(priced, sorted(prices, key=prices.__getitem__)[: _trials(short, graph, 2)]))


def _price_of(routed: Routed, graph: Graph) -> int:
    return _price(routed.rewritten or written_gates(routed.template), graph)


def renumbered(graph: Graph, places: Sequence[int]) -> Graph:
    """The graph whose place k is `places[k]`."""
    new = {place: k for k, place in enumerate(places)}
    links = frozenset((min(new[a], new[b]), max(new[a], new[b])) for a, b in graph.links)
    return graph._replace(links=links)


def clear_cache() -> None:
    """Forget every route."""
    for function in (as_written, route, _shortened):
        function.cache_clear()


@cached(LRUCache(64), key=lambda template: template.cache_key)
def _shortened(template: Template) -> Shortened:
    return shortened(template)


def _trials(short: Shortened, graph: Graph, most: int) -> int:
    share = _SIZE_FOR_ALL_TRIALS / max(len(short.stretches) * graph.size, 1)
    return int(np.clip(most * share, 1, most))


def _searcher(
    short: Shortened, graph: Graph, *, backward: bool = False
) -> Callable[[Ints, int], Found]:
    """Our own search, as a function of the starting places and the number of trials."""
    pairs = short.pairs
    wires = np.array([gate[1:3] for gate in pairs], dtype=np.int64).reshape(-1, 2)
    prices = np.array([_joint_price(gate, graph) for gate in pairs], dtype=np.int64)
    problem = Problem.of(
        wires, -short.stretches if backward else short.stretches, prices, graph.size
    )
    links = np.array(sorted(graph.links), dtype=np.int64)
    return partial(search, problem, links, _coupling(graph).distance_matrix.astype(np.int64))


def _skeleton(pairs: Sequence[Gate], size: int) -> DAGCircuit:
    """The two-qubit gates alone. Each one's angle is its number."""
    circuit = QuantumCircuit(size)
    for number, gate in enumerate(pairs):
        circuit.rzz(number, gate.first, gate.second)
    return circuit_to_dag(circuit)


def _coupling(graph: Graph) -> CouplingMap:
    return CouplingMap([link[::step] for link in sorted(graph.links) for step in (1, -1)])


def _target(graph: Graph) -> Target:
    return Target.from_configuration(["cz"], graph.size, _coupling(graph))


def _proposals(short: Shortened, graph: Graph, back_home: bool) -> Iterator[_Proposal]:
    pairs = [gate._replace(source=number) for number, gate in enumerate(short.pairs)]
    if links_of(pairs) <= graph.links:
        yield _ended(pairs, short.ends, graph, back_home)
        return
    skeleton, target = _skeleton(pairs, graph.size), _target(graph)
    place = {qubit: index for index, qubit in enumerate(skeleton.qubits)}
    for seed in range(_trials(short, graph, _SABRE_TRIALS)):
        heuristic = ("decay", "lookahead")[seed % 2]
        gates = []
        for node in SabreSwap(target, heuristic, seed, trials=1).run(skeleton).op_nodes():
            first, second = node.qargs
            own = Gate(SWAP, 0, 0) if node.name == "swap" else pairs[round(node.params[0])]
            gates.append(Gate(own.kind, place[first], place[second], own.source))
        yield _ended(gates, short.ends, graph, back_home)
    found = _searcher(short, graph)(np.arange(graph.size), _trials(short, graph, _OWN_TRIALS))
    yield _ended(_from_moves(pairs, found.moves.tolist(), graph.size), short.ends, graph, back_home)


def _from_moves(pairs: Sequence[Gate], moves: Sequence[Sequence[int]], size: int) -> list[Gate]:
    joined = {number for number, a, _ in moves if a >= 0}
    places, gates = list(range(size)), []
    for number, a, b in moves:
        if number >= 0 and (a >= 0 or number not in joined):
            gates.append(pairs[number].moved(places))
        if a >= 0:
            gates.append(Gate(SWAP, a, b))
            _swap(places, a, b)
    return gates


def _swap(places: list[int], a: int, b: int) -> None:
    """Exchange the wires that are at the places `a` and `b`."""
    one, other = places.index(a), places.index(b)
    places[one], places[other] = b, a


def _ended(gates: list[Gate], wires: Sequence[int], graph: Graph, back_home: bool) -> _Proposal:
    places = list(range(graph.size))
    for gate in gates:
        if gate.kind == SWAP:
            _swap(places, gate.first, gate.second)
    ends = tuple(places[wire] for wire in wires)
    if not back_home or ends == (home := tuple(range(len(ends)))):
        return _Proposal(gates, ends)
    swapper = ApproximateTokenSwapper(_coupling(graph).graph.to_undirected(), seed=0)
    swaps = swapper.map(dict(zip(ends, home, strict=True)))
    return _Proposal([*gates, *(Gate(SWAP, a, b) for a, b in swaps)], home)


def _price(gates: Sequence[Gate], graph: Graph) -> int:
    """The two-qubit gates that remain of these after `_without_swaps`."""
    total = 0
    latest: list[Gate | None] = [None] * graph.size
    for gate in gates:
        kind, a, b, _, _ = gate
        if kind == SWAP:
            before = latest[a] if latest[a] is latest[b] else None
            total += SWAP_PRICE if before is None else _joint_price(before, graph)
            latest[a] = latest[b] = None
        elif kind >= CX:
            total += gate_price(gate, graph.has_rzz)
            latest[a] = latest[b] = gate
    return total


def _joint_price(gate: Gate, graph: Graph) -> int:
    """What a swap adds straight after `gate`."""
    return 2 if gate.kind == RZZ and graph.has_rzz else 1


def _with_rotations(short: Shortened, proposal: Sequence[Gate], size: int) -> list[Gate]:
    """A proposal with the one-qubit gates put back. Those of a stretch run before all of it."""
    pairs, stretches = short.pairs, short.stretches.tolist()
    waiting: list[list[Gate]] = [[] for _ in range(size)]
    before: dict[tuple[int, int], list[Gate]] = {}
    numbers = iter(stretches)
    for gate in short.gates:
        if gate.kind < CX:
            waiting[gate.first].append(gate)
            continue
        for wire, stretch in zip(gate[1:3], next(numbers), strict=True):
            before.setdefault((wire, stretch), []).extend(waiting[wire])
            waiting[wire] = []
    places, result = list(range(size)), []
    for gate in proposal:
        if gate.kind == SWAP:
            _swap(places, gate.first, gate.second)
            result.append(gate)
            continue
        own = pairs[gate.source]
        for end in zip(own[1:3], stretches[gate.source], strict=True):
            result += [rotation.moved(places) for rotation in before.pop(end, [])]
        result.append(own.moved(places))
    return result + [gate.moved(places) for run in waiting for gate in run]


def _without_swaps(gates: Sequence[Gate]) -> list[Gate]:
    """Each swap as three CX, of which the first cancels with a gate just before it."""
    pieces: list[list[Gate]] = []
    latest: dict[int, int | None] = {}
    for gate in gates:
        kind, a, b, _, _ = gate
        if kind != SWAP:
            pieces.append([gate])
        elif (before := latest.get(a)) is not None and before == latest.get(b):
            pieces[before] = _then_swap(pieces[before][0])
        else:
            pieces.append([Gate(CX, a, b), Gate(CX, b, a), Gate(CX, a, b)])
        latest[a] = latest[b] = len(pieces) - 1 if CX <= kind < SWAP else None
    return [gate for piece in pieces for gate in piece]


def _then_swap(gate: Gate) -> list[Gate]:
    kind, a, b, source, _ = gate
    crossed = [Gate(CX, b, a), Gate(CX, a, b)]
    if kind == RZZ:
        return [Gate(CX, a, b), Gate(RZ, b, b, source), *crossed]
    if kind == CZ:
        return [Gate(RY, b, b, angle=pi / 2), *crossed, Gate(RY, a, a, angle=-pi / 2)]
    return crossed
