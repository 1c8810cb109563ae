"""Sections of text, tables and figures become one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from qkforecast.report.style import render
from qkforecast.store import write_atomically

PAGE_NAME = "report.html"
FIGURES_FOLDER = "figures"


@dataclass(frozen=True)
class Findings:
    """Conclusions, set apart from the text around them."""

    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Its first `labels` columns are text and the others numbers. Cells are shown with `str`."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    labels: int = 1
    caption: str = ""


@dataclass(frozen=True)
class Plot:
    """A figure, which is also written to figures/NAME.png. The name is never the user's text."""

    name: str
    figure: Figure
    caption: str = ""


Block = str | Findings | Table | Plot


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. A string is a paragraph. All text is escaped."""

    title: str
    blocks: Sequence[Block]


def write_page(
    folder: str | Path, title: str, sections: Iterable[Section], *, formats: Sequence[str] = ()
) -> Path:
    """Write report.html, and each figure as a PNG file and in the further `formats`."""
    folder = Path(folder)

    def embed(plot: Plot) -> str:
        images = {suffix: render(plot.figure, suffix) for suffix in {"png", *formats}}
        for suffix, image in images.items():
            write_atomically(folder / FIGURES_FOLDER / f"{plot.name}.{suffix}", image)
        return "data:image/png;base64," + b64encode(images["png"]).decode()

    environment = Environment(
        loader=PackageLoader("qkforecast.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template("page.html").render(
        title=title, sections=list(sections), embed=embed, kind=lambda block: type(block).__name__
    )
    write_atomically(folder / PAGE_NAME, html.encode(errors="replace"))
    return folder / PAGE_NAME
