"""One thin module per command. Each has a `register(app)` and imports its work lazily."""
