"""Gram matrices under a device's noise, and circuits executed by Aer.

The peers take minutes for 80 windows, so they run a sample of the pairs and are scaled up.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from qiskit.providers import BackendV2
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeKingston
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from benchmarks.harness import Row, cpu_seconds
from benchmarks.peers import SCALE, lorenz_windows
from qkforecast import AeRot, AerShots, FidelityKernel, Noisy
from qkforecast.backends import noisy
from qkforecast.backends.pubs import build_pubs
from qkforecast.backends.requests import Overlaps
from qkforecast.circuits.loaders.choose import clear_cache
from qkforecast.circuits.loaders.tree import load_exactly
from qkforecast.devices import compiler

WINDOWS = 80
PAIRS = WINDOWS * (WINDOWS - 1) // 2
SAMPLES = (8, 24)
Run = Callable[[int], np.ndarray]


def pairs_in(windows: int) -> int:
    return windows * (windows - 1) // 2


def scaled_up(run: Run) -> tuple[float, np.ndarray]:
    """The line through two sample sizes, so that a fixed cost is not multiplied."""
    (few, _), (many, result) = (cpu_seconds(lambda n=n: run(n), repeats=1) for n in SAMPLES)
    per_pair = (many - few) / (pairs_in(SAMPLES[1]) - pairs_in(SAMPLES[0]))
    return many + per_pair * (PAIRS - pairs_in(SAMPLES[1])), result


def peer_kernel(sampler: SamplerV2, backend: BackendV2, windows: np.ndarray) -> Run:
    """The peer cannot transpile its own unbound amplitude loader, so it gets our exact one."""
    batch = AeRot(SCALE).encode(windows)
    loader = load_exactly(batch.amplitudes)
    circuit = loader.template.circuit.compose(batch.template.circuit)
    columns = dict(zip(loader.template.circuit.parameters, loader.values.T, strict=True))
    columns |= dict(zip(batch.template.circuit.parameters, batch.values.T, strict=True))
    values = np.array([columns[parameter] for parameter in circuit.parameters]).T
    passes = generate_preset_pass_manager(3, backend, seed_transpiler=0)

    def run(size: int) -> np.ndarray:
        fidelity = ComputeUncompute(sampler, pass_manager=passes)
        kernel = FidelityQuantumKernel(feature_map=circuit, fidelity=fidelity, enforce_psd=False)
        return kernel.evaluate(values[:size])

    return run


def largest_error(matrix: np.ndarray, exact: np.ndarray) -> float:
    """Among the measured entries. Our diagonal holds the noise term."""
    return np.abs(matrix - exact)[np.triu_indices(len(exact), k=1)].max()


def forget() -> None:
    clear_cache()
    compiler.clear_cache()
    noisy.clear_cache()


def rows() -> Iterator[Row]:
    windows, fake = lorenz_windows(WINDOWS), FakeKingston()
    exact = FidelityKernel(AeRot(SCALE))(windows)[: SAMPLES[1], : SAMPLES[1]]
    FidelityKernel(AeRot(), Noisy())(lorenz_windows(8, seed=1))
    fresh = (lorenz_windows(WINDOWS, seed) for seed in count(5000))
    unseen = [next(fresh) for _ in range(5)]
    first, _ = cpu_seconds(
        lambda: FidelityKernel(AeRot(SCALE), Noisy())(unseen.pop()), before=forget
    )
    mitigated = FidelityKernel(AeRot(SCALE), Noisy())(windows)[: SAMPLES[1], : SAMPLES[1]]
    assert largest_error(mitigated, exact) < 0.1
    levels = count(1.5, 0.5)
    further, _ = cpu_seconds(
        lambda: FidelityKernel(AeRot(SCALE), Noisy(strength=next(levels)))(windows)
    )

    whole_chip = SamplerV2(
        options={"backend_options": {"noise_model": NoiseModel.from_backend(fake)}}
    )
    on_device, theirs = scaled_up(peer_kernel(whole_chip, fake, windows))
    # Their circuit is longer and is not mitigated, so it agrees up to a loss of signal.
    assert np.corrcoef(theirs.ravel(), exact.ravel())[0, 1] > 0.97
    peer = "`FidelityQuantumKernel`, Aer's device model"
    yield Row("Noisy Gram, first", peer, first, on_device, 200, "peer scaled up")
    yield Row("Noisy Gram, next noise level", peer, further, on_device, 1000, "peer scaled up")

    batch = AeRot(SCALE).encode(windows)
    model = Noisy().noise_model(batch)

    def aer_alone(size: int) -> np.ndarray:
        (pub,) = build_pubs(Overlaps(batch[:size]), Noisy().resolved_device())
        binds = dict(zip(pub.circuit.parameters, pub.values().T.tolist(), strict=True))
        simulator = AerSimulator(method="density_matrix", noise_model=model)
        counts = simulator.run(pub.circuit, parameter_binds=[binds]).result().get_counts()
        return np.array([each.get("00000", 0) / 1024 for each in counts])

    cut_down, theirs = scaled_up(aer_alone)
    expected = FidelityKernel(AeRot(SCALE), Noisy(shots=None)).estimate(windows[: SAMPLES[1]]).value
    assert np.abs(theirs - expected[np.triu_indices(SAMPLES[1])]).max() < 0.07
    yield Row(
        "Noisy Gram, first", "Aer, our circuit and model", first, cut_down, 50, "peer scaled up"
    )

    ideal, theirs = scaled_up(peer_kernel(SamplerV2(), AerSimulator(), windows))
    for backend, peer_seconds, name in [
        (AerShots(), ideal, "ideal"),
        (AerShots("kingston"), on_device, "noisy"),
    ]:
        seconds, sampled = scaled_up(
            lambda n, b=backend: FidelityKernel(AeRot(SCALE), b)(windows[:n])
        )
        assert max(largest_error(sampled, exact), largest_error(theirs, exact)) < 0.1
        yield Row(
            f"`AerShots`, {name}",
            "`FidelityQuantumKernel`",
            seconds,
            peer_seconds,
            3,
            "both scaled up",
        )
