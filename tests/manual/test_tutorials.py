"""Each tutorial works as written."""

from tests.manual.reader import TUTORIALS, each_of


@each_of(TUTORIALS)
def test_a_tutorial_runs(page, reader):
    reader.follow(page)
