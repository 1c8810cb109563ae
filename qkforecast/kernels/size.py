"""The memory that a kernel's matrix takes."""

from qkforecast.memory import require_memory


def require_matrices(rows: int, columns: int, copies: float) -> None:
    """Refuse a kernel matrix whose making holds so many `copies` at once, if they cannot fit."""
    require_memory(
        8 * rows * columns * copies,
        f"A kernel matrix of {rows:,} by {columns:,} windows",
        "Use fewer windows, or landmarks.",
    )
