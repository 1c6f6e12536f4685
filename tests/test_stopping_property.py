"""Random tool mixes, policies, failures and moments to stop. Each seed is a test of its own."""

import asyncio
import contextlib
import random
import time
from collections import Counter

import pytest
from support.server import cut_off, delta, fragment, status
from support.server import events as stream
from support.turns import of, served

from squilla_nb import CancelToken, errors, events, is_interrupted, tool, tools

POLICIES = {
    "safe": {"concurrency": "safe"},
    "group": {"concurrency": "safe", "group": "g", "limit": 2},
    "keyed": {"key": "key"},
    "mutex": {},
}


def end(fate):
    if fate != "ok":
        raise {"error": ValueError, "exit": SystemExit, "cancel": asyncio.CancelledError}[fate]


async def coroutine(ms: int, fate: str, key: str | None = None):
    await asyncio.sleep(ms / 1000)
    end(fate)


def thread(ms: int, fate: str, key: str | None = None):
    until = time.monotonic() + ms / 1000
    while time.monotonic() < until and not is_interrupted():
        time.sleep(0.001)
    end(fate)


def draw_tools(draw):
    kinds = {"coroutine": (coroutine, None), "thread": (thread, None), "kernel": (thread, "kernel")}
    return [
        tool(
            function,
            name=f"{policy}_{kind}",
            run_in=place,
            timeout=draw.choice([None, None, None, 0.008]),
            approve=draw.random() < 0.2,
            **options,
        )
        for policy, options in POLICIES.items()
        for kind, (function, place) in kinds.items()
        if kind != "kernel" or draw.random() < 0.2
    ]


def draw_reply(draw, names):
    def one_call():
        if draw.random() < 0.05:
            return "exec_command", {"command": "sleep 0.01"}
        fate = draw.choice(["ok"] * 6 + ["error", "exit", "cancel"])
        arguments = {"ms": draw.choice([0, 2, 15, "soon"]), "fate": fate, "key": draw.choice(["a", "a", "b", None])}
        return draw.choice([*names, "unknown"]), arguments

    faults = [
        status(503),
        cut_off(delta(content="Par"), fragment(0, "x", names[0], "{")),
        stream(fragment(0, "x", names[0], "{oops"), fragment(1, "x", names[0], "{}"), delta("tool_calls"), "[DONE]"),
    ]
    return draw.choice(faults) if draw.random() < 0.25 else [one_call() for _ in range(draw.randint(1, 9))]


def check_scheduling(seen, cap):
    order, running, begun = {}, {}, []
    for event in seen:
        if isinstance(event, events.ToolRequested):
            order[event.call_id] = len(order)
        elif isinstance(event, events.ToolFinished):
            del running[event.call_id]
        elif isinstance(event, events.ToolStarted):
            policy = event.name.partition("_")[0]
            key = event.arguments.get("key") if policy == "keyed" else None
            alone = policy in ("mutex", "exec") or (policy == "keyed" and key is None)

            def conflicts(other, alone=alone, key=key):
                return alone or other[1] or (key is not None and key == other[2])

            assert not any(map(conflicts, running.values()))
            assert not any(conflicts(other) and other[3] > order[event.call_id] for other in begun)
            running[event.call_id] = policy, alone, key, order[event.call_id]
            begun.append(running[event.call_id])
            assert len(running) <= cap
            assert sum(other[0] == "group" for other in running.values()) <= 2
    assert not running


@pytest.mark.parametrize("seed", range(150))
async def test_the_rules_hold_wherever_a_stop_lands(server, folder, no_backoff, seed):
    draw = random.Random(seed)
    mine = draw_tools(draw)
    server.script(*(draw_reply(draw, [item.name for item in mine]) for _ in range(draw.randint(1, 3))))
    cap, stop_at, seen, token = draw.randint(1, 6), draw.randint(1, 45), [], CancelToken()
    how = draw.choice(["interrupt", "token", "task", "deadline", "never"])
    loop, answers = asyncio.get_running_loop(), random.Random(seed)

    def hook(event):
        seen.append(event)
        if len(seen) == stop_at and not task.done():
            stops = {"interrupt": agent.interrupt, "token": token.cancel}
            stops["task"] = lambda: loop.call_soon_threadsafe(task.cancel)
            stops.get(how, lambda: None)()

    async def approve(_):
        await asyncio.sleep(0.001)
        return answers.random() < 0.7

    agent = served(server, [*mine, *tools.builtin()], hooks=[hook], approve=approve, max_safe_tool_concurrency=cap)
    task = asyncio.create_task(agent.run("go", cancel=token, deadline=stop_at / 500 if how == "deadline" else None))
    with contextlib.suppress(errors.Cancelled, errors.DeadlineExceeded, asyncio.CancelledError):
        await task

    def ids(*kinds):
        return [event.call_id for event in of(kinds, seen)]

    (finished,) = of(events.TurnFinished, seen)
    assert finished is seen[-1]
    check_scheduling(seen, cap)
    assert ids(events.ToolRequested) == ids(events.ToolResult) == [call.id for call in finished.turn.calls]
    assert Counter(ids(events.ToolFinished, events.ToolNotRun)) == Counter(set(ids(events.ToolRequested)))
    attempts = [
        [event.attempt for event in of(kind, seen)]
        for kind in (events.ModelRequestStarted, events.ModelResponseFinished)
    ]
    assert attempts[0] == attempts[1]
    assert bool(agent.history) == any(event.success for event in of(events.ModelResponseFinished, seen))

    server.replies.clear()
    how = "never"
    assert (await agent.run("next")).text == "done"  # the server refuses a history that is not well formed
    assert server.said("tool") == [call.result for call in finished.turn.calls]
