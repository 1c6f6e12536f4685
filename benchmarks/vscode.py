"""What the link costs in real code-server: reading the notebook, and the claim with which each cell starts."""

import json

import nbformat
from playwright.sync_api import expect

from scripts.vscode.editor import code_server
from tests.support.page import code

from .link import cells_of
from .report import table, verdict

CELLS = 300
TIMED = """\
import json, pathlib, statistics, time
session = get_ipython().magics_manager.registry["AgentMagics"].session

def times(action):
    taken = []
    for _ in range(21):
        began = time.perf_counter()
        action()
        taken.append(1000 * (time.perf_counter() - began))
    return statistics.median(taken), max(taken)

def read():
    document = session.documents.read(session.cell_log.running(), 10)
    assert (document.origin, len(document.cells)) == ("link", {cells})

time.sleep(5)  # the window is still drawing the cells
pathlib.Path("times").write_text(json.dumps([times(read), times(session.kernel.windows.complete_request)]))
print("It is", "timed")
"""


def main():
    cells = [code("%load_ext squilla_nb\n" + TIMED.format(cells=CELLS)), *cells_of(CELLS - 1)]
    with code_server() as editor:
        editor.open("a.ipynb", nbformat.v4.new_notebook(cells=cells))
        editor.run(0)
        expect(editor.outputs).to_contain_text("It is timed")
        read, claim = json.loads((editor.folder / "times").read_text())
    rows = [
        [f"Reading {CELLS} cells, with 30 MB of pictures", *read, verdict("150 ms", read[0] < 150)],
        ["Added to the start of each cell", *claim, ""],
    ]
    table(["What", "Median of 21, ms", "Slowest, ms", "Target"], rows)


if __name__ == "__main__":
    main()
