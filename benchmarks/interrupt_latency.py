"""The time from an interrupt to an idle kernel, with the live timeline on, beside a bare cell in the same run."""

import statistics
import time

from .report import table, verdict
from .workloads import CALLS, kernel_and_server

RUNS = 40  # fewer can miss a slow stop that comes one time in ten
CASES = [  # what is in flight, and the target in milliseconds
    ("Six coroutines", ["coroutine"] * 6, 50),
    ("A shell command with two children", ["shell"], 50),
    ("Kernel code in time.sleep", ["code"], 50),
    ("Kernel code in await", ["async_code"], 50),
    ("A thread that polls is_interrupted()", ["polling"], 500),
    ("A thread in a Python loop", ["spinning"], 500),
    ("A thread blocked in C (abandoned)", ["blocked"], 500),
    ("A shell command that ignores SIGTERM", ["deaf_shell"], 500),
    ("A function in a process", ["process"], 500),
    ("Five threads in Python loops and a blocked one", ["spinning"] * 5 + ["blocked"], 500),
    ("A coroutine, three such threads and a process", ["coroutine", "polling", "spinning", "blocked", "process"], 500),
]


def milliseconds(kernel, code, marks):
    cell = kernel.start(code, stdin=True)
    for name in marks:
        kernel.until_file(name)
    settled = time.monotonic() + 0.15
    kernel.until(lambda: time.monotonic() > settled)
    sent = time.monotonic()
    kernel.interrupt()
    kernel.until(lambda: cell.idle)
    taken = time.monotonic() - sent
    assert kernel.finish(cell).status == "error"
    for name in set(marks):
        (kernel.folder / name).unlink()
    return 1000 * taken


def main():
    with kernel_and_server() as (kernel, server):
        bare = [milliseconds(kernel, "mark('bare'); time.sleep(600)", ["bare"]) for _ in range(RUNS)]
        base = statistics.median(bare)
        rows = [["A bare `time.sleep` cell", base, max(bare), 1.0, ""]]
        for label, names, target in CASES:
            times = []
            for run in range(RUNS):
                server.script([CALLS[name] for name in names])
                times.append(milliseconds(kernel, f"%agent {label}, {run}", names))
            median = statistics.median(times)
            rows.append([label, median, max(times), median / base, verdict(target, median <= target)])
    table(["In flight", "Median, ms", "Longest, ms", "Median over bare", "Target, ms"], rows)


if __name__ == "__main__":
    main()
