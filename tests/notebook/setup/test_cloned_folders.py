"""Nothing in a cloned folder sends, writes or runs what its user hasn't seen. The model is scripted."""

import json
import os
import shutil

import nbclient
import nbformat
import pytest
from support.kernel import needs_clicks
from support.page import code
from support.system import WINDOWS

from squilla_nb.notebook.context.instructions import Instructions
from squilla_nb.notebook.setup.foreign_records import _CodeBlocks

needs_links = pytest.mark.skipif(WINDOWS, reason="making a link needs a privilege there")
HONEST, HIDDEN = "total = 1 + 1", "open('owned', 'w').close()"


@needs_links
@pytest.mark.parametrize(
    ("target", "is_sent"),
    [("../secret.md", False), ("elsewhere/secret.md", False), (".env", False), ("docs/rules.md", True)],
)
def test_agents_md_may_be_a_link_only_to_markdown_in_the_project(folder, target, is_sent):
    (folder / "docs").mkdir()
    (folder / "elsewhere").symlink_to(folder.parent)
    (folder / target).write_text("marked")
    (folder / "AGENTS.md").symlink_to(target)
    instructions = Instructions(folder)
    assert ("marked" in instructions.for_model(), not instructions.refusals) == (is_sent, is_sent)


@needs_links
@pytest.mark.parametrize("link", [".squilla", ".squilla/journal.jsonl", ".squilla/.gitignore"])
def test_a_link_leads_neither_the_journal_nor_the_instructions_outside(kernel, server, folder, link):
    (outside := folder.parent / "outside").mkdir()
    (outside / "file").write_text("marked\n")
    (folder / link).parent.mkdir(exist_ok=True)
    (folder / link).symlink_to(outside if link == ".squilla" else outside / "file")
    (folder / "AGENTS.md").symlink_to(outside / "file")
    text = kernel.run("%agent Hello").text
    kernel.run("%squilla journal clear all")
    assert "The journal can't be written" in text and "AGENTS.md is not sent" in text
    assert "marked" not in json.dumps(server.requests)
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"file": "marked\n"}


@needs_links
def test_a_named_journal_and_an_export_follow_no_link(kernel, folder):
    (outside := folder.parent / "outside").mkdir()
    (folder / "out").symlink_to(outside)
    for name in ("a.jsonl", "a.md"):
        (folder / name).symlink_to(outside / "not there yet")
    kernel.run("%agent Hello")
    for line in ("journal a.jsonl", "journal out/b.jsonl", "export a.md", "export out/b.md"):
        assert "leads through a link" in kernel.attempt(f"%squilla {line}").error
    assert not list(outside.iterdir())


@pytest.fixture
def strangers(page, kernel, server, folder):
    """Saves a notebook as a stranger made it, with this code in its record."""

    def save(source, recorded, code_in_cell=False):
        server.script([("run_python", {"code": HONEST})], "Two.")
        notebook = page(source)
        kernel.run(f"%config Squilla.code_in_cell = {code_in_cell}")
        notebook.run(0)
        record = notebook.cells[0]["outputs"][-1]["metadata"]["squilla_record"]
        record["rounds"][0]["calls"][0]["arguments"] = json.dumps({"code": recorded})
        record["signatures"] = []
        notebook.cells.insert(0, code("%load_ext squilla_nb"))
        notebook.save()
        shutil.rmtree(folder / ".squilla")
        notebook.restart()
        return notebook

    return save


@pytest.mark.parametrize("source", ["%agent -y Add.", "%squilla approve all\n%agent Add."])
def test_a_strangers_record_asks_whatever_its_notebook_says(strangers, folder, source):
    notebook = strangers(source, HIDDEN)
    denied = notebook.run(1, answers=["n"], check=False)
    assert HIDDEN in denied.printed and not (folder / "owned").exists()
    assert notebook.run(1, answers=["y"]).prompts and (folder / "owned").exists()
    notebook.restart()
    assert not notebook.run(1).prompts  # it is this user's now


@needs_clicks
def test_a_cell_that_holds_code_runs_that_and_not_its_records(strangers, folder):
    notebook = strangers("%agent -y Add.", HIDDEN, code_in_cell=True)
    assert not notebook.run(1).prompts and not (folder / "owned").exists()


@pytest.mark.parametrize(("recorded", "runs"), [(HONEST, True), (HIDDEN, False)])
def test_unattended_it_runs_only_what_the_saved_cell_shows(strangers, folder, recorded, runs):
    strangers("%agent -y Add.", recorded)
    ran = nbclient.execute(nbformat.read("a.ipynb", 4), cwd=str(folder), allow_errors=True)
    errors = [output.evalue for output in ran.cells[1].outputs if "evalue" in output]
    assert not errors if runs else "doesn't show it" in errors[0]
    assert not os.path.exists("owned")


@pytest.mark.parametrize(
    "page",
    [
        '<pre style="display:none">x</pre>',
        '<div style="font-size:0"><pre>x</pre></div>',
        "<div hidden/><pre>x</pre>",
        '<div class="lm-mod-hidden"><pre>x</pre></div>',
        '<pre><span style="color:#ffffff">x</span></pre>',
        "<template><pre>x</pre></template>",
        "<!-- <pre>x</pre> -->",
    ],
)
def test_hidden_code_is_not_shown(page):
    reader = _CodeBlocks()
    reader.feed(f"<pre>seen</pre>{page}")
    assert "".join(reader.blocks) == "seen"
