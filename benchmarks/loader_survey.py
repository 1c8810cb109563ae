"""Gates, worst infidelity and time of the amplitude loaders: python -m benchmarks.loader_survey"""

from collections import Counter
from functools import partial

import numpy as np

from benchmarks.harness import cpu_seconds
from qkforecast.circuits.feature_map import unit_rows
from qkforecast.circuits.loaders.choose import Loaded, clear_cache, load
from qkforecast.circuits.loaders.patterns import floor_gates
from qkforecast.circuits.loaders.tree import tree_gates
from qkforecast.circuits.template import Loading
from qkforecast.data.splits import DataSpec, make_split
from tests.circuits.loaders.windows import awkward_windows

WINDOWS_OF_EACH_KIND = {2: 1000, 3: 1000, 4: 1000, 5: 1000, 6: 200, 7: 40, 8: 6, 9: 1, 10: 1}


def survey(windows: np.ndarray, loading: Loading) -> tuple[Counter[int], str]:
    """How many windows got each number of gates, and the table cells that all rows share."""
    work = partial(load, windows, loading)
    seconds, groups = cpu_seconds(work, repeats=1, before=clear_cache)
    counts = Counter(gates(group) for group in groups for _ in group.rows)
    infidelity = np.concatenate([group.infidelity for group in groups])
    median, worst = np.quantile(infidelity, [0.5, 1])
    milliseconds = 1e3 * seconds / len(windows)
    return counts, f"{len(windows):,} | {median:.0e} | {worst:.2e} | {milliseconds:,.2f} |"


def gates(group: Loaded) -> int:
    return group.circuits.template.circuit.num_nonlocal_gates()


def protocol_windows(seeds: range) -> np.ndarray:
    splits = [make_split(DataSpec(), seed) for seed in seeds]
    inputs = np.concatenate([part.inputs for s in splits for part in (s.train, s.test)])
    return unit_rows(inputs.reshape(-1, inputs.shape[-1]))


def main() -> None:
    load(awkward_windows(2, 1), Loading())
    shared = "Windows | Median infidelity | Worst | ms a window |"
    print(f"| Qubits | Floor | Brick | Tree | {shared}\n{'|--:' * 8}|")
    for qubits, each in WINDOWS_OF_EACH_KIND.items():
        counts, cells = survey(awkward_windows(qubits, each, seed=1), Loading())
        used = ", ".join(map(str, counts))
        print(f"| {qubits} | {floor_gates(qubits)} | {used} | {tree_gates(qubits):,} | {cells}")

    print(f"\n| Tolerance | Mean gates | Most gates | Windows with that many | {shared}")
    print(f"{'|--:' * 8}|")
    for tolerance, seeds in [(None, 10), (2e-2, 30), (1e-3, 3), (1e-4, 1), (1e-12, 1)]:
        counts, cells = survey(protocol_windows(range(seeds)), Loading(tolerance))
        mean, most = np.mean(list(counts.elements())), max(counts)
        print(f"| {tolerance} | {mean:.1f} | {most} | {counts[most]:,} | {cells}")


if __name__ == "__main__":
    main()
