import csv
import re
import sqlite3
from contextlib import closing

import pytest

from qkforecast.report.export import write_csv
from qkforecast.report.page import fragment, write_page
from qkforecast.report.sections import Drawing, Findings, Plot, Section, Table
from qkforecast.report.style import new_figure, plain, render
from qkforecast.report.text import as_text
from qkforecast.store import RunStore
from qkforecast.studies.sweep.planning import sweep

HOSTILE = '"><script>$\\x$'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    spec = {"window": 4, "train": 12, "test": 6, "seeds": 2, "horizons": [1, 2], "columns": ["y"]}
    spec["models"] = ["aerot", "rbf"]
    spec["grid"] = {"device": ["kingston", "fez"], "strength": [0, 1, 30], "shots": [8, 1024]}
    return sweep(spec, out=tmp_path_factory.mktemp("run"), jobs=1).folder


@pytest.mark.filterwarnings("error")
def test_text_stays_text_in_every_kind_of_block(tmp_path):
    figure, axes = new_figure()
    axes.set_title(plain(HOSTILE + "温"))
    blocks = [HOSTILE, Findings([HOSTILE]), Table([HOSTILE], [[HOSTILE]], 1, HOSTILE)]
    sections = [
        Section(HOSTILE, [*blocks, Drawing(HOSTILE), Plot("plot", lambda: figure, HOSTILE)])
    ]
    page = write_page(tmp_path, HOSTILE, sections).read_text()
    assert "<script" not in page + fragment(HOSTILE, sections)
    assert page.count("&#34;&gt;&lt;script&gt;") == 12


def test_a_terminal_gets_every_cell_within_its_width_and_no_control_character():
    rows = [
        [f"a long label {'word ' * 20}{row}", *range(1000 * row, 1000 * row + 30)] for row in (1, 2)
    ]
    table = Table(["name\x1b[31m", *map(str, range(30))], rows)
    text = as_text("Title", [Section("", [table, Plot("unused", None)])])
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert sorted(re.findall(r"\b\d{4}\b", text)) == [str(cell) for row in rows for cell in row[1:]]


def test_csv_text_never_starts_a_formula_and_numbers_stay_numbers(tmp_path):
    rows = [{"=name": text, "number": -0.1} for text in ("=1+1", " @x", "+a", "-b", "plain")]
    with write_csv(tmp_path / "rows.csv", rows).open() as file:
        header, *body = csv.reader(file)
    assert header == ["'=name", "number"]
    assert body == [[text, "-0.1"] for text in ("'=1+1", "' @x", "'+a", "'-b", "plain")]


@pytest.mark.filterwarnings("error")
def test_a_sweeps_page_is_self_contained_with_its_conclusions_first(cli, folder):
    assert cli("report", folder, "--json").json == {"path": str(folder / "report.html")}
    page = (folder / "report.html").read_text()
    assert re.findall("<h2>(.*)</h2>", page)[:2] == ["Conclusions", "Break-even"]
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    names = {"aerot-strength", "aerot-shots", "horizon", "gram", "forecasts", "cost"}
    assert {path.name for path in (folder / "figures").iterdir()} == {
        f"sweep-{name}.png" for name in names
    }
    assert page.count("<img") == len(names)


@pytest.mark.parametrize("kept", [0, 5])
def test_an_unfinished_sweep_is_drawn_as_far_as_it_got(cli, folder, tmp_path, kept):
    (tmp_path / "run.sqlite").write_bytes((folder / "run.sqlite").read_bytes())
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as connection, connection:
        connection.execute("DELETE FROM tasks WHERE rowid > ?", (kept,))
    assert cli("report", tmp_path, "--formats", "pdf").code == 0
    assert f"Incomplete: {28 - kept} task(s)" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures" / "sweep-gram.pdf").exists() == bool(kept)


def test_a_folder_with_nothing_to_draw_is_a_mistake(cli, tmp_path):
    assert "holds no run.sqlite" in cli("report", tmp_path).err
    RunStore(tmp_path).close()
    shown = cli("report", tmp_path)
    assert (shown.code, "no study to draw" in shown.err) == (2, True)
    assert "figure format" in cli("report", tmp_path, "--formats", "gif").err


@pytest.mark.parametrize(
    ("limits", "labels"),
    [
        ((0.5, 4.5), {"0.6", "1", "2", "3", "4"}),
        ((5e-7, 2e-3), {"10⁻⁶", "10⁻⁵", "10⁻⁴", "0.001"}),
    ],
)
def test_a_logarithmic_axis_has_short_labels(limits, labels):
    figure, axes = new_figure()
    axes.set(xscale="log", xlim=limits)
    render(figure)
    shown = [
        t for t in axes.get_xticklabels(which="both") if limits[0] < t.get_position()[0] < limits[1]
    ]
    assert {text.get_text() for text in shown} - {""} == labels


def test_a_table_that_scrolls_says_so_and_a_range_may_go_under_its_number():
    rows = [[f"m{row}", f"{row} (<1 to 2)"] for row in range(31)]
    html = fragment("", [Section("", [Table(["model", "score"], rows)])])
    assert "The table scrolls through 31 rows." in html
    assert "<span>30</span> <span>(&lt;1 to 2)</span>" in html
    assert "scrolls" not in fragment("", [Section("", [Table(["model", "score"], rows[:30])])])
