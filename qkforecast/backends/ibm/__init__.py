"""Running on IBM Quantum inside a budget, with a journal that survives any failure."""
