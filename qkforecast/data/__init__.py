"""Dynamical systems, files, windows and splits."""
