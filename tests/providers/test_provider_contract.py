"""One contract for every provider, on loopback servers that check each request against the vendor's SDK types."""

import asyncio
import itertools
import json

import PIL.Image
import pytest
from support import until
from support.protocols import REFUSES_UNKNOWN_FIELDS, SERVERS, SIGNATURE, Anthropic, Gemini
from support.server import events as stream
from support.server import hang, status
from support.turns import of, statuses

from squilla_nb import Agent, AgentConfig, errors, events, tools

KEY = "made-up-key-0123456789"
PROTOCOLS = ["openai", "anthropic", "gemini", "openai-chat"]


def add(a: int, b: int):
    """Add two numbers."""
    return a + b


@pytest.fixture(params=SERVERS)
def wire(request, monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "lab-1")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-east5")
    with SERVERS[request.param]() as server:
        server.provider, server.seen = request.param, []
        yield server
        assert not server.faults


def agent_on(wire, **options):
    options = {"tools": [add], "system": "Be brief.", "api_key": KEY, "hooks": [wire.seen.append]} | options
    return Agent(wire.provider if ":" in wire.provider else f"{wire.provider}:m", base_url=wire.url, **options)


def test_text_reasoning_parallel_calls_usage_and_the_reported_model(wire):
    wire.script([("add", {"a": 1, "b": 2}), ("add", {"a": 30}), ("no such", {})], "Three é🧪.")
    agent = agent_on(wire)
    turn = agent.run_sync("go")
    assert (turn.text, statuses(turn), turn.calls[0].result, turn.model) == (
        "Three é🧪.",
        ["ok", "error", "error"],
        "3",
        "m-2026",
    )
    assert (turn.usage.input_tokens, turn.usage.output_tokens, turn.usage.cache_read_tokens, turn.usage.cost) == (
        20,
        4,
        8,
        None,
    )
    assert [event.text for event in of(events.TextDelta, wire.seen)] == ["Th", "ree é🧪."]
    assert [event.text for event in of(events.ReasoningDelta, wire.seen)] == ["Hm."] * 2
    agent.run_sync("again")
    assert [json.dumps(request).count(SIGNATURE) for request in wire.requests] == [0, 1, 2]
    path, headers = wire.received[0]
    own = {"anthropic": "x-api-key", "gemini": "x-goog-api-key", "azure": "api-key", "azure:claude-m": "x-api-key"}
    name = own.get(wire.provider, "authorization")
    assert (path, headers[name].removeprefix("Bearer ")) == (wire.path, KEY)
    assert not {"temperature", "top_p"} & wire.requests[0].keys()
    assert ("cache_control" in wire.requests[0]) == isinstance(wire, Anthropic)


def test_a_calls_arguments_are_shown_before_the_reply_ends(wire):
    wire.script([("add", {"a": 1, "b": 2}), ("other", {"c": "é"})], "Three.")
    agent_on(wire).run_sync("go")
    written = {}
    for event in wire.seen[: wire.seen.index(of(events.ModelResponseFinished, wire.seen)[0])]:
        if isinstance(event, events.CallDelta):
            written[event.index, event.name] = written.get((event.index, event.name), "") + event.text
    parsed = {call: json.loads(text) for call, text in written.items()}
    assert parsed == {(0, "add"): {"a": 1, "b": 2}, (1, "other"): {"c": "é"}}


def test_an_image_reaches_the_model(wire, folder):
    PIL.Image.new("RGB", (4, 4)).save(folder / "a.png")
    wire.script([("read_file", {"path": "a.png"}), ("list_dir", {})])
    turn = agent_on(wire, tools=tools.builtin()).run_sync("go")
    assert json.dumps(wire.requests[1]).count(turn.calls[0].images[0].base64) == 1


async def test_a_stop_in_mid_stream_closes_it_and_the_next_request_is_whole(wire):
    wire.script([("add", {"a": 1, "b": 2})], hang(*wire.chunks_of("Partial")[:-2]))
    agent = agent_on(wire)
    task = asyncio.create_task(agent.run("go"))
    await until(lambda: of(events.TextDelta, wire.seen))
    agent.interrupt()
    with pytest.raises(errors.Cancelled):
        await task
    assert wire.hung_up.wait(10) and (await agent.run("next")).text == "done"
    assert "rtial" not in json.dumps(wire.requests[-1])


def test_the_request_after_an_interrupted_batch_and_after_steering_is_whole(wire):
    def halt():
        agent.steer("And this.")
        agent.interrupt()

    wire.script([("halt", {}), ("add", {"a": 1, "b": 2})])
    agent = agent_on(wire, tools=[add, halt])
    with pytest.raises(errors.Cancelled):
        agent.run_sync("go")
    agent.run_sync("next")
    assert "skipped due to user interrupt" in json.dumps(wire.requests[-1])


def test_passing_faults_are_retried_and_a_stream_may_be_split_at_any_byte(wire, no_backoff):
    data = "".join(
        f"data: {c if isinstance(c, str) else json.dumps(c, ensure_ascii=False)}\r\n\r\n"
        for c in wire.chunks_of("é🧪 ok")
    )
    page, ended_early = (
        status(502, b"<html><h1>Proxy</h1></html>"),
        stream(*wire.chunks_of([("add", {"a": 1, "b": 2})])[:-2]),
    )
    wire.script(page, stream(*wire.error), ended_early, stream(*(bytes([byte]) for byte in data.encode())))
    turn = agent_on(wire).run_sync("go")
    assert (turn.text, turn.calls, len(wire.requests)) == ("é🧪 ok", (), 4)


def test_a_refusal_and_a_bad_key_are_clear_final_and_quote_no_key(wire):
    wire.script(stream(*wire.refusal), status(401, {"error": {"message": f"Bad key: {KEY}"}}))
    agent = agent_on(wire, config=AgentConfig(mask_secrets=False))
    for says in ("The model refused", "Check the key in api_key"):
        with pytest.raises(errors.ModelError, match=says):
            agent.run_sync("go")
    assert len(wire.requests) == 2 and KEY not in repr(wire.seen)


def test_the_last_round_allows_no_tool_and_headers_and_fields_can_be_added(wire):
    extra = {"generationConfig": {"temperature": 0.5}} if isinstance(wire, Gemini) else {"service_tier": "auto"}
    wire.script([("add", {"a": 1, "b": 2})])
    agent_on(wire, config=AgentConfig(max_iterations=1), extra_headers={"X-Team": "lab"}, extra_body=extra).run_sync(
        "go"
    )
    assert ['"none"' in json.dumps(request).lower() for request in wire.requests] == [False, True]
    assert extra.items() <= wire.requests[0].items() and wire.received[0][1]["x-team"] == "lab"


def test_an_overflow_is_summed_up_and_signed_reasoning_after_it_is_dropped(wire):
    wire.script("word " * 500, [("add", {"a": 1, "b": 2})], status(400, wire.overflow))
    wire.otherwise = "The gist."
    agent = agent_on(wire)
    agent.run_sync("first")
    assert agent.run_sync("second").status == "ok"
    last = json.dumps(wire.requests[-1])
    assert "The gist." in last and "second" in last and "word" not in last and SIGNATURE not in last


@pytest.mark.parametrize(("one", "other"), list(itertools.permutations(PROTOCOLS, 2)))
def test_a_conversation_changes_provider_after_an_interrupt(kernel, folder, one, other):
    with SERVERS[one]() as first, SERVERS[other]() as second:
        first.script("Hello.", [("run_python", {"code": "mark('began'); time.sleep(600)"}), ("list_dir", {})])
        second.script([("list_dir", {})])
        kernel.run(f"import matplotlib.pyplot as plt; plt.plot([1]);\n%squilla model {one}:m --base-url {first.url}")
        kernel.run("%agent hello")
        cell = kernel.start("%agent -y go")
        kernel.until_file("began")
        kernel.interrupt()
        kernel.finish(cell)
        kernel.run(f"%agent -m {other}:m --base-url {second.url} go on")
        kernel.run("%agent and back")
    assert SIGNATURE not in json.dumps(second.requests[0]) and "skipped due to" in json.dumps(second.requests[0])
    assert not first.faults and not second.faults


@pytest.mark.parametrize("provider", PROTOCOLS)
@pytest.mark.skipif(not REFUSES_UNKNOWN_FIELDS, reason="that needs pydantic 2.12")
def test_the_servers_check_can_fail(provider):
    with SERVERS[provider]() as server, pytest.raises(errors.ModelError, match="400"):
        Agent(f"{provider}:m", base_url=server.url, extra_body={"no_such_field": 1}).run_sync("go")
