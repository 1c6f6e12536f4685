import asyncio
import dataclasses
import subprocess
import sys
import threading

import pytest
from support.turns import Gates, calls_of, of, scripted, served

import squilla_nb
from squilla_nb import Agent, AgentConfig, errors, events, testing, tool, tools
from squilla_nb.testing import ScriptedModel, call


def add(a: int, b: int = 1):
    return a + b


def test_the_exports_are_these_and_no_more():
    def exports(module):
        return " ".join(sorted(module.__all__))

    assert exports(squilla_nb) == "Agent AgentConfig CancelToken errors events is_interrupted plugins tool tools"
    assert exports(errors) == (
        "Cancelled DeadlineExceeded InvalidOutput ModelError ReplayError SquillaError "
        "Stalled ToolError TurnInterrupted UsageError"
    )
    assert exports(squilla_nb.plugins) == (
        "CallRequest Model Reply Usage register_provider register_summariser register_tools"
    )
    assert exports(testing) == "ScriptedModel call"
    assert exports(tools) == "builtin feishu mcp mcp_servers sessions web"
    assert exports(events) == (
        "CallDelta Event MapProgress ModelRequestStarted ModelResponseFinished Notice ReasoningDelta RenewalStarted "
        "RetryScheduled Steered TextDelta TextWithdrawn ToolFinished ToolHeartbeat ToolNotRun ToolPlaced ToolRequested "
        "ToolRerouted ToolResult ToolStarted ToolWaiting TurnFinished TurnStarted"
    )


def test_a_turn_imports_no_command_line_and_no_journal_and_httpx_keeps_its_own(server):
    code = f"""if True:
        import sys, squilla_nb
        squilla_nb.Agent("openai-chat:m", base_url="{server.url}").run_sync("Hello")
        assert not {{"rich", "click", "squilla_nb.journal.record"}} & sys.modules.keys()
        sys.modules["httpx"].main(["--help"])"""
    assert "HTTP client" in subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], encoding="utf-8")


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, squilla_nb; print(*{'IPython', 'ipywidgets', 'pydantic', 'httpx'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


async def test_a_turn_has_its_text_calls_and_usage_and_the_history_carries_over(server):
    server.script([("add", {"a": 2, "b": 3})], "Five.", "Yes.")
    agent = served(server, [add])
    turn = await agent.run("2 + 3?")
    assert (turn.text, turn.value, turn.status) == ("Five.", "Five.", "ok")
    assert (turn.usage.input_tokens, turn.usage.output_tokens) == (20, 4)
    (made,) = turn.calls
    assert (made.name, made.arguments, made.status, made.result) == ("add", {"a": 2, "b": 3}, "ok", "5")
    assert made.started <= made.ended
    await agent.run("Sure?")
    assert server.said("user") == ["2 + 3?", "Sure?"]
    assert [(message.role, message.text) for message in agent.history] == [
        *[("user", "2 + 3?"), ("assistant", ""), ("tool", "5"), ("assistant", "Five.")],
        *[("user", "Sure?"), ("assistant", "Yes.")],
    ]


async def test_hooks_and_the_iterator_get_the_same_frozen_events_in_order():
    hooked = []
    seen = [event async for event in scripted([[call("add", a=1)], "Two."], [add], hooks=[hooked.append]).run_turn("?")]
    assert all(one is other for one, other in zip(seen, hooked, strict=True))
    assert " ".join(type(event).__name__ for event in seen) == (
        "TurnStarted ModelRequestStarted ModelResponseFinished ToolRequested ToolStarted ToolFinished ToolResult "
        "ModelRequestStarted TextDelta ModelResponseFinished TurnFinished"
    )
    assert [event.time for event in seen] == sorted(event.time for event in seen)
    assert {event.turn_id for event in seen} == {seen[-1].turn.id}
    with pytest.raises(dataclasses.FrozenInstanceError):
        seen[0].prompt = "other"


@pytest.mark.parametrize("error", [RuntimeError, SystemExit])
async def test_a_hook_that_raises_fails_neither_the_turn_nor_other_hooks(error, caplog):
    def bad(event):
        raise error

    seen = []
    assert (await scripted(["Fine."], hooks=[bad, seen.append]).run("?")).text == "Fine."
    assert of(events.TurnFinished, seen)
    assert len(caplog.records) == 1


async def test_every_event_arrives_before_the_error_is_raised():
    seen = []
    with pytest.raises(errors.ModelError, match="no reply left") as caught:
        async for event in scripted([[call("add", a=1)]], [add]).run_turn("?"):
            seen.append(event)
    assert seen[-1].turn is caught.value.turn
    assert (caught.value.turn.status, caught.value.turn.calls[0].result) == ("failed", "2")


async def test_run_sync_works_inside_a_running_loop_and_on_another_thread():
    agent = scripted([[call("add", a=1)], "One.", "Two."], [add])
    assert agent.run_sync("?").text == "One."
    assert (await asyncio.to_thread(agent.run_sync, "?")).text == "Two."


def test_one_agent_serves_several_loops_in_turn(server):
    agent = served(server)
    assert [asyncio.run(agent.run("?")).text for _ in range(2)] == ["done", "done"]


async def test_a_second_turn_at_once_is_an_error_and_harms_nothing():
    gates = Gates()
    agent = scripted([[call("hold", name="a")], "Done."], [gates.hold])
    first = asyncio.create_task(agent.run("?"))
    await gates.expect("a")
    with pytest.raises(errors.SquillaError, match="already running"):
        await agent.run("again")
    gates.open("a")
    assert (await first).text == "Done."


async def test_a_kernel_tool_runs_on_the_waiting_thread_however_it_waits():
    where = tool(lambda: threading.current_thread().name, name="where", run_in="kernel")
    agent = scripted([[call("where")], "."] * 2, [where])
    assert agent.run_sync("?").calls[0].result == (await agent.run("?")).calls[0].result == "MainThread"


def test_a_turn_cannot_start_from_a_kernel_job_but_can_from_a_thread():
    def ask():
        return scripted(["inner"]).run_sync("?").text

    both = [tool(ask, name="kernel", run_in="kernel"), tool(ask, name="thread")]
    on_kernel, on_thread = calls_of([call("kernel"), call("thread")], both)
    assert (on_kernel.status, on_thread.result) == ("error", "inner")
    assert 'run_in="thread"' in on_kernel.result


def test_what_a_tool_prints_passes_through_and_stands_for_a_missing_result(capsys):
    def talk():
        print("hello")

    assert calls_of([call("talk")], [talk])[0].result == "hello"
    assert capsys.readouterr().out == "hello\n"
    assert "write" not in vars(sys.stdout)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: Agent("opnai-chat:x"), 'Did you mean "openai-chat"'),
        (lambda: Agent(3), "model object"),
        (lambda: Agent("openai-chat:x", base_url="localhost:8080"), "full address"),
        (lambda: Agent("openai-chat:x", base_url="http://127.0.0.1:99999"), "full address"),
        (lambda: Agent("openai-chat:x", api_key="a\nX-Evil: 1"), "Copy the key again"),
        (lambda: Agent("local:nonesuch.gguf"), "no file"),
        (lambda: Agent(approve="ask"), '"all", "none" or a function'),
        (lambda: Agent(tools=[add, tool(lambda: 1, name="add")]), "Two tools"),
        (lambda: Agent(tools=[tools.builtin()]), "Unpack"),
        (lambda: Agent(hooks=[asyncio.sleep]), "plain functions"),
        (lambda: AgentConfig(max_iterations=0), "1 or more"),
        (lambda: AgentConfig(heartbeat_interval=float("nan")), "above 0"),
        (lambda: AgentConfig(tool_failure_guardrail=(5, 2)), "warn at, end at"),
        (lambda: ScriptedModel([3]), "must be a string"),
        (lambda: scripted([]).run_sync("  "), "some text"),
        (lambda: scripted([]).run_sync("?", deadline="soon"), "number of seconds"),
        (lambda: tools.builtin("/no/such/folder"), "not a folder"),
    ],
)
def test_bad_arguments_say_what_to_do(make, says):
    with pytest.raises(errors.UsageError, match=says):
        make()
