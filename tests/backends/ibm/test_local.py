"""A rehearsal's counts, against Aer on the circuits that IBM's client prepares."""

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map

from qkforecast import AeRot, FidelityKernel, Noisy
from qkforecast.backends.ibm.chunks import JobOptions, compile_request
from qkforecast.backends.ibm.local import sample_tile
from qkforecast.backends.ibm.sampler import prepared_item
from qkforecast.backends.requests import Measurements, Overlaps
from qkforecast.devices.targets import target_of
from tests.backends.test_suppression import scheduled
from tests.oracles import aer_distribution, smooth_windows

SHOTS = 32 * 20_000


def aer_chances(part, options, noise, target, line, seed):
    """The first row's, over the same random Paulis as a rehearsal with this seed draws."""
    item, model = prepared_item(target, part, options), noise.aer_model(line)
    model.add_basis_gates(["x", "rzz"])
    if not options.twirling:
        return aer_distribution(item.circuit.assign_parameters(part.values[0]), model)
    circuit = item.circuit if options.decoupling else scheduled(item.circuit, target)
    drawn = item.samplex.sample(item.samplex_arguments[0], 32, np.random.default_rng(seed))
    flips = drawn["measurement_flips.meas"][:, 0] @ 2 ** np.arange(len(line))
    bound = map(circuit.assign_parameters, drawn["parameter_values"].astype(float))
    copies = [aer_distribution(one, model) for one in bound]
    return np.mean([c[np.arange(len(c)) ^ f] for c, f in zip(copies, flips, strict=True)], axis=0)


@pytest.mark.parametrize(
    ("device", "kind", "twirling", "decoupling"),
    [
        ("kingston", Overlaps, False, False),
        ("kingston+fractional", Measurements, False, False),
        ("brisbane", Overlaps, False, True),
        ("manila", Measurements, True, False),
        ("manila", Measurements, True, True),
    ],
)
def test_the_counts_follow_aers_chances(device, kind, twirling, decoupling):
    # The second map is routed, so its bits are read from other places than they began on.
    feature_map, length = (AeRot(), 8) if kind is Overlaps else (zz_feature_map(3, reps=1), 3)
    request = kind(FidelityKernel(feature_map).encode(smooth_windows(2, length)))
    noisy = Noisy(device, "realistic+overrotation", strength=3.0, rep_delay=20)
    noise, options = noisy.resolved_noise, {"twirling": twirling, "decoupling": decoupling}
    job = JobOptions(device="", shots=SHOTS, **options)
    (part,) = compile_request(request, noise.device, job).circuits
    (line,) = noisy.lines(request.batch, pairs=kind is Overlaps)
    arguments = part, job, noise, target_of(noise.device), line, 5
    counts = np.vstack(list(sample_tile(*arguments)))
    assert counts.sum(axis=1).tolist() == [SHOTS] * len(part)
    chances = aer_chances(*arguments)
    assert np.abs(counts[0] / SHOTS - chances).max() < 4.5 * np.sqrt(chances.max() / SHOTS)
