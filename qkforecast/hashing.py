"""Content hashes, which name tasks and seed random draws."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """A hash of JSON values and arrays that is the same in every process."""
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def derived_seed(*parts: Any) -> int:
    """A 62-bit seed. Nearby inputs give unrelated seeds."""
    return int(digest(*parts), 16) >> 66


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        content = hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest()
        return [value.dtype.str, value.shape, content]
    raise TypeError(f"Cannot hash a {type(value).__name__}.")
