"""The two sides of a verdict."""

from enum import StrEnum


class Side(StrEnum):
    """Where a model stands in a verdict. One that is only partly ours to run stands on neither."""

    QUANTUM = "quantum"
    CLASSICAL = "classical"
    NEITHER = "neither"
