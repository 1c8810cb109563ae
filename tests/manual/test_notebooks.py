"""The notebooks run, and import from the package's top level alone."""

import nbformat
from nbclient import NotebookClient

from tests.manual.reader import NOTEBOOKS, each_of


@each_of(NOTEBOOKS)
def test_a_notebook_runs_without_warnings(page, tmp_path, monkeypatch):
    assert "from qkforecast." not in page.read_text("utf-8")
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(page, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
