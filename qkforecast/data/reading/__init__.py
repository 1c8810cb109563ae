"""Files, as people save them, into a `Series`."""

from pathlib import Path
from typing import BinaryIO

import pandas as pd

from qkforecast.data.series import Series
from qkforecast.data.spec import ReadOptions


def read_series(source: Path | BinaryIO, options: ReadOptions) -> Series:
    frame = pd.read_csv(source)
    if str(frame.columns[0]).lower() in ("t", "time", "date", "year"):
        frame = frame.set_index(frame.columns[0])
    name = source.name if isinstance(source, Path) else "standard input"
    return Series(frame.to_numpy(float), tuple(frame.columns), name=name).select(options.columns)
