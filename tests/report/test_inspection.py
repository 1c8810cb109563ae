import re

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkforecast.devices.device import load_device
from qkforecast.report.inspection import chip, circuits
from qkforecast.report.inspection.api import inspect_circuit, rank_devices


def test_a_notebook_gets_figures_and_a_users_names_stay_text():
    circuit = QuantumCircuit(2, name="<b>mine</b>")
    circuit.ry(Parameter(r"cost $\frac{$"), 0)
    circuit.cx(0, 1)
    html = inspect_circuit(circuit, [[0.3], [0.5]], device="custom")._repr_html_()
    assert html.count("data:image/png") == 4
    assert "&lt;b&gt;mine" in html
    assert "<b>" not in html


def test_the_text_map_puts_each_qubit_where_the_chip_has_it():
    device = load_device("berlin")
    line = inspect_circuit(device=device).cost.qubits
    marks = chip.chip_text(device, line).split()
    assert len(marks) == 120
    assert {place: int(mark) for place, mark in enumerate(marks) if mark.isdigit()} == {
        qubit: qubit for qubit in line
    }


def test_a_chip_without_coordinates_is_laid_out_by_its_couplers():
    device = load_device("washington")
    places = chip._positions(device, [0, 1])
    lengths = [np.linalg.norm(places[a] - places[b]) for a, b in device.couplers]
    assert len(places) == 127
    assert max(lengths) < 3 * min(lengths)


def test_the_native_drawing_and_the_timeline_hold_every_gate():
    inspection = inspect_circuit(qubits=3, device="fez")
    drawing, counts = inspection.drawings()["native"], inspection.cost.gate_counts
    assert len(re.findall("┤ sx ├", drawing, re.IGNORECASE)) == counts["sx"]
    assert drawing.count("■") == 2 * counts["cz"]
    spans = circuits._spans(inspection.device, inspection.cost)
    assert sum(map(len, spans.values())) == counts["sx"] + 2 * counts["cz"] + 3
    end = max(start + length for each in spans.values() for start, length in each)
    np.testing.assert_allclose(end * 1e-6, inspection.cost.duration)


def test_a_ranking_without_any_usable_device_still_shows():
    ranking = rank_devices(devices=["kyoto"])
    assert "No device can run" in str(ranking)
    assert "no usable line" in ranking._repr_html_()
