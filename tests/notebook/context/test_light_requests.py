"""What a notebook sends to a model with a small window."""

import json

import pytest
from support.server_kinds import as_ollama, as_vllm


def offered(server, request=-1):
    return [tool["function"]["name"] for tool in server.requests[request]["tools"]]


def test_the_first_request_is_short_and_one_note_says_how_to_add_tools(kernel, server):
    as_ollama(server)
    kernel.run("%reset -f")
    first, second = kernel.run("%agent Hello"), kernel.run("%agent Again")
    assert len(json.dumps(server.requests[0])) < 3_000 and offered(server) == ["run_python", "read_file"]
    assert "» The model's window is 4,096 tokens" in first.text and "%squilla tools add" in first.text
    assert "window" not in second.text
    assert server.requests[1]["messages"][:2] == server.requests[0]["messages"]


@pytest.mark.parametrize(("window", "is_light"), [(8_192, True), (8_193, False)])
def test_the_setting_makes_it_light_too_and_the_context_command_shows_the_same(kernel, server, window, is_light):
    kernel.run(f"%config Squilla.context_window = {window}")
    shown = kernel.run("%squilla context").printed
    kernel.run("%agent Hello")
    assert ("exec_command" not in offered(server)) is ("exec_command:" not in shown) is is_light
    assert server.said("system")[0] in shown


def test_tools_that_the_user_names_are_offered(kernel, server):
    as_vllm(server)
    kernel.run("def mine(): ...\ndef other(): ...\n%squilla tools add mine grep_search")
    kernel.run("%agent -t other,list_dir Use write_file.")
    named = {"mine", "grep_search", "other", "list_dir", "write_file"}
    assert set(offered(server)) == {"run_python", "read_file", *named}
    kernel.run("%squilla tools remove grep_search run_python\n%agent Again")
    assert offered(server) == ["read_file", "mine"]


def test_tools_and_arguments_that_are_left_out_still_work_when_called(kernel, server, folder):
    as_vllm(server)
    (folder / "a.txt").write_text("one\ntwo\n")
    server.script([("read_file", {"path": "a.txt", "start": "2"})], '{"name": "list_dir", "arguments": {}}')
    kernel.run("%agent Look")
    assert "two" in server.said("tool")[0] and "one" not in server.said("tool")[0]
    assert "a.txt" in server.said("user")[-1]


def test_context_instructions_and_results_are_scaled_to_the_window(kernel, server, folder):
    as_vllm(server)
    (folder / "AGENTS.md").write_text("Use SI units. " * 1_000)
    for number in range(12):
        kernel.run(f"words_{number} = ['some long text ' * 9] * 9\nprint('an output ' * 200)")
    server.script([("run_python", {"code": "print('x ' * 9_000)"})], [("read_output", {"id": 1, "offset": 900})])
    cell = kernel.run("%agent -y Look at words_0")
    assert len(json.dumps(server.requests[0])) < 7_000 and "Use SI units." in server.said("system")[0]
    assert "- words_0:" in (first := server.requests[0]["messages"][1]["content"]) and "left out" in first
    cut, read_on = server.said("tool", 1)[0], server.said("tool")[-1]
    assert 1_000 < len(cut) < 2_100 and 1_000 < len(read_on) < 2_100 and "[characters 900 to" in read_on
    assert "longer than" not in cell.text


def test_a_variable_that_had_no_room_is_told_in_a_later_turn(kernel, server):
    as_vllm(server, 8_192)
    kernel.run("\n".join(f"words_{number} = ['some long text ' * 9] * 9" for number in range(9)))
    kernel.run("%agent One")
    kernel.run("%agent Two")
    first, second = ({n for n in range(9) if f"- words_{n}:" in text} for text in server.said("user"))
    assert first and second and first.isdisjoint(second)


def test_a_sub_agent_gets_a_light_request_with_its_own_prompt(kernel, server):
    as_vllm(server)
    server.script([("sessions_spawn", {"task": "Count them."})])
    kernel.run("%agent Split it up")
    child = next(request for request in server.requests if "sub-agent" in request["messages"][0]["content"])
    assert child["messages"][1]["content"] == "Count them." and len(json.dumps(child)) < 3_000


def test_a_light_turn_replays_without_a_word_to_the_server(lab, server):
    as_vllm(server)
    server.script([("run_python", {"code": "print('x ' * 9_000)"})], "Many.")
    lab("a", "%agent -y Look")
    lab.restart()
    asked = len(server.requests), len(server.looked_up)
    again = lab("a", "%agent -y Look")
    assert "Replayed" in again.text and "Stale" not in again.text
    assert (len(server.requests), len(server.looked_up)) == asked


def test_an_error_names_the_models_own_line_and_no_librarys(kernel, server):
    as_vllm(server)
    server.script([("run_python", {"code": "import json\nprint('before')\njson.loads('{')"})])
    cell = kernel.run("%agent -y Look")
    (result,) = server.said("tool")
    assert all(words in result for words in ["before", "JSONDecodeError", "<cell>, line 3", "json.loads('{')"])
    assert "decoder.py" not in result and "decoder.py" in cell.html


@pytest.mark.parametrize(("second", "is_repeat"), [("1 / 0", True), ("2 / 0", False)])
def test_a_call_that_fails_twice_alike_gives_way_to_a_note_but_stays_in_the_history(kernel, server, second, is_repeat):
    as_vllm(server)
    server.script([("run_python", {"code": "1 / 0"})], [("run_python", {"code": second})], "I can't.")
    kernel.run("%agent -y Divide")
    assert len(server.said("tool")) == (0 if is_repeat else 2)
    assert any("failed twice with ZeroDivisionError" in text for text in server.said("user")) is is_repeat
    assert "run_python error ×2" in kernel.run("%squilla history").printed
