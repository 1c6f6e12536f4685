"""Records of format 3 still replay. JupyterLab saved the fixture, on the newest dependencies: never remake it."""

import os
import pathlib
import shutil
import subprocess
import sys

import nbformat
import pytest
from support.page import code

FIXTURE = pathlib.Path(__file__).parent / "fixtures" / "record_v3"
pytestmark = pytest.mark.timeout(300)


def nbval(folder, change=lambda text: text):
    shutil.copy(FIXTURE / "depths.txt", folder)
    (folder / "copy.ipynb").write_text(change((FIXTURE / "record_v3.ipynb").read_text("utf-8")), "utf-8")
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "copy.ipynb"]
    return subprocess.run(command, env=os.environ | {"SQUILLA_REPLAY": "strict"}, capture_output=True, text=True)


@pytest.mark.kernel
def test_the_notebook_passes_strict_nbval_with_only_its_data(folder):
    """One of its turns was undone by a cell that is gone, and one has numbers from the cells above."""
    ran = nbval(folder)
    assert ran.returncode == 0, ran.stdout


@pytest.mark.kernel
def test_nbval_sees_a_change_in_the_cell_above(folder):
    ran = nbval(folder, lambda text: text.replace("import numpy as np", "import numpy as np, math"))
    assert "Stale: the code of the cell above has changed" in ran.stdout


def test_its_journal_serves_a_stripped_copy_and_knows_when_the_data_changes(page, folder):
    shutil.copy(FIXTURE / "depths.txt", folder)
    (folder / ".squilla").mkdir()
    shutil.copy(FIXTURE / "journal.jsonl", folder / ".squilla")
    cells = nbformat.read(FIXTURE / "record_v3.ipynb", as_version=4).cells
    nb = page(*(code(cell.source, id=cell.id) for cell in cells[1:]), name="record_v3.ipynb")
    ran = nb.run_all(answers=["a"])  # the records are another user's
    assert ran[-1].printed == "[12.5, 40.25, 31.0] 40.25 ['OSLO', 'LIMA', 'PUNE']\n"
    assert [turn.text.count("Replayed") for turn in ran[3:7]] == [1] * 4
    assert not any("Stale" in cell.text for cell in ran)
    (folder / "depths.txt").write_text("site,depth\nOslo,12.5\nLima,40.25\nPune,32.0\n")
    assert "`df`: column `depth` differs" in nb.run_all()[5].text
