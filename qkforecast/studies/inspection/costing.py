"""One circuit on one device. Each figure is worked out when it is first asked for."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import QuantumCircuit

from qkforecast.backends.ibm import limits
from qkforecast.backends.noisy import Noisy
from qkforecast.backends.pubs import build_pubs
from qkforecast.backends.requests import Measurements, Overlaps
from qkforecast.circuits.loaders.choose import nominal_template
from qkforecast.circuits.loaders.curve import Curve
from qkforecast.circuits.template import CircuitBatch, Loading, Template
from qkforecast.devices.approximation import approximate
from qkforecast.devices.calibration import Device
from qkforecast.devices.cost import Cost, circuit_cost, pair_cost, template_cost
from qkforecast.devices.tiles import Tiling, find_tiles
from qkforecast.errors import InputError
from qkforecast.progress import Stage
from qkforecast.simulation.statevector import statevectors
from qkforecast.studies.inspection import tolerance as tolerances
from qkforecast.studies.inspection.output import write_circuit
from qkforecast.studies.inspection.stock import plain_gates, stock_cost, stock_stages
from qkforecast.studies.inspection.subject import Subject

# By qubits: how many windows are fitted, tried at every tolerance, and fitted at every size.
_SAMPLES = {4: (2000, 200, 48), 5: (2000, 60, 16), 6: (60, 16, 4), 7: (24, 8, 2), 8: (8, 4, 2)}
_FEWEST_SAMPLES = (2, 2, 1)
_MAX_CHECKED_QUBITS = 7
_MAX_SIMULATED_QUBITS = 8
_SIMULATED_ROWS = 8


class Costing:
    """
    Attributes:
        trials: The tolerances that "auto" tried, or nothing.
        batch: The sample of the subject's rows that the figures describe.
        fits: How those load. None where nothing is loaded, or a large default loader is
            costed from its template alone.
        shown: The one or two rows behind the circuit that is costed and exported.
        cost: Ours. Its `approximation_infidelity` is the worst of `batch`.
    """

    def __init__(
        self,
        subject: Subject,
        device: Device,
        tolerance: float | str | None = None,
    ) -> None:
        self.subject, self.device = subject, device
        self.qubits = subject.batch.num_qubits
        fitted, tried, self.curve_rows = _SAMPLES.get(max(self.qubits, 4), _FEWEST_SAMPLES)
        self.batch = subject.sample(fitted)
        self.trials: list[tolerances.Tradeoff] = []
        if tolerance is not None:
            self._require_loader(tolerance)
            if isinstance(tolerance, str):
                self.trials = tolerances.try_tolerances(
                    device, subject.sample(tried), pairs=subject.pairs
                )
                tolerance = tolerances.best_trial(self.trials).tolerance
            self.batch = replace(self.batch, loading=Loading(tolerance))

        by_template = (
            self.loads
            and subject.pairs
            and self.qubits > _MAX_CHECKED_QUBITS
            and self.batch.loading == Loading()
        )
        self.fits = None
        if self.loads and not by_template:
            self.fits = tolerances.fit_windows(self.batch)
        groups = approximate(self.batch)
        rows = self.fits.deepest if self.fits else groups[-1].rows[[0, -1]]
        self.shown = self.batch[rows[: 1 + subject.pairs]]
        self._by_template = by_template
        worst = max(float(group.infidelity.max()) for group in groups)
        with Stage("Compiling"):
            self.cost = replace(self._cost_of(self.shown, device), approximation_infidelity=worst)

    def _require_loader(self, tolerance: float | str) -> None:
        if not self.loads and (isinstance(tolerance, str) or not self.approximates):
            raise InputError(
                f"tolerance is {tolerance!r}, but {self.subject.name} loads no amplitudes. "
                "Leave it out."
            )
        if isinstance(tolerance, str) and tolerance != "auto":
            raise InputError(f"tolerance is {tolerance!r}; give an infidelity below 1, or auto.")

    def _cost_of(self, batch: CircuitBatch, device: Device) -> Cost:
        if self._by_template:
            loader = nominal_template(self.qubits, batch.loading)
            return template_cost(device, loader, plain_gates(batch))
        return (pair_cost if self.subject.pairs else circuit_cost)(device, batch[:1])

    @property
    def loads(self) -> bool:
        """Whether the circuit starts by loading amplitudes."""
        return self.batch.amplitudes is not None

    @property
    def approximates(self) -> bool:
        """Whether a device runs gates that only stand in for part of it, as for an evolution."""
        return bool(self.batch.template.blocks)

    @property
    def tolerance(self) -> float | None:
        """The tolerance, as given or as chosen."""
        return self.batch.loading.tolerance

    @property
    def two_qubit_gates(self) -> int:
        return self.cost.two_qubit_gates

    @property
    def depth(self) -> int:
        return self.cost.depth

    @property
    def loader_error(self) -> float:
        """The mean infidelity of the circuit's loaders, summed."""
        return (1 + self.subject.pairs) * self.fits.mean_infidelity if self.fits else 0.0

    @cached_property
    def tiling(self) -> Tiling:
        """The lines on which the circuit can run side by side."""
        return find_tiles(self.device, self.shown)

    @property
    def seconds_per_shot(self) -> float:
        """As IBM bills it, whatever the number of tiles."""
        return limits.execution_seconds(self.device.rep_delay, self.cost.duration)

    def tile_values(self) -> dict[str, Any]:
        """The tiles as JSON values."""
        lines = [list(line) for line in self.tiling.lines]
        return {"tiles": len(lines), "gain": self.tiling.gain, "lines": lines}

    @cached_property
    def stock(self) -> Cost:
        """The cost under stock Qiskit at optimisation level 3."""
        return stock_cost(self.device, self.shown, pairs=self.subject.pairs)

    @cached_property
    def stock_stages(self) -> dict[str, int]:
        return stock_stages(self.stock.two_qubit_gates, self.shown, pairs=self.subject.pairs)

    @cached_property
    def loading_depth(self) -> int:
        """The depth that would remain without the rotations."""
        if not self.loads:
            return 0
        nothing = Template(QuantumCircuit(self.qubits))
        bare = replace(self.shown, template=nothing, values=self.shown.values[:, :0])
        return self._cost_of(bare, self.device.pin(self.cost.qubits)).depth

    @cached_property
    def self_fidelity(self) -> float | None:
        """The mean fidelity of the noisy outcomes to the ideal ones, or None if that takes long.

        A pair has x = y here, which makes this the chance of all zeros.
        """
        if self._by_template or self.qubits > _MAX_SIMULATED_QUBITS:
            return None
        noisy = Noisy(self.device, shots=None)
        batch = self.batch[:: -(-len(self.batch) // _SIMULATED_ROWS)]
        if self.subject.pairs:
            return float(noisy.overlaps(Overlaps(batch, diagonal=True)).value.mean())
        roots = np.sqrt(noisy.measurements(Measurements(batch)).value) * abs(statevectors(batch))
        return float((roots.sum(axis=1) ** 2).mean())

    @cached_property
    def curve(self) -> Curve:
        """Gates against infidelity on a few of the windows, for a circuit that loads them."""
        return tolerances.gates_curve(self.subject.sample(self.curve_rows))

    @cached_property
    def native(self) -> QuantumCircuit:
        """The bound, measured circuit on the device's physical qubits."""
        shown = self.shown
        request = Overlaps(shown[1:], shown[:1]) if self.subject.pairs else Measurements(shown)
        return build_pubs(request, self.device)[0].bound()

    def export(self, path: str | Path) -> Path:
        """Write `native` as OpenQASM 3 (.qasm) or QPY (.qpy)."""
        return write_circuit(self.native, path)

    def approximation(self) -> dict[str, float]:
        """Both are 0 for a circuit that gates express exactly."""
        return {
            "approximation_bound": self.batch.approximation_bound,
            "approximation_infidelity": self.cost.approximation_infidelity,
        }

    def to_dict(self) -> dict[str, Any]:
        loader = None
        if self.fits:
            loader = {
                "windows": self.fits.windows,
                "windows_by_gates": {str(k): n for k, n in self.fits.windows_by_gates.items()},
                "mean_infidelity": self.fits.mean_infidelity,
                "worst_infidelity": self.fits.worst_infidelity,
            }
        return {
            "circuit": self.subject.name,
            "device": self.device.name,
            "qubits": self.qubits,
            "pairs": self.subject.pairs,
            **cost_values(self.cost),
            "stages": self.cost.stages,
            **self.tile_values(),
            "loading_depth": self.loading_depth,
            "self_fidelity": self.self_fidelity,
            "tolerance": self.tolerance,
            "tolerances_tried": [trial._asdict() for trial in self.trials],
            "loader": loader,
            **self.approximation(),
            "estimated_calibration": list(self.device.estimated),
            "stock": {**cost_values(self.stock), "stages": self.stock_stages},
        }


def cost_values(cost: Cost) -> dict[str, Any]:
    """A cost as JSON values."""
    return {
        "two_qubit_gates": cost.two_qubit_gates,
        "depth": cost.depth,
        "two_qubit_depth": cost.two_qubit_depth,
        "gate_counts": cost.gate_counts,
        "duration_seconds": cost.duration,
        "physical_qubits": list(cost.qubits),
        "error_budget": {**cost.budget._asdict(), "total": cost.budget.total},
        "fault_free": cost.budget.fidelity,
    }


def chance_text(value: float | None) -> str:
    """A chance, with its digits still showing when it is tiny."""
    if value is None:
        return "-"
    return f"{value:.3f}" if value >= 0.01 else "< 1e-99" if value < 1e-99 else f"{value:.1e}"
