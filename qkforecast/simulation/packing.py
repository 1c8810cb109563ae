"""Tables turned so that their rows are the lanes of `lanes.py`."""

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.simulation.lanes import LANES


def in_lanes(table: Floats) -> Floats:
    """(columns, groups, LANES) from (rows, columns), with zeros after the last row."""
    rows, columns = table.shape
    groups = -(-rows // LANES)
    packed = np.zeros((columns, groups * LANES))
    packed[:, :rows] = table.T
    return packed.reshape(columns, groups, LANES)


def from_lanes(packed: Floats, rows: int) -> Floats:
    """The table behind `in_lanes`, as a view."""
    return packed.reshape(len(packed), -1)[:, :rows].T
