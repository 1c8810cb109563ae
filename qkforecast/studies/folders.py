"""Reads and draws whichever studies a run folder holds, from its stored results alone."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from qkforecast import studies
from qkforecast.earlier import earlier_folder
from qkforecast.errors import InputError, unknown_name
from qkforecast.files import user_path
from qkforecast.report.page import check_folder, write_page
from qkforecast.report.sections import Section, Table
from qkforecast.store import RunStore
from qkforecast.studies.scoring.results import Results
from qkforecast.studies.study import StudyResults

FIGURE_FORMATS = ("png", "pdf", "svg")


def load_results(folder: str | Path, kind: str | None = None, *, earlier: int | None = None) -> Any:
    """The results of a study in a run folder, finished or not.

    Args:
        kind: Such as "compare", "sweep" or "hardware". By default, the latest study that scores
            forecasts, or else the latest of any kind.
        earlier: The number of an earlier study, to read that one.
    """
    with RunStore(folder, create=False, earlier=earlier) as store:
        held = [one for one in _held(store) if kind in (None, one.kind)]
        if not held:
            raise InputError(
                f"{folder} holds no {f'{kind} ' if kind else ''}study. Give the folder that was "
                "passed to --out."
            )
        return next((one for one in held if issubclass(one, Results)), held[0]).stored(store)


def write_report(
    folder: str | Path, *, formats: Sequence[str] = (), earlier: int | None = None
) -> Path:
    """Write report.html, figures/ and LaTeX tables/ in a run folder, and return the page's path.

    Args:
        formats: "pdf" or "svg", for figures besides the PNG files.
        earlier: The number of an earlier study, to draw that one in earlier/NUMBER.
    """
    for suffix in formats:
        if suffix not in FIGURE_FORMATS:
            raise unknown_name("figure format", suffix, FIGURE_FORMATS)
    folder = user_path(folder)
    target = folder if earlier is None else earlier_folder(folder, earlier)
    with RunStore(folder, create=False, earlier=earlier) as store:
        if not (held := [kind.stored(store) for kind in _held(store)]):
            raise InputError(
                f"{folder} holds no study to draw. Run `qkforecast compare --out {folder}` or "
                "another study first."
            )
        check_folder(target)
        sections = [section for results in held for section in results.page(store)]
        if earlier is None:
            sections += _earlier_studies(store)
        if kinds := [results.kind for results in held if results.kind in store.kinds()]:
            sections.append(_provenance(store, kinds))
        title = "; ".join(results.title for results in held)
        return write_page(target, title, sections, formats=formats)


def _held(store: RunStore) -> list[type[StudyResults]]:
    """The class of each study, the latest first. Importing a study's module makes it known."""
    kinds = store.kinds()
    # The IBM back end keeps a journal of its jobs, and no study.
    if "hardware" not in kinds and store.get("ibm.run"):
        kinds.append("hardware_jobs")
    # A results.py comes first, since it need not load the simulators as its study's planning does.
    root = Path(studies.__path__[0])
    names = [module.name for module in iter_modules(studies.__path__)]
    modules = [f"{name}.results" for name in names if (root / name / "results.py").is_file()]
    modules += names
    for kind in kinds:
        for name in sorted(modules, key=lambda name: not name.startswith(kind.split("_")[0])):
            if kind not in StudyResults.kinds:
                import_module(f"{studies.__name__}.{name}")
    return [StudyResults.kinds[kind] for kind in kinds if kind in StudyResults.kinds]


def _earlier_studies(store: RunStore) -> list[Section]:
    rows = store.earlier_studies()
    caption = "`qkforecast report DIR --earlier NUMBER` draws one, in DIR/earlier/NUMBER."
    table = Table(["number", "kind", "title", "written"], rows, 4, caption)
    return [Section("Earlier studies", [table])] if rows else []


def _provenance(store: RunStore, kinds: list[str]) -> Section:
    records = [store.provenance(kind) for kind in kinds]
    rows = [[key, *(record.get(key, "") for record in records)] for key in records[0]]
    return Section("Versions", [Table(["", *kinds], rows, labels=1 + len(kinds))])
