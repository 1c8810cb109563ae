"""Noiseless back ends that start from the amplitudes and fit nothing."""

from dataclasses import replace

import numpy as np

from qkforecast.backends.base import Backend
from qkforecast.backends.drawing import Sampler, draw, quick_sampler, request_seed
from qkforecast.backends.requests import Estimate, Measurements, Overlaps, Request
from qkforecast.errors import InputError
from qkforecast.simulation.bases import marginals_along, setting_probabilities
from qkforecast.simulation.ideal import (
    bloch_method,
    fidelity_method,
    ideal_bloch_vectors,
    ideal_fidelities,
)
from qkforecast.simulation.statevector import require_statevectors, statevectors


class Exact(Backend):
    """The ground truth: statevectors, or for wide circuits whichever method can follow them."""

    def check(self, request: Request) -> None:
        if isinstance(request, Overlaps):
            fidelity_method(request.left, request.right, diagonal=request.diagonal)
        elif request.marginals:
            bloch_method(request.batch)
        else:
            require_statevectors(request.batch)

    def overlaps(self, request: Overlaps) -> Estimate:
        if request.outcomes != (0,):
            raise InputError("Outcomes other than 0 depend on the loader; ask a device for them.")
        table, truncation = ideal_fidelities(request.left, request.right, diagonal=request.diagonal)
        return Estimate(table[np.newaxis], truncation=truncation)

    def measurements(self, request: Measurements) -> Estimate:
        if request.marginals:
            bloch, truncation = ideal_bloch_vectors(request.batch)
            return Estimate(marginals_along(bloch, request.axes), truncation=truncation)
        states = statevectors(request.batch)
        table = setting_probabilities(states, request.axes) if request.bases else abs(states) ** 2
        return Estimate(np.minimum(table, 1.0, out=table))


class Shots(Backend):
    """Finite shots drawn from the exact probabilities."""

    shots: int

    def __init__(self, shots: int = 1024, seed: int = 0) -> None:
        self.shots = shots
        self.seed = seed

    def check(self, request: Request) -> None:
        Exact().check(request)

    def overlaps(self, request: Overlaps) -> Estimate:
        return self._drawn(request)

    def measurements(self, request: Measurements) -> Estimate:
        return self._drawn(request)

    def _sampler(self, seed: int, stream: int) -> Sampler:
        return quick_sampler(seed, stream)

    def _drawn(self, request: Request) -> Estimate:
        seed, exact = request_seed(self, self.seed, request), Exact().answer(request)
        drawn = draw(request, exact.value, self.shots, seed, sampler=self._sampler)
        return replace(drawn, truncation=exact.truncation) if exact.truncation else drawn


class LastingShots(Shots):
    """Shots that no version may draw differently, for tuning before a paid run.

    A run that resumes tunes again. With other shots it could choose other circuits than those
    that it has paid for.
    """

    def fingerprint(self) -> str:
        return Shots(self.shots, self.seed).fingerprint()

    def _sampler(self, seed: int, stream: int) -> Sampler:
        generator = np.random.default_rng(seed)
        return lambda _, chances: generator.binomial(self.shots, chances).astype(float)
