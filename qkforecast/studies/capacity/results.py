"""The stored results of the capacity study, and the paper's claims judged by them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.diagnostics.capacity import haar_variance
from qkforecast.store import Result, RunStore
from qkforecast.studies.capacity import experiments, published
from qkforecast.studies.claims import Claim

KIND = "capacity"
DIFFERENT_TASK = (
    "The reservoirs forecast a short way ahead from observed data; the QPINN solves the equation "
    "from one state with no data. The errors are of different tasks and rank nothing."
)


class CapacityResults:
    """Each experiment's results, by the names of `experiments.plan`."""

    def __init__(self, store: RunStore) -> None:
        self.results = {
            name: [found for task in hashes if (found := store.result(task))]
            for name, hashes in store.study(KIND)["tasks"].items()
        }
        self.target = self.values("target")[0]

    def values(self, name: str) -> list[dict[str, Any]]:
        return [result.values for result in self.results[name]]

    def column(self, name: str, key: str) -> Floats:
        return np.array([values[key] for values in self.values(name)])

    def compared_losses(self, optimizer: str) -> Floats:
        """Each seed's loss at the point where the paper compares the optimisers."""
        if optimizer != "spsa":
            return self.column(f"optimizer {optimizer}", "loss")
        histories = [result.arrays["history"] for result in self.results["optimizer spsa"]]
        return np.array([dict(history)[published.SPSA_STEP] for history in histories])

    def compared_evaluations(self, optimizer: str) -> int:
        run = self.values(f"optimizer {optimizer}")[0]
        later = 2 * (run["steps"] - published.SPSA_STEP) if optimizer == "spsa" else 0
        return run["evaluations"] - later

    @property
    def lowest_loss(self) -> Result:
        """The best that Levenberg-Marquardt made of the paper's circuit and loss."""
        return min(self.results["collapse"], key=lambda result: result.values["loss"])

    @property
    def claims(self) -> list[Claim]:
        return [*self._structure(), *self._training(), *self.corrections, *self._reservoirs()]

    @property
    def findings(self) -> list[str]:
        cure = self.values("cure The default")[0]
        shallow, deep = self.values("width")
        qrc, esn = self._reservoir_errors()
        return [
            f"The ceiling is real: no weights of the paper's circuit reach an MSE below "
            f"{self.target['best_mse']:.3g}. With the encoding repeated and training in stages, "
            f"the same {cure['qubits']} qubits reach {cure['mse']:.2g}.",
            f"From {shallow['qubits'][0]} to {shallow['qubits'][-1]} qubits, each added qubit "
            f"multiplies the live gradient variance by {shallow['factor_per_qubit']:.2f} at "
            f"{shallow['layers']} layers, and by {deep['factor_per_qubit']:.2f} at "
            f"{deep['layers']} layers. A barren plateau has a factor near 0.5.",
            f"qrc reaches an MSE of {qrc:.3g} and esn {esn:.2g}. {DIFFERENT_TASK}",
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"claims": [claim.to_dict() for claim in self.claims], "findings": self.findings}

    def _structure(self) -> Iterator[Claim]:
        for row in self.values("variance")[:-1]:
            n = row["layers"]
            dead, live = published.DEAD_FRACTION[n], published.LIVE_VARIANCE[n]
            yield Claim.near(f"Dead fraction, L={n}", dead, row["dead"], absolute=5e-4)
            yield Claim.near(f"Live variance, L={n}", live, row["live"], relative=1e-4)
        for row in self.values("rank"):
            n = row["layers"]
            rank, ratio = published.RANK[n], published.PARTICIPATION_RATIO[n]
            yield Claim.near(f"Rank, L={n}", rank, row["rank"], absolute=0.05)
            yield Claim.near(f"Participation ratio, L={n}", ratio, row["ratio"], absolute=5e-4)
        deepest = self.values("spectrum")[-1]
        yield Claim.near("f_max by analysis", published.F_MAX, deepest["f_max"], relative=1e-9)
        yield Claim.near("f_max by FFT", published.F_MAX, deepest["f_reached"], relative=1e-9)
        yield Claim.near("Dimension of the band", published.RANK[8], deepest["dimension"])
        above, effect = (self.column("spectrum", k).max() for k in ("power_above", "inert_effect"))
        yield Claim.near("Power above f_max", 1e-30, above, absolute=1e-28)
        yield Claim.near("Effect of the RZ encoding gate", 1.6e-15, effect, absolute=1e-14)
        for i, name in enumerate("xyz"):
            width, energy = self.target["bandwidth"][i], self.target["above"][i]
            yield Claim.near(f"Bandwidth of {name}", published.BANDWIDTH[i], width, absolute=5e-3)
            yield Claim.near(
                f"Energy of {name} above f_max", published.ENERGY_ABOVE[i], energy, absolute=5e-3
            )

    def _training(self) -> Iterator[Claim]:
        def mean_loss(name: str, paper: float, losses: Floats, seeds: int) -> Claim:
            claim = Claim.near(name, paper, losses.mean(), relative=0.01)
            return claim if len(losses) == seeds else replace(claim, holds=None)

        for name, seeds in experiments.OPTIMIZER_SEEDS.items():
            paper = published.OPTIMIZER_LOSS[name]
            yield mean_loss(f"Loss, {name}", paper, self.compared_losses(name), seeds)
        final, seeds = self.column("optimizer spsa", "loss"), experiments.OPTIMIZER_SEEDS["spsa"]
        yield mean_loss("Loss, spsa after 2,000 steps", published.SPSA_FINAL_LOSS, final, seeds)
        for n, paper in published.DEPTH_LOSS.items():
            losses = self.column(f"depth {n}", "loss")
            yield mean_loss(f"Loss, 800 spsa steps, L={n}", paper, losses, experiments.DEPTH_SEEDS)

    @property
    def corrections(self) -> list[Claim]:
        """Statements of the paper that a better measurement is set against."""
        best, deep = self.lowest_loss.values, self.values("variance")[-1]
        target = self.target
        return [
            Claim(
                "Least loss of the L=3 circuit",
                published.STALLED_LOSS,
                best["loss"],
                best["loss"] > published.STALLED_LOSS / 10,
                f"The best of {len(self.results['collapse'])} Levenberg-Marquardt runs has the "
                f"status {best['status']!r} and an MSE of {best['mse']:.0f}. Loss is no measure "
                "of accuracy.",
            ),
            Claim.near(
                "Haar variance",
                published.HAAR_VARIANCE,
                deep["live"],
                relative=0.1,
                note=f"Measured at L={deep['layers']}. The exact value is d²/(8(d+1)(d²−1)) = "
                f"{haar_variance(4):.3g}, not 2^(−2n).",
            ),
            Claim.near(
                "Bandwidth that z needs",
                published.BANDWIDTH[2],
                target["tapered"][2],
                relative=0.25,
                note="The paper's figure is leakage from the unequal ends. Under a Hann taper x, y "
                f"and z need {', '.join(f'{f:.2f}' for f in target['tapered'])}.",
            ),
            *(
                Claim.near(
                    f"Unreachable energy of {name}",
                    published.ENERGY_ABOVE[i],
                    target["left"][i],
                    relative=0.25,
                    note="What least squares in the band leaves. FFT bins are too coarse to show "
                    "what the band can fit on half its period."
                    if name == "x"
                    else "",
                )
                for i, name in enumerate("xyz")
            ),
        ]

    def _reservoir_errors(self) -> list[float]:
        return [self.column(name, "mse").mean() for name in experiments.RESERVOIRS]

    def _reservoirs(self) -> Iterator[Claim]:
        qpinn = self.column("optimizer finite-difference", "mse").mean()
        qrc, esn = self._reservoir_errors()
        yield Claim(
            "MSE of qrc over QPINN's, at most",
            1.0,
            float(qrc / qpinn),
            bool(qrc < qpinn),
            DIFFERENT_TASK,
        )
        yield Claim("MSE of esn over qrc's, at most", 1.0, float(esn / qrc), bool(esn < qrc))
