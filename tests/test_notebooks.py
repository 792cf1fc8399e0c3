from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"


@pytest.mark.parametrize(
    ("name", "expected_output"),
    [("1-simulate", "image/png"), ("2-train-and-evaluate", "relative_mae"), ("3-ask", "Verdict: supported")],
)
def test_notebook_runs(name, expected_output, tmp_path):
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, timeout=400, resources={"metadata": {"path": tmp_path}}).execute()
    assert expected_output in str([cell.get("outputs") for cell in notebook.cells])
