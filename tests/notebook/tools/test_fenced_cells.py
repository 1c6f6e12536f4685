"""Cells that a model sends inside a Markdown fence."""

from support.page import code, markdown

FENCED = "```python\nx = 1\n```"


def test_a_code_cell_loses_its_fence_and_a_markdown_cell_keeps_it(page, server):
    server.script(
        [
            ("read_cell", {"cell": "top"}),
            ("read_cell", {"cell": "note"}),
            ("edit_cell", {"cell": "top", "source": FENCED}),
            ("edit_cell", {"cell": "note", "source": FENCED}),
            ("add_cell", {"source": FENCED, "run": True}),
            ("add_cell", {"source": FENCED, "kind": "markdown"}),
            ("propose_cell", {"code": FENCED.replace("x", "y")}),
        ]
    )
    nb = page(code("pass", id="top"), markdown("A note", id="note"), "%agent -y -t propose_cell build")
    nb.run(2)
    assert nb.sources[:2] == ["x = 1", FENCED] and nb.sources[3:] == ["x = 1", FENCED, "y = 1"]
    assert nb.kernel.value("x") == 1
