"""Figures of docs/results/forecasts.md.

python -m benchmarks.forecast_quality auto [SEEDS]
python -m benchmarks.forecast_quality coverage [SEEDS]
"""

import sys

import numpy as np

from qkforecast.data.sources import MEASURED
from qkforecast.data.splits import DataSpec, make_split
from qkforecast.data.systems import SYSTEMS
from qkforecast.forecasting.api import forecast
from qkforecast.models.catalog import AUTO_MEMBERS, fit_predict
from qkforecast.models.metrics import r2


def auto(seeds: int) -> None:
    """Test R² of `auto` and of single models, as means over horizons 2 to 10 and seeds."""
    models = ("auto", *AUTO_MEMBERS, "rbf", "aerot")
    print("data", *models, sep="\t")
    table = []
    for data in (*MEASURED, *SYSTEMS):
        runs = range(seeds if data in SYSTEMS else 1)
        table.append(np.mean([[_score(name, data, seed) for name in models] for seed in runs], 0))
        print(data, *(f"{score:.3f}" for score in table[-1]), sep="\t", flush=True)
    print("mean", *(f"{score:.3f}" for score in np.mean(table, axis=0)), sep="\t")


def _score(model: str, data: str, seed: int) -> float:
    split = make_split(DataSpec(data=data), seed)
    predictions = fit_predict(model, split, seed=seed).predictions
    pairs = zip(split.test.targets.swapaxes(0, 1), predictions.swapaxes(0, 1), strict=True)
    return float(np.mean([r2(truth, predicted) for truth, predicted in pairs]))


def coverage(seeds: int) -> None:
    """The backtest of a default forecast, as means over columns, for each seed."""
    print("data", "seed", "coverage", "r2", "mase", "winner", sep="\t")
    for data in (*MEASURED, *SYSTEMS):
        for seed in range(seeds if data in SYSTEMS else 1):
            result = forecast(data, seed=seed)
            keys = ("coverage", "r2", "mase")
            means = [f"{np.mean([row[key] for row in result.backtest]):.3f}" for key in keys]
            print(data, seed, *means, result.blend.winner, sep="\t", flush=True)


if __name__ == "__main__":
    {"auto": auto, "coverage": coverage}[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 3)
