"""What to tell a user whose budget holds no plan."""

from contextlib import suppress
from operator import itemgetter

import numpy as np

from qkforecast.errors import InputError
from qkforecast.models.model import Model
from qkforecast.studies.hardware.method import Method
from qkforecast.studies.hardware.options import PlanOptions, subsets
from qkforecast.studies.hardware.plan import Design

# What a refusal may advise to change, with the value that leaves each to the planner.
_LEFT_OPEN = {"estimator": "auto", "tiles": "auto", "shots": None}


def budget_refusal(model: Model, base: Method, options: PlanOptions, blank: Design) -> InputError:
    """Why nothing fits, and the nearest plan that does."""
    own_cap = np.inf
    try:
        with model.blamed():
            own_cap, method, design = _cheapest(base, blank)
        reason = (
            f"The budget of {options.max_seconds:g} s is too small: the smallest plan for "
            f"these windows takes {method.circuits(design):,} circuits of {design.shots:,} "
            f"shots. Raise --max-seconds to {own_cap}, or lower --train and --test."
        )
    except InputError as error:
        reason = str(error)
    fixed = [name for name, value in _LEFT_OPEN.items() if getattr(options, name) != value]
    others = []
    for names in subsets(fixed)[1:]:
        with suppress(InputError):
            wider = base.with_options(**{name: _LEFT_OPEN[name] for name in names})
            cap, method, design = _cheapest(wider, blank)
            design = next(method.sizes(blank), design)
            flags = [f"--{name} {getattr(design, name)}" for name in names]
            if cap > options.max_seconds:
                flags.append(f"--max-seconds {cap}")
            others.append((max(cap, options.max_seconds), " ".join(flags)))
    if others and (nearest := min(others, key=itemgetter(0)))[0] < own_cap:
        reason += f" The nearest plan that works has {nearest[1]}."
    return InputError(reason)


def _cheapest(base: Method, blank: Design) -> tuple[int, Method, Design]:
    """The smallest plan among the variants of `base`, after its cap in seconds."""
    found, refusals = [], []
    for method in base.variants():
        try:
            design = method.smallest(blank)
            found.append((method.price(design).cap, method, design))
        except InputError as error:
            refusals.append(error)
    if not found:
        raise refusals[0]
    return min(found, key=itemgetter(0))
