"""Runs example notebooks afresh in real JupyterLab, and saves their outputs: python -m scripts.record [NAME ...]

Without names it does those whose model is scripted. scripts/tutorial.py does the tutorial.
"""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import nbformat
from playwright.sync_api import expect

from squilla_nb.text import turn_source
from tests.support.lab import Lab, jupyterlab

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
_HAS_RUN = """index => {
    const panel = jupyterapp.shell.currentWidget, cell = panel.model.sharedModel.cells[index]
    return cell.execution_count !== null && panel.sessionContext.session.kernel.status == "idle"
}"""


@contextlib.contextmanager
def opened_afresh(name: str) -> Iterator[Lab]:
    """Open a copy of a notebook in an empty folder, without its outputs or the code and cells that the agent wrote."""
    notebook = nbformat.read(NOTEBOOKS / name, as_version=4)
    notebook.cells = [cell for cell in notebook.cells if "turn" not in cell.metadata.get("squilla", {})]
    for cell in notebook.cells:
        cell.metadata.pop("squilla", None)
        if cell.cell_type == "code":
            turn = turn_source.of_cell(cell.source)
            cell.update(source=turn.head if turn else cell.source, outputs=[], execution_count=None)
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as home:
        nbformat.write(notebook, Path(work, name))
        with jupyterlab(Path(work), Path(home), XDG_CONFIG_HOME=home) as lab:
            lab.open(name)
            yield lab


def run_cell(lab: Lab, index: int, watch: Callable[[], None] = lambda: None) -> None:
    """Run a cell to its end, and give each question its first answer. `watch` is called as it goes."""
    first_answer = lab.output(index).locator(".squilla-question button:enabled").first
    lab.start(index)
    while not lab.page.evaluate(_HAS_RUN, index):
        is_asking = first_answer.count() > 0
        watch()
        if is_asking:
            first_answer.click()
        lab.page.wait_for_timeout(700)


def save(lab: Lab, name: str) -> None:
    """Replace the notebook in the repository, unless a cell failed or an output names a folder of this machine."""
    expect(lab.page.locator(".squilla-live .squilla-stop")).to_have_count(0)
    notebook = lab.save(name)
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        errors = [output for output in cell.get("outputs", []) if output.output_type == "error"]
        if errors and "raises-exception" not in cell.metadata.get("tags", []):
            sys.exit(f"{name} is unchanged, as a cell failed: {errors[0].evalue}")
    text = nbformat.writes(notebook)
    for folder in (lab.folder, Path.home(), Path(sys.prefix), NOTEBOOKS.parent):
        if str(folder) in text:
            sys.exit(f"{name} is unchanged, as an output names {folder}.")
    (NOTEBOOKS / name).write_text(text + "\n", encoding="utf-8")


def record(name: str) -> None:
    with opened_afresh(name) as lab:
        sources = [cell.source for cell in lab.save(name).cells if cell.cell_type == "code"]
        index = -1
        for source in sources:
            index = lab.sources().index(source, index + 1)  # the agent may have added cells
            run_cell(lab, index)
        save(lab, name)


def main() -> None:
    scripted = [path.stem for path in NOTEBOOKS.glob("*.ipynb") if "ScriptedModel" in path.read_text(encoding="utf-8")]
    for name in sys.argv[1:] or sorted(scripted):
        record(f"{name}.ipynb")
        print(f"Recorded {name}.ipynb", flush=True)


if __name__ == "__main__":
    main()
