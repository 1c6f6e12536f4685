"""--plan."""

import json

from support.server import by_prompt
from support.server_kinds import as_vllm

LOOKS = {"inspect_variable", "read_cell", "read_file", "list_dir", "glob_search", "grep_search", "web_fetch"}
ALSO = {"read_output", "ask_user", "sessions_spawn", "sessions_send", "sessions_wait"}


def offered(server, request=-1):
    return {tool["function"]["name"] for tool in server.requests[request]["tools"]}


def test_nothing_that_changes_anything_is_offered_or_run_whatever_was_approved(kernel, page, server, folder):
    setup = "x = 1\n%config Squilla.confine = False\n%squilla approve all\n%squilla tools add mark propose_cell"
    notebook = page(setup, "%agent --plan -y Tidy up")
    changes = [
        ("run_python", {"code": "x = 2"}),
        ("run_python", {"code": "mark('a')", "scratch": True}),
        ("write_file", {"path": "a", "content": "a"}),
        ("exec_command", {"command": "touch a"}),
        ("add_cell", {"source": "x = 3"}),
        ("delete_cell", {"cell": notebook.id(0)}),
        ("propose_cell", {"code": "x = 4"}),
        ("mark", {"name": "a"}),
    ]
    server.script([*changes, ("inspect_variable", {"name": "x"})], "1. Set x.")
    shown = notebook.run_all()[1].text
    assert offered(server) == LOOKS | ALSO and "you can only look" in server.said("system")[0]
    assert [said.startswith("There is no tool") for said in server.said("tool")] == [True] * len(changes) + [False]
    assert (kernel.value("x"), len(notebook.cells), (folder / "a").exists()) == (1, 2, False)
    assert "» This turn could only look" in shown

    notebook.restart()
    notebook.run_all()
    assert (len(server.requests), kernel.value("x"), len(notebook.cells)) == (2, 1, 2)
    notebook.add("%agent Go ahead")
    assert "run_python" in offered(server) and "1. Set x." in server.said("assistant")
    assert "can only look" not in json.dumps(server.requests[-1])


def test_a_plan_is_another_question_than_the_same_words_without_it(page, server):
    notebook = page("%agent --plan Tidy up")
    notebook.run(0)
    notebook.run(0, "%agent Tidy up")
    assert ["write_file" in offered(server, number) for number in range(len(server.requests))] == [False, True]


def test_a_sub_agent_can_only_look_too(kernel, server):
    spawn = [("sessions_spawn", {"task": "child"}), ("sessions_wait", {})]
    server.otherwise = by_prompt({"parent": [spawn], "child": [[("run_python", {"code": "x = 2"})]]})
    kernel.run("x = 1\n%agent --plan -y parent")
    assert kernel.value("x") == 1 and len(server.requests) == 4
    assert not any("write_file" in offered(server, number) for number in range(4))


def test_a_users_function_is_offered_only_if_it_is_safe_and_named(kernel, server):
    kernel.run("@tool(concurrency='safe')\ndef look_up(): ...\n%squilla tools add look_up")
    kernel.run("%agent --plan One\n%agent --plan -t look_up Two")
    assert offered(server, 1) - offered(server, 0) == {"look_up"}


def test_a_light_plan_is_told_to_inspect_and_not_to_run_code(kernel, server):
    as_vllm(server)
    kernel.run("%reset -f")
    kernel.run("%agent --plan Hello", stdin=True)
    sent = json.dumps(server.requests[0])
    assert offered(server) == {"inspect_variable", "read_file"} and "run_python" not in sent and len(sent) < 3_000
