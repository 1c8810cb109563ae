"""What twirling and dynamical decoupling make of compiled steps, as IBM's client applies them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import pi

from qkforecast.devices.calibration import Device
from qkforecast.devices.native import Role
from qkforecast.devices.noise import Noise
from qkforecast.devices.steps import Part, Step, with_delays
from qkforecast.errors import InputError

# In a twirled circuit this step stands for the time and the error of a pulse.
PULSE = "id"
_PULSES_PER_LAYER = 2


def as_executed(part: Part, noise: Noise, role: Role) -> Sequence[Step]:
    """The part's steps once twirling and decoupling, where they are on, have rewritten them."""
    device, (_, twirling, decoupling) = noise.device, noise.execution
    if not (twirling or decoupling):
        return part.steps
    steps = [step for step in part.steps if step.name != "delay"]
    if twirling:
        steps = list(_in_layers(steps, device, part.line, role))
    if device.min_delay_ticks is not None:
        steps = with_delays(steps, len(part.line), 1, late=True)
    elif decoupling:
        raise InputError(
            f"Decoupling fills waits with pulses, but {device.short_name} has no delays. Turn it "
            "off, or use a device that schedules its gates."
        )
    return list(_decoupled(steps, device, part.line, role)) if decoupling else steps


def gate_layers(steps: Sequence[Step]) -> list[list[int]]:
    """The indices of the two-qubit gates, each in the earliest layer that it can join."""
    depth: dict[int, int] = defaultdict(int)
    layers: dict[int, list[int]] = defaultdict(list)
    for k, step in enumerate(steps):
        if len(step.places) == 2:
            layer = max(depth[place] for place in step.places)
            layers[layer].append(k)
            depth |= dict.fromkeys(step.places, layer + 1)
    return list(layers.values())


def _in_layers(
    steps: Sequence[Step], device: Device, line: Sequence[int], role: Role
) -> Iterator[Step]:
    """Each layer between barriers, after two pulses on every qubit that has been in a gate.

    The random Paulis merge into those pulses, and so do the circuit's own one-qubit gates, which
    then take no time. That includes the last ones of a first half, which join the second's first.
    """
    # Each run of one-qubit gates, by its place and the gate that it comes before.
    runs: dict[tuple[int, int], list[Step]] = {}
    last: dict[int, list[Step]] = defaultdict(list)
    for k, step in enumerate(steps):
        if len(step.places) == 1:
            last[step.places[0]].append(step)
        else:
            runs |= {(place, k): last.pop(place, []) for place in step.places}
    waiting = {
        place: iter([*(run for (own, _), run in runs.items() if own == place), last[place]])
        for place in range(len(line))
    }
    active = {place for place, _ in runs} if role is Role.BRA else set()
    # The places whose next run has been written already, while they wait for their gate.
    ready: set[int] = set()

    def dressing(places: set[int]) -> Iterator[Step]:
        barrier = Step("barrier", tuple(sorted(places)))
        yield barrier
        for place in barrier.places:
            pulse = Step(PULSE, (place,), ticks=int(device.sx_ticks[line[place]]))
            yield from _dressed([] if place in ready else next(waiting[place]), pulse, device)
            ready.add(place)
        yield barrier

    for layer in gate_layers(steps):
        busy = {place for k in layer for place in steps[k].places}
        active |= busy
        yield from dressing(active)
        yield from (steps[k] for k in layer)
        yield Step("barrier", tuple(sorted(active)))
        ready -= busy
    if role is Role.KET:
        unwritten = sorted(waiting.keys() - ready)
        yield from (step._replace(ticks=0) for place in unwritten for step in next(waiting[place]))
    else:
        yield from dressing(set(waiting))


def _dressed(run: Sequence[Step], pulse: Step, device: Device) -> Iterator[Step]:
    left = _PULSES_PER_LAYER
    for step in run:
        yield step._replace(ticks=0)
        if left and (step.name, step.params) != device.rz:
            left -= 1
            yield pulse
    yield from [pulse] * left


def _decoupled(
    steps: Sequence[Step], device: Device, line: Sequence[int], role: Role
) -> Iterator[Step]:
    """X and its inverse at a quarter and at three quarters of each wait that has room for them."""
    started = set(range(len(line))) if role is Role.BRA else set()
    for step in steps:
        place = step.places[0]
        flip = Step("x", (place,), ticks=int(device.sx_ticks[line[place]]))
        if step.name != "delay":
            started.update(step.places)
        if step.name != "delay" or place not in started or step.ticks <= 2 * flip.ticks:
            yield step
            continue
        slack = step.ticks - 2 * flip.ticks
        outer, inner = (step._replace(ticks=t) for t in (slack // 4, slack - 2 * (slack // 4)))
        there, back = (Step("rz", (place,), (angle,)) for angle in (pi, -pi))
        sequence = outer, flip, inner, there, flip, back, outer
        yield from (one for one in sequence if one.ticks or one.name != "delay")


def is_waiting(step: Step) -> bool:
    """Whether the step is part of a wait: a delay, or a gate that decoupling put there."""
    return step.name in ("delay", "x") or (step.name == "rz" and step.column is None)
