from pathlib import Path
from typing import Annotated, Any

import typer

from qkforecast.cli import output
from qkforecast.cli.options import Data, Json, options_from, out_option
from qkforecast.forecasting.spec import ForecastSpec


@options_from(ForecastSpec)
def forecast(
    data: Data,
    *,
    out: Annotated[Path | None, out_option("A folder for the figure and the CSV files.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Forecast a series, with intervals and a backtest.

    Example: qkforecast forecast my.csv --steps 12 --out runs/next
    """
    from qkforecast.forecasting import api
    from qkforecast.forecasting.output import forecast_output, write_forecast

    if out is not None:
        forecast_output(out).check(data)
    result = api.forecast(data, **options)
    for note in result.notes:
        output.note(note)
    output.show(result, as_json)
    if out is not None:
        output.note(f"Wrote {', '.join(map(str, write_forecast(result, out)))}.")


def register(app: typer.Typer) -> None:
    app.command()(forecast)
