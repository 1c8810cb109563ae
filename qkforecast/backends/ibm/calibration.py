"""What we keep of the calibration that a job ran under."""

from typing import Any

from qkforecast.backends.ibm.chunks import Chunk
from qkforecast.backends.ibm.preflight import instructions

_QUBIT_FIGURES = {
    "t1": "T1",
    "t2": "T2",
    "wrong_given_0": "prob_meas1_prep0",
    "wrong_given_1": "prob_meas0_prep1",
}


def summarise(properties: Any, chunk: Chunk) -> dict[str, Any]:
    """The figures of the qubits and couplers that `chunk` uses, as JSON values."""
    used = {step for part in chunk.parts for step in instructions(part.template)}
    qubits = {}
    for qubit in sorted({qubit for _, operands in used for qubit in operands}):
        figures = properties.qubit_property(qubit)
        qubits[str(qubit)] = {
            ours: figures.get(theirs, (None,))[0] for ours, theirs in _QUBIT_FIGURES.items()
        }
    couplers = {
        "-".join(map(str, gate.qubits)): figure.value
        for gate in properties.gates
        if len(gate.qubits) == 2 and (gate.gate, tuple(gate.qubits)) in used
        for figure in gate.parameters
        if figure.name == "gate_error"
    }
    date = properties.last_update_date.isoformat(timespec="minutes")
    return {"date": date, "qubits": qubits, "couplers": couplers}
