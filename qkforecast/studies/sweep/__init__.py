"""A comparison at every point of a grid, from a TOML file or a dictionary."""
