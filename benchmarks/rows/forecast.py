"""`forecast` and `report` beside the release, and the theta method beside statsmodels."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from statsmodels.tsa.forecasting.theta import ThetaModel

from benchmarks.harness import ROOT, Row, cpu_seconds, released_source, run_python
from qkforecast import forecast

OTHER_MODELS = "The release blends fewer models, so only the shapes are checked"
TIMED = """
import json, sys, time
import numpy as np
from qkforecast import forecast

values, times = np.load(sys.argv[1]), []
for _ in range(6):
    start = time.process_time()
    result = forecast(values, steps=6)
    times.append(time.process_time() - start)
print(json.dumps([np.median(times[1:]), result.values.shape]))
"""


def in_python(released: Path, folder: Path) -> Iterator[Row]:
    generator = np.random.default_rng(7000)
    for samples, count in ((16, 1), (24, 50)):
        season = 8 * np.sin(np.arange(samples)[:, None] * np.pi / 6) * (np.arange(count) % 2)
        walks = 100 + generator.normal(size=(samples, count)).cumsum(axis=0)
        np.save(folder / "short.npy", walks + season)
        (ours, shape), (theirs, their_shape) = (
            json.loads(run_python(source, ["-c", TIMED, "short.npy"], folder).output)
            for source in (ROOT, released)
        )
        assert shape == their_shape == [6, count]
        work = f"`forecast` in Python, {count} series of {samples} samples"
        yield Row(work, "Released", ours, theirs, 2, OTHER_MODELS)


def commands(released: Path, folder: Path) -> Iterator[Row]:
    noise = np.random.default_rng(7000).normal(size=(5000, 100))
    frame = pd.DataFrame(lfilter([1], [1, -1.8, 0.9], noise, axis=0).round(4)).add_prefix("c")
    for count in (10, 100):
        frame.iloc[:, :count].to_csv(folder / f"channels{count}.csv", index=False)

    def both(*arguments: str) -> list[tuple[float, str]]:
        command = ["-m", "qkforecast", *arguments]
        runs = (run_python(source, command, folder) for source in (ROOT, released))
        return [(usage.cpu_seconds, usage.output) for usage in runs]

    both("forecast", "channels10.csv")  # Compiles.
    for data in ("co2", "channels10.csv", "channels100.csv"):
        (ours, printed), (theirs, their_printed) = both("forecast", data, "--json")
        assert len(json.loads(printed)["forecast"]) == len(json.loads(their_printed)["forecast"])
        yield Row(f"`forecast {data}`, whole process", "Released", ours, theirs, 2, OTHER_MODELS)
    run_python(released, ["-m", "qkforecast", "compare", "--seeds", "2", "--out", "run"], folder)
    seconds, figures = [], []
    for source in (released, ROOT):
        seconds.append(
            run_python(source, ["-m", "qkforecast", "report", "run"], folder).cpu_seconds
        )
        figures.append(sorted(path.name for path in (folder / "run" / "figures").iterdir()))
    assert figures[0] == figures[1]
    yield Row("`report` of a comparison, whole process", "Released", seconds[1], seconds[0], 2)


def theta() -> Row:
    generator = np.random.default_rng(7000)
    steps, noise = generator.normal(size=(2, 120, 200))
    values = (1 + steps).cumsum(axis=0) + 2 * noise

    def peer() -> np.ndarray:
        models = (ThetaModel(one, period=1, deseasonalize=False) for one in values.T)
        return np.array([model.fit().forecast(8) for model in models]).T

    ours, found = cpu_seconds(lambda: forecast(values, 8, model="theta", season=0), repeats=3)
    theirs, expected = cpu_seconds(peer, repeats=3)
    np.testing.assert_allclose(found.values, expected, atol=1e-3)
    note = "Ours includes the backtest and the intervals"
    return Row("Theta method, 200 series of 120 samples", "statsmodels", ours, theirs, 1, note)


def rows() -> Iterator[Row]:
    yield theta()
    with released_source() as released, tempfile.TemporaryDirectory() as name:
        yield from in_python(released, Path(name))
        yield from commands(released, Path(name))
