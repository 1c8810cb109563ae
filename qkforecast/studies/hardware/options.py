"""What a user may fix in a plan, and what the planner decides."""

from typing import Any

from pydantic import Field, NonNegativeInt

from qkforecast.backends.base import Backend
from qkforecast.backends.ibm import limits
from qkforecast.models.catalog import ModelOptions, build_model
from qkforecast.models.forecaster import KernelForecaster
from qkforecast.settings import Settings


class PlanOptions(Settings):
    """Where a field is None, the planner chooses.

    Attributes:
        device: A snapshot's name, IBM's name for today's calibration, or "best".
        channels: The most channels to measure.
        seed: Of a built-in system's data, and of the simulated shots.
    """

    model: str = "aerot"
    device: str = "kingston"
    max_seconds: float = Field(default=600.0, gt=0)
    shots: int | None = Field(default=None, ge=1, le=limits.MAX_JOB_EXECUTIONS)
    channels: int | None = Field(default=None, ge=1)
    landmarks: int | None = Field(default=None, ge=2)
    loader_gates: int | None = Field(default=None, ge=0)
    qubits: tuple[NonNegativeInt, ...] | None = None
    mitigation: str = "default"
    twirling: bool = False
    decoupling: bool = False
    seed: int = Field(default=0, ge=0)


class Design(Settings):
    """One kernel for all horizons, so that each circuit serves them all.

    Attributes:
        landmarks: None measures all pairs of training windows.
        landmark_rows: Which windows they are, once the plan has fixed that.
        loader_gates: None is the loader that fits any window.
    """

    model: str
    params: dict[str, Any] = Field(default_factory=dict)
    weights: tuple[float, ...] = ()
    landmarks: int | None = None
    landmark_rows: tuple[int, ...] = ()
    loader_gates: int | None = None
    shots: int = 1

    def forecaster(
        self, backend: Backend, mitigation: str, horizons: int, gap: int
    ) -> KernelForecaster:
        """A model that measures this kernel on `backend`, and chooses nothing but α."""
        options = ModelOptions(mitigation=mitigation, loader_gates=self.loader_gates)
        model = build_model(self.model, backend=backend, options=options, gap=gap)
        settings = [{"params": self.params, "weights": self.weights}] * horizons
        landmarks = list(self.landmark_rows) or self.landmarks
        return model.set_params(landmarks=landmarks, settings=settings)

    def changed(self, **fields: Any) -> "Design":
        return self.model_copy(update=fields)
