"""The cell tools, scratch work, and who owns each piece of work in a replay."""

import json

import pytest
from support.kernel import TAKES_CLICKS, needs_clicks
from support.page import code, markdown
from support.server import chunks_of

HALVE = "x /= 2"


def python(source, **options):
    return [("run_python", {"code": source, **options})]


def add(source, **options):
    return [("add_cell", {"source": source, **options})]


def after_run_all(nb, server, expression):
    """Return the expression's value after a restart and Run All, which must ask nothing and add no cell."""
    sources, requests = nb.sources, len(server.requests)
    nb.restart()
    assert not any("Stale" in cell.text for cell in nb.run_all())
    assert (nb.sources, len(server.requests)) == (sources, requests)
    return nb.kernel.value(expression)


def test_added_cells_follow_the_agent_cell_in_order_with_their_outputs(page, server):
    calls = [*add("# Title", kind="markdown"), *add("print('a')\n6 * 7", run=True), *add("first = 1", after="top")]
    server.script(calls)
    nb = page(code("pass", id="top"), "%agent -y build", "last = 1")
    nb.run(1)
    assert nb.sources == ["pass", "first = 1", "%agent -y build", "# Title", "print('a')\n6 * 7", "last = 1"]
    printed, value = nb.cells[4]["outputs"]
    assert (printed["text"], value["data"]["text/plain"]) == ("a\n", "42") and "42" in server.said("tool")[1]


def test_only_running_editing_and_deleting_need_approval_and_an_edit_shows_its_diff(page, server):
    edit = ("edit_cell", {"cell": "top", "source": "x = 2"})
    server.script([*add("y = 1"), ("read_cell", {"cell": "top"}), edit, ("delete_cell", {"cell": "top"})])
    nb = page(code("x = 1", id="top"), "pass\n%agent tidy")
    cell = nb.run(1, answers=["y", "n"])
    assert len(cell.prompts) == 2 and "-x = 1\n+x = 2" in cell.printed + "".join(cell.prompts)
    assert nb.sources == ["x = 2", "pass\n%agent tidy", "y = 1"]


@pytest.mark.parametrize("source", ["link", "file"])
def test_read_cell_gives_the_whole_cell_with_its_picture(page, server, source):
    plot = "import matplotlib.pyplot as plt\nprint('x' * 9_000, 'end')\nplt.plot([1, 2]);"
    server.script([("read_cell", {"cell": "plo"})])
    nb = page(code(plot, id="plot"), "pass", source=source)
    nb.run_all(), nb.restart(), nb.add("%agent read it")
    assert "x" * 9_000 + " end" in server.said("tool")[0]
    can_ask_for_it = TAKES_CLICKS or source != "link"  # an older kernel can't hear the page while it is busy
    assert ("data:image/png" in json.dumps(server.requests[-1])) == can_ask_for_it


def test_below_samples_read_cell_gives_code_but_no_outputs_and_asks_for_markdown(page, server):
    server.script([("read_cell", {"cell": "data"}), ("read_cell", {"cell": "note"})])
    nb = page("%squilla privacy schema", code("print(7 * 1111)", id="data"), markdown("It is 7777.", id="note"))
    nb.run_all()
    assert len(nb.add("pass\n%agent read", answers=["n"]).prompts) == 1
    assert "7 * 1111" in server.said("tool")[0] and "7777" not in json.dumps(server.requests)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("edit_cell", {"cell": "nope", "source": "x"}, 'No cell has the id "nope"'),
        ("edit_cell", {"cell": "1", "source": "x"}, "Cell 1 has the id twin-a"),
        ("delete_cell", {"cell": "twin"}, "is the start of 2 ids"),
        ("add_cell", {"source": "x", "after": "nope"}, "No cell has the id"),
        ("edit_cell", {"cell": "locked", "source": "x"}, "read-only"),
        ("delete_cell", {"cell": "locked"}, "protected"),
        ("edit_cell", {"cell": "asks", "source": "x = 1", "run": True}, "agent cell"),
        ("add_cell", {"source": "%%agent\nmore", "run": True}, "agent cell"),
        ("delete_cell", {"cell": "own"}, "the one that you are answering"),
        ("add_cell", {"source": " "}, "empty"),
        ("add_cell", {"source": "x" * 200_001}, "200,000 characters"),
        ("add_cell", {"source": "![a](http://127.0.0.1:9/p.png?x=1)", "kind": "markdown"}, "picture"),
    ],
)
def test_bad_input_gets_a_clear_error_and_changes_nothing(page, server, name, arguments, words):
    server.script([("read_cell", {"cell": "asks"})], [(name, arguments)])
    twins = [code(f"{letter} = 1", id=f"twin-{letter}") for letter in "ab"]
    locked = code("c = 1", id="locked", metadata={"editable": False})
    nb = page(*twins, locked, code("%agent earlier", id="asks"), code("%agent -y go", id="own"))
    before = nb.sources
    nb.run(4)
    assert words in server.said("tool")[1] and nb.sources == before


@needs_clicks
@pytest.mark.parametrize(("change", "words"), [("type", "has changed cell"), ("delete", "may have been deleted")])
def test_a_cell_that_the_user_changed_meanwhile_is_refused(page, server, change, words):
    def reply(exchange):
        nb.cells[0].update(source="x = 'mine'") if change == "type" else nb.delete(0)
        exchange.stream(chunks_of([("edit_cell", {"cell": "top", "source": "x = 2"})]))

    server.script(reply)
    nb = page(code("x = 1", id="top"), "%agent -y fix")
    nb.run_all()
    assert words in server.said("tool")[0] and "x = 2" not in nb.sources


@pytest.mark.parametrize("source", ["link", "log"])
def test_scratch_work_is_taken_back_at_once_and_never_replays(page, server, kernel, folder, source):
    server.script(python("rows.append(3); x = 5; new = 1; open('log', 'a').write('.'); len(rows)", scratch=True))
    nb = page("rows, x = [1, 2], 0", "%agent -y try", source=source)
    assert "Wrote log · undo" in nb.run_all()[1].text and server.said("tool") == ["3"]
    assert kernel.value("rows, x, 'new' in globals()") == ([1, 2], 0, False)
    assert after_run_all(nb, server, "rows") == [1, 2] and (folder / "log").read_text() == "."


@pytest.mark.parametrize(
    "replies",
    [
        pytest.param([python(HALVE), add(HALVE, run=True)], id="run, then written and run"),
        pytest.param([python(HALVE), add(HALVE)], id="run, then written"),
        pytest.param([add(HALVE), python(HALVE)], id="written, then run"),
        pytest.param([add(HALVE, run=True)], id="only in a cell"),
        pytest.param([python(f"y = 1\n{HALVE}\nz = x"), add(f"# kg\n{HALVE}\nx", run=True)], id="a part of a call"),
        pytest.param([add("half = x / 2", run=True), python("x = half")], id="a call that needs the cell"),
        pytest.param([add("half = x / 2\nx = half", run=True), python("print(half)")], id="a look that needs it"),
        pytest.param([python(HALVE), [("edit_cell", {"cell": "top", "source": "x = 4", "run": True})]], id="an edit"),
    ],
)
def test_each_piece_of_work_takes_effect_once_live_and_in_run_all(page, server, kernel, replies):
    server.script(*replies)
    nb = page(code("x = 8", id="top"), "%agent -y halve it")
    nb.run_all()
    assert kernel.value("x") == 4 and after_run_all(nb, server, "x") == 4


def test_a_call_runs_again_once_the_cell_that_took_it_over_is_deleted(page, server):
    server.script(python(HALVE), add(HALVE, run=True))
    nb = page("x = 8", "%agent -y halve it")
    nb.run_all(), nb.delete(2)
    assert after_run_all(nb, server, "x") == 4


@pytest.mark.parametrize("source", ["link", "file", "log"])
def test_kept_code_is_left_to_its_cell_and_keep_adds_it_only_once(page, server, kernel, source):
    server.script(python(HALVE))
    nb = page("x = 8", "%agent -y halve it", "%squilla keep", source=source)
    nb.run_all()
    assert nb.sources.index(HALVE) == (2 if source == "link" else 3)
    assert [after_run_all(nb, server, "x") for _ in range(2)] == [4, 4]


def test_keep_starts_a_new_cell_after_each_table_so_that_run_all_shows_them_all(page, server, kernel):
    codes = [HALVE, "pd.DataFrame({'first': [x]})", "x += 1", "pd.DataFrame({'second': [x]})"]
    server.script(*map(python, codes))
    nb = page("import pandas as pd; x = 8", "pass\n%agent -y tables", "%squilla keep")
    nb.run_all()
    assert nb.sources[2:] == ["\n\n".join(codes[:2]), "\n\n".join(codes[2:]), "%squilla keep"]
    assert after_run_all(nb, server, "x") == 5
    assert "first" in str(nb.cells[2]["outputs"]) and "second" in str(nb.cells[3]["outputs"])


@pytest.mark.parametrize("restarts", [False, True])
def test_keep_makes_a_cell_of_a_replay_with_scratch_work_and_a_failure(page, server, restarts):
    server.script(python("print(x)", scratch=True), python("x / missing"), python(HALVE))
    nb = page("x = 8", "pass\n%agent -y halve it")
    nb.run_all()
    if restarts:
        nb.restart(), nb.run(0)
    nb.run(1), nb.add("%squilla keep")
    assert nb.sources[2] == HALVE and after_run_all(nb, server, "x") == 4


@pytest.mark.parametrize(("then", "now"), [("", "step = 2"), ("step = 2", "")])
def test_keep_makes_no_cell_of_a_replay_in_which_other_code_fails(page, server, then, now):
    server.script(python("x += 1"), python("x /= step"))
    nb = page(f"x = 7; {then}", "pass\n%agent -y add one and divide")
    nb.run_all(), nb.restart(), nb.run(0, f"x = 7; {now}"), nb.run(1, check=False)
    seen, kept = nb.kernel.value("x"), nb.add("%squilla keep")
    assert len(nb.cells) == 3 and "--fresh" in kept.printed
    nb.restart(), nb.run_all(check=False)
    assert nb.kernel.value("x") == seen == (4 if now else 8)


@pytest.mark.parametrize("source", ["link", "file", "log"])
def test_deleting_the_broken_cell_that_a_proposal_replaced_breaks_no_replay(page, server, source):
    fixed = "rates = {'a': 1}\ntotal = rates['a']"
    server.script(
        [("inspect_variable", {"name": "rates"})], python("rates.keys()"), [("propose_cell", {"code": fixed})]
    )
    nb = page(fixed.replace("['a']", "['b']"), "%agent -y Fix `rates` in the cell above", source=source)
    nb.run(0, check=False), nb.run(1), nb.run(2), nb.delete(0)
    assert after_run_all(nb, server, "total") == 1


def test_a_built_analysis_runs_from_top_to_bottom_without_us(page, server, folder):
    (folder / "d.txt").write_text("1 2 3")
    load = "rows = [int(n) for n in open('d.txt').read().split()]"
    server.script(python(load), [*add("# Sums", kind="markdown"), *add(load, run=True)], python("total = sum(rows)"))
    server.script(add("mean = total / len(rows)", run=True))
    nb = page("%agent -y Build me an analysis of d.txt")
    nb.run_all()
    namespace = {}
    for cell in nb.cells[2:]:
        exec(cell["source"], namespace)
    assert namespace["mean"] == 2 == after_run_all(nb, server, "mean")


@needs_clicks
def test_a_button_under_a_turn_leaves_no_gap_in_the_outline(kernel, page, server):
    server.script(python("x = 1"))
    notebook = page("%agent -y Set x")
    notebook.run(0)
    magics = 'get_ipython().magics_manager.registry["AgentMagics"]'
    press = f"{magics}.press(*{magics}.session.screens.pages._entries, 'undo')"
    link = {"version": 1, "comm": notebook._comm}
    pressed = kernel.run(press, cell_id=notebook.id(0), client=notebook._comm, history=False, squilla_link=link)
    assert "x" in pressed.printed
    notebook.add("%agent Next")
    assert "This message is from cell 2." in server.said("user")[-1]
