"""The manual's examples run, its reference is complete, and the messages that it quotes are real."""

import ast
import dataclasses
import functools
import pathlib
import re

import nbclient
import nbformat
import pytest

import squilla_nb
from scripts import reference
from squilla_nb.notebook import commands, flags
from squilla_nb.notebook.setup.settings import Squilla
from squilla_nb.providers import PROVIDERS
from squilla_nb.text import turn_source

ROOT = pathlib.Path(__file__).parents[1]


def examples(path):
    return re.findall(r"```python\n(.*?)\n```", path.read_text(encoding="utf-8"), re.DOTALL)


PLAIN = [code for path in sorted(ROOT.glob("docs/*.md")) for code in examples(path) if not code.startswith("%")]


@pytest.mark.parametrize("code", PLAIN, ids=range(len(PLAIN)))
def test_a_python_example_runs(folder, code, monkeypatch):
    monkeypatch.setattr("squilla_nb._registry.tools", {})
    monkeypatch.setattr("squilla_nb._registry.summarisers", {})
    monkeypatch.setattr("squilla_nb.providers.register_provider", functools.partial(monkeypatch.setitem, PROVIDERS))
    exec(code, {"__name__": "example"})


@pytest.mark.kernel
def test_the_readmes_example_runs_in_nbclient(folder, server, monkeypatch):
    monkeypatch.setenv("SQUILLA_MODEL", "openai-chat:m")
    monkeypatch.setenv("SQUILLA_BASE_URL", server.url)
    (folder / "notes.txt").write_text("Abisko")
    server.script([("read_file", {"path": "notes.txt"})], "In Abisko.")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, examples(ROOT / "README.md"))))
    nbclient.execute(notebook, cwd=str(folder))
    assert server.said("tool") == ["Abisko"] and notebook.cells[1].outputs[0].data["text/plain"].endswith("In Abisko.")


def test_the_references_tables_are_those_of_the_code():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run: python -m scripts.reference"


def test_the_reference_names_every_flag_command_setting_and_export():
    words = set(re.findall(r"[\w-]+", reference.PAGE.read_text(encoding="utf-8")))
    settings = set(Squilla.class_trait_names(config=True))
    exports = [
        name
        for module in (squilla_nb, squilla_nb.errors, squilla_nb.events, squilla_nb.plugins, squilla_nb.tools)
        for name in module.__all__
    ]
    assert {*(flag.name for flag in flags.AGENT_FLAGS), *commands.COMMANDS, *settings, *exports} - words == set()
    assert {field.name for field in dataclasses.fields(squilla_nb.AgentConfig)} <= settings


def texts_in_the_source():
    """Every string of the package but its docstrings, with "…" for the values of an f-string."""
    for path in (ROOT / "squilla_nb").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                yield node.value


def test_each_message_that_the_troubleshooting_page_quotes_is_in_the_source():
    page = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    ours = page.partition("## Messages that are not ours")[0]
    first_column = re.findall(r"(?m)^\| (`.*?) \|", ours)
    messages = [message for cell in first_column for message in re.findall("`(.*?)`", cell)]
    source = "\n".join(texts_in_the_source())
    missing = [text for text in messages if not re.search(".*".join(map(re.escape, text.split("…"))), source)]
    assert messages and missing == []


def test_the_tutorials_cells_are_those_of_its_recorded_notebook():
    cells = nbformat.read(ROOT / "notebooks" / "tutorial.ipynb", as_version=4).cells
    *taught, _last = [turn_source.read(cell.source).head for cell in cells if cell.cell_type == "code"]
    assert examples(ROOT / "docs" / "tutorial.md") == taught
    records = [output.get("metadata", {}).get("squilla_record") for cell in cells for output in cell.get("outputs", [])]
    assert [record["label"] for record in records if record] == ["local:small"] * 4
