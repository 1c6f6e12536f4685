"""%squilla model --save."""

import json

import pytest

from squilla_nb.notebook.setup.saved_model import forget_model, saved_file

UNNAMED = "%config Squilla.model = ''\n%config Squilla.base_url = ''"


@pytest.fixture(autouse=True)
def nothing_stays_saved():
    yield
    forget_model()


def restart_unnamed(notebook):
    notebook.restart()
    notebook.kernel.run(UNNAMED)


def test_a_saved_model_answers_new_questions_after_a_restart_and_is_shown_and_forgotten(kernel, page, server):
    said = kernel.run(f"%squilla model openai-chat:kept --save --base-url {server.url}").printed
    assert said.startswith(f"Model: openai-chat:kept at {server.url} (your saved default)\n  » Saved in {saved_file()}")
    restart_unnamed(notebook := page())
    notebook.add("%agent Hello")
    assert [request["model"] for request in server.requests] == ["kept"]
    assert "--forget" in kernel.run("%squilla model").printed
    assert kernel.value("Agent()._model.label") == kernel.value("Agent('local')._model.label")
    assert kernel.run("%squilla model --forget").printed.startswith("Model: local (none is named)\n  » The saved")
    assert not saved_file().exists()


def test_saving_never_changes_which_record_replays(kernel, page, server):
    notebook = page("%agent First")
    notebook.run(0)
    kernel.run("%squilla model openai-chat:kept --save")
    notebook.run(0)
    notebook.add("%agent Second")
    restart_unnamed(notebook)
    notebook.run_all()
    assert [request["model"] for request in server.requests] == ["m", "kept"]
    kernel.run(f"%squilla model openai-chat:kept --base-url {server.url}")  # the record has the name of its model
    notebook.run(1)
    assert len(server.requests) == 2


def test_a_model_that_the_notebook_names_comes_first(kernel, page, server):
    kernel.run("%squilla model openai-chat:kept --save")
    page().add("%agent Hello")
    assert server.requests[0]["model"] == "m"
    assert "name no model: openai-chat:kept" in kernel.run("%squilla model").printed


@pytest.mark.parametrize(
    ("saved", "says"),
    [("{", "damaged"), ("[]", "damaged"), ('{"model": 3}', "damaged"), ('{"model": "gone:x"}', 'no provider "gone"')],
)
def test_an_unusable_saved_model_fails_only_new_questions(kernel, page, server, saved, says):
    notebook = page("%agent First")
    notebook.run(0)
    saved_file().parent.mkdir(exist_ok=True)
    saved_file().write_text(saved)
    restart_unnamed(notebook)
    notebook.run(0)
    error = notebook.add("%agent Second", check=False).error
    assert says in error and "--forget" in error and len(server.requests) == 1


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("nonesuch:x --save", "no provider"),
        ("$`script` --save", "model object"),
        ("local --forget", "nothing else"),
        ("local --base-url http://127.0.0.1:1 --save", "takes no base URL"),
    ],
)
def test_a_bad_line_leaves_the_saved_model(kernel, server, line, says):
    kernel.run("from squilla_nb.testing import ScriptedModel\nscript = ScriptedModel([])\n%squilla model --save")
    assert says in kernel.attempt(f"%squilla model {line}").error
    assert json.loads(saved_file().read_text()) == {"model": "openai-chat:m", "base_url": server.url}


def test_a_kernels_own_default_is_not_saved_and_names_the_records_of_turns_and_maps(kernel, server, folder):
    session = "get_ipython().magics_manager.registry['AgentMagics'].session"
    kernel.run("%config Squilla.model = ''\n%config Squilla.base_url = ''")
    kernel.run(f"{session}.models.use_by_default('openai-chat:here', {server.url!r});")
    assert "(this kernel's default)" in kernel.run("%squilla model").printed and not saved_file().exists()
    kernel.run("%agent Hello\n%agent --each [1] -o each Say $`item`")
    lines = (folder / ".squilla" / "journal.jsonl").read_text("utf-8").splitlines()
    assert [request["model"] for request in server.requests] == ["here", "here"]
    assert len(lines) > 1 and all('"openai-chat:here"' in line for line in lines)
