"""ask_user."""

import pytest
from support.kernel import needs_clicks
from support.server_kinds import as_vllm

ASK = [("ask_user", {"question": "Which year?", "options": ["1999", "2024"]})]


def offered(server):
    return {tool["function"]["name"] for tool in server.requests[-1]["tools"]}


@pytest.mark.parametrize(
    ("typed", "told"),
    [("2", "The user answered: 2024"), ("the last", "The user answered: the last"), ("", "The user skipped")],
)
def test_the_model_gets_the_option_or_the_users_own_words(page, server, typed, told):
    server.script(ASK)
    cell = page("%agent -y Count").run(0, answers=[typed])
    assert len(cell.prompts) == 1 and server.said("tool")[0].startswith(told)


def test_a_typed_answer_can_follow_a_question_and_replays_with_nobody_there(kernel, page, server):
    server.script("Which year do you mean?", ASK, "2024")
    notebook = page("%agent --type int -o year Which year was warmest?")
    notebook.run(0, answers=["2"])
    assert "call ask_user" in server.said("user")[-1] and kernel.value("year") == 2024
    notebook.restart()
    assert notebook.run(0).prompts == []
    notebook.restart()
    kernel.run("%config Squilla.replay = 'strict'")
    cell = kernel.run(notebook.sources[0], cell_id=notebook.id(0))
    assert (kernel.value("year"), len(server.requests)) == (2024, 3) and "ask_user" in cell.text


def test_it_is_not_offered_or_run_where_nobody_can_answer(kernel, server):
    server.script(ASK, "Which?", "1")
    kernel.run("%agent -t ask_user --type int Count")
    assert "ask_user" not in offered(server) and server.said("tool")[0].startswith("There is no tool")
    assert "ask_user" not in server.said("user")[-1]


def test_it_can_be_removed_and_a_light_request_leaves_it_out_until_it_is_added(kernel, server):
    kernel.run("%squilla tools remove ask_user\n%agent One", stdin=True)
    assert "ask_user" not in offered(server)
    kernel.run("%config Squilla.context_window = 4096\n%squilla tools add ask_user\n%agent Two", stdin=True)
    assert offered(server) == {"run_python", "read_file", "ask_user"}


def test_a_light_request_leaves_it_out(kernel, server):
    as_vllm(server)
    kernel.run("%agent Hello", stdin=True)
    assert offered(server) == {"run_python", "read_file"}


def test_the_list_of_tools_differs_only_by_a_note_when_someone_is_there(kernel):
    there, away = (kernel.run("%squilla tools", stdin=stdin).printed for stdin in (True, False))
    assert there.removeprefix(away).startswith("  » ask_user")


def test_a_question_that_is_empty_or_too_long_reaches_nobody(page, server):
    bad = [{"question": " "}, {"question": "x" * 2_001}, {"question": "Which?", "options": list("abcdefghijk")}]
    server.script([("ask_user", arguments) for arguments in bad])
    assert page("%agent Count").run(0).prompts == []
    assert [said[:11] for said in server.said("tool")] == ["question is", "Ask in at m", "Ask in at m"]


def test_an_interrupt_ends_the_wait(kernel, server):
    server.script(ASK)
    cell = kernel.start("%%time\n%%agent\nCount", stdin=True)
    kernel.until(lambda: cell.prompts)
    kernel.interrupt()
    assert "Interrupted." in kernel.finish(cell).error and len(server.requests) == 1
    kernel.run("%agent Next")
    assert len(server.said("tool")) == 1


@needs_clicks
def test_words_in_the_box_go_with_the_option_that_is_clicked(kernel, server):
    server.script(ASK)
    kernel.show_widgets()
    cell = kernel.start("%agent Count", stdin=True)
    kernel.click("2024", "but only its summer")
    kernel.finish(cell)
    assert server.said("tool") == ["The user answered: 2024\nbut only its summer"]


@pytest.mark.parametrize(("typed", "shown"), [("<b>2024", "You: &lt;b&gt;2024"), ("", "You skipped this question.")])
def test_the_question_and_its_answer_stay_in_sight_after_the_turn_and_in_a_replay(page, server, typed, shown):
    server.script(ASK)
    notebook = page("%agent Count")
    for _ in range(2):
        notebook.run(0, answers=[typed])
        html = "".join(output.get("data", {}).get("text/html", "") for output in notebook.cells[0]["outputs"])
        below_the_timeline = html.rpartition("</details>")[2]
        assert "Which year?" in below_the_timeline and shown in below_the_timeline
        notebook.restart()
