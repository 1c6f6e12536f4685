"""The live view in real JupyterLab: its frames and traffic in a busy turn, and how soon Stop answers."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

from tests.support.lab import jupyterlab
from tests.support.server import ModelServer, delta

from .report import table, verdict

CALLS, DELTAS, ROUNDS, STOPS = 1_000, 20_000, 10, 9
SETUP = """%load_ext squilla_nb
%squilla model openai-chat:m --base-url {url}
import asyncio
from squilla_nb import tool

@tool(concurrency="safe")
async def look(n: int):
    await asyncio.sleep(0.05)
    return n

def dump():
    print("x" * 10_000_000)
    return "y" * 10_000_000
%squilla tools add look dump"""
WATCH = """() => {
    window.seen = {frames: [], bytes: 0};
    const mine = window.seen;
    let last = performance.now();
    requestAnimationFrame(function frame(now) {
        if (document.querySelector(".squilla-live")) mine.frames.push(now - last);
        last = now;
        if (window.seen === mine) requestAnimationFrame(frame);
    });
    jupyterapp.shell.currentWidget.sessionContext.session.kernel.iopubMessage.connect((_, {header, content}) => {
        if (header.msg_type == "comm_msg" && window.seen === mine) mine.bytes += JSON.stringify(content).length;
    });
}"""
TIME_STOP = """cell => new Promise(resolve => {
    const began = performance.now();
    new MutationObserver(() => {
        const state = cell.querySelector(".squilla-state")?.textContent ?? "";
        if (state.includes("Interrupted")) resolve(performance.now() - began);
    }).observe(cell, {subtree: true, childList: true, characterData: true});
    cell.querySelector(".squilla-stop").click();
})"""


def streamed(count):
    """Return a reply of so many deltas, at about 2,000 a second."""

    def reply(exchange):
        exchange.stream([], end=False)
        for n in range(count):
            exchange.send_chunk(delta(content="end.\n\n" if n % 60 == 59 else "word "))
            time.sleep(0.01) if n % 20 == 0 else None
        exchange.send_chunk(delta("stop"))
        exchange.send_chunk("[DONE]")
        exchange.wfile.write(b"0\r\n\r\n")

    return reply


def busy_turn(server, share):
    each = int(CALLS * share) // ROUNDS
    server.replies.clear()
    server.script(*([("look", {"n": n * each + i}) for i in range(each)] for n in range(ROUNDS)))
    server.script(streamed(int(DELTAS * share)))


def watched(lab, prompt):
    """Run a turn. Return the 95th percentile and the longest of its frames in ms, and the kB that the page got."""
    lab.page.evaluate(WATCH)
    expect(lab.run(1, f"%agent -y {prompt}").locator(".squilla-state")).to_contain_text("Done")
    seen = json.loads(lab.page.evaluate("JSON.stringify(seen)"))
    return statistics.quantiles(seen["frames"], n=20)[-1], float(max(seen["frames"])), seen["bytes"] / 1000


def time_to_stop(lab, server, number):
    """Click Stop in a busy turn, a little later each time. Return the ms until the page shows that it has ended."""
    busy_turn(server, 1)
    lab.type(1, f"%agent -y stop {number}"), lab.start(1)
    expect(lab.cell(1).locator(".squilla-stop")).to_be_visible()
    lab.page.wait_for_timeout(500 + 1200 * number)
    return lab.cell(1).evaluate(TIME_STOP), lab.until_open()


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory() as home,
        ModelServer() as server,
        jupyterlab(Path(folder), Path(home), windowing="full") as lab,
    ):
        lab.create("a.ipynb", SETUP.format(url=server.url), "%agent warm up")
        lab.run_all()
        busy_turn(server, 0.25)
        quarter = watched(lab, "a quarter")
        busy_turn(server, 1)
        whole = watched(lab, "all")
        server.script([("dump", {})], streamed(2_000))
        large = watched(lab, "a large result")
        stops = [time_to_stop(lab, server, number)[0] for number in range(STOPS)]
    ratio = whole[2] / quarter[2]
    rows = [
        ["250 calls, 5,000 deltas", *quarter, ""],
        ["1,000 calls, 20,000 deltas", *whole, verdict("20 ms", whole[0] < 20)],
        ["A result of 10 MB", *large, ""],
    ]
    table(["Turn", "95% of frames, ms", "Longest frame, ms", "Sent to the page, kB", "Target"], rows)
    rows = [
        ["Traffic, for 4 times the events", ratio, verdict("under 6 times (a square gives 16)", ratio < 6)],
        ["From Stop to Interrupted, median ms", float(statistics.median(stops)), ""],
        ["The same, worst ms", float(max(stops)), verdict("200 ms", max(stops) <= 200)],
    ]
    table(["Measure", "Result", "Target"], rows)


if __name__ == "__main__":
    main()
