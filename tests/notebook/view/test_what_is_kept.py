"""What a saved notebook, a later request, an export and a pickle hold. The model is scripted."""

import html
import json
import pickle
import random
import re
import shutil

import pytest
from markdown_it import MarkdownIt
from support.kernel import needs_clicks
from support.page import code
from support.server import by_prompt, hang

from squilla_nb.text.inert import inert

ROWS = "".join(f"row-{number:04}-end,{number * 7 + 1000}.5,{'x' * 20}\n" for number in range(700))


def marks(value):
    return set(re.findall(r"row-\d+-end", value if isinstance(value, str) else json.dumps(value)))


def hidden(cell, source=""):
    shown = html.unescape(re.sub("<[^>]*>", "", cell.html)) + source
    return marks([output.get("metadata") for output in cell.outputs]) - marks(shown)


@pytest.mark.parametrize(
    "replies",
    [
        [[("read_file", {"path": "d.csv"})], "Three columns."],
        [[("read_file", {"path": "d.csv", "start": start, "lines": 4}) for start in range(1, 700, 4)], "Ok."],
        [[("run_python", {"code": f"text = {ROWS!r}"})], "Ok."],
        [[("grep_search", {"pattern": "row"})], "Ok."],
        [[("sessions_spawn", {"task": "child"}), ("sessions_wait", {})], "Ok."],
    ],
    ids=["a long result", "many calls", "long code", "a search", "a sub-agent"],
)
def test_a_reader_can_open_all_that_a_record_holds(page, server, folder, replies):
    (folder / "d.csv").write_text(ROWS)
    server.otherwise = by_prompt({"Go": replies, "child": [[("read_file", {"path": "d.csv"})], "Read."]})
    notebook = page("%agent -y Go")
    first = notebook.run(0)
    assert marks(first.outputs[0]["metadata"]) and not hidden(first, notebook.cells[0]["source"])
    (folder / "d.csv").write_text("a,b\n")
    assert not hidden(notebook.run(0, check=False), notebook.cells[0]["source"])
    server.otherwise = lambda exchange: exchange.respond(401, {})
    assert not hidden(notebook.run(0, "%agent -y --fresh Go", check=False))


def test_a_shortened_record_replays_and_is_followed_up_and_the_journal_keeps_it_whole(page, server, folder):
    (folder / "d.csv").write_text(ROWS)
    server.script([("exec_command", {"command": "cat d.csv"})], "It has 3450.5.", "And 3457.5.")
    notebook = page("%agent -y Read it.", "%agent And the next?")
    notebook.run_all(), notebook.save(), notebook.restart()
    assert "row-0350-end" not in (folder / "a.ipynb").read_text("utf-8")
    notebook.add("%agent Go on.")
    assert "row-0350-end" in server.said("tool")[0]

    shutil.rmtree(folder / ".squilla")
    notebook.delete(2), notebook.restart()
    notebook.add("%agent Go further.")
    assert "row-0001-end" in server.said("tool")[0] and "row-0350-end" not in server.said("tool")[0]
    for cell in (notebook.run(0), notebook.run(1)):
        assert "Replayed" in cell.text and "Stale" not in cell.text and "Not found" not in cell.text


CHANGES = {
    "deleted": lambda notebook: notebook.delete(0),
    "typed over": lambda notebook: notebook.run(0, "x = 1"),
    "deleted after a restart": lambda notebook: (notebook.save(), notebook.restart(), notebook.delete(0)),
    "deleted before a replay": lambda notebook: (notebook.delete(0), notebook.restart(), notebook.run(0)),
    "deleted after a summary": lambda notebook: (notebook.add("%squilla compact"), notebook.delete(0)),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_cell_that_was_read_leaves_with_the_cell(page, server, folder, change):
    server.script([("read_cell", {"cell": "private"})], "Read.", "Yes.")
    notebook = page(code("print('row-1-end'.upper().lower().replace('1', '2'))", id="private"), "%agent Read it.")
    notebook.run_all()
    notebook.add("%agent Still there?")
    assert marks(server.said("tool")) == {"row-1-end", "row-2-end"}
    server.otherwise = "It printed row-2-end."  # as a summary would
    change(notebook)
    server.otherwise = "done"
    notebook.add("%agent And now?")
    notebook.add("%squilla export chat.md")
    assert not marks(server.requests[-1]) and not marks((folder / "chat.md").read_text("utf-8"))


def test_a_cell_that_the_agent_wrote_and_ran_leaves_with_the_cell(page, server):
    server.script([("add_cell", {"source": "print('row-1-end'.replace('1', '2'))", "run": True})], "Added.")
    notebook = page("%agent -y Add it.")
    notebook.run(0), notebook.delete(1), notebook.add("%agent And now?")
    assert not marks(server.requests[-1])


def test_a_pickled_turn_holds_no_secret_of_a_cell(page, folder):
    notebook = page("password = 'Zx81-qpa-77-Lmo'", "%agent --bg -o h Hello")
    notebook.run_all()
    notebook.add("import pickle\nh.result()\npathlib.Path('turn').write_bytes(pickle.dumps(h.turn))")
    data = (folder / "turn").read_bytes()
    assert b"Zx81" not in data and b"squilla_nb.notebook" not in data and pickle.loads(data).text == "done"


@needs_clicks
@pytest.mark.parametrize(("again", "is_sent"), [("%agent Change nothing.", False), ("%agent Clean it.", True)])
def test_a_steer_that_came_too_late_goes_only_with_its_prompt(kernel, server, again, is_sent):
    kernel.show_widgets()
    server.script(hang())
    cell = kernel.start("%agent Clean it.", stdin=True, cell_id="a")
    kernel.until(server.hanging.is_set)
    kernel.click("Steer…", "Drop every row.")
    kernel.until(lambda: "To be sent" in kernel.screen)
    kernel.interrupt()
    assert "Not sent, as the turn had ended: Drop every row." in kernel.finish(cell).text
    kernel.run(again, stdin=True, cell_id="a")
    assert ("Drop every row." in server.said("user")) == is_sent


LIVE = [
    "![a](https://example.org/a.png)",
    "![a][b]\n\n[b]: https://example.org/a.png",
    "<img src=x onerror=alert(1)>",
    "<script>alert(1)</script>",
    "[a](javascript:alert(1))",
    "[a](java&#115;cript:alert(1))",
    "[a]\n\n[a]: javascript:alert(1)",
    "<!-- a",
]
AROUND = ["`", "``", "```", "~~~", "$", "$$", "\\", "\n", "\n\n", "    ", "- ", "> ", "| ", "|-|\n", "!", "<", " "]


def is_live(markdown):
    parser = MarkdownIt("commonmark").enable("table")
    parser.validateLink = lambda url: True
    return bool(re.search(r'<img|<script|<!--|href="javascript', parser.render(markdown)))


def test_no_markup_stays_live_however_it_is_wrapped():
    assert all(map(is_live, LIVE))
    chance = random.Random(0)
    for _ in range(1_500):
        text = "".join(chance.choice(LIVE if chance.random() < 0.3 else AROUND) for _ in range(chance.randint(1, 9)))
        assert not is_live(inert(text)), text


@pytest.mark.parametrize(
    "text",
    [
        "**Bold**, `df[df.a < 5]`, [a link](https://example.org) and $x^2 > 1$.\n\n| a |\n|---|\n| 1 |",
        "1. Run:\n\n   ```python\n   x = 1\n   ```\n2. Done.",
        "Use:\n\n```html\n<img src=x>\n```",
    ],
)
def test_ordinary_markdown_is_left_as_it_is(text):
    render = MarkdownIt("commonmark").enable("table").render
    assert render(inert(text)) == render(text)


def test_exports_hold_no_live_markup(page, server, folder):
    server.script("\n\n".join(LIVE))
    page("%agent Go", "%squilla export a.md\n%squilla export plain.ipynb").run_all()
    cells = json.loads((folder / "plain.ipynb").read_bytes())["cells"]
    texts = [(folder / "a.md").read_text("utf-8"), *("".join(cell["source"]) for cell in cells)]
    assert "alert(1)" in texts[0] and not any(map(is_live, texts))
