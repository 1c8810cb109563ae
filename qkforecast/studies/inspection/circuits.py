"""Drawings of the logical and the native circuit, and of when each gate runs."""

from typing import TYPE_CHECKING

from qiskit import QuantumCircuit, QuantumRegister
from qiskit.circuit import Gate

from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import Cost
from qkforecast.devices.entanglers import SELF_INVERSE
from qkforecast.devices.steps import standard_gate, timed
from qkforecast.report.style import GREY, PALETTE, new_figure
from qkforecast.report.text import WIDTH
from qkforecast.studies.inspection.costing import Costing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURE_COLUMNS = 24
_LABELLED_QUBITS = 20
_LOADER = "amplitudes"


def logical_circuit(costing: Costing) -> QuantumCircuit:
    """One U(x), with its parameters unbound."""
    circuit = QuantumCircuit(costing.qubits)
    if costing.loads:
        circuit.append(Gate(_LOADER, costing.qubits, []), circuit.qubits)
    return circuit.compose(costing.batch.template.circuit)


def native_circuit(cost: Cost) -> QuantumCircuit:
    """The gates that run, without angles or delays, on wires named after physical qubits."""
    wires = [QuantumRegister(1, f"q{qubit}") for qubit in cost.qubits]
    circuit = QuantumCircuit(*wires)
    for steps in cost.schedule:
        for step in steps:
            if step.name != "delay":
                boxed = Gate(step.name, len(step.places), [])
                gate = standard_gate(step.name, []) if step.name in SELF_INVERSE else boxed
                circuit.append(gate, step.places)
        circuit.barrier()
    return circuit


def opening(circuit: QuantumCircuit, layers: int) -> QuantumCircuit:
    """The first layers of a circuit."""
    start = circuit.copy_empty_like()
    start.global_phase = 0
    reached = dict.fromkeys(circuit.qubits, 0)
    for item in circuit.data:
        layer = 1 + max((reached[qubit] for qubit in item.qubits), default=0)
        reached.update(dict.fromkeys(item.qubits, layer))
        if layer <= layers:
            start.append(item)
    return start


def first_wires(circuit: QuantumCircuit, wires: int) -> QuantumCircuit:
    """The gates among its first qubits. One that reaches further is a box with its name and …."""
    kept = circuit.qubits[:wires]
    part = QuantumCircuit(*(own for own in circuit.qregs if set(own) <= set(kept)))
    if part.qubits != kept:
        part = QuantumCircuit(wires)
    for item in circuit.data:
        places = [kept.index(qubit) for qubit in item.qubits if qubit in kept]
        if len(places) == len(item.qubits):
            part.append(item.operation, places)
        elif places and item.name == "barrier":
            part.barrier(places)
        elif places:
            part.append(Gate(f"{item.name}…", len(places), []), places)
    return part


def circuit_text(circuit: QuantumCircuit, layers: int | None = None) -> str:
    """The whole circuit in rows of 80 columns, or the first row of its first `layers`."""
    if layers is None:
        return str(circuit.draw("text", fold=WIDTH))
    start = opening(circuit, layers)
    lines = str(start.draw("text", fold=-1)).split("\n")
    if len(start) == len(circuit) and max(map(len, lines)) <= WIDTH:
        return "\n".join(line.rstrip() for line in lines)
    first_row = [
        line for line in str(start.draw("text", fold=WIDTH)).split("\n") if line[:1] != "«"
    ]
    return "\n".join(line.rstrip() for line in first_row)


def circuit_figure(circuit: QuantumCircuit, layers: int) -> "Figure":
    """Qiskit's drawing of the first layers."""
    start = opening(circuit, layers)
    # Qiskit sizes its text by the width alone, so the figure must have the drawing's shape.
    depth = max(start.depth(), 1)
    rows, columns = -(-depth // _FIGURE_COLUMNS), min(depth, _FIGURE_COLUMNS) + 3
    cell = min(0.6, 9 / columns)
    height = 0.3 + 1.1 * cell * rows * (circuit.num_qubits + 1)
    figure, axes = new_figure(width=cell * columns, height=height)
    colours = {"sx": PALETTE[5], "rz": "#E5E7EB", _LOADER: PALETTE[5]}
    style = {"name": "clifford", "displaycolor": {k: (c, "#000000") for k, c in colours.items()}}
    start.draw("mpl", ax=axes, fold=_FIGURE_COLUMNS, style=style)
    # Qiskit writes its own labels as mathematics, and passes the user's names on unescaped.
    names = {p.name for p in start.parameters} | {i.label or i.name for i in start.data}
    for text in axes.texts:
        if any("$" in name and name in text.get_text() for name in names):
            text.set_parse_math(False)
    return figure


def timeline_figure(device: Device, costs: dict[str, Cost]) -> "Figure":
    """Each circuit's pulses against time, on one axis."""
    from matplotlib.patches import Patch

    heights = [min(len(cost.qubits), _LABELLED_QUBITS) + 1 for cost in costs.values()]
    figure, panels = new_figure(
        len(costs), height=1.3 + 0.2 * sum(heights), sharex=True, height_ratios=heights
    )
    colours = {"one-qubit gate": PALETTE[5], "two-qubit gate": PALETTE[1], "readout": GREY}
    for axes, (name, cost) in zip(panels, costs.items(), strict=True):
        for (kind, place), spans in _spans(device, cost).items():
            colour = list(colours.values())[kind]
            axes.broken_barh(spans, (place - 0.38, 0.76), color=colour, linewidth=0)
        step = -(-len(cost.qubits) // _LABELLED_QUBITS)
        axes.set_yticks(range(0, len(cost.qubits), step), list(map(str, cost.qubits[::step])))
        axes.set(title=name, ylabel="qubit", ylim=(len(cost.qubits) - 0.5, -0.5))
        axes.grid(axis="y", visible=False)
    panels[-1].set(xlabel="time (µs)", xlim=(0, None))
    handles = [Patch(color=colour, label=label) for label, colour in colours.items()]
    figure.legend(handles=handles, loc="outside upper right", ncols=3)
    return figure


def _spans(device: Device, cost: Cost) -> dict[tuple[int, int], list[tuple[float, float]]]:
    """(start, length) in microseconds, by kind (one qubit, two, readout) and place."""
    tick, offset = device.dt * 1e6, 0
    spans: dict[tuple[int, int], list[tuple[float, float]]] = {}
    for steps in cost.schedule:
        starts, end = timed(steps, len(cost.qubits))
        for step, start in zip(steps, starts, strict=True):
            for place in step.places if step.ticks and step.name != "delay" else ():
                span = ((offset + start) * tick, step.ticks * tick)
                spans.setdefault((len(step.places) - 1, place), []).append(span)
        offset += end
    for place, qubit in enumerate(cost.qubits[: cost.gate_counts["measure"]]):
        spans[2, place] = [(offset * tick, device.measure_ticks[qubit] * tick)]
    return spans
