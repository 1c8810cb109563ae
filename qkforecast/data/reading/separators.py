"""What separates the fields of a text file."""

import csv
import re
from itertools import pairwise
from statistics import mode

from qkforecast.data.reading.layout import Row, body, is_value
from qkforecast.data.reading.numbers import MISSING
from qkforecast.data.reading.table import quoted
from qkforecast.errors import InputError

SPACES, NONE = " ", "\x1f"
NAMES = {
    "\t": "tab-separated text",
    ";": "semicolon-separated text",
    "|": "bar-separated text",
    ",": "comma-separated text",
    SPACES: "space-separated text",
    NONE: "one column of text",
}


def split_line(line: str, separator: str) -> Row:
    line = line.replace("\t", " ").strip() if separator == SPACES else line.rstrip("\n")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def find_separator(lines: dict[int, str], decimal: str | None) -> str:
    """The separator of `lines`, which are keyed by their numbers."""
    texts = [row[0] for row in body([[line.strip(" \n")] for line in lines.values()])]
    shares = {}
    for separator in ("\t", ";", "|", ",", SPACES):
        rows = [split_line(text, separator) for text in texts]
        if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
            continue
        if separator not in (",", SPACES):
            return separator
        # Commas and spaces also stand inside numbers and dates: see which leaves them whole.
        cells = [cell for row in rows for cell in row if cell]
        shares[separator] = sum(map(is_value, cells)) / max(1, len(cells))
    if not shares:
        # Most of the sample may be a stretch of gaps, where only the time is written.
        several = sum(
            len(line.split()) > 1 and is_value(line.split()[0]) for line in lines.values()
        )
        return SPACES if 2 * several > len(lines) else NONE
    separator = max(shares, key=shares.__getitem__)
    return NONE if separator == "," and _is_one_column(lines, decimal) else separator


def _is_one_column(lines: dict[int, str], decimal: str | None) -> bool:
    """Whether lines such as 12,5 hold one number with a decimal comma, not two whole ones."""
    lines = {n: line for n, line in lines.items() if line.strip().strip('"') not in MISSING}
    matches = {n: re.fullmatch(r"(-?\d+)(?:,(\d+))?\s*", line) for n, line in lines.items()}
    pairs = {number: match for number, match in matches.items() if match}
    if not pairs or len(pairs) < len(lines) - 5:
        return False
    first = next(iter(pairs))
    above = [line for number, line in lines.items() if number < first]
    if above and "," in above[-1]:
        return False
    if decimal:
        return decimal == ","
    wholes = [int(match[1]) for match in pairs.values()]
    steps = [later - earlier for earlier, later in pairwise(wholes)]
    if steps and mode(steps) and steps.count(mode(steps)) > 0.8 * len(steps):
        return False
    if above or any(re.fullmatch(r"0\d+|", match[2] or "") for match in pairs.values()):
        return True
    raise InputError(
        f"Row {first} is {quoted(lines[first].strip())}, which may be one number or two. "
        "Give --decimal , for one number, or --decimal . for two columns."
    )
