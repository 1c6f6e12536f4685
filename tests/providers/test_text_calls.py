"""Calls that a model writes as text, on a loopback server that parses none of them."""

import json
import random

import pytest
from support.protocols import SERVERS
from support.server import delta
from support.server import events as stream
from support.turns import of, served, statuses

from squilla_nb import Agent, events, tool
from squilla_nb.providers.quirks import forms

MADE_UP = "\n<tool_response>\n99\n</tool_response>\nThe total is 99."
CALL = '{"name": "total", "arguments": {"values": [1, 2], "unit": "kg"}}'
TAGGED = f"<tool_call>\n{CALL}\n</tool_call>"
ARGUMENTS = '{"values": [1, 2], "unit": "kg"}'


def total(values: list[int], unit: str):
    """Add up some values."""
    return f"{sum(values)} {unit}"


def standing(seen):
    """The text that the deltas leave on the screen, for each reply."""
    replies = []
    for event in seen:
        if isinstance(event, events.ModelRequestStarted):
            replies.append("")
        elif isinstance(event, events.TextDelta):
            replies[-1] += event.text
        elif isinstance(event, events.TextWithdrawn):
            replies[-1] = ""
    return [text.strip() for text in replies]


def in_pieces(text, seed):
    rng, chunks = random.Random(seed), []
    while text:
        size = rng.choice([1, 1, 2, 3, 7, 40])
        chunks, text = [*chunks, delta(content=text[:size])], text[size:]
    return stream(*chunks, delta("stop"), "[DONE]")


WRITTEN = {
    "tagged": TAGGED,
    "on one line": f"<tool_call>{CALL}</tool_call>",
    "never closed": f"<tool_call>\n{CALL}",
    "fenced inside its tag": f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
    "a brace short": f"<tool_call>\n{CALL[:-1]}\n</tool_call>",
    "a brace too many": f"<tool_call>\n{CALL}}}\n</tool_call>",
    "Python's quotes": f"<tool_call>\n{json.loads(CALL)!r}\n</tool_call>",
    "a trailing comma": f"<tool_call>\n{CALL[:-1]},}}\n</tool_call>",
    "flat": '<tool_call>{"name": "total", "values": [1, 2], "unit": "kg"}</tool_call>',
    "arguments as text": f'<tool_call>{{"name": "total", "arguments": {json.dumps(ARGUMENTS)}}}</tool_call>',
    "Python in a tag": '<tool_call>total([1, 2], unit="kg")</tool_call>',
    "bare": CALL,
    "bare and indented": json.dumps(json.loads(CALL), indent=2),
    "bare in a list": f"[{CALL}]",
    "bare, as on the wire": f'{{"type": "function", "function": {CALL}}}',
    "bare Python": '[total(values=[1, 2], unit="kg")]',
    "bare Python, no list": 'total(values=[1, 2], unit="kg")',
    "Llama": f'<|python_tag|>{{"name": "total", "parameters": {ARGUMENTS}}}<|eom_id|>',
    "Llama's function": f"<function=total>{ARGUMENTS}</function>",
    "Mistral": f"[TOOL_CALLS] [{CALL}]",
    "newer Mistral": f"[TOOL_CALLS]total[ARGS]{ARGUMENTS}",
    "Qwen coder": "<tool_call>\n<function=total>\n<parameter=values>\n[1, 2]\n</parameter>\n"
    "<parameter=unit>\nkg\n</parameter>\n</function>\n</tool_call>",
    "GLM": "<tool_call>total\n<arg_key>values</arg_key>\n<arg_value>[1, 2]</arg_value>\n"
    "<arg_key>unit</arg_key>\n<arg_value>kg</arg_value>\n</tool_call>",
    "invoke": '<function_calls>\n<invoke name="total">\n<parameter name="values">[1, 2]</parameter>\n'
    '<parameter name="unit">kg</parameter>\n</invoke>\n</function_calls>',
    "DeepSeek": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>total\n"
    f"```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "Liquid": '<|tool_call_start|>[total(values=[1, 2], unit="kg")]<|tool_call_end|>',
    "Nemotron": f"<TOOLCALL>[{CALL}]</TOOLCALL>",
}


@pytest.mark.parametrize("written", WRITTEN.values(), ids=WRITTEN)
def test_a_call_written_as_text_runs_and_what_is_made_up_after_it_is_never_shown(server, written):
    for seed, prose in enumerate(["", "\n", "Let me add them.\n", "I will add them:\n\n"]):
        seen = []
        server.script(in_pieces(prose + written + MADE_UP, seed), "It is 3 kg.")
        agent = served(server, [total], hooks=[seen.append])
        turn = agent.run_sync("go")
        assert [(call.name, call.arguments, call.result) for call in turn.calls] == [
            ("total", {"values": [1, 2], "unit": "kg"}, "3 kg")
        ]
        assert standing(seen) == [prose.strip(), "It is 3 kg."] and not of(events.TextWithdrawn, seen)
        assert "99" not in json.dumps(server.requests[-1]["messages"]) + "".join(m.text for m in agent.history)
        assert "total" in server.said("assistant")[0] and "3 kg" in server.said("user")[-1]


QUOTED = {
    "a fence": f"Like so\n```\n{TAGGED}\n```\nThat is all.",
    "a fence alone": f"```json\n{CALL}\n```",
    "a fence of tildes": f"~~~\n{TAGGED}\n~~~",
    "a fence in a fence": f"````md\n```\n{TAGGED}\n```\n````",
    "a fence in a list": f"1. Write\n   ```\n   {CALL}\n   ```",
    "backticks": f"`<tool_call>{CALL}</tool_call>` is how.",
    "a block quote": f"> <tool_call>{CALL}</tool_call>",
    "indented code": f"Write it thus\n\n    <tool_call>{CALL}</tool_call>",
    "a sentence": f"You could send <tool_call>{CALL}</tool_call> to add them.",
    "a sentence over lines": f"You could send {TAGGED} to add them.",
    "two tags in a sentence": f"You could send {WRITTEN['Qwen coder']} to add them.",
    "after a colon": f"The file holds this: <tool_call>{CALL}</tool_call>",
    "an example": f"For example:\n\n{TAGGED}\n\nThat would add them.",
    "two examples": f"Calls look like this:\n{TAGGED}\n{TAGGED}",
    "bare in a sentence": f"The call {CALL} would add them.",
    "a sentence that starts with one": f"{CALL} is how you would add them.",
    "a tag's name": "<tool_call> is the tag that I use.",
    "a signature": "total(values, unit) adds up values.",
    "data with a name": '{"name": "total", "rows": 344}',
    "data with parameters": '{"name": "ridge", "parameters": {"alpha": 1}}',
    "a tool's definition": '{"name": "total", "description": "Adds.", "parameters": {"properties": {}}}',
    "an inequality": "If a < b and [1, 2] is {short}, then\ntotal is small <tool",
}


@pytest.mark.parametrize("text", QUOTED.values(), ids=QUOTED)
def test_a_call_that_is_only_quoted_does_not_run_and_the_answer_stays_whole(server, text):
    for seed in range(3):
        seen = []
        server.script(in_pieces(text, seed))
        turn = served(server, [total], hooks=[seen.append]).run_sync("go")
        assert (turn.text, turn.calls, standing(seen)) == (text, (), [text])


def test_a_real_call_after_a_quoted_one_runs(server):
    server.script(f"```\n{TAGGED}\n```\nNow for real. {TAGGED.replace('kg', 'g')}")
    assert [call.result for call in served(server, [total]).run_sync("go").calls] == ["3 g"]


def test_calls_in_a_row_all_run_but_not_those_that_follow_a_made_up_result(server):
    server.script(f"{TAGGED}\n{TAGGED.replace('kg', 'g')}{MADE_UP}\n{TAGGED.replace('kg', 't')}")
    assert [call.result for call in served(server, [total]).run_sync("go").calls] == ["3 kg", "3 g"]
    assert server.said("user")[-1].count("<tool_response>") == 2


def test_it_needs_approval_and_valid_arguments_like_any_call(server):
    server.script(TAGGED, TAGGED.replace("[1, 2]", '["one"]'))
    turn = served(server, [tool(total, approve=True)], approve="none").run_sync("go")
    assert statuses(turn) == ["denied", "error"] and "Call it as total(values, unit)" in turn.calls[1].result


BROKEN = {
    "unescaped quotes": '<tool_call>\n{"name": "total", "arguments": {"unit": "say "kg" now"}}\n</tool_call>',
    "unfinished": '<tool_call>\n{"name": "total", "arguments": {"values": [1,',
    "no name": '<tool_call>{"values": [1, 2]}</tool_call>',
    "empty": "<tool_call>\n</tool_call>",
    "bare": '{"name": "total", "arguments": {"values": [1 2]}}',
    "an unclosed element": "<function=total>\n<parameter=values>\n[1, 2]\n</function>",
    "code for an argument": '[total(values=__import__("os").getpid(), unit="kg")]',
}


@pytest.mark.parametrize("written", BROKEN.values(), ids=BROKEN)
def test_a_broken_call_gets_an_error_with_the_right_form_and_is_no_answer(server, written):
    seen = []
    server.script(written + MADE_UP, TAGGED, "It is 3 kg.")
    turn = served(server, [total], hooks=[seen.append]).run_sync("go")
    assert statuses(turn) == ["error", "ok"] and standing(seen) == ["", "", "It is 3 kg."]
    assert '{"name": "total", "arguments": {"values": "...", "unit": "..."}}' in server.said("user", 1)[-1]
    assert "99" not in json.dumps(server.requests[-1]["messages"])


def test_an_unknown_tool_is_an_error_and_no_answer(server):
    server.script(CALL.replace("total", "sum_up"))
    (call,) = served(server, [total]).run_sync("go").calls
    assert call.status == "error" and "The tools are: total" in call.result


def test_only_a_call_that_was_itself_cut_off_is_skipped(server):
    for text in (TAGGED[:40], TAGGED + MADE_UP):
        server.script(stream(delta(content=text), delta("length")))
    assert statuses(served(server, [total]).run_sync("go")) == ["skipped", "ok"]


def test_a_call_that_the_server_parsed_and_also_left_in_the_text_runs_once(server):
    native = {"index": 0, "id": "a", "function": {"name": "total", "arguments": ARGUMENTS}}
    server.script(stream(delta(content=TAGGED + MADE_UP, tool_calls=[native]), delta("tool_calls")))
    assert statuses(served(server, [total]).run_sync("go")) == ["ok"]
    assert server.said("assistant") == [""] and server.said("tool") == ["3 kg"]


def test_without_tools_nothing_is_taken_for_a_call(server):
    server.script(TAGGED)
    assert served(server).run_sync("Write a sample call.").text == TAGGED


def test_a_model_that_makes_up_results_is_stopped_at_its_calls_but_not_at_a_quoted_one(server):
    quoted = f"```\n{TAGGED}\n```\nThat is the form."
    server.script(TAGGED + MADE_UP, TAGGED.removesuffix("</tool_call>"), quoted.partition("</tool_call>")[0], quoted)
    seen = []
    turn = served(server, [total], hooks=[seen.append]).run_sync("go")
    assert [request.get("stop") for request in server.requests] == [None, ["</tool_call>"], ["</tool_call>"], None]
    assert server.said("assistant") == [TAGGED, TAGGED]
    assert turn.text == standing(seen)[-1] == quoted and turn.usage.input_tokens == 40


def test_a_turn_with_a_call_in_text_replays(server, folder):
    server.script(TAGGED + MADE_UP, "It is 3 kg.")
    for replayed in (False, True):
        turn = Agent("openai-chat:m", base_url=server.url, tools=[total], journal="j.jsonl").run_sync("go")
        assert (turn.replayed, turn.text, turn.calls[0].result) == (replayed, "It is 3 kg.", "3 kg")
    assert "The total is" not in (folder / "j.jsonl").read_text("utf-8")


@pytest.mark.parametrize("provider", [name for name in SERVERS if ":" not in name and name != "vertex"])
def test_every_protocol_runs_it_and_sends_back_a_valid_history(provider):
    with SERVERS[provider]() as server:
        server.script(f"<think>Add.</think>{TAGGED}{MADE_UP}", "It is 3 kg.")
        turn = Agent(f"{provider}:m", base_url=server.url, api_key="made-up-key", tools=[total]).run_sync("go")
        assert (statuses(turn), turn.text, server.faults) == (["ok"], "It is 3 kg.", [])
        assert "The total is" not in json.dumps(server.requests[-1]) and "3 kg" in json.dumps(server.requests[-1])


@pytest.mark.parametrize("form", forms.FORMS, ids=lambda form: form.write("f", {})[:14])
def test_each_form_reads_back_what_it_writes(server, form):
    def echo(text: str, count: int, flags: list[bool]):
        return "ok"

    rng = random.Random(0)
    pieces = ['"', "'", "\\", "{", "}", "]", ")", "é🧪", " ", "a\nb", "```", "<b>", "null", "\\d", ", ", "<tool_call>"]
    agent = served(server, [echo])
    for _ in range(15):
        arguments = {"text": "".join(rng.choices(pieces, k=5)), "count": rng.randrange(9), "flags": [True, False]}
        server.script(form.write("echo", arguments), "done")
        assert [call.arguments for call in agent.run_sync("go").calls] == [arguments]
