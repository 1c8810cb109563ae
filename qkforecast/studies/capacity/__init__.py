"""Reproduces "An architectural capacity ceiling, not a barren plateau"."""

from qkforecast.studies.capacity.run import reproduce_capacity

__all__ = ["reproduce_capacity"]
