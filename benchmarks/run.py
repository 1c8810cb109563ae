"""All timings, as Markdown tables: python -m benchmarks.run [TOPIC ...]

A module in benchmarks/rows times us beside a peer; imports, compilation and loading a device stay
outside. One in benchmarks/tables times us alone. Each runs in a process of its own, with one
thread for each worker.
"""

import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Row

PEER_HEADER = ("Work", "Peer", "Ours, s", "Peer, s", "Ratio", "Target", "Note")
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


def print_cells(cells: Sequence[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(header: Sequence[str]) -> None:
    print()
    print_cells(header)
    print_cells(["---"] * len(header))


def peer_cells(row: Row) -> list[str]:
    ratio = f"{row.ratio:,.1f}×" if row.ratio < 100 else f"{row.ratio:,.0f}×"
    target = f"{row.target:,g}×" + ("" if row.ratio >= row.target else ", missed")
    seconds = [f"{row.our_seconds:.3g}", f"{row.peer_seconds:.3g}"]
    return [row.work, row.peer, *seconds, ratio, target, row.note]


def print_topic(folder: str, topic: str) -> None:
    module = import_module(f"benchmarks.{folder}.{topic}")
    if folder == "tables":
        print_header(module.HEADER)
    for row in module.rows():
        print_cells(peer_cells(row) if isinstance(row, Row) else row)


def main(topics: list[str]) -> None:
    paths = sorted(Path(__file__).parent.glob("*/[a-z]*.py"))
    known = {path.stem: path.parent.name for path in paths}
    if unknown := set(topics) - set(known):
        sys.exit(f"Unknown topic {min(unknown)!r}. Choose from: {', '.join(known)}.")
    chosen = {topic: folder for topic, folder in known.items() if topic in topics or not topics}
    os.environ.update(ONE_THREAD)
    if "rows" in chosen.values():
        print_header(PEER_HEADER)
    for topic, folder in chosen.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(print_topic, folder, topic).result()


if __name__ == "__main__":
    main(sys.argv[1:])
