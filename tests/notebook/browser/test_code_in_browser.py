"""A turn's code in its cell, its buttons, and Refresh, in real JupyterLab."""

import re

import pytest
from playwright.sync_api import expect
from support.analysis import CONVERT, LOAD, python
from support.kernel import needs_clicks
from support.server import hang

pytestmark = [needs_clicks, pytest.mark.timeout(300)]


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def test_the_code_is_written_undone_redone_and_refreshed(lab, server):
    setup = f"%load_ext squilla_nb\n%squilla model openai-chat:m --base-url {server.url}"
    long = "".join(f"step_{n} = {n}\n" for n in range(30)) + "print(max(masses))"
    server.script(python(CONVERT), "The mean is 4.5 kg.", python(long), "The most is 5.0 kg.")
    lab.create("a.ipynb", setup, LOAD, "", "%agent -y What's the most?", "masses")
    lab.cell(2).locator(".cm-content").click()
    lab.page.keyboard.insert_text("%%agent -y\nConvert to kg.")
    lab.run_all()
    written = lab.sources()
    assert written[2].endswith(CONVERT) and written[3].startswith("%%agent -y\nWhat's the most?\n# ---- agent code")
    expect(lab.page.locator(".jp-mod-dirty.jp-Cell")).to_have_count(0)
    expect(lab.cell(2).locator(".squilla-prompt")).to_have_text("Convert to kg.")
    expect(lab.cell(3)).to_have_class(re.compile("squilla-long"))
    button(lab.cell(3), "Show all 34 lines").click()
    expect(lab.cell(3)).not_to_have_class(re.compile("squilla-long"))

    lab.cell(2).locator(".squilla-prompt").click()
    lab.page.keyboard.press("Control+z")  # which takes back the user's typing, and not the code
    assert lab.sources()[2] == written[2].removeprefix("%%agent -y\nConvert to kg.")
    lab.page.keyboard.press("Control+Shift+z")
    assert lab.sources() == written

    button(lab.cell(2), "Undo").click()
    expect(lab.cell(3)).to_contain_text("Out of date: masses has changed")
    assert "\n# masses[:]" in lab.sources()[2]
    lab.save("a.ipynb"), lab.reload()
    expect(lab.cell(3)).to_contain_text("Out of date")
    button(lab.cell(2), "Redo").click()
    expect(lab.cell(3)).not_to_contain_text("Out of date")
    assert lab.sources() == written

    lab.run(1, "masses = [4000.0, 7000.0]")
    server.script(hang(), "The mean is 5.5 kg.", "The most is 7.0 kg.")
    button(lab.cell(3), "Refresh").click()
    dialog = lab.page.get_by_role("dialog", name="Refresh")
    expect(dialog.locator("b")).to_have_text(["Cell 3", "Cell 4", "Cell 5"])
    button(dialog, "Run 3 cells").click()
    assert server.hanging.wait(60)
    lab.command("notebook:interrupt-kernel")
    expect(lab.output(2)).to_contain_text("Interrupted")
    expect(lab.output(3)).to_contain_text("The most is 5.0 kg.")  # a cell that it didn't reach keeps its answer
    button(lab.cell(3), "Refresh").click()
    dialog.get_by_role("checkbox").last.uncheck()
    dialog.locator(".squilla-main").click()
    expect(lab.output(3)).to_contain_text("Renewed: 5.0 → 7.0.")
    expect(lab.page.locator(".squilla-outdated")).to_have_count(0)
    expect(lab.output(4)).to_contain_text("[4.0, 5.0]")
    lab.command("squilla:refresh")
    button(dialog, "Run 1 cell").click()
    expect(lab.output(4)).to_contain_text("[4.0, 7.0]")

    lab.delete(1)
    expect(lab.cell(1)).to_contain_text("undone or deleted")
    assert len(server.requests) == 7


def test_a_turn_that_is_kept_above_a_follow_up_keeps_its_buttons_and_marks(lab, server):
    setup = f"%load_ext squilla_nb\n%squilla model openai-chat:m --base-url {server.url}"
    server.script(python(CONVERT), "The mean is 4.5 kg.", "Noted.")
    lab.create("a.ipynb", setup, LOAD, "%%agent -y\nConvert to kg.")
    lab.run_all()
    lab.type(2, lab.sources()[2].replace("-y\nConvert to kg.", "\nAnd now?"))
    lab.start(2)
    button(lab.cell(2), "Keep it").click()
    expect(lab.output(3)).to_contain_text("Noted.")
    expect(lab.output(2).locator(".squilla-answer")).to_have_text(["The mean is 4.5 kg."])

    lab.run(1)
    expect(lab.cell(2)).to_contain_text("Out of date")
    lab.save("a.ipynb"), lab.reload()
    button(lab.cell(2), "Keep as cells").click()
    expect(lab.page.locator(".squilla-prompt")).to_have_text(["And now?"])
    assert CONVERT in lab.sources()
