"""Real interrupts at random moments in one real kernel: python -m benchmarks.soak [COUNT] [SEED].

It fails on a hang, a lost cell, an orphan, a leaked thread or widget, an invalid history, or growing memory.
"""

import contextlib
import os
import random
import signal
import statistics
import sys
import time
from collections import Counter

import psutil

from tests.support import wait_until
from tests.support.server import delta, hang

from .workloads import CALLS, kernel_and_server

TURNS_PER_CONVERSATION = 10  # a conversation is meant to grow, so it is reset
MEMORY_GROWTH = 1.10
FAST, SLOW = ["coroutine", "polling", "shell", "code", "async_code"], ["spinning", "blocked", "process", "deaf_shell"]
ITEMS_TOOLS = ",".join(dict.fromkeys(["quick", *(name for name, _ in CALLS.values())]))
WAITS = ["%squilla wait", "await h", "h.result()"]


def draw_replies(draw):
    """A turn that never ends by itself."""
    finished = [[("quick", {})] * draw.randint(1, 4) for _ in range(draw.randint(0, 1))]
    names = draw.choices(FAST + SLOW, [10] * len(FAST) + [1] * len(SLOW), k=draw.randint(0, 4))
    running = [[("quick", {}), *(CALLS[name] for name in names)]] if names else []
    return [*finished, *running]


def brief(reply):
    """A background turn that the cell did not wait for goes on, and its code must not hold the next cell for good."""
    return [(name, {"code": args["code"].replace("600", "0.2")} if "code" in args else args) for name, args in reply]


def draw_cell(draw):
    """A cell's kind, its code and its replies. Where turns run side by side, each takes the next reply."""
    kind = draw.choices(["turn", "sub-agents", "map", "background"], [3, 1, 1, 1])[0]
    replies = [reply for _ in range(1 if kind == "turn" else 3) for reply in draw_replies(draw)]
    timed, go = draw.choice(["", "", "%%time\n"]), "go $`mark('ours')`"
    if kind == "map":
        items = f"--each range({(first := draw.randrange(10**9))},{first + 20}) -j 3 -o results -t {ITEMS_TOOLS}"
        return kind, f"{timed}%%agent {items}\n{go}", ["done"] * draw.randint(0, 4) + replies
    if kind == "background":
        return kind, f"%agent --bg -o h {go}\n%agent --bg go too\n{draw.choice(WAITS)}", list(map(brief, replies))
    if kind == "sub-agents":
        replies.insert(0, [("sessions_spawn", {"task": "help"})] * 2 + [("sessions_wait", {})] * draw.randint(0, 1))
    return kind, f"{timed}%%agent\n{go}", replies


def account_of_hang(kernel, *cells):
    """Return where the kernel's threads are, and the cells' last messages before and after one more request."""

    def messages():
        kinds = ([item["content"].get("execution_state", item["msg_type"]) for item in cell.messages] for cell in cells)
        return str([own[-8:] for own in kinds])

    before = messages()
    os.kill(kernel.pid, signal.SIGUSR1)
    later = kernel.start("pass")
    with contextlib.suppress(AssertionError):
        kernel.finish(later, timeout=5)
    answered = f"A later request was {'answered' if later.reply else 'not answered'}."
    return "\n".join([(kernel.folder / "threads.txt").read_text(), before, answered, messages()])


def interrupt_one(kernel, server, draw):
    """Returns the cell's kind if its turn had begun; if not, the interrupt has hit our preparations."""
    kind, code, replies = draw_cell(draw)
    server.replies.clear()
    server.script(*replies)
    server.otherwise = hang(*[delta(content="word ")] * draw.randint(0, 30))
    (kernel.folder / "ours").unlink(missing_ok=True)
    cell, queued = kernel.start(code, stdin=draw.random() < 0.7), kernel.start("pass")
    kernel.until_file("ours")  # until our code runs, an interrupt can be lost as in any cell
    moment = time.monotonic() + draw.expovariate(1 / (0.04 if kind == "turn" else 0.08))
    kernel.until(lambda: time.monotonic() > moment)
    kernel.interrupt()
    is_doubled = draw.random() < 0.1
    if is_doubled:
        time.sleep(draw.random() * 0.004)
        kernel.interrupt()
    try:
        assert kernel.finish(cell, timeout=20).status == "error", "the turn did not end with an error"
        assert kernel.finish(queued, timeout=20).status in ("aborted", "ok"), "the queued cell was lost"
    except AssertionError as error:
        error.add_note(f"After {'two interrupts' if is_doubled else 'one interrupt'} of this cell:\n{code}")
        error.add_note(account_of_hang(kernel, cell, queued))
        raise
    if kind == "background":
        kernel.run("%squilla stop\n%squilla wait")  # a handle is kept until a wait has reported on it
    return kind if "Interrupted" in cell.text else None


def main(count=1000, seed=0):
    draw, memory, begun = random.Random(seed), [], Counter()
    with kernel_and_server() as (kernel, server):
        process = psutil.Process(kernel.pid)
        kernel.run("%xmode Minimal")  # else IPython keeps the parsed source of every file in a traceback
        kernel.run(f"import faulthandler; faulthandler.register({signal.SIGUSR1}, open('threads.txt', 'w'))")
        kernel.run("%agent warm up", stdin=True)
        threads = kernel.value("threading.active_count()")
        for number in range(1, count + 1):
            begun[interrupt_one(kernel, server, draw)] += 1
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
    print(f"{count} interrupts: no hang, lost cell, orphan or invalid history.")
    print("Inside a turn:", ", ".join(f"{kind} {number}" for kind, number in begun.most_common() if kind))
    print(f"Memory: {early:.1f} MiB in the second fifth, {late:.1f} MiB in the last ({late / early:.3f} times).")
    assert late / early <= MEMORY_GROWTH, "memory grew"


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
