"""Numbers that stand for a missing value, such as -9999, told apart from real extremes."""

import re

import numpy as np

from qkforecast.arrays import Floats

_NINES = re.compile(r"9{2,}(\.9+)?|9\.9{3,}(e\+\d+)?|9{3,}[0-8](\.9+)?")
_OTHER_CODES = (255, 888, 8888, 3276.7, 6553.5, 32_767, 32_768, 65_535, 2**31 - 1, 2**31)
_ROUND_CODES = (-100, -200, -1000, -10_000)
_FILL_VALUES = (1e20, 1e30, 1e35, 1e36, 1e37, 9.96921e36, 3.402823e38)
_MOST_CODES = 3


def matches(numbers: Floats, code: float) -> np.ndarray:
    """Where `numbers` equal `code`, though they may have been stored in single precision."""
    return np.asarray(np.abs(numbers - code) <= 1e-7 * abs(code))


def suspected_code(numbers: Floats) -> float | None:
    """A value that lies far outside the others, and repeats or is a well-known code.

    Zero never is one, nor a positive value below the others: those are closures and idle times.
    """
    ends = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    repeated_or_known = (_is_customary(end) or (numbers == end).sum() > 1 for end in ends if end)
    if not any(repeated_or_known) and ends[0] not in _ROUND_CODES:
        return None
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    for sign in (-1, 1):
        # With this sign, the extreme under study is the largest.
        rising, repeats = sign * values[::sign], counts[::sign]
        for depth in range(1, min(_MOST_CODES + 1, len(values))):
            size, others = rising[-depth], rising[:-depth]
            plain = depth > 1 and not _is_customary(size)
            if size > 0 and not plain and _stands_apart(size, repeats[-depth], others, sign < 0):
                return float(sign * size)
    return None


def _is_customary(value: float) -> bool:
    digits = f"{abs(value):.7g}"
    known = abs(value) in _OTHER_CODES or float(digits) in (*_OTHER_CODES, *_FILL_VALUES)
    return known or bool(_NINES.fullmatch(digits))


def _stands_apart(size: float, repeats: int, others: Floats, negative: bool) -> bool:
    """Whether a value of this `size` is too far above the distinct rising `others` to be one."""
    gap = size - others[-1]
    low, lower, upper, high = np.quantile(others, [0.02, 0.25, 0.75, 0.98], method="nearest")
    spread, varied = high - low, len(others) >= 5
    if others[-1] > size / 2:
        return False
    nines = bool(_NINES.fullmatch(f"{size:.7g}"))
    if nines and negative and size >= 99:
        return True
    if _is_customary(size) and repeats == 1:
        return bool(size > 999 and gap > 10 * spread and len(others) >= 10)
    if _is_customary(size) and gap > spread and (varied or (nines and (negative or size >= 999))):
        return True
    if negative and repeats == 1 and -size in _ROUND_CODES and len(others) >= 10:
        # Among amounts that are all round, it may be the one loss.
        far = gap > (1 if others[-1] <= 0 else 10) * spread
        return bool(far and np.mean(others % 10 == 0) < 0.5)
    if repeats < 2 or not varied:
        return False
    # Two real peaks may be equal by chance.
    spreads = (3 if negative else 100) if repeats == 2 else (1 if negative else 3)
    if gap > spreads * spread:
        return True
    # The one negative value of a quantity that has no others need not be so far away.
    only_negative = negative and others[-1] <= 0 and repeats >= 3
    return bool(only_negative and gap > max((upper - lower) / 4, others[-1] - others[-10:][0]))
