import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from support import is_running, until, wait_until
from support.server import delta, hang
from support.system import SLEEP_WITH_PID, WINDOWS, kill
from support.turns import Gates, calls_of, of, scripted, served, statuses

from squilla_nb import CancelToken, errors, events, is_interrupted, tool, tools
from squilla_nb.testing import call


def mark(name):
    with open(f"{name}.tmp", "w") as file:
        file.write(str(os.getpid()))
    os.rename(f"{name}.tmp", name)


async def coroutine():
    print("coroutine began")
    mark("coroutine")
    try:
        await asyncio.sleep(60)
    finally:
        await asyncio.sleep(0.01)
        print("cleaned up; interrupted:", is_interrupted())


def polite():
    mark("polite")
    while not is_interrupted():
        time.sleep(0.002)
    return "half of it"


def busy():
    print("epoch 1")
    mark("busy")
    while True:
        time.sleep(0.001)


def apart():
    print("in a process")
    mark("apart")
    time.sleep(60)


def quick():
    return "finished"


DEADLINE = 40  # seconds, by which the test puts the loop's clock forward once every call has begun
EVERY_KIND = [
    *(tool(function, concurrency="safe") for function in (quick, coroutine, polite, busy)),
    tool(apart, concurrency="safe", run_in="process"),
    tool(quick, name="later"),
]


@pytest.mark.parametrize("how", ["interrupt", "token", "task", "aclose", "break", "deadline"])
async def test_every_way_to_stop_ends_every_kind_of_call_and_keeps_what_was_done(server, folder, monkeypatch, how):
    server.script([(item.name, {}) for item in EVERY_KIND])
    seen, token = [], CancelToken()
    agent = served(server, EVERY_KIND, hooks=[seen.append], heartbeat_interval=0.02)

    def all_began():
        return all((folder / name).exists() for name in ("coroutine", "polite", "busy", "apart"))

    if how == "break":
        async for _ in agent.run_turn("go"):
            if all_began():
                break
    elif how == "aclose":
        async with contextlib.aclosing(agent.run_turn("go")) as stream:
            while not all_began():
                await anext(stream)
        assert of(events.TurnFinished, seen)
    else:
        task = asyncio.create_task(agent.run("go", cancel=token, deadline=DEADLINE if how == "deadline" else None))
        await until(all_began)
        if how == "task":
            task.cancel()
        elif how == "deadline":
            monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: time.monotonic() + DEADLINE)
        else:
            threading.Thread(target=agent.interrupt if how == "interrupt" else token.cancel).start()
        with pytest.raises(
            {"task": asyncio.CancelledError, "deadline": errors.DeadlineExceeded}.get(how, errors.Cancelled)
        ):
            await task

    assert (await agent.run("next")).text == "done"
    turn = of(events.TurnFinished, seen)[0].turn
    assert turn.status == "cancelled"
    assert statuses(turn) == ["ok", "cancelled", "cancelled", "cancelled", "cancelled", "skipped"]
    kept = ["finished", "interrupted: True", "half of it", "epoch 1", "in a process", "skipped due to user interrupt"]
    assert [words in result for words, result in zip(kept, server.said("tool"), strict=True)] == [True] * 6
    assert (len(server.requests), sys.getswitchinterval()) == (2, 0.005)
    assert not is_running((folder / "apart").read_text())


@pytest.mark.parametrize(
    ("function", "place"),
    [(coroutine, None), (coroutine, "thread"), (busy, "thread"), (apart, "kernel"), (apart, "process")],
)
def test_a_timeout_ends_its_call_alone(folder, function, place):
    slow = tool(function, name="slow", timeout=0.2, run_in=place)
    assert [made.status for made in calls_of([call("slow"), call("quick")], [slow, quick])] == ["timed_out", "ok"]


async def test_threads_switch_fast_until_the_last_tool_thread_of_any_turn_ends():
    began, may_end = set(), set()

    def held(name: str):
        began.add(name)
        wait_until(lambda: name in may_end)

    usual = sys.getswitchinterval()
    sys.setswitchinterval(0.02)
    try:
        agents = {name: scripted([[call("held", name=name)], "done"], [held]) for name in "ab"}
        turns = {name: asyncio.create_task(agent.run("go")) for name, agent in agents.items()}
        await until(lambda: len(began) == 2)
        intervals = [sys.getswitchinterval()]
        for name, turn in turns.items():
            may_end.add(name)
            assert statuses(await turn) == ["ok"]
            intervals.append(sys.getswitchinterval())
    finally:
        sys.setswitchinterval(usual)
    assert intervals == pytest.approx([0.0005, 0.0005, 0.02])


def test_kernel_code_that_swallows_every_interrupt_is_still_stopped():
    def stubborn():
        while True:
            with contextlib.suppress(BaseException):
                time.sleep(60)

    assert calls_of([call("stubborn")], [tool(stubborn, run_in="kernel", timeout=0.05)])[0].status == "timed_out"
    assert sys.gettrace() is None


def test_the_clean_up_of_kernel_code_is_not_cut_short():
    def careful():
        try:
            time.sleep(60)
        finally:
            time.sleep(0.8)
            print("checkpoint saved")

    assert "checkpoint saved" in calls_of([call("careful")], [tool(careful, run_in="kernel", timeout=0.5)])[0].result


async def test_a_thread_blocked_in_c_is_abandoned_and_named_while_it_lives(server):
    release, went_on, threads = threading.Lock(), [], []
    release.acquire()

    @tool(key="key", timeout=0.5)
    def stuck(key: str):
        threads.append(threading.current_thread())
        release.acquire()
        went_on.append(key)

    keyed = tool(lambda key: "ran", name="keyed", key="key")
    server.script([("stuck", {"key": "a"}), ("keyed", {"key": "a"}), ("keyed", {"key": "b"}), ("quick", {})])
    agent = served(server, [stuck, keyed, quick])
    turn = await agent.run("go")
    assert statuses(turn) == ["abandoned", "skipped", "ok", "skipped"]
    assert "may still be running" in turn.calls[0].result
    assert "stuck was abandoned" in turn.calls[3].result
    await agent.run("again")
    go, note, again = server.said("user")
    assert "may still be running: stuck" in note

    release.release()
    threads[0].join()
    await agent.run("once more")
    assert server.said("user") == [go, note, again, "once more", "[Abandoned calls have now all ended.]"]
    assert not went_on  # the exception was left pending


async def test_a_coroutine_that_swallows_its_cancellation_fails_alone():
    async def returns():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        return "partial"

    async def carries_on():
        await returns()
        await asyncio.sleep(60)

    mixed = [tool(function, concurrency="safe", timeout=0.05) for function in (returns, carries_on)]
    turn = await scripted([[call("returns"), call("carries_on")], "."], mixed).run("go")
    assert (turn.status, statuses(turn)) == ("ok", ["timed_out", "abandoned"])
    assert "partial" in turn.calls[0].result


async def test_is_interrupted_is_false_outside_a_tool_and_in_a_later_turn():
    def stop():
        agent.interrupt("enough")
        return is_interrupted()

    in_hooks = []
    look = tool(is_interrupted, name="look")
    agent = scripted(
        [[call("stop")], [call("look")], "."], [stop, look], hooks=[lambda _: in_hooks.append(is_interrupted())]
    )
    with pytest.raises(errors.Cancelled, match="enough") as caught:
        await agent.run("go")
    assert caught.value.turn.calls[0].result.endswith("true")
    agent.interrupt()  # no turn runs, so this does nothing
    assert (await agent.run("go")).calls[0].result == "false"
    assert not is_interrupted() and not any(in_hooks)


@pytest.mark.parametrize("edge", ["start", "end"])
def test_an_interrupt_at_the_very_edge_of_our_handlers_time_is_not_lost(monkeypatch, edge):
    swap, usual = signal.signal, signal.getsignal(signal.SIGINT)

    def swap_beside_a_signal(number, handler):
        if edge == "end" and handler is usual:
            signal.raise_signal(number)
        previous = swap(number, handler)
        if edge == "start" and previous is usual:
            signal.raise_signal(number)
        return previous

    with monkeypatch.context() as patch, pytest.raises(errors.TurnInterrupted):
        patch.setattr(signal, "signal", swap_beside_a_signal)
        scripted(["done"]).run_sync("go")
    assert signal.getsignal(signal.SIGINT) is usual


async def test_a_token_cancelled_beforehand_makes_no_request(server):
    token, agent = CancelToken(), served(server)
    token.cancel()
    with pytest.raises(errors.Cancelled):
        await agent.run("go", cancel=token)
    assert (server.requests, agent.history, token.cancelled) == ([], (), True)


async def test_a_stop_between_a_reply_and_its_calls_skips_them_all():
    gates = Gates()
    agent = scripted([[call("hold", name="a"), call("hold", name="b")]], [tool(gates.hold, concurrency="safe")])
    with pytest.raises(errors.Cancelled) as caught:
        async for event in agent.run_turn("go"):
            if isinstance(event, events.ModelResponseFinished):
                agent.interrupt()
    assert (statuses(caught.value.turn), gates.started) == (["skipped", "skipped"], [])
    assert [message.role for message in agent.history] == ["user", "assistant", "tool", "tool"]


STALLS = {"headers": hang(headers=False), "first event": hang(), "next event": hang(delta(content="Par"))}


@pytest.mark.parametrize("stall", STALLS)
@pytest.mark.parametrize("kind", [errors.Cancelled, errors.DeadlineExceeded, errors.Stalled])
async def test_a_stop_ends_a_request_that_hangs(server, stall, kind):
    server.script("Earlier.", STALLS[stall])
    seen = []
    agent = served(server, hooks=[seen.append], inactivity_timeout=1 if kind is errors.Stalled else 60)
    await agent.run("first")
    before = agent.history
    seen.clear()
    task = asyncio.create_task(agent.run("go", deadline=1 if kind is errors.DeadlineExceeded else None))
    await until(lambda: server.hanging.is_set() and (stall != "next event" or of(events.TextDelta, seen)))
    if kind is errors.Cancelled:
        agent.interrupt()
    with pytest.raises(kind) as caught:
        await task
    assert of(events.ModelResponseFinished, seen) == [events.ModelResponseFinished(1, False, str(caught.value))]
    assert (len(server.requests), agent.history, caught.value.turn.text) == (2, before, "")
    assert server.hung_up.wait(10)


async def test_a_stop_wins_over_a_reply_that_is_already_buffered(server):
    server.script("word " * 200)
    agent = served(server, hooks=[lambda event: isinstance(event, events.TextDelta) and agent.interrupt()])
    with pytest.raises(errors.Cancelled):
        await agent.run("go")
    assert agent.history == ()


async def test_complete_rounds_stay_and_the_partial_stream_is_dropped(server):
    server.script([("quick", {})], hang(delta(content="Par")))
    agent = served(server, [quick], hooks=[lambda event: isinstance(event, events.TextDelta) and agent.interrupt()])
    with pytest.raises(errors.Cancelled):
        await agent.run("go")
    assert [message.text for message in agent.history] == ["go", "", "finished"]


async def test_a_file_write_that_has_begun_finishes(folder):
    def stop_at_start(event):
        if isinstance(event, events.ToolStarted):
            agent.interrupt()

    agent = scripted([[call("write_file", path="a", content="x" * 10**6)]], tools.builtin(), hooks=[stop_at_start])
    with pytest.raises(errors.Cancelled) as caught:
        await agent.run("go")
    assert statuses(caught.value.turn) == ["ok"]
    assert [(path.name, path.stat().st_size) for path in folder.iterdir()] == [("a", 10**6)]


async def test_a_stop_reaches_a_turn_that_a_tool_started(folder):
    inner = scripted([[call("polite")]], [polite])
    outer = scripted([[call("ask")]], [tool(lambda: inner.run_sync("go"), name="ask")])
    task = asyncio.create_task(outer.run("go"))
    await until((folder / "polite").exists)
    outer.interrupt()
    with pytest.raises(errors.Cancelled) as caught:
        await task
    assert statuses(caught.value.turn) == ["cancelled"]
    assert "half of it" in inner.history[-1].text


@pytest.mark.parametrize("policy", [{"concurrency": "safe"}, {}])
@pytest.mark.parametrize("is_async", [False, True])
async def test_a_silent_tool_has_heartbeats_until_it_ends_and_never_trips_the_watchdog(policy, is_async):
    seen = []

    def long_enough():
        return any(beat.quiet > 0.5 for beat in of(events.ToolHeartbeat, seen))

    def plain():
        print("loss 0.3")
        wait_until(long_enough)

    async def awaiting():
        print("loss 0.3")
        await until(long_enough)

    slow = tool(awaiting if is_async else plain, name="slow", **policy)
    options = {"heartbeat_interval": 0.02, "inactivity_timeout": 0.3}
    assert (await scripted([[call("slow")], "."], [slow], hooks=[seen.append], **options).run("go")).status == "ok"
    await asyncio.sleep(0.1)
    last = of(events.ToolHeartbeat, seen)[-1]
    assert last.output == "loss 0.3\n"
    assert last.time <= of(events.ToolFinished, seen)[0].time


def test_a_tool_has_no_time_limit_by_default(monkeypatch):
    """Our loop's clock is made to run 15 minutes ahead, while the tool is silent."""
    real, ahead, seen = time.monotonic, [0], []
    monkeypatch.setattr(time, "monotonic", lambda: real() + ahead[0])

    def train():
        for ahead[0] in (900, 1900):
            while not any(beat.elapsed >= ahead[0] for beat in of(events.ToolHeartbeat, seen)):
                time.sleep(0.01)
        return "trained"

    agent = scripted([[call("train")], "."], [train], hooks=[seen.append])
    assert asyncio.run(agent.run("go")).calls[0].result == "trained"


def test_a_process_reports_its_value_its_error_and_its_death():
    def crash():
        kill(os.getpid())

    lock = threading.Lock()
    functions = {"pid": lambda: os.getpid(), "fail": lambda: 1 / 0, "crash": crash, "locked": lambda: lock.locked()}
    declared = [tool(function, name=name, concurrency="safe", run_in="process") for name, function in functions.items()]
    pid, failed, crashed, locked = calls_of(map(call, functions), declared)
    assert int(pid.result) != os.getpid()
    assert failed.result.startswith("ZeroDivisionError")
    assert ("exit code 15" if WINDOWS else "killed by SIGKILL") in crashed.result
    assert "can't be sent to another process" in locked.result


SCRIPT = """
import os, signal, sys, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform == "win32":  # only a console can send Ctrl-C there, and Windows then raises it on a new thread
    def press():
        while not os.path.exists("ctrl-c"):
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)
    threading.Thread(target=press, daemon=True).start()
from squilla_nb import Agent, tools
from squilla_nb.testing import ScriptedModel, call
model = ScriptedModel([[call("exec_command", command=sys.argv[1])]])
agent = Agent(model, tools=tools.builtin(), approve="all")
try:
    {}
except KeyboardInterrupt:
    print(agent.history[-1].text)
"""


@pytest.mark.parametrize("run", ["agent.run_sync('go')", "import asyncio; asyncio.run(agent.run('go'))"])
def test_ctrl_c_in_a_script_stops_the_tools_and_stays_a_keyboard_interrupt(folder, run):
    argv = [sys.executable, "-c", SCRIPT.format(run), SLEEP_WITH_PID]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as script:
        wait_until((folder / "pid").exists)
        (folder / "ctrl-c").touch() if WINDOWS else script.send_signal(signal.SIGINT)
        assert "The call was stopped" in script.communicate(timeout=30)[0]
    assert not is_running((folder / "pid").read_text())
