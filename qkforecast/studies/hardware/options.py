"""What a user may fix in a plan."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from qkforecast.backends.ibm import limits
from qkforecast.backends.options import Tiles
from qkforecast.models.options import ModelOptions, OwnSettings
from qkforecast.settings import Shown, Whole
from qkforecast.studies.scoring.spec import Seed

SWITCHES = ("twirling", "decoupling")


class PlanOptions(OwnSettings, ModelOptions):
    """Where a field is None or "auto", the planner chooses."""

    model: Annotated[str | object, Shown("NAME")] = "aerot"
    """A quantum kernel or qpinn: a built-in name, a .qpy or .qasm file, or FILE.py:NAME."""
    device: Annotated[str, Shown("NAME")] = "kingston"
    """A snapshot (kingston), today's calibration (ibm_kingston), or best."""
    max_seconds: Annotated[float, Field(gt=0)] = 600.0
    """The most QPU seconds to spend."""
    estimator: Literal["auto", "pairs", "states"] = "auto"  # type: ignore[assignment]
    """How a fidelity kernel is measured: a circuit for each pair, or each window's state."""
    tiles: Annotated[Tiles, Shown("auto|N")] = "auto"
    """Lines of qubits that share each shot."""
    shots: Annotated[Whole, Field(ge=1, le=limits.MAX_JOB_EXECUTIONS)] | None = None
    """Shots for each circuit. By default, as many as fit and still gain."""
    channels: Annotated[Whole, Field(ge=1)] | None = None
    """The most channels to measure. By default, chosen for the budget."""
    qubits: Annotated[tuple[NonNegativeInt, ...] | None, Shown("Q,Q", name="pin")] = None
    """The one line of physical qubits to use. By default, the best tiles."""
    rep_delay: Annotated[float | None, Shown("MICROSECONDS")] = None
    """The delay between shots. Less is cheaper and resets worse. By default, the device's."""
    twirling: Annotated[bool | None, Shown(name="twirling/--no-twirling")] = None
    """Twirl gates and readout. By default, where that pays."""
    decoupling: Annotated[bool | None, Shown(name="decoupling/--no-decoupling")] = None
    """Fill idle time with dynamical decoupling. By default, where that pays."""
    seed: Seed = 0
    """Of a built-in system's data, and of the simulated shots."""

    @property
    def execution(self) -> dict[str, Any]:
        """How circuits run, as a job and a simulator take it. A switch left open is off."""
        switches = {name: bool(getattr(self, name)) for name in SWITCHES}
        return {"rep_delay": self.rep_delay, **switches}


def subsets(names: Sequence[str]) -> list[tuple[str, ...]]:
    """Of options' names, the smallest first, from the empty one."""
    return [some for size in range(len(names) + 1) for some in combinations(names, size)]
