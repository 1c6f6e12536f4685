"""Installs code-server from conda-forge, and uses a notebook in it as a person would, on a scripted model.

It needs Linux, Chromium, and micromamba or conda. code-server is kept in SQUILLA_CODE_SERVER_DIR, or else in
~/.cache/squilla_nb/code-server. A picture of the window after each check goes to build/.
"""

import json

import nbformat
from playwright.sync_api import expect

from tests.support.page import code, markdown
from tests.support.server import ModelServer

from .editor import ROOT, code_server

FIXED = "print(len(masses), 'masses')\nsum(masses)"
CONVERTS = "kg = [mass / 1000 for mass in masses]\nkg"
MASSES, BROKEN, FIX, CONVERT = 1, 2, 3, 4  # the cells' indexes


class Checks:
    """Each check goes on in the notebook that the earlier ones left."""

    def __init__(self, editor, server):
        self.editor = editor
        self.server = server

    def open(self):
        cells = [
            code(f"%load_ext squilla_nb\n%squilla model openai-chat:scripted --base-url {self.server.url}"),
            code("masses = [1000, 2000]"),
            code("sum(mases)", id="broken"),
            code("%%agent -y\nFix the cell above."),
            code("%%agent\nConvert the masses to kg."),
        ]
        self.editor.open("a.ipynb", nbformat.v4.new_notebook(cells=cells))

    def restart(self):
        self.editor.command("Restart Test Kernel")

    def approve(self):
        self.editor.answer("Approve run_python?", "y")

    def a_fix_in_place_that_sees_an_unsaved_cell(self):
        editor = self.editor
        fix = ("edit_cell", {"cell": "broken", "source": FIXED, "run": True})
        self.server.script([fix], "The name was misspelt.")
        editor.command("Notebook: Run All")
        expect(editor.outputs).to_contain_text("NameError")
        editor.type(MASSES, "masses = [1000, 2000]  # from Abisko")
        editor.run(FIX)
        expect(editor.outputs).to_contain_text("The name was misspelt.")
        expect(editor.outputs).to_contain_text("2 masses")
        assert "from Abisko" in json.dumps(self.server.requests[0])
        notebook = editor.saved(lambda notebook: notebook.cells[FIX].outputs)
        nbformat.validate(notebook)
        cell = notebook.cells[BROKEN]
        assert (cell.id, cell.source, cell.outputs[1].data["text/plain"]) == ("broken", FIXED, "3000"), cell
        assert cell.execution_count == cell.outputs[1].execution_count == notebook.cells[FIX].execution_count, cell

    def code_in_its_cell(self):
        self.server.script([("run_python", {"code": CONVERTS})], "The heavier one has 2.0 kg.")
        self.editor.run(CONVERT)
        self.approve()
        expect(self.editor.button(CONVERT, "Undo")).to_be_visible()
        self.editor.saved(lambda notebook: notebook.cells[CONVERT].source.endswith(f"----\n{CONVERTS}"))

    def undo(self):
        self.editor.button(CONVERT, "Undo").click()
        expect(self.editor.page.locator(".notifications-toasts")).to_contain_text("Removed kg")
        self.editor.saved(lambda notebook: "# ---- agent undone" in notebook.cells[CONVERT].source)

    def redo(self):
        self.editor.button(CONVERT, "Redo").click()
        expect(self.editor.button(CONVERT, "Undo")).to_be_visible()
        self.editor.saved(lambda notebook: notebook.cells[CONVERT].source.endswith(f"----\n{CONVERTS}"))

    def an_answer_is_marked_out_of_date(self):
        self.editor.type(MASSES, "masses = [1000, 4000]")
        self.editor.run(MASSES)
        expect(self.editor.button(CONVERT, "Out of date")).to_be_visible()
        self.editor.button(CONVERT, "Refresh").click()
        expect(self.editor.page.locator(".quick-input-list")).to_contain_text("Convert the masses")

    def refresh(self):
        self.server.script("The name was misspelt.", "The heavier one has 4.0 kg.")
        self.editor.page.get_by_role("button", name="OK", exact=True).click()
        expect(self.editor.outputs).to_contain_text("The heavier one has 4.0 kg.")
        expect(self.editor.button(CONVERT, "Ask again")).to_be_visible()
        expect(self.editor.button(CONVERT, "Out of date")).to_have_count(0)

    def run_all_in_a_new_kernel_asks_no_model(self):
        editor, asked = self.editor, len(self.server.requests)
        self.restart()
        expect(editor.button(CONVERT, "Ask again")).to_have_count(0)
        editor.command("Notebook: Run All")
        expect(editor.button(CONVERT, "Ask again")).to_be_visible()
        notebook = editor.saved(lambda notebook: [cell.execution_count for cell in notebook.cells] == [1, 2, 3, 4, 5])
        assert "4.0 kg" in notebook.cells[CONVERT].outputs[0].data["text/plain"]
        assert len(self.server.requests) == asked

    def keep_as_cells(self):
        self.editor.button(CONVERT, "Keep as cells").click()
        notebook = self.editor.saved(lambda notebook: "%%agent" not in notebook.cells[CONVERT].source)
        nbformat.validate(notebook)
        assert CONVERTS in [cell.source for cell in notebook.cells], notebook.cells

    def a_notebook_without_ids_gets_them(self):
        notebook = nbformat.v4.new_notebook(cells=[code("%load_ext squilla_nb\n%squilla status"), markdown("Old")])
        notebook.nbformat_minor = 4
        for cell in notebook.cells:
            del cell["id"]
        self.editor.command("View: Close All Editors")
        self.editor.open("old.ipynb", notebook)
        self.editor.command("Notebook: Run All")
        expect(self.editor.outputs).to_contain_text("through the link")
        self.editor.saved(lambda notebook: notebook.nbformat_minor == 5)
        assert all("id" in cell for cell in json.loads((self.editor.folder / "old.ipynb").read_text())["cells"])


STEPS = [name for name in vars(Checks) if not name.startswith("_") and name not in ("open", "restart", "approve")]


def main():
    with ModelServer() as server, code_server() as editor:
        checks = Checks(editor, server)
        checks.open()
        for number, name in enumerate(STEPS, 1):
            getattr(checks, name)()
            editor.page.screenshot(path=ROOT / "build" / f"vscode-{number}.png")
            print(f"{name.replace('_', ' ')}: ok", flush=True)
        assert not server.faults


if __name__ == "__main__":
    main()
