"""Short labels for logarithmic axes."""

from math import floor, log10

from matplotlib.figure import Figure
from matplotlib.scale import LogTransform
from matplotlib.ticker import LogFormatter, LogFormatterSciNotation

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class _ShortLog(LogFormatter):
    """Such as 0.6, 20 or 2×10⁻⁵. Matplotlib's 6 × 10⁻¹ runs into the next, and is slow to set."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if x <= 0 or not super().__call__(x, pos):
            return ""
        if 1e-3 <= x <= 1e4:
            return f"{x:g}"
        power = floor(log10(x) + 1e-9)
        return f"{x / 10.0**power:g}×10{str(power).translate(_RAISED)}".removeprefix("1×")


def label_log_axes(figure: Figure) -> None:
    """Those of base 10 that still have Matplotlib's own labels."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            scale = axis.get_transform()
            if not isinstance(scale, LogTransform) or scale.base != 10:
                continue
            if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
                axis.set_major_formatter(_ShortLog())
            if isinstance(axis.get_minor_formatter(), LogFormatterSciNotation):
                axis.set_minor_formatter(_ShortLog())
