"""The status line reaches a log, a terminal and a notebook while the work is still going."""

import io
import os
import sys
import threading

import nbformat
import pytest
from nbclient import NotebookClient

from qkforecast import status_line, watch_progress
from qkforecast.progress import Stage


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.shown = lambda: is_terminal, threading.Event()

    def fileno(self):
        return 2

    def flush(self):
        if "Rows: 1 of 4" in self.getvalue():
            self.shown.set()


@pytest.fixture
def screen_of(monkeypatch):
    def attach(is_terminal):
        monkeypatch.delenv("QKFORECAST_PROGRESS")
        monkeypatch.setattr(status_line, "QUIET_SECONDS", 0)
        monkeypatch.setattr(status_line, "LOG_SECONDS", 0)
        monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
        return screen

    return attach


def work_until_shown(screen):
    with Stage("Rows", 4) as rows:
        rows.advance()
        assert screen.shown.wait(60)


def test_a_log_gets_plain_lines(screen_of):
    work_until_shown(screen := screen_of(False))
    assert "\r" not in screen.getvalue()
    assert screen.getvalue().endswith("\n")


def test_a_terminal_gets_one_line_that_is_wiped(screen_of, monkeypatch):
    monkeypatch.setattr(os, "get_terminal_size", lambda _: os.terminal_size((22, 24)))
    work_until_shown(screen := screen_of(True))
    lines = screen.getvalue().split("\r")
    assert set(lines[::2]) == {""}
    assert {len(line) for line in lines[1::2]} == {21}
    assert lines[-2].isspace()


def test_silenced_work_is_not_shown(screen_of):
    screen = screen_of(False)
    with watch_progress(None), Stage("Secret", 4):
        shown = threading.Thread(target=work_until_shown, args=[screen])
        shown.start()
        shown.join()
    assert screen.shown.is_set()
    assert "Secret" not in screen.getvalue()


def test_a_notebook_gets_one_display_that_is_wiped(tmp_path, monkeypatch):
    monkeypatch.delenv("QKFORECAST_PROGRESS")
    source = """
import threading
from qkforecast.progress import Stage

class Rows(Stage):
    def status(self):
        shown.set()
        return super().status()

shown = threading.Event()
with Rows("Rows", 4) as rows:
    rows.advance()
    shown.wait(60)
"""
    updates = []

    class Client(NotebookClient):
        def process_message(self, message, *rest):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"].get("text/plain", ""))
            return super().process_message(message, *rest)

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    Client(notebook, timeout=120).execute()
    assert "Rows: 1 of 4" in updates[0]
    assert [output.data for output in notebook.cells[0].outputs] == [{}]
