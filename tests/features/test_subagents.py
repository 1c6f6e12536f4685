"""Sub-agents, through the Python API."""

import asyncio
import contextlib
import json
import time
from collections import Counter

import pytest
from support import until
from support.server import by_prompt, hang, status
from support.turns import Gates, of, served, statuses

from squilla_nb import Agent, AgentConfig, errors, events, tool, tools
from squilla_nb.testing import ScriptedModel, call

WAIT = call("sessions_wait")


def spawn(*tasks):
    return [call("sessions_spawn", task=task) for task in tasks]


def send(key, message):
    return call("sessions_send", session_key=key, message=message)


def team(scripts, mine=(), *, journal=None, replay=None, hooks=(), approve="all", **config):
    """Each prompt has its script. Any other is answered with itself in capitals."""
    model = ScriptedModel(lambda prompt: scripts.get(prompt, prompt.upper()))
    options = {"approve": approve, "hooks": hooks, "journal": journal, "replay": replay}
    return Agent(model, tools=[*mine, *tools.sessions()], config=AgentConfig(**config), **options)


async def test_children_get_their_keys_at_once_overlap_and_are_waited_for():
    gates, seen = Gates(), []
    scripts = {"go": [[*spawn("a", "b"), WAIT], "done"], **{n: [[call("hold", name=n)], f"{n}!"] for n in "ab"}}
    agent = team(scripts, [tool(gates.hold, concurrency="safe")], hooks=[seen.append], max_safe_tool_concurrency=1)
    task = asyncio.create_task(agent.run("go"))
    await gates.expect("a", "b")
    assert [event.result for event in of(events.ToolResult, seen)] == ["agent-1", "agent-2"]
    gates.open("b", "a")
    turn = await task
    assert turn.calls[2].result == '<answer of="agent-1">\na!\n</answer>\n<answer of="agent-2">\nb!\n</answer>'
    started = [(event.name, event.parent_id) for event in of(events.TurnStarted, seen)]
    assert started == [(None, None), ("agent-1", turn.calls[0].id), ("agent-2", turn.calls[1].id)]
    assert seen[-1].turn is turn and "a!" not in [message.text for message in agent.history]


async def test_a_child_has_its_own_conversation_remembers_it_across_turns_and_counts_in_the_cost(server):
    ask = [("sessions_send", {"session_key": "agent-1", "message": "more"})]
    server.otherwise = by_prompt({"go": [[("sessions_spawn", {"task": "job"})], "ok"], "again": [ask, "ok"]}, "mine")
    agent = served(server, tools.sessions(), prices={"m": (1e5, 0)})
    first = await agent.run("go")
    assert (first.usage.input_tokens, first.usage.cost) == (30, 3)
    assert (await agent.run("again")).calls[0].result == "mine"
    assert server.said("user", -2) == ["job", "more"] and server.said("assistant", -2) == ["mine"]
    assert "sub-agent" in server.said("system", -2)[0] and not server.said("system", -1)


async def test_sends_to_different_children_overlap_and_sends_to_one_keep_their_order():
    gates = Gates()
    sends = [send("agent-1", "a1"), send("agent-1", "a2"), send("agent-2", "b1")]
    scripts = {
        "go": [spawn("a", "b"), sends, "done"],
        **{n: [[call("hold", name=n)], n] for n in ("a", "a1", "a2", "b1")},
    }
    task = asyncio.create_task(team(scripts, [tool(gates.hold, concurrency="safe")]).run("go"))
    await gates.expect("a", "b1")  # the first send waits for the child's task
    for opened, running in [("a", "a1"), ("a1", "a2")]:
        gates.open(opened)
        await gates.expect(running, "b1")
    gates.open("*")
    assert [made.result for made in (await task).calls[2:]] == ["a1", "a2", "b1"]


async def test_a_parent_that_has_answered_still_waits_for_its_children():
    gates = Gates()
    agent = team(
        {"go": [spawn("a"), "bye"], "a": [[call("hold", name="a")], "late"], "so?": [[WAIT], "ok"]}, [gates.hold]
    )
    task = asyncio.create_task(agent.run("go"))
    await gates.expect("a")
    assert not task.done()
    gates.open("a")
    assert (await task).text == "bye" and "late" in (await agent.run("so?")).calls[0].result


@pytest.mark.parametrize(
    ("policy", "most"),
    [
        ({}, 1),
        ({"key": lambda: "k"}, 1),
        ({"concurrency": "safe", "group": "g", "limit": 2}, 2),
        ({"concurrency": "safe"}, 8),
    ],
    ids=["mutex", "keyed", "group", "safe"],
)
async def test_the_lock_keys_and_group_limits_cover_a_whole_family(policy, most):
    gates = Gates()

    def holds(name):
        return [call("hold", name=f"{name}{n}") for n in (1, 2)]

    scripts = {"go": [[*spawn("a", "b"), *holds("p"), WAIT], "ok"], "a": [[*spawn("c"), *holds("a"), WAIT], "ok"]}
    scripts |= {name: [holds(name), "ok"] for name in "bc"}
    task = asyncio.create_task(team(scripts, [tool(gates.hold, **policy)]).run("go"))
    while len(gates.opened) < 8:
        await until(lambda: len(gates.running - gates.opened) >= min(most, 8 - len(gates.opened)))
        await asyncio.sleep(0.01)
        assert len(gates.running) <= most
        gates.open(min(gates.running - gates.opened))
    assert set(statuses(await task)) == {"ok"}


async def test_a_child_does_not_overwrite_what_its_sibling_wrote_after_it_had_read(folder):
    (folder / "notes").write_text("start")
    read, gates = call("read_file", path="notes"), Gates()
    scripts = {n: [[read], [call("hold", name=n)], [call("write_file", path="notes", content=n)], n] for n in "ab"}
    agent = team(
        scripts | {"go": [[*spawn("a", "b"), WAIT], "ok"]}, [tool(gates.hold, concurrency="safe"), *tools.builtin()]
    )
    task = asyncio.create_task(agent.run("go"))
    await gates.expect("a", "b")
    gates.open("a")

    def is_written():
        with contextlib.suppress(PermissionError):  # Windows opens no file while it is being replaced
            return (folder / "notes").read_text() == "a"

    await until(is_written)
    gates.open("b")
    await task
    assert (folder / "notes").read_text() == "a"


async def test_children_ask_their_parents_approver_one_at_a_time():
    asked, asking = [], []

    async def approve(pending):
        asking.append(pending)
        await asyncio.sleep(0.01)
        asked.append((asking.pop().arguments["name"], len(asking)))
        return pending.arguments["name"] == "a" or "not that one"

    risky, seen = tool(lambda name: name, name="risky", approve=True, concurrency="safe"), []
    scripts = {"go": [[*spawn("a", "b"), WAIT], "ok"], **{n: [[call("risky", name=n)], "ok"] for n in "ab"}}
    await team(scripts, [risky], approve=approve, hooks=[seen.append]).run("go")
    assert asked == [("a", 0), ("b", 0)]
    assert [event.status for event in of(events.ToolResult, seen) if event.name == "risky"] == ["ok", "denied"]


async def test_limits_unknown_keys_and_empty_tasks_get_clear_results():
    seen = []
    scripts = {"go": [[WAIT, *spawn(" ", "a"), WAIT], [*spawn("x", "y"), send("agent-7", "hi")], "ok"]}
    scripts |= {"a": [[*spawn("b"), WAIT], "ok"], "b": [spawn("c"), "ok"]}
    results = [made.result for made in (await team(scripts, hooks=[seen.append], max_subagents=3).run("go")).calls]
    assert "no sub-agents" in results[0] and "text is empty" in results[1] and results[2:5:2] == ["agent-1", "agent-2"]
    assert "3 sub-agents, which is the limit" in results[5]
    assert 'no sub-agent "agent-7"' in results[6] and "The keys are: agent-1" in results[6]
    nested = [event.result for event in of(events.ToolResult, seen) if event.parent_id]
    assert nested[0] == "agent-1.1" and "may nest 2 deep" in nested[1]


async def test_a_failing_child_leaves_its_parent_and_siblings_alone(server):
    spawns = [("sessions_spawn", {"task": task}) for task in ("bad", "good")]
    server.otherwise = by_prompt({"go": [[*spawns, ("sessions_wait", {})], "ok"], "bad": [status(400)]}, "fine")
    answers = (await served(server, tools.sessions()).run("go")).calls[2].result
    assert "It did not finish: 127.0.0.1" in answers and "\nfine\n" in answers


async def test_a_stop_ends_every_child_and_keeps_what_each_had_finished(server):
    gates, seen = Gates(), []
    spawns = [("sessions_spawn", {"task": task}) for task in ("tool", "model", "quick")]
    scripts = {"go": [[*spawns, ("sessions_wait", {})]], "tool": [[("hold", {"name": "t"})]], "model": [hang()]}
    server.otherwise = by_prompt(scripts | {"so?": [[("sessions_wait", {})], "ok"]}, "finished early")
    agent = served(server, [gates.hold, *tools.sessions()], hooks=[seen.append])
    task = asyncio.create_task(agent.run("go"))
    await until(lambda: gates.running and server.hanging.is_set() and of(events.TurnFinished, seen))
    agent.interrupt()
    with pytest.raises(errors.Cancelled) as stopped:
        await task
    assert statuses(stopped.value.turn) == ["ok", "ok", "ok", "cancelled"] and not gates.running
    assert len(of(events.TurnFinished, seen)) == 4 and server.hung_up.wait(5)
    answers = (await agent.run("so?")).calls[0].result
    assert answers.count("It did not finish: Interrupted.") == 2 and "finished early" in answers


async def test_a_parents_failure_ends_its_children(server):
    gates = Gates()

    def fail(exchange):
        while not gates.running:
            time.sleep(0.005)
        status(400)(exchange)

    server.otherwise = by_prompt({"go": [[("sessions_spawn", {"task": "a"})], fail], "a": [[("hold", {"name": "a"})]]})
    with pytest.raises(errors.ModelError):
        await served(server, [gates.hold, *tools.sessions()]).run("go")
    assert not gates.running


async def test_a_replay_gives_the_same_keys_and_runs_the_childrens_calls_in_their_recorded_order(folder):
    log, delays = [], {}

    @tool(concurrency="safe")
    async def think(name: str):
        await (asyncio.sleep(delays[name]) if delays else until(lambda: name == "b" or log))

    def note(name: str):
        log.append(name)
        return "".join(log)

    scripts = {"go": [[*spawn("a", "b", "lost"), WAIT], "done"], "lost": [], "more": [[send("agent-2", "hi")], "ok"]}
    scripts |= {n: [[call("think", name=n)], [call("note", name=n)], n] for n in "ab"}
    first = await team(scripts, [think, note], journal="j.jsonl").run("go")
    assert log == ["b", "a"] and json.loads((folder / "j.jsonl").read_text("utf-8"))["squilla_record"] == 4

    log.clear()
    delays.update(a=0.0, b=0.15)
    agent = team(scripts, [think, note], journal="j.jsonl")
    again = await agent.run("go")
    assert log == ["b", "a"] and again.replayed and not again.stale
    assert [made.result for made in again.calls] == [made.result for made in first.calls]
    assert (await agent.run("more")).calls[0].result == "HI"

    with pytest.raises(errors.ReplayError, match=r'note\(b\) gave another result \(was "b", now "bab"\)'):
        await team(scripts, [think, note], journal="j.jsonl", replay="strict").run("go")


async def test_a_childs_call_that_no_longer_works_stops_the_whole_replay(folder):
    values = [1]
    scripts, take = (
        {"go": [[*spawn("a"), WAIT], "ok"], "a": [[call("take")], "ok"]},
        tool(lambda: values.pop(), name="take"),
    )
    await team(scripts, [take], journal="j.jsonl").run("go")
    with pytest.raises(errors.ReplayError, match=r"take\(\) had worked"):
        await team(scripts, [take], journal="j.jsonl").run("go")


async def test_a_childs_recorded_approval_counts_only_as_it_was_signed(folder):
    ran, asked = Counter(), []
    risky = tool(lambda name: ran.update([name]), name="risky", approve=True, replay="run")
    scripts = {"go": [[*spawn("a"), WAIT], "ok"], "a": [[call("risky", name="mild")], "ok"]}
    await team(scripts, [risky], journal="j.jsonl").run("go")
    await team(scripts, [risky], journal="j.jsonl", approve=asked.append).run("go")
    assert ran == {"mild": 2} and not asked
    (folder / "j.jsonl").write_text((folder / "j.jsonl").read_text().replace("mild", "wild"))
    with pytest.raises(errors.ReplayError):
        await team(scripts, [risky], journal="j.jsonl", approve=asked.append).run("go")
    assert ran == {"mild": 2} and len(asked) == 1
