"""Comparisons, sweeps, hardware plans and the two papers' experiments."""
