"""A forecast's tables, figure and CSV files."""

from math import floor, log10
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qkforecast.arrays import Floats
from qkforecast.files import Output
from qkforecast.report.export import csv_bytes
from qkforecast.report.labels import model_name
from qkforecast.report.sections import Table
from qkforecast.report.style import GREY, PALETTE, new_figure, plain, render, styled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from qkforecast.forecasting.result import Forecast

MOST_PANELS = 8


def values_table(forecast: "Forecast") -> Table:
    parts = np.array([forecast.values, forecast.lower, forecast.upper])
    formats = {name: _number_format(parts[..., i]) for i, name in enumerate(forecast.columns)}
    places = {name: place for place, name in enumerate(forecast.columns)}
    rows = sorted(forecast.rows(), key=lambda row: places[row["column"]])
    labels = [key for key in ("column", "step", "time") if key in rows[0]]
    cells = [
        [row[key] for key in labels]
        + [format(row[key], formats[row["column"]]) for key in ("value", "lower", "upper")]
        for row in rows
    ]
    header = [*labels, "value", f"{100 * forecast.level:g}% from", "to"]
    return Table(header, cells, len(labels), kept=range(len(header)))


def backtest_table(forecast: "Forecast") -> Table:
    rows = [
        [
            row["column"],
            f"{row['r2']:.3f}",
            f"{row['rmse']:.4g}",
            "-" if row["mase"] is None else f"{row['mase']:.2f}",
            f"{row['smape']:.1f}%",
            f"{row['coverage']:.0%}",
        ]
        for row in forecast.backtest
    ]
    header = ["column", "R²", "RMSE", "MASE", "sMAPE", f"inside {100 * forecast.level:g}%"]
    return Table(header, rows, caption="Backtest, over all steps:")


@styled()
def draw_forecast(forecast: "Forecast") -> "Figure":
    """The recent past, the forecast and its interval, for each of the first eight columns."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    history, steps = forecast.history, len(forecast.values)
    columns = forecast.columns[:MOST_PANELS]
    recent = slice(-max(120, 3 * steps), None)
    if history.times is None or forecast.times is None:
        past, future = np.arange(1 - len(history), 1)[recent], np.arange(1, steps + 1)
        label = "Steps ahead"
    else:
        past, future, label = history.times[recent], forecast.times, plain(history.times.name)
    figure, axes = new_figure(
        len(columns), height=1.4 + 1.8 * len(columns), sharex=True, squeeze=False
    )
    # The forecast is drawn from the last measurement, so that a single step shows too.
    ahead = [past[-1], *future]
    for place, (panel, column) in enumerate(zip(axes[:, 0], columns, strict=True)):
        measured = history.values[recent, place]
        value, lower, upper = (
            np.r_[measured[-1], part[:, place]]
            for part in (forecast.values, forecast.lower, forecast.upper)
        )
        panel.plot(past, measured, color=GREY, label="Measured")
        panel.plot(
            ahead, value, color=PALETTE[0], label=plain(f"Forecast ({model_name(forecast.model)})")
        )
        band = f"{100 * forecast.level:g}% interval"
        panel.fill_between(ahead, lower, upper, color=PALETTE[0], alpha=0.2, lw=0, label=band)
        panel.set_title(plain(column))
    axes[-1, 0].set_xlabel(label)
    if past.dtype.kind == "M":
        locator = AutoDateLocator(tz=past[-1].tz)
        axes[-1, 0].xaxis.set_major_locator(locator)
        axes[-1, 0].xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=past[-1].tz))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


def forecast_output(folder: str | Path) -> Output:
    return Output(Path(folder) / "forecast.csv", "backtest.csv", "forecast.png")


def write_forecast(forecast: "Forecast", folder: str | Path) -> list[Path]:
    """Write the forecast, its backtest by step, and the figure into `folder`."""
    output = forecast_output(folder)
    overall = [{"column": row["column"], "step": "all", **row} for row in forecast.backtest]
    backtest = csv_bytes([*overall, *forecast.backtest_by_step])
    output.write(csv_bytes(forecast.rows()), backtest, render(draw_forecast(forecast)))
    return output.paths


def _number_format(parts: Floats) -> str:
    """For one column's values, lower and upper ends: the digits that its intervals can bear."""
    _, lower, upper = parts
    size = float(abs(parts).max()) or 1.0
    # An exact forecast has intervals as narrow as its rounding errors.
    width = max(float((upper - lower).min()), 1e-10 * size)
    first, last = floor(log10(size)), floor(log10(width)) - 2
    numbers = parts.ravel().tolist()
    while last < first and all(round(x, -last) == round(x, -last - 1) for x in numbers):
        last += 1
    if 1e-4 <= size < 1e15:
        return f"z,.{max(0, -last)}f"
    return f"z.{max(0, first - last)}e"
