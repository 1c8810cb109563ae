"""Sections of text, tables and figures become one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from qkforecast.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
    figure: "Figure"
    caption: str = ""


Block = str | Findings | Table | Plot


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. A string is a paragraph. All text is escaped."""

    title: str
    blocks: Sequence[Block]


def write_page(
    folder: str | Path,
    title: str,
    sections: Iterable[Section],
    *,
    formats: Sequence[str] = (),
    name: str = PAGE_NAME,
) -> Path:
    """Write the page, and each figure as a PNG file and in the further `formats`."""
    folder = Path(folder)

    def draw(plot: Plot) -> bytes:
        images = {suffix: _render(plot, suffix) for suffix in {"png", *formats}}
        for suffix, image in images.items():
            write_atomically(folder / FIGURES_FOLDER / f"{plot.name}.{suffix}", image)
        return images["png"]

    html = _html("page.html", sections, draw, title=title, anchors=True)
    write_atomically(folder / name, html.encode(errors="replace"))
    return folder / name


def fragment(sections: Iterable[Section]) -> str:
    """The sections as one element whose styles reach nothing else, for a notebook."""
    return _html("sections.html", sections, _render, anchors=False)


# Jinja and Matplotlib are imported on use, so that a terminal can show a Table without them.
def _render(plot: Plot, suffix: str = "png") -> bytes:
    from qkforecast.report.style import render

    return render(plot.figure, suffix)


def _html(
    template: str, sections: Iterable[Section], draw: Callable[[Plot], bytes], **values: object
) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("qkforecast.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(
        sections=list(sections),
        embed=lambda plot: "data:image/png;base64," + b64encode(draw(plot)).decode(),
        kind=lambda block: type(block).__name__,
        **values,
    )
