"""What a replay adds to its tools' time, and how long a large journal takes to open."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from squilla_nb import Agent, tools
from squilla_nb.testing import ScriptedModel, call

from .report import table, verdict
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
    in_a_cell = ["A replayed cell, beside its code in a bare cell", replayed, bare, replayed / bare]
    journal = [f"Opening 10,000 turns ({size:.0f} MB) and replaying one, beside `json.loads`", opened, parsed]
    rows = [
        [*in_a_cell, verdict("Under 20 ms more", replayed - bare < 20)],
        [*journal, opened / parsed, verdict("Under 1 s", opened < 1000)],
    ]
    table(["Case", "Ours, ms", "Baseline, ms", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
