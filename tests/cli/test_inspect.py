import runpy
from pathlib import Path

import numpy as np
import pytest
from qiskit import qasm3, qpy

from qkforecast.devices.snapshots import snapshot_names
from tests.oracles import measured_qubits

MINE = """
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qkforecast import QPINN, FidelityKernel, KernelForecaster
from qkforecast.circuits.time_ansatz import TimeAnsatz

ring = QuantumCircuit(3)
for qubit in range(3):
    ring.ry(Parameter(f"x{qubit}"), qubit)
ring.cx(0, 1)
ring.cx(1, 2)
for qubit in range(3):
    ring.rx(Parameter(f"x{3 + qubit}"), qubit)
bell = QuantumCircuit(2)
bell.h(0)
bell.cx(0, 1)
bell.measure_all()
kernel = FidelityKernel(ring)
forecaster = KernelForecaster(kernel)
solver = QPINN()
ansatz = TimeAnsatz(2, qubits=3)
"""


@pytest.mark.parametrize("circuit", ["aerot", "joint", "qpinn"])
def test_json_describes_the_exported_circuit(cli, tmp_path, circuit):
    path = tmp_path / "circuit.qasm"
    result = cli(
        "inspect", circuit, "--qubits", 3, "--device", "fez", "--export", path, "--json"
    ).json
    loaded = qasm3.load(path)
    assert result["two_qubit_gates"] == loaded.count_ops()["cz"] == sum(result["stages"].values())
    assert result["depth"] == loaded.depth(lambda item: item.name not in ("delay", "barrier"))
    assert result["physical_qubits"] == measured_qubits(loaded)
    assert result["two_qubit_gates"] <= result["stock"]["two_qubit_gates"]
    assert result["depth"] <= result["stock"]["depth"]


def test_pinned_qubits_set_the_size(cli):
    result = cli("inspect", "aerot", "--device", "fez", "--pin", "144,143,142", "--json").json
    assert (result["qubits"], result["physical_qubits"]) == (3, [144, 143, 142])


def test_layers_and_encoding_shape_the_qpinn_circuit(cli):
    result = cli("inspect", "qpinn", "--layers", 5, "--encoding", "repeated", "--json").json
    assert result["two_qubit_gates"] == 15


def test_a_tolerance_is_met_on_the_users_own_column(cli, tmp_path):
    steps = np.arange(300)
    table = np.column_stack([np.sin(steps / 9), np.random.default_rng(0).normal(size=300)])
    np.savetxt(tmp_path / "mine.csv", table, delimiter=",", header="slow,rough", comments="")
    command = ["inspect", "--data", tmp_path / "mine.csv", "--qubits", 4, "--tolerance", 0.01]
    slow, rough = (cli(*command, "--columns", name, "--json").json for name in ("slow", "rough"))
    assert slow["two_qubit_gates"] < rough["two_qubit_gates"]
    assert max(each["loader"]["worst_infidelity"] for each in (slow, rough)) <= 0.01


def test_out_holds_the_pages_figures_and_drawings(cli, tmp_path):
    options = ["--qubits", 3, "--device", "jakarta", "--tolerance", "auto", "--out", tmp_path]
    shown = cli("inspect", *options, "--scaling", "--devices", "jakarta")
    assert shown.code == 0
    assert max(map(len, shown.out.split("\n"))) <= 80
    written = {path.name for path in tmp_path.rglob("[!.]*.*")}
    figures = {
        f"inspect-{name}.png" for name in ("chip", "logical", "native", "timeline", "tolerance")
    }
    tables = {name for name in written if name.endswith(".tex")}
    assert {"inspect-cost.tex", "scaling-growth.tex"} <= tables
    assert written - tables == figures | {
        "scaling.png",
        "inspect.html",
        "scaling.html",
        "logical.txt",
        "native.txt",
    }


def test_the_terminal_shows_costs_qubits_and_both_circuits(cli):
    shown = cli("inspect", "joint", "--tolerance", "auto")
    assert max(map(len, shown.out.split("\n"))) <= 80
    for part in ("stock", "routing", "idle", "self-fidelity", "(chosen)", "amplitudes", "■"):
        assert part in shown.out


def test_devices_ranks_every_snapshot(cli):
    result = cli("devices", "qpinn", "--layers", 1, "--json").json
    assert [row["device"] for row in result["unusable"]] == ["kyoto"]
    rows = result["results"]
    assert sorted([row["device"] for row in rows] + ["kyoto"]) == sorted(snapshot_names())
    assert {row["family"] for row in rows} == {"Heron", "Nighthawk", "Eagle"}
    rates = [row["clean_shots_per_second"] for row in rows]
    assert rates == sorted(rates, reverse=True)


def test_devices_fits_a_terminal_and_draws_its_figure(cli, tmp_path):
    options = ["--devices", "strasbourg,nighthawk", "--tolerance", 0.0005, "--out", tmp_path]
    shown = cli("devices", "--qubits", 3, *options)
    assert max(map(len, shown.out.split("\n"))) <= 80
    assert "no real chip" in shown.out
    assert (tmp_path / "figures" / "devices.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect aerto", "Did you mean 'aerot'"),
        ("inspect --qubits 1", "from 2 to 12"),
        ("inspect --qubits 40", "from 2 to 12"),
        ("inspect --qubits 4 --window 32", "takes 16 samples"),
        ("inspect --device kyoto", "no usable line"),
        ("inspect --device armonk", "needs 5 qubits"),
        ("inspect --pin 0,1,9", "not neighbours"),
        ("inspect --pin 0,1,2 --qubits 4", "Pin exactly 4"),
        ("inspect --tolerance 2", "below 1"),
        ("inspect --tolerance nan", "finite"),
        ("inspect --tolerance low", "or auto"),
        ("inspect --export circuit.txt", ".qasm"),
        ("inspect --layers 3", "setting of aerot 'layers'"),
        ("inspect --params scal=1", "Did you mean 'scale'"),
        ("inspect qpinn --params scale=1", "model setting 'scale'"),
        ("inspect rbf", "joint-projected, amplitude, qrc or qpinn;"),
        ("devices auto", "states no circuit"),
        ("inspect absent.qpy", "absent.qpy"),
        ("inspect --shots 100", "--scaling"),
        ("inspect qpinn --tolerance 0.01", "loads no amplitudes"),
        ("inspect qpinn --encoding twice", "once, repeated"),
        ("inspect qpinn --scaling --shots 0", "shots is 0"),
        ("inspect --data missing.csv", "missing.csv"),
        ("inspect --out taken", "is a file"),
        ("inspect --export taken/circuit.qasm", "is a file"),
        ("devices --devices fezz", "Did you mean 'fez'"),
        ("devices --tolerance 0 --devices fez", "above 0"),
    ],
)
def test_mistakes_exit_with_their_cause(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").touch()
    outcome = cli(*arguments.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


@pytest.fixture
def own_files(tmp_path, monkeypatch):
    """A ring on three qubits as QPY, OpenQASM and Python, and a measured Bell pair."""
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MINE)
    names = runpy.run_path("mine.py")
    with Path("ring.qpy").open("wb") as file:
        qpy.dump(names["ring"], file)
    for name in ("ring", "bell"):
        Path(f"{name}.qasm").write_text(qasm3.dumps(names[name]))


@pytest.mark.parametrize(
    ("model", "label", "pairs", "gates"),
    [
        ("ring.qpy", "ring", True, 4),
        ("ring.qasm", "ring", True, 4),
        ("mine.py:ring", "ring", True, 4),
        ("mine.py:kernel", "kernel", True, 4),
        ("mine.py:forecaster", "forecaster", True, 4),
        ("mine.py:solver", "solver", False, 72),
        ("mine.py:ansatz", "ansatz", False, 4),
        ("bell.qasm", "bell", False, 1),
    ],
)
def test_every_form_of_a_model_is_costed(cli, own_files, model, label, pairs, gates):
    one = cli("inspect", model, "--device", "fez", "--json").json
    assert (one["circuit"], one["pairs"], one["two_qubit_gates"]) == (label, pairs, gates)
    (row,) = cli("devices", model, "--devices", "fez", "--json").json["results"]
    assert (row["two_qubit_gates"], row["depth"]) == (gates, one["depth"])


def test_params_set_a_models_own_settings(cli):
    one, three = (cli("inspect", "qrc", "--params", f"layers={n}", "--json").json for n in (1, 3))
    assert not one["pairs"]
    assert three["two_qubit_gates"] == 3 * one["two_qubit_gates"] > 0
    assert cli("inspect", "joint", "--params", "qubits=3", "--json").json["qubits"] == 3


def test_the_reading_options_reach_the_file(cli, tmp_path):
    values = np.sin(np.arange(400) / 9).round(4)
    clean, coded = tmp_path / "clean.csv", tmp_path / "coded.csv"
    values[-1] = -0.5
    coded.write_text("y\n" + "\n".join(map(str, values)))
    clean.write_text("y\n" + "\n".join(map(str, values[:-1])))
    common = ["inspect", "--qubits", 3, "--json", "--data"]
    assert cli(*common, coded, "--missing", -0.5).json == cli(*common, clean).json
    assert cli(*common, coded).json != cli(*common, clean).json
