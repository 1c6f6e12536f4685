"""Approving, stopping and steering in a real kernel."""

import json
import os
import time

import pytest
from support import is_running, wait_until
from support.kernel import TAKES_CLICKS, needs_clicks
from support.server import delta, hang
from support.system import SLEEP, SLEEP_WITH_PID, WINDOWS, kill, not_on_windows

TOUCH = ("run_python", {"code": "mark('ran')"})
AWAITED, BLOCKING = "%%agent -y {}\ngo", "pass\n%agent -y {} go"


def test_with_nobody_there_a_call_is_denied_at_once_and_the_output_says_how_to_allow_it(kernel, server, folder):
    server.script([TOUCH])
    cell = kernel.run("%agent go")
    assert "denied    run_python" in cell.text and "SQUILLA_APPROVE=all" in cell.text
    server.script([TOUCH])
    assert not kernel.run("%squilla approve none\n%agent go", stdin=True).prompts
    assert not (folder / "ran").exists()


def test_without_widgets_input_asks_and_shows_the_whole_code(kernel, server):
    hiding = "x = 1 # \x1b[2K\r\u202e" + "\n" * 50 + "y = 2"
    server.script([("run_python", {"code": code}) for code in (hiding, "2", "3", "4", "5")])
    kernel.answers.extend(["n", "not that one", "y", "a"])
    cell = kernel.run("%agent go", stdin=True)
    assert len(cell.prompts) == 4 and "x = 1 # \\x1b[2K\\r\\u202e" + "\n" * 50 + "y = 2" in cell.printed
    assert server.said("tool") == [
        "The user denied this call.",
        "The user denied this call: not that one",
        "3",
        "4",
        "5",
    ]
    assert "always allowed: run_python" in kernel.run("%squilla status").printed


@pytest.mark.parametrize("cell", ["%%time\n%agent go", "%%capture\n%agent go"])
def test_a_blocking_cell_never_waits_on_a_button(kernel, server, folder, cell):
    server.script([TOUCH])
    kernel.answers.append("y")
    done = kernel.run(cell, stdin=True)
    assert "mark('ran')" in done.printed + done.prompts[0] and (folder / "ran").exists()


@pytest.mark.parametrize(
    ("button", "result", "later"), [("Run", "ok", "ok"), ("Deny", "denied", "ok"), ("Stop", "skipped", "aborted")]
)
@needs_clicks
def test_buttons_answer_and_queued_cells_are_never_lost(kernel, server, button, result, later):
    kernel.run("order = []")
    server.script([TOUCH])
    kernel.show_widgets()
    cell, *queued = [kernel.start(code, stdin=True) for code in ("%agent go", "order.append(1)", "order.append(2)")]
    kernel.control("Run")
    kernel.click(button, "not now")
    assert f"{result:<9} run_python" in kernel.finish(cell).text and not cell.prompts
    assert [kernel.finish(other).status for other in queued] == [later, later]
    assert kernel.value("order") == ([1, 2] if later == "ok" else [])
    assert ("not now" in cell.html) == (button == "Deny")


def test_an_interrupt_ends_a_question(kernel, server, folder):
    server.script([TOUCH])
    cell = kernel.start("%%time\n%agent go", stdin=True)
    kernel.until(lambda: cell.prompts)
    kernel.interrupt()
    assert "skipped   run_python" in kernel.finish(cell).text and not (folder / "ran").exists()


TOOLS = """
async def coroutine():
    mark("began")
    await asyncio.sleep(600)
async def blocks_the_loop():
    mark("began")
    time.sleep(600)
@tool(concurrency="safe")
def thread():
    mark("began")
    while True: time.sleep(0.001)
"""
WAIT = "set /p never=" if WINDOWS else "sleep 600"  # there IPython ends only the shell, not what that started
RUNNING = {
    "code": ("run_python", {"code": "mark('began'); time.sleep(600)"}),
    "awaiting code": ("run_python", {"code": "mark('began'); await asyncio.sleep(600)"}),
    "stubborn code": ("run_python", {"code": "while True:\n  try: mark('began'); time.sleep(600)\n  except: pass"}),
    "a ! line": ("run_python", {"code": f"!echo > began&& {WAIT}\ntime.sleep(600)"}),
    "shell": ("exec_command", {"command": f"echo > began&& {SLEEP}"}),
    **{name: (name, {}) for name in ("coroutine", "blocks_the_loop", "thread")},
}
FLAGS = "-t coroutine,blocks_the_loop,thread"


# In a blocking wait, coroutines run on our loop, where only a second interrupt gets past one that blocks it.
WAYS = [(running, how) for running in RUNNING for how in ("interrupt", "interrupt while blocking", "button")]
WAYS = [way for way in WAYS if TAKES_CLICKS or "button" not in way]
WAYS.remove(("blocks_the_loop", "interrupt while blocking"))


@pytest.mark.parametrize(("running", "how"), WAYS)
def test_a_stop_keeps_what_finished_skips_the_rest_and_the_next_turn_works(kernel, server, running, how):
    kernel.run(TOOLS)
    server.script([("run_python", {"code": "'kept'"}), RUNNING[running], TOUCH])
    cell = kernel.start((BLOCKING if "blocking" in how else AWAITED).format(FLAGS), stdin=True)
    queued = kernel.start("mark('queued')")
    kernel.until_file("began")
    kernel.click("Stop") if how == "button" else kernel.interrupt()
    assert (kernel.finish(cell).error, kernel.finish(queued).status) == ("Interrupted.", "aborted")
    assert "Interrupted · 1 finished, 1 cancelled, 1 skipped" in cell.text
    kernel.run("%agent next")
    kept, _, skipped = server.said("tool")
    assert kept == "'kept'" and "skipped due to user interrupt" in skipped
    assert not {"ran", "queued"} & set(os.listdir(kernel.folder))


def test_an_interrupt_reaches_a_slow_expression_in_the_prompt(kernel, server):
    slow = "any(map(time.sleep, [0.01] * 60_000))" if WINDOWS else "time.sleep(600)"  # as in any cell there
    cell = kernel.start(f"%agent See $`mark('began') or {slow}`")
    kernel.until_file("began")
    kernel.interrupt()
    assert (kernel.finish(cell).error, server.requests) == ("Interrupted.", [])


@pytest.mark.parametrize("before", ["", "%%time\n"], ids=["awaited", "blocking"])
def test_an_interrupt_that_a_finaliser_swallows_before_the_turn_still_stops_it(kernel, server, before):
    kernel.run("import signal\nclass Litter:\n    def __del__(self): signal.raise_signal(signal.SIGINT)")
    cell = kernel.attempt(f"{before}%agent See $`bool(Litter())`")
    assert (cell.error, server.requests) == ("Interrupted.", [])


def test_an_interrupt_that_python_has_noted_without_waking_still_stops_kernel_code(kernel, server):
    """So it is with one that comes just as a sleep begins, and, as here, with one that lands on another thread."""
    kernel.run("import signal\nelsewhere = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])")
    server.script([("run_python", {"code": "elsewhere.start(); time.sleep(600)"})])
    assert "cancelled run_python" in kernel.finish(kernel.start("%agent -y go"), timeout=20).text
    assert WINDOWS or kernel.value("signal.set_wakeup_fd(-1)") == -1  # there the kernel's loop has one


@not_on_windows("a loop has no signal handlers there")
def test_kernel_code_leaves_a_loops_own_signal_handlers_working(new_kernel, server):
    kernel = new_kernel()
    kernel.run("import signal\nheard, loop = asyncio.Event(), asyncio.get_running_loop()")
    server.script(
        [("run_python", {"code": "loop.add_signal_handler(signal.SIGUSR1, heard.set)"})],
        [("run_python", {"code": "signal.raise_signal(signal.SIGUSR1)"})],
    )
    kernel.run("%agent -y go")
    kernel.run("await asyncio.wait_for(heard.wait(), 20)")


def test_an_interrupt_closes_the_models_stream(kernel, server):
    server.script(hang(delta(content="Par")))
    cell = kernel.start("%agent lost", cell_id="a")
    kernel.until(server.hanging.is_set)
    kernel.interrupt()
    assert kernel.finish(cell).text == "Interrupted · m" and server.hung_up.wait(10)
    assert kernel.run("%squilla history").printed == "No turns yet.\n"


def test_two_interrupted_turns_and_a_restart_leave_one_result_per_call(new_kernel, server, folder):
    for kernel in (new_kernel(SQUILLA_REPLAY="off") for _ in range(2)):
        for _ in range(2):
            server.script([("list_dir", {}), RUNNING["code"], TOUCH])
            cell = kernel.start("%agent -y go")
            kernel.until_file("began")
            kernel.interrupt()
            kernel.interrupt()
            assert kernel.finish(cell).status == "error"
            (folder / "began").unlink()
        kernel.run("%agent next")
        assert len(server.said("tool")) == 6


def test_a_second_interrupt_gives_the_kernel_back_while_the_turn_cannot_end(kernel, server, folder):
    kernel.run("free = threading.Event()\nasync def hog():\n    mark('began')\n    free.wait()")
    server.script([("hog", {})])
    cell = kernel.start(BLOCKING.format("-t hog"), stdin=True)
    kernel.until_file("began")
    kernel.interrupt()
    kernel.until(lambda: "Stopping" in kernel.screen)
    kernel.interrupt()
    assert "abandoned hog" in kernel.finish(cell).text
    kernel.run("free.set()\n%agent next")
    assert len(server.said("tool")) == 1


def test_an_interrupt_that_lands_while_the_kernel_replies_does_not_lose_the_cell(kernel):
    kernel.run(
        "import signal\npayloads = get_ipython().payload_manager\n"
        "def late():\n    del payloads.read_payload\n    signal.raise_signal(signal.SIGINT)\n    return []"
    )
    assert kernel.run("%agent go\npayloads.read_payload = late").status == "ok"
    kernel.run("def early():\n    payloads.read_payload = late\n    signal.raise_signal(signal.SIGINT)")
    assert kernel.finish(kernel.start("%agent See $`early()`"), timeout=20).error == "Interrupted."


def test_code_that_is_stopped_keeps_its_lines_and_its_plot(kernel, server):
    code = "import matplotlib.pyplot as plt\nprint('step 1')\nplt.plot([1, 2])\nmark('began')\ntime.sleep(600)"
    server.script([("run_python", {"code": code})])
    cell = kernel.start("%agent -y go")
    kernel.until_file("began")
    kernel.interrupt()
    assert "It had printed:\nstep 1" in kernel.finish(cell).html and len(cell.shown("image/png")) == 1
    kernel.run("%agent next")
    assert "step 1" in server.said("tool")[0] and "data:image/png" in json.dumps(server.requests[-1])


@pytest.mark.parametrize("running", ["code", "coroutine"])
@needs_clicks
def test_a_rows_cross_cancels_that_call_alone_and_the_box_steers(kernel, server, running):
    kernel.run(TOOLS)
    server.script([RUNNING[running], ("run_python", {"code": "'went on'"})])
    cell = kernel.start(AWAITED.format(FLAGS), stdin=True)
    kernel.until_file("began")
    kernel.click("Steer…", "Use metres.")
    kernel.click("✕")
    assert kernel.finish(cell).status == "ok"
    assert server.said("tool")[0].startswith("The user cancelled this call.") and server.said("tool")[1] == "'went on'"
    assert server.said("user")[1:] == ["Use metres."]


def test_a_deadline_reaches_kernel_code(kernel, server):
    server.script([RUNNING["code"]])
    cell = kernel.attempt("%agent -y --deadline 1.5 go")
    assert cell.error == "DeadlineExceeded: The deadline of 1.5 s has passed." and "cancelled run_python" in cell.text


@pytest.mark.parametrize(
    "way", ["agent.run_sync('go')", "await agent.run('go')", "await asyncio.create_task(agent.run('go'))"]
)
def test_the_kernels_interrupt_stops_a_turn_started_from_python(kernel, server, way):
    kernel.run(f"{TOOLS}\nagent = Agent('openai-chat:m', base_url='{server.url}', tools=[thread])")
    server.script([RUNNING["thread"]])
    cell = kernel.start(f"try: {way}\nexcept Exception: mark('swallowed')")
    kernel.until_file("began")
    kernel.interrupt()
    assert kernel.finish(cell).status == "error"
    kernel.run("agent.run_sync('next');")
    assert "The call was stopped" in server.said("tool")[0]


@pytest.mark.parametrize("end", ["kill -9", "shutdown"])
def test_no_child_outlives_the_kernel(new_kernel, server, folder, end):
    kernel = new_kernel()
    kernel.run(
        "@tool(run_in='process')\ndef far():\n"
        "    open('pids', 'a').write(f' {os.getpid()}')\n    mark('began')\n    time.sleep(600)"
    )
    left = "nohup sleep 600 & echo $! > pids; set -m; sleep 600 & echo $! >> pids"
    left = f"start /b {SLEEP_WITH_PID}" if WINDOWS else left
    server.script([("exec_command", {"command": left}), ("far", {})])
    kernel.start("%agent -y -t far go")
    kernel.until_file("began")
    kernel.until_file("pid" if WINDOWS else "pids")
    pids = [pid for path in folder.glob("pid*") for pid in path.read_text().split()]
    assert [is_running(pid) for pid in pids] == [True] * (2 if WINDOWS else 3)
    kill(kernel.pid) if end == "kill -9" else kernel.manager.shutdown_kernel()
    wait_until(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize("load", ["calls", "deltas"])
@needs_clicks
def test_a_huge_turn_sends_few_updates_and_saves_little(kernel, server, load):
    """The sleeps make the turn last long enough for 20 updates on any machine."""

    def deltas(exchange):
        exchange.stream([], end=False)
        for n in range(20_000):
            exchange.send_chunk(delta(content="word\n\n" if n % 50 == 0 else "word "))
            time.sleep(0.015 * (n % 100 == 0))
        exchange.send_chunk("[DONE]")

    kernel.run(
        "@tool(concurrency='safe')\nasync def nap(n: int):\n    await asyncio.sleep(0.04)\n    return 'z' * 5000"
    )
    server.script([("nap", {"n": n}) for n in range(1000)] if load == "calls" else deltas)
    kernel.show_widgets()
    cell = kernel.run("%agent -t nap go", stdin=True)
    updates = [
        message["header"]["date"] for message in cell.messages if message["msg_type"] in ("comm_msg", "comm_open")
    ]
    seconds = (updates[-1] - updates[0]).total_seconds()
    assert 20 < len(updates) <= 25 + 11 * seconds  # the first ones make the widgets
    assert len(json.dumps([output.get("data") for output in cell.outputs])) < 600_000
    assert len(json.dumps([output.get("metadata") for output in cell.outputs])) < 1_000_000


@needs_clicks
def test_an_answer_belongs_to_one_question_and_late_repeated_or_unknown_messages_do_nothing(kernel, server, folder):
    server.script([("run_python", {"code": "1"}), TOUCH])
    kernel.show_widgets()
    cell = kernel.start("%agent go", stdin=True)
    widget, run = kernel.control("Run")
    for _ in range(2):
        kernel.say(widget, id="the same", kind="steer", text="Once.")
    kernel.say(widget, **run, text="")
    kernel.until(lambda: kernel.control("Run")[1] != run)
    second = kernel.control("Run")[1]
    strays = [run, second | {"choice": "maybe"}, second | {"question": [1]}, {"kind": "cancel", "row": 3}, {"kind": 7}]
    for stray in strays:
        kernel.say(widget, **stray, text="")
    kernel.send_comm(widget, {"method": "custom", "content": "no message at all"})
    kernel.click("Deny")
    assert "1 finished, 1 denied" in kernel.finish(cell).text and str(server.requests[-1]).count("Once.") == 1
    kernel.say(widget, **second, text="")
    assert not kernel.run("pass").outputs and not (folder / "ran").exists() and not cell.printed


@pytest.mark.parametrize("before", ["", "%%time\n"], ids=["awaited", "blocking"])
def test_an_interrupt_that_lands_in_the_kernels_own_code_leaves_the_cell_its_reply(kernel, before):
    kernel.run("%reload_ext squilla_nb")
    kernel.run(
        "import signal\nours = get_ipython().kernel\n"
        "def interrupt_once():\n    del ours._restore_input\n    signal.raise_signal(signal.SIGINT)"
    )
    cell = kernel.start(f"{before}%agent See $`setattr(ours, '_restore_input', interrupt_once)`")
    queued = kernel.start("mark('queued')")
    assert kernel.finish(cell, timeout=20).reply["ename"] == "KeyboardInterrupt"
    assert kernel.finish(queued).status == "aborted"
    kernel.run("%unload_ext squilla_nb")
    assert not kernel.value("'do_execute' in vars(ours)")


# Raises where a signal's handler would: just after a lock has refused.
INTERRUPTED_QUESTION = """
import sys
output_thread = get_ipython().kernel.iopub_thread.thread
def interrupt(frame, event, function):
    if event == "c_return" and function.__name__ == "acquire":
        raise KeyboardInterrupt
sys.setprofile(interrupt)
try:
    output_thread.is_alive()
except KeyboardInterrupt:
    pass
sys.setprofile(None)
"""


def test_an_interrupt_while_the_kernel_sends_output_leaves_that_to_one_thread(kernel):
    kernel.run(INTERRUPTED_QUESTION)
    kernel.run(
        "senders = __import__('queue').Queue()\n"
        "get_ipython().kernel.iopub_thread.schedule(lambda: senders.put(threading.current_thread()))"
    )
    assert kernel.value("senders.get() is output_thread")


def test_an_earlier_cells_skipped_clean_up_does_not_make_a_turn_deaf(kernel, server):
    kernel.run(
        "from squilla_nb.notebook.magics.interrupts import interruptible\n"
        "await asyncio.sleep(0)\n"
        "unended = [interruptible()]\n"
        "unended[0].__enter__()"
    )
    server.script([("run_python", {"code": "unended.pop().gen.close()\nmark('began')\ntime.sleep(600)"})])
    cell = kernel.start("%agent -y go", stdin=True)
    kernel.until_file("began")
    kernel.interrupt()
    assert "Interrupted" in kernel.finish(cell, timeout=20).text


def test_an_interrupt_that_comes_twice_ends_a_magic_once_and_a_later_one_still_counts(kernel):
    cell = kernel.run(
        "import signal\n"
        "def interrupt(): signal.raise_signal(signal.SIGINT)\n"
        "try:\n    %agent See $`interrupt()`\n"
        "except KeyboardInterrupt:\n    interrupt()\n    print('once')\n"
        "time.sleep(0.3)\n"
        "try:\n    interrupt()\n"
        "except KeyboardInterrupt:\n    print('again')"
    )
    assert cell.printed.split() == ["once", "again"]
