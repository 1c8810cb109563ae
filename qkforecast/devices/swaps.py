"""A search for swaps that knows two things which Qiskit's Sabre does not.

Gates that commute may run in any order, and a swap that follows a gate on the same pair adds one
CX rather than three. The search is greedy, with a random temperament for each trial.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qkforecast.arrays import Floats, Ints
from qkforecast.compiled import compiled, inner

_GROUPS_AHEAD = 4
SWAP_PRICE = 3
_TO_RUN, _RUN, _JOINED = range(3)


class Problem(NamedTuple):
    """Two-qubit gates on wires. A group is a stretch of one wire whose gates commute.

    Attributes:
        wires, groups: (gates, 2) for both ends of each gate. A wire's groups have consecutive
            numbers, and `first_group` has each wire's first and then the count of all.
        members: The gates of one group after another, each group starting at `first_member`.
        joint_price: What a swap adds that follows each gate.
    """

    wires: Ints
    groups: Ints
    first_group: Ints
    members: Ints
    first_member: Ints
    joint_price: Ints

    @classmethod
    def of(cls, wires: Ints, stretches: Ints, joint_price: Ints, size: int) -> "Problem":
        """`stretches` has a number for each end, which rises along a wire from group to group."""
        names, groups = np.unique(
            np.column_stack([wires.ravel(), stretches.ravel()]), axis=0, return_inverse=True
        )
        order = np.argsort(groups, kind="stable")
        first_group = np.searchsorted(names[:, 0], np.arange(size + 1))
        first_member = np.searchsorted(groups[order], np.arange(len(names) + 1))
        return cls(wires, groups.reshape(-1, 2), first_group, order // 2, first_member, joint_price)


class Found(NamedTuple):
    """The gates that the swaps add, the moves, and the place where each wire ends.

    A move is a gate and -1, -1; or a swap's two places after the gate that it joins, or after -1.
    A gate that a swap joins runs there, and not where it was first listed.
    """

    price: int
    moves: Ints
    places: Ints


class _Temperament(NamedTuple):
    """What one trial values.

    Attributes:
        weights: Of a gate, by how many groups ahead it is.
        nearness: Of two wires, by their distance.
        thrift: Of a swap, by its price.
        whims: Factors that the swaps' scores take in turn.
    """

    weights: Floats
    nearness: Floats
    thrift: Floats
    whims: Floats


class _State(NamedTuple):
    """By wire: its place, and its coming and latest groups. By place, the wire that it holds.

    By group, its gates left to run.
    """

    places: Ints
    held: Ints
    current: Ints
    latest: Ints
    left: Ints
    gates: Ints


def search(problem: Problem, links: Ints, distances: Ints, places: Ints, trials: int) -> Found:
    """The cheapest of `trials` ways to run the gates with wire k starting at `places[k]`."""
    size, gates = len(places), len(problem.wires)
    # Between two gates, a trial wanders for no longer than it can then take to be led.
    moves = np.empty((gates * (2 * distances.max() + 4), 3), np.int64)
    best = Found(np.iinfo(np.int64).max, moves[:0], places)
    for seed in range(trials):
        coming, left = problem.first_group[:-1].copy(), np.diff(problem.first_member)
        latest, to_run = np.full(size, -1), np.full(gates, _TO_RUN)
        state = _State(places.copy(), np.argsort(places), coming, latest, left, to_run)
        price, count = _trial(
            problem, links, distances, _temperament(seed, size), state, moves, best.price
        )
        if price < best.price:
            best = Found(price, moves[:count].copy(), state.places)
    return best


@lru_cache(maxsize=2048)
def _temperament(seed: int, size: int) -> _Temperament:
    generator = np.random.default_rng(seed)
    foresight, power, thrift, whim = generator.uniform([0.1, -2, 0, 0], [0.7, 1, 1.5, 1])
    return _Temperament(
        foresight ** np.arange(_GROUPS_AHEAD),
        -(np.arange(size + 1).clip(1) ** power) / power,
        np.arange(SWAP_PRICE + 1).clip(1) ** -thrift,
        1 + whim**2 * generator.random(251),
    )


@compiled(_nrt=False, error_model="numpy")
def _trial(
    problem: Problem,
    links: Ints,
    distances: Ints,
    mood: _Temperament,
    state: _State,
    moves: Ints,
    limit: int,
) -> tuple[int, int]:
    """The price, and the number of `moves` written. It gives up once the price reaches `limit`."""
    places, held = state.places, state.held
    # A plain 0 would make Numba compile each callee once more, for that value.
    count: int = np.intp(0)  # type: ignore[assignment]
    price = stalled = turn = 0
    while price < limit:
        written, nearest = _run_neighbours(problem, distances, state, moves, count)
        if written > count:
            count, stalled = written, 0
            continue
        if nearest < 0:
            break
        source, goal = places[problem.wires[nearest, 0]], places[problem.wires[nearest, 1]]
        # A search that goes round in circles is led straight to its nearest gate.
        is_led = stalled > 2 + distances[source, goal]
        best, best_score, best_joined = 0, 0.0, -1
        for link in range(len(links)):
            here, there = links[link, 0], links[link, 1]
            if not is_led:
                gain = _gain(problem, distances, mood, state, held[here], there)
                gain += _gain(problem, distances, mood, state, held[there], here)
            elif source in (here, there):
                gain = 1.0 * (distances[source, goal] - distances[here + there - source, goal])
            else:
                continue
            if gain > 0:
                joined, turn = _joinable(problem, state, held[here], held[there]), turn + 1
                cost = SWAP_PRICE if joined < 0 else problem.joint_price[joined]
                score = gain * mood.thrift[cost] * mood.whims[turn % len(mood.whims)]
                if score > best_score:
                    best, best_score, best_joined = link, score, joined
        if best_score == 0:
            stalled = len(places) + 3
            continue
        here, there = links[best, 0], links[best, 1]
        moves[count, 0], moves[count, 1], moves[count, 2] = best_joined, here, there
        count, stalled = count + 1, stalled + 1
        price += SWAP_PRICE if best_joined < 0 else problem.joint_price[best_joined]
        if best_joined >= 0:
            state.gates[best_joined] = _JOINED
        held[here], held[there] = held[there], held[here]
        places[held[here]], places[held[there]] = here, there
    return price, count


@inner
def _run_neighbours(
    problem: Problem, distances: Ints, state: _State, moves: Ints, count: int
) -> tuple[int, int]:
    """Runs the gates that can. Returns the new count of moves, and the nearest waiting gate."""
    places, _, current, latest, left, gates = state
    nearest = -1
    gap = len(places)
    for wire in range(len(places)):
        group = current[wire]
        if group == problem.first_group[wire + 1]:
            continue
        for member in range(problem.first_member[group], problem.first_member[group + 1]):
            gate = problem.members[member]
            a, b = problem.wires[gate, 0], problem.wires[gate, 1]
            is_next = (
                problem.groups[gate, 0] == current[a] and problem.groups[gate, 1] == current[b]
            )
            if gates[gate] != _TO_RUN or not is_next:
                continue
            distance = distances[places[a], places[b]]
            if distance == 1:
                gates[gate] = _RUN
                moves[count, 0], moves[count, 1], moves[count, 2] = gate, -1, -1
                count += 1
                for end in (a, b):
                    latest[end] = current[end]
                    left[latest[end]] -= 1
                    if left[latest[end]] == 0:
                        current[end] += 1
            elif distance < gap:
                nearest = gate
                gap = distance
    return count, nearest


@inner
def _gain(
    problem: Problem, distances: Ints, mood: _Temperament, state: _State, wire: int, to: int
) -> float:
    """How much nearer a move brings a wire to its coming partners, the soonest counting most."""
    gain, now = 0.0, state.current[wire]
    for group in range(now, min(now + _GROUPS_AHEAD, problem.first_group[wire + 1])):
        for member in range(problem.first_member[group], problem.first_member[group + 1]):
            gate = problem.members[member]
            side = 1 if problem.wires[gate, 0] == wire else 0
            partner = problem.wires[gate, side]
            ahead = max(group - now, problem.groups[gate, side] - state.current[partner])
            there = state.places[partner]
            if state.gates[gate] == _TO_RUN and ahead < _GROUPS_AHEAD and there != to:
                old, new = distances[state.places[wire], there], distances[to, there]
                gain += mood.weights[ahead] * (mood.nearness[new] - mood.nearness[old])
    return gain


@inner
def _joinable(problem: Problem, state: _State, a: int, b: int) -> int:
    """A gate on these wires that has run and commutes with all that ran on them since, or -1."""
    group, other = state.latest[a], state.latest[b]
    if group >= 0:
        for member in range(problem.first_member[group], problem.first_member[group + 1]):
            gate = problem.members[member]
            shared = problem.groups[gate, 0] + problem.groups[gate, 1] == group + other
            if shared and state.gates[gate] == _RUN:
                return gate
    return -1
