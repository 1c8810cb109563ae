"""Circuit families and amplitude loaders."""
