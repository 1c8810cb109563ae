import numpy as np
from qiskit.circuit.library import zz_feature_map

from qkforecast.circuits.template import CircuitBatch, Template
from qkforecast.devices.device import load_device
from qkforecast.studies.inspection import stock


def test_a_process_of_its_own_transpiles_to_the_same_circuit(monkeypatch):
    device = load_device("kingston+fractional")
    batch = CircuitBatch(Template(zz_feature_map(4)), np.random.default_rng(0).random((2, 4)))
    here = stock.stock_circuit(device, batch, pairs=True)
    monkeypatch.setattr(stock, "QUICK_QUBITS", 3)
    monkeypatch.setattr("qiskit.transpiler.StagedPassManager.run", None)
    assert stock.stock_circuit(device, batch, pairs=True) == here
