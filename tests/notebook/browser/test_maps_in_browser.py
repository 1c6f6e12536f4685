"""A map's live view and its saved answers, in real JupyterLab, on a scripted model."""

import threading

import pytest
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
