"""Calibrations, the choice of qubits, native circuits and noise."""
