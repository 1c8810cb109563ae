"""Sections as one HTML page that needs no other file, or as a notebook's output."""

import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from qkforecast.errors import InputError
from qkforecast.files import FIGURES_FOLDER, REPORT_NAME, TABLES_FOLDER, Output, user_path
from qkforecast.progress import Stage
from qkforecast.report.latex import as_latex
from qkforecast.report.sections import Plot, Section, Table
from qkforecast.report.style import render, styled


def check_folder(folder: str | Path, name: str = REPORT_NAME, *companions: str) -> None:
    """Refuse, before any work, a folder in which the page would replace a file of the user's."""
    folder = user_path(folder)
    for path in (folder, folder / FIGURES_FOLDER, folder / TABLES_FOLDER):
        if path.is_file():
            raise InputError(f"{path} is a file. Give a folder for the page and its figures.")
    Output(folder / name, *companions).check()


def write_page(
    folder: str | Path,
    title: str,
    sections: Sequence[Section],
    *,
    formats: Sequence[str] = (),
    name: str = REPORT_NAME,
    companions: Mapping[str, bytes] | None = None,
) -> Path:
    """Write the page, its `companions`, each table as LaTeX, and each figure as PNG and `formats`.

    The figures of the page that it replaces go, and any format that they had is drawn anew.
    """
    companions = companions or {}
    output = Output(Path(folder) / name, *companions)
    held = [Path(file) for file in output.files()]
    suffixes = {"png", *formats, *(f.suffix[1:] for f in held if f.parent.name == FIGURES_FOLDER)}
    figures: dict[str, bytes] = {}

    def draw(plot: Plot) -> bytes:
        # A name may hold a model's label, which is the user's text and must stay one file's name.
        stem = f"{FIGURES_FOLDER}/{re.sub(r'[^A-Za-z0-9_-]', '_', plot.name)[:100]}"
        while f"{stem}.png".lower() in map(str.lower, figures):
            stem += "_"
        figure = plot.draw()
        figures.update({f"{stem}.{suffix}": render(figure, suffix) for suffix in suffixes})
        return figures[f"{stem}.png"]

    html = _html("page.html", title, sections, draw)
    extras = figures | _latex_files(sections, "" if name == REPORT_NAME else Path(name).stem)
    return output.write(html.encode(errors="replace"), *companions.values(), extras=extras)


def _latex_files(sections: Sequence[Section], prefix: str) -> dict[str, bytes]:
    """Each table's file, named after its section, and numbered from the section's second on."""
    files: dict[str, bytes] = {}
    for section in sections:
        words = re.findall("[a-z0-9]+", f"{prefix} {section.title}".lower())
        stem = "-".join(words)[:100] or "table"
        for table in (block for block in section.blocks if isinstance(block, Table)):
            labels = chain([stem], (f"{stem}-{number}" for number in count(2)))
            label = next(one for one in labels if f"{TABLES_FOLDER}/{one}.tex" not in files)
            captioned = replace(table, caption=table.caption or f"{section.title or 'Results'}.")
            files[f"{TABLES_FOLDER}/{label}.tex"] = as_latex(captioned, label).encode()
    return files


def fragment(title: str, sections: Sequence[Section]) -> str:
    """The sections as one element whose styles reach nothing else, for a notebook."""
    return _html("sections.html", title, sections, lambda plot: render(plot.draw()))


def _html(
    template: str, title: str, sections: Sequence[Section], draw: Callable[[Plot], bytes]
) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("qkforecast.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    plots = sum(isinstance(block, Plot) for section in sections for block in section.blocks)
    stage = Stage("Drawing figures", plots)

    def embed(plot: Plot) -> str:
        image = b64encode(draw(plot)).decode()
        stage.advance()
        return f"data:image/png;base64,{image}"

    with stage, styled():
        return environment.get_template(template).render(
            title=title,
            is_page=template == "page.html",
            sections=[section for section in sections if section.blocks],
            embed=embed,
            kind=lambda block: type(block).__name__,
        )
