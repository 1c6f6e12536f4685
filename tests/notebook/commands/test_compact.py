"""%squilla compact."""

import json
import shutil

import pytest
from support.server import hang, status

SAID = "From here on, the model gets a summary of the turns above.\n  » "


@pytest.fixture
def notebook(page, server):
    """Two turns and their summary, which took three requests."""
    notebook = page("depth = 41", "%agent First", "%agent Second", "%squilla compact")
    server.script("Answer one.", "Answer two.", "THE GIST")
    assert notebook.run_all()[-1].printed.startswith(f"{SAID}2 turns of about")
    return notebook


def sent(server, request=-1):
    return json.dumps(server.requests[request])


def is_summed_up(server):
    return "THE GIST" in sent(server) and "Answer one." not in sent(server)


def test_the_summary_is_made_now_and_stands_in_for_the_turns(kernel, notebook, server):
    assert len(server.requests) == 3 and "Answer two." in sent(server) and "<kernel>" not in sent(server)
    assert "THE GIST" in notebook.add("%squilla context").printed
    notebook.add("%agent Third")
    assert is_summed_up(server) and "- depth: " in server.said("user")[-1]
    notebook.add("%agent Fourth")
    assert server.requests[-1]["messages"][:3] == server.requests[-2]["messages"]
    assert "Answer one." in notebook.add("%squilla history").printed
    assert "Used: 50 tokens" in notebook.add("%squilla status").printed


def test_running_it_again_or_after_a_restart_asks_nothing(notebook, server):
    notebook.run(3)
    notebook.restart()
    assert notebook.run_all()[-1].printed.startswith(SAID) and len(server.requests) == 3
    notebook.restart()
    notebook.add("%agent Third")
    assert len(server.requests) == 4 and is_summed_up(server)


@pytest.mark.parametrize("mode", ["auto", "strict"])
def test_a_co_authors_run_all_needs_no_model_and_the_next_question_gets_the_summary(kernel, notebook, server, mode):
    notebook.save()
    shutil.rmtree(kernel.folder / ".squilla")
    notebook.restart()
    kernel.run(f"%config Squilla.replay = {mode!r}")
    assert notebook.run_all()[-1].printed.startswith(SAID) and len(server.requests) == 3
    kernel.run("%config Squilla.replay = 'auto'")
    server.script("THE GIST", "Answer three.")
    assert notebook.add("%agent Third").text.endswith("Answer three.")
    assert len(server.requests) == 5 and is_summed_up(server) and "- depth: " in server.said("user")[-1]
    notebook.restart()
    notebook.run_all()
    assert len(server.requests) == 5


def test_a_summary_is_dropped_with_any_of_its_turns(notebook, server):
    notebook.delete(2)
    notebook.add("%agent Third")
    assert "THE GIST" not in sent(server) and server.said("assistant") == ["Answer one."]


def test_a_second_summary_builds_on_the_first(notebook, server):
    server.script("Answer three.", "ALL OF IT")
    notebook.add("%agent Third")
    notebook.add("%squilla compact")
    assert is_summed_up(server) and "Answer three." in sent(server)
    notebook.add("%agent Fourth")
    assert "ALL OF IT" in sent(server) and "THE GIST" not in sent(server)


def test_off_sends_the_turns_whole_again_even_after_a_restart(notebook, server):
    notebook.add("%squilla compact off")
    notebook.add("%agent Third")
    assert server.said("assistant") == ["Answer one.", "Answer two."]
    notebook.restart()
    notebook.add("%agent Fourth")
    assert "THE GIST" not in sent(server)


def test_a_stored_summary_is_not_sent_at_a_stricter_privacy_level(notebook, server):
    notebook.restart()
    notebook.add("%squilla privacy schema")
    notebook.add("%agent Third")
    assert "THE GIST" not in sent(server)


def test_a_failed_or_interrupted_summary_changes_nothing(kernel, server):
    assert "none yet" in kernel.run("%squilla compact").printed
    server.script("Answer one.", status(401), hang())
    kernel.run("%agent First")
    assert kernel.attempt("%squilla compact").error.startswith("ModelError")
    kernel.run("pass")
    cell = kernel.start("%squilla compact")
    kernel.until(server.hanging.is_set)
    kernel.interrupt()
    assert kernel.finish(cell).status == "error"
    kernel.run("%agent Second")
    assert (len(server.requests), server.said("assistant")) == (4, ["Answer one."])


def test_a_conversation_too_long_for_the_server_is_read_in_parts(kernel, server):
    overflow = status(400, {"error": {"message": "maximum context length exceeded", "code": "context_length_exceeded"}})
    server.script("alpha " * 2_000, "omega " * 2_000, overflow)
    kernel.run("%agent First\n%agent Second")
    kernel.run("%squilla compact")
    parts = [sent(server, number) for number in range(3, len(server.requests))]
    assert len(parts) > 1 and not any("alpha" in part and "omega" in part for part in parts)
