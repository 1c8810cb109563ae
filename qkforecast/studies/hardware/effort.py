"""About how long the phases of a plan's search take. It informs the estimate, and no result."""

from typing import NamedTuple, Self

from qkforecast.backends.split import MAX_NOISY_QUBITS
from qkforecast.circuits.template import CircuitBatch
from qkforecast.progress import Stage, Wait

# Setting up a tile's noise, a gate on one entry of a density matrix, and a small ridge fit.
_TILE_SECONDS, _ENTRY_SECONDS, _FIT_SECONDS = 4e-3, 4e-10, 3e-3
# The guesses count as much as this share of the work would, had it been timed.
_TRUST = 0.1


def simulation_seconds(probe: CircuitBatch, windows: int, tiles: int, *, pairs: bool) -> float:
    """A kernel's matrix under noise."""
    qubits = min(probe.num_qubits, MAX_NOISY_QUBITS)
    gates = len(probe.template.gates) + (0 if probe.amplitudes is None else 3 * 2**qubits)
    # A pair takes a state, and an effect for each outcome that corrects the readout.
    passes = qubits + 2 if pairs else 1
    return tiles * (_TILE_SECONDS + windows * passes * gates * 4**qubits * _ENTRY_SECONDS)


def fit_seconds(windows: int) -> float:
    return _FIT_SECONDS * (1 + (windows / 100) ** 2)


class Effort(NamedTuple):
    """Seconds."""

    first_loader: float
    tuning: float
    last_loader: float
    curve: float
    expected: float
    realistic: float
    switches: float

    def stage(self, label: str) -> "GuessedStage":
        return GuessedStage(label, sum(self), counts=False)


class GuessedStage(Stage):
    """Its amounts are guessed seconds. A short phase that overruns says little of a long one."""

    def __enter__(self) -> Self:
        self._phase_began = 0.0
        return super().__enter__()

    def advance(self, amount: float = 1) -> None:
        self._phase_began = self.seconds_spent()
        super().advance(amount)

    def wait(self) -> Wait:
        total, spent = self.total or 0, self.seconds_spent()
        under_way, trust = spent - self._phase_began, _TRUST * total
        guess = self.step * (self._phase_began + trust) / (self.done + trust)
        part = inner.wait() if (inner := self.inner) else None
        left = max(guess - under_way, part.seconds if part else 0)
        pace = (spent + left + trust) / (self.done + self.step + trust)
        return Wait(left + pace * max(total - self.done - self.step, 0))
