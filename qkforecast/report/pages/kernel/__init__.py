"""Figures of any `Benchmark`."""
