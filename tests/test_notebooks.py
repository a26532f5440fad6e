"""Every notebook runs from top to bottom, and is saved as a clean run left it."""

import json
import re
import tempfile
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_notebook

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
LARGEST_BYTES = 200_000
LOCAL_TO_A_RUN = re.compile(r"/(home|Users|root|tmp|work)/|site-packages| at 0x[0-9a-f]+")

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def cells(notebook, kind):
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def complaints(notebook):
    """The errors and warnings among a notebook's outputs."""
    return [
        output
        for cell in cells(notebook, "code")
        for output in cell.outputs
        if output.output_type == "error" or output.get("name") == "stderr"
    ]


def execute(notebook):
    """Runs the cells in a fresh kernel of this interpreter, which opens no network port."""
    # pytest's own folders can be too long for the path of a Unix socket.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", folder)
        patch.setenv("PYTHONPATH", str(ROOT))
        manager = AsyncKernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            transport="ipc",
            ip=f"{folder}/kernel",
            connection_file=f"{folder}/kernel.json",
        )
        client = NotebookClient(notebook, km=manager, timeout=120, record_timing=False)
        return client.execute(cwd=folder, cleanup_kc=True)


def test_there_are_notebooks():
    assert NOTEBOOKS


def test_a_failed_assertion_fails_the_run():
    with pytest.raises(CellExecutionError, match="AssertionError"):
        execute(new_notebook(cells=[new_code_cell("assert 1 == 2")]))


@each_notebook
def test_a_notebook_runs_without_errors_or_warnings(path):
    assert complaints(execute(read(path))) == []


@each_notebook
def test_a_notebook_is_saved_with_the_outputs_of_one_clean_run(path):
    notebook = read(path)
    nbformat.validate(notebook)
    code = cells(notebook, "code")

    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert any(cell.outputs for cell in code)
    assert complaints(notebook) == []


@each_notebook
def test_a_notebook_is_small_and_keeps_no_timing_or_local_path(path):
    notebook = read(path)

    assert path.stat().st_size <= LARGEST_BYTES
    assert not any("execution" in cell.metadata for cell in notebook.cells)
    assert LOCAL_TO_A_RUN.search(json.dumps(notebook)) is None


@each_notebook
def test_the_links_of_a_notebook_lead_to_files(path):
    prose = "\n".join(cell.source for cell in cells(read(path), "markdown"))
    targets = re.findall(r"\]\(([^)#:]+)[)#]", prose)

    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_the_tour_links_to_every_other_notebook():
    tour, *others = NOTEBOOKS
    prose = "\n".join(cell.source for cell in cells(read(tour), "markdown"))

    assert [path.name for path in others if f"]({path.name})" not in prose] == []
