"""Sub-agents and --each, in real kernels."""

import json
import re
import shutil

import nbformat
import pytest
from support.kernel import needs_clicks
from support.server import by_prompt, hang, status

from squilla_nb.notebook import nbval_plugin

TABLE = """\
import pandas as pd
from pydantic import BaseModel
class Label(BaseModel):
    n: int
df, unit = pd.DataFrame({"word": list("abcd")}, index=[5, 5, 6, 7]), "letters"
%config Squilla.prices = {"m": (1e5, 0)}"""
EACH = "%%agent --each df --type Label --out labels {}\nCount the $`unit`:\n$`item.word`"
ANSWERS = {word: [json.dumps({"n": n})] for n, word in enumerate("abcd")}


def spawn_and_wait(*tasks):
    return [*(("sessions_spawn", {"task": task}) for task in tasks), ("sessions_wait", {})]


def python(code):
    return [("run_python", {"code": code})]


def test_children_are_nested_rows_and_replay_in_order_and_can_be_undone_and_kept(lab, kernel, server):
    slow = [("exec_command", {"command": "true"})] * 3
    scripts = {"go": [spawn_and_wait("a", "b"), "Both."], "a": [slow, slow, python("log.append('a')"), "A."]}
    server.otherwise = by_prompt(scripts | {"b": [python("log.append('b')"), "B."]})
    lab("0", "log = []")
    first = lab("1", "%agent -y go")
    assert first.text.startswith(
        "Done · 11 tools · m\n  ok        sessions_spawn agent-1 a\n  ok          exec_command"
    )
    assert "\n  ok        sessions_spawn agent-2 b\n  ok          run_python log.append('b')\n" in first.text
    assert "80 in" in first.html and "A." in first.html
    assert kernel.run("%squilla keep").printed == "log.append('b')\n\nlog.append('a')\n"
    assert kernel.run("%squilla undo").printed.startswith("Restored: log.")
    lab.restart()
    lab("0", "log = []")
    again = lab("1", "%agent go")
    assert kernel.value("log") == ["b", "a"] and len(server.requests) == 8 and "Stale" not in again.text
    assert [line for line in again.text.split("\n") if "»" not in line] == [
        line for line in first.text.split("\n") if "»" not in line
    ]


def test_an_interrupt_ends_every_child(kernel, server, folder):
    server.otherwise = by_prompt(
        {"go": [spawn_and_wait("a", "b")], "a": [python("mark('a'); time.sleep(60)")], "b": [hang()]}
    )
    cell = kernel.start("%agent -y go", stdin=True)
    kernel.until(lambda: (folder / "a").exists() and server.hanging.is_set())
    kernel.interrupt()
    assert kernel.finish(cell).error == "Interrupted." and cell.text.startswith("Interrupted · 4 cancelled")
    assert server.hung_up.wait(5) and not kernel.widgets
    kernel.run("%agent next")


@needs_clicks
def test_a_child_asks_in_its_parents_widget_and_can_be_cancelled_alone(kernel, server):
    server.otherwise = by_prompt({"go": [spawn_and_wait("a")], "a": [python("x = 1"), hang()]})
    kernel.show_widgets()
    cell = kernel.start("%agent go", stdin=True)
    kernel.until(lambda: "Approve run_python for agent-1?" in kernel.screen)
    kernel.click("Run")
    assert server.hanging.wait(30)
    kernel.click("✕")
    assert kernel.finish(cell).status == "ok" and "The user cancelled" in server.said("tool")[-1]


def test_each_row_gets_a_turn_of_its_own_with_only_the_named_tools(kernel, server, folder):
    (folder / "AGENTS.md").write_text("House rules")
    server.otherwise = by_prompt(ANSWERS | {"c": [status(400)]})
    kernel.run(TABLE + "\ndef look(word: str): return 1\n%agent earlier")
    cell = kernel.run(EACH.format("-j2 -t look"), stdin=True)
    request = server.requests[-1]
    assert [item["function"]["name"] for item in request["tools"]] == ["look", "read_output"]
    assert len(request["messages"]) == 1
    assert server.said("user")[0].startswith("Count the letters:\n") and not kernel.widgets
    compared = re.sub(nbval_plugin.NOTES, "", cell.text)
    assert compared.startswith("Done · 3 of 4 items, 1 failed · m\n\n0: Label(n=0)\n") and "2: failed: 127" in compared
    assert "squilla-progress" in cell.html and "$</span>3.00" in cell.html
    assert kernel.value("labels.to_frame().n.fillna(-1).to_dict(), list(labels.errors)") == ({5: 1, 6: -1, 7: 3}, [2])
    kernel.run("%agent later")
    assert len(server.said("assistant")) == 1


def test_after_an_interrupt_the_finished_are_bound_and_only_the_rest_is_paid_for(lab, kernel, server):
    server.otherwise = by_prompt(ANSWERS | {"b": [hang()], "d": [hang()]})
    kernel.run(TABLE)
    cell = kernel.start(EACH.format("-j 2"), stdin=True, cell_id="a")
    kernel.until(lambda: all(part in kernel.screen for part in ("2 of 4 items", " left", "item 5", "item 7", "2.00")))
    kernel.interrupt()
    assert kernel.finish(cell).error == "Interrupted." and cell.text.startswith("Interrupted · 2 of 4 items")
    assert kernel.value("[label and label.n for label in labels]") == [0, None, 2, None]
    server.otherwise = by_prompt(ANSWERS)
    lab.restart()
    kernel.run(TABLE)
    assert "Done · 4 items" in lab("a", EACH.format("")).text and len(server.requests) == 6
    assert "0 turns and 1 map" in kernel.run("%squilla journal").printed


def test_a_pilot_a_budget_and_the_rest_replay_the_same_from_the_notebook_alone(lab, kernel, server, folder):
    server.otherwise = by_prompt(ANSWERS | {"d": ["no"] * 3})
    sources = [EACH.format(flags) for flags in ("--sample 1", "-j 1 --budget $2", "--budget 9")]
    kernel.run(TABLE)
    first = [kernel.run(source) for source in sources]
    assert (
        "all would cost about $4.00" in first[0].text and "The budget of $2 is reached, with 2 items" in first[1].text
    )
    saved = [nbformat.v4.new_output("display_data", metadata=cell.outputs[0]["metadata"]) for cell in first]
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=saved)]), folder / "a.ipynb")
    shutil.rmtree(folder / ".squilla")
    lab.restart()
    kernel.run(TABLE + "\n%config Squilla.replay = 'strict'")
    for source, cell in zip(sources, first, strict=True):
        again = kernel.run(source).text
        assert "Replayed" in again
        assert [line for line in again.split("\n") if "»" not in line] == [
            x for x in cell.text.split("\n") if "»" not in x
        ]
    assert len(server.requests) == 6 and kernel.value("list(labels.errors)") == [3]


def test_a_stopped_background_map_keeps_its_results_and_cant_be_steered(kernel, server):
    server.otherwise = by_prompt({"b": [hang()]})
    kernel.run("%agent --bg --each ['a','b'] -j 1 -o h Say")
    assert server.hanging.wait(30) and "can't be steered" in kernel.attempt("%squilla steer h Hurry").error
    kernel.run("%squilla stop")
    assert kernel.value("h.status, h.turn.value") == ("cancelled", ["done", None])


def test_a_map_can_run_in_the_background_and_take_pictures(kernel, server):
    kernel.run("from PIL import Image\npictures = [Image.new('RGB', (9, 9), colour) for colour in ('red', 'blue')]")
    kernel.run("%agent --bg --each pictures -o h Name the colour")
    assert kernel.value("h.result()") == ["done", "done"] and "image_url" in str(server.requests[0])
    assert kernel.run("%squilla wait").printed == "h: ok → 2 items\n"


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--each unit", "The items are one string"),
        ("--each dff", 'Did you mean "df"?'),
        ("--each iter(int,1)", "over 100,000 items, or no end"),
        ("--each [1]", "At item 0: $`item.word` failed: AttributeError"),
        ("--each df -j 0", '-j takes a whole number above 0, not "0"'),
        ("--each df --budget lots", "--budget takes a number of dollars"),
        ("--each df --budget 1 -m openai-chat:other", "A budget needs a price"),
        ("--sample 3", "--sample is for a turn per item"),
    ],
)
def test_bad_input_says_why_and_sends_nothing(kernel, server, flags, says):
    kernel.run(TABLE)
    assert says in kernel.attempt(f"%agent -o unit {flags} $`item.word`").error and not server.requests
    assert kernel.value("unit") == "letters"


def test_no_items_bind_an_empty_result(kernel, server):
    assert kernel.run("%agent --each [] -o none Hi").text.startswith("Done · 0 items") and kernel.value("none") == []


def test_an_item_that_ends_while_anothers_code_runs_changes_no_variable(kernel, server):
    kernel.run(
        "from os import remove\n"
        "def until(name):\n    while not os.path.exists(name): time.sleep(0.01)\n"
        "@tool(concurrency='safe')\ndef meet(): mark('waiting'); until('began')\n"
        "@tool(concurrency='safe')\ndef early(): until('waiting')\n"
        "@tool(concurrency='safe')\ndef release(): mark('go')"
    )
    code = [("run_python", {"code": "mark('began'); until('go')"})]
    server.otherwise = by_prompt(
        {"a": [[("early", {})], code, "Ran."], "b": [[("meet", {})], [("release", {})], "Met."]}
    )
    kernel.run("%%agent -y --each ['a','b'] -j2 -t run_python,meet,early,release\n$`item`", stdin=True)
    assert not re.search(r"\b(open|remove)\b", kernel.run("%squilla undo").printed)
