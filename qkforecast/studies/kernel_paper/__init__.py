"""The experiments of "Structured Quantum Kernels for Chaotic Forecasting"."""

from qkforecast.studies.kernel_paper.experiment import benchmark
from qkforecast.studies.kernel_paper.outcome import Benchmark
from qkforecast.studies.kernel_paper.reproduction import Reproduction, reproduce_kernel

__all__ = ["Benchmark", "Reproduction", "benchmark", "reproduce_kernel"]
