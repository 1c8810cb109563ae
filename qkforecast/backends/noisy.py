"""The native circuit under a device's noise, without executing each pair."""

from collections.abc import Sequence

from cachetools import LRUCache, cached

from qkforecast.arrays import Floats
from qkforecast.backends import split
from qkforecast.backends.aer import AerShots
from qkforecast.backends.drawing import draw, request_seed
from qkforecast.backends.marginals import marginal_probabilities, require_narrow_cones
from qkforecast.backends.requests import Estimate, Measurements, Overlaps, Request
from qkforecast.backends.simulated_device import NoiseLike, SimulatedDevice
from qkforecast.backends.split import (
    measurement_probabilities,
    overlap_probabilities,
    require_simulable,
)
from qkforecast.devices import noisy_steps
from qkforecast.devices.device import DeviceLike
from qkforecast.devices.noise import Noise
from qkforecast.errors import InputError

_CACHE_BYTES = 2**23


class Noisy(SimulatedDevice):
    """The native circuit under a device's noise. `shots=None` gives the probabilities.

    The arguments are those of `SimulatedDevice`. Noise that cannot be split runs through Aer.
    """

    def __init__(
        self,
        device: DeviceLike = "kingston",
        noise: NoiseLike = "calibrated",
        strength: float = 1.0,
        shots: int | None = 1024,
        seed: int = 0,
        source: str | None = None,
        qubits: Sequence[int] | None = None,
        tiles: int | str = 1,
        rep_delay: float | None = None,
        twirling: bool = False,
        decoupling: bool = False,
    ) -> None:
        execution = rep_delay, twirling, decoupling
        super().__init__(device, noise, strength, shots, seed, source, qubits, tiles, *execution)

    def check(self, request: Request) -> None:
        self.lines(request.batch, pairs=isinstance(request, Overlaps))
        if not self.resolved_noise.splits:
            self._aer().check(request)
        elif isinstance(request, Measurements) and request.marginals:
            require_narrow_cones(self.resolved_noise, request, self.tiles)
        else:
            require_simulable(request.batch)

    def overlaps(self, request: Overlaps) -> Estimate:
        if not self.resolved_noise.splits:
            return self._aer().overlaps(request)
        return self._sampled(request)

    def measurements(self, request: Measurements) -> Estimate:
        if not self.resolved_noise.splits:
            return self._aer().measurements(request)
        return self._sampled(request)

    def _sampled(self, request: Request) -> Estimate:
        probabilities = _probabilities(self.resolved_noise, request, self.tiles)
        if probabilities.nbytes <= _CACHE_BYTES:  # Drawing overwrites it.
            probabilities = probabilities.copy()
        if self.shots is None:
            return Estimate(probabilities)
        apart = isinstance(request, Measurements) and request.bases
        pooled = 1 if apart else self.tile_count(request.batch)
        seed = request_seed(self, self.seed, request)
        return draw(request, probabilities, self.shots, seed, pooled)

    def _aer(self) -> AerShots:
        if self.shots is None:
            raise InputError(
                "shots is None, but this NoiseModel has custom passes or errors on barriers, so "
                "Aer must sample each circuit. Give a number of shots."
            )
        return AerShots(**self.get_params(deep=False))


def clear_cache() -> None:
    """Forget all that has been simulated, as a benchmark of the first call must."""
    noisy_steps.clear_cache()
    split.clear_cache()
    _probabilities.cache_clear()


def _key(noise: Noise, request: Request, tiles: int | str) -> tuple[object, ...]:
    shared = noise.digest, request.digest, request.batch.cache_key, repr(tiles)
    if isinstance(request, Overlaps):
        return *shared, request.outcomes, request.kets.cache_key
    return *shared, request.marginals


@cached(LRUCache(_CACHE_BYTES, getsizeof=lambda table: table.nbytes + 1000), key=_key)
def _probabilities(noise: Noise, request: Request, tiles: int | str) -> Floats:
    """Kept, since one request is often drawn under several seeds or numbers of shots."""
    if isinstance(request, Overlaps):
        return overlap_probabilities(noise, request, tiles)
    simulate = marginal_probabilities if request.marginals else measurement_probabilities
    return simulate(noise, request, tiles)
