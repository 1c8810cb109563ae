"""Rows of results as a CSV file that a spreadsheet cannot mistake for formulas."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qkforecast.files import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_csv(path: str | Path, rows: Sequence[Mapping[str, Any]]) -> Path:
    """Text that starts as a formula would gets a leading apostrophe. Numbers are kept in full."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    content = io.BytesIO()
    text = io.TextIOWrapper(content, "utf-8", "replace", newline="", write_through=True)
    writer = csv.writer(text)
    writer.writerow(map(as_text, names))
    writer.writerows([as_text(row.get(name)) for name in names] for row in rows)
    write_atomically(Path(path), content.getvalue())
    return Path(path)


def as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
