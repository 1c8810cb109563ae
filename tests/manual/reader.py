"""Follows a page of the manual as a reader would: block by block, in an empty folder.

| Block | What happens |
|---|---|
| Its first line is a comment such as `# noise.toml` | It is saved under that name |
| `python` | It runs, with the names of the page's earlier blocks |
| `sh` | Each command runs in this process, and must succeed |
| `text` | The commands of the last `sh` block must have printed its lines, whatever the numbers |

Only `pip` and `dask` lines are not run: one needs a registry, and the other never ends. A command
with `--scheduler` gets the tests' own cluster. IBM's service is the mock, and the reader has an
account only once the page has exported a key.
"""

import io
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from qkforecast.cli.app import app
from tests.studies.cluster import cluster

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIALS = [page for page in PAGES if page.parent.name == "tutorials"]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

NOT_RUN = ("pip", "dask")
# Added to each command that takes the option and leaves it open.
SMALL = {"--seeds": "1", "--jobs": "1"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def options_of(words):
    command, words = get_command(app), iter(words)
    while hasattr(command, "commands"):
        command = command.commands[next(words)]
    return {name for option in command.params for name in option.opts}


def without_numbers(line):
    """Another processor may draw other shots, so an excerpt promises only words and columns."""
    return re.sub(r"-?[\d.,]*\d", "0", line).replace("≥", "±").split()


class Reader:
    def __init__(self, cli, mock, monkeypatch, folder):
        self.cli, self.mock, self.monkeypatch, self.folder = cli, mock, monkeypatch, folder
        self.names = {"__name__": "example"}
        self.printed = ""
        monkeypatch.delenv("QISKIT_IBM_TOKEN")

    def follow(self, page):
        for language, text in blocks(page):
            if file := re.match(r"# (\w+\.\w+)\n", text):
                Path(file[1]).write_text(text, "utf-8")
            elif language == "python":
                exec(compile(text, str(page), "exec"), self.names)
            elif language == "sh":
                self.printed = ""
                for line in text.replace("\\\n", " ").splitlines():
                    self.type(*shlex.split(line, comments=True))
            else:
                assert language == "text", f"Nothing checks this block:\n{text}"
                shown = [without_numbers(line) for line in self.printed.splitlines()]
                for line in text.splitlines():
                    assert without_numbers(line) in shown, f"{line!r} is not in\n{self.printed}"

    def type(self, program, *words):
        if program == "qkforecast":
            self.run(list(words))
        elif program == "export":
            name = words[0].partition("=")[0]
            self.monkeypatch.setenv(name, self.mock.environment[name])
        else:
            assert program in NOT_RUN, f"Nothing checks {program}."

    def run(self, words):
        self.monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
        if "--scheduler" in words:
            with cluster(self.folder / "cluster", workers=1) as running:
                words[words.index("--scheduler") + 1] = running.address
                outcome = self.cli(*words)
        else:
            open_options = options_of(words) - set(words)
            outcome = self.cli(*words, *(f"{k}={v}" for k, v in SMALL.items() if k in open_options))
        assert outcome.code == 0, f"{shlex.join(words)}\n{outcome.out}{outcome.err}"
        self.printed += outcome.out
