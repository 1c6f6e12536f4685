"""What the kernel's interrupt leaves behind, for each runtime.

A turn, started with top-level await, runs a quick tool, and then another one beside four slow ones.
"""

import tempfile
import time
from pathlib import Path

from tests.support.kernel import Kernel
from tests.support.server import history_fault

from .. import mock
from ..report import table
from .adapters import ADAPTERS
from .slow_tools import SLOW

SETUP = """\
import sys; sys.path.insert(0, {root!r})
from benchmarks.peers import adapters, slow_tools
agent = adapters.ADAPTERS[{runtime!r}]([slow_tools.quick, *slow_tools.SLOW], {url!r}, {model!r})"""


def observe(kernel, runtime, url):
    names = [tool.__name__ for tool in SLOW]
    model = f"interrupt-{'+'.join(names)}@{kernel.folder.name}"

    def having(suffix):
        return [name for name in names if (kernel.folder / f"{name}.{suffix}").exists()]

    def wait_till(moment):
        kernel.until(lambda: time.monotonic() > moment)

    kernel.run(SETUP.format(root=str(Path(__file__).parents[2]), runtime=runtime, url=url, model=model))
    cell = kernel.start("await agent.turn('go')")
    kernel.until(lambda: having("began"))
    wait_till(time.monotonic() + 1)
    in_flight, sent = len(having("began")), time.monotonic()
    kernel.interrupt()
    kernel.until(lambda: cell.idle or time.monotonic() > sent + 1)
    idle = time.monotonic() - sent
    wait_till(sent + 1)
    running = [name for name in having("began") if name not in having("ended")]
    if not cell.idle:
        kernel.until(lambda: cell.idle)
        idle = time.monotonic() - sent
    kernel.finish(cell)

    before = mock.received(url, model)["count"]
    kernel.attempt("await agent.turn('more')")
    seen = mock.received(url, model)
    kept = [tag for tag in ("earlier", "sibling") if f"FINISHED-{tag}" in str(seen["messages"])]
    for message in seen["messages"]:
        message["content"] = message.get("content") or "." * (message["role"] != "tool")  # only the pairing is judged
    history = "valid" if not history_fault(seen["messages"]) else "has calls without results"
    if seen["count"] == before:
        kept, history = [], "not sent"
    return [runtime, in_flight, idle, ", ".join(running) or "none", f"{len(kept)} of 2", history]


def main():
    rows = []
    with mock.serving() as url:
        for runtime in ADAPTERS:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, Kernel(Path(folder)) as kernel:
                rows.append(observe(kernel, runtime, url))
    head = ["Runtime", "Slow tools in flight", "Idle after, s", "Running 1 s later", "Finished results kept"]
    table([*head, "The next request"], rows)


if __name__ == "__main__":
    main()
