"""How well a preset fitted to a rehearsal predicts: python -m benchmarks.noise_fit

The rehearsal runs under a noise that the fit is not told. The error is the RMS difference
from that noise's exact probabilities, on the pairs of 12 new windows at another scale.
"""

import tempfile
from pathlib import Path

import numpy as np

from qkforecast import (
    AeRot,
    DataSpec,
    Noisy,
    Overlaps,
    PlanOptions,
    fit_noise,
    make_plan,
    make_split,
    rehearse,
)

# Its frequency offsets are other draws than the fit's, as a real device's would be.
HIDDEN = """
depolarising = {strength = 2.2}
relaxation = {strength = 1.5}
readout = {strength = 1.6}
overrotation = {fraction = -0.015}
simultaneous = {}
coupling = {strength = 2.0}
dephasing = {seed = 7}
neighbours = {seed = 7}
"""
# No strength can follow each qubit's own drift.
NOISES = {"Sources scaled": HIDDEN, "With drift too": HIDDEN + "drift = {seed = 7}\n"}
PLANS = {"pairs": {"tiles": 2, "shots": 500}, "states": {"tiles": 4, "shots": 500}}


def prediction_error(noise: str, hidden: str, tiles: int) -> float:
    windows = make_split(DataSpec(window=8, train=12), seed=99).train.inputs[:, 0]
    request = Overlaps(AeRot(0.7).encode(windows))
    ours, true = (Noisy(noise=n, shots=None, tiles=tiles).answer(request) for n in (noise, hidden))
    return float(np.sqrt(np.mean((ours.value - true.value) ** 2)))


def main() -> None:
    print("| Hidden noise | Run | QPU s | `calibrated` | Fitted | Ratio |")
    print("|---|---|--:|--:|--:|--:|")
    for label, tables in NOISES.items():
        for estimator, sizes in PLANS.items():
            with tempfile.TemporaryDirectory() as folder:
                (hidden := Path(folder, "hidden.toml")).write_text(tables)
                data = DataSpec(window=8, train=16, test=2, horizons=(2,))
                fixed = {"params": {"scale": 0.4}, "channels": 1, "twirling": False}
                options = PlanOptions(estimator=estimator, decoupling=False, **fixed, **sizes)
                plan = make_plan(data, options, out=folder)
                rehearse(folder, noise=str(hidden))
                fitted = fit_noise(Path(folder, "rehearsal"))
                before, after = (
                    prediction_error(str(noise), str(hidden), sizes["tiles"])
                    for noise in ("calibrated", fitted.path)
                )
            cells = f"{plan.seconds:.0f} | {before:.4f} | {after:.4f} | {after / before:.2f}"
            run = f"{estimator} on {sizes['tiles']} tiles"
            print(f"| {label} | {run} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
