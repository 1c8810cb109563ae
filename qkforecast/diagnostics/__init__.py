"""Gram statistics, tail instability and circuit capacity."""
