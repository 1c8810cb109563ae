"""Circuits that load real amplitudes on a line of qubits."""
