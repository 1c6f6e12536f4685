"""What a replay adds to its tools' time, and how long a large journal takes to open."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from squilla_nb import Agent, tools
from squilla_nb.testing import ScriptedModel, call

from .workloads import kernel_and_server

TURNS = 30
CODE = "total = sum(range(1000)); total"


def cell_times(kernel, cells):
    times = []
    for id, code in cells:
        began = time.perf_counter()
        kernel.run(code, cell_id=id, stdin=True)
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def in_a_kernel():
    """From request to reply, with the live timeline on. The bare cell runs the same code."""
    with kernel_and_server() as (kernel, server):
        cells = [(f"cell{n}", f"%agent Sum it, time {n}") for n in range(TURNS)]
        server.script(*[[("run_python", {"code": CODE})], "The `total` is 499500."] * TURNS)
        cell_times(kernel, cells)
        replayed = cell_times(kernel, cells)
        assert len(server.requests) == 2 * TURNS
        return replayed, cell_times(kernel, [("bare", CODE)] * TURNS)


def opening(count):
    """From making the Agent to the end of a replayed turn, beside parsing the same lines."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "j.jsonl")
        Path(folder, "a.txt").write_text("a line of data\n" * 100)
        script = ScriptedModel([[call("read_file", path="a.txt")], "An answer. " * 40])
        Agent(script, tools=tools.builtin(folder), journal=path).run_sync("q")
        record = json.loads(path.read_text())
        with path.open("a") as file:
            file.writelines(json.dumps(record | {"id": str(n), "question": str(n)}) + "\n" for n in range(count - 1))
        began = time.perf_counter()
        assert Agent(tools=tools.builtin(folder), journal=path, replay="strict").run_sync("q").replayed
        opened = time.perf_counter()
        assert len([json.loads(line) for line in path.read_bytes().splitlines()]) == count
        return 1000 * (opened - began), 1000 * (time.perf_counter() - opened), path.stat().st_size / 1e6


def main():
    replayed, bare = in_a_kernel()
    opened, parsed, size = opening(10_000)
    print("| Case | Ours, ms | Baseline, ms | Ratio | Target |\n|---|---|---|---|---|")
    verdict = "met" if replayed - bare < 20 else "**missed**"
    label = "A replayed cell, beside its code in a bare cell"
    print(f"| {label} | {replayed:.0f} | {bare:.0f} | {replayed / bare:.1f} | Under 20 ms more, {verdict} |")
    verdict = "met" if opened < 1000 else "**missed**"
    label = f"Opening 10,000 turns ({size:.0f} MB) and replaying one, beside `json.loads`"
    print(f"| {label} | {opened:.0f} | {parsed:.0f} | {opened / parsed:.1f} | Under 1 s, {verdict} |")


if __name__ == "__main__":
    main()
