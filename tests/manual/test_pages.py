"""The manual's examples run, and what it links to or names exists."""

import re

import pytest
from typer.main import get_command

import qkforecast
from qkforecast.cli.app import app
from tests.manual.reader import NOTEBOOKS, PAGES, ROOT, TUTORIALS, blocks, each_of


@each_of([page for page in PAGES if blocks(page) and page not in TUTORIALS])
def test_examples_run(page, reader):
    reader.follow(page)


def links(page):
    return re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))


@each_of([*PAGES, ROOT / "CHANGELOG.md", *NOTEBOOKS])
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_page_and_figure_is_linked_to():
    linked = {(page.parent / target).resolve() for page in PAGES for target, _ in links(page)}
    files = {path.resolve() for path in ROOT.glob("docs/**/*.*")}
    assert not files - linked


def all_options(command):
    yield from (name for option in command.params for name in option.opts + option.secondary_opts)
    for inner in getattr(command, "commands", {}).values():
        yield from all_options(inner)


@each_of([page for page in PAGES if page.parent.name in ("tutorials", "guides", "methods")])
def test_options_in_the_text_exist(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    named = set(re.findall(r"--[a-z][a-z-]+", text)) - {"--host"}  # Dask's
    assert not named - set(all_options(get_command(app)))


@pytest.mark.parametrize("name", qkforecast.__all__)
def test_each_public_name_exists_and_is_in_the_reference(name):
    assert getattr(qkforecast, name).__name__ == name
    assert f"`{name}`" in (ROOT / "docs" / "reference.md").read_text("utf-8")
