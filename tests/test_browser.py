"""Real JupyterLab in headless Chromium."""

import threading

import nbformat
import pytest
from playwright.sync_api import expect
from support.lab import CHROMIUM, jupyterlab
from support.server import delta

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="the browser test was skipped: no Chromium on PATH"),
    pytest.mark.timeout(300),
]

SETUP = """\
%load_ext squilla_nb
%squilla model openai-chat:m --base-url {url}
import asyncio, os, time
from squilla_nb import tool

@tool(concurrency="safe")
async def wait_for(name: str):
    print("watching", name)
    while not os.path.exists(name):
        await asyncio.sleep(0.02)
%squilla tools add wait_for"""


def test_a_user_watches_approves_steers_stops_saves_and_reopens(folder, tmp_path, server):
    fetched, seen_live = [], threading.Event()

    def answer(exchange):
        text = f"From $5 to $10, $x^2$ is <class 'int'> <script>window.ran = 1</script> ![p]({server.address}/p.png)"
        exchange.stream([delta(content=text)], end=False)
        seen_live.wait(120)
        exchange.send_chunk("[DONE]")

    def reads_right(output):
        expect(output).to_contain_text("From $5 to $10,")
        expect(output).to_contain_text("is <class 'int'> <script>window.ran = 1</script>")
        expect(output.locator("mjx-container")).to_have_count(1)
        assert not fetched and page.evaluate("window.ran") is None

    plot = "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]);"
    server.script([("wait_for", {"name": "a"}), ("wait_for", {"name": "b"}), ("run_python", {"code": plot})], answer)
    server.script([("run_python", {"code": "time.sleep(600)"})])
    with jupyterlab(folder, tmp_path) as lab:
        page = lab.page
        page.on("request", lambda request: request.url.endswith("p.png") and fetched.append(request))
        lab.create("a.ipynb", SETUP.format(url=server.url), "%%agent\nPlot it", "%agent -y Sleep", "print('too far')")
        lab.command("notebook:run-all-cells")
        first, second = lab.output(1), lab.output(2)

        expect(first.locator(".squilla-running")).to_have_count(2)
        first.locator(".squilla-toggle:visible").first.press("Space")
        opened = first.locator(".squilla-details:visible")
        expect(opened).to_contain_text("watching a")
        first.get_by_placeholder("Steer…").fill("In red.")
        first.get_by_placeholder("Steer…").press("Enter")
        expect(first).to_contain_text("To be sent after this step: In red.")
        first.get_by_role("button", name="✕").last.click()
        expect(first.locator(".squilla-cancelled")).to_have_count(1)
        (folder / "a").touch()

        expect(first).to_contain_text("Approve run_python?")
        expect(opened).to_contain_text("watching a")  # it has stayed open through every redraw
        first.get_by_role("button", name="Run", exact=True).press("Enter")
        reads_right(first)
        seen_live.set()
        expect(second.locator(".squilla-running")).to_have_count(1)
        second.get_by_role("button", name="Stop").click()
        expect(second).to_contain_text("Interrupted.")
        assert server.said("user", 1)[-1] == "In red."

        notebook = lab.save("a.ipynb")
        assert not notebook.cells[3].outputs and "widget-view" not in nbformat.writes(notebook)
        notebook.metadata["edited_elsewhere"] = True  # which voids its signature
        nbformat.write(notebook, folder / "untrusted.ipynb")
        for name in ("a.ipynb", "untrusted.ipynb"):
            lab.open(name)
            reads_right(first)
            expect(first.locator("img")).to_have_count(1)
            expect(second.locator(".squilla-cancelled")).to_be_visible()
            first.locator("summary", has_text="run_python").click()
            expect(first.locator("pre:visible").first).to_contain_text("plt.plot([1, 3, 2])")
