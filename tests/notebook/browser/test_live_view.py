"""The live view, in real JupyterLab, on a scripted model."""

import os
import subprocess
import sys
import threading

import nbformat
import pytest
from playwright.sync_api import expect
from support import wait_until
from support.kernel import needs_clicks
from support.live_page import SETUP, WAITS, button, is_accessible, python
from support.server import by_prompt, delta, fragment, hang

from squilla_nb.journal.record import VERSION

pytestmark = [needs_clicks, pytest.mark.timeout(300)]


def test_a_user_watches_approves_steers_stops_saves_and_reopens(lab, server):
    page, fetched, seen_live = lab.page, [], threading.Event()

    def answer(exchange):
        text = f"From $5 to $10, $x^2$ is <class 'int'> <script>window.ran = 1</script> ![p]({server.address}/p.png)"
        exchange.stream([delta(content=text)], end=False)
        while not seen_live.wait(0.05):
            exchange.send_chunk(delta(content=" more"))
        exchange.send_chunk("[DONE]")

    def reads_right(output):
        expect(output).to_contain_text("From $5 to $10,")
        expect(output).to_contain_text("is <class 'int'> <script>window.ran = 1</script>")
        expect(output.locator("mjx-container")).to_have_count(1)
        assert not fetched and page.evaluate("window.ran") is None

    plot = "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]);"
    server.script([("wait_for", {"name": "a"}), ("wait_for", {"name": "b"}), python(plot), python("b = 2")], answer)
    writing = fragment(0, "id0", "run_python", '{"code": "half = written(')
    server.script([python("c = 3")], hang(delta(content="So far, so good. "), writing))
    page.on("request", lambda request: request.url.endswith("p.png") and fetched.append(request))
    lab.create("a.ipynb", SETUP.format(url=server.url), "%%agent\nPlot it", "%agent -y Go on", "print('too far')")
    lab.command("notebook:run-all-cells")
    first, second = lab.output(1), lab.output(2)

    expect(first.locator(".squilla-running")).to_have_count(2)
    expect(first).to_contain_text("waits for wait_for and 1 more")
    first.locator("summary", has_text="wait_for").first.press("Space")
    opened = first.locator("details[open] [tabindex]").first
    expect(opened).to_contain_text("watching a")
    opened.evaluate("box => box.scrollTop = 50")
    for said in ("In red.", "No, blue.", "a b dd x"):
        first.get_by_placeholder("Steer…").press_sequentially(said + "\n")
        expect(first).to_contain_text(f"To be sent after this step: {said}")
    button(first, "Cancel wait_for b").click()
    page.mouse.move(0, 0)
    expect(first.locator(".squilla-cancelled")).to_have_count(1)
    (lab.folder / "a").touch()

    expect(first.locator(".squilla-state")).to_contain_text(WAITS)
    assert WAITS in page.title() and is_accessible(lab)
    assert opened.evaluate("box => box.scrollTop") == 50  # it has stayed open and in place through every change
    button(first, "Run").dblclick()
    expect(first.locator(".squilla-question")).to_contain_text("b = 2")
    first.get_by_placeholder("Reason, if you deny").press_sequentially("Not b, thanks")
    page.keyboard.press("Alt+Shift+A")
    expect(button(first, "Deny")).to_be_enabled()
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    reads_right(first)
    first.locator(".squilla-prose p").first.evaluate(
        "p => getSelection().setBaseAndExtent(p.firstChild, 0, p.firstChild, 4)"
    )
    expect(first).to_contain_text(" more" * (first.inner_text().count("more") + 10))
    assert page.evaluate("String(getSelection())") == "From" and WAITS not in page.title()
    seen_live.set()
    assert server.said("user", 1)[-1].split("\n\n")[-1] == "a b dd x" and "No, blue." in str(server.said("user", 1))
    assert "Not b, thanks" in server.said("tool", 1)[-1]

    expect(second.locator(".squilla-draft")).to_contain_text("half = written(")
    second.get_by_placeholder("Steer…").fill("half typed")
    button(second, "Stop").click()
    expect(second.locator(".squilla-cut-off")).to_contain_text("So far, so good.")
    expect(button(lab.cell(2), "Undo")).to_be_visible()
    assert is_accessible(lab)

    notebook = lab.save("a.ipynb")
    assert not notebook.cells[3].outputs
    assert not any(gone in nbformat.writes(notebook) for gone in ("widget-view", "<button", "half typed"))
    notebook.metadata["edited_elsewhere"] = True  # which voids its signature
    nbformat.write(notebook, lab.folder / "untrusted.ipynb")
    lab.run(3, "%agent Next")
    assert "half typed" not in str(server.requests[-1])
    lab.open("untrusted.ipynb")
    reads_right(first)
    expect(first.locator("img")).to_have_count(1)
    expect(second.locator(".squilla-cut-off")).to_be_visible()
    assert lab.sources()[1].endswith(plot)
    first.locator("summary", has_text="b = 2").click()
    expect(first.locator("pre", has_text="Not b, thanks")).to_be_visible()


def test_a_turn_and_its_question_outlast_a_save_a_lost_connection_a_cleared_output_and_reloads(lab, server):
    server.script([("wait_for", {"name": "a"}), python("x = 1")], [("wait_for", {"name": "b"})], "All there.")
    lab.create("a.ipynb", SETUP.format(url=server.url), "")
    lab.run(0), lab.type(1, "%agent Go"), lab.start(1)
    own = lab.cell(1)
    expect(own).to_contain_text("watching a")
    (so_far,) = lab.save("a.ipynb").cells[1].outputs
    assert "wait_for" in so_far.data["text/html"] and "<button" not in so_far.data["text/html"]

    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel._ws.close(4000)")
    (lab.folder / "a").touch()
    expect(button(own, "Run")).to_be_visible()
    lab.select(1), lab.command("notebook:clear-cell-output")
    expect(lab.output(1).locator(".squilla-live")).to_have_count(0)
    expect(button(own, "Run")).to_be_visible()
    stop, cell = button(own, "Stop").bounding_box(), own.bounding_box()
    assert stop["x"] + stop["width"] <= cell["x"] + cell["width"]
    lab.reload()
    expect(own).to_contain_text("Approve run_python?")
    expect(lab.page.locator(".squilla-timeline")).to_have_count(1)
    button(own, "Run").click()
    expect(own).to_contain_text("watching b")
    lab.page.goto("about:blank")
    (lab.folder / "b").touch()
    wait_until(lambda: len(server.requests) == 3)
    lab.open("a.ipynb")
    expect(lab.output(1).locator(".squilla-answer")).to_have_text("All there.")
    (saved,) = lab.save("a.ipynb").cells[1].outputs
    assert saved.metadata.squilla_record.squilla_record == VERSION

    button(own, "Keep as cells").click()
    expect(lab.cell(2)).to_contain_text("x = 1")
    server.script([python("y = 2")], "Afresh.")
    lab.delete(2)
    button(own, "Ask again").click()
    button(own, "Start over").click()
    expect(button(own, "Run")).to_be_visible()
    lab.start(1)  # which clears the output, and waits behind the question
    expect(lab.output(1).locator(".squilla-live")).to_have_count(0)
    button(own, "Always").click()
    expect(lab.output(1)).to_contain_text("Replayed")
    expect(lab.output(1).locator(".squilla-answer")).to_have_text("Afresh.")
    lab.insert(2, "while not os.path.exists('go'): time.sleep(0.01)")
    lab.start(2), lab.start(1), lab.start(1)  # queued twice, it shows its last run alone
    (lab.folder / "go").touch()
    lab.run(2)
    expect(lab.output(1).locator(".squilla-answer")).to_have_text(["Afresh."])
    expect(own.get_by_text("Created y")).to_be_visible()
    button(own, "Undo").click()
    expect(own.get_by_role("status")).to_contain_text("y")
    expect(lab.run(2, "'x' in globals(), 'y' in globals()")).to_contain_text("(False, False)")


def test_a_map_and_a_background_turn_outlast_a_reload_and_end_with_their_kernel(lab, server):
    scripts = {"Go": [[python("x = 1")], "Behind."], "Stay": [[("wait_for", {"name": "never"})]], "row 1": ["First."]}
    server.otherwise = by_prompt(scripts | {"row 2": [[("wait_for", {"name": "a"})], "Second."]})
    cells = ["%agent --bg Go", "%%agent --each [1,2] -t wait_for -o rows\nrow $`item`", "%squilla wait"]
    lab.create("a.ipynb", SETUP.format(url=server.url), *cells, "%agent --bg Stay")
    lab.run(0), lab.run(1), lab.start(2)
    expect(lab.cell(2)).to_contain_text("Latest results")
    lab.reload()
    expect(lab.cell(2)).to_contain_text("First.")
    expect(lab.cell(1)).to_contain_text("Approve run_python?")
    (lab.folder / "a").touch()
    expect(lab.output(2).locator(".squilla-answer")).to_contain_text("Second.")
    lab.start(3), lab.select(1), lab.command("notebook:hide-cell-outputs"), lab.command("notebook:clear-cell-output")
    button(lab.page, "Run").click()
    expect(lab.output(3)).to_contain_text("ok")
    lab.select(1), lab.command("notebook:show-cell-outputs")
    expect(lab.output(1).locator(".squilla-answer")).to_have_text("Behind.")

    expect(lab.run(4)).to_contain_text("watching never")
    lab.restart()
    expect(lab.output(4).locator(".squilla-state")).to_have_text("Ended with its kernel")
    expect(lab.page.locator(".squilla-bar-of-buttons")).to_have_count(0)
    assert all("squilla_record" in cell.outputs[0].metadata for cell in lab.save("a.ipynb").cells[1:3])


def test_prose_stands_in_order_scratch_output_folds_and_each_lane_keeps_its_answer(lab, server):
    def explains(exchange):
        calls = [fragment(0, "id0", "run_python", '{"code": "display(HTML(\'scratch table\'))"}')]
        exchange.stream([delta(content="First I look."), *calls, delta("tool_calls"), "[DONE]"])

    spawns = [("sessions_spawn", {"task": f"Task {n}"}) for n in range(4)]
    scripts = {f"Task {n}": [[("list_dir", {})] * 3, f"{'word ' * 800}end {n}"] for n in range(3)}
    scripts["Task 3"] = [[("wait_for", {"name": "a"})], "Late."]
    scripts["Go"] = [explains, [*spawns, ("sessions_wait", {})], [python("display(HTML('final table'))")], "Done."]
    server.otherwise = by_prompt(scripts)
    lab.create("a.ipynb", SETUP.format(url=server.url) + "\nfrom IPython.display import HTML", "%agent -y Go")
    lab.command("notebook:run-all-cells")
    own = lab.output(1)
    for n in range(3):
        expect(own.locator(".squilla-lane", has_text=f"Task {n}")).to_contain_text(f"{'word ' * 800}end {n}")
    own.locator(".squilla-lane > summary").first.click()
    expect(own.get_by_text("end 0")).to_be_hidden()
    (lab.folder / "a").touch()
    expect(own.locator(".squilla-answer")).to_have_text("Done.")
    expect(own.locator(".squilla-prose")).to_have_text("First I look.")
    scratch, final = (own.get_by_text(f"{word} table", exact=True).last for word in ("scratch", "final"))
    expect(final).to_be_visible(), expect(scratch).to_be_hidden()
    own.get_by_role("button", name="1 earlier output").click()
    expect(scratch).to_be_visible()
    assert f"{'word ' * 800}end 2" in lab.save("a.ipynb").cells[1].outputs[0].data["text/html"]


def test_the_first_run_offers_a_model_and_stop_ends_a_typed_question(lab, server):
    server.script("Hello.", [python("x = 1")])
    lab.create("a.ipynb", "%load_ext squilla_nb", "%agent Hi", "if True:\n    %agent Set x", "print('next')")
    lab.run(0), lab.start(1)
    own = lab.output(1)
    expect(own).to_contain_text("Which model should answer?")
    assert is_accessible(lab)
    button(own, "Stop").click()
    expect(own).to_contain_text("Interrupted.")
    lab.start(1)
    button(own, "Another provider…").click()
    expect(button(own, "Use it")).to_be_enabled()
    own.get_by_placeholder("PROVIDER:NAME").press_sequentially(f"openai-chat:m --base-url {server.url}\n")
    button(own, "Only in this kernel").click()
    expect(own.locator(".squilla-answer")).to_have_text("Hello.")

    lab.start(2)
    expect(lab.output(2).locator(".jp-Stdin-input")).to_be_visible()
    expect(lab.output(2)).to_contain_text(WAITS)
    button(lab.output(2), "Stop").click()
    expect(lab.output(2)).to_contain_text("Interrupted.")
    expect(lab.run(3)).to_have_text("next")
    lab.start(2)  # a reload loses the kernel's input box, so the view offers one
    server.script([python("x = 2")], "Typed.")
    expect(lab.output(2).locator(".jp-Stdin-input")).to_be_visible()
    lab.reload()
    lab.cell(2).locator(".squilla-lost input").press_sequentially("y\n")
    expect(lab.output(2).locator(".squilla-answer")).to_have_text("Typed.")


def test_without_anywidget_the_output_updates_in_place_and_answers_are_typed(served, folder, tmp_path, server):
    server.script([("wait_for", {"name": "a"}), python("x = 1")], "Typed.")
    with served.beside(folder, tmp_path, link=False, anywidget=False) as lab:
        lab.create("a.ipynb", SETUP.format(url=server.url), "%agent Go")
        lab.command("notebook:run-all-cells")
        expect(lab.output(1)).to_contain_text("watching a")
        (folder / "a").touch()
        lab.output(1).locator(".jp-Stdin-input").press_sequentially("y\n")
        expect(lab.output(1).locator(".squilla-answer")).to_have_text("Typed.")


def test_a_user_runs_a_cell_while_a_background_timeline_moves_and_approves_it_there(lab, server):
    plot = "import matplotlib.pyplot as plt\nplt.plot([x, 3, 2]);"
    scripts = {"Go": [[("sessions_spawn", {"task": "Look"}), ("sessions_wait", {})], [("run_python", {"code": plot})]]}
    server.otherwise = by_prompt(scripts | {"Look": [[("wait_for", {"name": "a"})]]}, "Drawn.")
    busy = "x = 1\nwhile not os.path.exists('b'):\n    time.sleep(0.02)\nprint('mine')"
    lab.create("a.ipynb", SETUP.format(url=server.url), "%%agent --bg -o h\nGo", busy)
    lab.command("notebook:run-all-cells")
    own, other = lab.output(1), lab.output(2)
    expect(own).to_contain_text("watching a")
    heading = own.locator(".squilla-state").locator("..")
    expect(heading).not_to_have_text(heading.inner_text())  # its clock moves while the other cell holds the kernel
    (lab.folder / "a").touch()
    expect(own).to_contain_text("Approve run_python?")
    (lab.folder / "b").touch()
    expect(other).to_have_text("mine")
    own.get_by_role("button", name="Run", exact=True).click()
    expect(own.locator(".squilla-answer")).to_have_text("Drawn.")
    expect(own.locator("img")).to_have_count(1)
    (saved,) = lab.save("a.ipynb").cells[1].outputs
    assert "↳" in saved.data["text/html"] and saved.metadata["squilla_record"]["squilla_record"] == VERSION


def test_a_notebook_recorded_in_jupyterlab_replays_alone_elsewhere_or_says_what_changed(lab, tmp_path, server):
    (lab.folder / "data.csv").write_text("site,depth\nOslo,12\nLima,40\n")
    plot = "df.plot.bar(x='site', figsize=(3, 2));"
    server.script([("run_python", {"code": "deepest = int(df.depth.max()); deepest"}), ("list_dir", {})], "40")
    server.script([("run_python", {"code": plot}), ("exec_command", {"command": "date +%N"})], "Lima is **deepest**.")
    cells = [f"%load_ext squilla_nb\n%squilla model openai-chat:m --base-url {server.url}"]
    cells += [
        "import pandas as pd\ndf = pd.read_csv('data.csv')",
        "%%agent -y --type int -o depth\nHow deep does df go?",
    ]
    lab.create("a.ipynb", *cells, "%%agent -o said\nPlot it", "print(depth, deepest, said)")
    lab.command("notebook:run-all-cells")
    for name in ("run_python", "exec_command"):
        expect(lab.output(3)).to_contain_text(f"Approve {name}?")
        lab.output(3).get_by_role("button", name="Run", exact=True).click()
    expect(lab.output(4)).to_contain_text("40 40 Lima")
    saved = lab.save("a.ipynb")

    (lab.folder / "data.csv").write_text("site,depth\nOslo,12\nLima,41\n")
    lab.command("notebook:run-all-cells")
    for index in (2, 3):
        button(lab.output(index), "Keep the old value").click()
    expect(lab.output(4)).to_contain_text("40 41 Lima")
    expect(lab.output(2).locator(".squilla-stale")).to_contain_text("`df`: column `depth` differs")
    expect(lab.output(3)).to_contain_text("Replayed")
    assert len(server.requests) == 4

    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    nbformat.write(saved, elsewhere / "renamed.ipynb")
    env = os.environ | {"SQUILLA_REPLAY": "strict", "SQUILLA_APPROVE": "all"}
    for depth, says in [(40, ["5 passed"]), (41, ["failed", 'was "40", now "41"', "`df`: column `depth` differs"])]:
        (elsewhere / "data.csv").write_text(f"site,depth\nOslo,12\nLima,{depth}\n")
        argv = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env"]
        report = subprocess.run(argv, cwd=elsewhere, env=env, capture_output=True, text=True).stdout
        assert all(words in report for words in says), report
