"""A wait of known length for LAPACK, whose calls cannot say how far they are."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from qkforecast.progress import Stage

_Result = TypeVar("_Result")
_SAMPLE_SIZE = 600
_LEAST_SIZE = 2000


def decomposed(
    decompose: Callable[[np.ndarray], _Result], matrix: np.ndarray, label: str
) -> _Result:
    """`decompose(matrix)`, whose time is cubic. A large one is first timed on its top corner.

    Give NumPy's functions. SciPy's hold the interpreter's lock, so that nothing can be shown.
    """
    size = len(matrix)
    if size < _LEAST_SIZE:
        return decompose(matrix)
    with Stage(label, _SAMPLE_SIZE**3 + size**3, counts=False) as stage:
        stage.step = _SAMPLE_SIZE**3
        decompose(matrix[:_SAMPLE_SIZE, :_SAMPLE_SIZE])
        stage.advance(stage.step)
        stage.step = size**3
        return decompose(matrix)
