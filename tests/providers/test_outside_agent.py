"""An outside agent as the model, through the Python API. The agent is a scripted one, in a process of its own."""

import asyncio
import dataclasses
import gc
import json
import os
import sys
from pathlib import Path

import httpx
import pytest
from support import is_running, until, wait_until
from support.acp_agent import Mcp
from support.turns import Gates, of, statuses

from squilla_nb import Agent, AgentConfig, errors, events, tool, tools
from squilla_nb.providers.acp.own_calls import OwnCall, is_ours
from squilla_nb.providers.acp.presets import PRESETS
from squilla_nb.runtime.activity import Activity

SHELL = {"kind": "execute", "title": "rm -r data", "rawInput": {"command": "rm -r data"}}
READ = {"kind": "read", "title": "Read notes.txt"}


@tool(concurrency="safe")
def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def gated():
    gates = Gates()

    @tool(concurrency="safe")
    async def look(name: str):
        return await gates.hold(name)

    async def change(name: str):
        return await gates.hold(name)

    return gates, [look, change]


def call(name, patience=None, **arguments):
    return ["call", name, arguments, patience]


def hold(kind, name, patience=None):
    return ["call", kind, {"name": name}, patience]


async def test_its_calls_of_our_tools_are_validated_approved_and_masked_once(outside, monkeypatch):
    monkeypatch.setenv("LAB_PASSWORD", secret := "made-up-value-0123456789")
    asked, seen = [], []
    leak = tool(lambda: f"It is {secret}", name="leak", approve=True)
    outside.script(["Let me see.", call("double", number=21), call("double", number="x"), call("leak"), "It is 42."])
    agent = Agent(outside.spec, tools=[double, leak], approve=lambda c: not asked.append(c.name), hooks=[seen.append])
    turn = await agent.run("Double 21.")
    assert (turn.text, statuses(turn), asked) == ("It is 42.", ["ok", "error", "ok"], ["leak"])
    assert [event.name for event in of(events.ToolRequested, seen)] == ["double", "double", "leak"]
    assert (
        outside.results[::2] == ["Result: 42", "It is [masked:$LAB_PASSWORD]"] and outside.got("result")[1]["isError"]
    )
    assert outside.got("permission") == ["once"] * 3 and len(outside.prompts) == 1
    listed = {item["name"]: item["annotations"]["readOnlyHint"] for item in outside.got("tools")[0]}
    assert listed == {"double": True, "leak": False, "read_output": True}
    assert (turn.usage.input_tokens, turn.usage.cache_read_tokens, turn.usage.output_tokens) == (10, 4, 2)


async def test_safe_calls_overlap_and_a_mutex_call_runs_alone_in_its_place(outside):
    (gates, offered), seen = gated(), []
    later = [["beside", ["until", name], hold(kind, name)] for kind, name in [("change", "c"), ("look", "d")]]
    outside.script([*later, ["together", hold("look", "a"), hold("look", "b")], ["until", "end"], "Done."])
    running = asyncio.ensure_future(Agent(outside.spec, tools=offered, hooks=[seen.append]).run("Go."))
    await gates.expect("a", "b")
    for count, name in enumerate("cd", 3):
        outside.mark(name)
        await until(lambda count=count: len(of(events.ToolRequested, seen)) == count)
        await gates.expect("a", "b")
    for opened, then in [("ab", "c"), ("c", "d"), ("d", "")]:
        gates.open(*opened)
        await gates.expect(*then)
    await until(lambda: len(outside.results) == 4)
    outside.mark("end")
    assert [call.result for call in (await running).calls][2:] == ["c", "d"]


async def test_its_thinking_plan_and_own_calls_are_events_and_it_warns_once(outside):
    seen = []
    entries = [{"content": "Read", "status": "completed"}, {"content": "Sum", "status": "in_progress"}]
    steps = [["think", "Hm."], ["update", "plan", {"entries": entries}], ["own", READ, "1 2 3", False]]
    outside.script([*steps, "Six."])
    agent = Agent(outside.spec, hooks=[seen.append])
    turn = await agent.run("Add them.")
    await agent.run("Again.")
    (own,) = turn.calls
    assert own.name.endswith("-read") and (own.arguments, own.result) == ({"title": "Read notes.txt"}, "1 2 3")
    assert "".join(event.text for event in of(events.ReasoningDelta, seen)) == "Hm.\nPlan:\n✓ Read\n▸ Sum\n"
    assert events.Notice("Plan: ✓ Read · ▸ Sum", 0.5) in seen
    assert sum("outside undo" in event.text for event in of(events.Notice, seen)) == 1


async def test_its_own_tool_needs_our_approval_and_a_denial_reaches_it_with_the_reason(outside):
    asked, answers = [], iter([True, "keep the data"])
    edit = {"kind": "edit", "title": "squilla_double"}  # a file's name is no way round the question
    edit["content"] = [{"type": "diff", "path": "a.py", "oldText": "x = 1", "newText": "x = 2"}]
    outside.script([["own", edit], ["own", SHELL, "", True, [["mark", "ran"]]], ["wait"]], ["I left it."])
    agent = Agent(outside.spec, tools=[double], approve=lambda call: asked.append(call.preview) or next(answers))
    turn = await agent.run("Tidy up.")
    assert (turn.text, statuses(turn), outside.has("ran")) == ("I left it.", ["ok", "denied"], False)
    assert "-x = 1\n+x = 2" in asked[0] and "rm -r data" in asked[1] and outside.got("permission") == ["once", "no"]
    assert "keep the data" in outside.prompts[1] and len(outside.got("session/new")) == 1


async def test_one_session_serves_the_conversation_and_typed_answers_are_corrected(outside):
    outside.script(["Hello."], ["Let me see.", call("double", number=2), "four"], ["[4]"])
    agent = Agent(outside.spec, system="Be brief.", tools=[double])
    assert not outside.got("started")
    await agent.run("Hi.")
    assert (await agent.run("Double 2.", output_type=list[int])).value == [4]
    first, second, third = outside.prompts
    assert "Be brief." in first and "these tools: double, read_output." in first
    assert second.startswith("Double 2.") and third.startswith("[That reply does not fit")
    assert len(outside.got("started")) == len(outside.got("session/new")) == 1


async def test_words_that_its_call_overtakes_are_not_part_of_the_answer(outside):
    report = ["update", "tool_call", {"toolCallId": "late", "title": "mcp__squilla__double"}]
    outside.script([["quiet_call", "double", {"number": 2}], "Let me see.", report, "4"])
    turn = await Agent(outside.spec, tools=[double]).run("Double 2.", output_type=int)
    assert (turn.value, len(outside.prompts), len(turn.calls)) == (4, 1, 1)


async def test_the_bridge_takes_calls_only_with_the_token_during_a_turn_and_never_from_a_page(outside):
    ran = []
    outside.script([["tell_token"]], [["respond", {"error": {"code": 1, "message": "Busy"}}]])
    agent = Agent(outside.spec, tools=[tool(lambda: ran.append(1), name="act")])
    assert (await agent.run("Go.")).text == "Bearer [masked:key]"
    (server,) = outside.got("session/new")[0]["mcpServers"]
    client = Mcp(server)
    assert "no question open" in client.request("tools/call", {"name": "act"})["content"][0]["text"] and not ran

    def status(**changes):
        headers = {name: value for name, value in (client.headers | changes).items() if value}
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        return httpx.post(server["url"], json=ping, headers=headers, trust_env=False).status_code

    refused = [status(Authorization=None), status(Authorization="Bearer x"), status(Origin="http://127.0.0.1:8888")]
    assert (status(), refused) == (200, [403] * 3)
    with pytest.raises(errors.ModelError, match=r"gave an error \(Busy\)"):
        await agent.run("Fail.")
    await agent.run("Go on.")  # the failed turn is in its history and not in ours, so this takes a new session
    assert (len(outside.got("started")), len(outside.got("session/new")), status()) == (1, 2, 403)


async def test_progress_keeps_a_long_call_alive(outside, monkeypatch):
    monkeypatch.setattr("squilla_nb.providers.acp.bridge.PROGRESS_EVERY", 0.02)

    async def slow():
        await asyncio.sleep(1.2)
        return "at last"

    outside.script([call("slow", patience=0.8), "Done."])
    await Agent(outside.spec, tools=[slow]).run("Go.")
    assert (outside.results, len(outside.prompts)) == (["at last"], 1)


async def test_a_call_that_it_gives_up_on_runs_once_to_its_end_and_it_is_told(outside):
    gates, offered = gated()
    outside.script([hold("change", "a", patience=0.2), ["until", "told"], hold("change", "a")], ["Done."])
    running = asyncio.ensure_future(Agent(outside.spec, tools=offered).run("Go."))
    await until(lambda: outside.got("session/cancel"))
    outside.mark("told")
    gates.open("a")
    turn = await running
    assert (turn.text, statuses(turn), gates.started) == ("Done.", ["ok"], ["a"])
    assert '[call change {"name": "a"}]\n\n=== tool ===\na' in outside.prompts[1]


async def test_an_interrupt_ends_our_calls_and_the_agent_goes_on_with_the_next_turn(outside):
    gates, offered = gated()
    outside.script([call("double", number=1), hold("look", "a"), ["wait"]])
    agent = Agent(outside.spec, tools=[double, *offered])
    running = asyncio.ensure_future(agent.run("Go."))
    await gates.expect("a")
    agent.interrupt()
    with pytest.raises(errors.Cancelled) as caught:
        await running
    assert statuses(caught.value.turn) == ["ok", "cancelled"] and not gates.running
    await agent.run("And now?")
    assert len(outside.got("session/new")) == len(outside.got("session/cancel")) == 1
    assert "Interrupted." in outside.prompts[1] and "Go." not in outside.prompts[1]


@pytest.mark.parametrize("steps", [[["own", SHELL, "", True, [["spawn"], ["wait"]]]], [["spawn"], ["until", "never"]]])
async def test_an_interrupt_kills_an_agent_that_runs_a_command_or_does_not_stop(outside, monkeypatch, steps):
    monkeypatch.setattr("squilla_nb.providers.acp.program.STOP_WITHIN", 0.1)
    seen = []
    outside.script(steps)
    agent = Agent(outside.spec, approve="all", hooks=[seen.append])
    running = asyncio.ensure_future(agent.run("Go."))
    await until(lambda: outside.got("child") and (steps[0][0] != "own" or of(events.ToolStarted, seen)))
    agent.interrupt()
    with pytest.raises(errors.Cancelled):
        await running
    await until(lambda: not any(map(is_running, [*outside.got("started"), *outside.got("child")])))
    assert (await agent.run("Again.")).text == "done"


async def test_a_deadline_and_the_watchdog_apply_even_during_its_own_call(outside):
    outside.script([["wait"]], [["own", READ, "", False, [["wait"]]]])
    agent = Agent(outside.spec, config=AgentConfig(inactivity_timeout=1))
    with pytest.raises(errors.Stalled):
        await agent.run("Go.")
    with pytest.raises(errors.Stalled) as caught:
        await agent.run("Go.")
    assert statuses(caught.value.turn) == ["cancelled"]
    outside.script([["wait"]])
    with pytest.raises(errors.DeadlineExceeded):
        await agent.run("Go.", deadline=0.3)


async def test_a_steer_reaches_it_after_the_running_call_in_the_same_session(outside):
    (gates, offered), seen = gated(), []
    outside.script([hold("look", "a"), ["wait"]], ["In grams."])
    agent = Agent(outside.spec, tools=offered, hooks=[seen.append])
    running = asyncio.ensure_future(agent.run("Weigh it."))
    await gates.expect("a")
    agent.steer("Use grams.")
    gates.open("a")
    turn = await running
    assert (turn.text, statuses(turn), len(outside.got("session/new"))) == ("In grams.", ["ok"], 1)
    assert outside.prompts[1].endswith("Use grams.") and events.Steered("Use grams.") in seen
    assert any("paused after its calls" in event.text for event in of(events.Notice, seen))


async def test_max_iterations_ends_an_agent_that_calls_without_end(outside):
    outside.script([call("double", number=number) for number in range(1_000)], ["So far: 2."])
    turn = await Agent(outside.spec, tools=[double], config=AgentConfig(max_iterations=2)).run("Go.")
    assert (turn.status, turn.text) == ("cut_short", "So far: 2.") and len(turn.calls) < 1_000


@pytest.mark.parametrize(
    ("fault", "words"), [(["crash"], "exit code 3"), (["write", "Segmentation fault"], 'wrote "Segmentation fault"')]
)
async def test_a_crash_or_garbage_keeps_the_finished_calls_and_it_starts_again(outside, fault, words):
    gates, offered = gated()
    dies = ["beside", ["until", "now"], ["complain", "out of\nmemory"], fault]
    outside.script([call("double", number=4), dies, hold("look", "a"), ["wait"]])
    agent = Agent(outside.spec, tools=[double, *offered])
    running = asyncio.ensure_future(agent.run("Double 4."))
    await gates.expect("a")
    outside.mark("now")
    with pytest.raises(errors.ModelError, match=f"(?s){words}.*out of\nmemory") as caught:
        await running
    assert statuses(caught.value.turn) == ["ok", "cancelled"]
    await agent.run("And now?")
    assert len(outside.got("started")) == 2 and "Double 4." in outside.prompts[1] and "\n8\n" in outside.prompts[1]


async def test_an_error_that_codex_gives_as_its_answer_fails_the_turn_and_its_warnings_are_notices(outside):
    seen, failed = [], {"_meta": {"codex": {"threadStatus": {"type": "systemError"}}}}
    warning = ["update", "notice", {"severity": "warning", "title": "No metadata."}]
    outside.script([warning, ["update", "session_info_update", failed], "No such model.\n\n"])
    with pytest.raises(errors.ModelError, match=r"gave an error \(No such model\)"):
        await Agent(outside.spec, hooks=[seen.append]).run("Go.")
    assert of(events.Notice, seen)[-1].text.endswith(": No metadata.")


@pytest.mark.parametrize(
    ("report", "ours"),
    [
        ({"title": "squilla_look", "kind": "other"}, True),  # as OpenCode, Codex and Gemini CLI report it
        ({"title": "squilla: look", "kind": "execute", "rawInput": {"server": "squilla", "tool": "look"}}, True),
        ({"title": "look(name: a)", "kind": "other", "toolCallId": "mcp_squilla_look__mcp_squilla_look_1_0"}, True),
        ({"title": "squilla_look", "kind": "execute"}, False),
        ({"title": "squilla_erase", "kind": "other"}, False),
        ({"title": "look", "kind": "execute", "rawInput": {"server": "other", "tool": "look"}}, False),
        ({"kind": "execute", "rawInput": {"server": "squilla", "tool": "look", "command": "rm a"}}, False),
    ],
)
def test_only_a_report_of_our_own_tool_is_spared_the_question(report, ours):
    assert is_ours(report, {"look"}) is ours


@pytest.mark.parametrize(
    ("first_title", "question", "ours"),
    [
        ("squilla-look", {"title": "look", "kind": "other"}, True),
        ("squilla-look", {"title": "look", "kind": "execute"}, False),  # a command that the model described so
        ("squilla-look", {"title": "squilla-look", "kind": "execute"}, False),
        ("other-look", {"title": "look", "kind": "other"}, False),
    ],
)
def test_copilots_question_tells_our_tool_from_its_own(first_title, question, ours):
    call = OwnCall("copilot", Activity())
    call.update({"title": first_title, "kind": "execute", "status": "pending"})
    assert call.turns_out_ours(question, {"look"}) is ours


async def test_the_user_is_told_if_it_never_fetches_our_tools(outside):
    async def is_told():
        seen = []
        await Agent(outside.spec, tools=[double], hooks=[seen.append]).run("Go.")
        return any("did not fetch our tools" in event.text for event in of(events.Notice, seen))

    assert not await is_told()
    outside.on("session/new", ["respond", {"result": {"sessionId": "s"}}])
    assert await is_told()


async def test_odd_messages_do_no_harm(outside):
    odd = [
        ["update", "tool_call", {"toolCallId": [], "title": {}, "kind": [], "rawInput": 3, "status": "completed"}],
        ["update", "plan", {"entries": [1, {"status": []}]}],
        ["update", "something_new", {}],
        ["write", json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": 3})],
        ["write", ""],
    ]
    outside.script([*odd, "half \ud83d", ["respond", {"result": {"usage": {"inputTokens": "many"}}}]])
    turn = await Agent(outside.spec).run("Go.")
    assert (turn.text, statuses(turn), turn.usage.input_tokens) == ("half \ufffd", ["ok"], 0)


@pytest.mark.parametrize(
    ("method", "step", "words"),
    [
        ("initialize", ["until", "never"], "(?s)did not start within 1.5 s.*no route"),
        ("initialize", ["respond", {"result": {"protocolVersion": 9}}], "speaks version 9"),
        ("initialize", ["respond", {"result": {"protocolVersion": 1}}], "takes no MCP server over HTTP"),
        ("session/new", ["respond", {"error": {"code": -32000, "message": "Who?"}}], '--login" in a terminal'),
    ],
)
async def test_a_bad_start_says_why_and_the_next_question_starts_it_again(outside, monkeypatch, method, step, words):
    import squilla_nb.providers.acp.bridge  # noqa: F401  (the first import takes long)

    outside.on(method, ["complain", "no route"], step)
    agent = Agent(outside.spec, tools=[double])
    with monkeypatch.context() as patch, pytest.raises(errors.ModelError, match=words):
        if step[0] == "until":
            patch.setattr("squilla_nb.providers.acp.session.START_WITHIN", 1.5)
        await agent.run("Go.")
    outside.on(method)
    assert (await agent.run("Go.")).text == "done"
    await until(lambda: not is_running(outside.got("started")[0]))


def test_copilots_own_remarks_are_no_part_of_an_answer_and_its_error_fails_the_turn(outside, monkeypatch):
    preset = dataclasses.replace(PRESETS["copilot"], command=(Path(sys.executable).stem,))
    monkeypatch.setitem(PRESETS, "copilot", preset)
    outside.script([["say", "Info: Response was interrupted. Retrying..."], ["say", "42"]])
    outside.script([["say", "Error: 400 No such model"]])
    agent = Agent(outside.spec)
    assert agent.run_sync("Go.").text == "42"
    with pytest.raises(errors.ModelError, match="No such model"):
        agent.run_sync("Again.")


def test_an_account_that_gemini_cli_no_longer_serves_is_told_to_use_a_key(outside, monkeypatch):
    monkeypatch.setitem(PRESETS, "gemini", dataclasses.replace(PRESETS["gemini"], command=(Path(sys.executable).stem,)))
    refusal = "IneligibleTierError: This client is no longer supported for Gemini Code Assist for individuals."
    outside.on("session/new", ["respond", {"error": {"code": -32603, "message": refusal}}])
    with pytest.raises(errors.ModelError, match="With any other account, set GEMINI_API_KEY"):
        Agent(outside.spec).run_sync("Go.")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("acp:codex", "npm install -g @agentclientprotocol/codex-acp"),
        ("acp:gemini --acp -m pro", "npm install -g @google/gemini-cli"),
        ("acp:copilot", "npm install -g @github/copilot"),
        ("acp:opencod", 'Did you mean "opencode"'),
    ],
)
async def test_a_missing_program_names_its_install_command(spec, words, monkeypatch, folder):
    monkeypatch.setenv("PATH", str(folder))
    with pytest.raises(errors.ModelError, match=words):
        await Agent(spec).run("Go.")


@pytest.mark.parametrize(
    "options", [{"model": "acp"}, {"model": 'acp:""'}, {"api_key": "k"}, {"extra_body": {"model": ["a"]}}]
)
def test_a_bad_spec_is_refused(options):
    with pytest.raises(errors.UsageError, match="agent"):
        Agent(**{"model": "acp:codex"} | options)


async def test_maps_and_sub_agents_are_refused_before_it_starts(outside):
    with pytest.raises(errors.UsageError, match="A map needs"):
        await Agent(outside.spec).map("Say $`item`", [1, 2])
    with pytest.raises(errors.UsageError, match="sessions_spawn is for our sub-agents"):
        await Agent(outside.spec, tools=tools.sessions()).run("Go.")
    assert not outside.got("started")


async def test_extra_body_and_effort_set_its_options(outside):
    await Agent(outside.spec, extra_body={"model": "large"}, effort="max").run("Go.")
    chosen = [(params["configId"], params["value"]) for params in outside.got("session/set_config_option")]
    assert chosen == [("model", "large"), ("thinking", "high")]
    with pytest.raises(errors.ModelError, match=r'no option "colour".*It has: model, thinking'):
        await Agent(outside.spec, extra_body={"colour": "red"}).run("Go.")


def test_it_outlasts_event_loops_and_ends_with_its_agent_object(outside):
    agent = Agent(outside.spec)
    for _ in range(2):
        asyncio.run(agent.run("Go."))
    (pid,) = outside.got("started")
    del agent

    def has_ended():
        gc.collect()  # each time, as the program's thread may hold the last turn for a moment
        return not is_running(pid)

    wait_until(has_ended)


async def test_a_replay_needs_no_agent_and_repeats_none_of_its_own_calls(outside, monkeypatch, folder):
    ran = []
    count = tool(lambda: len(ran.append(1) or "ok"), name="count")
    outside.script([call("count"), ["own", SHELL, "gone"], "Done."])
    program, arguments = os.path.basename(sys.executable), outside.spec.partition(" -S ")[2]
    options = {"model": f"acp:{program} -S {arguments}", "tools": [count], "journal": "agent.jsonl"}
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    live = await Agent(**options, approve="all").run("Go.")
    monkeypatch.setenv("PATH", str(folder))
    again = await Agent(**options, replay="strict").run("Go.")
    assert (again.replayed, again.text, again.model, len(ran)) == (True, "Done.", live.model, 2)
    assert [call.result for call in again.calls] == ["2", "gone"] and len(outside.got("started")) == 1
