"""What a user can see and keep when a question comes, and when its turn, its kernel or its page goes."""

import socket
from importlib.resources import files

import pytest
from playwright.sync_api import expect
from support.kernel import needs_clicks
from support.live_page import SETUP, WAITS, button, is_accessible, python
from support.server import by_prompt, chunks_of, delta, events, status

from squilla_nb.notebook.setup.saved_model import saved_file

pytestmark = [needs_clicks, pytest.mark.timeout(300)]

LOSES_STEERS = """() => {
    const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session, send = kernel.sendShellMessage;
    kernel.sendShellMessage = (...args) => args[0].content.data?.content?.kind == "steer" || send.apply(kernel, args);
}"""
OVERPRINTS = """axis => {
    const inSight = box => box.top < axis.getBoundingClientRect().bottom - 2;
    const labels = [...axis.querySelectorAll("span")].filter(span => span.textContent && !span.children.length);
    const boxes = labels.map(label => label.getBoundingClientRect()).filter(inSight);
    return boxes.length < 2 || boxes.slice(1).some((box, index) => box.left < boxes[index].right);
}"""


def wait_for(name):
    return "wait_for", {"name": name}


def test_a_question_is_seen_from_anywhere_is_answered_after_its_code_and_gives_the_keyboard_back(lab, server):
    page, dock, own = lab.page, lab.page.locator(".squilla-dock"), lab.output(1)
    page.set_viewport_size({"width": 1280, "height": 800})
    write = "write_file", {"path": "long.txt", "content": "".join(f"line {n}\n" for n in range(200))}
    long_reply = events(delta(content="A thought.\n\n" * 100), *chunks_of([python("x = 1")]))
    server.script([write], long_reply, [wait_for("a")], "Done.", [wait_for("b"), python("y = 2")], "Behind.")
    far = "print('far\\n' * 90)"
    lab.create("a.ipynb", SETUP.format(url=server.url), "%agent Go", "print('next')", "%agent --bg More", far, "")
    lab.run(0), lab.select(1), lab.command("notebook:run-cell-and-select-next")

    expect(own).to_contain_text("Approve write_file?")
    page.keyboard.press("Alt+Shift+A")
    expect(own.get_by_text("Approve write_file?").last).to_be_in_viewport()
    expect(button(own, "Run")).not_to_be_in_viewport()
    button(own, "Run").scroll_into_view_if_needed()
    expect(own.locator(".squilla-question").get_by_text("line 199")).to_be_in_viewport()
    button(own, "Run").click()
    expect(own).to_contain_text("Approve run_python?")
    button(own, "Stop").scroll_into_view_if_needed()
    expect(button(dock, "Deny")).to_be_in_viewport()
    assert is_accessible(lab)
    button(dock, "Go to its cell").click()
    expect(dock).to_be_empty()
    own.get_by_placeholder("Reason, if you deny").click()
    page.keyboard.type("Not x\n")
    expect(own).to_contain_text("watching a")
    assert "Not x" in server.said("tool")[-1]
    page.keyboard.press("Shift+Enter")

    own.locator("summary", has_text="wait_for").click()
    output = own.locator("details[open] [tabindex]", has_text="watching a").last
    output.evaluate("box => box.scrollTop = 70")
    own.get_by_placeholder("Steer…").press_sequentially("Make it")
    (lab.folder / "a").touch()
    expect(own.locator(".squilla-answer")).to_have_text("Done.")
    expect(lab.output(2)).to_have_text("next")
    expect(output).to_have_js_property("scrollTop", 70)
    page.keyboard.type(" dd blue\n")
    expect(lab.cell(2)).to_contain_text("Make it dd blue")
    assert lab.sources()[2] == "%%agent\nMake it dd blue"

    lab.run(4), lab.run(5), lab.cell(6).click()
    (lab.folder / "b").touch()
    expect(dock.locator(".squilla-question")).to_be_in_viewport(ratio=1)
    expect(dock).to_contain_text("y = 2")
    expect(dock).to_contain_text("%agent --bg More")
    lab.select(4), lab.command("notebook:hide-cell-outputs")
    button(dock, "Go to its cell").click()
    expect(button(lab.output(4), "Run")).to_be_in_viewport()
    expect(dock).to_be_empty()
    lab.cell(6).click()
    button(dock, "Run").click()
    expect(lab.output(4).locator(".squilla-answer")).to_have_text("Behind.")
    expect(dock).to_be_empty()
    page.keyboard.type("z = 3")
    assert lab.sources()[6] == "z = 3"


def test_a_question_goes_with_its_kernel_outlasts_its_tab_and_an_error_outlasts_a_reload(lab, server):
    page, dock = lab.page, lab.page.locator(".squilla-dock")
    scripts = {"Ask": [[python("x = 1")], "Approved."], "Wait": [[wait_for("a")]], "Fail": [status(401)]}
    server.otherwise = by_prompt(scripts, "Fixed.")
    lab.create("a.ipynb", SETUP.format(url=server.url), "%agent Ask", "1 / 0")
    lab.run(0), lab.start(1)
    expect(button(lab.output(1), "Run")).to_be_visible()
    lab.command("notebook:hide-cell-outputs")
    expect(button(dock, "Stop")).to_be_visible()
    lab.restart()
    expect(dock).to_be_empty()
    assert WAITS not in page.title() and not page.locator(".squilla-question").count()
    lab.select(1), lab.command("notebook:show-cell-outputs")

    lab.run(2), button(lab.cell(2), "Ask the agent").click()
    expect(lab.run(3).locator(".squilla-answer")).to_have_text("Fixed.")

    lab.run(0), lab.save("a.ipynb"), lab.start(1)
    expect(button(lab.output(1), "Run")).to_be_visible()
    path = page.evaluate("jupyterapp.shell.currentWidget.context.path")
    page.evaluate("jupyterapp.shell.currentWidget.dispose()")
    page.wait_for_function(f"!document.title.includes('{WAITS}')")
    lab.command("docmanager:open", path=path)
    expect(button(lab.cell(1), "Run")).to_be_enabled()
    expect(page.locator(".squilla-question")).to_have_count(1)
    page.keyboard.press("Alt+Shift+A"), page.keyboard.press("Tab"), page.keyboard.press("Enter")
    expect(lab.output(1).locator(".squilla-answer")).to_have_text("Approved.")

    lab.type(2, "%agent Wait"), lab.type(3, "%agent Fail"), lab.save("a.ipynb")
    lab.start(2), lab.start(3)
    expect(lab.cell(2)).to_contain_text("watching a")
    lab.reload()
    page.evaluate(LOSES_STEERS)
    lab.cell(2).get_by_placeholder("Steer…").press_sequentially("Too late\n")
    (lab.folder / "a").touch()
    expect(lab.output(3).locator("[data-mime-type*=stderr], [data-mime-type*=error]")).to_contain_text("401")
    failed, error = lab.save("a.ipynb").cells[3].outputs
    assert failed.data["text/plain"].startswith("Failed") and "key" in "".join(error.traceback)
    expect(lab.cell(2).locator(".squilla-unsent input")).to_have_value("Too late")


def test_a_narrow_window_reads_well_and_a_dead_address_becomes_no_default(lab, server):
    lab.page.set_viewport_size({"width": 520, "height": 900})
    table = "| Site | Depth |\n|---|--:|\n| Oslo | 12 |"
    asks = "ask_user", {"question": "Use **which** column?\n\n- <i>one</i>", "options": ["`depth`", "None"]}
    waits = python("import os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.05)")
    spawns = [waits, ("sessions_spawn", {"task": "Look"}), ("sessions_wait", {})]
    scripts = {"Go": [spawns, [asks], [python("name = input('Name? ')")], table], "Look": ["A line.\n\n" * 40]}
    server.otherwise = by_prompt(scripts)
    lab.create("a.ipynb", "%load_ext squilla_nb\n%config Squilla.max_retries = 0", "%agent -y Go")
    own = lab.output(1)
    lab.run(0)

    def choose(url, keep):
        lab.start(1)
        button(own, "Another provider…").click()
        expect(button(own, "Use it")).to_be_enabled()
        own.get_by_placeholder("PROVIDER:NAME").fill(f"openai-chat:m --base-url {url}")
        button(own, "Use it").click(), button(own, keep).click()

    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        choose(f"http://127.0.0.1:{unheard.getsockname()[1]}/v1", "Save it")
        expect(own).to_contain_text("is not kept")
    assert not saved_file().exists()
    choose(server.url, "Only in this kernel")

    expect(own.locator(".squilla-row", has_text="sessions_spawn")).to_be_visible()  # a closed row, then an open lane
    (lab.folder / "go").touch()
    expect(own.locator(".squilla-question strong")).to_have_text("which")
    expect(own.locator(".squilla-question li")).to_have_text("<i>one</i>")
    assert own.locator(".squilla-lane [tabindex]").last.bounding_box()["height"] > 400
    assert not own.locator(".squilla-timeline div[aria-hidden]").evaluate(OVERPRINTS)
    assert own.locator(".squilla-live").evaluate("view => view.scrollWidth <= view.clientWidth")
    button(own, "depth").click()
    expect(own.locator(".squilla-question")).to_contain_text("The code waits for your input. Name?")
    expect(own.locator(".squilla-state")).to_contain_text(WAITS)
    own.locator(".jp-Stdin-input").press_sequentially("Ann\n")
    expect(own.locator(".squilla-answer td").first).to_have_css("text-align", "left")
    expect(own.locator(".squilla-answer td").last).to_have_css("text-align", "right")
    expect(own.locator("strong")).to_have_text("which")


def test_a_page_styled_as_vscodes_keeps_its_dark_theme_and_offers_no_shortcut(lab):
    css = (files("squilla_nb.notebook") / "frontend/static/live.css").read_text(encoding="utf-8")
    lab.page.set_content(
        f"""<style>{css} .cell-output-ipywidget-background {{ background: white !important }}</style>
        <body style="--vscode-editor-foreground: rgb(204, 204, 204); --jp-content-font-color1: black">
        <div class="cell-output-ipywidget-background"><div class="squilla-live"><span class="squilla-hint">A</span>"""
    )
    expect(lab.page.locator(".cell-output-ipywidget-background")).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    expect(lab.page.locator(".squilla-live")).to_have_css("color", "rgb(204, 204, 204)")
    expect(lab.page.locator(".squilla-hint")).to_be_hidden()
