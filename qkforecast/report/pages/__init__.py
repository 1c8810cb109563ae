"""One module for each kind of study. Its `sections(store)` draws the stored results."""
