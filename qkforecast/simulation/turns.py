"""The cosines and sines that rotations are made of."""

import numpy as np

from qkforecast.arrays import Floats


def half_angle_parts(angles: Floats) -> tuple[Floats, Floats]:
    """cos(θ/2) and sin(θ/2), from one tangent, which NumPy finds several times as fast."""
    tangents = np.tan(angles * 0.25)
    scales = tangents * tangents
    scales += 1
    np.divide(2, scales, out=scales)
    tangents *= scales
    scales -= 1
    return scales, tangents
