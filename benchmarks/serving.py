"""What serving costs: the start of `squilla mcp`, and a call through it beside the same work as a cell."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.kernel import Kernel
from tests.support.mcp_agent import mcp_agent
from tests.support.page import Page

from .report import table, verdict

CALLS, STARTS = 40, 7
INITIALIZE = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}) + "\n"


def median_ms(action, times):
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        action()
        taken.append(1000 * (time.perf_counter() - began))
    return statistics.median(taken)


def first_answer():
    command = [sys.executable, "-m", "squilla_nb", "mcp"]
    assert "protocolVersion" in subprocess.run(command, input=INITIALIZE, capture_output=True, text=True).stdout


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SQUILLA_RUNTIME_DIR"] = str(Path(folder, "run"))
        with Kernel(Path(folder)) as kernel:
            cells = [*(f"v{n} = {n}" for n in range(20)), "%squilla approve all", "%squilla serve"]
            page = Page(kernel, "%load_ext squilla_nb", cells)
            kernel.show_widgets()
            page.run_all()
            bare = median_ms(lambda: kernel.run("v1 + 1", history=False), CALLS)
            with mcp_agent(kernel) as agent:
                assert agent.run("v1 + 1") == "Result: 2"
                looks = median_ms(lambda: agent.run("v1 + 1"), CALLS)
                lasts = median_ms(lambda: agent.run("v1 += 1"), CALLS)
        start = median_ms(first_answer, STARTS)
    rows = [
        ["`v1 + 1`, sent to the kernel as a cell is", bare, "", ""],
        ["The same, served", looks, looks - bare, verdict("15 ms", looks - bare < 15)],
        ["`v1 += 1`, served and made a cell", lasts, lasts - bare, verdict("15 ms", lasts - bare < 15)],
        ["`squilla mcp` starts, answers and ends", start, "", verdict("1 s", start < 1000)],
    ]
    table(["What", "Median, ms", "Added, ms", "Target"], rows)


if __name__ == "__main__":
    main()
