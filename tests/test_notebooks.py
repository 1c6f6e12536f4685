"""The notebooks that we ship. `make test` also runs them under nbval."""

import pathlib
import re
import subprocess
import sys

import nbconvert
import nbformat
import pytest

TOUR = pathlib.Path(__file__).parents[1] / "notebooks" / "tour.ipynb"


@pytest.mark.kernel
def test_nbval_fails_on_a_changed_answer_and_nothing_else(folder):
    notebook = nbformat.read(TOUR, as_version=4)
    (script,) = [cell for cell in notebook.cells if "There is no east station" in cell.source]
    script.source = script.source.replace("no east", "an east")
    nbformat.write(notebook, folder / "changed.ipynb")
    argv = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "changed.ipynb"]
    report = subprocess.run(argv, capture_output=True, text=True).stdout
    assert re.findall(r"FAILED changed.ipynb::Cell (\d+)", report) == ["5", "8"]  # that turn, and the history


def test_an_html_copy_has_the_answer_code_plot_and_timeline():
    page = nbconvert.HTMLExporter().from_filename(str(TOUR))[0]
    assert all(part in page for part in ["<strong>south</strong>", "squilla-bar", "data:image/png", "Scripted model"])
    assert re.search(r"agent code .*\n<span[^>]*>import</span>.*matplotlib", page)
