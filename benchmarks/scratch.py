"""What a confined scratch call costs, in a real kernel with a scripted model: python -m benchmarks.scratch."""

import itertools
import statistics
import time

import psutil

from squilla_nb.runtime.executors.confined import why_unavailable
from tests.support.confinement import scratch
from tests.support.kernel import PATIENCE

from .report import table, verdict
from .workloads import kernel_and_server

RUNS = 7
HOOK = """\
_events = []
%config Squilla.hooks = [_events.append]"""
SPAN = """(max(e.time for e in _events if type(e).__name__ == "ToolFinished")
    - min(e.time for e in _events if type(e).__name__ == "ToolRequested"))"""
FRAME = """\
import numpy as np, pandas as pd
df = pd.DataFrame({f"c{n}": np.random.default_rng(n).random(12_500_000) for n in range(10)})"""
LOOK = "float(df['c0'].mean())"
COMPUTES = "sum(range(100_000_000))"
_turns = itertools.count()


def calls(kernel, server, *codes):
    """Return the seconds from the reply's first call to its last result, and those of the whole turn."""
    kernel.run("%squilla reset\n_events.clear()")
    server.script(scratch(*codes), "done")
    began = time.perf_counter()
    cell = kernel.run(f"%agent Question {next(_turns)}")
    whole = time.perf_counter() - began
    assert "squilla-ok" in cell.html and "squilla-error" not in cell.html and "denied" not in cell.text, cell.text
    return kernel.value(SPAN), whole


def median_of(kernel, server, *codes, runs=RUNS):
    return statistics.median(calls(kernel, server, *codes)[0] for _ in range(runs))


def in_a_cell(kernel, code):
    kernel.run(f"_began = time.perf_counter()\n{code}\n_took = time.perf_counter() - _began")
    return kernel.value("_took")


def until_a_copy_waits(kernel, server, code):
    """Start a call, and return its cell and its process once that has run for half a second."""
    server.script(scratch(code))
    cell, process = kernel.start(f"%agent Question {next(_turns)}"), psutil.Process(kernel.pid)
    kernel.until(process.children)
    moment = time.monotonic() + 0.5
    kernel.until(lambda: time.monotonic() > moment)
    return cell, process.children()[0]


def stopped(kernel, cell):
    began = time.perf_counter()
    kernel.interrupt()
    kernel.finish(cell)
    seconds = time.perf_counter() - began
    kernel.until(lambda: not psutil.Process(kernel.pid).children())
    kernel.run("pass")
    return seconds


def overlap(kernel, server):
    for name, code, count, most in (("wait 2 s", "time.sleep(2)", 4, 1.2), ("compute", COMPUTES, 2, 1.3)):
        one, several = (median_of(kernel, server, *[code] * n, runs=3) for n in (1, count))
        found = f"{several:.2f} s against {one:.2f} s for one: {several / one:.2f} times"
        yield f"{count} calls that each {name}", found, verdict(f"{most} times", several <= most * one)


def many_files(kernel, server):
    empty = median_of(kernel, server, "1")
    for layout, folders in (("1,000 folders", 1000), ("one folder, beside a key file", 1)):
        (root := kernel.folder / str(folders)).mkdir()
        (root / ".env").touch()
        for number in range(100_000):
            folder = root / str(number % folders) if folders > 1 else root
            folder.mkdir(exist_ok=True)
            (folder / f"{number}.txt").touch()
        kernel.run(f"%cd -q {root}")
        first, extra = calls(kernel, server, "1")[0], median_of(kernel, server, "1") - empty
        kernel.run(f"%cd -q {kernel.folder / 'empty'}")
        found = f"{1000 * extra:+.0f} ms; the first call took {first:.1f} s"
        yield f"100,000 files in {layout}", found, verdict("100 ms more", extra <= 0.1)


def large_frame(kernel, server):
    kernel.run(FRAME)
    cell = statistics.median(in_a_cell(kernel, LOOK) for _ in range(RUNS))
    call, whole = map(statistics.median, zip(*(calls(kernel, server, LOOK) for _ in range(RUNS)), strict=True))
    found = f"{1000 * call:.0f} ms against {1000 * cell:.0f} ms in a cell; the whole turn took {whole:.1f} s"
    yield "A column's mean in a 1 GB frame", found, verdict("100 ms more", call - cell < 0.1)
    waiting, copy = until_a_copy_waits(kernel, server, f"{LOOK}; time.sleep(60)")
    own = copy.memory_full_info().uss / 1e6
    stopped(kernel, waiting)
    yield "Memory of that call's own", f"{own:.0f} MB", verdict("no copy of the frame", own < 100)
    stops = [stopped(kernel, until_a_copy_waits(kernel, server, "sum(range(10**15))")[0]) for _ in range(RUNS)]
    found = f"{1000 * statistics.median(stops):.0f} ms, at worst {1000 * max(stops):.0f} ms"
    yield "A stop inside C code, beside that frame", found, verdict("100 ms", max(stops) <= 0.1)


def main():
    if why := why_unavailable():
        print(f"Skipped, as {why}.")
        return
    with kernel_and_server() as (kernel, server):
        (kernel.folder / "empty").mkdir()
        kernel.run(f"{HOOK}\n{PATIENCE.format(seconds=0.02)}\n%squilla approve ask\n%cd -q empty")
        calls(kernel, server, "1")
        rows = [*overlap(kernel, server), *many_files(kernel, server), *large_frame(kernel, server)]
    table(["Case", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
