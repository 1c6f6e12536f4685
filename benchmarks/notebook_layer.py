"""What loading the extension costs, and what a cell adds to the same turn through the Python API."""

import compileall
import statistics
import tempfile
from pathlib import Path

import squilla_nb
from tests.support.kernel import Kernel

from . import mock
from .report import table, verdict

RUNS = 7
TIMED = "import time; began = time.perf_counter()\n{}\nprint(1000 * (time.perf_counter() - began))"
SETUP = '''\
%load_ext squilla_nb
%config Squilla.max_iterations = 1000
%config Squilla.budget = None
import time
from squilla_nb import Agent, AgentConfig, tool

@tool(concurrency="safe")
async def work(i: int):
    """Do some work."""
    return f"{i:08}" * 256'''
CASES = [  # the scenario, and what its CPU is divided by
    ("A turn with one short reply, ms", "steps-0", 1),
    ("A step, over 200 steps, ms", "steps-200", 200),
    ("A call, of 1,000 in one reply, ms", "batch-1000", 1000),
    ("A streamed delta, of 20,000, µs", "text-20000", 20),
]


def loading(code):
    with tempfile.TemporaryDirectory() as folder, Kernel(Path(folder)) as kernel:
        return float(kernel.run(TIMED.format(code)).printed)


def cpu_of(kernel, code):
    kernel.run("%squilla reset\nbegan = time.process_time()")
    kernel.run(code, stdin=True)
    return kernel.value("1000 * (time.process_time() - began)")


def main():
    compileall.compile_dir(Path(squilla_nb.__file__).parent, quiet=1)  # as pip does for both
    times = [(loading("%load_ext squilla_nb"), loading("import ipywidgets")) for _ in range(RUNS)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    head = ["`%load_ext squilla_nb`, ms", "`import ipywidgets`, ms", "Ratio", "Target"]
    table(head, [[ours, theirs, ours / theirs, verdict("At most 2", ours <= 2 * theirs)]])

    rows = []
    with mock.serving() as url, tempfile.TemporaryDirectory() as folder, Kernel(Path(folder)) as kernel:
        kernel.run(SETUP)
        for label, scenario, share in CASES:
            pairs = []
            for run in range(4):
                model = f"openai-chat:{scenario}@{run}"
                agent = f"Agent('{model}a', base_url='{url}', tools=[work], config=AgentConfig(max_iterations=1000))"
                cell = f"%agent -m {model}b --base-url {url} -t work go"
                pairs.append([cpu_of(kernel, code) / share for code in (f"await {agent}.run('go');", cell)])
            core, whole = map(statistics.median, zip(*pairs[1:], strict=True))
            rows.append([label, core, whole, whole - core])
    table(["CPU of", "`await agent.run` in a cell", "`%%agent`", "The notebook layer"], rows)


if __name__ == "__main__":
    main()
