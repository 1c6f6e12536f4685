"""A map of 1,000 and of 10,000 rows at -j 32, each in a fresh kernel, on a model that takes 250 ms."""

import math
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.kernel import Kernel

from . import mock
from .report import table, verdict

AT_ONCE, LATENCY = 32, 0.25
SETUP = """\
%load_ext squilla_nb
%config Squilla.budget = None
%squilla model openai-chat:slow-{latency:.0f} --base-url {url}
import pandas, pydantic
class Label(pydantic.BaseModel):
    topic: str
    year: int
rows = pandas.DataFrame({{"title": [f"Paper {{n}}" for n in range({count})], "abstract": "Some words. " * 40}})"""
CELL = f"%%agent --each {{}} -j {AT_ONCE} --type Label --out labels\n{{}} $`item`"


def measure(url, count):
    """With the live display and the journal on. A small map comes first, so that imports are not counted."""
    with tempfile.TemporaryDirectory() as folder, Kernel(Path(folder)) as kernel:
        kernel.run(SETUP.format(url=url, count=count, latency=1e3 * LATENCY))
        kernel.run(CELL.format("rows[:64]", "Warm up"), stdin=True)
        process = psutil.Process(kernel.pid)
        cpu, memory, began = sum(process.cpu_times()[:2]), process.memory_info().rss, time.perf_counter()
        kernel.finish(kernel.start(CELL.format("rows", "Label"), stdin=True), timeout=600)
        wall = time.perf_counter() - began
        cpu, memory = sum(process.cpu_times()[:2]) - cpu, process.memory_info().rss - memory
        assert kernel.value("sum(label.year == 2001 for label in labels)") == count
        began = time.perf_counter()
        assert "Replayed" in kernel.run(CELL.format("rows", "Label"), stdin=True).text
        return wall, 1e3 * cpu / count, memory / 1024 / count, time.perf_counter() - began


def main():
    rows = []
    with mock.serving() as url:
        for count in (1_000, 10_000):
            wall, cpu, memory, replay = measure(url, count)
            ratio = wall / (math.ceil(count / AT_ONCE) * LATENCY)
            level = not rows or (cpu <= 1.25 * rows[0][3] and memory <= 1.25 * rows[0][4])
            target = "1.25 times the ideal" + ("; no more for each item" if rows else "")
            rows.append([f"{count:,}", wall, ratio, cpu, memory, replay, verdict(target, 1 <= ratio <= 1.25 and level)])
    table(
        ["Items", "Wall, s", "Over the ideal", "CPU per item, ms", "Memory per item, KiB", "Replay, s", "Target"], rows
    )


if __name__ == "__main__":
    main()
