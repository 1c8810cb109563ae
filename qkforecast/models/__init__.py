"""Kernels, mitigation, the ridge search, forecasters and the variational model."""
