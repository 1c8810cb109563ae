"""The diagnostics of the QPINN's own circuit at several depths, or of a circuit in a file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import groupby
from typing import Any

from qkforecast.circuits.template import MAX_QUBITS
from qkforecast.circuits.time_ansatz import TimeAnsatz
from qkforecast.diagnostics import capacity
from qkforecast.diagnostics.capacity import Subject, Target
from qkforecast.errors import InputError, require_integer
from qkforecast.models.loading import read_circuit
from qkforecast.progress import track
from qkforecast.qpinn.options import DiagnoseSpec
from qkforecast.qpinn.recipe import default_qubits
from qkforecast.report.base import Report
from qkforecast.report.export import Row
from qkforecast.report.sections import Block, Findings, Section, Table
from qkforecast.studies.qpinn.inputs import find_system
from qkforecast.studies.scoring.spec import MAX_SEEDS
from qkforecast.wording import counted, shown

# Enough layers for each qubit that the circuit is close to a Haar-random one.
DEEP_LAYERS_PER_QUBIT = 4
# For estimates: about how many circuits each part differentiates.
_ROWS_PER_SEED, _OTHER_ROWS, _SCAN_ROWS = 24, 1500, 200
_COLUMNS = {
    "Layers": "layers",
    "Rank": "rank",
    "Particip.": "participation_ratio",
    "Dead": "dead_fraction",
    "Live var.": "live_variance",
    "f_max": "f_max",
    "f by FFT": "f_reached",
    "Verdict": "verdict",
}


@dataclass(frozen=True, repr=False)
class Diagnoses(Report):
    """
    Attributes:
        rows: `Diagnosis.to_dict` for each circuit, with its `layers`.
        scans: One `width_scan` for each depth.
    """

    rows: Sequence[Row]
    target: Target
    scans: Sequence[Row]

    @property
    def title(self) -> str:
        return "What limits the circuit"

    def to_dict(self) -> dict[str, Any]:
        return {
            "results": self.rows,
            "verdict": self.rows[-1]["verdict"],
            "target": self._bandwidths(),
            "scaling": self.scans,
        }

    def sections(self) -> list[Section]:
        first, last = self.rows[0], self.rows[-1]
        cells = [
            ["-" if row[key] is None else shown(row[key]) for key in _COLUMNS.values()]
            for row in self.rows
        ]
        blocks: list[Block] = [
            Table(list(_COLUMNS), cells, labels=0),
            f"Haar-random circuits have a live variance of {first['haar_variance']:.3g}.",
        ]
        if first["terms_needed"] is not None:
            tapered, plain = (
                ", ".join(f"{f:.3g}" for f in each) for each in self._bandwidths().values()
            )
            blocks.append(f"The target's 99% bandwidth is {tapered} (without a taper: {plain}).")
        if inert := last["inert_gates"]:
            names = ", ".join(f"{gate['name'].upper()} on qubit {gate['qubit']}" for gate in inert)
            blocks.append(f"Encoding gates that change only the global phase: {names}.")
        if self.scans:
            blocks.append(self._scan_table())
        return [Section("", [*blocks, Findings(self._verdicts())])]

    def _bandwidths(self) -> dict[str, list[float]]:
        return {
            "bandwidth": capacity.bandwidth(self.target).tolist(),
            "bandwidth_untapered": capacity.bandwidth(self.target, taper=False).tolist(),
        }

    def _scan_table(self) -> Table:
        header = ["Layers", *(f"n={n}" for n in self.scans[0]["qubits"]), "Per qubit", "Plateau"]
        rows = [
            [
                scan["layers"],
                *(f"{variance:.1e}" for variance in scan["live_variance"]),
                f"×{scan['factor_per_qubit']:.2f}",
                "yes" if scan["vanishes"] else "no",
            ]
            for scan in self.scans
        ]
        return Table(header, rows, 1, "Live variance against the number of qubits, n:")

    def _verdicts(self) -> list[str]:
        """Each verdict once, with the reason of the last depth that has it."""
        verdicts = []
        for verdict, (*_, last) in groupby(self.rows, key=lambda row: row["verdict"]):
            where = f" at {counted(last['layers'], 'layer')}" if last["layers"] else ""
            verdicts.append(f"Verdict{where}: {verdict}. {last['reason']}")
        return verdicts


def diagnose_qpinn(spec: DiagnoseSpec) -> Diagnoses:
    _check(spec)
    target = Target.of_system(find_system(spec.system), spec.initial_state, spec.t_max)
    encoding = spec.encoding or "once"
    steps: list[Callable[[], Row]]
    if spec.circuit:
        steps, costs = [partial(_diagnose_file, spec.circuit, target, spec.time, spec.seeds)], [1.0]
    else:
        qubits = default_qubits(target.values.shape[1]) if spec.qubits is None else spec.qubits
        circuits = [TimeAnsatz(layers, encoding, qubits) for layers in spec.layers]
        steps = [partial(_diagnose_ansatz, one, target, spec.seeds) for one in circuits]
        costs = [
            (_ROWS_PER_SEED * spec.seeds + _OTHER_ROWS) * _cost(n, qubits) for n in spec.layers
        ]
    count = len(steps)
    if spec.widths:
        for layers in (*spec.layers, None):
            steps.append(partial(width_scan, layers, spec.widths, encoding))
            costs.append(_SCAN_ROWS * sum(_cost(_depth(layers, n), n) for n in spec.widths))
    done = []
    for step in track(steps, "Diagnosing", costs):
        done.append(step())
    return Diagnoses(done[:count], target, done[count:])


def _cost(layers: int, qubits: int) -> float:
    return layers * qubits * 2.0**qubits


def _depth(layers: int | None, qubits: int) -> int:
    return layers or DEEP_LAYERS_PER_QUBIT * qubits


def _check(spec: DiagnoseSpec) -> None:
    """Refuse at once what would otherwise fail, or never end, after the depths are done."""
    if spec.circuit and spec.model_fields_set & {"layers", "encoding", "qubits", "widths"}:
        raise InputError(
            "--layers, --encoding, --qubits and --widths shape the built-in circuit. Leave them "
            "out with --circuit."
        )
    if spec.time and not spec.circuit:
        raise InputError("--time names a parameter of your own circuit. Give --circuit too.")
    require_integer("seeds", spec.seeds, 2, MAX_SEEDS)
    for width in spec.widths or ():
        require_integer("A width", width, 2, MAX_QUBITS)
    if spec.widths and len(set(spec.widths)) < 2:
        raise InputError(f"widths is {spec.widths[0]} alone; a trend needs at least two sizes.")


def _diagnose_ansatz(ansatz: TimeAnsatz, target: Target, seeds: int) -> Row:
    return {"layers": ansatz.layers, **capacity.diagnose(ansatz, target, seeds=seeds).to_dict()}


def _diagnose_file(path: str, target: Target, time: str | None, seeds: int) -> Row:
    """The target is left out if the circuit has no input, or fewer qubits than it has outputs."""
    circuit = read_circuit(path)
    names = {parameter.name for parameter in circuit.parameters}
    # OpenQASM has a gate named t, so Qiskit writes that parameter as t_0.
    if time in (None, "t") and names & {"t", "t_0", "t_1"} == {"t_0"}:
        time = "t_0"
    subject = Subject(circuit, time=time, t_max=target.t_max)
    if subject.time is None or subject.qubits < target.values.shape[1]:
        found = capacity.diagnose(subject, seeds=seeds)
    else:
        found = capacity.diagnose(circuit, target, time=time, seeds=seeds)
    return {"layers": None, **found.to_dict()}


def width_scan(layers: int | None, qubits: Sequence[int], encoding: str = "once") -> dict[str, Any]:
    """Live variance against qubits, at a fixed depth or with None at one that grows with them."""
    found = capacity.variance_by_qubits(
        lambda n: TimeAnsatz(_depth(layers, n), encoding, n), qubits
    )
    return {
        "layers": layers or f"{DEEP_LAYERS_PER_QUBIT}n",
        **asdict(found),
        "haar_variance": [capacity.haar_variance(n) for n in found.qubits],
        "factor_per_qubit": found.factor_per_qubit,
        "vanishes": found.vanishes,
    }
