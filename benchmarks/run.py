"""Times qkforecast beside its peers: python -m benchmarks.run [TOPIC ...]

Each module in benchmarks/rows is a topic with a function `rows()`. It runs in a process of its
own, on one thread. Imports, compilation and loading a device stay outside the timings.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Row

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


def topic_rows(topic: str) -> list[Row]:
    return list(import_module(f"benchmarks.rows.{topic}").rows())


def main(topics: list[str]) -> None:
    known = sorted(path.stem for path in (Path(__file__).parent / "rows").glob("[a-z]*.py"))
    if unknown := set(topics) - set(known):
        sys.exit(f"Unknown topic {min(unknown)!r}. Choose from: {', '.join(known)}.")
    os.environ.update(ONE_THREAD)
    print("| Work | Peer | Ours, s | Peer, s | Ratio | Target | Note |")
    print("|---|---|--:|--:|--:|--:|---|")
    for topic in topics or known:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for row in pool.submit(topic_rows, topic).result():
                missed = "" if row.ratio >= row.target else ", missed"
                ratio = f"{row.ratio:,.1f}" if row.ratio < 100 else f"{row.ratio:,.0f}"
                print(
                    f"| {row.work} | {row.peer} | {row.our_seconds:.3g} | {row.peer_seconds:.3g} "
                    f"| {ratio}× | {row.target:,g}×{missed} | {row.note} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
