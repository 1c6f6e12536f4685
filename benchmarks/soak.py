"""Real interrupts at random moments in one real kernel: python -m benchmarks.soak [COUNT] [SEED].

It fails on a hang, a lost cell, an orphan, a leaked thread or widget, an invalid history, or growing memory.
"""

import random
import statistics
import sys
import time

import psutil

from tests.support import wait_until
from tests.support.server import delta, hang

from .workloads import CALLS, kernel_and_server

TURNS_PER_CONVERSATION = 10  # a conversation is meant to grow, so it is reset
MEMORY_GROWTH = 1.10
FAST, SLOW = ["coroutine", "polling", "shell", "code", "async_code"], ["spinning", "blocked", "process", "deaf_shell"]


def draw_replies(draw):
    """A turn that never ends by itself."""
    finished = [[("quick", {})] * draw.randint(1, 4) for _ in range(draw.randint(0, 1))]
    names = draw.choices(FAST + SLOW, [10] * len(FAST) + [1] * len(SLOW), k=draw.randint(0, 4))
    running = [[("quick", {}), *(CALLS[name] for name in names)]] if names else []
    return [*finished, *running]


def interrupt_one(kernel, server, draw):
    """Returns whether the turn had begun; if not, the interrupt has hit IPython's own preparations."""
    server.replies.clear()
    server.script(*draw_replies(draw))
    server.otherwise = hang(*[delta(content="word ")] * draw.randint(0, 30))
    code = draw.choice(["%%agent\ngo", "%%agent\ngo", "%%time\n%%agent\ngo"])
    cell, queued = kernel.start(code, stdin=draw.random() < 0.7), kernel.start("pass")
    kernel.until(lambda: any(message["msg_type"] == "execute_input" for message in cell.messages))
    moment = time.monotonic() + 0.005 + draw.expovariate(1 / 0.04)
    kernel.until(lambda: time.monotonic() > moment)
    kernel.interrupt()
    if draw.random() < 0.1:
        time.sleep(draw.random() * 0.004)
        kernel.interrupt()
    assert kernel.finish(cell, timeout=20).status == "error", "the turn did not end with an error"
    assert kernel.finish(queued, timeout=20).status in ("aborted", "ok"), "the queued cell was lost"
    return "Interrupted" in cell.text


def main(count=1000, seed=0):
    draw, memory, begun = random.Random(seed), [], 0
    with kernel_and_server() as (kernel, server):
        process = psutil.Process(kernel.pid)
        kernel.run("%agent warm up", stdin=True)
        threads = kernel.value("threading.active_count()")
        for number in range(1, count + 1):
            begun += interrupt_one(kernel, server, draw)
            wait_until(lambda: not process.children(recursive=True), timeout=2)
            if number % TURNS_PER_CONVERSATION == 0:
                server.replies.clear()
                server.otherwise = "done"
                kernel.run("%agent is the history whole?\n%squilla reset\n__import__('gc').collect();")
                assert not server.faults, server.faults
                server.requests.clear()
                memory.append(process.memory_info().rss / 2**20)
        wait_until(lambda: kernel.value("threading.active_count()") <= threads, timeout=5)
        orphans = [item for item in psutil.process_iter(["cwd", "status"]) if item.info["cwd"] == str(kernel.folder)]
        assert [item.pid for item in orphans if item.info["status"] != psutil.STATUS_ZOMBIE] == [kernel.pid], orphans
        assert not kernel.widgets, f"{len(kernel.widgets)} widgets were left open"

    fifth = max(1, len(memory) // 5)
    early, late = statistics.median(memory[fifth : 2 * fifth]), statistics.median(memory[-fifth:])
    print(f"{count} interrupts, {begun} of them inside a turn: no hang, lost cell, orphan or invalid history.")
    print(f"Memory: {early:.1f} MiB in the second fifth, {late:.1f} MiB in the last ({late / early:.3f} times).")
    assert late / early <= MEMORY_GROWTH, "memory grew"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
