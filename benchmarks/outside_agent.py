"""What a scripted outside agent costs: a call through the bridge, overlap, an interrupt and the import."""

import asyncio
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from squilla_nb import Agent, AgentConfig, tool
from squilla_nb.testing import ScriptedModel, call
from tests.support.acp_agent import ScriptedAgent

from .interrupt_latency import milliseconds
from .report import table, verdict
from .workloads import CALLS, kernel_and_server

CALL_COUNT, RUNS, NAP = 300, 15, 0.2
CONFIG = AgentConfig(max_iterations=2 * CALL_COUNT)
IMPORT = """
import sys
from squilla_nb import Agent
import squilla_nb.notebook.magics.extension
Agent("openai-chat:m", base_url="http://127.0.0.1:1")
print(sum(name.partition(".")[0] in ("acp", "mcp", "uvicorn") or ".acp" in name for name in sys.modules))
"""


@tool(concurrency="safe")
def echo(number: int) -> str:
    return f"number {number}"


@tool(concurrency="safe")
async def nap() -> None:
    await asyncio.sleep(NAP)


def per_call(agent):
    """Return the median milliseconds from one call's start to the next one's, and our mean CPU for each call."""
    agent.run_sync("Start.")
    cpu = time.process_time()
    starts = [item.started for item in agent.run_sync("Go.").calls]
    assert len(starts) == CALL_COUNT
    gap = statistics.median(after - before for before, after in itertools.pairwise(starts))
    return 1000 * gap, 1000 * (time.process_time() - cpu) / CALL_COUNT


def calls(outside):
    script = ["Ready.", *([call("echo", number=number)] for number in range(CALL_COUNT)), "Done."]
    direct, direct_cpu = per_call(Agent(ScriptedModel(script), tools=[echo], config=CONFIG))
    outside.script(["Ready."], [*(["quiet_call", "echo", {"number": number}] for number in range(CALL_COUNT)), "Done."])
    bridged, bridged_cpu = per_call(agent := Agent(outside.spec, tools=[echo, nap], config=CONFIG))
    yield ["A call, ms", direct, bridged, bridged / direct, verdict("Under 10 ms more", bridged - direct < 10)]
    yield ["Our CPU for it, ms", direct_cpu, bridged_cpu, bridged_cpu / direct_cpu, ""]

    spans = []
    for _ in range(RUNS):
        outside.script([["together", *[["call", "nap", {}]] * 2], "Done."])
        both = agent.run_sync("Go.").calls
        spans.append(1000 * (max(item.ended for item in both) - min(item.started for item in both)))
    span, one = statistics.median(spans), 1000 * NAP
    yield ["Two safe calls of 200 ms, ms", one, span, span / one, verdict("They overlap", max(spans) < 2 * one)]


def interrupts(outside):
    def ours(name):
        return ["call", *CALLS[name]]

    with kernel_and_server() as (kernel, _):
        kernel.run(f"%squilla model '{outside.spec}'")
        bare = statistics.median(milliseconds(kernel, "mark('bare'); time.sleep(600)", ["bare"]) for _ in range(RUNS))
        began = ["mark", str(kernel.folder / "began")]
        cases = {
            "kernel code": ([ours("code"), ["wait"]], "code"),
            "its own command": ([["own", {"kind": "execute"}, "", True, [["spawn"], began, ["wait"]]]], "began"),
            "an agent that ignores it": ([began, ["until", "never"]], "began"),
        }
        for label, (steps, mark) in cases.items():
            times = []
            for _ in range(RUNS):
                outside.script(steps)
                times.append(milliseconds(kernel, "%agent go", [mark]))
            median = statistics.median(times)
            target = verdict(f"500 ms; the longest was {max(times):.0f}", max(times) <= 500)
            yield [f"An interrupt of {label}, ms", bare, median, median / bare, target]


def main():
    with tempfile.TemporaryDirectory() as folder:
        outside = ScriptedAgent(Path(folder))
        rows = [*calls(outside), *interrupts(outside)]
    imported = int(subprocess.run([sys.executable, "-c", IMPORT], capture_output=True, check=True).stdout)
    rows.append(["Its modules, imported for another model", "", imported, "", verdict("None", imported == 0)])
    table(["Case", "Baseline", "With an outside agent", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
