"""The agent works in the notebook on the screen: our extension, in real JupyterLab and Notebook 7."""

import json
import os
import shutil
import subprocess
import sys
import threading

import nbformat
import pytest
from playwright.sync_api import expect
from support import wait_until
from support.kernel import execute, needs_clicks
from support.page import code, markdown
from support.server import chunks_of

pytestmark = [needs_clicks, pytest.mark.timeout(300)]

DATA = "import pandas as pd\ndf = pd.DataFrame({'site': ['Oslo', 'Lima'], 'depth': [12, 40]})"
BROKEN = "".join(f"# step {n}\n" for n in range(70)) + "total = int(df['Depth'].sum())"
FIXED = BROKEN.replace("Depth", "depth")
PLOT = "import matplotlib.pyplot as plt\ndf.plot.bar(x='site', figsize=(3, 1.5))\nplt.show()"


def setup(server):
    return f"%load_ext squilla_nb\n%squilla model openai-chat:m --base-url {server.url}"


def sent(server):
    return json.dumps(server.requests[-1]["messages"])


def held_until(event, reply):
    return lambda exchange: event.wait(120) and exchange.stream(chunks_of(reply))


def check_the_whole_story(lab, server):
    lab.create("a.ipynb", setup(server), DATA, code(BROKEN, id="broken"))
    lab.run_all()
    lab.cell(2).get_by_role("button", name="Ask the agent").click()
    assert lab.sources()[3] == "%%agent\nFix the cell above." and not server.requests
    note = ("add_cell", {"kind": "markdown", "source": "Depths are in **metres**."})
    fix = ("edit_cell", {"cell": "broken", "source": FIXED, "run": True})
    server.script(
        [("inspect_variable", {"name": "df"})], [fix, note, ("add_cell", {"source": PLOT, "run": True})], "Ok."
    )
    lab.page.keyboard.press("Control+Enter")
    expect(lab.output(3)).to_contain_text("+total = int(df['depth'].sum())")
    assert json.dumps(BROKEN)[1:-1] in sent(server)
    for name in ("edit_cell", "add_cell"):
        expect(lab.output(3)).to_contain_text(f"Approve {name}?")
        lab.output(3).get_by_role("button", name="Run", exact=True).click()
    expect(lab.output(3).locator("summary").first).to_contain_text("Done")
    expect(lab.output(5).locator("img")).to_have_count(1)
    expect(lab.page.locator(".squilla-written")).to_have_count(3)
    expect(lab.page.get_by_role("button", name="Ask the agent")).to_have_count(0)
    assert lab.sources()[2:] == [FIXED, "%%agent\nFix the cell above.", note[1]["source"], PLOT]

    lab.delete(4)
    lab.insert(5, "total")
    before = lab.sources()
    lab.restart()
    lab.run_all()
    expect(lab.output(5)).to_contain_text("52")
    expect(lab.output(3)).to_contain_text("Replayed")
    expect(lab.output(3)).not_to_contain_text("Stale")
    expect(lab.page.locator(".jp-Cell-outputArea img")).to_have_count(1)
    assert lab.sources() == before and len(server.requests) == 3

    saved = lab.save("a.ipynb")
    assert saved.cells[4].metadata.squilla.turn == saved.cells[3].outputs[0].metadata.squilla_record.id
    nbval = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "a.ipynb"]
    env = os.environ | {"SQUILLA_REPLAY": "strict"}
    report = subprocess.run(nbval, cwd=lab.folder, env=env, capture_output=True, text=True)
    assert "6 passed" in report.stdout and len(server.requests) == 3, report.stdout


def test_a_cell_fails_the_agent_fixes_it_and_run_all_and_nbval_give_the_same(lab, server):
    check_the_whole_story(lab, server)


def test_the_same_story_in_notebook_7(served, folder, tmp_path, server):
    with served.beside(folder, tmp_path, app="notebook") as lab:
        check_the_whole_story(lab, server)


def test_what_is_sent_matches_the_screen_through_edits_deletions_and_a_restart(lab, server):
    server.script("One.", "Two.", [("run_python", {"code": "made = 1"})], "Three.", "Four.")
    questions = [f"%agent -y question {n}" for n in range(1, 5)]
    lab.create("a.ipynb", setup(server), markdown("Exclude plots 1 to 4."), "x = 'old'", "scratch = 99", *questions)
    lab.run_all()
    assert "Exclude plots 1 to 4." in sent(server) and "scratch = 99" in sent(server)
    server.script([("run_python", {"code": "made = 2"})], "Three again.")
    lab.run(6, "%agent -y question 3, reworded")
    lab.delete(5), lab.delete(3), lab.run(2, "x = 'new'")
    lab.type(1, "Exclude plots 1 to 5.")
    lab.run(6, "%agent question 5")
    assert [text for text in server.said("assistant") if text] == ["One.", "Three again.", "Four."]
    assert "x = 'new'" in sent(server) and "1 to 5" in sent(server) and sent(server).count("Outline of the") == 1
    assert not any(gone in sent(server) for gone in ("x = 'old'", "scratch = 99", "question 2", "1 to 4"))

    lab.save("a.ipynb"), lab.restart(), lab.run(0)
    lab.run(7, "%agent Where were we?")
    assert [text for text in server.said("assistant") if text] == ["One.", "Three again.", "Four.", "done"]
    assert "The kernel is new" in server.said("user")[-1] and "not run in this kernel" in server.said("user")[-1]
    expect(lab.run(8, "'made' in globals()")).to_contain_text("False")


def test_four_proposed_cells_stay_four_and_an_export_follows_the_screen(lab, server):
    cells = ["%%markdown\n# Title", "a = 1", "%%markdown\nWhy", "b = a + 1"]
    server.script([("propose_cell", {"code": cell}) for cell in cells], "Written.")
    server.script([("run_python", {"code": "sub = math.pi\nnope"})], [("run_python", {"code": "twice = 2 * sub"})])
    lab.create("a.ipynb", setup(server), "import math", "gone = math.e", "%agent write")
    lab.run_all()
    assert lab.sources()[4:] == ["# Title", "a = 1", "Why", "b = a + 1"]
    expect(lab.page.locator(".jp-MarkdownCell")).to_have_count(2)
    lab.run(8, "%agent -y double it"), lab.run(1), lab.delete(2)
    lab.run(8, "%squilla export out.ipynb")
    exported = nbformat.read(lab.folder / "out.ipynb", 4).cells
    assert "# Title" in [cell.source for cell in exported] and not any("gone" in cell.source for cell in exported)
    execute(lab.folder, [*(cell.source for cell in exported if cell.cell_type == "code"), "assert twice > 6"])


def test_a_refused_output_stays_refused_when_the_privacy_cell_is_deleted(lab, server):
    server.script([("run_python", {"code": "df"})], "Fine.")
    data = "import pandas as pd\ndf = pd.DataFrame({'n': [6 * 7654321]})"
    lab.create("a.ipynb", setup(server), "%squilla privacy schema", data, "%agent -y look")
    lab.command("notebook:run-all-cells")
    lab.output(3).get_by_role("button", name="Deny").click()
    expect(lab.output(3)).to_contain_text("Fine.")
    lab.run(4, "pass"), lab.delete(1), lab.restart(), lab.run_all()
    expect(lab.run(4, "%agent again")).to_contain_text("Privacy is schema")
    assert len(server.requests) == 3 and "45925926" not in json.dumps(server.requests)


def test_the_link_outlasts_a_reload_a_rename_and_a_second_tab(lab, server):
    reloaded = threading.Event()
    server.script(held_until(reloaded, [("add_cell", {"source": "after_reload = 1"})]))
    lab.create("a.ipynb", setup(server), "%agent write")
    lab.run(0), lab.save("a.ipynb"), lab.start(1)
    wait_until(lambda: server.requests)
    lab.reload()
    reloaded.set()
    expect(lab.cell(2)).to_contain_text("after_reload = 1")

    lab.until_open(), lab.rename("b.ipynb"), lab.save("b.ipynb")
    other = lab.new_tab()
    other.open("b.ipynb")
    for tab, word in ((other, "second"), (lab, "first")):
        tab.type(2, f"in_the_{word}_tab = 1")
    for tab, word, others in ((other, "second", "first"), (lab, "first", "second")):
        server.script([("add_cell", {"source": f"# for the {word}"})], "Ok.")
        tab.run(3, "%agent --fresh add")
        assert f"in_the_{word}_tab" in sent(server) and f"in_the_{others}_tab" not in sent(server)
        assert "b.ipynb" in sent(server)
    assert (lab.sources()[4:], other.sources()[4:]) == (["# for the first"], ["# for the second"])


def test_edits_leave_focus_and_scroll_alone_stay_text_and_are_undone_by_jupyterlab(lab, server):
    typing, hostile = threading.Event(), "x = '<img src=x onerror=\"window.ran = 1\">'"
    calls = [("edit_cell", {"cell": "target", "source": hostile}), ("add_cell", {"source": "print(x)"})]
    server.script(held_until(typing, calls))
    filler = [f"# filler {n}\n\n\n" for n in range(20)]
    lab.create("a.ipynb", setup(server), code("x = 1", id="target"), "%agent -y change it", *filler, "")
    lab.run(0), lab.run(1), lab.start(2)
    lab.cell(23).locator(".cm-content").click()
    lab.page.keyboard.type("mine")
    top = lab.cell(23).bounding_box()["y"]
    typing.set()
    expect(lab.output(2).locator("summary").first).to_contain_text("Done")
    lab.page.keyboard.type(" too")
    assert lab.sources()[1:4] + lab.sources()[-1:] == [hostile, "%agent -y change it", "print(x)", "mine too"]
    assert abs(lab.cell(24).bounding_box()["y"] - top) < 30 and lab.page.evaluate("window.ran") is None

    lab.cell(1).locator(".cm-content").click()
    lab.page.keyboard.press("Control+z")
    lab.page.keyboard.press("Escape")
    lab.command("notebook:undo-cell-action")
    wait_until(lambda: lab.sources()[1:4] == ["x = 1", "%agent -y change it", filler[0]])


def test_an_edit_of_a_queued_cell_is_named_and_a_closed_tab_loses_no_cell(lab, server):
    closed = threading.Event()
    server.script([("edit_cell", {"cell": "later", "source": "y = 2"})], "Ok.")
    server.script(held_until(closed, [("add_cell", {"source": "saved_for_later = 1"})]))
    lab.create("a.ipynb", setup(server), "%agent -y edit", code("y = 1", id="later"))
    lab.run_all()
    expect(lab.output(1)).to_contain_text("Cell 3 was queued before it was edited")
    lab.insert(3, "%agent write"), lab.save("a.ipynb"), lab.start(3)
    wait_until(lambda: len(server.requests) == 3)
    again = lab.new_tab()
    lab.page.close()
    closed.set()
    wait_until(lambda: len(server.requests) == 4)
    assert "did not answer" in server.said("tool")[-1]
    again.open("a.ipynb")
    expect(again.run(3)).to_contain_text("saved_for_later = 1")
    assert len(server.requests) == 4


def test_with_the_extension_disabled_all_but_editing_in_place_works(served, folder, tmp_path, server):
    server.script("One.", [("read_cell", {"cell": "note"}), ("propose_cell", {"code": "y = 2"})], "Two.")
    with served.beside(folder, tmp_path, link=False) as lab:
        lab.create("a.ipynb", setup(server), markdown("Use metres.", id="note"), "gone = 1", "%agent one", "%agent two")
        lab.run(0), lab.run(2), lab.run(3), lab.delete(2), lab.run(3)
        assert "Use metres." in server.said("tool")[0] and "gone = 1" not in sent(server)
        offered = {tool["function"]["name"] for tool in server.requests[-1]["tools"]}
        assert "propose_cell" in offered and "edit_cell" not in offered and lab.sources()[4] == "y = 2"
        expect(lab.run(5, "%squilla status")).to_contain_text("as last saved")
        lab.save("a.ipynb"), lab.restart(), lab.run(0), lab.run(6, "%agent Where were we?")
        assert [text for text in server.said("assistant") if text] == ["One.", "Two."]


def test_running_again_rewording_and_undoing_leave_what_run_all_gives(lab, server):
    def divide(by):
        return [("run_python", {"code": f"df['depth'] = df.depth / {by}\nprint(df.depth.mean())"})]

    server.script(divide(2), "The mean is 13.0, from 88.5.", divide(4), "The mean is 6.5.")
    lab.create("a.ipynb", setup(server), DATA, "%agent halve", "df.depth.tolist()")
    lab.run(0), lab.run(1), lab.start(2)
    lab.output(2).get_by_role("button", name="Always").click()
    expect(lab.output(2)).to_contain_text("Not found in any output: 88.5")
    expect(lab.output(2).locator("[title*='result of run_python']")).to_have_text("13.0")
    expect(lab.run(2)).to_contain_text("Its code was not run again")
    expect(lab.run(3)).to_contain_text("[6.0, 20.0]")

    lab.type(2, "%agent quarter"), lab.start(2)
    lab.output(2).get_by_role("button", name="Start over").click()
    expect(lab.output(2)).to_contain_text("The mean is 6.5.")
    expect(lab.run(3)).to_contain_text("[3.0, 10.0]")

    expect(lab.run(4, "%squilla undo")).to_contain_text("Restored: df.")
    lab.delete(4), lab.save("a.ipynb"), lab.page.reload(), lab.until_open()
    shutil.rmtree(lab.folder / ".squilla")
    lab.restart(), lab.run_all()
    expect(lab.output(2)).to_contain_text("This turn was undone")
    expect(lab.output(3)).to_contain_text("[12, 40]")
    assert len(server.requests) == 4
