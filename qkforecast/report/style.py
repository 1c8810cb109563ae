"""One look for every figure. Nothing here touches pyplot or the user's Matplotlib settings."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from zlib import crc32

# Matplotlib is imported on use, so that a terminal can show a result without it.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from qkforecast.diagnostics.interval import Interval

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#6B7280"
HEAT_MAP = "viridis"
LINE_STYLES = ("-", "--", ":", "-.")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")

_MODEL_COLOURS = {
    "aerot": "#0072B2",
    "joint": "#CC79A7",
    "amplitude": "#56B4E9",
    "qrc": "#332288",
    "qpinn": "#0072B2",
    "rbf": "#D55E00",
    "matern": "#E69F00",
    "recency": "#009E73",
    "linear": "#882255",
    "persistence": GREY,
    "esn": "#999933",
    "ngrc": "#44AA99",
    "auto": "#000000",
}
_SETTINGS: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "font.size": 9.5,
    "grid.color": "#E5E7EB",
    "image.cmap": HEAT_MAP,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    # TrueType, since many journals refuse the Type 3 fonts that Matplotlib writes by default.
    "pdf.fonttype": 42,
    "text.parse_math": True,
    "text.usetex": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """The look, for a block or as a decorator. A page's figures are already drawn inside it."""
    import matplotlib as mpl
    from cycler import cycler

    colours: dict[Any, Any] = {"axes.prop_cycle": cycler(color=PALETTE)}
    with mpl.rc_context(_SETTINGS | colours), warnings.catch_warnings():
        # A column may be named in a script that the font lacks; the page's text still shows it.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


@styled()
def new_figure(
    rows: int = 1, columns: int = 1, *, width: float = 8.0, height: float | None = None, **grid: Any
) -> tuple["Figure", Any]:
    """A figure and its axes, as from `pyplot.subplots`, which `grid` is passed to."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height or 1.0 + 2.6 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **grid)


@styled()
def render(figure: "Figure", suffix: str = "png", dpi: int = 140) -> bytes:
    from qkforecast.report.ticks import label_log_axes

    label_log_axes(figure)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=suffix, dpi=dpi, facecolor="white")
    return buffer.getvalue()


def curve(axes: Any, x: Sequence[float], scores: Sequence["Interval"], **style: Any) -> None:
    """A line with its interval as bars, or as a band where bars would crowd."""
    import numpy as np

    means = np.array([score.mean for score in scores])
    low = np.array([score.mean if score.low is None else score.low for score in scores])
    high = np.array([score.mean if score.high is None else score.high for score in scores])
    if len(x) > 20 and style.get("linestyle") != "none":
        axes.plot(x, means, **style)
        axes.fill_between(x, low, high, color=style["color"], alpha=0.1, linewidth=0)
    else:
        axes.errorbar(
            x, means, np.abs([means - low, high - means]), capsize=2, elinewidth=0.8, **style
        )


def colours(models: Iterable[str]) -> dict[str, str]:
    """Each model's `colour`, or a free one where another model of the figure has taken that."""
    chosen: dict[str, str] = {}
    for model in sorted(dict.fromkeys(models), key=lambda model: model not in _MODEL_COLOURS):
        options = colour(model), *PALETTE, *_MODEL_COLOURS.values()
        chosen[model] = next((one for one in options if one not in chosen.values()), options[0])
    return chosen


def colour(model: str) -> str:
    """A model's usual colour, which depends on its name alone."""
    return _MODEL_COLOURS.get(model) or PALETTE[crc32(model.encode()) % len(PALETTE)]


def plain(text: object, limit: int = 48) -> str:
    """The user's text as a label: shortened, and never read as mathematics."""
    line = " ".join(str(text).split())
    short = line if len(line) <= limit else line[: limit - 1] + "…"
    # A legend drops any label that starts with an underscore.
    return (" " if short.startswith("_") else "") + short.replace("$", r"\$")
