"""Long format: the columns that tell which series each row belongs to."""

import shlex
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from qkforecast.arrays import Ints
from qkforecast.data.reading.numbers import holds_numbers
from qkforecast.data.reading.table import name_words
from qkforecast.data.reading.time_axis import is_unbroken
from qkforecast.data.reading.time_column import spells_time
from qkforecast.data.series import column_places
from qkforecast.errors import InputError

_SERIES_NAMES = {"uniqueid", "seriesid", "itemid", "series", "seriesname", "ticker", "symbol"}
_ID_WORDS = _SERIES_NAMES | {
    *("id", "name", "key", "code", "variable", "indicator", "parameter", "metric", "channel"),
    *("sensor", "device", "meter", "station", "site", "node", "unit", "machine", "host"),
    *("store", "shop", "item", "product", "sku", "dept", "entity"),
    *("subject", "patient", "group", "trial", "trajectory"),
    *("country", "geo", "region", "city", "location"),
}
# In the sizes that nineteen in twenty changes within a block stay under.
_LEAP = 3


@dataclass(frozen=True)
class Members:
    """Row i belongs to series `codes[i]`, whose `labels` stand in the `columns`."""

    codes: Ints
    labels: list[tuple[str, ...]]
    columns: list[str]


def find_members(
    frame: pd.DataFrame,
    times: pd.Index | None,
    ids: list[str],
    option: str | None,
    notes: list[str],
) -> Members:
    """The series that the rows belong to. `frame` holds the columns that tell no time.

    They are told apart by the columns in `option`, or by `ids`, or by those that plainly do.
    """
    ids = ids or (named_ids(frame, option) if option else _plain_ids(frame, times, notes))
    return members_by(frame, ids) if ids else Members(np.zeros(len(frame), np.intp), [()], [])


def named_ids(frame: pd.DataFrame, option: str | None) -> list[str]:
    if not option or (option.lower() == "none" and option not in frame):
        return []
    wanted = [option] if option in frame else [name.strip() for name in option.split(",")]
    return [frame.columns[place] for place in column_places(wanted, list(frame))]


def members_by(frame: pd.DataFrame, ids: list[str]) -> Members:
    for name in ids:
        if frame[name].hasnans:
            raise InputError(
                f"Row {frame[name].isna().idxmax()} has nothing in {name!r}, which names its "
                "series. Give the name, or delete the row."
            )
    frame = pd.DataFrame({name: _one_spelling(frame[name]) for name in ids})
    codes = frame.groupby(ids, sort=False, observed=True).ngroup().to_numpy()
    firsts = frame.iloc[np.unique(codes, return_index=True)[1]]
    return Members(codes, list(firsts.itertuples(index=False, name=None)), ids)


def _one_spelling(column: pd.Series) -> pd.Categorical:
    """The labels as text, where a stray 'North ' joins the many 'north'."""
    codes, cells = pd.factorize(column)
    whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    texts = pd.Series([str(cell) for cell in whole], dtype=str).str.normalize("NFC").str.strip()
    counts = pd.Series(np.bincount(codes))
    alike = texts.str.normalize("NFKC").str.casefold().str.rstrip(".")
    usual = counts.groupby(alike).transform("idxmax")
    return pd.Categorical(texts.mask(4 * counts < counts[usual].values, texts[usual].values))[codes]


def _is_id_name(name: str) -> bool:
    words = [word for word in name_words(name) if word not in ("no", "nr", "nbr", "num", "number")]
    return "".join(words) in _ID_WORDS or bool(_ID_WORDS.intersection(words[-1:]))


def could_be_id(column: pd.Series) -> bool:
    if column.hasnans or column.dtype.kind in "Mb":
        return False
    if column.dtype.kind in "fiu":
        return _is_id_name(str(column.name)) and not (column % 1).any()
    return not holds_numbers(column) or _is_id_name(str(column.name))


def _plain_ids(frame: pd.DataFrame, times: pd.Index | None, notes: list[str]) -> list[str]:
    """The columns that name the series, where there can be little doubt."""
    labels = [name for name in frame if could_be_id(frame[name])]
    labels = [name for name in labels if 2 <= frame[name].nunique() <= len(frame) / 3]
    if times is not None and (key := _key_of_shared_times(frame, labels, times)):
        return key
    for name in filter(_is_id_name, labels):
        if "".join(name_words(name)) in _SERIES_NAMES:
            return [name]
        if holds_numbers(frame[name]) and not (times is None and _is_in_blocks(frame[name])):
            continue
        # One station may follow another in a single series; then neither comes back in time.
        in_time = frame[name] if times is None else frame[name].iloc[times.argsort()]
        alternates = _changes(in_time) > 0.8 * len(frame)
        overlaps = times is None or not _is_in_blocks(in_time)
        irregular = times is not None and not is_unbroken(times.unique().sort_values())
        if alternates or (overlaps and _is_in_blocks(frame[name])):
            return [name]
        if irregular and _changes(in_time) > 0.3 * len(frame):
            return [name]
        if times is not None and _is_in_blocks(in_time):
            notes.append(_joined_blocks(frame.iloc[times.argsort()], name))
    if times is None:
        _require_no_blocks(frame, labels)
    return []


def _joined_blocks(in_time: pd.DataFrame, name: str) -> str:
    """A note that each block of `name` continues the last, or a refusal if the values leap."""
    starts = np.diff(pd.factorize(in_time[name])[0]) != 0
    moves = in_time.select_dtypes("number").astype(float).diff().abs().iloc[1:]
    option = f"--id {shlex.quote(name)} if each is a series of its own"
    blocks = f"{starts.sum() + 1:,} blocks of rows by {name!r}"
    usual = moves[~starts].quantile(0.95)
    if ((moves[starts].median() > _LEAP * usual) & (usual > 0)).any():
        raise InputError(
            f"The {blocks} follow each other in time, but the values leap between them. Give "
            f"{option}, or --id none if each continues the one before."
        )
    return f"Joined the {blocks}, which follow each other in time. Give {option}."


def _require_no_blocks(frame: pd.DataFrame, labels: list[str]) -> None:
    """With no time column, blocks of rows may be several series or the phases of one."""
    for name, column in frame.items():
        if not 2 <= column.iloc[:: len(frame) // 1000 + 1].nunique() <= min(len(frame) / 3, 500):
            continue
        if column.hasnans or not _is_in_blocks(column):
            continue
        starts = (column != column.shift()).to_numpy()[1:]
        numbers = frame.select_dtypes("number").drop(columns=name, errors="ignore")
        # A column that rises within each block and falls back between them is their time.
        clocks = [
            f" --time {shlex.quote(str(other))}"
            for other, values in numbers.items()
            if (np.sign(np.diff(values)) == np.where(starts, -1, 1)).all()
        ]
        if clocks or name in labels:
            raise InputError(
                f"The rows come in {column.nunique():,} blocks by {name!r}, and no column plainly "
                f"tells the time. Give --id {shlex.quote(str(name))}{''.join(clocks[:1])} if each "
                "block is a series, or --id none if they are the phases of one."
            )


def _key_of_shared_times(frame: pd.DataFrame, labels: list[str], times: pd.Index) -> list[str]:
    """Where many rows share their time, the columns that plainly tell those rows apart."""
    repeats = len(times) - times.nunique()
    if repeats <= len(frame) / 10:
        return []
    codes = times.factorize()[0]
    at_once = int(np.bincount(codes).max())
    yearly = times.dtype.kind == "i" and times.min() >= 1500

    def plain(name: str) -> bool:
        column = frame[name]
        if name not in labels:
            counts = column.dtype.kind == "i" and column.nunique() == at_once < len(frame) / 2
            return counts and _is_in_blocks(column)
        # Labels that cycle within each time may be finer times that cannot be read.
        finer = spells_time(column) or (yearly and column.nunique() in (4, 12))
        return _is_id_name(name) or _is_in_blocks(column) or not finer

    key = smallest_key(frame[list(filter(plain, frame))], codes, repeats // 10)
    return key if len(key) < frame.shape[1] else []


def _changes(labels: pd.Series) -> int:
    return int(np.count_nonzero(np.diff(pd.factorize(labels)[0])))


def _is_in_blocks(labels: pd.Series) -> bool:
    return bool(_changes(labels) == labels.nunique() - 1)


def smallest_key(labels: pd.DataFrame, times: Ints, slack: int) -> list[str]:
    """The fewest columns under which no more than `slack` rows repeat a time."""
    codes = {name: pd.factorize(labels[name])[0] for name in labels.columns[:12]}
    varied = [name for name in codes if codes[name].any()] or list(codes)

    def repeats(key: tuple[str, ...]) -> int:
        return int(pd.DataFrame({"": times, **{n: codes[n] for n in key}}).duplicated().sum())

    if not varied or repeats(tuple(varied)) > slack:
        return []
    for size in range(1, 4):
        keys = {key: repeats(key) for key in combinations(varied, size)}
        # A longer key could tell apart rows that are plain duplicates, so it must gain much.
        if keys and min(keys.values()) <= slack:
            return list(min(keys, key=keys.__getitem__))
    return varied


def likely_id(frame: pd.DataFrame, times: pd.Index, ids: list[str]) -> list[str]:
    """Columns that, with `ids`, would tell apart the rows of one time; if there are any."""
    few = [name for name in frame if frame[name].nunique() <= len(frame) / 2]
    labels = [n for n in few if frame[n].dtype.kind == "i" or could_be_id(frame[n].dropna())]
    key = smallest_key(frame[[n for n in frame if n in ids + labels]], times.factorize()[0], 0)
    return key if len(key) < frame.shape[1] else []
