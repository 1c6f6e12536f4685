"""A turn's output in front ends that drop display updates, as VS Code and jupyter-server-nbmodel do."""

import pytest
from support.server import status

from squilla_nb.notebook.view.transcript import MOST_CHARACTERS, MOST_OUTPUTS

VSCODE = "vscode-notebook-cell:/home/someone/a.ipynb#W1sZmlsZQ%3D%3D"
WAITS = """\
@tool(concurrency="safe")
async def wait_for(name: str):
    while not os.path.exists(name):
        await asyncio.sleep(0.01)
%squilla tools add wait_for
from IPython.display import HTML, Javascript, clear_output"""


@pytest.fixture
def dropping(kernel):
    kernel.run(WAITS)
    kernel.drops_updates = True
    yield kernel
    kernel.drops_updates = False


def seen(cell):
    """The last line of each output that is not empty."""
    texts = (o.get("text") or o.get("ename") or o["data"].get("text/plain") for o in cell.outputs)
    return [text.splitlines()[-1] for text in texts if text]


def has_record(cell):
    return any("squilla_record" in output.get("metadata", ()) for output in cell.outputs)


@pytest.mark.parametrize("cell_id", [None, VSCODE])
def test_each_run_of_a_cell_leaves_its_answer_and_record_alone(dropping, server, cell_id):
    for answer in ("First.", "Second."):
        server.script(answer)
        cell = dropping.run("%%agent --fresh\nHello", stdin=True, cell_id=cell_id)
        assert seen(cell) == [answer] and has_record(cell)


def test_the_cells_other_outputs_stay_in_their_order(dropping, server):
    server.script("One.", [("run_python", {"code": "display(HTML('<b>table</b>'))"})], "Two.", status(401))
    dropping.answers.append("y")
    lines = ["print('gone'); clear_output()", "print('before')", "%agent A", "display(7)", "%agent B", "%agent C"]
    cell = dropping.attempt("\n".join(lines), stdin=True)
    asked, table = "display(HTML('<b>table</b>'))", "<IPython.core.display.HTML object>"
    assert seen(cell)[:6] == ["before", "One.", "7", "Two.", asked, table]
    assert seen(cell)[6].startswith("Failed") and cell.outputs[7]["ename"] and len(cell.outputs) == 8


@pytest.mark.parametrize(
    "before",
    [
        "display(Javascript('download()'))",
        "display('progress', display_id=True)",
        "import ipywidgets\nwith ipywidgets.Output(): print('in a widget')",
        f"for n in range({MOST_OUTPUTS}): display(n)",
        f"print('x' * {MOST_CHARACTERS})",
        "%unload_ext squilla_nb\nprint('unheard')\n%load_ext squilla_nb",
        pytest.param(
            "if not os.fork(): print('child', flush=True); time.sleep(0.2); os._exit(0)\nos.wait()",
            marks=pytest.mark.skipif("sys.platform == 'win32'", reason="it has no fork"),
        ),
    ],
    ids=["script", "display id", "Output widget", "many", "large", "before loading", "fork"],
)
def test_outputs_that_cannot_be_sent_again_are_not_cleared_and_the_answer_follows_them(dropping, server, before):
    server.script("Here.")
    cell = dropping.run(f"{before}\n%agent Hello", stdin=True)
    assert seen(cell)[-1] == "Here." and has_record(cell)
    assert not any(message["msg_type"] == "clear_output" for message in cell.messages)


def test_a_background_turn_reaches_its_own_cell_while_another_runs(dropping, server):
    server.script([("wait_for", {"name": "a"})], "Late.")
    cell = dropping.run("print('before')\n%agent --bg -o h Go\nprint('after')", stdin=True, cell_id="a")
    other = dropping.run("print('mine'); mark('a'); _ = h.result()", stdin=True, cell_id="b")
    dropping.until(lambda: seen(cell) == ["before", "Late.", "after"])
    assert has_record(cell) and seen(other) == ["mine"]


def test_vscode_gets_no_late_output_as_it_would_put_that_in_the_running_cell(kernel, server):
    server.script([("wait_for", {"name": "a"})], "Late.")
    kernel.run(WAITS)
    cell = kernel.run("%agent --bg -o h Go", stdin=True, cell_id=VSCODE)
    before = len(cell.messages)
    kernel.run("mark('a'); h.result()")
    kernel.until(lambda: seen(cell) == ["Late."])
    assert not {"clear_output", "display_data"} & {message["msg_type"] for message in cell.messages[before:]}


def test_a_typed_question_in_vscode_shows_its_code_and_says_where_the_box_is(kernel, server):
    server.script([("run_python", {"code": "first = 1\nlast_line = 2"})])
    cell = kernel.start("%%time\n%%agent\nGo", stdin=True, cell_id=VSCODE)
    kernel.until(lambda: cell.prompts and "squilla-question" in kernel.screen)
    question = kernel.screen.partition("squilla-question")[2]
    assert "last_line" in question and "top of the window" in question and "Escape" in question
    kernel.client.input("n")
    kernel.finish(cell)
    assert "In VS Code" in kernel.run("%squilla status", cell_id=VSCODE).printed
