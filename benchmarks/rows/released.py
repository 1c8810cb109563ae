"""Whole commands beside the release's, from the start of the process to its end.

The times are on the clock, with as many workers as each side starts by itself.
"""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, Row, Usage, released_source, run_python
from benchmarks.tables.commands import write_series

# These models have not changed since the release, and draw no shots.
UNCHANGED = {("aerot", "exact"), ("rbf", None), ("matern", None), ("persistence", None)}
# The most that any other may lose in R², as a mean over the horizons.
MOST_LOSS = 0.02


def rows() -> Iterator[Row]:
    with released_source() as released, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_series(folder / "channels.csv", 5000, 100, np.random.default_rng(7000))

        caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(folder / "caches"))

        def row(work: str, arguments: Sequence[str], target: float, repeats: int = 1) -> Row:
            command = ["-m", "qkforecast", "compare", *arguments, "--json"]
            runs = [
                [run_python(source, command, folder, **caches) for source in (ROOT, released)]
                for _ in range(repeats)
            ]
            ours, theirs = (_median(side) for side in zip(*runs, strict=True))
            _require_same_scores(ours, theirs)
            note = f"{ours.cpu_seconds:.1f} and {theirs.cpu_seconds:.1f} CPU s"
            return Row(work, "The release", ours.wall_seconds, theirs.wall_seconds, target, note)

        yield row("`compare`, first ever", [], 2)
        yield row("`compare`, later runs", [], 2, repeats=5)
        yield row("`compare sunspots`", ["sunspots"], 1, repeats=3)
        yield row("`compare` on 100 channels, 2 seeds", ["channels.csv", "--seeds", "2"], 5)


def _median(runs: Sequence[Usage]) -> Usage:
    return sorted(runs, key=lambda run: run.wall_seconds)[len(runs) // 2]


def _require_same_scores(ours: Usage, theirs: Usage) -> None:
    own, released = _scores(ours), _scores(theirs)
    np.testing.assert_equal(list(own), list(released))
    for cell, scores in own.items():
        if cell in UNCHANGED:
            np.testing.assert_allclose(scores, released[cell], atol=1e-6, err_msg=str(cell))
        np.testing.assert_array_less(
            np.mean(released[cell]) - MOST_LOSS, np.mean(scores), str(cell)
        )


def _scores(run: Usage) -> dict[tuple[str, str | None], list[float]]:
    """Each model's R² on each back end, at every horizon."""
    scores: dict[tuple[str, str | None], list[float]] = {}
    for one in json.loads(run.output)["results"]:
        scores.setdefault((one["model"], one["backend"]), []).append(one["r2"])
    return scores
