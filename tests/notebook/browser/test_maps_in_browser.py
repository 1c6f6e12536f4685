"""A map's live view and its saved answers, in real JupyterLab, on a scripted model."""

import csv
import threading

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from support.kernel import needs_clicks
from support.maps import answering
from support.server import hang, status

pytestmark = [needs_clicks, pytest.mark.timeout(300)]

SETUP = """\
%load_ext squilla_nb
%squilla model openai-chat:m --base-url {url}
%config Squilla.prices = {{"m": (1e5, 0)}}
%config Squilla.max_retries = 1
import pandas as pd
rows = pd.Series(range(10, 30), index=[f"row{{n}}" for n in range(10, 30)])"""
MAP = "%%agent --each rows --out labels -j 1 {}\n$`item`"


def test_a_user_agrees_to_the_cost_watches_a_pause_and_opens_every_answer(lab, server):
    is_up, may_end = threading.Event(), threading.Event()

    def answer(n):
        if n == "29" and not may_end.is_set():
            return hang()
        return f"label {n}" if int(n) < 20 or is_up.is_set() else status(503)

    answering(server, answer)
    lab.create("a.ipynb", SETUP.format(url=server.url), MAP.format("--sample 4"))
    lab.run(0)
    output = lab.run(1)
    lab.type(1, MAP.format(""))
    lab.start(1)
    expect(output).to_contain_text("This map will cost about $16.00")
    output.get_by_role("button", name="Go on").click()

    expect(output).to_contain_text("The map paused")
    expect(output.locator(".squilla-state")).to_contain_text("Paused")
    expect(output).to_contain_text("about $20.00 in all")
    expect(output).to_contain_text("item row19: label 19")
    expect(output).not_to_contain_text(" left")
    is_up.set()
    expect(output.locator(".squilla-state")).to_contain_text("Running")
    expect(output).to_contain_text(" left")

    assert server.hanging.wait(60)
    output.get_by_role("button", name="Stop").click()
    expect(output).to_contain_text("Interrupted")
    may_end.set()
    lab.run(1)
    output.get_by_text("All 20 saved results").click()
    expect(output.get_by_text("row29: label 29")).to_be_visible()


LABELS = """\
%load_ext squilla_nb
from typing import Literal
from squilla_nb import Agent
from squilla_nb.testing import ScriptedModel
rows = [f"Note {n} <img src=x onerror='window.ran = 1'>" for n in range(40)]
model = ScriptedModel(lambda _: "sea")
labels = Agent(model).map_sync("Where? $`item`", rows, output_type=Literal["land", "sea", "sky"])
free = Agent(model).map_sync("Where? $`item`", rows)"""


def test_a_user_labels_a_sample_from_the_keyboard_resumes_and_sees_the_disagreements(lab):
    lab.create("a.ipynb", LABELS, "labels.review('checked.csv', n=4)", "after = 1")
    lab.run_all()
    keys, view, sheet = lab.page.keyboard, lab.output(1).locator(".squilla-review"), lab.folder / "checked.csv"
    expect(view).to_contain_text("1 of 4")
    expect(view.locator("[aria-pressed=true]")).to_have_count(0)
    view.locator(".text").click()
    for key in ("3", "ArrowLeft", "1", "2", "d", "d"):
        keys.press(key)
    expect(view).to_contain_text("2 labelled · saved in checked.csv")
    assert [line["label"] for line in csv.DictReader(sheet.read_text("utf-8").splitlines())] == ["land", "sea", "", ""]
    assert len(lab.sources()) == 3 and lab.page.evaluate("window.ran") is None
    found = Axe().run(lab.page, context=".squilla-review").response["violations"]
    assert not [fault for fault in found if fault["impact"] in ("serious", "critical")]

    lab.run(1)
    expect(view).to_contain_text("3 of 4")
    view.locator(".text").click()
    sheet.rename(moved := sheet.with_name("moved.csv"))
    keys.press("3")
    expect(view.get_by_role("alert")).to_contain_text("was not saved")
    expect(view).to_contain_text("3 of 4")
    moved.rename(sheet)
    keys.type("22")
    expect(view).to_contain_text("differs from you on 1 of 4")
    expect(view.locator("td").nth(2)).to_have_text("land")
    assert "Note " not in str(lab.save("a.ipynb").cells[1].outputs)

    view = lab.run(2, "free.review('free.csv', n=1)").locator(".squilla-review")
    view.locator(".text").click()
    keys.type("Open sea\n")
    expect(view.locator("td").nth(2)).to_have_text("Open sea")

    view = lab.run(1, "labels.review('checked.csv', n=5)").locator(".squilla-review")
    expect(view).to_contain_text("5 of 5")
    lab.restart()
    view.locator(".text").click()
    keys.press("1")
    expect(view.get_by_role("alert")).to_contain_text("was not saved. The kernel has restarted")
    expect(view).to_contain_text("4 labelled")
