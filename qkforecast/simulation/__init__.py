"""Batched statevectors and channels. Nothing here knows a circuit family."""
