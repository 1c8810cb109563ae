"""Draws whichever studies a run folder holds, from its stored results alone."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from qkforecast.errors import InputError, unknown_name
from qkforecast.report import pages
from qkforecast.report.page import Section, Table, write_page
from qkforecast.report.style import styled
from qkforecast.store import RunStore

FIGURE_FORMATS = ("png", "pdf", "svg")


def write_report(folder: str | Path, *, formats: Sequence[str] = ()) -> Path:
    """Write report.html and figures/ in a run folder, and return the page's path.

    Figures are PNG files; `formats` adds "pdf" or "svg".
    """
    for suffix in formats:
        if suffix not in FIGURE_FORMATS:
            raise unknown_name("figure format", suffix, FIGURE_FORMATS)
    drawable = {module.name for module in iter_modules(pages.__path__)}
    with RunStore(folder, create=False) as store, styled():
        kinds = [kind for kind in store.kinds() if kind in drawable]
        if not kinds:
            raise InputError(
                f"{folder} holds no study to draw. Run `qkforecast compare --out {folder}` or "
                "another study first."
            )
        sections: list[Section] = []
        for kind in kinds:
            sections += import_module(f"{pages.__name__}.{kind}").sections(store)
        title = "; ".join(store.study(kind).get("title", f"The {kind} study") for kind in kinds)
        return write_page(folder, title, [*sections, _provenance(store, kinds)], formats=formats)


def _provenance(store: RunStore, kinds: list[str]) -> Section:
    records = [store.provenance(kind) for kind in kinds]
    rows = [[key, *(record.get(key, "") for record in records)] for key in records[0]]
    return Section("Versions", [Table(["", *kinds], rows, labels=1 + len(kinds))])
