"""Scratch calls beside interrupts and a busy thread: python -m benchmarks.soak_scratch [COUNT] [SEED].

The user's thread multiplies matrices during every other batch of turns. It fails on a hang, a wrong result, a changed
value, or a process, thread, descriptor or folder that is left over.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from squilla_nb.runtime.executors.confined import why_unavailable
from tests.support import wait_until
from tests.support.confinement import scratch
from tests.support.kernel import PATIENCE, PRELUDE, Kernel
from tests.support.server import ModelServer, hang

SETUP = """\
import numpy as np
matrix, rows, multiplies = np.ones((400, 400)), [1], threading.Event()
def multiply():
    while multiplies.wait():
        factor = np.ones((np.random.choice([400, 2500], p=[0.98, 0.02]),) * 2)  # a large one outlasts our patience
        factor @ factor
threading.Thread(target=multiply, name="multiplier", daemon=True).start()
def decide(call):  # only the busy thread may keep a call from its copy
    return "busy" if "multiplier" in call.reason else call.reason
%config Squilla.approve = decide
%config Squilla.replay = "off"
"""
# Each with the start of its result.
ENDING = {
    "rows.append(2); len(rows)": "2",
    "int((matrix @ matrix)[0, 0])": "400",
    "matrix[:] = 0; print('cleared')": "cleared",
    "1 / 0": "ZeroDivisionError",
    "os.abort()": "The code crashed",
}
ENDLESS = ["sum(range(10**15))", "time.sleep(600)", "while True: matrix @ matrix"]
BUSY = "The user denied this call: busy"
TURNS_PER_BATCH = 3


def finish_one(kernel, server, draw, count):
    codes = draw.choices(list(ENDING), k=count)
    server.script(scratch(*codes), "done")
    kernel.finish(kernel.start("%agent go"), timeout=60)
    results = server.said("tool")[-count:]
    for code, result in zip(codes, results, strict=True):
        assert result.startswith(ENDING[code]) or result == BUSY, f"{code} gave: {result}"
    return Counter("asked, as the thread was busy" if result == BUSY else "ran to their end" for result in results)


def interrupt_one(kernel, server, draw, count):
    requests = len(server.requests)
    server.script(scratch(*draw.choices(ENDLESS, k=count)), hang())
    cell = kernel.start("%agent go")
    kernel.until(lambda: len(server.requests) > requests)
    moment = time.monotonic() + draw.expovariate(1 / 0.15)
    kernel.until(lambda: time.monotonic() > moment)
    kernel.interrupt()
    assert kernel.finish(cell, timeout=20).status == "error", "the turn did not end with an error"
    server.replies.clear()
    return Counter({"were interrupted": count})


def main(count=2000, seed=0):
    if why := why_unavailable():
        print(f"Skipped, as {why}.")
        return
    draw, outcomes = random.Random(seed), Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory() as temporary,
        ModelServer() as server,
        Kernel(Path(folder), TMPDIR=temporary) as kernel,
    ):
        kernel.run(f"{PRELUDE.format(url=server.url)}{PATIENCE.format(seconds=0.02)}\n{SETUP}")
        process = psutil.Process(kernel.pid)
        finish_one(kernel, server, draw, 1)
        descriptors, threads = process.num_fds(), kernel.value("threading.active_count()")
        is_busy = False
        while outcomes.total() < count:
            is_busy = not is_busy
            kernel.run(f"multiplies.{'set' if is_busy else 'clear'}()\n%squilla reset")
            for _ in range(TURNS_PER_BATCH):
                run = interrupt_one if draw.random() < 0.3 else finish_one
                outcomes += run(kernel, server, draw, min(draw.randint(1, 6), max(1, count - outcomes.total())))
                wait_until(lambda: not process.children(), timeout=10)
            assert kernel.value("rows, int(matrix.sum())") == ([1], 160_000), "a value has changed"
            server.requests.clear()
        kernel.run("multiplies.clear()")
        wait_until(lambda: kernel.value("threading.active_count()") <= threads, timeout=10)
        wait_until(lambda: process.num_fds() <= descriptors, timeout=10)
        assert not list(Path(temporary).glob("tmp-squilla-*")), "a copy's folder is left"
    print(f"{outcomes.total()} scratch calls: no hang, wrong result, changed value or leak.")
    print(", ".join(f"{number} {words}" for words, number in outcomes.most_common()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
