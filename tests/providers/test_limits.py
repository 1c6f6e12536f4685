"""The limits on a reply, on a call's arguments and on a result; fenced code; and the words for a full window."""

import json
import sys
import tracemalloc

import pytest
from support.protocols import Anthropic, Gemini, Responses
from support.server import ModelServer, delta, fragment
from support.server import events as stream
from support.turns import calls_of, served, statuses

from squilla_nb import Agent, errors, tool, tools
from squilla_nb.providers import faults
from squilla_nb.providers.quirks.fences import unfenced, without_fences
from squilla_nb.runtime.executors import piped
from squilla_nb.testing import call
from squilla_nb.types import limits


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@tool
def keep(value: list) -> str:
    return "kept"


def endless(chunk, opening=b""):
    def act(exchange):
        exchange.stream([opening] if opening else [], end=False)
        for _ in range(2_000):  # 200 MB
            exchange.send_chunk(chunk)

    return act


@pytest.mark.parametrize(
    "reply",
    [
        endless(delta(content="word " * 20_000)),
        endless(delta(reasoning_content="word " * 20_000)),
        endless(fragment(0, "id", "keep", "x" * 100_000)),
        endless(delta(content="x" * 100_000), delta(content="<tool_call>")),
        endless(b"x" * 100_000, b"data: "),
        endless(b": " + b"x" * 100_000 + b"\n\ndata:\n\n"),
        lambda exchange: exchange.respond(200, b" " * 17_000_000),
    ],
    ids=["text", "thinking", "arguments", "a call as text", "one event", "padding", "not streamed"],
)
def test_a_huge_reply_fails_once_in_bounded_memory_and_the_next_turn_works(server, reply):
    agent = served(server, [keep])
    agent.run_sync("This imports all that a turn needs.")
    server.script(reply)
    tracemalloc.start()
    try:
        with pytest.raises(errors.ModelError, match="over the limit of"):
            agent.run_sync("go")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 80e6 and len(server.requests) == 2
    assert agent.run_sync("go").text == "done"


@pytest.mark.parametrize(
    ("kind", "spec"),
    [(ModelServer, "openai-chat"), (Anthropic, "anthropic"), (Responses, "openai"), (Gemini, "gemini")],
)
def test_arguments_that_nest_too_deeply_fail_only_their_call(kind, spec):
    with kind() as server:
        depths = (limits.MAX_NESTING - 1, limits.MAX_NESTING, 700)
        server.script([("keep", {"value": nested(depth)}) for depth in depths])
        turn = Agent(f"{spec}:m", base_url=server.url, api_key="made-up", tools=[keep]).run_sync("go")
    assert statuses(turn) == ["ok", "error", "error"] and "limit of 64 levels" in turn.calls[2].result
    assert turn.text == "done" and not server.faults


def test_so_do_those_that_were_sent_as_text(server):
    server.script([("keep", {"value": json.dumps(nested(100))})])
    assert "limit of 64 levels" in served(server, [keep]).run_sync("go").calls[0].result


def test_a_huge_result_keeps_its_ends_and_says_what_was_dropped():
    @tool
    def huge() -> str:
        return "start" + "x" * 20_000_000 + "end"

    reading = call("read_output", id=1, find="were not kept")
    made, read = calls_of([call("huge"), reading], [huge])
    assert made.result.startswith("start") and made.result.endswith("end")
    assert "18,000,008 characters were not kept, as a result may have 2,000,000" in read.result


def test_an_mcp_server_whose_message_never_ends_is_ended(monkeypatch):
    pytest.importorskip("mcp")
    monkeypatch.setattr(piped, "MAX_LINE", 100_000)
    with pytest.raises(errors.UsageError, match="passed the limit of 100,000 characters"):
        tools.mcp("lab", [sys.executable, "-c", "while True: print(end='x' * 10_000)"])


def test_in_a_notebook_each_limit_leaves_a_finished_output_that_replays(lab, server):
    deep = fragment(0, "id", "run_python", '{"code": ' + "[" * 700 + "]" * 700 + "}")
    server.script(stream(deep, delta("tool_calls"), "[DONE]"), [("run_python", {"code": "'x' * 20_000_000"})], "Done.")
    for _ in range(2):
        lab.restart()
        cell = lab("a", "%agent -y go")
        assert "Done." in cell.text and "Running…" not in cell.text + cell.html and "stale" not in cell.text
    assert len(server.requests) == 3 and "limit of 64 levels" in server.said("tool")[0]
    server.script(endless(delta(content="word " * 20_000)))
    cell = lab("b", "%agent again", check=False)
    assert "over the limit of" in cell.error and "Running…" not in cell.text + cell.html and len(cell.html) < 500_000


@pytest.mark.parametrize(
    "written",
    [
        "```python\nx = 1\n```",
        "\n```\r\nx = 1\r\n```\r\n",
        "``` python3\nx = 1```",
        "```{python}\nx = 1\n```",
        "~~~py\nx = 1\n~~~",
        "````python\nx = 1\n````",
        "```python\nx = 1",
        "```x = 1```",
    ],
)
def test_code_comes_out_of_its_fence(written):
    assert unfenced(written) == "x = 1"


def test_fences_inside_code_and_several_blocks_stay():
    assert unfenced("```python\nprint('```')\n```") == "print('```')"
    for text in ("```\na\n```\nand\n```\nb\n```", "```\na\n```\nSome words.", "s = '''\n```\na\n```\n'''"):
        assert unfenced(text) == text


@pytest.mark.parametrize(
    ("name", "arguments", "field", "is_mended"),
    [
        ("exec_command", {}, "command", True),
        ("write_file", {"path": "a.py"}, "content", True),
        ("write_file", {"path": "a.md"}, "content", False),
        ("edit_file", {"path": "a.md"}, "new", False),
    ],
)
def test_only_an_argument_that_is_code_is_mended(name, arguments, field, is_mended):
    fenced = "```sh\nls\n```"
    mended = without_fences(call(name, **arguments, **{field: fenced}), tools.builtin())
    assert mended.arguments[field] == ("ls" if is_mended else fenced)


@pytest.mark.parametrize(
    "words",
    [
        "Trying to keep the first 5000 tokens when context the overflows. However, the model is loaded with context "
        "length of only 4096 tokens, which is not enough.",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "Cannot truncate prompt with n_keep (5012) >= n_ctx (4096)",
        "the request exceeds the available context size, try increasing it",
        "Context size has been exceeded.",
        "prompt too long; exceeded max context length by 12 tokens",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
        "Invalid request: Your request exceeded model token limit: 262144",
        "Range of input length should be [1, 30720]",
    ],
)
@pytest.mark.parametrize("status", [400, 500, None])
def test_each_servers_words_for_a_full_window_are_an_overflow(words, status):
    error = faults.fault("host", status, {"message": words}, {}, "")
    assert error.overflow and not error.retryable


@pytest.mark.parametrize("words", ["context deadline exceeded", "tools[0].name is too long", "Too many tokens, wait"])
def test_other_limits_are_not(words):
    assert not faults.fault("host", 400, {"message": words}, {}, "").overflow
