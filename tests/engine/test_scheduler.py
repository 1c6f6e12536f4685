import asyncio
import threading

import pytest
from support import until
from support.turns import Gates, calls_of, of, scripted, statuses

from squilla_nb import events, is_interrupted, tool
from squilla_nb.engine.interfaces import Rerouted
from squilla_nb.testing import call
from squilla_nb.types.tool import Policy, Tool


@pytest.fixture
def gates():
    return Gates()


def start(gates, calls, *extra, **options):
    async def work(n: str, key: object = None):
        return await gates.hold(n)

    tools = [
        tool(work, name="read", concurrency="safe"),
        tool(work, name="write"),
        tool(work, name="db", concurrency="safe", group="db", limit=4),
        tool(work, name="db2", concurrency="safe", group="db", limit=4),
        tool(work, name="put", key="key"),
        tool(work, name="get", key=lambda key: key),
        *extra,
    ]
    return asyncio.create_task(scripted([calls, "done"], tools, **options).run("go"))


async def finish(gates, task):
    gates.open("*")
    return await task


async def test_six_safe_calls_overlap_and_the_seventh_waits(gates):
    task = start(gates, [call("read", n=n) for n in "abcdefg"])
    await gates.expect(*"abcdef")
    gates.open("c")
    await gates.expect(*"abdefg")
    await finish(gates, task)


async def test_a_cap_of_two_holds(gates):
    task = start(gates, [call("read", n=n) for n in "abcd"], max_safe_tool_concurrency=2)
    await gates.expect("a", "b")
    gates.open("a")
    await gates.expect("b", "c")
    await finish(gates, task)


async def test_a_group_limit_of_four_holds_across_tools_and_leaves_the_other_slots_free(gates):
    calls = [call("db" if n in "ace" else "db2", n=n) for n in "abcdef"] + [call("read", n=n) for n in "xyz"]
    task = start(gates, calls)
    await gates.expect(*"abcdxy")
    gates.open("x", "y", "z")
    await gates.expect(*"abcd")
    gates.open("b")
    await gates.expect(*"acde")
    await finish(gates, task)


async def test_a_write_waits_for_all_earlier_reads_and_later_reads_wait_for_it(gates):
    task = start(gates, [call("read", n="a"), call("read", n="b"), call("write", n="w"), call("read", n="c")])
    await gates.expect("a", "b")
    gates.open("a")
    await gates.expect("b")
    gates.open("b")
    await gates.expect("w")
    gates.open("w")
    await gates.expect("c")
    await finish(gates, task)


async def test_equal_keys_keep_their_order_across_tools_while_different_keys_overlap(gates):
    calls = [call("put", n="a1", key="a"), call("get", n="a2", key="a"), call("put", n="a3", key="a")]
    task = start(gates, [*calls, call("put", n="b", key="b"), call("read", n="r")])
    await gates.expect("a1", "b", "r")
    gates.open("a1")
    await gates.expect("a2", "b", "r")
    await finish(gates, task)


async def test_a_call_that_waits_for_its_key_holds_no_slot(gates):
    calls = [call("put", n=n, key=["same"]) for n in "abc"]
    task = start(gates, [*calls, call("read", n="r")], max_safe_tool_concurrency=2)
    await gates.expect("a", "r")
    await finish(gates, task)


@pytest.mark.parametrize("name", ["put", "get"])
async def test_a_missing_key_makes_a_call_run_alone(gates, name):
    task = start(gates, [call("read", n="a"), call(name, n="k"), call("read", n="b")])
    for running in "akb":
        await gates.expect(running)
        gates.open(running)
    await task


async def test_a_key_function_may_take_all_the_arguments_as_a_dict(gates):
    async def touch(path: str):
        return await gates.hold(path)

    calls = [call("touch", path=path) for path in "aAb"]
    task = start(gates, calls, tool(touch, key=lambda arguments: arguments["path"].lower()))
    await gates.expect("a", "b")
    await finish(gates, task)


async def test_a_timeout_starts_only_when_the_call_runs(gates):
    async def quick(key: str):
        return "fine"

    task = start(gates, [call("put", n="a", key="k"), call("quick", key="k")], tool(quick, key="key", timeout=0.2))
    await gates.expect("a")
    await asyncio.sleep(0.3)
    assert statuses(await finish(gates, task)) == ["ok", "ok"]


async def test_results_come_in_call_order_and_endings_as_they_happen(gates):
    seen = []
    task = start(gates, [call("read", n=n) for n in "abc"], hooks=[seen.append])
    await gates.expect(*"abc")
    for count, name in enumerate("cba", 1):
        gates.open(name)
        await until(lambda count=count: len(of(events.ToolFinished, seen)) == count)
    turn = await task
    assert [event.result for event in of(events.ToolFinished, seen)] == list("cba")
    assert [event.result for event in of(events.ToolResult, seen)] == list("abc")
    assert [call.result for call in turn.calls] == list("abc")


async def test_a_failing_call_leaves_its_siblings_alone(gates):
    @tool(concurrency="safe")
    def broken():
        raise OSError("disk on fire")

    task = start(gates, [call("read", n="a"), call("broken"), call("nonesuch"), call("read", n="b")], broken)
    await gates.expect("a", "b")
    turn = await finish(gates, task)
    assert statuses(turn) == ["ok", "error", "error", "ok"]
    assert turn.calls[1].result.startswith("OSError: disk on fire")


def test_plain_functions_overlap_too():
    everyone = threading.Barrier(6, timeout=10)
    calls = calls_of([call("meet")] * 6, [tool(lambda: everyone.wait(), name="meet", concurrency="safe")])
    assert sorted(call.result for call in calls) == list("012345")


async def test_cancelling_the_callers_task_reaches_every_tool(gates):
    polling = []

    @tool(concurrency="safe")
    def poll():
        polling.append("began")
        while not is_interrupted():
            threading.Event().wait(0.002)
        polling.append("saw the stop")

    task = start(gates, [call("read", n="a"), call("put", n="b", key=1), call("poll"), call("write", n="w")], poll)
    await gates.expect("a", "b")
    await until(lambda: polling)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (gates.running, gates.started, polling) == (set(), ["a", "b"], ["began", "saw the stop"])


async def test_a_call_that_sees_everything_overlaps_with_reads_and_with_no_write(gates):
    async def hold(name: str):
        return await gates.hold(name)

    policies = {
        "look": Policy("safe", only_reads=True, sees_everything=True),
        "read": Policy("safe", only_reads=True),
        "write": Policy("keyed", key=lambda _: "file"),
    }
    tools = [Tool(hold, name, policy) for name, policy in policies.items()]
    calls = [call(name.rstrip("12"), name=name) for name in ("write1", "look1", "read", "look2", "write2")]
    running = asyncio.create_task(scripted([calls, "done"], tools).run("go"))
    for together in (["write1"], ["look1", "read", "look2"], ["write2"]):
        await gates.expect(*together)
        gates.open(*together)
    assert statuses(await running) == ["ok"] * 5


async def test_a_rerouted_call_waits_for_those_beside_it_and_gets_one_result(gates):
    seen = []

    async def hold(name: str):
        return await gates.hold(name)

    async def give_up(name: str):
        raise Rerouted(Tool(hold, "give_up"), "elsewhere")

    tools = [Tool(give_up, "give_up", Policy("safe")), Tool(hold, "hold", Policy("safe"))]
    calls = [call("give_up", name="moved"), call("hold", name="beside")]
    running = asyncio.create_task(scripted([calls, "done"], tools, hooks=[seen.append]).run("go"))
    for name in ("beside", "moved"):
        await gates.expect(name)
        gates.open(name)
    assert [item.result for item in (await running).calls] == ["moved", "beside"]
    assert [len(of(kind, seen)) for kind in (events.ToolStarted, events.ToolRerouted, events.ToolFinished)] == [2, 1, 2]
