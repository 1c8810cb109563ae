"""`forecast` and `report` beside the release."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import ROOT, Row, released_source, run_python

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


def rows() -> Iterator[Row]:
    with released_source() as released, tempfile.TemporaryDirectory() as name:
        yield from in_python(released, Path(name))
        yield from commands(released, Path(name))
